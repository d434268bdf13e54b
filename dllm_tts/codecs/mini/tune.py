"""Gives generated speech the speaker's range of pitch, which the language model takes only faintly from its prompt."""

import numpy as np

_QUANTILES = np.linspace(0.05, 0.95, 9)
_USUAL = (
    np.array([-3.5, -2.2, -1.4, -0.7, 0, 0.7, 1.6, 2.7, 4.9]) / 12
)  # of generated pitch, in octaves from the median
_SHARE = 0.6  # a few seconds of speech show a range only roughly
_MOST_OCTAVES = 3 / 12  # since a creak is measured an octave low
_FEWEST_SLICES = 30


def pitch_shifts(pitch_hz: np.ndarray) -> np.ndarray:
    """How far each quantile of generated pitch moves towards a reference's, in octaves."""
    octaves = np.log2(pitch_hz[pitch_hz > 0])
    if len(octaves) < _FEWEST_SLICES:
        return np.zeros_like(_USUAL)
    own = np.quantile(octaves - np.median(octaves), _QUANTILES)
    return (_SHARE * (own - _USUAL)).clip(-_MOST_OCTAVES, _MOST_OCTAVES)


def retune(octaves: np.ndarray, median: float, shifts: np.ndarray) -> np.ndarray:
    """A higher pitch stays higher, so the tune keeps its shape."""
    return octaves + np.interp(octaves - median, _USUAL, shifts).astype(np.float32)
