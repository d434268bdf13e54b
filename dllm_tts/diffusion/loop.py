"""Block-by-block decoding. It knows no model: a denoiser supplies the logits, and a rule chooses from them."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dllm_tts.diffusion.events import COMPACT, RUNNERS_UP, Committed, Revealed

_GPU_STEPS = 16  # taken without waiting for the device


class Denoiser(Protocol):
    device: torch.device

    @property
    def company(self) -> Hashable:
        """A model's denoisers that agree on this can share their next pass."""

    def forward(self, denoisers: Sequence[Any], canvases: Sequence[Tensor], /) -> Sequence[Tensor]:
        """One pass: hidden states for each denoiser's current block, whose codes and masks are its canvas.

        Running it twice is the same as running it once.
        """

    def logits(self, hidden: Tensor, cells: Tensor) -> Tensor:
        """`[rows, cells, vocabulary]`, from this denoiser's part of a pass."""

    def commit(self, codes: np.ndarray) -> None:
        """Makes the finished block part of the past."""


class Considered(NamedTuple):
    """What a step weighed and did not take."""

    cells: Tensor  # that stay masked
    guesses: Tensor
    guess_probabilities: Tensor
    runners_up: Tensor  # `[revealed cells, RUNNERS_UP]`
    runner_up_probabilities: Tensor


class Choice(NamedTuple):
    cells: Tensor
    codes: Tensor
    probabilities: Tensor
    forced: Tensor
    considered: Considered | None = None


