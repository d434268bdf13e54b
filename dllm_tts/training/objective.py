"""Masked-diffusion training under the staircase mask.

Examples lie end to end, so no layer computes padding, and attention skips most of what the mask hides.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.diffusion.staircase import PROMPT_BLOCK, Slots, corrupt, staircase
from dllm_tts.models.backbone import attention
from dllm_tts.runtime.cached import BlockModel
from dllm_tts.runtime.cached import Layout as DecodingLayout

_TILE = 256  # queries that attend together
_PART_STEP, _ROW_STEP = 16, 64  # lengths are rounded up, because CPU kernels are built anew for each shape
_PADDING = 10**6  # a last block, which the mask hides from every real token


class Layout(DecodingLayout, Protocol):
    ids: np.ndarray


class Example(NamedTuple):
    """The prompt, the clean copy and then the noised one. Each array's first axis is their tokens."""

    ids: np.ndarray
    positions: np.ndarray
    blocks: np.ndarray
    targets: np.ndarray  # [tokens, codebooks]
    weights: np.ndarray  # [tokens, codebooks], zero where a cell is not masked
    clean: int  # tokens before the noised copy
    unseen: int = 0  # tokens at the start whose keys and values are zeros, as in decoding's unguided row


class Span(NamedTuple):
    """One example's place in a batch."""

    start: int
    clean: int
    tiles: tuple[tuple[int, int, int], ...]  # each tile's first and last query, and how many clean keys it may see


class Batch(NamedTuple):
    ids: Tensor
    positions: Tensor
    blocks: Tensor
    seen: Tensor | None  # [tokens, 1]
    spans: tuple[Span, ...]
    rows: Tensor  # the tokens that have a masked cell
    cells: tuple[Tensor, ...]  # for each codebook, the rows where it is masked
    targets: tuple[Tensor, ...]
    weights: tuple[Tensor, ...]


def draw_mask(rng: np.random.Generator, blocks: int, block_size: int, frontier_share: float = 0.0) -> np.ndarray:
    """Each block draws t from U[0, 1] and masks each cell with that probability, as in the paper.

    A `frontier_share` of the blocks are masked from a ragged point to their end instead, as decoding meets them.
    """
    scattered = corrupt(rng, (blocks, block_size), rng.random((blocks, 1)))
    ragged = np.arange(block_size) + rng.normal(size=(blocks, block_size)) * rng.uniform(0, 3, (blocks, 1))
    frontier = ragged >= rng.uniform(-3, block_size - 2, (blocks, 1))
    return np.where(rng.random((blocks, 1)) < frontier_share, frontier, scattered)


def make_example(layout: Layout, codes: np.ndarray, masked: np.ndarray, eos_id: int, mask_id: int) -> Example:
    """`codes` is `[frames]` or `[frames, codebooks]`, and `masked` is `[blocks, cells]`, with room for EOS.

    After the codes, the first codebook is EOS and any others are zero.
    """
    prompt, count, shape = len(layout.ids), len(masked), (-1, *codes.shape[1:])
    targets = np.zeros(masked.size, np.int64).reshape(-1, codes[0].size)
    targets[: len(codes)], targets[len(codes) :, 0] = codes.reshape(len(codes), -1), eos_id
    clean, weights = targets.reshape(shape), masked.reshape(targets.shape)
    positions = []
    for block in np.split(clean, count):
        positions.append(layout.next_positions(len(block)))
        layout.commit(block)
    blocks = np.arange(len(clean)) * count // len(clean)
    seen = len(clean) - len(clean) // count  # nothing attends to the last clean block
    before = (prompt + seen, 0), (0, 0)
    return Example(
        np.concatenate([layout.ids, clean[:seen], np.where(weights, mask_id, targets).reshape(shape)]),
        np.concatenate([layout.positions, *positions[:-1], *positions]),
        np.r_[np.full(prompt, PROMPT_BLOCK), blocks[:seen], blocks],
        np.pad(targets, before),
        np.pad(weights.astype(np.float32), before),
        prompt + seen,
    )


def bidirectional(example: Example) -> Example:
    """An example of one block, with its prompt made part of that block, so that every token sees every other."""
    return example._replace(blocks=np.zeros_like(example.blocks), clean=0)


def normalised(examples: Sequence[Example]) -> list[Example]:
    """Weights that sum to one over a step's examples, so its loss is the same however they are shared out."""
    total = max(sum(float(example.weights.sum()) for example in examples), 1e-6)
    return [example._replace(weights=example.weights / total) for example in examples]


def collate(examples: Sequence[Example]) -> Batch:
    padded = [_padded(example, _PART_STEP) for example in examples]
    padded[-1] = _padded(padded[-1], _ROW_STEP, sum(len(example.ids) for example in padded[:-1]))
    starts = np.cumsum([0, *(len(example.ids) for example in padded)]).tolist()
    ids, positions, blocks, targets, weights = (
        np.concatenate(column) for column in list(zip(*padded, strict=True))[:5]
    )
    seen = np.concatenate([np.arange(len(example.ids)) >= example.unseen for example in padded])
    rows = np.flatnonzero(weights.any(1))
    cells = [np.flatnonzero(column) for column in weights[rows].T]
    return Batch(
        torch.from_numpy(ids),
        torch.from_numpy(positions),
        torch.from_numpy(blocks),
        None if seen.all() else torch.from_numpy(seen)[:, None],
        tuple(Span(start, example.clean, _tiles(example)) for start, example in zip(starts, padded, strict=False)),
        _rounded(rows),
        tuple(map(_rounded, cells)),
        tuple(_rounded(targets[rows[own], codebook]) for codebook, own in enumerate(cells)),
        tuple(_rounded(weights[rows[own], codebook]) for codebook, own in enumerate(cells)),
    )


