"""Reads safetensors files, and accepts only the tensors that are expected, in the shapes that are expected."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from dllm_tts.errors import ModelError

Shapes = Mapping[str, Sequence[int]]


class Weights(Mapping[str, Tensor]):
    """One file. A tensor is read when it is asked for, so loading never holds a second copy of the whole model."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # A mapped file would keep every page that was read in memory, beside the tensors.
            self.file = safe_open(path, "pt", backend="pread")
            self.shapes = {name: tuple(self.file.get_slice(name).get_shape()) for name in self.file.keys()}
        except (OSError, SafetensorError) as error:
            raise ModelError(f"{path} is missing or damaged ({error}).") from error

    def __getitem__(self, name: str) -> Tensor:
        self.shape(name)
        return self.file.get_tensor(name)

    def mapped(self, name: str) -> Tensor:
        """The tensor left in its file, where only the rows that are read take memory."""
        return safe_open(self.path, "pt").get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __contains__(self, name: object) -> bool:
        return name in self.shapes

    def __len__(self) -> int:
        return len(self.shapes)

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self.shapes:
            raise ModelError(f"{self.path} lacks the tensor {name}.")
        return self.shapes[name]

    def expect(self, shapes: Shapes, optional: Collection[str] = ()) -> None:
        """Refuses the file unless it holds exactly `shapes`, less any of those that are `optional`."""
        for name, shape in shapes.items():
            if (name in self.shapes or name not in optional) and self.shape(name) != tuple(shape):
                raise ModelError(f"In {self.path}, {name} has the shape {self.shapes[name]}, not {tuple(shape)}.")
        if extra := sorted(self.shapes.keys() - shapes.keys()):
            raise ModelError(f"{self.path} holds the unexpected tensor {extra[0]}.")
