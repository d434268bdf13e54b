"""Prepared data, as training reads it."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from dllm_tts.codecs.pretrained import CodecInfo
from dllm_tts.errors import FormatError
from dllm_tts.training.shards import FORMAT, INDEX, Clip, Data, shard_path, write_index, write_shard
from dllm_tts.training.shuffling import shuffled

CODEC = CodecInfo("mimi", "nowhere", 24_000, 12.5, 2, 2**16, "0")


def write_data(folder, count, shards=3):
    """Clip `n` has `1 + n % 50` frames of the code `65535 - n`, and every fifth has no speaker."""
    clips = [
        Clip(f"{n:05}", f"Café {n}", str(n % 3) if n % 5 else "", np.full((1 + n % 50, 2), 65_535 - n))
        for n in range(count)
    ]
    for key in range(shards):
        write_shard(shard_path(folder, key), clips[key::shards], {})
    write_index(folder, CODEC, range(shards))
    return folder


@pytest.fixture
def folder(tmp_path):
    return write_data(tmp_path, 200)


def test_every_clip_comes_back_beside_its_speakers_others(folder):
    data, rng = Data(folder, held_out=20), np.random.default_rng(0)
    clips = list(data)
    assert (sorted(int(clip.name) for clip in clips), data.speakers, data.codec) == (list(range(200)), 3, CODEC)
    assert data.total_frames == sum(len(clip.codes) for clip in clips)
    for number, clip in enumerate(clips):
        assert (clip.codes == 65_535 - int(clip.name)).all() and clip.text == f"Café {int(clip.name)}"
        own, other = [n for n, kin in enumerate(clips) if kin.speaker == clip.speaker], data.other(number, rng)
        assert list(data.same_speaker(number)) == (own if clip.speaker else [number])
        assert other in set(own) - {number, *data.held_out} if clip.speaker else other is None


@given(st.integers(1, 3000), st.integers(0, 2**32))
def test_a_shuffle_is_a_permutation(total, seed):
    assert sorted(shuffled(np.arange(total), total, [seed])) == list(range(total))


def test_batches_follow_from_the_seed_and_step_and_each_epoch_has_every_clip_once(folder):
    data = Data(folder, held_out=8)
    order = sum((data.draw(7, 10 * step, 10) for step in range(39)), [])
    assert Data(folder, held_out=8).draw(7, 185, 20) == order[185:205] != data.draw(8, 185, 20)
    assert sorted(order[:192] + data.held_out) == sorted(order[192:384] + data.held_out) == list(range(200))
    assert order[:192] != order[192:384]


def test_a_batch_may_be_larger_than_the_corpus(tmp_path):
    assert Data(write_data(tmp_path, 1), held_out=5).draw(0, 3, 4) == [0] * 4


def test_memory_does_not_grow_with_the_corpus(tmp_path):
    def peak_bytes(count):
        folder = write_data(tmp_path / str(count), count, count // 100)
        tracemalloc.start()
        data = Data(folder, held_out=4)
        assert all(data[number].text for number in data.draw(0, 0, 40))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(200) + 10_000 > peak_bytes(8000)


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-3000] + bytes(1) + b[-2999:], lambda b: b""])
def test_a_damaged_shard_is_named(folder, damage):
    path = shard_path(folder, 1)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FormatError, match=f"{path.name} is missing or damaged"):
        list(Data(folder))


def test_data_that_is_absent_newer_or_replaced_is_refused(folder):
    with pytest.raises(FormatError, match="no finished data"):
        Data(folder / "shards")
    data = Data(folder)
    write_index(folder, CODEC, [0, 1])
    with pytest.raises(FormatError, match="prepared anew"):
        data[0]
    save_file(load_file(folder / INDEX), folder / "newer", {"format": FORMAT, "version": "2"})
    (folder / "newer").replace(folder / INDEX)
    with pytest.raises(FormatError, match="version 2 data; upgrade"):
        Data(folder)
