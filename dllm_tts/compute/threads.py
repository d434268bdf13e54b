"""Keeps a small model's operations to one core each."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController


@contextmanager
def one_thread() -> Iterator[None]:
    """For the calling thread alone. `torch.set_num_threads` would reach other threads, and empty oneDNN's caches."""
    torch.get_num_threads()  # torch sets a thread's count on first use, which would undo the limit
    with _openmp().limit(limits=1):
        yield


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
