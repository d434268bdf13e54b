"""The codec's two networks: a listener for the reference clip, and a renderer from codes to features."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dllm_tts.codecs.mini.analysis import BANDS
from dllm_tts.layers import ContextBlock
from dllm_tts.text.phones import LEVELS, PARTS, PHONES, UNITS

WIDTH = 256
HEADS = 4
LEVEL_EDGES = np.array([-5, -3, -1.6, -0.5, 0.7, 2.1, 3.9, 6.5]) / 12  # octaves from the speaker's median
_SLICE = BANDS + 2  # envelope, pitch and voicing; a frame is two slices


def to_codes(units: np.ndarray, relative_octaves: np.ndarray) -> np.ndarray:
    """Joins each frame's unit to the level of its two slices' pitch. Silence has the middle level."""
    levels = np.digitize(relative_octaves.reshape(-1, 2).mean(1), LEVEL_EDGES)
    return units.astype(np.int64) * LEVELS + np.where(units < PARTS, LEVELS // 2, levels)


class Timbre(NamedTuple):
    """What the renderer needs to know of a voice."""

    keys: Tensor  # [batch, 2 * HEADS, frames, head], for the two look-ups
    values: Tensor
    style: Tensor  # [batch, WIDTH]
    gains: Tensor  # [batch, blocks, hidden]
    mean_envelope: Tensor  # [batch, 1, BANDS]
    median_octave: Tensor  # [batch, 1]


class Rendering(NamedTuple):
    envelope: Tensor  # [batch, slices, BANDS]
    octaves: Tensor  # [batch, slices]
    voicing: Tensor  # [batch, slices], logits


class Lookup(nn.Module):
    """Attends to the reference's frames, to hear how this speaker makes a similar sound."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        query = self.query(self.norm(x)).unflatten(-1, (HEADS, -1)).transpose(1, 2)
        weights = (query @ keys.mT / query.shape[-1] ** 0.5).softmax(-1)
        return x + self.out((weights @ values).transpose(1, 2).flatten(2))


class CodecNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        hidden = 384
        self.embed_slices = nn.Linear(2 * _SLICE + BANDS + 1, 192)
        self.listener = nn.Sequential(*(ContextBlock(192, 256, d) for d in (1, 2, 4, 1)), nn.LayerNorm(192))
        self.unit_head = nn.Linear(192, UNITS)
        self.keys = nn.Linear(192, 2 * WIDTH)
        self.values = nn.Linear(192 + 2 * _SLICE, 2 * WIDTH)
        self.summarise = nn.Sequential(nn.Linear(192 + 2 * _SLICE, 192), nn.SiLU())
        self.style = nn.Sequential(nn.Linear(192 + 2 * BANDS + 1, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH))

        shapes = [(1, False), (2, False), (4, False), (1, True), (2, True), (1, True), (1, True), (1, False)]
        blocks = [ContextBlock(WIDTH, hidden, dilation, causal) for dilation, causal in shapes]
        self.context_frames = sum(block.behind for block in blocks)
        self.lookahead_frames = sum(block.ahead for block in blocks)
        self.blocks = nn.ModuleList(blocks)
        self.lookups = nn.ModuleList([Lookup(), Lookup()])
        self.gain_head = nn.Linear(WIDTH, len(blocks) * hidden)
        self.embed_phone = nn.Embedding(len(PHONES), WIDTH)
        self.embed_unit = nn.Embedding(UNITS, WIDTH)
        self.embed_level = nn.Embedding(LEVELS, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.slice_head = nn.Linear(WIDTH, 2 * _SLICE)
        for table in (self.embed_phone, self.embed_unit, self.embed_level):
            nn.init.normal_(table.weight, std=0.4)
        for quiet in (self.gain_head, self.slice_head):
            nn.init.normal_(quiet.weight, std=0.003)

    def listen(self, envelope: Tensor, octaves: Tensor, voiced: Tensor, median: Tensor) -> tuple[Tensor, Timbre]:
        """Unit logits `[batch, frames, UNITS]` and the timbre, from a clip's slices and its median pitch."""
        weight = envelope.logsumexp(-1, keepdim=True).sub(-1).sigmoid() + 1e-4  # pauses say little of a voice
        weight = weight / weight.sum(1, keepdim=True)
        mean = (envelope * weight).sum(1, keepdim=True)
        spread = ((envelope - mean).square() * weight).sum(1).sqrt()
        slices = torch.cat([(envelope - mean) / 3, 3 * (octaves - median)[..., None], voiced[..., None]], -1)
        frames = slices.reshape(len(slices), -1, 2 * _SLICE)
        overall = torch.cat([(mean[:, 0] + 7) / 3, 2 * (median - 7.3)], -1)
        heard = self.listener(
            self.embed_slices(torch.cat([frames, overall[:, None].expand(-1, frames.shape[1], -1)], -1))
        )
        both = torch.cat([heard, frames], -1)
        summary = (self.summarise(both) * (weight[:, ::2] + weight[:, 1::2])).sum(1)
        style = self.style(torch.cat([summary, overall, spread - 2], -1))
        keys, values = (x.unflatten(-1, (2 * HEADS, -1)).transpose(1, 2) for x in (self.keys(heard), self.values(both)))
        gains = self.gain_head(style).unflatten(-1, (len(self.blocks), -1))
        return self.unit_head(heard), Timbre(keys, values, style, gains, mean, median)

    def render(self, codes: Tensor, timbre: Timbre) -> Rendering:
        """Two slices for each of `codes`, `[batch, frames]`."""
        units = codes // LEVELS
        x = self.embed_phone(units // PARTS) + self.embed_unit(units) + self.embed_level(codes % LEVELS)
        x = x + timbre.style[:, None]
        keys, values = timbre.keys.chunk(2, 1), timbre.values.chunk(2, 1)
        for index, block in enumerate(self.blocks):
            if index in (2, 5):
                x = self.lookups[index // 3](x, keys[index // 3], values[index // 3])
            x = block(x, timbre.gains[:, index, None])
        with torch.autocast(x.device.type, enabled=False):
            slices = self.slice_head(self.norm(x.float())).reshape(len(x), -1, _SLICE)
        envelope = timbre.mean_envelope + 3 * slices[..., :BANDS]
        return Rendering(envelope, timbre.median_octave + slices[..., BANDS] / 4, 3 * slices[..., BANDS + 1])
