"""Keeps a block's proposals to the text, for codes that name the sounds they stand for. The paper has no such rule."""

import numpy as np
from numpy.typing import ArrayLike

_LEAP_COST, _MISS_COST, _OVERSTAY_COST = 5.0, 4.0, 1000.0
_NEAR, _FAR = 2.5, 15  # how many places from the likeliest path a cell may well be, and may be at all


class Chain:
    """The sounds of a line, in order. From one frame to the next, speech stays on a sound or moves on by one or two.

    A code's sound is `code // variants`. Any three neighbouring sounds differ, so codes show the place that they reach.
    """

    def __init__(
        self,
        sounds: np.ndarray,
        skippable: np.ndarray,
        most_frames: np.ndarray,
        variants: int,
        least_frames: ArrayLike = 0,
    ) -> None:
        self.sounds, self.most_frames, self.variants = sounds, most_frames, variants
        self.least_frames = np.broadcast_to(least_frames, len(sounds))
        self.skippable = skippable & (self.least_frames == 0)
        self.place, self.held = 0, 0  # the latest committed sound, and for how many frames it has lasted

    def propose(self, chances: np.ndarray, canvas: np.ndarray, cells: np.ndarray, quantile: float) -> np.ndarray:
        """The sounds of `cells`, each as near as the known codes allow to one `quantile` of its place in the line.

        `chances` is `[cells, sounds]`. The likeliest path would not do: it dwells on long sounds and leaps over
        brief ones, since no cell is sure of those. A quantile gives every sound its expected time.
        """
        (start, held), frames = self._after(canvas[: cells[0]]), canvas[cells[0] :]
        reach, rows = slice(start, start + 2 * len(frames) + 1), cells - cells[0]
        sounds, leaps = self.sounds[reach], np.where(self.skippable[reach], -_LEAP_COST, -np.inf)
        table = np.where(frames[:, None] // self.variants == sounds, 0, -np.inf)
        own = chances[:, sounds] + 1e-9
        table[rows] = np.log(own)
        likeliest = np.array(best_path(table, np.append(leaps[1:], -np.inf)))[rows]
        table[rows] = -_MISS_COST * _misses(_place_chances(own, sounds, likeliest), quantile)

        allowed, owed = self.most_frames[reach].copy(), self.least_frames[reach].copy()
        allowed[0], owed[0] = max(0, allowed[0] - held), owed[0] - held + 1
        places = np.arange(len(sounds)).repeat(np.maximum(1, owed))  # a sound stands once for each frame that it owes
        # A small model can stick on one sound for good, so a sound that has had its time is moved on from.
        while True:
            path = places[best_path(table[:, places], np.append(leaps[places[1:]], -np.inf))].tolist()
            stuck = np.flatnonzero(np.bincount(path, minlength=len(sounds)) > allowed)
            if not len(stuck):
                return sounds[path][rows]
            table[path.index(stuck[0]) + allowed[stuck[0]] :, stuck[0]] -= _OVERSTAY_COST
            allowed[stuck[0]] = len(frames)

    def commit(self, canvas: np.ndarray) -> None:
        self.place, self.held = self._after(canvas)

    def _after(self, codes: np.ndarray) -> tuple[int, int]:
        place, held, ahead = 0, self.held, self.sounds[self.place :].tolist()
        for sound in (codes // self.variants).tolist():
            held = held + 1 if sound == ahead[place] else 1
            place = ahead.index(sound, place)
        return self.place + place, held


def _place_chances(own: np.ndarray, sounds: np.ndarray, likeliest: np.ndarray) -> np.ndarray:
    """`[cells, places]`. A sound that stands in several places shares its chance among them by their nearness."""
    distance = np.minimum(np.abs(np.arange(len(sounds)) - likeliest[:, None]), _FAR)
    nearness = np.exp(-0.5 * (distance / _NEAR) ** 2)
    shared = np.einsum("cp,pq->cq", nearness, (sounds[:, None] == sounds).astype(float))
    chances = own * nearness / shared * (distance < _FAR)
    return chances / chances.sum(1, keepdims=True)


def _misses(chances: np.ndarray, quantile: float) -> np.ndarray:
    """Each place's expected pinball loss, above that of the place at the `quantile`."""
    slopes = chances.cumsum(1) - quantile
    losses = slopes.cumsum(1) - slopes
    return losses - losses.min(1, keepdims=True)


def best_path(table: np.ndarray, leaps: np.ndarray) -> list[int]:
    """Viterbi over `[frames, places]`, from the first place."""
    totals = np.full((len(table), table.shape[1] + 2), -np.inf)  # each row: the best total from that frame on
    totals[:, :-2] = table
    for row, later in zip(totals[-2::-1], totals[::-1], strict=False):
        row[:-2] += np.maximum(np.maximum(later[:-2], later[1:-1]), later[2:] + leaps)
    place, path = 0, []
    for row in totals:
        moves = row[place : place + 3].tolist()
        moves[2] += leaps[place]
        place += moves.index(max(moves))
        path.append(place)
    return path
