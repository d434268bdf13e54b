"""The denoiser for block-causal models: the past is stored once, and a step rewrites only its own block."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.diffusion.staircase import Slots, staircase
from dllm_tts.models.mini import Layout, MiniModel


class CachedBlocks:
    """One segment's state. The model holds none, so any number of these may share it."""

    @torch.inference_mode()
    def __init__(self, model: MiniModel, layout: Layout, block_size: int, past: Tensor | None = None) -> None:
        """`past` holds the keys and values of the layout's first tokens, from `read_voice`."""
        self.model, self.layout = model, layout
        self.mask_id, self.eos_id, self.most_frames = model.mask_id, model.eos_id, layout.most_frames
        config, weight = model.backbone.config, model.backbone.norm.weight
        slots = len(layout.ids) + layout.most_frames + block_size
        self.cache = weight.new_empty(config.layers, 2, 1, config.heads, slots, config.head_width)
        self.device = weight.device
        self.stored = 0
        if past is not None:
            self.stored = past.shape[-2]
            self.cache[..., : self.stored, :] = past
        # Clean tokens wait here and ride along with the next step, which saves a pass for every block.
        self.waiting = layout.ids[self.stored :], layout.positions[self.stored :]
        self.positions = layout.next_positions(block_size)

    @torch.inference_mode()
    def logits(self, canvas: np.ndarray, cells: np.ndarray) -> Tensor:
        clean_ids, clean_positions = self.waiting
        clean = len(clean_ids)
        if clean:
            positions = self._tensor(np.concatenate([clean_positions, self.positions]))
            self._aim(self.model.backbone.rotation(positions[None]), self._staircase(clean, len(canvas)))
        x = self.model.embed(self._tensor(np.concatenate([clean_ids, canvas])))[None]
        hidden = self.model.backbone(x, self.rotation, self)
        if clean:
            self.stored += clean
            self.waiting = clean_ids[:0], clean_positions[:0]
            # A noised block alone sees all that is stored, and itself, so it needs no mask.
            self._aim((self.rotation[0][:, :, clean:], self.rotation[1][:, :, clean:]), None)
        return self.model.head(hidden[0].index_select(0, self._tensor(clean + cells)))

    def commit(self, canvas: np.ndarray) -> None:
        self.waiting = canvas.copy(), self.positions
        self.layout.commit(canvas)
        self.positions = self.layout.next_positions(len(canvas))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values, key_slots, value_slots = self.views[layer]
        key_slots.copy_(key)
        value_slots.copy_(value)
        return F.scaled_dot_product_attention(query, keys, values, self.mask)

    def _aim(self, rotation: tuple[Tensor, Tensor], mask: Tensor | None) -> None:
        """Sets up passes over the tokens after those stored. All but a block's first step share one such set."""
        self.rotation, self.mask = rotation, mask
        seen = self.cache[..., : self.stored + rotation[0].shape[2], :]
        parts = *seen.unbind(1), *seen[..., self.stored :, :].unbind(1)
        self.views = list(zip(*(part.unbind() for part in parts), strict=True))

    def _staircase(self, clean: int, noised: int) -> Tensor:
        place = torch.arange(self.stored + clean + noised, device=self.device)
        is_noised = place >= self.stored + clean
        keys = Slots(place, (place >= self.stored).long() + is_noised, is_noised)
        allowed = staircase(Slots(*(field[self.stored :] for field in keys)), keys)
        return torch.where(allowed, 0.0, -torch.inf).to(self.cache.dtype)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)


def read_voice(model: MiniModel, transcript: list[int], reference: np.ndarray) -> Tensor:
    """The keys and values of a voice's part of the prompt. It comes first and is causal, so no text changes them."""
    layout = Layout(transcript, reference, [0])
    reader = CachedBlocks(model, layout, 1)
    reader.logits(np.array([model.mask_id]), np.array([0]))
    return reader.cache[..., : layout.text_start, :]
