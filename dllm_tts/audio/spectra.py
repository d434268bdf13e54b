"""Mel spectrograms on Slaney's scale, which is librosa's default, without the seconds that librosa takes to start."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.compute.torchaudio import torchaudio

_HIGHEST_HZ = 8000


@dataclass(frozen=True)
class MelBands:
    sample_rate: int
    window_samples: int
    hop_samples: int
    margin_samples: int  # mirrored at each end of the clip
    count: int

    def filters(self) -> Tensor:
        """`[bands, bins]`"""
        return torchaudio.functional.melscale_fbanks(
            self.window_samples // 2 + 1, 0, _HIGHEST_HZ, self.count, self.sample_rate, "slaney", "slaney"
        ).T.contiguous()

    def window(self) -> Tensor:
        return torch.hann_window(self.window_samples)

    def power(self, samples: Tensor) -> Tensor:
        """`[samples]` to the power in each bin, `[frames, bins]`."""
        padded = F.pad(samples[None], (self.margin_samples, self.margin_samples), "reflect")[0]
        spectra = torch.fft.rfft(padded.unfold(0, self.window_samples, self.hop_samples) * self.window())
        return spectra.real.square() + spectra.imag.square()

    def gather(self, spectra: Tensor) -> Tensor:
        """`[frames, bins]` to `[frames, bands]`."""
        return F.linear(spectra, self.filters())
