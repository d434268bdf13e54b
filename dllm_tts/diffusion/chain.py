"""Keeps a block's proposals to the text, for codes that name the sounds they stand for. The paper has no such rule."""

import numpy as np


class Chain:
    """The sounds of a line, in order. From one frame to the next, speech stays on a sound or moves on by one or two.

    A code's sound is `code // variants`. Any three neighbouring sounds differ, so codes show the place that they reach.
    """

    def __init__(self, sounds: np.ndarray, skippable: np.ndarray, variants: int) -> None:
        self.sounds, self.skippable, self.variants = sounds, skippable, variants
        self.place = 0

    def best(self, scores: np.ndarray, canvas: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The sounds of `cells` on the best path through the canvas's known codes. `scores` is `[cells, sounds]`."""
        start, frames = self._after(canvas[: cells[0]]), canvas[cells[0] :]
        reach = slice(start, start + 2 * len(frames) + 1)
        sounds = self.sounds[reach]
        # Each row becomes the best total from that frame on. Two more columns stand for places past the reach.
        totals = np.full((len(frames), len(sounds) + 2), -np.inf)
        totals[:, :-2][frames[:, None] // self.variants == sounds] = 0
        totals[cells - cells[0], :-2] = scores[:, sounds]
        leap = np.append(np.where(self.skippable[reach][1:], 0, -np.inf), -np.inf)
        for row, later in zip(totals[-2::-1], totals[::-1], strict=False):
            row[:-2] += np.maximum(np.maximum(later[:-2], later[1:-1]), later[2:] + leap)
        place, path = 0, []
        for row in totals:
            moves = row[place : place + 3].tolist()
            moves[2] += leap[place]
            place += moves.index(max(moves))
            path.append(place)
        return sounds[path][cells - cells[0]]

    def commit(self, canvas: np.ndarray) -> None:
        self.place = self._after(canvas)

    def _after(self, codes: np.ndarray) -> int:
        place, ahead = 0, self.sounds[self.place :].tolist()
        for sound in (codes // self.variants).tolist():
            place = ahead.index(sound, place)
        return self.place + place