def runners_up(probabilities: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's likeliest codes besides the one that was taken, and their probabilities."""
    chances, others = probabilities.scatter(1, codes[:, None], 0.0).topk(RUNNERS_UP)
    return others, chances


class Rule(Protocol):
    stops_at_eos: bool  # whether EOS ends a block at once, whatever is still masked

    def choose(self, logits: Tensor, canvas: Tensor, masked: Tensor, step: int) -> tuple[Choice, Tensor]:
        """What this step reveals, and the cells that stay masked."""

    def commit(self, codes: np.ndarray) -> None: ...


@dataclass(frozen=True)
class Plan:
    """The shape of a segment. A cell's index in its block is `frame * codebooks + codebook`."""

    block_frames: int
    most_frames: int
    mask_id: int
    eos_id: int | None = None  # without one, the segment has exactly `most_frames`
    silent_from: int | None = None  # ids from this one up stand for no sound
    codebooks: int = 1


class Job:
    """One segment on its way from masks to codes."""

    stride = 1  # steps that are taken before their events are made
    masked: Tensor

    def __init__(
        self, denoiser: Denoiser, rule: Rule, plan: Plan, segment: int = 0, given: ArrayLike | None = None
    ) -> None:
        self.denoiser, self.rule, self.plan, self.segment = denoiser, rule, plan, segment
        self.block = 0
        self.reason: Literal["eos", "length"] | None = None  # why it ended, once it has
        self.error: Exception | None = None
        self.choices: list[Choice] = []  # that the host has not looked at
        if denoiser.device.type == "cuda":
            self.stride = _GPU_STEPS
        self.give(() if given is None else given)

    def give(self, given: ArrayLike) -> None:
        """Before the first step, sets the segment's first cells. The mask id leaves a cell unknown."""
        self.given = np.array(given, np.int64).ravel()
        self._open_block()

    def choose(self, hidden: Tensor) -> None:
        logits = self.denoiser.logits(hidden, self.masked)
        choice, self.masked = self.rule.choose(logits, self.canvas, self.masked, self.step + len(self.choices))
        self.canvas.index_copy_(0, choice.cells, choice.codes)
        self.choices.append(choice)

    def report(self) -> list[Revealed | Committed]:
        events: list[Revealed | Committed] = []
        choices, self.choices = self.choices, []
        if not choices and not len(self.masked):  # the block was wholly given
            return [self._commit()]
        for choice in choices:
            events.append(event := self._report(choice))
            if self.plan.mask_id not in self.known or (self.rule.stops_at_eos and self.plan.eos_id in event.codes):
                return [*events, self._commit()]
        return events

    def _open_block(self) -> None:
        cells, device = self.plan.block_frames * self.plan.codebooks, self.denoiser.device
        self.step, self.known = 0, np.full(cells, self.plan.mask_id)  # the host's copy of the canvas
        if len(given := self.given[self.block * cells :][:cells]):
            self.known[: len(given)] = given
            self.canvas = torch.tensor(self.known, device=device)
            self.masked = torch.tensor(np.flatnonzero(self.known == self.plan.mask_id), device=device)
        else:
            self.canvas, self.masked = self._blank()

    def _blank(self) -> tuple[Tensor, Tensor]:
        """A canvas of masks, and its cells. They are made on the device, which then waits for no copy."""
        cells = torch.arange(len(self.known), device=self.denoiser.device)
        return torch.full_like(cells, self.plan.mask_id), cells

    def _report(self, choice: Choice) -> Revealed:
        cells, codes, probabilities, forced = (column.cpu().numpy() for column in choice[:4])
        self.known[cells] = codes
        self.step += 1
        order = cells.argsort()
        columns = cells, codes, probabilities.astype(float).round(4), forced
        places, values, chances, hurried = (tuple(column[order].tolist()) for column in columns)
        considered = _compact(choice.considered, order) if choice.considered else {}
        return Revealed(self.segment, self.block, self.step - 1, places, values, chances, hurried, **considered)

    def _commit(self) -> Committed:
        plan = self.plan
        ends = np.flatnonzero(self.known == plan.eos_id)
        spoken = self.known[: ends[0] if len(ends) else None]
        silent = spoken >= (plan.silent_from or plan.mask_id)
        skipped = tuple(np.flatnonzero(silent).tolist())
        event = Committed(self.segment, self.block, tuple(spoken[~silent].tolist()), skipped)
        self.block += 1
        if len(ends):
            self.reason = "eos"
        elif self.block * plan.block_frames >= plan.most_frames:
            self.reason = "eos" if plan.eos_id is None else "length"
        else:
            if not self.step:  # a block's first pass is what stores the one before it
                blank, cells = self._blank()
                self.denoiser.logits(self.denoiser.forward([self.denoiser], [blank])[0], cells)
            self.denoiser.commit(self.known)
            self.rule.commit(self.known)
            self._open_block()
        if self.reason:
            del self.denoiser  # its memory need not wait for the caller
        return event


def _compact(considered: Considered, order: np.ndarray) -> dict[str, Any]:
    cells, guesses, chances, others, their_chances = (column.cpu().numpy() for column in considered)
    rest = cells.argsort()
    columns = guesses[rest], chances[rest].round(4), others[order], their_chances[order].round(4)
    pairs = zip(COMPACT.items(), columns, strict=True)
    return {name: array(kind, column.astype(kind).tobytes()) for (name, kind), column in pairs}


@torch.inference_mode()
def step(jobs: Sequence[Job]) -> list[list[Revealed | Committed]]:
    """Each job's events from a stride of shared forward passes. The jobs are one model's.

    A job that fails keeps its `error`, and the others go on.
    """
    take_steps(jobs)
    made: list[list[Revealed | Committed]] = []
    for job in jobs:
        try:
            made.append([] if job.error else job.report())
        except Exception as error:
            job.error = error
            made.append([])
    return made


def take_steps(jobs: Sequence[Job]) -> None:
    for _ in range(jobs[0].stride):
        companies = defaultdict(list)
        for job in jobs:
            if len(job.masked) and not job.error:
                companies[job.denoiser.company].append(job)
        for company in companies.values():
            _pass(company)


def _pass(jobs: Sequence[Job]) -> None:
    try:
        states = jobs[0].denoiser.forward([job.denoiser for job in jobs], [job.canvas for job in jobs])
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].error = error
            return
    else:
        for job, hidden in zip(jobs, states, strict=True):
            try:
                job.choose(hidden)
            except Exception as error:
                job.error = error
        return
    for job in jobs:  # one of them is at fault, or they do not fit in memory together
        _pass([job])
