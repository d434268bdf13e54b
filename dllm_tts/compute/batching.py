"""Computes several jobs' rows at once, so that each gets the very bits that it would get alone."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

_VECTOR = 64  # the most numbers that torch's loops take at a time


class Rounding:
    """A library picks a product's kernel by its size, and kernels add in different orders. A trial tells them apart."""

    def __init__(self) -> None:
        self.samples: dict[tuple[int, int], nn.Module] = {}  # one layer stands for all of its shape
        self.marks: dict[tuple[int, ...], int | None] = {}

    def agrees(self, linear: nn.Module, x: Tensor, lengths: Sequence[int]) -> bool:
        """Whether one product over `x` rounds as those over its parts do."""
        if x.dtype != torch.float32:  # a coarser type hides most differences from a trial, but not from a long run
            return False
        marks = {self._mark(linear, x, rows) for rows in {*lengths, sum(lengths)}}
        return len(marks) == 1 and None not in marks

    def _mark(self, linear: Any, like: Tensor, rows: int) -> int | None:
        shape = linear.in_features, linear.out_features
        if (key := (*shape, rows, torch.get_num_threads())) not in self.marks:
            row = torch.arange(shape[0]).sin().to(like)
            result = self.samples.setdefault(shape, linear)(row.repeat(1, rows, 1))[0].cpu()
            self.marks[key] = hash(result[0].numpy().tobytes()) if (result == result[0]).all() else None
        return self.marks[key]


class Batch:
    """The operations whose rounding can depend on a row's neighbours, over `[1, tokens, width]`."""

    def __init__(self, lengths: Sequence[int], rounding: Rounding) -> None:
        """`lengths` are the jobs' tokens. Without them, the operations are the plain ones."""
        self.lengths, self.rounding = lengths, rounding

    def product(self, linear: nn.Module, x: Tensor) -> Tensor:
        whole = len(self.lengths) < 2 or self.rounding.agrees(linear, x, self.lengths)
        return linear(x) if whole else self._apart(linear, x)

    def curve(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """What is left over from a vector, at the end of a tensor or of a thread's share, is rounded differently."""
        whole = len(self.lengths) < 2 or (torch.get_num_threads() == 1 and x.shape[-1] % _VECTOR == 0)
        return function(x) if whole else self._apart(function, x)

    def _apart(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return torch.cat([function(part) for part in x.split_with_sizes(self.lengths, 1)], 1)
