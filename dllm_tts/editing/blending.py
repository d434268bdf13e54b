"""Makes a model's mono speech sound as if it had been recorded with the speech around it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dllm_tts.audio.joining import loudness
from dllm_tts.editing.recording import mono

_HOP_S = 0.032  # half of a window, which parts the harmonics of mains hum
_QUIET_SHARE, _FEWEST_QUIET = 0.08, 4
_QUIET_SPREAD = 2.0  # a window with more than this times the quietest one's power holds more than the room
_IMAGE_BINS = 9
_KNEE, _CEILING = 0.8, 0.98
_LEVELLINGS, _MOST_LEAN_LU = 4, 0.8


def blended(
    made: np.ndarray, core: slice, near: np.ndarray, far: np.ndarray, rate: int, noise: np.ndarray
) -> np.ndarray:
    """`[samples, channels]` over `noise`, placed as the `near` speech is, and with its `core` about as loud.

    A phrase trails off at its end, so the level leans towards that of the speech as `far` as the next few words.
    """
    speech, wanted = _placed(made, near, rate), loudness(near, rate)
    wanted += np.clip((loudness(far, rate) - wanted) / 2, -_MOST_LEAN_LU, _MOST_LEAN_LU)
    scale = max(1.0, float(np.abs(far).max()))  # a file of floats may go beyond one
    gain = 10 ** ((wanted - loudness(speech[core], rate)) / 20)
    for _ in range(_LEVELLINGS):  # the noise adds to the level, and rounding off peaks takes from it
        gain *= 10 ** (np.clip(wanted - loudness(_limited(gain * speech + noise, scale)[core], rate), -2, 2) / 20)
    return _limited(gain * speech + noise, scale)


def room_tone(nearby: np.ndarray, length: int, rate: int, rng: np.random.Generator) -> np.ndarray:
    """The quietest moments, over and over, with new phases. The channels share those, so their image stays."""
    offset = nearby.mean(0)
    spectra = _spectra(nearby - offset, rate)
    power = np.abs(spectra) ** 2
    totals = power.sum((1, 2))
    order = np.argsort(totals)[: max(_FEWEST_QUIET, int(_QUIET_SHARE * len(totals)))]
    quiet = order[totals[order] <= _QUIET_SPREAD * totals[order[_FEWEST_QUIET - 1]]]
    # Where there is no pause the quietest moments are speech, but each bin still falls to the noise at times.
    steady = np.quantile(power.sum(1), 0.2, axis=0) / -np.log(0.8)
    gains = np.sqrt(np.minimum(1, steady / (power[quiet].sum(1).mean(0) + 1e-30)))
    hop = spectra.shape[-1] - 1
    chosen = spectra[rng.choice(quiet, length // hop + 2)] * gains
    turned = chosen * np.exp(2j * np.pi * rng.random((len(chosen), 1, hop + 1)))
    windows = np.fft.irfft(turned) * np.sqrt(2) * _window(hop)  # [windows, channels, 2 * hop]
    tone = (windows[:-1, :, hop:] + windows[1:, :, :hop]).transpose(0, 2, 1).reshape(-1, len(offset))
    return tone[:length] + offset


def _placed(made: np.ndarray, nearby: np.ndarray, rate: int) -> np.ndarray:
    """Each channel gets the level and the delay that it has beside their mix, at every frequency."""
    if nearby.shape[1] == 1:
        return made[:, None]
    channels, mixed = _spectra(nearby, rate), _spectra(mono(nearby)[:, None], rate)
    cross, powers = _smooth((channels * mixed.conj()).mean(0)), _smooth((np.abs(channels) ** 2).mean(0))
    responses = np.sqrt(powers / (powers.mean(0) + 1e-30)) * np.exp(1j * np.angle(cross))
    hop = responses.shape[1] - 1
    taps, size = np.roll(np.fft.irfft(responses), hop, 1) * _window(hop) ** 2, len(made) + 2 * hop
    return np.fft.irfft(np.fft.rfft(made, size) * np.fft.rfft(taps, size), size)[:, hop:-hop].T


def _spectra(samples: np.ndarray, rate: int) -> np.ndarray:
    """`[windows, channels, bins]`"""
    hop = round(_HOP_S * rate)
    samples = np.pad(samples, ((0, max(0, 2 * hop - len(samples))), (0, 0)))
    return np.fft.rfft(sliding_window_view(samples, 2 * hop, axis=0)[::hop] * _window(hop))


def _window(hop: int) -> np.ndarray:
    return np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop))


def _smooth(bins: np.ndarray) -> np.ndarray:
    return sliding_window_view(np.pad(bins, ((0, 0), (_IMAGE_BINS // 2,) * 2), "edge"), _IMAGE_BINS, axis=1).mean(2)


def _limited(samples: np.ndarray, scale: float) -> np.ndarray:
    """All channels are turned down alike around a peak that would clip."""
    peaks, room = np.maximum(np.abs(samples).max(1, keepdims=True) / scale, _KNEE), _CEILING - _KNEE
    return samples * (_KNEE + room * np.tanh((peaks - _KNEE) / room)) / peaks
