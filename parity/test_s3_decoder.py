"""Our flow and vocoder against the makers' S3Gen, at full size, with the same random weights and the same noise."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import dllm_tts.compute.torchaudio  # noqa: F401
from dllm_tts.codecs.s3.checkpoint import Sizes
from dllm_tts.codecs.s3.codec import S3Codec
from dllm_tts.codecs.s3.decoder import released_shapes
from dllm_tts.codecs.s3.reference import Reference, ReferenceEncoder
from dllm_tts.codecs.streaming import StreamingDecoder
from dllm_tts.compute.weights import Weights
from tests.tiny_s3 import imitate_gpu, random_tensors

# isort: split
from chatterbox.models.s3gen import S3Gen
from chatterbox.models.s3gen.hifigan import Uniform


def shapes(network):
    return {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}


@pytest.fixture(scope="module")
def theirs():
    model = S3Gen(meanflow=True).eval()
    model.load_state_dict(random_tensors(shapes(model)), assign=True)
    return model


@pytest.fixture(scope="module")
def path(theirs, tmp_path_factory):
    """Without the two tensors that the makers allow a checkpoint to lack."""
    path = tmp_path_factory.mktemp("s3") / "s3gen.safetensors"
    save_file({name: x for name, x in theirs.state_dict().items() if name not in S3Gen.ignore_state_dict_missing}, path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def ours(path):
    return S3Codec(path, "cpu")


def random_request(prompt_tokens, tokens):
    generator = torch.Generator().manual_seed(tokens)
    prompt, codes = torch.randint(6561, (prompt_tokens + tokens,), generator=generator).split([prompt_tokens, tokens])
    mel = 2 * torch.randn(2 * prompt_tokens, 80, generator=generator) - 5
    return Reference(prompt, mel, torch.randn(192, generator=generator)), codes


def their_inference(theirs, reference, codes, decoding, monkeypatch):
    """Their mel and waveform, with `decoding`'s noise in place of each of their draws."""
    noise = decoding.flow_noise.first(len(reference.mel) + 2 * len(codes)).T[None]
    source = decoding.source_noise.first(2 * len(codes)).flatten()
    # They draw for each harmonic, but only the component along the mixing weights is heard.
    direction = torch.nn.functional.normalize(theirs.mel2wav.m_source.l_linear.weight.detach()).T
    others = torch.randn(9, len(source), generator=torch.Generator().manual_seed(0))
    harmonics = others + direction * (source - direction.T @ others)
    draws, mels = iter([noise.clone(), harmonics[None], torch.zeros(1)]), []
    given = {
        "prompt_token": reference.tokens[None],
        "prompt_token_len": torch.tensor([len(reference.tokens)]),
        "prompt_feat": reference.mel[None],
        "prompt_feat_len": None,
        "embedding": reference.speaker[None],
    }
    with monkeypatch.context() as patch, theirs.mel2wav.conv_pre.register_forward_pre_hook(lambda _, x: mels.extend(x)):
        patch.setattr(torch, "randn", lambda *_, **__: noise[..., len(reference.mel) :])
        patch.setattr(torch, "randn_like", lambda _: next(draws))
        patch.setattr(Uniform, "sample", lambda *_, **__: decoding.offsets.view(1, 9, 1).clone())
        samples, _ = theirs.inference(codes[None], ref_dict=given)
    return mels[0][0].T, samples[0].numpy()


def test_the_loader_expects_exactly_the_tensors_that_they_save(theirs, path):
    with torch.device("meta"):
        encoder = ReferenceEncoder()
    assert Sizes.of(Weights(path)) == Sizes()
    assert released_shapes(Sizes()) | shapes(encoder) == shapes(theirs)


@pytest.mark.parametrize(
    ("prompt_tokens", "tokens", "like_a_gpu"), [(25, 1, False), (40, 16, False), (140, 151, False), (31, 42, True)]
)
def test_mel_and_waveform(theirs, ours, prompt_tokens, tokens, like_a_gpu, monkeypatch):
    if like_a_gpu:
        imitate_gpu(monkeypatch)
    reference, codes = random_request(prompt_tokens, tokens)
    decoding = ours.decoding(reference, np.random.default_rng(0))
    samples = StreamingDecoder(decoding).push(codes.tolist(), last=True)
    mel, expected = their_inference(theirs, reference, codes, decoding, monkeypatch)
    torch.testing.assert_close(decoding.mel, mel, atol=5e-5, rtol=0)
    assert expected.std() > 0.005 and np.abs(expected).max() < 0.99
    # Their phase is rounded to float32 before it is wrapped, so it gets coarser as the sound gets longer.
    np.testing.assert_allclose(samples, expected, atol=2e-5 + 1e-6 * tokens, rtol=0)
