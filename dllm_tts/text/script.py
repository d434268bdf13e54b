"""A script is text with speakers and pauses. This cuts it into lines, and writes lines back as a script."""

import re
import unicodedata
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from dllm_tts.text.normalise import check_length
from dllm_tts.text.pauses import PAUSE, RULE, RULE_PAUSE_S, check_pauses, pause_s, write_pause
from dllm_tts.text.split import UNSPACED, UNSPACED_STOPS, breaths, clause_ease, ends_sentence, is_closed
from dllm_tts.text.turns import cast, could_be_turn, leads_on, line_before, turn_at

MOST_SENTENCE_CHARACTERS = 600
_NARRATOR = "[narrator]"
_PLAIN = {"\r\n": "\n", "\u2029": "\n\n", "\xad\n": ""} | dict.fromkeys("\r\v\f\x85\u2028", "\n")
_PLAIN |= dict.fromkeys("\ufeff\u200b\u2060\xad", "")
_TAG = rf"{PAUSE}|\[(?i:narrator)\]"
_LETTER = rf"\[[A-Z][A-Z0-2\s]{{0,80}}\](?<!PAUSE\])|[^\s\[{UNSPACED_STOPS}]|\["
_TOKEN = re.compile(
    rf"(?P<gap>[^\S\n]*+)(?:(?P<tag>{_TAG})|(?P<end>\n|\Z)"
    rf"|(?P<word>(?:(?!{_TAG})(?:{_LETTER})){{0,200}}+(?:[{UNSPACED_STOPS}]{{1,9}}[”’」』）》]{{0,9}})?))"
)
_ITEM = re.compile(r"[^\S\n]*+(?:[-*•▪◦][^\S\n]|\d\d?[.)][^\S\n]++[A-Z])")
_HEADING = re.compile(r"[^\S\n]*+#{1,6}[^\S\n]")
_UNSPACED = re.compile(UNSPACED)
_OPENING = re.compile(r"""[-–—«“‘"(\[¿¡$£€#*•]+""")


@dataclass(frozen=True)
class ScriptLine:
    speaker: str  # "" is the narrator
    text: str  # as typed, but unwrapped
    pause_s: float | None = None  # a timed pause before the line; None leaves the usual one
    paragraph: bool = False  # it is the first line, or follows a blank line, or is a list's item

    @property
    def wordless(self) -> bool:
        """True of “…” or an emoji alone, and of the empty line that holds a pause at the end of a script."""
        return not any(map(str.isalnum, self.text))


class _Mark(NamedTuple):
    """Something between words that ends a line."""

    speaker: str | None = None
    pause_s: float | None = None
    paragraph: bool = False


def cut(text: str, names: Collection[str] | None = None, most_characters: int = 0) -> Iterator[ScriptLine]:
    """A line for each sentence, or with `most_characters` for each run of one speaker that fits that size.

    `names` are the speakers, and lines carry them as spelled there. None detects them; with none, all is narration.
    Mistakes anywhere in the text are raised by this call, and the cutting is done as lines are taken.
    Some lines may be `wordless`.
    """
    text = _plain(text)
    check_pauses(text)
    lines = _sentences(_tokens(text, cast(text, names)), most_characters or MOST_SENTENCE_CHARACTERS)
    return _packed(lines, most_characters) if most_characters else lines


def speakers(text: str) -> list[str]:
    """The speakers in order of appearance, each as it is first spelled. The narrator is not among them."""
    return list(cast(_plain(text), None).values())


def write(lines: Iterable[ScriptLine]) -> str:
    """A script that `cut` turns back into these lines."""
    parts: list[str] = []
    previous = ScriptLine("", "")
    for line in lines:
        pause = "" if line.pause_s is None else write_pause(line.pause_s) + " "
        if parts and not line.paragraph and line.speaker == previous.speaker and (pause or _parted(previous, line)):
            parts.append(f" {pause}{line.text}")
        else:
            parts.append(("\n\n" if line.paragraph else "\n") + _label(previous, line) + pause + line.text)
        previous = line
    return "".join(parts).strip()


def _label(previous: ScriptLine, line: ScriptLine) -> str:
    if line.speaker:
        return (
            f"{line.speaker}: " if line.paragraph or not leads_on(previous.text.rjust(80)) else f"**{line.speaker}:** "
        )
    understood = not previous.speaker and (line.paragraph or not previous.text)
    return "" if understood and not could_be_turn(line.text) and not RULE.match(line.text) else f"{_NARRATOR} "


def _parted(previous: ScriptLine, line: ScriptLine) -> bool:
    """Whether a space is enough to keep two lines apart."""
    again = _sentences(_tokens(f"{previous.text} {line.text}", {}), MOST_SENTENCE_CHARACTERS)
    return is_closed(previous.text) and [part.text for part in again] == [previous.text, line.text]


def _plain(text: str) -> str:
    check_length(text)
    for typed, plain in _PLAIN.items():
        text = text.replace(typed, plain) if typed[0] in text else text
    return text


