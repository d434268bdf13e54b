"""A small random S3Gen in the released layout."""

import math

import torch
from safetensors.torch import save_file

from dllm_tts.codecs.s3.checkpoint import Sizes
from dllm_tts.codecs.s3.decoder import released_shapes
from dllm_tts.codecs.s3.reference import TINY, ReferenceEncoder

SIZES = Sizes(
    encoder_width=16,
    encoder_heads=2,
    encoder_hidden=16,
    token_layers=1,
    mel_layers=1,
    estimator_width=16,
    attention_width=64,
    middle_stages=1,
    stage_layers=1,
    vocoder_width=32,
    pitch_width=16,
)


def write_s3gen(path, full_size=False):
    with torch.device("meta"):
        slots = (ReferenceEncoder() if full_size else ReferenceEncoder(size=TINY)).state_dict()
    del slots["tokenizer._mel_filters"], slots["tokenizer.window"]  # constants, which the makers would load
    save_file(
        random_tensors(released_shapes(Sizes() if full_size else SIZES) | {name: x.shape for name, x in slots.items()}),
        path,
    )


def imitate_gpu(monkeypatch):
    """Takes the GPU's path on the CPU. Returns a list that gains an entry for each graph that would be captured."""
    captured = []
    monkeypatch.setattr("dllm_tts.compute.graphs._DEVICE_TYPE", "cpu")
    monkeypatch.setattr("dllm_tts.compute.graphs._capture", lambda function, _: captured.append(function) or function)
    monkeypatch.setattr("dllm_tts.codecs.s3.layers.packs", lambda x: False)
    return captured


def random_tensors(shapes):
    """Scaled so that signals neither die out nor saturate, and the pitch is that of a voice."""
    generator = torch.Generator().manual_seed(0)
    tensors = {name: _scaled(name, torch.randn(shape, generator=generator)) for name, shape in sorted(shapes.items())}
    tensors["mel2wav.f0_predictor.classifier.weight"] *= 300
    tensors["mel2wav.m_source.l_linear.weight"] *= 5
    tensors["mel2wav.conv_post.bias"][:9] -= 2
    return tensors


def _scaled(name, noise):
    if name.endswith("num_batches_tracked"):
        return torch.tensor(0)
    if name.endswith("original0"):
        return (0.2 * noise).exp() * (0.3 if "resblocks" in name else 0.8)
    if noise.ndim > 1:
        return noise / math.sqrt(noise[0].numel())
    return (0.2 * noise).exp() if name.endswith(("weight", "alpha", "running_var")) else 0.1 * noise
