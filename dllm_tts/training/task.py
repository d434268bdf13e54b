"""What a run needs from a kind of model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from dllm_tts.storage import replacing
from dllm_tts.training.batches import Share


class Lessons(Protocol):
    """Turns clips into micro-batches. It holds no weights, because it is sent to the workers."""

    def __call__(self, clips: Sequence[int], rng: np.random.Generator, step: int, share: Share) -> Sequence[Any]: ...


class Task(Protocol):
    rates: dict[str, float]  # for the model's children that have their own learning rate
    notice: str  # what the user should know before it starts

    @property
    def model(self) -> nn.Module: ...

    @property
    def lessons(self) -> Lessons: ...

    def export(self, weights: dict[str, Tensor], folder: Path) -> None:
        """Writes a checkpoint that loads as a model, with `config.json` last."""


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content)
