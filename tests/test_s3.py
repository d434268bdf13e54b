from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch
from safetensors.torch import load_file, save_file

import dllm_tts
from dllm_tts.codecs.s3.codec import S3Codec
from dllm_tts.codecs.s3.excitation import starting_cycles
from dllm_tts.codecs.streaming import StreamingDecoder
from dllm_tts.errors import ModelError
from tests.tiny_s3 import imitate_gpu, write_s3gen

CODES = np.random.default_rng(0).integers(6561, size=150).tolist()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("s3") / "s3gen.safetensors"
    write_s3gen(path)
    return path


@pytest.fixture(scope="module")
def codec(path):
    return S3Codec(path, "cpu")


@pytest.fixture(scope="module")
def reference(codec):
    samples, rate = soundfile.read(min(Path(dllm_tts.__file__).parent.glob("examples/*.flac")), dtype="float32")
    return codec.encoder.encode(soxr.resample(samples, rate, codec.sample_rate)[:40_000])


def start(codec, reference, seed=0, speed=1.0, growth=None):
    decoding = codec.decoding(reference, np.random.default_rng(seed), speed)
    decoding.growth = growth or decoding.growth
    return decoding


def stream(decoding, codes, block=16):
    decoder = StreamingDecoder(decoding)
    return [*(decoder.push(codes[i : i + block], False) for i in range(0, len(codes), block)), decoder.push([], True)]


@pytest.mark.parametrize("count", [0, 1, 3, 4, 16, 17, 90])
@pytest.mark.parametrize("speed", [0.25, 1.0, 1.3, 4.0])
def test_length_follows_tokens_and_speed(codec, reference, count, speed):
    samples = np.concatenate(stream(start(codec, reference, speed=speed), CODES[:count]))
    assert samples.dtype == np.float32 and np.isfinite(samples).all()
    assert len(samples) == 480 * max(round(2 * count / speed), min(count, 1))


def test_sound_is_audible_and_set_by_the_seed_alone(codec, reference):
    state = torch.get_rng_state()
    first, again, other = (np.concatenate(stream(start(codec, reference, seed), CODES[:40])) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.allclose(first, other, atol=1e-3)
    assert first.std() > 0.01 and np.abs(first).max() < 0.9
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("growth", "blocks"), [(None, [1, 5, 11]), (2, [1, 2, 4, 8, 11])])
def test_sound_starts_after_one_block_and_pieces_grow(codec, reference, growth, blocks):
    pieces = stream(start(codec, reference, growth=growth), CODES)
    assert [number for number, piece in enumerate(pieces, 1) if len(piece)] == blocks


@pytest.mark.parametrize("speed", [0.6, 1.0, 2.0])
def test_pieces_join_into_one_unbroken_waveform(codec, reference, speed):
    decoding = start(codec, reference, speed=speed, growth=2)
    samples = np.concatenate(stream(decoding, CODES))
    mel, pitch_hz, noise = decoding.mel, decoding.pitch_hz, decoding.source_noise.rows
    with torch.inference_mode():
        whole = codec.decoder.vocoder(mel, pitch_hz, starting_cycles(pitch_hz), torch.tensor(noise), decoding.offsets)
    assert pitch_hz.median() > 10
    np.testing.assert_allclose(samples[960:], whole[960:], atol=2e-6)


@pytest.mark.parametrize("speed", [0.7, 1.0])
def test_drafts_line_up_so_only_attention_separates_streamed_from_whole(codec, reference, monkeypatch, speed):
    def local_flow(tokens, known, speaker, noise):
        return noise + tokens.repeat_interleave(2)[:, None] / 6561

    monkeypatch.setattr(codec.decoder.graphed_flow, "function", local_flow)
    streamed = np.concatenate(stream(start(codec, reference, speed=speed, growth=2), CODES[:70]))
    whole = StreamingDecoder(start(codec, reference, speed=speed)).push(CODES[:70], True)
    np.testing.assert_allclose(streamed, whole, atol=2e-3)


def test_a_sentence_that_ends_on_a_run_does_not_repeat_it(codec, reference, monkeypatch):
    runs, flow = [], codec.decoder.flow
    monkeypatch.setattr(codec.decoder.graphed_flow, "function", lambda *inputs: runs.append(1) or flow(*inputs))
    stream(start(codec, reference), CODES[:16])
    assert len(runs) == 1


@pytest.mark.parametrize("count", [1, 20, 45, 150])
def test_padding_changes_nothing(path, codec, reference, count, monkeypatch):
    plain = start(codec, reference, growth=2)
    expected = np.concatenate(stream(plain, CODES[:count]))
    captured = imitate_gpu(monkeypatch)
    padded = start(S3Codec(path, "cpu"), reference, growth=2)
    samples = np.concatenate(stream(padded, CODES[:count]))
    assert captured
    torch.testing.assert_close(padded.mel, plain.mel, atol=1e-4, rtol=0)
    np.testing.assert_allclose(samples, expected, atol=2e-3)


def test_warming_leaves_nothing_to_capture(path, reference, monkeypatch):
    captured = imitate_gpu(monkeypatch)
    codec = S3Codec(path, "cpu")
    codec.warm(reference)
    warmed = len(captured)
    for count in 5, 37, 150:
        stream(start(codec, reference, growth=2), CODES[:count])
    assert len(captured) == warmed > 0


def test_graphed_functions_never_read_a_value(path):
    decoder = S3Codec(path, "meta").decoder
    mel, frames = torch.empty(64, 80, device="meta"), torch.empty(64, device="meta")
    tokens, speaker = frames[:32].long(), mel.new_empty(192)
    assert decoder.flow(tokens, mel, speaker, mel, tokens.bool()).shape == mel.shape
    assert decoder.vocoder(mel, frames, frames, mel.new_empty(64, 480), frames[:9]).shape == (64 * 480,)


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("flow.decoder.estimator.time_embed_mixer.weight", None),
        ("flow.encoder.after_norm.weight", None),
        ("tokenizer.encoder.conv2.bias", None),
        ("mel2wav.surplus", torch.zeros(1)),
        ("mel2wav.ups.1.bias", torch.zeros(3)),
    ],
)
def test_a_wrong_tensor_is_refused_by_name(path, tmp_path, name, tensor):
    tensors = load_file(path) | {name: tensor}
    save_file({key: x for key, x in tensors.items() if x is not None}, tmp_path / "wrong.safetensors")
    with pytest.raises(ModelError, match=name):
        S3Codec(tmp_path / "wrong.safetensors", "cpu")


def test_a_frame_may_be_a_row_of_codes():
    class Echo:
        context_frames, lookahead_frames = 2, 1

        def decode(self, codes, keep):
            return codes[keep].ravel()

    rows = np.arange(56).reshape(7, 8)
    assert np.concatenate(stream(Echo(), rows.tolist(), block=3)).tolist() == list(range(56))
