"""Turns a lack of memory into a message that says what to do."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from dllm_tts.errors import ModelError

_OFFER = "“mini” needs only about 0.5 GB"
_WORKING_BYTES = 10**9  # besides the weights


def check_room(model: str, weight_bytes: int) -> None:
    needed, free = weight_bytes + _WORKING_BYTES, psutil.virtual_memory().available
    if needed > free:
        raise ModelError(
            f"{model} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free; {_OFFER}."
        )


@contextmanager
def within_memory(model: str, advice: str = _OFFER) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only CUDA's allocator has an error class of its own.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
            words in str(error) for words in ("out of memory", "can't allocate memory")
        ):
            raise ModelError(f"There is not enough memory for {model}; {advice}.") from None
        raise
