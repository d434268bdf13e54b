"""Masked-diffusion training under the staircase mask."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dllm_tts.diffusion.staircase import PROMPT_BLOCK, Slots, staircase
from dllm_tts.models.mini import Layout, MiniModel


class Example(NamedTuple):
    """One line, or a padded batch of them. The clean fields cover the prompt too."""

    clean_ids: Tensor
    clean_positions: Tensor
    clean_blocks: Tensor
    noised_ids: Tensor
    noised_positions: Tensor
    noised_blocks: Tensor
    targets: Tensor
    weights: Tensor  # zero where a cell is not masked


def draw_mask(rng: np.random.Generator, blocks: int, block_size: int, frontier_share: float = 0.0) -> np.ndarray:
    """Each block draws t from U[0, 1] and masks each cell with that probability, as in the paper.

    A `frontier_share` of the blocks are masked from a ragged point to their end instead, as decoding meets them.
    """
    scattered = rng.random((blocks, block_size)) < rng.random((blocks, 1))
    ragged = np.arange(block_size) + rng.normal(size=(blocks, block_size)) * rng.uniform(0, 3, (blocks, 1))
    frontier = ragged >= rng.uniform(-3, block_size - 2, (blocks, 1))
    return np.where(rng.random((blocks, 1)) < frontier_share, frontier, scattered)


def make_example(model: MiniModel, layout: Layout, codes: np.ndarray, masked: np.ndarray) -> Example:
    """`masked` is `[blocks, block_size]`, with room for EOS, which fills every frame after the codes."""
    targets = np.pad(codes, (0, masked.size - len(codes)), constant_values=model.eos_id)
    positions = []
    for block in targets.reshape(masked.shape):
        positions.append(layout.next_positions(len(block)))
        layout.commit(block)
    blocks = np.arange(masked.size) // masked.shape[1]
    seen = masked.size - masked.shape[1]  # nothing attends to the last clean block
    fields = (
        np.r_[layout.ids, targets[:seen]],
        np.concatenate([layout.positions, *positions[:-1]]),
        np.r_[np.full(len(layout.ids), PROMPT_BLOCK), blocks[:seen]],
        np.where(masked.ravel(), model.mask_id, targets),
        np.concatenate(positions),
        blocks,
        targets,
        masked.ravel().astype(np.float32),
    )
    return Example(*map(torch.from_numpy, fields))


def collate(examples: Sequence[Example]) -> Example:
    """Padding forms a last block of its own, which the mask hides from every real token."""
    last = max(len(example.targets) for example in examples)
    columns = zip(Example._fields, zip(*examples, strict=True), strict=True)
    return Example(*(pad(rows, last if name.endswith("blocks") else 0) for name, rows in columns))


def pad(rows: Sequence[Tensor], value: int) -> Tensor:
    """Lengths are rounded up, because CPU kernels are built anew for each shape."""
    longest = max(map(len, rows))
    spacer = rows[0].new_zeros(longest + -longest % 32, *rows[0].shape[1:])
    return pad_sequence([*rows, spacer], True, value)[:-1]


@dataclass
class Tape:
    """A memory that gradients flow through. It keeps each layer's queries and keys for auxiliary losses."""

    mask: Tensor
    earlier: "Tape | None" = None
    bias: Tensor | None = None
    queries: list[Tensor] = field(default_factory=list)
    keys: list[Tensor] = field(default_factory=list)
    values: list[Tensor] = field(default_factory=list)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if self.earlier is not None:
            key = torch.cat([self.earlier.keys[layer], key], 2)
            value = torch.cat([self.earlier.values[layer], value], 2)
        self.queries.append(query)
        self.keys.append(key)
        self.values.append(value)
        if query.device.type != "cpu":
            return F.scaled_dot_product_attention(query, key, value, self.mask[:, None])
        # On a CPU, two plain products train well over twice as fast as the fused kernel.
        if self.bias is None:
            self.bias = torch.where(self.mask, 0.0, -torch.inf).to(query.dtype)[:, None]
        return ((query * query.shape[-1] ** -0.5) @ key.mT).add_(self.bias).softmax(-1) @ value


def read_both_copies(model: MiniModel, batch: Example) -> tuple[Tensor, Tape]:
    """The hidden states of the noised copy.

    Clean tokens never see noised ones, so they go first, and that empty quarter of the mask is never computed.
    """
    clean, noised = (
        Slots(torch.ones_like(blocks).cumsum(1), blocks, torch.full_like(blocks, is_noised, dtype=torch.bool))
        for blocks, is_noised in ((batch.clean_blocks, False), (batch.noised_blocks, True))
    )
    backbone = model.backbone
    first = Tape(staircase(clean, clean))
    backbone(model.embed(batch.clean_ids), backbone.rotation(batch.clean_positions), first)
    second = Tape(torch.cat([staircase(noised, clean), staircase(noised, noised)], -1), first)
    return backbone(model.embed(batch.noised_ids), backbone.rotation(batch.noised_positions), second), second


def masked_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy, averaged over the masked cells."""
    losses = F.cross_entropy(logits.flatten(0, -2).float(), targets.flatten(), reduction="none")
    return (losses * weights.flatten()).sum() / weights.sum().clamp_min(1e-6)
