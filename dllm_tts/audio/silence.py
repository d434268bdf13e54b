"""Shortens pauses. Sound is judged in 16 bits and cut at whole milliseconds, as pydub does."""

import numpy as np

_QUIET_POWER = 104**2  # -50 dBFS, rounded up to a whole step of 16 bits
_STEP_MS = 10


def trim_silence(samples: np.ndarray, sample_rate: int, pause_ms: int, lead_ms: int, trail_ms: int) -> np.ndarray:
    """Keeps at most `pause_ms` of quiet on either side of each sound, and `lead_ms` and `trail_ms` at the two ends.

    The rate is a whole number of kilohertz. Nothing may be left of a silent clip.
    """
    length_ms, width = round(1000 * (len(samples) / sample_rate)), sample_rate // 1000
    pcm = (samples * 32768).clip(-32768, 32767).astype(np.int16)
    rows = np.pad(pcm, (0, width))[: length_ms * width].reshape(length_ms, width)
    energy = np.square(rows, dtype=np.int64).sum(1) - _QUIET_POWER * width  # [milliseconds]; quiet sums are negative
    kept = np.flatnonzero(_near_sound(energy, pause_ms))
    kept = kept[max(0, _quiet_start_ms(energy[kept]) - lead_ms) :]
    kept = kept[: len(kept) - max(0, _quiet_start_ms(energy[kept[::-1]]) - trail_ms)]
    return rows[kept].ravel().astype(np.float32) / 32768


def _near_sound(energy: np.ndarray, pause_ms: int) -> np.ndarray:
    """Whether each millisecond is within `pause_ms` of one that lies in no quiet stretch of that length."""
    sound = np.ones(len(energy), bool)
    if (last := len(energy) - pause_ms) < 0:
        return sound
    starts, totals = np.r_[0:last:_STEP_MS, last], np.r_[0, energy.cumsum()]
    for start in starts[totals[starts + pause_ms] < totals[starts]]:
        sound[start : start + pause_ms] = False
    counts = np.pad(sound, (pause_ms + 1, pause_ms)).cumsum()
    return counts[2 * pause_ms + 1 :] > counts[: len(sound)]


def _quiet_start_ms(energy: np.ndarray) -> int:
    loud = np.flatnonzero(np.add.reduceat(energy, np.arange(0, len(energy), _STEP_MS)) >= 0)
    return int(loud[0]) * _STEP_MS if len(loud) else len(energy)
