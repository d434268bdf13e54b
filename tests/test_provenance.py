import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
import torch

from dllm_tts.audio import reading, watermark
from dllm_tts.audio.provenance import Provenance, inspect
from dllm_tts.audio.writing import SUFFIXES, SYNTHETIC_TAG, write_audio
from dllm_tts.errors import AudioError, ModelError

RATE = 24_000
TIME_S = np.arange(2 * RATE) / RATE


@pytest.fixture(scope="module")
def mark():
    return watermark.Watermark("cpu")


@pytest.fixture(scope="module")
def speech(recording):
    return soxr.resample(recording, 16_000, RATE)[: 4 * RATE]


@pytest.fixture(scope="module")
def marked(mark, speech):
    return streamed(mark, speech, 7_200)


@pytest.fixture
def check(tmp_path):
    def saved_and_inspected(samples, rate=RATE):
        write_audio(tmp_path / "sound.wav", samples, rate, "A recording")
        return inspect(tmp_path / "sound.wav")

    return saved_and_inspected


def streamed(mark, samples, size, rate=RATE):
    marker = mark.marker(rate)
    return np.concatenate([marker.push(samples[at : at + size], False) for at in range(0, len(samples), size)])


def ratio_db(signal, noise):
    return 10 * np.log10(np.square(signal).sum() / np.square(noise).sum())


def above_the_mark(samples):
    """The part above 3 kHz, where the watermark puts nothing and a click would."""
    spectrum = np.fft.rfft(samples)
    return np.fft.irfft(spectrum * (np.fft.rfftfreq(len(samples), 1 / RATE) > 3_000))


