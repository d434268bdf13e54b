"""The denoiser for bidirectional models: the prompt attends to the speech, so every step computes all of it again."""

from collections.abc import Hashable, Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dllm_tts.compute.graphs import Graphed, bucket, doubling, graphs_run_on
from dllm_tts.models.backbone import Backbone, attention

ROW_STEP = 64


class CanvasModel(Protocol):
    backbone: Backbone

    def embed(self, cells: Tensor, /) -> Tensor: ...

    def head(self, hidden: Tensor, /) -> Tensor: ...


class _Rows:
    """Rows of different lengths, laid end to end. Each attends only to itself."""

    def __init__(self, masks: Sequence[Tensor]) -> None:
        self.masks, self.lengths = masks, [mask.shape[-1] for mask in masks]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        rows = zip(*(x.split(self.lengths, 2) for x in (query, key, value)), self.masks, strict=True)
        return torch.cat([attention(*row).transpose(1, 2) for row in rows], 1).transpose(1, 2)


def whole_pass(backbone: Backbone) -> Graphed[Tensor]:
    """A model's pass, which all of its denoisers share."""
    return Graphed(lambda x, cos, sin, *masks: backbone(x, (cos, sin), _Rows(masks)))


class FullCanvas:
    @torch.inference_mode()
    def __init__(self, model: CanvasModel, run: Graphed[Tensor], prompt: Tensor, frames: int, guidance: float) -> None:
        self.model, self.run, self.guidance, self.device = model, run, guidance, prompt.device
        lengths = [len(prompt) + frames, frames][: 1 + bool(guidance)]  # the unguided row is the speech alone
        places = [torch.arange(bucket(length, ROW_STEP, self.device), device=self.device) for length in lengths]
        pairs = zip(places, lengths, strict=True)
        self.masks = [torch.where(row < length, 0.0, -torch.inf).to(prompt.dtype)[None] for row, length in pairs]
        self.rotation = model.backbone.rotation(torch.cat(places)[None, :, None])
        self.x = prompt.new_zeros(sum(map(len, places)), prompt.shape[1])
        self.x[: len(prompt)] = prompt
        self.lengths = [len(row) for row in places]
        self.speech = [slice(start, start + frames) for start in (len(prompt), len(places[0]))[: len(lengths)]]

    @property
    def company(self) -> Hashable:
        return len(self.masks) if graphs_run_on(self.device) else None

    def forward(self, denoisers: Sequence["FullCanvas"], canvases: Sequence[Tensor]) -> Sequence[Tensor]:
        for denoiser, canvas in zip(denoisers, canvases, strict=True):
            frames = self.model.embed(canvas)
            for place in denoiser.speech:
                denoiser.x[place] = frames
        if len(denoisers) == 1:
            return [self.run(denoisers[0].x[None], *denoisers[0].rotation, *denoisers[0].masks)[0]]
        return self._stacked(denoisers) if graphs_run_on(self.device) else self._end_to_end(denoisers)

    def logits(self, hidden: Tensor, cells: Tensor) -> Tensor:
        """`[1, cells, vocabulary]`, already guided."""
        guided = hidden[self.speech[0]]
        if self.guidance:  # the head is linear, so guiding what goes into it saves half of its work
            guided = torch.lerp(hidden[self.speech[1]], guided, 1 + self.guidance)
        return self.model.head(guided).index_select(0, cells).float()[None]

    def commit(self, codes: np.ndarray) -> None:
        """The canvas is the only block, so nothing follows it."""

    def _end_to_end(self, denoisers: Sequence["FullCanvas"]) -> Sequence[Tensor]:
        cos, sin = (torch.cat(factors, 1) for factors in zip(*(each.rotation for each in denoisers), strict=True))
        rows, lengths = _Rows([mask for each in denoisers for mask in each.masks]), [len(each.x) for each in denoisers]
        x = torch.cat([each.x for each in denoisers])
        return self.model.backbone(x[None], (cos, sin), rows, lengths)[0].split(lengths)

    def _stacked(self, denoisers: Sequence["FullCanvas"]) -> list[Tensor]:
        """For a graph: the jobs' guided rows are padded alike, and so are their unguided ones."""
        batch = [*denoisers, *[self] * (doubling(len(denoisers)) - len(denoisers))]
        rows = [pad_sequence(list(row), True) for row in zip(*(d.x.split(d.lengths) for d in batch), strict=True)]
        masks = [pad_sequence([d.masks[row][0] for d in batch], True, -torch.inf) for row in range(len(rows))]
        lengths = [mask.shape[1] for mask in masks]
        places = torch.cat([torch.arange(length, device=self.device) for length in lengths])
        rotation = self.model.backbone.rotation(places[None, :, None])
        hidden = self.run(torch.cat(rows, 1), *rotation, *(mask[:, None, None] for mask in masks)).split(lengths, 1)
        return [
            torch.cat([row[index, :length] for row, length in zip(hidden, each.lengths, strict=True)])
            for index, each in enumerate(denoisers)
        ]
