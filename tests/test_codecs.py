"""Mimi and X-Codec2, and their streaming decoders."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import soxr
from safetensors.numpy import load_file, save_file

from benchmarks.codecs import snr_db, streamed
from dllm_tts.codecs.pretrained import load_codec, reopen_codec
from dllm_tts.codecs.streaming import CrossFading, StreamingDecoder
from dllm_tts.errors import ModelError, SettingError
from tests.tiny_codecs import write_mimi, write_xcodec2


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    root = tmp_path_factory.mktemp("codecs")
    return {"mimi": write_mimi(root / "mimi"), "xcodec2": write_xcodec2(root / "xcodec2")}


def test_real_mimi_streams_what_it_decodes_whole_beyond_its_attention_window(recording):
    mimi = load_codec("mimi")
    codes = mimi.encode(recording[: 3 * 16_000], 16_000)
    assert (codes.shape, mimi.info.vocabulary, mimi.info.frame_rate) == ((38, 8), 2048, 12.5)
    codes = np.tile(codes, (4, 1))
    whole = mimi.decode(codes)
    assert snr_db(whole, streamed(mimi.decoding(), codes, 16)) > 100
    assert snr_db(recording[: 3 * 16_000], soxr.resample(whole, 24_000, 16_000)[: 3 * 16_000]) > 1


@pytest.mark.parametrize(("block_frames", "codebooks"), [(1, 8), (5, 1), (16, 3)])
def test_mimi_streams_exactly_in_blocks_of_any_size(weights, block_frames, codebooks):
    mimi = load_codec("mimi", weights["mimi"], codebooks=codebooks)
    codes = np.random.default_rng(0).integers(mimi.info.vocabulary, size=(33, codebooks))
    assert snr_db(mimi.decode(codes), streamed(mimi.decoding(), codes, block_frames)) > 100


def test_xcodec2_reads_its_vocabulary_from_its_levels_and_encodes_any_rate(weights, recording):
    codec = load_codec("xcodec2", weights["xcodec2"])
    codes = codec.encode(soxr.resample(recording[:32_000], 16_000, 44_100), 44_100)
    assert (codes.shape, codes.dtype, codec.info.vocabulary, codec.info.frame_rate) == ((101, 1), np.int64, 256, 50)


@pytest.mark.parametrize("frames", [1, 9, 32, 33, 200])
def test_xcodec2_streams_close_to_its_whole_decode(weights, frames):
    codec = load_codec("xcodec2", weights["xcodec2"])
    codes = np.random.default_rng(0).integers(codec.info.vocabulary, size=(frames, 1))
    pieces = streamed(codec.decoding(), codes, 32)
    assert len(pieces) == 320 * frames
    assert snr_db(codec.decode(codes), pieces) > (100 if frames <= 32 else 8)


def test_windows_that_disagree_are_joined_without_a_step():
    levels = iter(range(9))
    decoder = StreamingDecoder(CrossFading(lambda codes: np.full(100 * len(codes), next(levels), "f"), 5, 3, 2))
    samples = np.concatenate([decoder.push(range(size), size == 0) for size in (8, 1, 8, 0)])
    assert (len(samples), samples[0], samples[-1]) == (1700, 0, 3)
    assert np.abs(np.diff(samples)).max() < 0.02


def test_a_codec_with_other_weights_is_not_taken_for_the_recorded_one(weights, tmp_path):
    info = load_codec("mimi", weights["mimi"], codebooks=2).info
    assert reopen_codec(replace(info, source=str(shutil.copytree(info.source, tmp_path / "moved")))).info.matches(info)
    with pytest.raises(ModelError, match="no longer holds"):
        reopen_codec(replace(info, source=str(write_mimi(tmp_path / "other", seed=1))))


def test_a_codec_that_cannot_be_had_is_refused_by_cause(weights, tmp_path):
    part = shutil.copytree(weights["mimi"], tmp_path / "part") / "model.safetensors"
    save_file(dict(sorted(load_file(part).items())[1:]), part)
    causes = {part.parent: "lacks the tensor", weights["xcodec2"]: "it is xcodec2", tmp_path / "no": "neither a folder"}
    for source, cause in causes.items():
        with pytest.raises(ModelError, match=cause):
            load_codec("mimi", source)
    for name, codebooks in (("mimi", 9), ("mimi", 0), ("xcodec2", 2)):
        with pytest.raises(SettingError, match=f"not {codebooks}"):
            load_codec(name, weights[name], codebooks=codebooks)
