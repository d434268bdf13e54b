"""How long new words should last. A gap's length is fixed before it is filled, so no model can decide it."""

from collections.abc import Sequence

import numpy as np

from dllm_tts.editing.timeline import Said
from dllm_tts.editing.words import Word

PAUSE_S = 0.12  # a shorter silence is part of the speech around it
MARK_PAUSES_S = {"": 0.0, ",": 0.18, ";": 0.28, ":": 0.28, ".": 0.4, "?": 0.4, "!": 0.4}
SHORTEST_PHONE_S = 0.04

# Means over `mini`'s training speech, within a phrase. A vowel's is for when it is stressed.
_PHONE_MS = {
    "AA": 108, "AE": 117, "AH": 68, "AO": 120, "AW": 143, "AY": 138, "B": 68, "CH": 116, "D": 59, "DH": 71, "EH": 78,
    "ER": 123, "EY": 120, "F": 101, "G": 83, "HH": 84, "IH": 61, "IY": 110, "JH": 102, "K": 94, "L": 81, "M": 79,
    "N": 68, "NG": 95, "OW": 117, "OY": 161, "P": 92, "R": 73, "S": 110, "SH": 126, "T": 67, "TH": 98, "UH": 64,
    "UW": 96, "V": 64, "W": 96, "Y": 91, "Z": 95, "ZH": 104,
}  # fmt: skip
_UNSTRESSED, _LIGHT, _FINAL = 0.74, 0.83, 1.5
_LIGHT_WORDS = frozenset(
    """a an and are as at be been but by can could for from had has have he her him his i if in is it its me my of on or
    she that the their them there they to was we were will with would you your""".split()
)
_CARE = 1.05  # a synthetic word is harder to catch than a real one
_PACES = 0.7, 1.5


def usual_s(word: Word, final: bool) -> np.ndarray:
    """Each phone's length for a usual reader. The last syllable of a `final` word, before a pause, is drawn out."""
    lengths = np.array([_PHONE_MS[x[:2]] / 1000 * (_UNSTRESSED if x[-1] == "0" else 1) for x in word.phones])
    if final:
        lengths[max((at for at, phone in enumerate(word.phones) if phone[-1].isdigit()), default=0) :] *= _FINAL
    return lengths * (_LIGHT if word.key in _LIGHT_WORDS and not final else 1)


def slowness(nearby: Sequence[Said]) -> float:
    """How much longer this speaker takes than a usual one."""
    starts = [*(said.start_s for said in nearby[1:]), np.inf]
    usual = sum(usual_s(x.word, later - x.end_s >= PAUSE_S).sum() for x, later in zip(nearby, starts, strict=False))
    return float(np.clip(sum(said.end_s - said.start_s for said in nearby) / usual, *_PACES)) if nearby else 1.0


def planned_s(word: Word, stretch: float) -> np.ndarray:
    return np.maximum(usual_s(word, bool(word.mark)) * stretch * _CARE, SHORTEST_PHONE_S)
