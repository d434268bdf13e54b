"""Block-by-block decoding. It knows no model: a denoiser supplies the logits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from torch import Tensor

from dllm_tts.diffusion.chain import Chain
from dllm_tts.diffusion.events import Committed, Revealed
from dllm_tts.diffusion.rules import propose, propose_along, select
from dllm_tts.diffusion.settings import Settings


class Denoiser(Protocol):
    mask_id: int
    eos_id: int
    most_frames: int

    def logits(self, canvas: np.ndarray, cells: np.ndarray) -> Tensor:
        """`[cells, vocabulary]` for the current block, whose codes and masks are `canvas`."""

    def commit(self, canvas: np.ndarray) -> None:
        """Makes the finished block part of the past."""


@dataclass
class Job:
    """One segment on its way from masks to codes."""

    denoiser: Denoiser
    settings: Settings
    rng: np.random.Generator
    segment: int = 0
    chain: Chain | None = None  # if given, the codes keep to it
    block: int = 0
    step: int = 0
    reason: Literal["eos", "length"] | None = None  # why it ended, once it has
    canvas: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.canvas = np.full(self.settings.block_size, self.denoiser.mask_id)

    def advance(self) -> Iterator[Revealed | Committed]:
        """Takes one step, which is one forward pass."""
        masked = np.flatnonzero(self.canvas == self.denoiser.mask_id)
        logits, temperature = self.denoiser.logits(self.canvas, masked), self.settings.temperature
        if self.chain is None:
            codes, confidence = propose(logits, temperature, self.rng)
        else:
            codes, confidence = propose_along(self.chain, logits, self.canvas, masked, temperature, self.rng)
        chosen, forced = select(confidence, self.step, self.settings)
        self.canvas[masked[chosen]] = codes[chosen]
        columns = masked[chosen], codes[chosen], confidence[chosen].astype(float).round(4), forced
        cells, revealed, probabilities, were_forced = (tuple(column.tolist()) for column in columns)
        yield Revealed(self.segment, self.block, self.step, cells, revealed, probabilities, were_forced)
        self.step += 1
        if len(chosen) == len(masked):
            yield self._commit()

    def _commit(self) -> Committed:
        ends = np.flatnonzero(self.canvas == self.denoiser.eos_id)
        event = Committed(self.segment, self.block, tuple(self.canvas[: ends[0] if len(ends) else None].tolist()))
        self.block, self.step = self.block + 1, 0
        if len(ends):
            self.reason = "eos"
        elif self.block * self.settings.block_size >= self.denoiser.most_frames:
            self.reason = "length"
        else:
            self.denoiser.commit(self.canvas)
            if self.chain is not None:
                self.chain.commit(self.canvas)
            self.canvas = np.full_like(self.canvas, self.denoiser.mask_id)
        return event
