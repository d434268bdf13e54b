"""A source-filter synthesiser: pulses and noise, shaped by a minimum-phase filter every slice."""

from functools import cache

import numpy as np
import torch

from dllm_tts.codecs.mini.analysis import BAND_HZ, BANDS, FFT, HOP, SAMPLE_RATE

_HZ = np.fft.rfftfreq(FFT, 1 / SAMPLE_RATE)
_SPAN = 2048  # holds a window at the slowest speed, and its filter's ring


@cache
def _filter_basis(span: int) -> torch.Tensor:
    """Maps a log-power envelope to the log gain and the phase of its minimum-phase response; the map is linear."""
    log_gain = 0.5 * np.stack([np.interp(_HZ, BAND_HZ, row) for row in np.eye(BANDS)])
    cepstrum = np.fft.irfft(log_gain)[:, : FFT // 2]
    cepstrum[:, 1:] *= 2
    spectrum = np.fft.rfft(cepstrum, span)
    return torch.from_numpy(np.stack([spectrum.real, spectrum.imag])).float()


class Vocoder:
    """Turns slices into samples, a few at a time. How they are grouped does not change the sound."""

    def __init__(self, seed: int, speed: float = 1.0) -> None:
        self.hop = round(HOP / speed)
        self.span = FFT if self.hop <= 2 * HOP else _SPAN
        hz = np.fft.rfftfreq(self.span, 1 / SAMPLE_RATE)
        # The share of a voiced slice's power that is breath, and a high-pass that keeps rumble out of the noise.
        self.breath = (10 ** (np.interp(hz, [0, 1000, 3000, 5000, 8000], [-30, -18, -8, -3, -1]) / 10)).astype("f")
        self.audible = np.clip(hz / 90, 0, 1).astype("f") ** 2
        self.window = np.hanning(2 * self.hop + 1)[:-1].astype("f")
        self.rng = np.random.default_rng(seed)
        self.turns = 0.0
        self.last_octave: float | None = None
        self.sources = np.zeros((2, self.hop), "f")
        self.ringing = np.zeros(0, "f")

    def __call__(self, envelope: np.ndarray, octaves: np.ndarray, voicing: np.ndarray) -> np.ndarray:
        """`hop` samples for each slice. The sound lags by one slice, because a window reaches that far ahead."""
        count, hop = len(envelope), self.hop
        fresh = np.stack([self._pulses(octaves), self.rng.standard_normal(count * hop).astype("f")])
        sources = np.concatenate([self.sources, fresh], axis=1)
        self.sources = sources[:, -hop:]
        windows = np.lib.stride_tricks.sliding_window_view(sources, 2 * hop, axis=1)[:, ::hop] * self.window
        pulses, noise = torch.fft.rfft(torch.from_numpy(windows), self.span).numpy()
        periodic = voicing[:, None] * (1 - self.breath)
        # Products go through torch: NumPy's own threads would fight torch's for the cores, at five times the cost.
        log_gain, phase = (torch.from_numpy(envelope) @ _filter_basis(self.span)).numpy()
        gain, spectra = np.exp(log_gain), np.empty_like(pulses)
        spectra.real, spectra.imag = gain * np.cos(phase), gain * np.sin(phase)
        spectra *= np.sqrt(periodic) * pulses + np.sqrt(1 - periodic) * self.audible * noise
        pieces = np.fft.irfft(spectra)
        sound = np.zeros((count - 1) * hop + self.span, "f")
        sound[: len(self.ringing)] = self.ringing
        for index, piece in enumerate(pieces):
            sound[index * hop : index * hop + self.span] += piece
        self.ringing = sound[count * hop :]
        return sound[: count * hop]

    def _pulses(self, octaves: np.ndarray) -> np.ndarray:
        """Equal harmonics up to the Nyquist frequency, with the power density of unit white noise."""
        hop = self.hop
        knots = np.concatenate([[octaves[0] if self.last_octave is None else self.last_octave], octaves])
        rate = np.exp2(knots[:-1, None] + np.diff(knots)[:, None] * (np.arange(hop) / hop)).ravel() / SAMPLE_RATE
        turns = self.turns + np.cumsum(rate)
        turns -= np.rint(turns)  # single precision is finest near zero, which is where a pulse is
        self.turns, self.last_octave = turns[-1], knots[-1]
        half_angle = np.pi * np.abs(turns).astype("f").clip(1e-9)
        harmonics = np.floor(0.495 / rate).astype("f")
        cosines = np.sin((2 * harmonics + 1) * half_angle) / (2 * np.sin(half_angle)) - 0.5
        return 2 * np.sqrt(rate, dtype="f") * cosines
