"""`mini`'s text tokens, and how far into them a stream of codes has read."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from dllm_tts.text.phones import LEVELS, PARTS, PHONE_IDS, PHONES

# A phone has one token inside a word and another at its start. Marks follow, and are all heard as silence.
MARKS = ["^", ",", ".", "?", "<eos>"]
MARK_IDS = {mark: 2 * len(PHONES) + index for index, mark in enumerate(MARKS)}
TOKENS = 2 * len(PHONES) + len(MARKS)

SOUNDS = np.array([[name[:2] for name in PHONES].index(phone[:2]) for phone in PHONES])  # stress aside
_TOKEN_SOUNDS = np.r_[SOUNDS, SOUNDS, np.zeros(len(MARKS), int)]


def tokenize(items: Iterable[Sequence[str] | str]) -> list[int]:
    """Tokens for a line of words, each a list of phones, and marks."""
    tokens = [MARK_IDS["^"]]
    for item in items:
        if isinstance(item, str):
            tokens.append(MARK_IDS[item])
        else:
            tokens += [PHONE_IDS[phone] + len(PHONES) * (index == 0) for index, phone in enumerate(item)]
    return tokens


def token_units(token: int) -> range:
    """The parts of a token's phone, or the one unit of silence for a mark."""
    first = token % len(PHONES) * PARTS
    return range(first, first + PARTS) if token < 2 * len(PHONES) else range(1)


class Cursor:
    """Follows codes through the text by edit distance, so a wrong, missing or extra sound does not lose the place."""

    def __init__(self, tokens: Sequence[int]) -> None:
        self.sounds = _TOKEN_SOUNDS[list(tokens)]
        self.skips = np.arange(len(tokens), dtype=float)
        self.cost = self.skips.copy()
        self.last_sound = 0

    @property
    def place(self) -> int:
        """The token that the latest frame speaks."""
        return int(self.cost.argmin())

    def advance(self, codes: np.ndarray) -> None:
        phones = codes[codes < len(PHONES) * PARTS * LEVELS] // (PARTS * LEVELS)
        for sound, _ in groupby(SOUNDS[phones].tolist()):
            if sound != self.last_sound:
                cost = self.cost + 0.9
                np.minimum(cost[1:], self.cost[:-1] + (self.sounds[1:] != sound), out=cost[1:])
                # Two like sounds in a row are heard as one, so passing the second costs little.
                twin = (self.sounds[1:] == sound) & (self.sounds[:-1] == sound)
                np.minimum(cost[1:], cost[:-1] + np.where(twin, 0.01, 1), out=cost[1:])
                self.cost = np.minimum.accumulate(cost - self.skips) + self.skips
                self.last_sound = sound
