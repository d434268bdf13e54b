"""The plain way to train the paper's model: transformers' Qwen2, a dense mask, and logits at every position."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dllm_tts.compute.quiet import quiet
from dllm_tts.compute.torchaudio import torchaudio  # noqa: F401  (transformers imports it)
from dllm_tts.diffusion.staircase import Slots, staircase
from dllm_tts.models.trained import TrainedModel
from dllm_tts.training.objective import Example

QWEN2_SMALL = {  # Qwen2-0.5B
    "vocab_size": 151_936,
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_hidden_layers": 24,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6},
    "tie_word_embeddings": True,
}
_PADDING = 10**6


def write_qwen(folder: Path, kind: str = "qwen2", **changes: object) -> Path:
    """A base model with random weights, biases and norms, whose tokenizer has a token for each byte."""
    from transformers import AutoConfig, AutoModelForCausalLM

    with torch.random.fork_rng(devices=[]), torch.no_grad(), quiet():
        torch.manual_seed(0)
        network = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(kind, **QWEN2_SMALL | changes), dtype="bfloat16"
        )
        for weight in network.parameters():
            if weight.ndim == 1:
                weight += 0.1 * torch.randn_like(weight)
        network.save_pretrained(folder)
    tokenizer = Tokenizer(models.BPE({x: n for n, x in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def read_qwen(folder: Path) -> nn.Module:
    from transformers import AutoModelForCausalLM

    with quiet():
        return AutoModelForCausalLM.from_pretrained(folder, dtype="float32")


class Plain(nn.Module):
    """It has the tables and the head of `ours`, which must have started from the same `base`."""

    def __init__(self, base: Path, ours: TrainedModel) -> None:
        super().__init__()
        self.qwen, self.ends = read_qwen(base).model, ours
        del self.qwen.embed_tokens, self.ends.backbone

    def forward(self, batch: Sequence[Tensor]) -> dict[str, Tensor]:
        ids, positions, blocks, targets, weights, noised = batch
        slots = Slots(torch.ones_like(blocks).cumsum(1), blocks, noised)
        x = self.ends.embed(ids).view(*blocks.shape, -1)
        mask = staircase(slots, slots)[:, None]
        hidden = self.qwen(inputs_embeds=x, position_ids=positions[..., 0], attention_mask=mask, use_cache=False)[0]
        losses = F.cross_entropy(self.ends.heads[0](hidden).flatten(0, 1).float(), targets.flatten(), reduction="none")
        return {"codes": (losses * weights.flatten()).sum()}


def padded(examples: Sequence[Example]) -> list[Tensor]:
    rows = [(*example[:5], np.arange(len(example.ids)) >= example.clean) for example in examples]
    columns = zip(zip(*rows, strict=True), (0, 0, _PADDING, 0, 0, 0), strict=True)
    return [pad_sequence([torch.from_numpy(row) for row in column], True, fill) for column, fill in columns]
