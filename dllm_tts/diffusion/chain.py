"""Keeps a block's proposals to the text, for codes that name the sounds they stand for. The paper has no such rule."""

import numpy as np
from numpy.typing import ArrayLike

_LEAP_COST = 1.0  # in nats; without it, cells that are revealed together make sounds too brief
_OVERSTAY_COST = 100.0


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

    def best(self, scores: np.ndarray, canvas: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The sounds of `cells` on the best path through the canvas's known codes. `scores` is `[cells, sounds]`."""
        (start, held), frames = self._after(canvas[: cells[0]]), canvas[cells[0] :]
        reach = slice(start, start + 2 * len(frames) + 1)
        sounds = self.sounds[reach]
        table = np.where(frames[:, None] // self.variants == sounds, 0, -np.inf)
        table[cells - cells[0]] = scores[:, sounds]
        allowed, owed = self.most_frames[reach].copy(), self.least_frames[reach].copy()
        allowed[0], owed[0] = max(0, allowed[0] - held), owed[0] - held + 1
        places = np.arange(len(sounds)).repeat(np.maximum(1, owed))  # a sound stands once for each frame that it owes
        leaps = np.append(np.where(self.skippable[reach][places[1:]], -_LEAP_COST, -np.inf), -np.inf)
        # A small model can stick on one sound for good, so a sound that has had its time is moved on from.
        while True:
            path = places[best_path(table[:, places], leaps)].tolist()
            stuck = np.flatnonzero(np.bincount(path, minlength=len(sounds)) > allowed)
            if not len(stuck):
                return sounds[path][cells - cells[0]]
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