@pytest.mark.filterwarnings("ignore:pkg_resources")
def test_the_mark_is_the_librarys_own_and_its_detector_finds_it(mark, speech, marked):
    from dllm_tts.compute.torchaudio import torchaudio  # noqa: F401

    from perth import PerthImplicitWatermarker  # isort: skip

    library = PerthImplicitWatermarker()
    theirs = library.apply_watermark(speech, RATE) - speech
    ours = mark.marker(RATE).push(speech, True) - speech
    inner = slice(RATE // 4, -RATE // 4)  # the library mirrors the ends, where we suppose silence
    assert ratio_db(theirs[inner], (ours - theirs)[inner]) > 40
    assert (library.get_watermark(speech, RATE), library.get_watermark(marked, RATE)) == (0, 1)


@pytest.mark.parametrize("size", [2_400, 7_001])
def test_small_pieces_are_detected_and_join_without_clicks(mark, speech, check, size):
    marked = streamed(mark, speech, size)
    assert check(marked).marked
    assert ratio_db(speech, marked - speech) > 14
    assert np.abs(above_the_mark(marked - speech)).max() < 1e-4


def test_every_push_returns_its_own_length_and_leaves_its_input(mark, speech):
    marker = mark.marker(RATE)
    for index, length in enumerate([0, 1, 2, 119, 7_200, 0, 241, 11 * RATE]):
        piece = np.resize(speech[RATE:], length)
        result = marker.push(piece, last=index % 3 == 2)
        assert result.shape == piece.shape and result.dtype == np.float32 and np.isfinite(result).all()
        assert np.array_equal(piece, np.resize(speech[RATE:], length))
    assert ratio_db(piece[-RATE:], (result - piece)[-RATE:]) < 25


def test_a_sentence_is_marked_alike_wherever_it_comes(mark, speech):
    marker = mark.marker(RATE)
    assert np.array_equal(marker.push(speech[RATE : 2 * RATE], True), marker.push(speech[RATE : 2 * RATE], True))


def test_silence_stays_silent(mark):
    assert not mark.marker(RATE).push(np.zeros(RATE, np.float32), True).any()


def test_full_scale_speech_is_marked_without_clipping(mark, speech, check):
    loud = np.tanh(4 * speech / np.abs(speech).max())
    marked = mark.marker(RATE).push(loud, True)
    assert np.abs(marked).max() <= 1 and check(marked).marked
    assert np.abs(above_the_mark(marked - loud)).max() < 2e-3


def test_warming_covers_every_padded_shape_and_padding_changes_nothing(speech, marked, monkeypatch):
    shapes = []

    def noting_shapes(function):
        return lambda samples, window: shapes.append(len(samples)) or function(samples, window)

    monkeypatch.setattr("dllm_tts.compute.graphs._DEVICE_TYPE", "cpu")
    monkeypatch.setattr(watermark, "Graphed", noting_shapes)
    padding = watermark.Watermark("cpu")
    padding.warm(RATE)
    warmed = set(shapes)
    assert np.allclose(streamed(padding, speech[:21_600], 7_200), marked[:21_600], atol=1e-5)
    padding.marker(RATE).push(np.resize(speech, 13 * RATE), True)
    assert set(shapes) == warmed


@pytest.mark.parametrize("rate", [16_000, 22_050, 44_100])
def test_other_rates_can_be_marked(mark, speech, check, rate):
    assert check(streamed(mark, soxr.resample(speech[: 2 * RATE], RATE, rate), rate, rate), rate).marked


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_speech_shows_its_tag_and_mark(marked, tmp_path, suffix):
    write_audio(tmp_path / f"out{suffix}", marked, RATE, f"{SYNTHETIC_TAG}, seed 7")
    found = inspect(tmp_path / f"out{suffix}")
    assert (found.tag, found.marked, found.marked_share) == (f"{SYNTHETIC_TAG}, seed 7", True, 1)


@pytest.mark.parametrize(("rate", "gain"), [(16_000, 1), (44_100, 0.1)])
def test_the_mark_outlasts_resampling_and_gain(marked, check, rate, gain):
    assert check(gain * soxr.resample(marked, RATE, rate), rate).marked


def test_a_recording_has_neither(speech, check):
    found = check(speech)
    assert (found.tag, found.marked, found.marked_share) == (None, False, 0) and found.judged_s > 3


@pytest.mark.parametrize("pitch", [50, 100, 220, 440, 3_000])
def test_tones_raise_no_alarm(check, pitch):
    tone = np.sin(2 * np.pi * pitch * TIME_S)
    assert not check(0.3 * tone).marked and not check(0.3 * np.sign(tone)).marked


def test_noise_raises_no_alarm(check):
    assert check(np.random.default_rng(0).normal(0, 0.1, len(TIME_S))).watermark < 0.1


def test_silence_and_scraps_are_not_judged(speech, check):
    for samples in (np.zeros(10 * RATE), speech[:0], speech[:1], speech[RATE : RATE + 7_200]):
        assert check(samples) == Provenance(None, 0, False, 0, 0)


def test_a_marked_part_shows_in_the_share(speech, marked, check):
    found = check(np.concatenate([marked, speech, speech]))
    assert not found.marked and found.marked_share == pytest.approx(1 / 3, abs=0.05)


def test_a_file_too_long_for_a_clip_is_read_to_its_end_in_bounded_memory(marked, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_CLIP_S", 60)
    soundfile.write(tmp_path / "long.flac", np.pad(marked, (300 * RATE, 0)), RATE)
    tracemalloc.start()
    found = inspect(tmp_path / "long.flac")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.marked and peak_bytes < 4e6


def test_a_file_that_is_not_audio_is_refused(bad_clips):
    with pytest.raises(AudioError, match="not audio"):
        inspect(bad_clips["not audio"])


def test_files_of_two_rates_glued_together_are_refused(speech, tmp_path):
    parts = [tmp_path / f"{rate}.mp3" for rate in (RATE, 44_100)]
    for part in parts:
        write_audio(part, speech[:RATE], int(part.stem), "A recording")
    (tmp_path / "both.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    with pytest.raises(AudioError, match="damaged"):
        inspect(tmp_path / "both.mp3")


def test_a_missing_library_is_an_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "perth", None)
    with pytest.raises(ModelError, match="resemble-perth"):
        watermark.Watermark("cpu")


def test_loading_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    watermark.Watermark("cpu")
    assert torch.equal(before, torch.get_rng_state())


def test_marking_is_quiet_and_needs_no_setuptools():
    code = (
        "import sys; sys.modules['pkg_resources'] = None\n"
        "from dllm_tts.audio.watermark import Watermark; Watermark('cpu').warm(24_000)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
