"""Masked-diffusion training under the staircase mask. A batch's examples lie end to end, with no padding between."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.diffusion.staircase import PROMPT_BLOCK, Slots, corrupt
from dllm_tts.runtime.cached import BlockModel
from dllm_tts.runtime.cached import Layout as DecodingLayout
from dllm_tts.training.buffers import slices
from dllm_tts.training.tiles import CPU_STEP, Tape, Tiles, plan

_ROW_STEP = 64  # lengths are rounded up, because CPU kernels are built anew for each shape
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


class Batch(NamedTuple):
    ids: Tensor
    positions: Tensor
    slots: Slots
    seen: Tensor | None  # [tokens, 1]
    starts: tuple[int, ...]  # of the examples
    tiles: Tiles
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


def collate(examples: Sequence[Example], tile_step: int = CPU_STEP) -> Batch:
    *starts, end = accumulate((len(example.ids) for example in examples), initial=0)
    tokens = end + _ROW_STEP - end % _ROW_STEP
    places = [np.arange(len(example.ids)) for example in examples]
    rows = [(*x[:5], own >= x.clean, own >= x.unseen) for x, own in zip(examples, places, strict=True)]
    ids, positions, blocks, targets, weights, noised, seen = (
        np.concatenate([*column, np.zeros_like(column[0], shape=(tokens - end, *column[0].shape[1:]))])
        for column in zip(*rows, strict=True)
    )
    blocks[end:], seen[end:] = _PADDING, True
    masked = np.flatnonzero(weights.any(1))
    cells = [np.flatnonzero(column) for column in weights[masked].T]
    return Batch(
        torch.from_numpy(ids),
        torch.from_numpy(positions),
        Slots(torch.arange(tokens), torch.from_numpy(blocks), torch.from_numpy(noised)),
        None if seen.all() else torch.from_numpy(seen)[:, None],
        tuple(starts),
        plan([(start, x.blocks, x.clean) for start, x in zip(starts, examples, strict=True)], tokens, tile_step),
        _rounded(masked),
        tuple(map(_rounded, cells)),
        tuple(_rounded(targets[masked[own], codebook]) for codebook, own in enumerate(cells)),
        tuple(_rounded(weights[masked[own], codebook]) for codebook, own in enumerate(cells)),
    )


def _rounded(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.pad(values, (0, _ROW_STEP - len(values) % _ROW_STEP)))


def read_both_copies(model: BlockModel, batch: Batch, watched: Sequence[int] = ()) -> tuple[Tensor, Tape]:
    """The hidden states of the batch's `rows`, `[rows, width]`."""
    tape, rotation = Tape(batch.tiles, batch.slots, batch.seen, watched), model.backbone.rotation(batch.positions[None])
    return model.backbone(model.embed(batch.ids)[None], rotation, tape, rows=batch.rows)[0], tape


def masked_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of the cross-entropies."""
    return (_CrossEntropy.apply(logits.flatten(0, -2), targets.flatten()) * weights.flatten()).sum()


class _CrossEntropy(torch.autograd.Function):
    """Only a slice of the logits is ever in float32, where torch's own makes four whole copies."""

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor) -> Tensor:
        context.save_for_backward(logits, targets)
        losses = torch.empty_like(targets, dtype=torch.float32)
        for part, wanted, out in slices(logits, targets, losses):
            out.copy_(F.cross_entropy(part.float(), wanted, reduction="none"))
        return losses

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        logits, targets = context.saved_tensors
        result = torch.empty_like(logits)
        for part, wanted, scale, out in slices(logits, targets[:, None], gradient[:, None], result):
            out.copy_(part.float().softmax(-1).mul_(scale).scatter_add_(1, wanted, -scale))
        return result, None
