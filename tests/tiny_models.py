"""Both released models in their own layouts, small and with random weights."""

import json
import string

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from dllm_tts.models.chatterbox_text import TEXT_IDS
from dllm_tts.models.omnivoice.network import OmniVoiceModel
from dllm_tts.models.released import released_shapes
from dllm_tts.models.t3 import CODES, EOS, T3
from dllm_tts.models.voice_encoder import VoiceEncoder
from tests.tiny_omnivoice import write_front
from tests.tiny_s3 import write_s3gen

CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "‘’“”āō" + bytes(range(192, 256)).decode("l1")


def random_tensors(shapes):
    """Large enough that no choice is a near tie."""
    generator = torch.Generator().manual_seed(0)
    tensors = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    for name, x in tensors.items():
        if name.endswith("norm.weight"):
            x.mul_(0.2).add_(1)
        elif "emb" not in name:
            x.mul_((3 if "head" in name else 1) * x.shape[-1] ** -0.5)
    return tensors


def write_t3(path, width=64, layers=2, hidden=96, ends=5.3):
    """It says only real codes and EOS, which is the likelier the larger `ends` is."""
    with torch.device("meta"):
        model = T3(width, layers, hidden)
    tensors = random_tensors(released_shapes(model, "tfmr") | model.unused)
    # One channel is kept large and steady, and acts as the head's bias.
    for name in ("speech_pos_emb.emb.weight", "text_pos_emb.emb.weight"):
        tensors[name][:, 0] = width**0.5
    head = tensors["speech_head.weight"]
    head[:CODES, 0], head[CODES:], tensors["tfmr.norm.weight"][0] = 0, 0, 2 * width**-0.5 * (1 + layers) ** 0.5
    head[CODES:, 0] = -10
    if ends:
        head[EOS, 0] = ends
    save_file(tensors, path)


def write_tokenizer(path, size=TEXT_IDS):
    """Laid out like the released file, with fewer merges."""
    merges = [("t", "h"), ("i", "n"), ("th", "e"), ("a", "n"), ("e", "r"), ("in", "g")]
    tokens = ["[STOP]", "[UNK]", "[SPACE]", *CHARACTERS, *map("".join, merges)]
    tokens += [f"[unused{index}]" for index in range(len(tokens), size)]
    tokens[255:257] = "[START]", "[laughter]"
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens([*tokens[:3], *tokens[255:257]])
    tokenizer.save(str(path))
    return path


def write_chatterbox(folder, full_codec=False, **t3):
    folder.mkdir(parents=True, exist_ok=True)
    write_t3(folder / "t3_flash.safetensors", **t3)
    write_s3gen(folder / "s3gen.safetensors", full_codec)
    write_tokenizer(folder / "tokenizer.json")
    shapes = {name: x.shape for name, x in VoiceEncoder().state_dict().items()}
    save_file(random_tensors(shapes), folder / "ve.safetensors")
    return folder


def omnivoice_config(full_size=False):
    llm = {"model_type": "qwen3", "rms_norm_eps": 1e-6, "rope_parameters": {"rope_theta": 1e6, "rope_type": "default"}}
    names = (
        "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim vocab_size"
    )
    sizes = (1024, 3072, 28, 16, 8, 128, 151_676) if full_size else (48, 64, 2, 4, 2, 16, 1025)
    audio = {"audio_mask_id": 1024, "audio_vocab_size": 1025, "num_audio_codebook": 8}
    return {"model_type": "omnivoice", "llm_config": llm | dict(zip(names.split(), sizes, strict=True)), **audio}


def write_omnivoice(folder, full_size=False):
    write_front(folder, full_size)
    (folder / "config.json").write_text(json.dumps(config := omnivoice_config(full_size)))
    with torch.device("meta"):
        shapes = released_shapes(OmniVoiceModel(config), "llm")
    tensors = random_tensors(shapes)
    save_file(
        tensors | {"codebook_layer_offsets": 1025 * torch.arange(8)}, folder / "model.safetensors", {"format": "pt"}
    )
    return folder
