"""Keys and values that are allocated once and written at explicit places, so that a graph can replay a pass."""

import weakref
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.compute.graphs import Graphed, bucket, graphs_run_on
from dllm_tts.diffusion.staircase import Slots, staircase
from dllm_tts.models.backbone import Backbone, attention

_CAPACITY_STEP, SPAN_STEP, READ_STEP = 1024, 256, 64
BENCH_ROWS, BENCH_TOKENS = 16, 1024


class Cache:
    """`run(x, cos, sin, places, mask)` stores the tokens `x` at `places`, and attends over the places under `mask`."""

    def __init__(self, backbone: Backbone, rows: int, capacity: int) -> None:
        config, weight = backbone.config, backbone.norm.weight
        self.backbone, self.device = backbone, weight.device
        self.slots = weight.new_empty(config.layers, 2, rows, config.key_heads, capacity, config.head_width)
        if graphs_run_on(self.device):
            self.slots.zero_()  # padding is masked, but a mask does not cancel NaN
        self.run = Graphed(_Pass(backbone, self.slots))

    def read(self, x: Tensor, positions: Tensor) -> Tensor:
        """Stores a causal prompt, `[tokens, width]`, in the first row, and returns its hidden states.

        The other rows get zeros, which is what a backbone without biases makes of a prompt of zeros.
        """
        tokens = len(x)
        padding = 0, 0, 0, bucket(tokens, READ_STEP, self.device) - tokens
        x, positions = F.pad(x, padding), F.pad(positions, padding)
        places = torch.arange(len(x), device=self.device)
        slots = Slots(places, torch.zeros_like(places), places < 0)
        self.slots[:, :, 1:, :, :tokens] = 0
        rotation = self.backbone.rotation(positions[None])
        return self.run(x[None], *rotation, places, self.mask(staircase(slots, slots)))[0, :tokens]

    def mask(self, allowed: Tensor) -> Tensor:
        return torch.where(allowed, 0.0, -torch.inf).to(self.slots.dtype)


class Part(NamedTuple):
    """One job's share of a pass: a cache, and the arguments of its `run`."""

    cache: Cache
    x: Tensor  # [rows, tokens, width]
    cos: Tensor
    sin: Tensor
    places: Tensor
    mask: Tensor


class _Pass:
    def __init__(self, backbone: Backbone, slots: Tensor) -> None:
        self.backbone, self.slots = backbone, slots

    def __call__(self, x: Tensor, cos: Tensor, sin: Tensor, places: Tensor, mask: Tensor) -> Tensor:
        return self.backbone(x, (cos, sin), Window(self.slots[:, :, : len(x)], places, mask))


class Window:
    """The part of a cache that a pass sees. `places` and `mask` are for all rows, or have a first axis for each."""

    def __init__(self, slots: Tensor, places: Tensor, mask: Tensor) -> None:
        self.places, self.mask = places, mask
        self.seen = slots[..., : mask.shape[-1], :].flatten(0, 1).unbind()

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return attention(query, self._store(2 * layer, key), self._store(2 * layer + 1, value), self.mask)

    def _store(self, index: int, x: Tensor) -> Tensor:
        if self.places.ndim == 1:
            return self.seen[index].index_copy_(2, self.places, x)
        return self.seen[index].scatter_(2, self.places[:, None, :, None].expand_as(x), x)


class Caches:
    """Lends caches. Graphs are bound to a cache's memory, so where they run, a cache is kept for the next borrower."""

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        self.free: defaultdict[tuple[int, int], list[Cache]] = defaultdict(list)

    @cached_property
    def bench(self) -> Cache:
        """Where graphs run several jobs at once. It is made when it is first needed."""
        return Cache(self.backbone, BENCH_ROWS, BENCH_TOKENS)

    def lend(self, borrower: object, rows: int, tokens: int) -> Cache:
        """The cache comes back when `borrower` is gone."""
        device = self.backbone.norm.weight.device
        size = rows, bucket(tokens, _CAPACITY_STEP, device)
        if not graphs_run_on(device):
            return Cache(self.backbone, *size)
        try:
            cache = self.free[size].pop()
        except IndexError:
            cache = Cache(self.backbone, *size)
        weakref.finalize(borrower, self.free[size].append, cache)
        return cache
