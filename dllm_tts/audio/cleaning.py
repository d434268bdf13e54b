"""Mends a poor reference, so that no model clones its level or its noise. A good one is left exactly as it is."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FAINT_RMS, _USUAL_RMS = 0.02, 0.07
_NOISY_DB = 20  # speech that is less than this above the steady noise is cleaned
_HOP_S, _OVERLAP = 0.016, 4  # a window of 64 ms parts the harmonics of mains hum
_QUIET_SHARE = 0.1
_OVERSTATEMENT, _LEAST_GAIN = 2.0, 0.15  # subtracting more takes some of the voice with it


def levelled(samples: np.ndarray) -> np.ndarray:
    if (rms := samples.std()) >= _FAINT_RMS and np.abs(samples).max() <= 2:  # lossy formats overshoot a little
        return samples.astype(np.float32)
    samples = samples - samples.mean()
    return (samples * min(_USUAL_RMS / rms, 0.99 / np.abs(samples).max())).astype(np.float32)


def denoised(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Spectral subtraction of what the quietest moments hold. `mini` keeps more likeness by masking noise itself."""
    hop = round(_HOP_S * sample_rate)
    size, samples = _OVERLAP * hop, samples.astype(np.float64)
    window = np.hanning(size + 1)[:-1]
    spectra = np.fft.rfft(sliding_window_view(np.pad(samples - samples.mean(), size), size)[::hop] * window)
    power = np.abs(spectra) ** 2  # [frames, bins]
    inner = power[_OVERLAP:-_OVERLAP]
    quiet = inner[np.argsort(inner.sum(1))[: max(4, int(_QUIET_SHARE * len(inner)))]].mean(0)
    # In a clip without a pause the quietest moments are speech, but each bin still falls to the noise at times.
    noise = np.minimum(quiet, 2 * np.median(inner, 0))
    if noise.sum() * 10 ** (_NOISY_DB / 10) < inner.sum(1).mean():
        return samples.astype(np.float32)
    around = sliding_window_view(np.pad(power, 1, "edge"), (3, 3)).mean((2, 3))  # or lone peaks would twinkle
    gain = np.sqrt(np.maximum(1 - _OVERSTATEMENT * noise / (around + 1e-30), _LEAST_GAIN**2))
    frames = (np.fft.irfft(spectra * gain) * (window * hop / np.square(window).sum())).reshape(-1, _OVERLAP, hop)
    parts = (np.pad(frames[:, at], ((at, _OVERLAP - at), (0, 0))) for at in range(_OVERLAP))
    return np.sum(list(parts), 0).ravel()[size : size + len(samples)].astype(np.float32)
