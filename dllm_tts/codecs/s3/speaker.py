"""CAM++ (arXiv 2303.00332): speech at 16 kHz to the vector that tells the flow whose voice to make."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dllm_tts.compute.torchaudio import torchaudio

SPEAKER_WIDTH = 192
_BANDS = 80
_PLANES = 32
_WIDTH = 128
_GROWTH = 32  # the channels that each dense layer adds
_DILATIONS = (1, 2, 2)
_SEGMENT_FRAMES = 100


class SpeakerEncoder(nn.Module):
    def __init__(self, depths: Sequence[int]) -> None:
        super().__init__()
        self.head = _named(
            conv1=_plane_conv(1, 3),
            bn1=nn.BatchNorm2d(_PLANES),
            relu1=nn.ReLU(),
            layer1=nn.Sequential(_Residual(2), _Residual(1)),
            layer2=nn.Sequential(_Residual(2), _Residual(1)),
            conv2=_plane_conv(_PLANES, 3, stride=2),
            bn2=nn.BatchNorm2d(_PLANES),
            relu2=nn.ReLU(),
        )
        self.xvector = _trunk(depths)

    def forward(self, samples: Tensor) -> Tensor:
        """`[samples]` on the CPU to `[SPEAKER_WIDTH]`."""
        bands = torchaudio.compliance.kaldi.fbank(samples[None], num_mel_bins=_BANDS)
        image = (bands - bands.mean(0)).T[None, None].to(next(self.parameters()).device)  # [1, 1, bands, frames]
        return self.xvector(self.head(image).flatten(1, 2)).flatten()


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _plane_conv(planes: int, size: int, stride: int = 1) -> nn.Conv2d:
    """The stride is across the bands only."""
    return nn.Conv2d(planes, _PLANES, size, (stride, 1), size // 2, bias=False)


def _activation(width: int) -> nn.Sequential:
    return _named(batchnorm=nn.BatchNorm1d(width), relu=nn.ReLU(inplace=True))


def _pointwise(width: int, to_width: int) -> nn.Conv1d:
    return nn.Conv1d(width, to_width, 1, bias=False)


def _trunk(depths: Sequence[int]) -> nn.Sequential:
    """`[1, planes × bands, frames]` to `[1, SPEAKER_WIDTH, 1]`."""
    width = _WIDTH
    entry = nn.Conv1d(_PLANES * _BANDS // 8, width, 5, stride=2, padding=2, bias=False)
    layers = {"tdnn": _named(linear=entry, nonlinear=_activation(width))}
    for number, (depth, dilation) in enumerate(zip(depths, _DILATIONS, strict=True), 1):
        dense = {f"tdnnd{index + 1}": _DenseLayer(width + index * _GROWTH, dilation) for index in range(depth)}
        width += depth * _GROWTH
        layers[f"block{number}"] = _named(**dense)
        layers[f"transit{number}"] = _named(nonlinear=_activation(width), linear=_pointwise(width, width // 2))
        width //= 2
    norm = _named(batchnorm=nn.BatchNorm1d(SPEAKER_WIDTH, affine=False))
    last = _named(linear=_pointwise(2 * width, SPEAKER_WIDTH), nonlinear=norm)
    return _named(**layers, out_nonlinear=_activation(width), stats=_Statistics(), dense=last)


class _Residual(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _plane_conv(_PLANES, 3, stride), nn.BatchNorm2d(_PLANES)
        self.conv2, self.bn2 = _plane_conv(_PLANES, 3), nn.BatchNorm2d(_PLANES)
        self.shortcut = nn.Sequential(*[_plane_conv(_PLANES, 1, stride), nn.BatchNorm2d(_PLANES)] if stride > 1 else [])

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))) + self.shortcut(x))


class _DenseLayer(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.nonlinear1 = _activation(width)
        self.linear1 = _pointwise(width, _WIDTH)
        self.nonlinear2 = _activation(_WIDTH)
        self.cam_layer = _GatedConv(dilation)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.cam_layer(self.nonlinear2(self.linear1(self.nonlinear1(x))))], 1)


class _GatedConv(nn.Module):
    """A convolution whose channels are gated by the means of the whole clip and of the frame's own segment."""

    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.linear_local = nn.Conv1d(_WIDTH, _GROWTH, 3, padding=dilation, dilation=dilation, bias=False)
        self.linear1 = nn.Conv1d(_WIDTH, _WIDTH // 2, 1)
        self.linear2 = nn.Conv1d(_WIDTH // 2, _GROWTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        context = x.mean(-1, keepdim=True) + F.avg_pool1d(x, _SEGMENT_FRAMES, ceil_mode=True)
        gates = self.linear2(self.linear1(context).relu()).sigmoid()  # [1, channels, segments]
        return self.linear_local(x) * gates.repeat_interleave(_SEGMENT_FRAMES, -1)[..., : x.shape[-1]]


class _Statistics(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x.mean(-1, keepdim=True), x.std(-1, keepdim=True)], 1)
