"""Describes speech every 10 ms by its pitch and its spectral envelope, which `vocoder` turns back into sound."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

SAMPLE_RATE = 16_000
HOP = 160
FFT = 1024
BANDS = 64
LOWEST_HZ, HIGHEST_HZ = 62.0, 520.0
SPEECH_RMS = 0.08
POWER_FLOOR = 1e-8

_BIN_HZ = SAMPLE_RATE / FFT
_CANDIDATES = 5
_UNVOICED_HZ = 180.0  # sets the window and the smoothing of frames that have no pitch

BAND_HZ = 700 * np.expm1(np.linspace(np.log1p(50 / 700), np.log1p(7900 / 700), BANDS))


@dataclass(frozen=True)
class Features:
    envelope: np.ndarray  # [slices, BANDS], natural log of power density
    pitch_hz: np.ndarray  # [slices], zero where unvoiced


def analyse(samples: np.ndarray) -> Features:
    """Features of mono 16 kHz speech, brought to a standard level. There is an even number of slices."""
    wave = torch.from_numpy(np.asarray(samples, dtype=np.float32))
    slices = F.pad(wave - wave.mean(), (FFT // 2, FFT // 2)).unfold(0, FFT, HOP)[: len(wave) // (2 * HOP) * 2]
    power = slices[:, (FFT - 2 * HOP) // 2 : (FFT + 2 * HOP) // 2].var(-1)
    speech_power = power[power >= 0.01 * power.quantile(0.95)].mean().clamp_min(1e-20)
    pitch_hz = _track_pitch(slices, (power / speech_power).sqrt().numpy())
    density = _envelope(slices, torch.from_numpy(pitch_hz)) * (SPEECH_RMS**2 / speech_power)
    return Features((density + POWER_FLOOR).log().numpy(), pitch_hz)


def _power_spectrum(slices: Tensor) -> Tensor:
    spectrum = torch.fft.rfft(slices, FFT)
    return spectrum.real.square() + spectrum.imag.square()


def _track_pitch(slices: Tensor, level: np.ndarray) -> np.ndarray:
    """Peaks of the normalised autocorrelation, joined by the cheapest path (Boersma, 1993)."""
    window = torch.hann_window(720)
    hz = torch.arange(FFT // 2 + 1) * _BIN_HZ
    # Rumble and mains hum lie below the voice, and hiss lies above the harmonics that carry its pitch.
    emphasis = (hz / 110).pow(4).clamp_max(1) / (1 + (hz / 1500) ** 2)
    shortest, longest = int(SAMPLE_RATE / HIGHEST_HZ), int(SAMPLE_RATE / LOWEST_HZ)
    spectrum = _power_spectrum(slices[:, (FFT - len(window)) // 2 :][:, : len(window)] * window) * emphasis
    match = torch.fft.irfft(spectrum)[:, : longest + 2] / torch.fft.irfft(_power_spectrum(window))[: longest + 2]
    match = match / match[:, :1].clamp_min(1e-30)
    before, here, after = (match[:, shortest + shift : longest + 1 + shift] for shift in (-1, 0, 1))
    lags = torch.arange(shortest, longest + 1)
    peaks = torch.where((here > before) & (here >= after), here.clamp_max(1) - 0.03 * (lags / longest).log2(), -9.0)
    strength, index = peaks.topk(_CANDIDATES)
    before, here, after = (values.gather(1, index) for values in (before, here, after))
    lag = lags[index] + (0.5 * (before - after) / (before - 2 * here + after).clamp_max(-1e-9)).clamp(-1, 1)
    octaves, scores = (SAMPLE_RATE / lag).log2().numpy(), strength.numpy()

    sure = (scores[:, 0] > 0.75) & (level > 0.3)
    if sure.any():
        above = octaves - np.median(octaves[sure, 0])
        scores = scores - 0.8 * (np.maximum(above - 0.8, 0) + np.maximum(-above - 0.55, 0))
    unvoiced = 0.42 + np.maximum(0, 1 - level / 0.1)
    path = _cheapest_path(np.column_stack([scores, unvoiced]), octaves)
    choices = np.column_stack([2**octaves, np.zeros(len(path))])
    return choices[np.arange(len(path)), path].astype(np.float32)


def _cheapest_path(scores: np.ndarray, octaves: np.ndarray) -> np.ndarray:
    cost = np.full((len(scores) - 1, _CANDIDATES + 1, _CANDIDATES + 1), 0.2, dtype=np.float32)
    cost[:, :-1, :-1] = 0.6 * np.abs(octaves[1:, :, None] - octaves[:-1, None, :])
    cost[:, -1, -1] = 0
    totals = scores.copy()
    for index, step in enumerate(cost):
        totals[index + 1] += (totals[index] - step).max(1)
    came_from = (totals[:-1, None, :] - cost).argmax(2).tolist()
    path = [int(totals[-1].argmax())]
    for sources in reversed(came_from):
        path.append(sources[path[-1]])
    return np.array(path[::-1])


def _envelope(slices: Tensor, pitch_hz: Tensor) -> Tensor:
    """Power under a window of three periods, averaged over one harmonic's width so that pitch leaves no ripple."""
    spacing = torch.where(pitch_hz > 0, pitch_hz, _UNVOICED_HZ)[:, None]
    phase = (torch.arange(FFT) - FFT // 2) * (spacing / (1.5 * SAMPLE_RATE))
    window = 1 + (torch.pi * phase.clamp(-1, 1)).cos()
    centred = slices - (slices * window).sum(-1, keepdim=True) / window.sum(-1, keepdim=True)
    area = F.pad(_power_spectrum(centred * window).double().cumsum(-1), (1, 0))

    def area_below(hz: Tensor) -> Tensor:
        position = (hz / _BIN_HZ + 0.5).double()
        index = position.long()
        return torch.lerp(area.gather(1, index), area.gather(1, index + 1), position - index)

    # Nothing is known below the first harmonic, so the envelope is held level there.
    centre = torch.from_numpy(BAND_HZ).float().maximum(pitch_hz[:, None])
    width = torch.from_numpy(np.gradient(BAND_HZ)).float().maximum(spacing)
    low, high = (centre - width / 2).clamp_min(0), (centre + width / 2).clamp_max(SAMPLE_RATE / 2)
    mean = (area_below(high) - area_below(low)).float().clamp_min(0) * _BIN_HZ / (high - low)
    return mean / window.square().sum(-1, keepdim=True)


def room_noise(envelope: np.ndarray) -> np.ndarray:
    """The mean envelope of a clip's quietest slices."""
    quiet = envelope[np.argsort(envelope.mean(1))[: max(10, len(envelope) // 12)]]
    return np.log(np.exp(quiet).mean(0))


def contour(pitch_hz: np.ndarray) -> tuple[np.ndarray, float]:
    """Log2 pitch at every slice, drawn straight across unvoiced ones, and its median."""
    voiced = np.flatnonzero(pitch_hz)
    if not len(voiced):
        return np.full(len(pitch_hz), np.log2(_UNVOICED_HZ), np.float32), float(np.log2(_UNVOICED_HZ))
    octaves = np.log2(pitch_hz[voiced])
    return np.interp(np.arange(len(pitch_hz)), voiced, octaves).astype(np.float32), float(np.median(octaves))
