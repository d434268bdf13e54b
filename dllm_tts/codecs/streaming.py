"""Decodes codes as they arrive, for any codec that says how much context it needs."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

Frame = int | Sequence[int]  # one code, or one from each codebook


class Decoding(Protocol):
    """A codec at work on one segment."""

    context_frames: int
    lookahead_frames: int

    def decode(self, codes: np.ndarray, keep: slice) -> np.ndarray:
        """Samples for `codes[keep]`. Calls come in order.

        A codec that looks ahead may put samples off until a later call: only in the last does `keep` reach the end.
        """


class StreamingDecoder:
    def __init__(self, decoding: Decoding) -> None:
        self.decoding = decoding
        self.codes: list[Frame] = []
        self.done = 0

    def push(self, codes: Iterable[Frame], last: bool) -> np.ndarray:
        """The samples that these codes settle; with `last`, all that remain."""
        self.codes.extend(codes)
        ready = len(self.codes) - (0 if last else self.decoding.lookahead_frames)
        if ready <= self.done:
            return np.zeros(0, np.float32)
        first = max(0, self.done - self.decoding.context_frames)
        keep, self.done = slice(self.done - first, ready - first), ready
        return self.decoding.decode(np.array(self.codes[first:]), keep)
