"""The denoiser for block-causal models: the past is stored once, and a step rewrites only its own block."""

from collections.abc import Hashable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dllm_tts.compute.graphs import bucket, graphs_run_on
from dllm_tts.diffusion.staircase import Slots, staircase
from dllm_tts.models.backbone import Backbone
from dllm_tts.runtime.cache import BENCH_TOKENS, SPAN_STEP, Caches, Part
from dllm_tts.runtime.together import end_to_end, on_bench


class BlockModel(Protocol):
    backbone: Backbone
    mask_id: int
    causal_blocks: bool  # whether a finished block's tokens see only those before them
    shifted: bool  # whether a cell is read from the hidden state before it

    def embed(self, codes: Tensor, /) -> Tensor: ...

    def head(self, hidden: Tensor, /) -> Tensor: ...


class Layout(Protocol):
    positions: np.ndarray  # the prompt's, `[tokens, axes]`
    read_first: int  # how many of its tokens are stored before the first step, and hidden from an unguided row
    most_frames: int

    def next_positions(self, frames: int) -> np.ndarray: ...

    def commit(self, codes: np.ndarray) -> None: ...


class CachedBlocks:
    """One segment's state. The model holds none, so any number of these may share it."""

    waiting: Tensor  # clean tokens that are not stored yet
    aim: tuple[Tensor, Tensor, Tensor, Tensor]  # the rotation, places and mask of the next pass

    @torch.inference_mode()
    def __init__(
        self,
        model: BlockModel,
        caches: Caches,
        layout: Layout,
        prompt: Tensor,
        block_size: int,
        guided: bool = False,
        past: Tensor | None = None,
    ) -> None:
        """`prompt` is `[tokens, width]`. `past`, from another denoiser with the same opening, saves reading it."""
        self.model, self.caches, self.layout, self.rows = model, caches, layout, 1 + guided
        self.device, self.stored = prompt.device, layout.read_first
        self.cache = caches.lend(self, self.rows, len(prompt) + layout.most_frames + block_size)
        if past is not None:
            self.past.copy_(past)
        elif self.stored:
            self.cache.read(prompt[: self.stored], self._tensor(layout.positions[: self.stored]))
        self._wait(prompt[self.stored :], layout.positions[self.stored :], block_size, causal=True)

    @property
    def past(self) -> Tensor:
        return self.cache.slots[..., : self.layout.read_first, :]

    @property
    def company(self) -> Hashable:
        """The first pass goes alone, because each text gives it another length, and a library tunes itself to each."""
        too_long = graphs_run_on(self.device) and self.aim[3].shape[1] > BENCH_TOKENS
        return self if self.stored == self.layout.read_first or too_long else None

    def forward(self, denoisers: Sequence["CachedBlocks"], canvases: Sequence[Tensor]) -> list[Tensor]:
        parts = [denoiser._part(canvas) for denoiser, canvas in zip(denoisers, canvases, strict=True)]
        if len(parts) == 1:
            return [parts[0].cache.run(*parts[0][1:])]
        return on_bench(self.caches.bench, parts) if graphs_run_on(self.device) else end_to_end(parts)

    def logits(self, hidden: Tensor, cells: Tensor) -> Tensor:
        """`[rows, cells, vocabulary]`. With guidance, the second row has not seen the prompt."""
        if clean := len(self.waiting):
            self.stored += clean
            self.waiting, self.before, hidden = self.waiting[:0], hidden[:, clean - 1 : clean], hidden[:, clean:]
            cos, sin, places, mask = self.aim
            self.aim = cos[:, clean:], sin[:, clean:], places[clean:], mask[-1:]
        if self.model.shifted:
            hidden = torch.cat([self.before, hidden], 1)
        return self.model.head(hidden.index_select(1, cells))

    def commit(self, codes: np.ndarray) -> None:
        self.layout.commit(codes)
        self._wait(self.model.embed(self._tensor(codes)), self.positions, len(codes), self.model.causal_blocks)

    def _part(self, canvas: Tensor) -> Part:
        x = self.model.embed(canvas)
        x = torch.cat([self.waiting, x]) if len(self.waiting) else x
        return Part(self.cache, x.expand(self.rows, -1, -1), *self.aim)

    def _wait(self, x: Tensor, positions: np.ndarray, block_size: int, causal: bool) -> None:
        """Clean tokens ride along with the next block's first step, which saves a pass for every block."""
        self.waiting, self.positions = x, self.layout.next_positions(block_size)
        noised_from = self.stored + len(x)
        end = noised_from + block_size
        places = torch.arange(bucket(end, SPAN_STEP, self.device), device=self.device)
        noised = places >= noised_from
        # Padding is one more noised block, which nothing sees. Tokens that share a place see each other.
        blocks = (places >= self.stored).long() + noised + (places >= end)
        keys = Slots(places if causal else blocks, blocks, noised)
        allowed = staircase(Slots(*(field[self.stored : end] for field in keys)), keys)
        rotation = self.model.backbone.rotation(self._tensor(np.concatenate([positions, self.positions]))[None])
        self.aim = *rotation, places[self.stored : end], self.cache.mask(allowed)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)