def _tokens(text: str, known: Mapping[str, str]) -> Iterator[str | _Mark]:
    """Marks, and words that each begin with the gap before them: a space, a line break or nothing."""
    start, in_list = 0, False
    while start < len(text):
        if rule := RULE.match(text, start):
            yield _Mark(pause_s=RULE_PAUSE_S, paragraph=True)
            start = rule.end() + 1
            continue
        heading, item = _HEADING.match(text, start), _is_item(text, start, in_list)
        if heading or item:
            yield _Mark(paragraph=True)
        end = yield from _row(text, start, known)
        blank = text[start:end].isspace()
        if heading or blank:
            yield _Mark(paragraph=True)
        start, in_list = end, (in_list or item) and not blank


def _row(text: str, start: int, known: Mapping[str, str]) -> Generator[str | _Mark, None, int]:
    """One line as it was typed. Returns where the next begins."""
    opening, first = True, True
    while True:
        if opening and (turn := turn_at(text, start, known)):
            yield _Mark(speaker=turn[0])
            start, opening = turn[1], False
        token = _TOKEN.match(text, start)
        assert token
        start = token.end()
        if token["end"] is not None:
            return start
        if token["word"]:
            word = unicodedata.normalize("NFC", " ".join(token["word"].split()))
            yield ("\n" if first else " " if token["gap"] else "") + word
            opening = first = False
        elif token["tag"].lower() == _NARRATOR:
            yield _Mark(speaker="")
            opening = False
        else:
            yield _Mark(pause_s=pause_s(token["tag"]))


def _is_item(text: str, start: int, in_list: bool) -> bool:
    """A wrap can put a dash or a number at the start of a line too, but only in the middle of a sentence."""
    if not _ITEM.match(text, start):
        return False
    before = line_before(text, start).rstrip()
    if in_list or not before or before[-1] == ":" or is_closed(before):
        return True
    return bool(_ITEM.match(text, text.find("\n", start) + 1 or len(text)))


def _sentences(tokens: Iterable[str | _Mark], room: int) -> Iterator[ScriptLine]:
    line, size = ScriptLine("", "", None, True), 0  # all but the text of the next line
    words: list[str] = []
    for token in chain(_joined(tokens), [_Mark()]):
        ended = isinstance(token, _Mark) or _ends_before(words, token)
        while words and (ended or size > 2 * room):
            part = next(breaths(words, list(map(len, words)), room, _ease))
            yield replace(line, text="".join(words[part]).strip())
            line, words = ScriptLine(line.speaker, ""), words[part.stop :]
            size = sum(map(len, words))
        if isinstance(token, _Mark):
            pause = line.pause_s if token.pause_s is None else round((line.pause_s or 0) + token.pause_s, 3)
            speaker = line.speaker if token.speaker is None else token.speaker
            line = ScriptLine(speaker, "", pause, line.paragraph or token.paragraph)
        else:
            words.append(token)
            size += len(token)
    if line.pause_s is not None:
        yield line


def _joined(tokens: Iterable[str | _Mark]) -> Iterator[str | _Mark]:
    """Undoes wraps, and puts marks that stand apart, as in “Oui ! »”, with the word before them."""
    held = ""
    for token in tokens:
        if isinstance(token, str):
            token = _unwrapped(held, token[1:]) if token[0] == "\n" else token
            trails = not any(map(str.isalnum, token)) and not _OPENING.fullmatch(token.strip())
            if held and len(held) < 200 and (trails or (token[0] != " " and held[-1] in "-—–")):
                held += token
                continue
        if held:
            yield held
        held = token if isinstance(token, str) else ""
        if not held:
            yield token
    if held:
        yield held


def _unwrapped(before: str, word: str) -> str:
    hyphenated = (
        re.search(r"[^\s-](?:--?|[—–])$", before[-3:]) and word[0].isalnum() and word not in ("and", "or", "to")
    )
    return word if hyphenated or (_UNSPACED.match(before[-1:]) and _UNSPACED.match(word)) else " " + word


def _ends_before(words: list[str], following: str) -> bool:
    if not words or (len(words) == 1 and re.fullmatch(r" ?(?:\d\d?\.|\W*)", words[0])):  # a list's number, or no word
        return False
    return ends_sentence(words[-1], following)


def _ease(word: str, following: str) -> float:
    """A number, a title or a name is read together with its neighbour."""
    bound = word[-1] == "." or re.search(r"\d", word + following) or (word.istitle() and following.istitle())
    return clause_ease(word.replace("，", ","), following.strip()) - (4 if bound else 0)


def _packed(lines: Iterable[ScriptLine], room: int) -> Iterator[ScriptLine]:
    first, size = None, 0
    parts: list[str] = []
    for line in lines:
        if first and line.speaker == first.speaker and line.pause_s is None:
            part = "\n\n" + line.text if line.paragraph else _spaced(parts[-1], line.text)
            if (size := size + len(part)) <= room:
                parts.append(part)
                continue
        if first:
            yield replace(first, text="".join(parts))
        first, parts, size = line, [line.text], len(line.text)
    if first:
        yield replace(first, text="".join(parts))


def _spaced(before: str, text: str) -> str:
    return text if _UNSPACED.search(before[-2:]) and _UNSPACED.search(text[:2]) else " " + text
