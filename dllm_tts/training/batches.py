"""Shares a step's examples out among micro-batches and processes, and draws steps ahead of the trainer."""

import math
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from accelerate.utils import recursively_apply
from torch.utils.data import DataLoader, Dataset

from dllm_tts.errors import DllmTtsError, SettingError
from dllm_tts.training.tiles import CPU_STEP

Part = TypeVar("Part")
Draw = Callable[[int], Sequence[Any]]  # one process's micro-batches for a step, which depend on nothing else


class Share(NamedTuple):
    """One process's place among all of them."""

    rank: int
    processes: int
    micro_tokens: int
    tile_step: int = CPU_STEP

    def divide(self, sizes: Sequence[int]) -> list[list[int]]:
        """Micro-batches of about equal tokens, as many for each process.

        Their number is even, so that one process and two round the same sums.
        """
        if len(sizes) < self.processes:
            raise SettingError(f"The batch_size is too small to share among {self.processes} processes.")
        step = math.lcm(2, self.processes)
        count = min(math.ceil(sum(sizes) / self.micro_tokens / step) * step, len(sizes) - len(sizes) % self.processes)
        parts: list[list[int]] = [[] for _ in range(count)]
        loads = [0] * count
        for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
            lightest = loads.index(min(loads))
            parts[lightest].append(index)
            loads[lightest] += sizes[index]
        return parts

    def own(self, parts: Sequence[Part]) -> Sequence[Part]:
        return parts[self.rank :: self.processes]


class _Steps(Dataset[Any]):
    def __init__(self, draw: Draw) -> None:
        self.draw = draw

    def __getitem__(self, step: int) -> Sequence[Any] | DllmTtsError:
        """Tensors would each travel through shared memory of their own, which is many times slower than arrays."""
        try:
            return recursively_apply(torch.Tensor.numpy, self.draw(step))
        except DllmTtsError as error:  # raised in a worker, it would come back with a traceback for its message
            return error


def ahead(draw: Draw, steps: range, workers: int) -> Iterator[Sequence[Any]]:
    loader = DataLoader(
        _Steps(draw), None, None, steps, num_workers=workers, collate_fn=_as_it_is, worker_init_fn=_apart
    )
    for drawn in loader:
        if isinstance(drawn, DllmTtsError):
            raise drawn
        yield recursively_apply(torch.from_numpy, drawn, test_type=lambda x: isinstance(x, np.ndarray))


def _apart(worker: int) -> None:
    """A signal to the whole job must not end a worker before the trainer has saved."""
    if hasattr(os, "setsid"):
        os.setsid()
    threading.Thread(target=_end_with_the_trainer, daemon=True).start()


def _end_with_the_trainer() -> None:
    """A killed trainer's worker would wait for ever to hand a batch over, and keep the run's lock."""
    if trainer := multiprocessing.parent_process():
        trainer.join()
        os._exit(0)


def _as_it_is(drawn: Any) -> Any:
    return drawn
