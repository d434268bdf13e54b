"""The makers' packages, and checkpoints that both they and we load. For the parity tests and the benchmarks."""

import json
import math
import struct

import soundfile
import torch

import dllm_tts.compute.torchaudio  # noqa: F401
from dllm_tts.voices import Voice, examples


def their_chatterbox(folder, device="cpu", dtype=torch.float32):
    from chatterbox.models.t3.llama_configs import LLAMA_CONFIGS
    from chatterbox_flash import ChatterboxFlashTTS
    from chatterbox_flash.engines import torch_sdpa

    from dllm_tts.compute.weights import Weights

    def crop(cache, length):  # theirs passes a positive length, which transformers no longer takes
        if (excess := cache.get_seq_length() - length) > 0:
            cache.crop(-excess)

    torch_sdpa._crop_dynamic_cache = crop
    weights, released = Weights(folder / "t3_flash.safetensors"), LLAMA_CONFIGS["Llama_520M"]
    LLAMA_CONFIGS["Llama_520M"] = released | {
        "num_hidden_layers": sum(name.endswith("q_proj.weight") for name in weights),
        "intermediate_size": weights.shape("tfmr.layers.0.mlp.up_proj.weight")[0],
    }
    try:
        return ChatterboxFlashTTS.from_local(folder, device, dtype=dtype)
    finally:
        LLAMA_CONFIGS["Llama_520M"] = released


def their_omnivoice(folder, device="cpu", dtype=torch.float32):
    from omnivoice import OmniVoice

    return OmniVoice.from_pretrained(str(folder), device_map=device, dtype=dtype)


def write_hollow(path, network):
    """A file with a network's names and shapes, whose zeros take no room on disk."""
    header, end = {}, 0
    for name, x in network.state_dict().items():
        size = math.prod(x.shape) * (4 if x.is_floating_point() else 8)
        header[name] = {"dtype": "F32" if x.is_floating_point() else "I64", "shape": list(x.shape)}
        header[name]["data_offsets"], end = [end, end + size], end + size
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        file.truncate(8 + len(encoded) + end)
    return path


def whole_voice(name):
    """An example as the makers take it, without our choice of a window."""
    example = examples()[name]
    return Voice(*soundfile.read(example.path, dtype="float32"), example.transcript, checked=True)


def their_speaker(folder, device="cpu", dtype=torch.float32):
    """`speaker(example)(text, seed, **options)` gives the codes of each chunk and the samples."""
    flash, chunks = (folder / "t3_flash.safetensors").exists(), []
    model = (their_chatterbox if flash else their_omnivoice)(folder, device, dtype)
    source = "_trim_to_eos" if flash else "_generate_iterative"
    make_codes = getattr(model, source)

    def noted(*arguments):
        codes = make_codes(*arguments)
        chunks.append((codes if flash else codes[0].T).flatten().tolist())
        return codes

    setattr(model, source, noted)

    @torch.inference_mode()
    def speaker(name):
        voice, given = whole_voice(name), {}
        if flash:
            model.prepare_conditionals(examples()[name].path)
        else:
            clip = voice.samples, voice.sample_rate
            given["voice_clone_prompt"] = model.create_voice_clone_prompt(clip, voice.transcript)

        def speak(text, seed, **options):
            chunks.clear()
            torch.manual_seed(seed)
            samples = model.generate(text, **given, **options)
            return list(chunks), samples.numpy() if flash else samples[0]

        return speak

    return speaker
