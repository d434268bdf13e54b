"""OmniVoice's language model: Qwen3 without its causal mask, over eight codebooks."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dllm_tts.compute.weights import Shapes, Weights
from dllm_tts.errors import ModelError
from dllm_tts.models.backbone import Backbone, BackboneConfig
from dllm_tts.models.released import fill


class OmniVoiceModel(nn.Module):
    """A cell's index is `frame * codebooks + codebook`."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        llm = config["llm_config"]
        width, heads = llm["hidden_size"], llm["num_attention_heads"]
        shape = width, llm["num_hidden_layers"], heads, llm["intermediate_size"]
        numbers = llm["rope_parameters"]["rope_theta"], llm["rms_norm_eps"], llm["head_dim"]
        self.backbone = Backbone(BackboneConfig(*shape, *numbers, groups=heads // llm["num_key_value_heads"]))
        self.codebooks, self.vocabulary = config["num_audio_codebook"], config["audio_vocab_size"]
        self.mask_id: int = config["audio_mask_id"]
        self.llm = nn.ModuleDict({"embed_tokens": nn.Embedding(llm["vocab_size"], width)})
        self.audio_embeddings = nn.Embedding(self.codebooks * self.vocabulary, width)
        self.audio_heads = nn.Linear(width, self.codebooks * self.vocabulary, bias=False)

    @classmethod
    def load(cls, folder: Path, device: torch.device, dtype: torch.dtype) -> "OmniVoiceModel":
        try:
            with torch.device("meta"):
                model = cls(json.loads((folder / "config.json").read_bytes()))
        except (OSError, ValueError, LookupError, TypeError, ArithmeticError, RuntimeError) as error:
            raise ModelError(f"{folder / 'config.json'} is not a whole OmniVoice configuration ({error}).") from error
        fill(model, Weights(folder / "model.safetensors"), "llm", model.unused, device, dtype)
        return model

    @property
    def unused(self) -> Shapes:
        return {"codebook_layer_offsets": (self.codebooks,)}

    @torch.inference_mode()
    def prompt(self, text_ids: list[int], reference: np.ndarray | None) -> Tensor:
        """`[tokens, width]` for the text and then the reference's frames."""
        device = self.audio_embeddings.weight.device
        text = self.llm["embed_tokens"](torch.tensor(text_ids, device=device))
        return text if reference is None else torch.cat([text, self.embed(torch.tensor(reference, device=device))])

    def embed(self, cells: Tensor) -> Tensor:
        """`[frames, width]`: a frame is the sum of its codes."""
        offsets = torch.arange(0, self.codebooks * self.vocabulary, self.vocabulary, device=cells.device)
        return self.audio_embeddings(cells.reshape(-1, self.codebooks) + offsets).sum(1)

    def head(self, hidden: Tensor) -> Tensor:
        """`[cells, vocabulary]` for `[frames, width]`."""
        return self.audio_heads(hidden).view(-1, self.vocabulary)
