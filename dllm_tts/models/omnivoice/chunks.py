"""Cuts a long text into chunks that OmniVoice says one at a time. A cut is an offset into the text."""

import math
import re
from collections.abc import Iterator
from itertools import accumulate, pairwise

from dllm_tts.models.omnivoice.duration import weight

MOST_FRAMES = 750
_USUAL_FRAMES = 375
_FEWEST_CHARACTERS = 3
# Latin, Chinese, Devanagari, Arabic, Armenian, Ethiopic, Myanmar, Khmer, Tibetan, Mongolian, Ol Chiki, Meetei.
_MARKS = ".,;:!?" + "。，；：！？．｡" + "।॥" + "،؛؟۔" + "։" + "።፣፤፧" + "၊။" + "។៕" + "།༎" + "᠂᠃" + "᱾᱿" + "꯫"
_CLOSERS = "\"'“”‘’）\\]》>」】"
_SHORT_FORMS = (
    "Mr Mrs Ms Dr Prof Sr Jr Rev Fr Hon Pres Gov Capt Gen Sen Rep Col Maj Lt Cmdr Sgt Cpl Co Corp Inc Ltd Est Dept St "
    "Ave Blvd Rd Mt Ft No Jan Feb Mar Apr Aug Sep Sept Oct Nov Dec i.e e.g vs Vs Etc approx fig def"
).split()
_BRACKETED = r"\[[^\[\]]{1,80}\]"  # a tag or a pronunciation
_CLAUSE_END = re.compile(
    rf"{_BRACKETED}|(?<![^\s{_MARKS}])(?:{'|'.join(map(re.escape, _SHORT_FORMS))})\."
    r"|(?<=\d)[.,:．](?=\d)|(?<=[A-Za-z])\.(?=[A-Za-z])|(?<!\S)\.(?=\d)"
    rf"|(?P<end>[{_MARKS}][{_MARKS}{_CLOSERS}]*)"
)
_WORD = re.compile(rf"(?:{_BRACKETED}|[^\s、])+、?")
_UNIT = re.compile(rf"{_BRACKETED}|[A-Za-z\d](?:[.,:]?[A-Za-z\d]){{0,23}}|\S")


def chunks(text: str, frames: int) -> list[str]:
    """`frames` is the length of the whole text. A chunk that holds no word is left out."""
    if frames <= MOST_FRAMES:
        return [text]
    pace = frames / (weight(text) or 1)
    clock = [0.0, *accumulate(pace * weight(character) for character in text)]  # the frame at each offset
    ends = sorted({0, len(text), *(match.end() for match in _CLAUSE_END.finditer(text) if match["end"])})
    cuts = [0, *(cut for start, end in pairwise(ends) for cut in _divide(text, clock, start, end))]
    cuts = _without_scraps(_merge(cuts, clock, int(_USUAL_FRAMES / (frames / len(text)))))
    parts = (text[start:end].strip() for start, end in pairwise(cuts))
    return [part for part in parts if any(map(str.isalnum, part))]


def _divide(text: str, clock: list[float], start: int, end: int) -> Iterator[int]:
    """The end of a clause, and before that, if it is too long, cuts into about equal parts."""
    frames = clock[end] - clock[start]
    if frames > MOST_FRAMES:
        share = frames / math.ceil(frames / _USUAL_FRAMES)
        due = clock[start] + share
        for cut, following in pairwise(_word_ends(text, clock, start, end)):
            # An accent or a vowel sign takes no time, and stays with its letter.
            if clock[cut] + clock[following] >= 2 * due and clock[cut + 1] > clock[cut]:
                yield cut
                due = max(due + share, clock[cut] + share / 2)
    yield end


def _word_ends(text: str, clock: list[float], start: int, end: int) -> Iterator[int]:
    """Where spaces are too far apart, as in Chinese, any character counts as a word."""
    for word in _WORD.finditer(text, start, end):
        if clock[word.end()] - clock[word.start()] > _USUAL_FRAMES:
            yield from (unit.end() for unit in _UNIT.finditer(text, *word.span()))
        else:
            yield word.end()


def _merge(cuts: list[int], clock: list[float], room_characters: int) -> list[int]:
    """Fills each chunk in turn. Characters alone misjudge a text that mixes scripts, so frames are a limit too."""
    kept = [0]
    for cut, following in pairwise(cuts[1:]):
        if following - kept[-1] > room_characters or clock[following] - clock[kept[-1]] > MOST_FRAMES:
            kept.append(cut)
    return [*kept, cuts[-1]]


def _without_scraps(cuts: list[int]) -> list[int]:
    """A very short chunk joins the one before it, or the one after it if it is the first."""
    inner = (cut for cut, following in pairwise(cuts[1:]) if min(cut, following - cut) >= _FEWEST_CHARACTERS)
    return [0, *inner, cuts[-1]]
