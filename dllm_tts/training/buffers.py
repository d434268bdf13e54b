"""Keeps training's big tensors from one pass to the next.

Under autocast, torch's layers round every weight again for each pass. They also make each gradient anew before adding
it up, even a table's, of which a pass touches few rows, and join a gate's from its two halves. These give the same
sums without that traffic.
"""

import ctypes
import math
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dllm_tts.models.backbone import Gate

_THREAD_SLICE, _GPU_SLICE = 2**17, 2**26  # numbers
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names for them
_HEAP_BLOCK_BYTES = 2**25  # the most that glibc's own tuning takes from the heap


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc would hand each pass's activations back to the system, and the next would fault in every page again."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _HEAP_BLOCK_BYTES)
    libc.mallopt(_TRIM_THRESHOLD, -1)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, 2 * _HEAP_BLOCK_BYTES)


def slices(matrix: Tensor, *others: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Runs of rows of `matrix` and of the `others`. A CPU wants them to stay in its caches, and a GPU wants few."""
    size, threads = (_THREAD_SLICE, torch.get_num_threads()) if matrix.is_cpu else (_GPU_SLICE, 1)
    rows = threads * math.ceil(size / matrix.shape[1])
    return zip(*(x.split(rows) for x in (matrix, *others)), strict=True)


class Buffers:
    """Takes over `model`'s layers, whose gradients then go straight to `.grad`. That should be zeroed, not dropped."""

    def __init__(self, model: nn.Module) -> None:
        self.weights = list(model.parameters())
        self.rounded: dict[Tensor, Tensor] = {}
        self.scratch = torch.empty(0)  # for one layer's gradient at a time
        for module in model.modules():
            if type(module) is nn.Linear:
                module.forward = partial(self._linear, module.weight, module.bias)  # type: ignore[method-assign]
            elif type(module) is nn.Embedding:
                module.forward = partial(_look_up, module.weight)  # type: ignore[method-assign]
            elif type(module) is Gate:
                module.forward = lambda x, batch: _Gating.apply(x)  # type: ignore[method-assign]

    @torch.no_grad()
    def refresh(self) -> None:
        """After the weights have changed."""
        for weight, rounded in self.rounded.items():
            rounded.copy_(weight)

    def release(self) -> None:
        """Between steps, this gives the memory back until the next one."""
        self.rounded, self.scratch = {}, torch.empty(0)
        for weight in self.weights:
            weight.grad = None

    def _linear(self, weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
        device = x.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
        if dtype != weight.dtype and weight not in self.rounded:
            self.rounded[weight] = weight.detach().to(dtype)
        rounded = weight.detach() if dtype == weight.dtype else self.rounded[weight]
        return _Product.apply(x.to(dtype), bias if bias is None else bias.to(dtype), weight, rounded, self._add)

    def _add(self, weight: Tensor, left: Tensor, right: Tensor) -> None:
        """Adds a product to `weight`'s gradient."""
        if (size := weight.numel() * left.itemsize) > len(self.scratch):
            self.scratch = weight.new_empty(size, dtype=torch.uint8)
        product = torch.mm(left, right, out=self.scratch[:size].view(left.dtype).view_as(weight))
        for total, part in slices(_gradient(weight), product):  # a CPU makes a float32 copy of what it adds
            total += part


class _Product(torch.autograd.Function):
    """`weight` is an input so that DDP hears when its gradient is ready."""

    @staticmethod
    def forward(
        context: Any, x: Tensor, bias: Tensor | None, weight: Tensor, rounded: Tensor, add: Callable[..., None]
    ) -> Tensor:
        context.save_for_backward(x, rounded)
        context.add = partial(add, weight)
        return F.linear(x, rounded, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, rounded), (for_x, for_bias, *_) = context.saved_tensors, context.needs_input_grad
        outputs = gradient.reshape(-1, len(rounded))
        context.add(outputs.T, x.reshape(len(outputs), -1))
        return (outputs @ rounded).view_as(x) if for_x else None, outputs.sum(0) if for_bias else None, None, None, None


class _Gating(torch.autograd.Function):
    """A slice at a time, with both halves' gradients written where they belong, and nothing kept but the input."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        context.save_for_backward(x)
        result = x.new_empty(*x.shape[:-1], x.shape[-1] // 2)
        for out, gate, up in slices(result.flatten(0, -2), *x.flatten(0, -2).chunk(2, -1)):
            torch.mul(F.silu(gate), up, out=out)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (x,) = context.saved_tensors
        result = x.new_empty(x.shape)
        halves = (half for whole in (x, result) for half in whole.flatten(0, -2).chunk(2, -1))
        for part, gate, up, for_gate, for_up in slices(gradient.flatten(0, -2), *halves):
            torch.mul(part, F.silu(gate), out=for_up)
            torch.ops.aten.silu_backward.grad_input(part * up, gate, grad_input=for_gate)
        return result


def _look_up(table: Tensor, ids: Tensor) -> Tensor:
    """Each row's gradient is summed before it is added, so the total does not depend on who takes which pass."""
    if torch.is_grad_enabled():
        _gradient(table)  # a sparse gradient is added to a dense one in place
    rows, places = ids.unique(return_inverse=True)
    return F.embedding(places, F.embedding(rows, table, sparse=True))


def _gradient(weight: Tensor) -> Tensor:
    if weight.grad is None:
        weight.grad = torch.zeros_like(weight)
    return weight.grad
