"""The transformer: pre-norm, rotary positions and SwiGLU, with the options of Llama, Qwen2 and Qwen3."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dllm_tts.compute.batching import Batch, Rounding

Rotation = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class BackboneConfig:
    width: int
    layers: int
    heads: int
    hidden: int
    rope_base: float = 10_000.0
    norm_eps: float = 1e-6
    head_width: int = 0  # zero shares the width out among the heads
    groups: int = 1  # query heads for each key head
    qk_norm: bool = True
    qkv_bias: bool = False
    llama3_rope: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "head_width", self.head_width or self.width // self.heads)

    @property
    def key_heads(self) -> int:
        return self.heads // self.groups


class Memory(Protocol):
    """Decides what each token attends to, and may hold the keys and values of earlier passes."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """All four tensors are `[batch, heads, tokens, head_width]`; keys and values have `key_heads`."""


def attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """`mask` is added to the scores, and is `[..., queries or 1, keys]`."""
    groups = query.shape[1] // key.shape[1]
    if groups == 1:
        return F.scaled_dot_product_attention(query, key, value, mask)
    # Heads that share keys pose as one head with more queries, because few fused kernels take groups and a mask.
    folded = query.reshape(*key.shape[:2], -1, key.shape[3])
    mask = mask.tile(groups, 1) if mask.shape[-2] > 1 else mask
    return F.scaled_dot_product_attention(folded, key, value, mask).reshape(query.shape)


class Gate(nn.Module):
    """SwiGLU's middle: the first half of each row gates the second."""

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        gate, up = x.chunk(2, -1)
        return batch.curve(F.silu, gate) * up


class Layer(nn.Module):
    def __init__(self, config: BackboneConfig, index: int) -> None:
        super().__init__()
        self.index, self.config = index, config
        self.attention_norm = nn.RMSNorm(config.width, config.norm_eps)
        self.qkv = nn.Linear(config.width, (config.heads + 2 * config.key_heads) * config.head_width, config.qkv_bias)
        gain = torch.ones(config.groups + 1, 1, 1, 1, config.head_width)
        self.qk_gain = nn.Parameter(gain) if config.qk_norm else None
        self.out = nn.Linear(config.heads * config.head_width, config.width, bias=False)
        self.mlp_norm = nn.RMSNorm(config.width, config.norm_eps)
        self.gate_up = nn.Linear(config.width, 2 * config.hidden, bias=False)
        self.gate = Gate()
        self.down = nn.Linear(config.hidden, config.width, bias=False)

    def forward(self, x: Tensor, rotation: Rotation, memory: Memory, batch: Batch, rows: Tensor | None) -> Tensor:
        config, (cos, sin) = self.config, rotation
        qkv = batch.product(self.qkv, self.attention_norm(x)).unflatten(-1, (-1, config.key_heads, config.head_width))
        qk = qkv[:, :, :-1]  # [batch, tokens, groups + 1, key_heads, head_width]
        if self.qk_gain is not None:
            qk = F.rms_norm(qk, qk.shape[-1:], eps=config.norm_eps) * self.qk_gain.flatten(1, 3)
        qk = (qk * cos + qk.roll(config.head_width // 2, -1) * sin).to(qkv.dtype)
        query, key = qk.flatten(2, 3).transpose(1, 2).split_with_sizes([config.heads, config.key_heads], 1)
        mixed = memory.attend(self.index, query, key, qkv[:, :, -1].transpose(1, 2))
        mixed = mixed.transpose(1, 2).flatten(2)
        if rows is not None:
            x, mixed = x.index_select(1, rows), mixed.index_select(1, rows)
        x = x + batch.product(self.out, mixed)
        return x + batch.product(self.down, self.gate(batch.product(self.gate_up, self.mlp_norm(x)), batch))


class Backbone(nn.Module):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.ModuleList(Layer(config, index) for index in range(config.layers))
        self.norm = nn.RMSNorm(config.width, config.norm_eps)
        self.rounding = Rounding()

    def rotation(self, positions: Tensor) -> Rotation:
        """Rotary factors for `positions`, `[batch, tokens, axes]`. The heads are shared out among the axes."""
        config, half = self.config, self.config.head_width // 2
        rates = config.rope_base ** -(torch.arange(half, device=positions.device) / half)
        if config.llama3_rope:  # slow waves are slowed eightfold, fast ones are kept, and those between are blended
            kept = ((rates * (8192 / math.tau) - 1) / 3).clamp(0, 1)
            rates = torch.lerp(rates / 8, rates, kept)
        if positions.shape[-1] > 1:
            positions = positions.repeat_interleave(config.key_heads // positions.shape[-1], -1)
        angles = positions[:, :, None, :, None] * rates
        cos, sin = angles.cos().to(self.norm.weight.dtype), angles.sin().to(self.norm.weight.dtype)
        return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)

    def forward(
        self, x: Tensor, rotation: Rotation, memory: Memory, lengths: Sequence[int] = (), rows: Tensor | None = None
    ) -> Tensor:
        """With `lengths`, `x` is several jobs' tokens end to end, and each job gets the bits that it would alone.

        With `rows`, the last layer finishes only those tokens, and only they are returned.
        """
        batch = Batch(lengths, self.rounding)
        for index, layer in enumerate(self.layers, 1):
            x = layer(x, rotation, memory, batch, rows if index == self.config.layers else None)
        return self.norm(x)
