"""What we take from a reference clip, against the makers' `prepare_conditionals` with the same random weights."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

import librosa
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import dllm_tts.compute.torchaudio
from dllm_tts.codecs.s3.reference import TINY, ReferenceEncoder
from dllm_tts.compute.packing import pack
from dllm_tts.compute.weights import Weights
from dllm_tts.errors import ModelError
from dllm_tts.models.voice_encoder import VoiceEncoder

# isort: split
from chatterbox.models.s3gen.s3gen import S3Token2Mel
from chatterbox.models.s3gen.utils.mel import mel_spectrogram
from chatterbox.models.s3gen.xvector import CAMPPlus
from chatterbox.models.s3tokenizer import S3Tokenizer
from chatterbox.models.voice_encoder import VoiceEncoder as TheirVoiceEncoder

EXAMPLES = Path(dllm_tts.__file__).parent / "examples"
OPTIONAL = ("tokenizer._mel_filters", "tokenizer.window")
# In samples at 24 kHz: whole tokens, a sample short of them, an odd count of mel frames, and more than ten seconds.
LENGTHS = [36_480, 47_999, 48_500, 100_001, 144_000, 300_000]


@cache
def speech():
    return np.concatenate([librosa.load(path, sr=24_000)[0] for path in sorted(EXAMPLES.glob("*.flac"))])


def clip(length):
    """Each length starts somewhere else, so that several speakers are heard."""
    return speech()[2 * length : 3 * length]


def at_16k(samples):
    return librosa.resample(samples, orig_sr=24_000, target_sr=16_000)


def shapes(network):
    return {name: tensor.shape for name, tensor in network.state_dict().items()}


@torch.no_grad()
def randomise(network):
    for name, tensor in network.named_parameters():
        if tensor.dim() > 1:
            tensor.normal_(0, 1.3 * tensor[0].numel() ** -0.5)
        else:
            tensor.normal_(name.endswith("weight"), 0.2)
    for name, tensor in network.named_buffers():
        if "running" in name:
            tensor.uniform_(0.6, 1.4).sub_(int(name.endswith("mean")))
    return network.eval()


def load(path):
    weights = Weights(path)
    with torch.device("meta"):
        encoder = ReferenceEncoder(weights)
    weights.expect(shapes(encoder), OPTIONAL)
    encoder.load_state_dict(weights, strict=False, assign=True)
    return encoder.to("cpu")


@pytest.fixture(scope="module")
def theirs():
    torch.manual_seed(0)
    network = randomise(nn.ModuleDict({"tokenizer": S3Tokenizer(), "speaker_encoder": CAMPPlus()}))
    network.tokenizer.quantizer._codebook.project_down.weight.data /= 4  # so that all three levels are used
    return network


@pytest.fixture(scope="module")
def ours(theirs, tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "s3gen.safetensors"
    save_file({name: tensor for name, tensor in theirs.state_dict().items() if name not in OPTIONAL}, path)
    encoder = load(path)
    path.unlink()
    pack(encoder)
    return encoder


@pytest.fixture(scope="module")
def voice_encoders(tmp_path_factory):
    torch.manual_seed(0)
    network = randomise(TheirVoiceEncoder())
    network.lstm.weight_ih_l0.data *= 10  # the features are powers, most of them small
    for layer in range(3):
        network.lstm.get_parameter(f"bias_hh_l{layer}").data[256:512] += 3  # or it forgets all but the last few frames
    path = tmp_path_factory.mktemp("voice") / "ve.safetensors"
    save_file(network.state_dict(), path)
    return VoiceEncoder.load(path, "cpu"), network


def test_names_and_shapes_are_the_released_ones(theirs):
    with torch.device("meta"):
        encoder = ReferenceEncoder()
    assert shapes(encoder) == shapes(theirs)
    assert shapes(VoiceEncoder()) == shapes(TheirVoiceEncoder())
    for name in OPTIONAL:
        torch.testing.assert_close(encoder.get_buffer(name), theirs.get_buffer(name))


@pytest.mark.parametrize("length", LENGTHS)
def test_reference(ours, theirs, length):
    s3gen = SimpleNamespace(**theirs, mel_extractor=mel_spectrogram, device="cpu", dtype=torch.float32)
    with torch.inference_mode():
        expected = S3Token2Mel.embed_ref(s3gen, clip(length)[:240_000], 24_000)
    reference = ours.encode(clip(length))
    frames = len(reference.tokens)
    assert len(reference.tokens.unique()) > frames / 3
    torch.testing.assert_close(reference.tokens, expected["prompt_token"][0])
    # The makers keep an odd mel frame that has no token, and their speech then lacks its first 20 ms.
    assert expected["prompt_feat"].shape[1] - 2 * frames == min(length, 240_000) // 480 % 2
    torch.testing.assert_close(reference.mel, expected["prompt_feat"][0, : 2 * frames], atol=1e-4, rtol=0)
    torch.testing.assert_close(reference.speaker, expected["embedding"][0], atol=1e-4, rtol=1e-4)
    assert (reference.speaker - ours.speaker_encoder(torch.from_numpy(at_16k(clip(30_000))))).abs().max() > 0.01


@pytest.mark.parametrize("length", LENGTHS)
def test_prompt_tokens(ours, theirs, length):
    samples = at_16k(clip(length))[:96_000]
    torch.testing.assert_close(ours.tokenize(samples), theirs.tokenizer([samples], max_len=150)[0][0])


@pytest.mark.parametrize("silence", [0, 9_000])
@pytest.mark.parametrize("length", [20_000, *LENGTHS])
def test_voice_embedding(voice_encoders, length, silence):
    encoder, expected = voice_encoders
    samples = np.pad(at_16k(clip(length)), silence)
    embedding = encoder.embed(samples)
    np.testing.assert_allclose(embedding, expected.embeds_from_wavs([samples], 16_000)[0], atol=1e-5)
    assert (embedding - encoder.embed(samples[: len(samples) // 2])).abs().max() > 1e-3


@pytest.mark.parametrize("frames", [159, 160, 161, 204, 205, 237, 281, 282])
def test_a_partial_window_counts_from_the_same_length(voice_encoders, frames):
    encoder, expected = voice_encoders
    samples = np.random.default_rng(frames).normal(0, 0.1, 160 * frames - 1).astype(np.float32)
    np.testing.assert_allclose(encoder.embed(samples), expected.embeds_from_wavs([samples], 16_000)[0], atol=1e-4)


def test_a_small_checkpoint_sets_the_size(tmp_path):
    small = randomise(ReferenceEncoder(size=TINY))
    save_file(small.state_dict(), tmp_path / "s3gen.safetensors")
    loaded = load(tmp_path / "s3gen.safetensors")
    torch.testing.assert_close(vars(loaded.encode(clip(48_000))), vars(small.encode(clip(48_000))))
    with pytest.raises(ModelError, match="lacks the tensor"):
        VoiceEncoder.load(tmp_path / "s3gen.safetensors", "cpu")
