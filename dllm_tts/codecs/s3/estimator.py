"""The flow's estimator: the mean velocity that carries a noisy mel across one step (arXiv 2510.07979)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dllm_tts.codecs.s3.checkpoint import MEL_BINS, Reader, Sizes, linear
from dllm_tts.codecs.s3.layers import FrameConv, attend

STEPS = 2
_INPUTS = 4 * MEL_BINS  # the noisy mel, the rough mel, the speaker and the reference's mel
_HEAD_WIDTH = 64


class Estimator(nn.Module):
    """Shaped like a U-Net, though it never changes the frame rate. Its convolutions see only the past."""

    def __init__(self, read: Reader, sizes: Sizes) -> None:
        super().__init__()
        width = sizes.estimator_width
        times = _embed_steps(read, 4 * width)
        self.first = _Stage(read / "down_blocks.0", _INPUTS, times, sizes)
        self.down = FrameConv(*(read / "down_blocks.0.2").affine(width, width, 3))
        self.middle = nn.ModuleList(
            _Stage(read / f"mid_blocks.{i}", width, times, sizes) for i in range(sizes.middle_stages)
        )
        self.last = _Stage(read / "up_blocks.0", 2 * width, times, sizes)
        self.output = nn.Sequential(
            FrameConv(*(read / "up_blocks.0.2").affine(width, width, 3)),
            _conv_block(read / "final_block", width, width),
            _pointwise(read / "final_proj", MEL_BINS, width),
        )

    def forward(self, x: Tensor, step: int, mask: Tensor | None) -> Tensor:
        skipped = self.first(x, step, mask)
        x = self.down(skipped)
        for stage in self.middle:
            x = stage(x, step, mask)
        return self.output(self.last(torch.cat([x, skipped], 1), step, mask))


class _Stage(nn.Module):
    def __init__(self, read: Reader, inputs: int, times: Tensor, sizes: Sizes) -> None:
        super().__init__()
        width = sizes.estimator_width
        self.before = _conv_block(read / "0.block1", width, inputs)
        self.step_shifts = F.linear(F.mish(times), *(read / "0.mlp.1").affine(width, times.shape[1]))
        self.after = _conv_block(read / "0.block2", width, width)
        self.shortcut = _pointwise(read / "0.res_conv", width, inputs)
        self.layers = nn.ModuleList(_Layer(read / f"1.{i}", sizes) for i in range(sizes.stage_layers))

    def forward(self, x: Tensor, step: int, mask: Tensor | None) -> Tensor:
        x = self.after(self.before(x).add_(self.step_shifts[step])).add_(self.shortcut(x))
        for layer in self.layers:
            x = layer(x, mask)
        return x


class _Layer(nn.Module):
    def __init__(self, read: Reader, sizes: Sizes) -> None:
        super().__init__()
        width, inner = sizes.estimator_width, sizes.attention_width
        q, k, v = (read.tensor(f"attn1.to_{x}.weight", inner, width) for x in "qkv")
        self.norm = (read / "norm1").norm(width)
        self.qkv = linear(torch.cat([q * _HEAD_WIDTH**-0.5, k, v]))
        self.output = (read / "attn1.to_out.0").linear(width, inner)
        self.feed_forward = nn.Sequential(
            (read / "norm3").norm(width),
            (read / "ff.net.0.proj").linear(4 * width, width),
            nn.GELU(),
            (read / "ff.net.2").linear(width, 4 * width),
        )

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).view(len(x), 3, -1, _HEAD_WIDTH).permute(1, 2, 0, 3)
        x = self.output(attend(q, k, v, mask)).add_(x)
        return self.feed_forward(x).add_(x)


def _conv_block(read: Reader, outputs: int, inputs: int) -> nn.Module:
    conv = FrameConv(*(read / "block.0").affine(outputs, inputs, 3))
    return nn.Sequential(conv, (read / "block.2").norm(outputs), nn.Mish(inplace=True))


def _pointwise(read: Reader, outputs: int, inputs: int) -> nn.Module:
    weight, bias = read.affine(outputs, inputs, 1)
    return linear(weight[..., 0], bias)


def _embed_steps(read: Reader, width: int) -> Tensor:
    """`[steps, width]`, from when each step starts and ends. The steps never change, so this is done once."""
    mixer, half = read.tensor("time_embed_mixer.weight", width, 2 * width), _INPUTS // 2
    rates = torch.exp(torch.arange(half) * -(math.log(10_000) / (half - 1)))
    angles = torch.linspace(0, 1000, STEPS + 1)[:, None] * rates
    x = torch.cat([angles.sin(), angles.cos()], 1).to(mixer.device)
    x = F.silu(F.linear(x, *(read / "time_mlp.linear_1").affine(width, _INPUTS)))
    x = F.linear(x, *(read / "time_mlp.linear_2").affine(width, width))
    return F.linear(torch.cat([x[:-1], x[1:]], 1), mixer)
