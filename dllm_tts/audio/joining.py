"""Brings each line to one loudness while it is being made, so that any two lines can stand side by side."""

from functools import cache

import numpy as np

TARGET_LUFS = -23.0
_FRAMES_PER_S = 50
_BLOCK_FRAMES, _HOP_FRAMES = 20, 5  # ITU-R BS.1770's 400 ms and 100 ms
_MEMORY_FRAMES = 1500
_MOST_GAIN_DB = 30.0
_TRUST_DB, _TRUST_DB_PER_S = 6.0, 12.0  # a soft start may be only a breath, so a large gain must be earned
_OPENING_DB = 1.0  # a line trails off, so its start is louder than its whole
_MOST_AMENDS_DB, _AMENDS_TRIES = 8.0, 6
_CLOSE_LU = 0.5
_RISE_S, _FALL_S = 0.1, 0.015
_CEILING = 0.95


class Leveller:
    """One line's gain. It looks no further ahead than the piece in hand, so nothing is held back."""

    def __init__(self, sample_rate: int) -> None:
        self.sample_rate, self.hop = sample_rate, sample_rate // _FRAMES_PER_S
        self.heard, self.given = np.zeros(0), np.zeros(0)  # the power of each frame, before and after its gain
        self.gain: float | None = None

    def push(self, samples: np.ndarray, last: bool) -> np.ndarray:
        """`last` says that the piece ends a sentence."""
        if not len(samples):
            return samples
        powers = _powers(samples, self.sample_rate)
        self.heard = np.r_[self.heard[-_MEMORY_FRAMES:], powers]
        gains = self._ramp(self._wanted(samples, powers, last), samples)
        self.given, self.gain = self._with(powers, gains), float(gains[-1])
        return (samples * gains).astype(np.float32)

    def _wanted(self, samples: np.ndarray, powers: np.ndarray, last: bool) -> float:
        """The gain that suits the line so far, moved a little to make up for what earlier pieces were given."""
        heard_s = len(self.heard) / _FRAMES_PER_S
        target = TARGET_LUFS + (0 if last else _OPENING_DB * min(1, 0.5 / heard_s))
        # Less than the standard's block measures too quiet, which would make the first word loud.
        trust_db = (_TRUST_DB + _TRUST_DB_PER_S * heard_s) * min(1, len(self.heard) / _BLOCK_FRAMES) ** 2
        most_db = _MOST_GAIN_DB if last else min(_MOST_GAIN_DB, trust_db)
        gain_db = plain_db = min(target - _loudness(self.heard), most_db)
        for _ in range(_AMENDS_TRIES if len(self.given) else 0):
            over_db = _loudness(self._with(powers, self._ramp(10 ** (gain_db / 20), samples))) - target
            if abs(over_db) < _CLOSE_LU:
                break
            gain_db -= over_db
            gain_db = min(np.clip(gain_db, plain_db - _MOST_AMENDS_DB, plain_db + _MOST_AMENDS_DB), most_db)
        return 10 ** (gain_db / 20)

    def _with(self, powers: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return np.r_[self.given[-_MEMORY_FRAMES:], powers * gains[:: self.hop] ** 2]

    def _ramp(self, wanted: float, samples: np.ndarray) -> np.ndarray:
        """From the last gain to the wanted one, or to less, and sooner, if a peak would clip."""
        sizes = np.abs(samples)
        wanted = min(wanted, _CEILING / max(float(sizes.max()), 1e-9))
        start = wanted if self.gain is None else self.gain
        length = min(len(samples), (_RISE_S if wanted > start else _FALL_S) * self.sample_rate)
        if len(clipped := np.flatnonzero(sizes * start > _CEILING)):
            length = min(length, clipped[0] + 1)
        return start + (wanted - start) * np.minimum(np.arange(1, len(samples) + 1) / length, 1)


def loudness(samples: np.ndarray, sample_rate: int) -> float:
    """In LUFS, for `[samples, channels]`. A sound of under a second is measured as if it were looped."""
    looped = np.tile(samples, (-(-sample_rate // max(1, len(samples))), 1))
    return _loudness(np.sum([_powers(channel, sample_rate) for channel in looped.T], 0))


def _powers(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    hop = sample_rate // _FRAMES_PER_S
    frames = np.pad(samples, (0, -len(samples) % hop)).reshape(-1, hop)
    return (np.abs(np.fft.rfft(frames)) ** 2 * _weights(hop, sample_rate)).sum(1)


def _loudness(powers: np.ndarray) -> float:
    totals = np.r_[0, np.pad(powers, (0, max(_HOP_FRAMES // 2, _BLOCK_FRAMES - len(powers)))).cumsum()]
    blocks = (totals[_BLOCK_FRAMES:] - totals[:-_BLOCK_FRAMES])[::_HOP_FRAMES] / _BLOCK_FRAMES + 1e-12
    return float(10 * np.log10(blocks[blocks > blocks.mean() / 10].mean()) - 0.691)


@cache
def _weights(size: int, sample_rate: int) -> np.ndarray:
    """The standard's K-weighting for a frame's spectrum, scaled so that the sum is a mean square."""
    hz = np.fft.rfftfreq(size, 1 / sample_rate)
    shelf = (1 + 10**0.4 * (hz / 1682) ** 4) / (1 + (hz / 1682) ** 4)
    return 2 / size**2 * shelf * (hz**2 / (hz**2 + 38**2)) ** 2
