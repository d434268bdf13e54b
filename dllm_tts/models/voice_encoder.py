"""Chatterbox's voice encoder (GE2E, arXiv 1710.10467): speech at 16 kHz to the vector that tells T3 who is speaking."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dllm_tts.audio.spectra import MelBands
from dllm_tts.compute.weights import Weights

_BANDS = MelBands(sample_rate=16_000, window_samples=400, hop_samples=160, margin_samples=200, count=40)
_WIDTH = 256
_WINDOW_FRAMES = 160
_STRIDE_FRAMES = 77
_PADDING_FRAMES = 32  # the most by which the last window may run past the clip
_TRIM_WINDOW_SAMPLES = 2048
_TRIM_HOP_SAMPLES = 512
_TRIM_POWER = 0.01  # 20 dB under the loudest part


class VoiceEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(_BANDS.count, _WIDTH, num_layers=3, batch_first=True)
        self.proj = nn.Linear(_WIDTH, _WIDTH)
        # These belong to the training loss, but the released file holds them.
        self.register_buffer("similarity_weight", torch.ones(1))
        self.register_buffer("similarity_bias", torch.zeros(1))

    @classmethod
    def load(cls, path: Path, device: torch.device | str) -> "VoiceEncoder":
        weights = Weights(path)
        with torch.device("meta"):
            encoder = cls()
        weights.expect({name: tensor.shape for name, tensor in encoder.state_dict().items()})
        encoder.load_state_dict(weights, assign=True)
        return encoder.to(device, torch.float32).eval()

    @torch.inference_mode()
    def embed(self, samples_16k: np.ndarray) -> Tensor:
        """`[256]`, of unit length: the mean direction of overlapping windows."""
        mel = _BANDS.gather(_BANDS.power(_trim(torch.tensor(samples_16k, dtype=torch.float32))))
        padded = F.pad(mel, (0, 0, 0, max(_PADDING_FRAMES, _WINDOW_FRAMES - len(mel))))
        windows = padded.unfold(0, _WINDOW_FRAMES, _STRIDE_FRAMES).mT  # [windows, frames, bands]
        states, _ = self.lstm(windows.to(self.proj.weight.device).contiguous())
        return F.normalize(F.normalize(self.proj(states[:, -1]).relu()).mean(0), dim=0)


def _trim(samples: Tensor) -> Tensor:
    """Without its quiet beginning and end."""
    padded = F.pad(samples, (_TRIM_WINDOW_SAMPLES // 2, _TRIM_WINDOW_SAMPLES // 2))
    power = padded.square().unfold(0, _TRIM_WINDOW_SAMPLES, _TRIM_HOP_SAMPLES).mean(1).clamp(min=1e-10)
    loud = (power > _TRIM_POWER * power.max()).nonzero()
    return samples[int(loud[0]) * _TRIM_HOP_SAMPLES : (int(loud[-1]) + 1) * _TRIM_HOP_SAMPLES]
