"""T3, Chatterbox-Flash's language model. Attributes have the names of the released tensors."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dllm_tts.compute.weights import Shapes, Weights
from dllm_tts.models.backbone import Backbone, BackboneConfig
from dllm_tts.models.released import fill

CODES, START, EOS, MASK = 6561, 6561, 6562, 8194
_TEXT_IDS, _TEXT_POSITIONS, _SPEECH_POSITIONS = 704, 2050, 4100
_SPEAKER_WIDTH, _QUERIES, _PERCEIVER_HEADS, _HEAD_WIDTH = 256, 32, 4, 64


def most_frames(text_ids: int) -> int:
    return max(300, 6 * text_ids)


class Layout:
    """Positions simply count on from the prompt."""

    def __init__(self, prompt_tokens: int, most_frames: int) -> None:
        self.positions = np.arange(prompt_tokens)[:, None]
        self.most_frames = most_frames
        self.read_first = prompt_tokens - 1  # the unguided row has only the start token
        self._length = prompt_tokens

    def next_positions(self, frames: int) -> np.ndarray:
        return self._length + np.arange(frames)[:, None]

    def commit(self, codes: np.ndarray) -> None:
        self._length += len(codes)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.to_q, self.to_k, self.to_v, self.proj_out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        context = self.norm(context)
        parts = self.to_q(self.norm(x)), self.to_k(context), self.to_v(context)
        query, key, value = (part.unflatten(-1, (_PERCEIVER_HEADS, -1)).transpose(1, 2) for part in parts)
        return x + self.proj_out(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


class Perceiver(nn.Module):
    """Sums up any number of tokens in a fixed few."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pre_attention_query = nn.Parameter(torch.zeros(1, _QUERIES, width))
        self.attn = Attention(width)

    def forward(self, tokens: Tensor) -> Tensor:
        summary = self.attn(self.pre_attention_query, tokens[None])
        return self.attn(summary, summary)[0]


class T3(nn.Module):
    mask_id = MASK
    causal_blocks, shifted = False, True

    def __init__(self, width: int = 1024, layers: int = 30, hidden: int = 4096) -> None:
        super().__init__()
        heads = width // _HEAD_WIDTH
        self.backbone = Backbone(
            BackboneConfig(width, layers, heads, hidden, 5e5, 1e-5, qk_norm=False, llama3_rope=True)
        )
        self.text_emb, self.speech_emb = nn.Embedding(_TEXT_IDS, width), nn.Embedding(MASK + 1, width)
        self.text_pos_emb = nn.ModuleDict({"emb": nn.Embedding(_TEXT_POSITIONS, width)})
        self.speech_pos_emb = nn.ModuleDict({"emb": nn.Embedding(_SPEECH_POSITIONS, width)})
        self.speech_head = nn.Linear(width, MASK, bias=False)
        self.cond_enc = nn.ModuleDict(
            {
                "spkr_enc": nn.Linear(_SPEAKER_WIDTH, width),
                "perceiver": Perceiver(width),
                "emotion_adv_fc": nn.Linear(1, width, bias=False),
            }
        )

    @classmethod
    def load(cls, path: Path, device: torch.device, dtype: torch.dtype) -> "T3":
        """The release has no configuration file, so the size is read from the tensors."""
        weights = Weights(path)
        layers = {name.split(".")[2] for name in weights if name.startswith("tfmr.layers.")}
        gate = weights.shape("tfmr.layers.0.mlp.gate_proj.weight")
        with torch.device("meta"):
            model = cls(max(_HEAD_WIDTH, weights.shape("tfmr.norm.weight")[0]), len(layers), gate[0])
        fill(model, weights, "tfmr", model.unused, device, dtype)
        return model

    @property
    def unused(self) -> Shapes:
        width = self.backbone.config.width
        return {"tfmr.embed_tokens.weight": (8, width), "text_head.weight": (_TEXT_IDS, width)}

    @torch.inference_mode()
    def voice(self, speaker: Tensor, codes: Tensor) -> Tensor:
        """The vectors that stand for a voice, from its embedding and the codes of its first seconds."""
        projected = self.cond_enc["spkr_enc"](speaker.to(self.speech_emb.weight.dtype)[None])
        return torch.cat([projected, self.cond_enc["perceiver"](self.embed(codes))])

    @torch.inference_mode()
    def prompt(self, voice: Tensor, expressiveness: float, text_ids: list[int]) -> Tensor:
        """`[tokens, width]`: the voice, the expressiveness, the text and the start token."""
        ids = torch.tensor([*text_ids, START], device=voice.device)
        text = self.text_emb(ids[:-1]) + self.text_pos_emb["emb"](torch.arange(len(text_ids), device=ids.device))
        feeling = self.cond_enc["emotion_adv_fc"](voice.new_full((1, 1), expressiveness))
        return torch.cat([voice, feeling, text, self.embed(ids[-1:])])

    def embed(self, codes: Tensor) -> Tensor:
        """The learned positions start again with every call, as they do with every block."""
        return self.speech_emb(codes) + self.speech_pos_emb["emb"](torch.arange(len(codes), device=codes.device))

    def head(self, hidden: Tensor) -> Tensor:
        return self.speech_head(hidden).float()
