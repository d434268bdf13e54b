"""Mimi and X-Codec2 with their true rates and strides, but small and with random weights."""

import torch

from dllm_tts.compute.quiet import quiet
from dllm_tts.compute.torchaudio import torchaudio  # noqa: F401


def write_mimi(folder, seed=0):
    """Eight codebooks of 64 codes."""
    from transformers import MimiConfig, MimiModel

    sizes = {"hidden_size": 32, "intermediate_size": 32, "upsample_groups": 32, "num_filters": 2, "sliding_window": 20}
    heads = {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    books = {"codebook_size": 64, "codebook_dim": 8, "vector_quantization_hidden_dimension": 8, "num_quantizers": 8}
    with torch.random.fork_rng(), quiet():
        torch.manual_seed(seed)
        network = MimiModel(MimiConfig(**sizes, **heads, **books, layer_scale_initial_scale=10.0))
        for name, buffer in network.named_buffers():
            if name.endswith("embed_sum"):
                buffer.normal_()
        network.save_pretrained(folder)
    return folder


def write_xcodec2(folder, seed=0):
    """One codebook of 256 codes."""
    from transformers import Xcodec2Config, Xcodec2Model

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = Xcodec2Config(
        **sizes | {"hidden_size": 64},
        num_key_value_heads=2,
        head_dim=16,
        encoder_hidden_size=2,
        quantization_dim=96,
        quantization_levels=[4] * 4,
        initializer_range=0.1,
        semantic_model_config={"model_type": "wav2vec2-bert", "output_hidden_size": 32, **sizes},
    )
    with torch.random.fork_rng(), quiet():
        torch.manual_seed(seed)
        Xcodec2Model(config).save_pretrained(folder)
    return folder
