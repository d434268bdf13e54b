"""The transformer: pre-norm, rotary positions, QK norm and SwiGLU."""

from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass(frozen=True)
class BackboneConfig:
    width: int
    layers: int
    heads: int
    hidden: int
    rope_base: float = 10_000.0
    norm_eps: float = 1e-6

    @property
    def head_width(self) -> int:
        return self.width // self.heads


class Memory(Protocol):
    """Holds the keys and values of earlier passes, and attends over them and the new ones."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """All four tensors are `[batch, heads, tokens, head_width]`."""


class Layer(nn.Module):
    def __init__(self, config: BackboneConfig, index: int) -> None:
        super().__init__()
        self.index, self.heads, self.eps = index, config.heads, config.norm_eps
        self.attention_norm = nn.RMSNorm(config.width, config.norm_eps)
        self.qkv = nn.Linear(config.width, 3 * config.width, bias=False)
        self.qk_gain = nn.Parameter(torch.ones(2, 1, 1, 1, config.head_width))
        self.out = nn.Linear(config.width, config.width, bias=False)
        self.mlp_norm = nn.RMSNorm(config.width, config.norm_eps)
        self.gate_up = nn.Linear(config.width, 2 * config.hidden, bias=False)
        self.down = nn.Linear(config.hidden, config.width, bias=False)

    def forward(self, x: Tensor, rotation: tuple[Tensor, Tensor], memory: Memory) -> Tensor:
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        cos, sin = rotation
        qk = F.rms_norm(qkv[:2], qkv.shape[-1:], eps=self.eps) * self.qk_gain
        query, key = torch.addcmul(qk * cos, qk.roll(qk.shape[-1] // 2, -1), sin).to(qkv.dtype)
        x = x + self.out(memory.attend(self.index, query, key, qkv[2]).transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Backbone(nn.Module):
    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.ModuleList(Layer(config, index) for index in range(config.layers))
        self.norm = nn.RMSNorm(config.width, config.norm_eps)

    def rotation(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Rotary factors for `positions`, `[batch, tokens, axes]`. The heads are shared out among the axes."""
        half = self.config.head_width // 2
        rates = self.config.rope_base ** -(torch.arange(half, device=positions.device) / half)
        angles = positions.mT.repeat_interleave(self.config.heads // positions.shape[-1], 1)[..., None] * rates
        cos, sin = angles.cos().to(self.norm.weight.dtype), angles.sin().to(self.norm.weight.dtype)
        return torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)

    def forward(self, x: Tensor, rotation: tuple[Tensor, Tensor], memory: Memory) -> Tensor:
        for layer in self.layers:
            x = layer(x, rotation, memory)
        return self.norm(x)
