"""Attention over examples that lie end to end, in tiles that skip most of what the staircase mask hides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.diffusion.staircase import Slots, staircase

CPU_STEP, GPU_STEP = 32, 256  # a CPU pays for padding, and a GPU for each call
_TILE = 128  # queries that attend together, unless a step is more
_QUERIES, _KEYS = 1, 2  # their places in a shape


class Tiles(NamedTuple):
    """Tiles of one shape share a call. The tensors hold the tiles' tokens, shape after shape."""

    shapes: tuple[tuple[int, int, int], ...]  # tiles, queries, keys
    queries: Tensor
    keys: Tensor
    order: Tensor  # where each token is among the queries


def plan(examples: Sequence[tuple[int, np.ndarray, int]], tokens: int, step: int) -> Tiles:
    """Each example is its start, its blocks and its count of clean tokens. The last of `tokens` must be padding."""
    groups = defaultdict(list)
    for start, blocks, clean in examples:
        for queries, keys in _cut(blocks, clean, max(_TILE, step)):
            queries = np.pad(start + queries, (0, -len(queries) % step), "edge")
            keys = np.pad(start + keys, (0, -len(keys) % step), constant_values=tokens - 1)
            groups[len(queries), len(keys)].append((queries, keys))
    queries, keys = (np.concatenate([tile[side] for group in groups.values() for tile in group]) for side in (0, 1))
    order, (asked, firsts) = np.zeros(tokens, np.int64), np.unique(queries, return_index=True)
    order[asked] = firsts
    shapes = tuple((len(group), *shape) for shape, group in groups.items())
    return Tiles(shapes, *map(torch.from_numpy, (queries, keys, order)))


def _cut(blocks: np.ndarray, clean: int, tile: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Runs of queries, and the keys that they may see. A noised block is never parted."""
    places = np.arange(len(blocks))
    for first in range(0, clean, tile):
        last = min(first + tile, clean)
        yield places[first:last], places[:last]
    block_size = int(np.count_nonzero(blocks[clean:] == blocks[-1]))
    size = max(1, tile // block_size) * block_size
    for first in range(clean, len(blocks), size):
        own = places[first : first + size]
        yield own, np.r_[places[: np.searchsorted(blocks[:clean], blocks[own[-1]])], own]


class Tape:
    """The memory of a training pass. It keeps the queries and keys of `watched` layers, for auxiliary losses.

    Tokens that are not `seen` have zeros for keys and values.
    """

    def __init__(self, tiles: Tiles, slots: Slots, seen: Tensor | None, watched: Sequence[int] = ()) -> None:
        self.tiles, self.seen, self.watched = tiles, seen, watched
        self.kept: dict[int, tuple[Tensor, Tensor]] = {}
        self.masks: list[Tensor] = []
        queries, keys = (zip(*(self._tiled(field, side) for field in slots), strict=True) for side in (_QUERIES, _KEYS))
        self.allowed = [staircase(Slots(*query), Slots(*key)) for query, key in zip(queries, keys, strict=True)]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if layer in self.watched:
            self.kept[layer] = query[0], key[0]
        if self.seen is not None:
            key, value = key * self.seen, value * self.seen
        if not self.masks:
            groups = query.shape[1] // key.shape[1]
            self.masks = [torch.where(x, 0.0, -torch.inf).to(query.dtype).repeat(1, groups, 1) for x in self.allowed]
        sides = (
            self._tiled(x[0].transpose(0, 1), side) for x, side in ((query, _QUERIES), (key, _KEYS), (value, _KEYS))
        )
        mixed = torch.cat([_attention(*group).flatten(0, 1) for group in zip(*sides, self.masks, strict=True)])
        return mixed.index_select(0, self.tiles.order).transpose(0, 1)[None]

    def _tiled(self, x: Tensor, side: int) -> list[Tensor]:
        """From `[tokens, ...]`, the queries or the keys of each shape, `[tiles, tokens, ...]`."""
        shapes = [(shape[0], shape[side]) for shape in self.tiles.shapes]
        places = self.tiles.queries if side == _QUERIES else self.tiles.keys
        parts = x.index_select(0, places).split([tiles * size for tiles, size in shapes])
        return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]


def _attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """Over `[tiles, tokens, heads, head_width]`. Heads that share keys pose as one head with more queries."""
    query, key, value = (x.transpose(1, 2) for x in (query, key, value))
    folded = query.reshape(*key.shape[:2], -1, key.shape[3])
    if query.device.type == "cpu":  # where two plain products train faster than the fused kernel
        mixed = ((folded * key.shape[3] ** -0.5) @ key.mT).add_(mask[:, None]).softmax(-1) @ value
    else:
        mixed = F.scaled_dot_product_attention(folded, key, value, mask[:, None])
    return mixed.reshape(query.shape).transpose(1, 2)
