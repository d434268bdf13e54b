"""HiFTNet (arXiv 2309.09493): filters an excitation as a mel says, into very short spectra that add up to sound."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dllm_tts.codecs.s3.checkpoint import MEL_BINS, Reader, Sizes
from dllm_tts.codecs.s3.excitation import Excitation

REACH_MELS = 15  # no sample depends on a frame of mel or excitation that is further off
_FFT, _FFT_HOP = 16, 4
_SPECTRUM = _FFT + 2  # real parts, then imaginary
# Each stage's upsampling, its kernel, the stride that brings the excitation's spectra to its rate, and their kernel.
_STAGES = (8, 16, 15, 7), (5, 11, 3, 7), (3, 7, 1, 11)
_KERNELS = 3, 7, 11
_DILATIONS = 1, 3, 5
_LOUDEST_BIN = 100.0
_PEAK = 0.99
_CACHED_VALUES = 2**18  # about as many as stay in a core's cache

Layer = Callable[[Tensor], Tensor]


class Vocoder(nn.Module):
    def __init__(self, read: Reader, sizes: Sizes) -> None:
        super().__init__()
        width = sizes.vocoder_width
        self.excitation = Excitation(read / "m_source.l_linear")
        self.input = _same_conv(read / "conv_pre", width, MEL_BINS, 7)
        self.stages = nn.ModuleList(_Stage(read, i, width >> (i + 1)) for i in range(len(_STAGES)))
        self.output = _same_conv(read / "conv_post", _SPECTRUM, width >> len(_STAGES), 7)
        self.fourier = _Fourier(self.excitation.mix.device)

    def forward(self, mel: Tensor, pitch_hz: Tensor, cycles: Tensor, noise: Tensor, offsets: Tensor) -> Tensor:
        """`HOP` samples for each frame of `mel`, `[frames, bins]`. The other inputs are the excitation's."""
        source = self.fourier.analyse(self.excitation(pitch_hz, cycles, offsets, noise))
        x = self.input(mel)
        for stage in self.stages:
            x = stage(x, source)
        levels, angles = self.output(F.leaky_relu_(x)).chunk(2, 1)
        sizes, angles = levels.exp().clamp(max=_LOUDEST_BIN), angles.sin()
        return self.fourier.synthesise(torch.cat([sizes * angles.cos(), sizes * angles.sin()], 1)).clamp(-_PEAK, _PEAK)


class _Stage(nn.Module):
    def __init__(self, read: Reader, index: int, width: int) -> None:
        super().__init__()
        rate, kernel, stride, source_kernel = _STAGES[index]
        up, down = read / f"ups.{index}", read / f"source_downs.{index}"
        weight, bias = up.normed_weight(2 * width, width, kernel), up.tensor("bias", width)
        self.up = _conv(F.conv_transpose2d, weight, bias, stride=rate, padding=(kernel - rate) // 2)
        weight, bias = down.affine(width, _SPECTRUM, 2 * stride if stride > 1 else 1)
        self.down = _conv(F.conv2d, weight, bias, stride=stride, padding=stride // 2)
        self.source_block = _Block(read / f"source_resblocks.{index}", width, source_kernel)
        self.blocks = nn.ModuleList(
            _Block(read / f"resblocks.{len(_KERNELS) * index + i}", width, size) for i, size in enumerate(_KERNELS)
        )

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        x, source = self.up(F.leaky_relu(x, 0.1)), self.source_block(self.down(source))
        if len(source) > len(x):  # at the spectra's own rate there is one for either end
            x = torch.cat([x[1:2], x])
        x = source.add_(x)
        total = self.blocks[0](x)
        for block in self.blocks[1:]:
            total += block(x)
        return total.div_(len(self.blocks))


class _Block(nn.Module):
    def __init__(self, read: Reader, width: int, kernel: int) -> None:
        super().__init__()
        self.reach = sum(kernel // 2 * (dilation + 1) for dilation in _DILATIONS)
        self.branches = [
            [
                _snake(read.tensor(f"activations1.{i}.alpha", width)),
                _same_conv(read / f"convs1.{i}", width, width, kernel, dilation),
                _snake(read.tensor(f"activations2.{i}.alpha", width)),
                _same_conv(read / f"convs2.{i}", width, width, kernel),
            ]
            for i, dilation in enumerate(_DILATIONS)
        ]

    def forward(self, x: Tensor) -> Tensor:
        """On a CPU, long input goes through in overlapping pieces that fit the cache."""
        pieces = x.numel() // _CACHED_VALUES if x.is_cpu else 1
        if pieces <= 1:
            return self._filter(x)
        rows, result = -(-len(x) // pieces), torch.empty_like(x)
        for start in range(0, len(x), rows):
            lead = min(start, self.reach)
            piece = self._filter(x[start - lead : start + rows + self.reach])
            result[start : start + rows] = piece[lead : lead + rows]
        return result

    def _filter(self, x: Tensor) -> Tensor:
        for branch in self.branches:
            change = x
            for layer in branch:
                change = layer(change)
            x = change.add_(x)
        return x


class _Fourier:
    """The short-time transform and its inverse as matrix products, since `torch.istft` waits for the host."""

    def __init__(self, device: torch.device) -> None:
        window = torch.hann_window(_FFT)
        spectra = torch.fft.rfft(torch.diag(window))
        self.analysis = torch.cat([spectra.real, spectra.imag], 1).to(device)
        self.synthesis = (torch.fft.irfft(torch.complex(*torch.eye(_SPECTRUM).chunk(2, 1))) * window).to(device)
        self.power = window.square().to(device)

    def analyse(self, samples: Tensor) -> Tensor:
        return F.pad(samples[None], (_FFT // 2, _FFT // 2), "reflect")[0].unfold(0, _FFT, _FFT_HOP) @ self.analysis

    def synthesise(self, spectra: Tensor) -> Tensor:
        pieces = self.synthesis.T @ spectra.T
        both = torch.cat([pieces, self.power[:, None].expand_as(pieces)])
        length = _FFT_HOP * (len(spectra) - 1)
        total, power = F.fold(both, (1, length), (1, _FFT), stride=(1, _FFT_HOP), padding=(0, _FFT // 2))[:, 0]
        return total / power


def _snake(alpha: Tensor) -> Layer:
    inverse = 1 / (alpha + 1e-9)

    def activate(x: Tensor) -> Tensor:
        wave = (x * alpha).sin_()
        return torch.addcmul(x, wave.mul_(wave), inverse, out=wave)

    return activate


def _same_conv(read: Reader, outputs: int, inputs: int, kernel: int, dilation: int = 1) -> Layer:
    weight, bias = read.normed_weight(outputs, inputs, kernel), read.tensor("bias", outputs)
    return _conv(F.conv2d, weight, bias, padding=kernel // 2 * dilation, dilation=dilation)


def _conv(
    operation: Callable[..., Tensor], weight: Tensor, bias: Tensor, padding: int, stride: int = 1, dilation: int = 1
) -> Layer:
    """Over `[time, channels]`, as an image one row high: only images can stay channels-last, as the kernels want."""
    weight = weight[:, :, None].contiguous(memory_format=torch.channels_last)
    run = partial(operation, weight=weight, bias=bias, stride=(1, stride), padding=(0, padding), dilation=(1, dilation))
    return lambda x: run(x[None, None].permute(0, 3, 1, 2))[0, :, 0].T
