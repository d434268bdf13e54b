"""Gives a rendered envelope the detail that the renderer averages away."""

from typing import NamedTuple

import numpy as np

from dllm_tts.codecs.mini.analysis import BANDS, room_noise

REACH_FRAMES = 3  # how far `restore` looks on each side
_NEARNESS = 0.1  # a mean squared distance this much greater makes a slice e times less like another
# These two bring the variance across bands and across time up to that of real speech.
_BAND_BOOST, _TIME_BOOST = 0.4, 0.8


class Detail(NamedTuple):
    """For each slice of a reference: how the renderer says it, and what that misses. Both are `[slices, BANDS]`."""

    rendered: np.ndarray
    missed: np.ndarray


def _blur(width: float) -> np.ndarray:
    weights = np.exp(-0.5 * ((np.arange(BANDS)[:, None] - np.arange(BANDS)) / width) ** 2)
    return (weights / weights.sum(0)).astype(np.float32)


_OUTLINE, _BROAD = _blur(1), _blur(2)


def measure(real: np.ndarray, rendered: np.ndarray) -> Detail:
    # Under the room's noise both sides look the same, so the noise is not taken for part of the voice.
    noise = room_noise(real)
    return Detail(rendered @ _OUTLINE, np.logaddexp(real, noise) - np.logaddexp(rendered, noise + np.log(2, dtype="f")))


def restore(envelope: np.ndarray, detail: Detail) -> np.ndarray:
    """Adds to each slice what the renderer missed in the reference's most similar ones, and then sharpens."""
    likeness = (2 * envelope @ _OUTLINE @ detail.rendered.T - np.square(detail.rendered).sum(1)) / (BANDS * _NEARNESS)
    weights = np.exp(np.maximum(likeness - likeness.max(1, keepdims=True), -30))
    envelope = envelope + _smooth(weights @ detail.missed / weights.sum(1, keepdims=True), [1, 4, 6, 4, 1])
    envelope += _BAND_BOOST * (envelope - envelope @ _BROAD)
    return envelope + _TIME_BOOST * (envelope - _smooth(envelope, [1, 8, 28, 56, 70, 56, 28, 8, 1]))


def _smooth(slices: np.ndarray, taps: list[int]) -> np.ndarray:
    padded = np.pad(slices, ((len(taps) // 2,) * 2, (0, 0)), "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, len(taps), 0) @ np.divide(taps, sum(taps), dtype="f")
