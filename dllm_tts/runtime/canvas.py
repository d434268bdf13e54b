"""The denoiser for bidirectional models: the prompt attends to the speech, so every step computes all of it again."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dllm_tts.compute.graphs import Graphed, bucket
from dllm_tts.models.backbone import Backbone, attention

ROW_STEP = 64


class CanvasModel(Protocol):
    backbone: Backbone

    def embed(self, cells: Tensor, /) -> Tensor: ...

    def head(self, hidden: Tensor, /) -> Tensor: ...


class _Rows:
    """Rows of different lengths, laid end to end. Each attends only to itself."""

    def __init__(self, masks: tuple[Tensor, ...]) -> None:
        self.masks, self.lengths = masks, [mask.shape[1] for mask in masks]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        rows = zip(*(x.split(self.lengths, 2) for x in (query, key, value)), self.masks, strict=True)
        return torch.cat([attention(*row).transpose(1, 2) for row in rows], 1).transpose(1, 2)


def whole_pass(backbone: Backbone) -> Graphed[Tensor]:
    """A model's pass, which all of its denoisers share."""
    return Graphed(lambda x, cos, sin, *masks: backbone(x[None], (cos, sin), _Rows(masks))[0])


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
        self.speech = [slice(start, start + frames) for start in (len(prompt), len(places[0]))[: len(lengths)]]

    def logits(self, canvas: Tensor, cells: Tensor) -> Tensor:
        """`[1, cells, vocabulary]`, already guided."""
        frames = self.model.embed(canvas)
        for place in self.speech:
            self.x[place] = frames
        hidden = self.run(self.x, *self.rotation, *self.masks)
        guided = hidden[self.speech[0]]
        if self.guidance:  # the head is linear, so guiding what goes into it saves half of its work
            guided = torch.lerp(hidden[self.speech[1]], guided, 1 + self.guidance)
        return self.model.head(guided).index_select(0, cells).float()[None]

    def commit(self, codes: np.ndarray) -> None:
        """The canvas is the only block, so nothing follows it."""
