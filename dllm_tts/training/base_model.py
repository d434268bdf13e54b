"""Starts a model from a pretrained Qwen2 or Qwen3: its backbone, its text embeddings and its tokenizer."""

import json
import os
import re
from pathlib import Path

import torch

from dllm_tts.compute.weights import Weights
from dllm_tts.errors import ModelError
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.released import file_parts
from dllm_tts.models.trained import MARKS, TrainedModel

_FILES = "config.json", "tokenizer.json", "model.safetensors"


class Base:
    def __init__(self, source: str) -> None:
        self.folder = _folder(source)
        try:
            stated = json.loads((self.folder / "config.json").read_bytes())
            rope = stated.get("rope_parameters") or stated.get("rope_scaling") or {}
            if stated["model_type"] not in ("qwen2", "qwen3") or rope.get("rope_type", rope.get("type")) not in (
                None,
                "default",
            ):
                raise ValueError(f"it is {stated['model_type']}" + ", with scaled positions" * bool(rope))
            heads, third = stated["num_attention_heads"], stated["model_type"] == "qwen3"
            self.text_ids: int = stated["vocab_size"]
            self.backbone = BackboneConfig(
                width=stated["hidden_size"],
                layers=stated["num_hidden_layers"],
                heads=heads,
                hidden=stated["intermediate_size"],
                rope_base=(stated | rope)["rope_theta"],
                norm_eps=stated["rms_norm_eps"],
                head_width=stated.get("head_dim") or 0,
                groups=heads // stated["num_key_value_heads"],
                qk_norm=third,
                qkv_bias=not third,
            )
        except (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            raise ModelError(f"The base “{source}” is not a Qwen2 or Qwen3 model ({error}).") from error

    @torch.no_grad()
    def fill(self, model: TrainedModel) -> None:
        """The tables that the base lacks get the spread of its own."""
        weights, named = Weights(self.folder / "model.safetensors"), dict(model.backbone.named_parameters("backbone"))
        parts = {name: found for name, found in file_parts(model, "model").items() if name in named}
        table = {"model.embed_tokens.weight": (self.text_ids, self.backbone.width)}
        shapes = dict(part for found in parts.values() for part in found) | table
        weights.expect(shapes | {"lm_head.weight": (self.text_ids, self.backbone.width)}, optional=["lm_head.weight"])
        for name, weight in named.items():
            weight.copy_(torch.cat([weights[part] for part, _ in parts[name]]).view(weight.shape))
        text = model.text_embedding.weight
        spread = text[MARKS:].copy_(weights["model.embed_tokens.weight"]).std().item()
        text[:MARKS].normal_(std=spread)
        model.code_embedding.weight.normal_(std=spread / model.codebooks**0.5)


def _folder(source: str) -> Path:
    from dllm_tts import hub

    if os.path.isdir(folder := os.path.expanduser(source)):
        return Path(folder)
    try:
        if re.fullmatch(hub.ID, source):
            return hub.pinned(source, "main", _FILES, None)
        raise ModelError(source)
    except ModelError as error:
        raise ModelError(
            f"The base “{source}” is not a folder, and the Hub did not supply it as one model.safetensors; "
            "--set base=FOLDER names a copy, and --set base= starts from random weights."
        ) from error
