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
    def __init__(self, model: MiniModel, layout: Layout, block_size: int) -> None:
        self.model, self.layout = model, layout
        self.mask_id, self.eos_id, self.most_frames = model.mask_id, model.eos_id, layout.most_frames
        config, weight = model.backbone.config, model.backbone.norm.weight
        slots = len(layout.ids) + layout.most_frames + block_size
        self.cache = [weight.new_empty(2, 1, config.heads, slots, config.head_width) for _ in range(config.layers)]
        self.device = weight.device
        self.stored = 0
        # Clean tokens wait here and ride along with the next step, which saves a pass for every block.
        self.waiting = layout.ids, layout.positions
        self.positions = layout.next_positions(block_size)
        self.mask: Tensor | None = None

    @torch.inference_mode()
    def logits(self, canvas: np.ndarray, cells: np.ndarray) -> Tensor:
        clean_ids, clean_positions = self.waiting
        clean = len(clean_ids)
        if clean:
            self.rotation = self.model.backbone.rotation(self._tensor(np.r_[clean_positions, self.positions])[None])
            self.mask = self._staircase(clean, len(canvas))
        x = self.model.embed(self._tensor(np.concatenate([clean_ids, canvas])))[None]
        hidden = self.model.backbone(x, self.rotation, self)
        if clean:
            self.stored += clean
            self.waiting = clean_ids[:0], clean_positions[:0]
            self.rotation = self.rotation[0][:, :, clean:], self.rotation[1][:, :, clean:]
            self.mask = None  # a noised block alone sees all that is stored, and itself
        return self.model.head(hidden[0].index_select(0, self._tensor(clean + cells)))

    def commit(self, canvas: np.ndarray) -> None:
        self.waiting = canvas.copy(), self.positions
        self.layout.commit(canvas)
        self.positions = self.layout.next_positions(len(canvas))

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = self.cache[layer].narrow(3, 0, self.stored + key.shape[2])
        keys[:, :, self.stored :], values[:, :, self.stored :] = key, value
        return F.scaled_dot_product_attention(query, keys, values, self.mask)

    def _staircase(self, clean: int, noised: int) -> Tensor:
        place = torch.arange(self.stored + clean + noised, device=self.device)
        is_noised = place >= self.stored + clean
        keys = Slots(place, (place >= self.stored).long() + is_noised, is_noised)
        return staircase(Slots(*(field[self.stored :] for field in keys)), keys)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)
