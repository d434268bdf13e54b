"""How many frames a text takes to say. OmniVoice cannot stop by itself, so the length is settled beforehand."""

import unicodedata
from bisect import bisect_left
from functools import lru_cache

_CATEGORIES = {"M": 0.0, "Z": 0.2, "P": 0.5, "S": 0.5, "N": 3.5}
_TATWEEL = "\u0640"  # only stretches an Arabic word
# The last code point of each run of blocks, and the weight of a letter in it. The edges are the makers'.
_BLOCKS = {
    0x058F: 1.0, 0x08FF: 1.5, 0x0DFF: 1.8, 0x0EFF: 1.5, 0x109F: 1.8, 0x10FF: 1.0, 0x11FF: 2.5, 0x139F: 3.0,
    0x177F: 1.0, 0x17FF: 1.8, 0x18FF: 1.0, 0x1C7F: 1.8, 0x1CBF: 1.0, 0x1CFF: 1.8, 0x1EFF: 1.0, 0x30FF: 2.2,
    0x312F: 3.0, 0x318F: 2.5, 0xA4CF: 3.0, 0xA7FF: 1.0, 0xA82F: 1.8, 0xA87F: 1.0, 0xA95F: 1.8, 0xA97F: 2.5,
    0xAAFF: 1.8, 0xAB2F: 3.0, 0xABBF: 1.0, 0xABFF: 1.8, 0xD7AF: 2.5, 0xFAFF: 3.0, 0xFDFF: 1.5, 0xFE6F: 1.0,
    0xFEFF: 1.5, 0x20000: 1.0, 0x10FFFF: 3.0,
}  # fmt: skip
_BLOCK_ENDS = tuple(_BLOCKS)
_USUAL_PACE = "Nice to meet you.", 25
_SHORT_FRAMES = 50  # a text shorter than this is said more slowly


def weight(text: str) -> float:
    """The time that a text takes, in Latin letters."""
    return sum(map(_character_weight, text))


def frames(text: str, transcript: str | None, reference_frames: int | None, speed: float) -> int:
    """At the reference's pace, if there is one."""
    if not (transcript and reference_frames and weight(transcript)):
        transcript, reference_frames = _USUAL_PACE
    estimate = weight(text) / (weight(transcript) / reference_frames)
    if estimate < _SHORT_FRAMES:
        estimate = _SHORT_FRAMES * (estimate / _SHORT_FRAMES) ** (1 / 3)
    return max(1, int(estimate / speed))


@lru_cache(maxsize=8192)
def _character_weight(character: str) -> float:
    if character == _TATWEEL:
        return 0.0
    as_letter = _BLOCKS[_BLOCK_ENDS[bisect_left(_BLOCK_ENDS, ord(character))]]
    return _CATEGORIES.get(unicodedata.category(character)[0], as_letter)
