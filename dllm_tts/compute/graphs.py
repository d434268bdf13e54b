"""CUDA graphs: a function's kernels are recorded once for each shape of input, and then launched as one."""

import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cache
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

Result = TypeVar("Result")
_DEVICE_TYPE = "cuda"
_MOST_SHAPES = 64
# Graphs share their scratch memory, so one must be launched and its result copied out before the next is.
_TURN = threading.RLock()
_LIVE: WeakKeyDictionary[torch.cuda.CUDAGraph, torch.device] = WeakKeyDictionary()


def graphs_wanted() -> bool:
    return os.environ.get("DLLM_TTS_GRAPHS") != "0"


def graphs_run_on(device: torch.device) -> bool:
    return device.type == _DEVICE_TYPE and graphs_wanted()


def bucket(length: int, step: int, device: torch.device) -> int:
    """The length to pad to, so that a few graphs serve all inputs. Without graphs nothing is padded."""
    return -(-length // step) * step if graphs_run_on(device) else length


def doubling(count: int) -> int:
    """The batch size to pad to: a power of two."""
    return 1 << (count - 1).bit_length()


class Graphed(Generic[Result]):
    """Wraps a function from tensors to a tensor or a tuple of them. Without graphs it is simply called.

    The function must not wait for the device, copy from the host, draw random numbers or branch on a tensor's values.
    Running it twice on the same input must be the same as running it once.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self.function = function
        self.failed = False
        self.replays: OrderedDict[Hashable, Callable[..., Result]] = OrderedDict()

    def __call__(self, *inputs: Tensor) -> Result:
        if self.failed or not graphs_run_on(inputs[0].device):
            return self.function(*inputs)
        shapes = tuple((x.shape, x.dtype) for x in inputs)
        with _TURN, torch.inference_mode():
            if shapes not in self.replays:
                result = self.function(*inputs)  # libraries set themselves up on first use, which cannot be recorded
                self._record(shapes, inputs)
                return result
            self.replays.move_to_end(shapes)
            return self.replays[shapes](*inputs)

    def _record(self, shapes: Hashable, inputs: tuple[Tensor, ...]) -> None:
        try:
            self.replays[shapes] = _capture(self.function, inputs)
        except RuntimeError as error:
            self.failed = True
            cause = str(error).strip().partition("\n")[0]
            warnings.warn(f"A CUDA graph could not be captured, so that part runs more slowly: {cause}", stacklevel=3)
        if len(self.replays) > _MOST_SHAPES:
            self.replays.popitem(last=False)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Graphs can reuse each other's memory only if they were captured on one stream."""
    return torch.cuda.Stream(device)


def _capture(function: Callable[..., Result], inputs: tuple[Tensor, ...]) -> Callable[..., Result]:
    device, slots = inputs[0].device, [x.clone() for x in inputs]
    graph = torch.cuda.CUDAGraph()
    # A pool lasts as long as a graph that uses it, so its memory is returned when a model is freed.
    sharer = next((other for other, place in _LIVE.items() if place == device), None)
    pool = None if sharer is None else sharer.pool()
    # The outer contexts put the caller's stream back even when a failed capture cannot be ended.
    with (
        torch.cuda.device(device),
        torch.cuda.stream(torch.cuda.current_stream(device)),
        torch.cuda.graph(graph, pool, _side_stream(device), capture_error_mode="thread_local"),
    ):
        result = function(*slots)
    _LIVE[graph] = device

    def replay(*values: Tensor) -> Result:
        for slot, value in zip(slots, values, strict=True):
            slot.copy_(value)
        graph.replay()
        return tree_map(torch.clone, result)

    return replay
