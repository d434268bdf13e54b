"""Keeps `mini`'s codes in a gap to the new words, which must all be said by the gap's last frame."""

from collections.abc import Sequence

import numpy as np

from dllm_tts.diffusion.chain import Chain, best_path
from dllm_tts.models.mini import MASK
from dllm_tts.text.phones import LEVELS, PARTS, PHONE_IDS, SILENCE

_LEAP_COST = 1.0  # in nats
_SLACK_FRAMES = 0.5  # a sound that is this far from its planned time costs one nat a frame


class Route:
    """Phones that share out some frames in proportion to their `lengths`. One of no length is left out."""

    def __init__(self, phones: Sequence[str], lengths: np.ndarray, frames: int) -> None:
        kept = [(phone, length) for phone, length in zip(phones, lengths, strict=True) if length]
        parts = [(x, part, length) for x, length in kept for part in range(1 if x == SILENCE else PARTS)]
        self.units = np.array([PHONE_IDS[phone] * PARTS + part for phone, part, _ in parts])
        shares = np.array([length / (1 if phone == SILENCE else PARTS) for phone, _, length in parts])
        edges, middles = np.r_[0, shares.cumsum()] * frames / shares.sum(), np.arange(frames)[:, None] + 0.5
        off_plan = np.maximum(0, np.maximum(edges[:-1] - middles, middles - edges[1:]))
        self.frames, self.costs = frames, (off_plan / _SLACK_FRAMES) ** 2

    def follow(self, scores: np.ndarray, whole: bool = True) -> np.ndarray:
        """Each frame's unit on the best path through `scores`, `[frames, units]`. A `whole` path reaches the end."""
        table = np.pad(scores - self.costs, ((0, 0), (1, 0)), constant_values=-np.inf)  # it starts before them all
        if whole:
            table[-1, : -2 if self.units[-1] else -1] = -np.inf
        leaps = np.r_[np.where(self.units > 0, -_LEAP_COST, -np.inf), -np.inf]
        return self.units[np.array(best_path(table, leaps), int) - 1]


class Bridge(Chain):
    """Unlike an open chain, it plans through the blocks that are still to come."""

    def __init__(self, route: Route, first_frame: int) -> None:
        self.route, self.first_frame, self.variants = route, first_frame, LEVELS
        self.committed = np.zeros(0, int)

    def propose(self, chances: np.ndarray, canvas: np.ndarray, cells: np.ndarray, quantile: float) -> np.ndarray:
        """The route has planned the timing, so the `quantile` has no say."""
        route = self.route
        known = np.r_[self.committed, canvas, [MASK] * route.frames][self.first_frame :][: route.frames, None]
        table = np.where((known == MASK) | (known // LEVELS == route.units), 0, -np.inf)
        frames = cells + len(self.committed) - self.first_frame
        table[frames] = np.log(chances[:, route.units] + 1e-30)
        return route.follow(table)[frames]

    def commit(self, canvas: np.ndarray) -> None:
        self.committed = np.r_[self.committed, canvas]