def _padded(example: Example, step: int, before: int = 0) -> Example:
    inner = -example.clean % _PART_STEP
    gaps = [example.clean] * inner + [len(example.ids)] * (-(before + len(example.ids) + inner) % step)
    fills = 0, 0, _PADDING, 0, 0
    ids, positions, blocks, targets, weights = (
        np.insert(x, gaps, fill, 0) for x, fill in zip(example, fills, strict=False)
    )
    return Example(ids, positions, blocks, targets, weights, example.clean + inner, example.unseen)


def _rounded(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.pad(values, (0, -len(values) % _ROW_STEP if len(values) else _ROW_STEP)))


def _tiles(example: Example) -> tuple[tuple[int, int, int], ...]:
    """Runs of queries that never part a noised block. No query sees a clean key that is later than itself."""
    clean, blocks = example.clean, example.blocks
    tiles = [(first, last, last) for first, last in pairwise([*range(0, clean, _TILE), clean])]
    firsts = [clean]
    for first in (clean + 1 + np.flatnonzero(np.diff(blocks[clean:]))).tolist():
        if first - firsts[-1] >= _TILE and blocks[first] != _PADDING:
            firsts.append(first)
    for first, last in pairwise([*firsts, len(blocks)]):
        earlier = int(np.searchsorted(blocks[:clean], blocks[last - 1]))
        tiles.append((first, last, earlier + -earlier % _PART_STEP))
    return tuple(tiles)


class Tape:
    """The memory of a training pass. It keeps the queries and keys of `watched` layers, for auxiliary losses."""

    def __init__(self, batch: Batch, dtype: torch.dtype, watched: Sequence[int] = ()) -> None:
        self.batch, self.watched = batch, watched
        self.kept: dict[int, tuple[Tensor, Tensor]] = {}
        self.lengths = [span.tiles[-1][1] for span in batch.spans]
        self.sizes = [last - first for span in batch.spans for first, last, _ in span.tiles]
        self.masks = [torch.where(allowed, 0.0, -torch.inf).to(dtype) for allowed in self._allowed()]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if layer in self.watched:
            self.kept[layer] = query[0], key[0]
        if self.batch.seen is not None:
            key, value = key * self.batch.seen, value * self.batch.seen
        tiles = zip(query.split(self.sizes, 2), self._visible(key, 2), self._visible(value, 2), self.masks, strict=True)
        attend = _plain_attention if query.device.type == "cpu" else attention
        return torch.cat([attend(*tile).transpose(1, 2) for tile in tiles], 1).transpose(1, 2)

    def _visible(self, x: Tensor, axis: int) -> list[Tensor]:
        """For each tile, the tokens that it may see: the first clean ones, and its own if it is noised."""
        return [
            own.narrow(axis, 0, keys)
            if first < span.clean
            else torch.cat([own.narrow(axis, 0, keys), own.narrow(axis, first, last - first)], axis)
            for span, own in zip(self.batch.spans, x.split(self.lengths, axis), strict=True)
            for first, last, keys in span.tiles
        ]

    def _allowed(self) -> list[Tensor]:
        blocks = self.batch.blocks
        places = torch.arange(len(blocks), device=blocks.device)
        starts = zip(self.batch.spans, places.split(self.lengths), strict=True)
        slots = places, blocks, torch.cat([own >= span.start + span.clean for span, own in starts])
        queries = zip(*(field.split(self.sizes) for field in slots), strict=True)
        keys = zip(*(self._visible(field, 0) for field in slots), strict=True)
        return [staircase(Slots(*query), Slots(*key)) for query, key in zip(queries, keys, strict=True)]


def _plain_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """On a CPU, two plain products train well over twice as fast as the fused kernel."""
    folded = (query * query.shape[-1] ** -0.5).reshape(key.shape[1], -1, key.shape[3])
    scores = (folded @ key[0].mT).view(-1, *mask.shape).add_(mask)
    return (scores.softmax(-1).view(*folded.shape[:2], -1) @ value[0]).view(query.shape)


def read_both_copies(model: BlockModel, batch: Batch, watched: Sequence[int] = ()) -> tuple[Tensor, Tape]:
    """The hidden states of the batch's `rows`, `[rows, width]`."""
    x, device = model.embed(batch.ids)[None], batch.ids.device.type
    tape = Tape(batch, torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else x.dtype, watched)
    return model.backbone(x, model.backbone.rotation(batch.positions[None]), tape, rows=batch.rows)[0], tape


def masked_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of the cross-entropies."""
    return (
        F.cross_entropy(logits.flatten(0, -2).float(), targets.flatten(), reduction="none") * weights.flatten()
    ).sum()
