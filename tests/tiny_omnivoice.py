"""OmniVoice's tokenizer and codec in the released layout, with random weights."""

import json
import math
from pathlib import Path

import torch
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

import dllm_tts.compute.torchaudio  # noqa: F401

VOCABULARY = 512  # no text id reaches this
PROMPT_TOKENS = [
    f"<|{name}|>" for name in "denoise lang_start lang_end instruct_start instruct_end text_start text_end".split()
]
_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_RATIOS = [8, 5, 4, 2, 3]


def write_front(folder, full_size=False):
    folder = Path(folder)
    (folder / "audio_tokenizer").mkdir(parents=True, exist_ok=True)
    _write_tokenizer(folder)
    _write_codec(folder / "audio_tokenizer", full_size)


def _write_tokenizer(folder):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer, tokenizer.decoder = normalizers.NFC(), decoders.ByteLevel()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_QWEN_WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    voices = json.loads((Path(dllm_tts.__file__).parent / "examples/voices.json").read_text())
    # Merges across a tag's brackets show whether it was tokenised alone.
    corpus = [voice["transcript"] for voice in voices.values()] + ["None [sigh]. 你好 [laughter], [R EH1 D]"] * 9
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=VOCABULARY - 9, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(corpus, trainer)
    tokenizer.add_special_tokens(["<|endoftext|>", *PROMPT_TOKENS])
    tokenizer.add_tokens(["<think>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "Qwen2Tokenizer", "extra_special_tokens": PROMPT_TOKENS}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def _write_codec(folder, full_size):
    from transformers import DacFeatureExtractor, HiggsAudioV2TokenizerConfig, HiggsAudioV2TokenizerModel

    acoustic = {"model_type": "dac", "downsampling_ratios": _RATIOS, "upsampling_ratios": _RATIOS}
    acoustic |= {"encoder_hidden_size": 64, "decoder_hidden_size": 1024, "hidden_size": 256}
    semantic = {"model_type": "hubert", "mask_time_prob": 0.0}
    if not full_size:
        acoustic |= {"encoder_hidden_size": 2, "decoder_hidden_size": 64, "hidden_size": 16}
        semantic |= {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        semantic |= {"conv_dim": [8] * 7, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 2}
    config = HiggsAudioV2TokenizerConfig(
        acoustic_model_config=acoustic,
        semantic_model_config=semantic,
        target_bandwidths=[0.5, 1, 1.5, 2],
        codebook_dim=64 if full_size else 8,
    )
    with torch.device("meta"):
        network = HiggsAudioV2TokenizerModel(config).eval()
    generator = torch.Generator().manual_seed(0)
    tensors = {name: _random(name, tensor.shape, generator) for name, tensor in network.state_dict().items()}
    network.load_state_dict(tensors, assign=True)
    with torch.no_grad():
        sound = network.decode(torch.randint(1024, (1, 8, 25), generator=generator)).audio_values
    tensors["acoustic_decoder.conv2.bias"] -= sound.mean()
    for name in ("weight", "bias"):
        tensors[f"acoustic_decoder.conv2.{name}"] *= 0.08 / sound.std()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config.save_pretrained(folder)
    DacFeatureExtractor(sampling_rate=24_000, hop_length=960).save_pretrained(folder)


def _random(name, shape, generator):
    """Scaled so that a signal neither dies nor explodes on its way through."""
    noise = torch.randn(shape, generator=generator)
    if name.endswith(("alpha", "norm.weight", "original0")):
        return 1 + 0.1 * noise
    if len(shape) == 1:
        return 0.02 * noise
    if ".codebook." in name:
        return 0.3 * noise
    inputs = 2 * shape[0] if "conv_t" in name else math.prod(shape[1:])
    return noise * (0.3 if "res_unit" in name else 1) / math.sqrt(inputs)
