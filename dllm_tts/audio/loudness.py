"""Brings speech to a loudness, as ITU-R BS.1770 measures it, and turns down the peaks that would then clip."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import soxr

from dllm_tts.errors import SettingError

LUFS_RANGE = (-40.0, -12.0)
CEILING_DB = -1.5  # between samples too; it leaves room for a lossy encoder's overshoot
_SILENT = 1e-5
_BLOCK_S, _HOP_S = 0.4, 0.1  # the standard's
_FRAMES_PER_S, _CHUNK_FRAMES = 400, 12_000
_REACH = 4  # frames on each side of a peak for which the gain is held, and then as many over which it returns
_CLOSE_LU, _TRIES, _MOST_DRIVE_DB = 0.05, 8, 24.0


def check_loudness(lufs: Any) -> float:
    low, high = LUFS_RANGE
    if not (isinstance(lufs, Real) and low <= float(lufs) <= high):
        raise SettingError(f"The loudness must be a number from {low:g} to {high:g} LUFS, not {lufs!r}.")
    return float(lufs)


def to_target(samples: np.ndarray, sample_rate: int, lufs: float) -> np.ndarray:
    """The samples at `lufs`, as float32. Silence stays as it is."""
    result, at = np.empty(len(samples), np.float32), 0
    for piece in pieces_at_target(samples, sample_rate, lufs):
        result[at : at + len(piece)] = piece
        at += len(piece)
    return result


def pieces_at_target(samples: np.ndarray, sample_rate: int, lufs: float) -> Iterator[np.ndarray]:
    """What `to_target` gives, half a minute at a time."""
    lufs, limiter = check_loudness(lufs), _Limiter(samples, sample_rate)
    if limiter.peak < _SILENT:
        return iter([samples])
    # The first measure is taken just under the ceiling, where nothing is limited or lost under the absolute gate.
    gain_db = CEILING_DB - 20 * np.log10(limiter.peak)
    short_lu, slope = lufs - _integrated(limiter.pieces(gain_db), sample_rate), 1.0
    most_db = gain_db + short_lu + _MOST_DRIVE_DB
    for _ in range(_TRIES):
        step_db = min(short_lu / slope, most_db - gain_db)
        if abs(short_lu) < _CLOSE_LU or not step_db:
            break
        gain_db += step_db
        before_lu, short_lu = short_lu, lufs - _integrated(limiter.pieces(gain_db), sample_rate)
        slope = float(np.clip((before_lu - short_lu) / step_db, 0.1, 1))
    return limiter.pieces(gain_db)


class _Limiter:
    """Amplifies a sound by any gain, which dips smoothly around each peak that would pass the ceiling."""

    def __init__(self, samples: np.ndarray, sample_rate: int) -> None:
        self.samples, self.hop = samples, max(1, sample_rate // _FRAMES_PER_S)
        self.size = _CHUNK_FRAMES * self.hop
        self.peaks = [self._held_peaks(at) for at in range(0, len(samples), self.size)]
        self.peak = max((float(peaks.max()) for peaks in self.peaks), default=0.0)

    def pieces(self, gain_db: float) -> Iterator[np.ndarray]:
        for index, peaks in enumerate(self.peaks):
            chunk = self.samples[index * self.size : (index + 1) * self.size]
            allowed = np.minimum(10 ** (gain_db / 20), 10 ** (CEILING_DB / 20) / np.maximum(peaks, 1e-12))
            gains = np.lib.stride_tricks.sliding_window_view(allowed, 2 * _REACH + 1).mean(1)
            yield (chunk * np.interp(np.arange(len(chunk)) / self.hop, np.arange(len(gains)), gains)).astype(np.float32)

    def _held_peaks(self, at: int) -> np.ndarray:
        """The highest peak near each frame's edge in a chunk, and `_REACH` frames beyond it on both sides."""
        frames, margin = -(-min(self.size, len(self.samples) - at) // self.hop), 2 * _REACH + 1
        start, end = at - margin * self.hop, at + (frames + margin) * self.hop
        around = np.pad(self.samples[max(start, 0) : end], (max(-start, 0), max(end - len(self.samples), 0)))
        between = soxr.resample(around.astype(np.float32), 1, 4).reshape(-1, 4 * self.hop)
        peaks = np.maximum(np.abs(between).max(1), np.abs(around).reshape(-1, self.hop).max(1))
        return np.lib.stride_tricks.sliding_window_view(peaks, 2 * _REACH + 2).max(1)


def _integrated(pieces: Iterable[np.ndarray], sample_rate: int) -> float:
    """The meter copies all that it is given several times, so it gets a piece at a time and the gates are shared."""
    from pyloudnorm import Meter

    meter, held, blocks = Meter(sample_rate), np.zeros(0), []
    for piece in pieces:
        sound = np.r_[held, piece]
        meter.integrated_loudness(np.pad(sound, (0, max(0, int(_BLOCK_S * sample_rate) + 1 - len(sound)))))
        blocks.append(np.array(meter.blockwise_loudness))
        held = sound[-int((_BLOCK_S - _HOP_S) * sample_rate) :]
    powers = np.maximum(10 ** (np.concatenate(blocks) / 10), 1e-7)
    audible = powers[powers > 1e-7] if powers.max() > 1e-7 else powers
    return float(10 * np.log10(audible[audible > audible.mean() / 10].mean()))
