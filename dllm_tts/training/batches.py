"""Shares a step's examples out among micro-batches and processes, and draws steps ahead of the trainer."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from torch.utils.data import DataLoader, Dataset

from dllm_tts.errors import DllmTtsError, SettingError

Part = TypeVar("Part")
Draw = Callable[[int], Sequence[Any]]  # one process's micro-batches for a step, which depend on nothing else


class Share(NamedTuple):
    """One process's place among all of them."""

    rank: int
    processes: int
    micro_tokens: int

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
        try:
            return self.draw(step)
        except DllmTtsError as error:  # raised in a worker, it would come back with a traceback for its message
            return error


def ahead(draw: Draw, steps: range, workers: int) -> Iterator[Sequence[Any]]:
    for drawn in DataLoader(_Steps(draw), None, sampler=steps, num_workers=workers, collate_fn=_as_it_is):
        if isinstance(drawn, DllmTtsError):
            raise drawn
        yield drawn


def _as_it_is(drawn: Any) -> Any:
    return drawn
