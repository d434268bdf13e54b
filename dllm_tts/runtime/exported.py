"""`mini`'s denoiser on a CPU: each pass is one exported graph, with the layers' products in 8 bits."""

from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dllm_tts.compute.exported import Graph, exportable
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.mini import Layout, MiniModel

GRAPH = Path(__file__).with_name("mini.onnx")
SHAPE = BackboneConfig(width=192, layers=5, heads=4, hidden=448)
_NO_PAST = 2 * SHAPE.layers, 1, SHAPE.key_heads, 0, SHAPE.head_width


def pass_graph(model: MiniModel) -> Graph | None:
    return Graph(GRAPH, model) if model.backbone.config == SHAPE and exportable(model) else None


class ExportedBlocks:
    """One segment's state, as in `CachedBlocks`."""

    device = torch.device("cpu")

    def __init__(self, graph: Graph, layout: Layout, block_size: int, past: Tensor | None = None) -> None:
        self.graph, self.layout, first = graph, layout, layout.read_first
        self.stored = np.zeros(_NO_PAST, np.float32) if past is None else past.flatten(0, 1).numpy()
        if past is None:
            self._wait(layout.ids[:first], layout.positions[:first], 0)
            self._run(layout.ids[:0], np.zeros(1, np.int64))
        self._wait(layout.ids[first:], layout.positions[first:], block_size)

    @property
    def past(self) -> Tensor:
        return torch.from_numpy(self.stored[..., : self.layout.read_first, :]).unflatten(0, (-1, 2))

    @property
    def company(self) -> Hashable:
        """Its passes go alone: inputs are rounded to 8 bits together, so neighbours would change each other."""
        return self

    def forward(self, denoisers: Sequence["ExportedBlocks"], canvases: Sequence[Tensor]) -> Sequence[Tensor]:
        """The pass waits for `logits`, so that its last layer can skip the cells that are known."""
        return canvases

    def logits(self, canvas: Tensor, cells: Tensor) -> Tensor:
        return torch.from_numpy(self._run(canvas.numpy(), cells.numpy() + len(self.waiting)))

    def commit(self, codes: np.ndarray) -> None:
        self.layout.commit(codes)
        self._wait(codes, self.positions, len(codes))

    def _wait(self, ids: np.ndarray, positions: np.ndarray, block_size: int) -> None:
        self.waiting, self.positions = ids, np.concatenate([positions, self.layout.next_positions(block_size)])

    def _run(self, canvas: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Stores the clean tokens that are waiting, and gives the log-probabilities at `rows`."""
        clean, ids = len(self.waiting), np.concatenate([self.waiting, canvas])
        logits, *fresh = self.graph(ids, self.positions, np.arange(len(ids)) >= clean, rows, *self.stored)
        if clean:
            self.stored = np.concatenate([self.stored, np.array(fresh)[..., :clean, :]], -2)
            self.waiting, self.positions = self.waiting[:0], self.positions[clean:]
        return logits
