"""What drives the vocoder: a pitch heard in the mel, and that pitch's harmonics mixed with noise."""

import math

import torch
from torch import Tensor, nn

from dllm_tts.codecs.s3.checkpoint import MEL_BINS, Reader, Sizes
from dllm_tts.codecs.s3.layers import FrameConv

SAMPLE_RATE = 24_000
HOP = 480  # samples in a mel frame
HARMONICS = 9
PITCH_REACH_MELS = 5
_VOICED_HZ = 10
_SINE_LEVEL = 0.1
_VOICED_NOISE = 0.003
_TICKS = 2**24  # in a cycle


class Pitch(nn.Module):
    def __init__(self, read: Reader, sizes: Sizes) -> None:
        super().__init__()
        width, self.layers = sizes.pitch_width, nn.Sequential()
        for i in range(PITCH_REACH_MELS):
            conv = read / f"condnet.{2 * i}"
            weight = conv.normed_weight(width, width if i else MEL_BINS, 3)
            self.layers.extend([FrameConv(weight, conv.tensor("bias", width), ahead=1), nn.ELU()])
        self.layers.append((read / "classifier").linear(1, width))

    def forward(self, mel: Tensor) -> Tensor:
        """Hertz, `[frames]`."""
        return self.layers(mel)[:, 0].abs()


class Excitation(nn.Module):
    def __init__(self, read: Reader) -> None:
        super().__init__()
        self.mix, self.bias = read.affine(1, HARMONICS)

    def forward(self, pitch_hz: Tensor, cycles: Tensor, offsets: Tensor, noise: Tensor) -> Tensor:
        """Samples, from each frame's pitch and starting phase, each harmonic's offset, and `[frames, HOP]` noise."""
        seconds = torch.arange(1, HOP + 1, device=noise.device) / SAMPLE_RATE
        radians = 2 * math.pi * torch.arange(1, HARMONICS + 1, device=noise.device)
        phases = torch.addcmul(cycles[:, None], pitch_hz[:, None], seconds)
        tone = torch.addcmul(offsets, phases[..., None], radians).sin_().mul_(self.mix[0]).sum(-1)
        # In training every harmonic had noise of its own. Their weighted sum is one Gaussian of this size.
        noise = noise * torch.linalg.vector_norm(self.mix)
        voiced = pitch_hz[:, None] > _VOICED_HZ
        mixed = torch.where(voiced, _SINE_LEVEL * tone + _VOICED_NOISE * noise, _SINE_LEVEL / 3 * noise)
        return (mixed + self.bias).tanh().flatten()


def starting_cycles(pitch_hz: Tensor) -> Tensor:
    """The phase at which each frame begins. A sum of integers does not drift, and is the same every time on a GPU."""
    ticks = (pitch_hz * (_TICKS * HOP / SAMPLE_RATE)).round().long()
    return (ticks.cumsum(0) - ticks) % _TICKS / _TICKS
