"""Decodes codes as they arrive, for any codec that says how much context it needs."""

from collections.abc import Callable, Iterable, Sequence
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
    def __init__(self, decoding: Decoding, gather_frames: int = 0) -> None:
        """Each piece costs its context again, so pieces double in length, as the listener's lead allows, until they
        have `gather_frames`. That suits a model that is much quicker than speech.
        """
        self.decoding, self.gather_frames = decoding, gather_frames
        self.codes: list[Frame] = []
        self.done = 0

    def push(self, codes: Iterable[Frame], last: bool) -> np.ndarray:
        """The samples that these codes settle; with `last`, all that remain."""
        self.codes.extend(codes)
        ready = len(self.codes) - (0 if last else self.decoding.lookahead_frames)
        if ready - self.done < max(1, 0 if last else min(self.done, self.gather_frames)):
            return np.zeros(0, np.float32)
        first = max(0, self.done - self.decoding.context_frames)
        keep, self.done = slice(self.done - first, ready - first), ready
        return self.decoding.decode(np.array(self.codes[first:]), keep)


class CrossFading:
    """For a decoder that cannot stream exactly: each window fades in over what the one before made of its start."""

    def __init__(
        self, render: Callable[[np.ndarray], np.ndarray], context_frames: int, lookahead_frames: int, fade_frames: int
    ) -> None:
        self.render, self.fade_frames = render, fade_frames
        self.context_frames, self.lookahead_frames = context_frames, lookahead_frames
        self.tail = np.zeros(0, np.float32)

    def decode(self, codes: np.ndarray, keep: slice) -> np.ndarray:
        window = self.render(codes)
        hop = len(window) // len(codes)
        samples, faded = window[keep.start * hop :].copy(), len(self.tail)
        samples[:faded] += np.linspace(1, 0, faded, dtype=np.float32) * (self.tail - samples[:faded])
        kept = (keep.stop - keep.start) * hop
        self.tail = samples[kept : kept + self.fade_frames * hop]
        return samples[:kept]
