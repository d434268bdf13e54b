"""Convolution and attention over `[frames, width]`, both as the matrix products that the device is quickest at."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dllm_tts.codecs.s3.checkpoint import linear
from dllm_tts.compute.packing import packs

_CACHED_SCORES = 300_000  # about as many as stay in a core's cache


class FrameConv(nn.Module):
    """A convolution that sees `ahead` frames of the future and the rest of its kernel in the past."""

    def __init__(self, weight: Tensor, bias: Tensor, ahead: int = 0) -> None:
        super().__init__()
        self.taps, self.ahead = weight.shape[2], ahead
        self.product = linear(weight.transpose(1, 2).flatten(1), bias)

    def forward(self, x: Tensor) -> Tensor:
        padded = F.pad(x, (0, 0, self.taps - 1 - self.ahead, self.ahead))
        return self.product(padded.flatten().unfold(0, self.taps * x.shape[1], x.shape[1]).contiguous())


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, relative: tuple[Tensor, ...] = ()) -> Tensor:
    """From `[heads, frames, head_width]`, with `q` already scaled, to `[frames, width]`. `mask` is added to scores.

    `relative` is a second set of queries, and keys for each distance from `frames - 1` down to `1 - frames`.
    """
    if packs(q):
        heads = zip(q, k, v, *relative, strict=True)
        return torch.cat([_attend_head(mask, *(x.contiguous() for x in head)) for head in heads], 1)
    if relative:
        scores = _by_key(relative[0] @ relative[1].mT)
        mask = scores.contiguous() if mask is None else scores + mask
    bias = None if mask is None else mask.expand(1, len(q), q.shape[1], -1)
    return F.scaled_dot_product_attention(q[None], k[None], v[None], bias, scale=1.0)[0].transpose(0, 1).flatten(1)


def _attend_head(mask: Tensor | None, q: Tensor, k: Tensor, v: Tensor, *relative: Tensor) -> Tensor:
    """Torch's fused attention multiplies with MKL, which on some CPUs has a third of oneDNN's speed."""
    frames, parts = len(q), []
    rows = -(-frames // -(-frames * frames // _CACHED_SCORES))
    for start in range(0, frames, rows):
        stop = min(start + rows, frames)
        scores = _product(q[start:stop], k)
        if relative:
            scores += _by_key(_product(relative[0][start:stop], relative[1][frames - stop : 2 * frames - 1 - start]))
        if mask is not None:
            scores += mask
        parts.append(_product(torch.softmax(scores, -1, out=scores), v.T))
    return torch.cat(parts)


def _product(x: Tensor, weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")


def _by_key(scores: Tensor) -> Tensor:
    """From `[..., queries, distances]` to `[..., queries, keys]`: each row starts one column before the last did."""
    *heads, queries, distances = scores.shape
    strides = *scores.stride()[:-2], distances - 1, 1
    return scores.as_strided((*heads, queries, distances - queries + 1), strides, queries - 1)
