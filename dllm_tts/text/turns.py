"""Tells a speaker's name at the start of a line from prose that happens to have a colon there."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from dllm_tts.errors import TextError
from dllm_tts.text.names import speaker_key
from dllm_tts.text.pauses import PAUSE
from dllm_tts.text.split import is_closed

MOST_NAME_CHARACTERS = 60
_NAME = rf"[^\s:：*_\[\]][^\n:：*\[\]]{{0,{MOST_NAME_CHARACTERS - 1}}}+"
_COLON = r"[*_]{0,3}+[^\S\n]*+[:：](?!//|(?<=\d:)\d)"
LABEL = re.compile(rf"[^\S\n]*+(?P<bold>[*_]{{1,3}}+)?(?P<name>{_NAME}){_COLON}(?(bold)[*_]{{0,3}})")
_LINE_START = rf"\n[^\S\n]*+(?:{PAUSE}[^\S\n]*+)*+"
_LABELLED = re.compile(rf"{_LINE_START}{LABEL.pattern}(?=(?P<rest>[^\n]*+))")
_NAMES = re.compile(rf"{_LINE_START}[*_]{{0,3}}+({_NAME}){_COLON}")
_DIRECTION = re.compile(r"\s*\([^()]*\)$")

# A label that holds one of these words is prose.
_HEADINGS = frozenset(
    """abstract act action activity address advice agenda aim also analysis answer answers appendix article attention
    author background bcc benefits bonus book bottom breaking cast category caution cc challenge chapter characters
    comment conclusion cons contact contents context copyright correction cost danger date day deadline definition
    description details diagnosis directions disclaimer duration edit email episode epilogue error evidence example
    examples exercise explanation fact fax figure finally first fyi goal goals headline hint homework idea important
    ingredients instructions interlude intro introduction isbn issue item key lesson level link location materials
    meaning menu method module moral motto name nb news next note notes notice objective objectives option outcome
    outro overview p.p.s p.s page part phase phone place plan pps preface price problem prologue pros ps purpose
    question questions quiz quote rating re reason recap recipe reference references remember reminder requirements
    result results review round rule rules scene score season second section serves setting slide solution source
    sources spoiler stage status step steps subject subtitle summary table takeaway task tel theme third time tip tips
    title tl;dr today todo tomorrow tonight topic total translation unit update usage venue verdict verse version volume
    warning web website week yesterday monday tuesday wednesday thursday friday saturday sunday""".split()
)
_SENTENCE_WORDS = frozenset(
    """i you he she it we they this that these those here there what why how when where who is are was were be has have
    had do does did and but or so if then now to from in at by for with as not no yes please dear like follows
    following said says say asked asks replied answered wrote writes reads read thought added whispered shouted cried
    told called listen look imagine consider beware thing things thus namely however
    honestly seriously basically actually anyway lastly again""".split()
)
_PARTICLES = frozenset("al bin da de del der di du la le of the van von".split())
# A line that ends in one of these goes on in the next.
_LEADS_ON = re.compile(r"\b(?:a|an|the|and|to|of|for|from|by|with|in|at|told|asked|said|named|called)\s*$")
_NARROWEST_WRAP = 24


class _Turn(NamedTuple):
    name: str
    rest: str  # of its line
    first: bool  # nothing comes before it in the text

    @property
    def opening(self) -> str:
        return re.sub(rf"^(?:{PAUSE}|\W)*+", "", self.rest)[:1]


def cast(text: str, names: Collection[str] | None) -> dict[str, str]:
    """Each speaker under its `speaker_key`. Names that are given must cover every turn in the text."""
    if names is None:
        return _detect(text)
    known: dict[str, str] = {}
    for name in filter(None, names):
        if not isinstance(name, str) or not re.fullmatch(_NAME, name.strip()):
            raise TextError(
                f"“{name}” cannot be a speaker's name, which has 1 to {MOST_NAME_CHARACTERS} characters and no : * [ ]."
            )
        if known.setdefault(speaker_key(name), name) != name:
            raise TextError(f"“{known[speaker_key(name)]}” and “{name}” are the same speaker; keep one of them.")
    if known:
        # Detection is slow beside this search, so it runs only if there is something that it could find.
        known.setdefault("narrator", "")
        strangers = (name for name in set(_NAMES.findall("\n" + text)) if _find(name, known) is None)
        if any(_is_name(_bare(name)) for name in strangers):
            _refuse_strangers(text, known)
    return known


def turn_at(text: str, start: int, known: Mapping[str, str]) -> tuple[str, int] | None:
    """The speaker whose name stands at `start`, and where their words begin."""
    if not known or not (label := LABEL.match(text, start)) or (speaker := _find(label["name"], known)) is None:
        return None
    return None if not label["bold"] and leads_on(line_before(text, start)) else (speaker, label.end())


def leads_on(line: str) -> bool:
    """Whether a line was wrapped in the middle of a phrase, so that a name after it is part of the sentence."""
    return len(line) >= _NARROWEST_WRAP and bool(_LEADS_ON.search(line[-_NARROWEST_WRAP:]))


def line_before(text: str, start: int) -> str:
    return text[text.rfind("\n", 0, start - 1) + 1 : start - 1] if start and text[start - 1] == "\n" else ""


def could_be_turn(text: str) -> bool:
    return bool((label := LABEL.match(text)) and _is_name(_bare(label["name"])))


def _find(name: str, known: Mapping[str, str]) -> str | None:
    return known.get(speaker_key(name), known.get(speaker_key(_bare(name))))


def _bare(name: str) -> str:
    return _DIRECTION.sub("", " ".join(name.rstrip("_").split()))


def _refuse_strangers(text: str, known: Mapping[str, str]) -> None:
    for name in _detect(text, known).values():
        voiced = ", ".join(filter(None, known.values()))
        raise TextError(f"The speaker “{name}” has no voice; the speakers are {voiced}.")


def _detect(text: str, known: Mapping[str, str] = {}) -> dict[str, str]:
    """The speakers besides the `known` ones, in order of appearance and as they are first spelled."""
    turns = [turn for turn in _turns(text, known) if not _is_heading(turn, text)]
    keys = [speaker_key(_bare(turn.name)) for turn in turns]
    recurring = len(set(keys)) < len(keys) or not known.keys().isdisjoint(keys)
    dialogue = len(turns) > 1 and not turns[0].opening.isdigit() and (recurring or turns[0].first)
    replies = {keys[at] for at in range(1, len(keys) - 1) if keys[at - 1] == keys[at + 1]}
    found = {
        key
        for key, turn in zip(keys, turns, strict=True)
        if _find(turn.name, known) is None
        and (_fits(turn, turns[0], key in replies) if dialogue else _stands_alone(turn))
    }
    spellings: dict[str, str] = {}
    for name in map(_bare, _NAMES.findall("\n" + text) if found else ()):
        if speaker_key(name) in found:
            spellings.setdefault(speaker_key(name), name)
    return spellings


def _turns(text: str, known: Mapping[str, str]) -> Iterator[_Turn]:
    """The labels that look like names, and that no wrap put at the start of their line."""
    last_end, last_lower, top = -1, False, len(text) - len(text.lstrip())
    for match in _LABELLED.finditer("\n" + text):
        name, before = _bare(match["name"]), line_before(text, match.start())
        ended = match["bold"] or not before.strip() or is_closed(before) or before.rstrip()[-1] in "]-—*"
        follows_turn = last_end == match.start() and (last_lower or not name[:1].islower()) and not leads_on(before)
        heading = len(before) < _NARROWEST_WRAP and before.istitle() and not name[:1].islower()
        if _find(match["name"], known) is not None or (_is_name(name) and (ended or follows_turn or heading)):
            last_end, last_lower = match.end("rest"), name[:1].islower()
            yield _Turn(
                match["name"], match["rest"].strip() or text[last_end : last_end + 80].strip(), match.start() <= top
            )


def _is_name(name: str) -> bool:
    words = name.split()
    if not (0 < len(words) <= 4 and name[0].isalpha()) or re.search(r"[,;!?\"“”()/=，。]|[a-z]{5}\. ", name):
        return False
    if any(word.casefold().rstrip(".").removesuffix("'s").removesuffix("’s") in _SENTENCE_WORDS for word in words):
        return False
    if any(word.islower() and word.endswith("ed") for word in words[1:]):  # as in “Holmes laughed:”
        return False
    titled = len(words) > 1 and (words[0].endswith(".") or words[0] in ("Mr", "Mrs", "Ms", "Miss", "Dr"))
    ranked = len(words) == 2 and words[0].casefold() in ("first", "second", "third")
    telling = [] if titled else words[1:] if ranked else words
    return not any(word.casefold().rstrip(".") in _HEADINGS for word in telling) and len(words[0]) < 24


def _is_heading(turn: _Turn, text: str) -> bool:
    """Whether a label opens a list, or is the first half of the text's title."""
    if re.match(r"[-*•] |1[.)] ", turn.rest):
        return True
    capitals = sum(word[0].isupper() for word in turn.rest.split()) if turn.first else 0
    titled = capitals > 1 and 2 * capitals >= len(turn.rest.split()) and not is_closed(turn.rest)
    return titled and bool(re.match(r"\s*+[^\n]*+\n[^\S\n]*+\n", text))


def _fits(turn: _Turn, first: _Turn, reply: bool) -> bool:
    """After a colon in prose the sentence goes on in lower case. A `reply` stands between two turns of one speaker."""
    words = _bare(turn.name).split()
    begins = not turn.opening.islower() or first.opening.islower() or turn.name.islower() or turn.name.isupper()
    begins = begins or turn.rest.startswith(("…", "..", "—", "-")) or (reply and len(words) == 1)
    return begins and (_capitalised(words) or len(words) <= 2)


def _stands_alone(turn: _Turn) -> bool:
    """Whether a label is a speaker's even with no dialogue around it."""
    words = _bare(turn.name).split()
    if turn.name.islower():
        return turn.first and len(words) == 1 and not turn.opening.isdigit()
    named = len(words) == 1 or words[0].endswith(".") or (_capitalised(words) and is_closed(turn.rest))
    return named and not (turn.opening.islower() or turn.opening.isdigit())


def _capitalised(words: list[str]) -> bool:
    return not any(word[0].islower() and word not in _PARTICLES for word in words)
