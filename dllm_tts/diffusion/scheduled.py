"""Rules whose counts are known beforehand, so that a step never waits for the device.

Each draws its noise for every cell, masked or not, and in its makers' order, so that a seed gives their codes.
"""

import math
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from dllm_tts.diffusion.loop import Choice, Considered, runners_up
from dllm_tts.diffusion.settings import GREEDY_BELOW, Settings

Share = TypeVar("Share", float, Tensor)
LOG_FLOOR = math.log(1e-8)


def generator(seed: int, segment: int, device: torch.device) -> torch.Generator:
    own = int(np.random.SeedSequence([seed, segment]).generate_state(1)[0]) if segment else seed
    return torch.Generator(device).manual_seed(own)


def _shifted(done: Share, shift: float) -> Share:
    """Bends a share of the steps into a share of the cells. Under one, `shift` starts slowly."""
    return shift * done / (1 + (shift - 1) * done)


def _gumbel(shape: tuple[int, ...], rng: torch.Generator, device: torch.device) -> Tensor:
    return -torch.log(1e-10 - torch.log(torch.rand(shape, generator=rng, device=device) + 1e-10))


def _best(scores: Tensor, count: int, masked: Tensor, codes: Tensor, log_chances: Tensor) -> tuple[Choice, Tensor]:
    order = scores.argsort(descending=True, stable=True)
    cells, codes = masked[order], codes[order]
    chances, taken = log_chances[order, codes].exp(), codes[:count]
    others = runners_up(log_chances[order[:count]].exp(), taken)
    considered = Considered(cells[count:], codes[count:], chances[count:], *others)
    unforced = torch.zeros_like(taken, dtype=torch.bool)
    return Choice(cells[:count], taken, chances[:count], unforced, considered), considered.cells


class Calibrated:
    """Chatterbox-Flash's rule: first the codes that are likeliest compared with how common they are anyway."""

    stops_at_eos = True
    unknown = 0  # the cells that the block began without
    _SHIFT, _EAGERNESS = 0.5, 0.1

    def __init__(self, settings: Settings, log_prior: Tensor, rng: torch.Generator) -> None:
        self.settings, self.log_prior, self.rng = settings, log_prior, rng

    def choose(self, logits: Tensor, canvas: Tensor, masked: Tensor, step: int) -> tuple[Choice, Tensor]:
        rows = logits.log_softmax(-1)
        guided = self._guide(rows)
        if self.settings.temperature < GREEDY_BELOW:
            codes = guided.argmax(-1)
        else:  # the first of many exponential clocks to ring is a sample
            clocks = guided.new_empty(len(canvas), guided.shape[1]).exponential_(generator=self.rng)
            codes = ((guided / self.settings.temperature).softmax(-1) / clocks[masked]).argmax(-1)
        own = rows.gather(2, codes.expand(len(rows), -1)[..., None])[..., 0].clamp_min(LOG_FLOOR)
        scores = self._guide(own) - self.log_prior[codes] + _gumbel(canvas.shape, self.rng, canvas.device)[masked]
        self.unknown = self.unknown if step else len(masked)
        return _best(scores, self._count(self.unknown, len(masked), step), masked, codes, guided.log_softmax(-1))

    def commit(self, codes: np.ndarray) -> None:
        """Blocks are independent of each other."""

    def _guide(self, rows: Tensor) -> Tensor:
        return rows[0] + self.settings.guidance * (rows[0] - rows[1]) if len(rows) > 1 else rows[0]

    def _count(self, cells: int, masked: int, step: int) -> int:
        """The schedule's count, or the number of scores at or above a falling quantile if that is more."""
        steps = self.settings.steps
        before, after = (round(cells * _shifted(done / steps, self._SHIFT)) for done in (step, step + 1))
        above = masked - math.ceil((1 - self._EAGERNESS * (step + 1) / steps) * (masked - 1) - 1e-6)
        return masked if step + 1 == steps else max(after - before, above)


class Layered:
    """OmniVoice's rule: surest first, with a handicap for each later codebook, and few cells in the early steps."""

    stops_at_eos = False
    unknown = 0  # the cells that the block began without
    _SHIFT, _CODEBOOK_PENALTY, _SCORE_TEMPERATURE, _SAMPLED_SHARE = 0.1, 5.0, 5.0, 0.1

    def __init__(self, settings: Settings, codebooks: int, mask_id: int, rng: torch.Generator) -> None:
        self.temperature, self.codebooks, self.mask_id, self.rng = settings.temperature, codebooks, mask_id, rng
        done = torch.linspace(0, 1, settings.steps + 1)  # in float32, whose rounding decides some counts
        marks = _shifted(done, self._SHIFT).tolist()
        self.shares = [after - before for before, after in pairwise(marks)][:-1] + [1.0]

    def choose(self, logits: Tensor, canvas: Tensor, masked: Tensor, step: int) -> tuple[Choice, Tensor]:
        log_chances = logits[0].log_softmax(-1)
        log_chances[:, self.mask_id].fill_(-torch.inf)
        surest, codes = log_chances.max(-1)
        codebook, frame = masked % self.codebooks, masked // self.codebooks
        grid = self.codebooks, len(canvas) // self.codebooks
        if self.temperature >= GREEDY_BELOW:
            likely, ids = log_chances.topk(math.ceil(self._SAMPLED_SHARE * logits.shape[-1]))
            noise = _gumbel((*grid, logits.shape[-1]), self.rng, canvas.device)[codebook[:, None], frame[:, None], ids]
            codes = ids.gather(1, (likely / self.temperature + noise).argmax(-1, keepdim=True))[:, 0]
        scores = (surest - self._CODEBOOK_PENALTY * codebook) / self._SCORE_TEMPERATURE
        scores += _gumbel(grid, self.rng, canvas.device)[codebook, frame]
        self.unknown = self.unknown if step else len(masked)
        return _best(scores, math.ceil(self.unknown * self.shares[step]), masked, codes, log_chances)

    def commit(self, codes: np.ndarray) -> None:
        """Blocks are independent of each other."""
