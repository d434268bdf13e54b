"""The Python interface."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyloudnorm
import pytest
import soundfile
import torch

import dllm_tts
from dllm_tts import Audio, Committed, DllmTtsError, Finished, Speech, Trace
from dllm_tts.codecs.mini.analysis import analyse
from dllm_tts.codecs.mini.detail import measure, restore
from dllm_tts.codecs.mini.tune import pitch_shifts, retune
from dllm_tts.codecs.streaming import StreamingDecoder
from dllm_tts.loading import BUNDLED
from dllm_tts.voices import examples

TEXT = "The kettle is on. Would you like a cup of tea?"


@pytest.fixture(scope="module")
def speech(tts, voice):
    return tts.speak(TEXT, voice, seed=7)


def test_streamed_audio_equals_saved_audio(tts, voice, speech, tmp_path):
    pieces = [event for event in tts.stream(TEXT, voice, seed=7) if isinstance(event, Audio)]
    assert len(pieces) > 2
    assert [piece.offset for piece in pieces[1:]] == np.cumsum([len(p.samples) for p in pieces[:-1]]).tolist()
    streamed = np.concatenate([piece.samples for piece in pieces])
    assert streamed.dtype == np.float32
    np.testing.assert_array_equal(streamed, speech.audio)
    for name in ("out.wav", "out.flac"):
        speech.save(tmp_path / name)
        saved, rate = soundfile.read(tmp_path / name)
        assert rate == speech.sample_rate
        np.testing.assert_allclose(saved, streamed, atol=2**-16)


def test_decoding_in_blocks_equals_decoding_at_once(tts, voice):
    encoding = tts.family.codec.encode(voice.samples, voice.sample_rate)
    codes = encoding.codes[:128].tolist()
    whole, parts = (StreamingDecoder(tts.family.codec.decoding(encoding, np.random.default_rng(0))) for _ in range(2))
    joined = np.concatenate([parts.push(codes[start : start + 16], start == 112) for start in range(0, 128, 16)])
    np.testing.assert_allclose(joined, whole.push(codes, True), atol=2e-3)


def test_audio_comes_with_the_first_block(tts, voice):
    kinds = [type(event) for event in tts.stream(TEXT, voice, seed=7)]
    assert kinds.index(Audio) == kinds.index(Committed) + 1
    assert kinds[-1] is Finished


def test_a_replayed_trace_gives_the_codes(speech, tmp_path):
    speech.trace.save(tmp_path / "run.json")
    trace = Trace.load(tmp_path / "run.json")
    assert trace == speech.trace
    committed = [event for event in speech.trace.events if isinstance(event, Committed)]
    assert trace.replay() == [[code for e in committed if e.segment == i for code in e.codes] for i in range(2)]
    assert trace.totals.passes == sum(len(steps) for _, steps in trace.blocks())


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{", "damaged"), ("[]", "damaged"), ('{"format": "dllm-tts-trace", "version": 99}', "upgrade")],
)
def test_a_bad_trace_is_refused_by_cause(tmp_path, content, cause):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(DllmTtsError, match=cause):
        Trace.load(tmp_path / "run.json")


def test_the_seed_is_returned_and_decides_the_speech(tts, voice, speech):
    first = tts.speak(TEXT, voice)
    np.testing.assert_array_equal(tts.speak(TEXT, voice, seed=first.seed).audio, first.audio)
    assert tts.speak(TEXT, voice, seed=8).trace.replay() != speech.trace.replay()


def test_callers_at_once_get_what_they_would_get_alone(tts):
    names = ["alder", "hazel", "cedar", "maple"]
    alone = [tts.speak(TEXT, name, seed=3).audio for name in names]
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda name: Speech.collect(tts.stream(TEXT, name, seed=3)).audio, names)
    for one, other in zip(alone, together, strict=True):
        np.testing.assert_array_equal(one, other)


def test_speed_changes_the_length_and_not_the_codes(tts, voice, speech):
    fast = tts.speak(TEXT, voice, seed=7, speed=2)
    assert fast.duration_s == pytest.approx(speech.duration_s / 2, rel=0.01)
    assert fast.trace.replay() == speech.trace.replay()


@pytest.mark.parametrize(
    "settings",
    [{"steps": 1}, {"block_size": 4}, {"block_size": 128}, {"threshold": 0}, {"temperature": 2}, {"speed": 0.25}],
    ids=str,
)
def test_extreme_settings_still_end_with_clean_samples(tts, voice, settings):
    audio = tts.speak("Seven.", voice, seed=0, **settings).audio
    assert 0 < np.abs(audio).max() < 1


@pytest.mark.parametrize(
    "settings",
    [{"steps": 0}, {"steps": 2.5}, {"block_size": 10**6}, {"threshold": float("nan")}, {"seed": -1}, {"speed": "x"}],
    ids=str,
)
def test_an_impossible_setting_is_refused_by_name_before_any_work(tts, voice, settings):
    with pytest.raises(DllmTtsError, match=next(iter(settings)).replace("_", " ")):
        tts.stream(TEXT, voice, **settings)


def test_a_failed_save_leaves_the_old_file(speech, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.wav").write_text("old")
    monkeypatch.setattr(soundfile.SoundFile, "write", full)
    with pytest.raises(DllmTtsError, match="No space"):
        speech.save(tmp_path / "out.wav")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_bundled_model_is_at_most_40_mb():
    assert sum(path.stat().st_size for path in (BUNDLED / "mini").iterdir()) <= 40e6


def test_a_checkpoint_loads_from_a_folder_and_a_bad_one_is_refused(speech, tmp_path):
    folder = shutil.copytree(BUNDLED / "mini", tmp_path / "mine")
    np.testing.assert_array_equal(dllm_tts.load(folder).speak(TEXT, "alder", seed=7).audio, speech.audio)
    (folder / "lexicon.txt.xz").write_bytes(b"cut short")
    with pytest.raises(DllmTtsError, match="not a whole"):
        dllm_tts.load(folder)
    (folder / "config.json").write_text(json.dumps({"format": "dllm-tts-checkpoint", "version": 99}))
    with pytest.raises(DllmTtsError, match="upgrade"):
        dllm_tts.load(folder)


@pytest.mark.parametrize("options", [{"model": "maxi"}, {"device": "abacus"}, {"dtype": "int3"}], ids=str)
def test_a_bad_load_is_refused_by_name(options):
    with pytest.raises(DllmTtsError, match=next(iter(options.values()))):
        dllm_tts.load(**options)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_model_speaks_on_an_accelerator_and_stays_there(speech, device):
    if not getattr(torch, device).is_available():
        pytest.skip(f"no {device} device")
    tts = dllm_tts.load(device=device)
    assert tts.speak(TEXT, "alder", seed=7).duration_s == pytest.approx(speech.duration_s, rel=0.3)
    assert {weight.device.type for weight in tts.family.model.parameters()} == {device}


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs/usage.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(manual.split("```python")[1].split("```")[0], {})
    assert soundfile.info("hello.wav").duration > 0.5


def test_a_version_1_trace_still_opens():
    trace = Trace.load(Path(__file__).with_name("trace-v1.json"))
    assert (trace.reading, trace.seed, trace.settings.steps) == ("Yes. No.", 0, 2)
    assert [len(codes) for codes in trace.replay()] == [32, 25]


@pytest.mark.parametrize("word", ["Ah.", "Hmm.", "Oh.", "I.", "No!"])
def test_a_lone_sound_is_held_and_as_loud_as_a_sentence(tts, word):
    for seed, name in enumerate(examples()):
        speech = tts.speak(word, name, seed=seed)
        labels = [tts.family.label(code) for code in speech.trace.replay()[0]]
        assert len(labels) - labels.count("pause") >= 12
        assert labels[-6:] == ["pause"] * 6
        assert pyloudnorm.Meter(speech.sample_rate).integrated_loudness(np.pad(speech.audio, 800)) == pytest.approx(
            -23, abs=3
        )


@pytest.mark.parametrize("voice", ["willow", "alder", "maple"])
@pytest.mark.parametrize("words", ["Are you coming with me", "Really"])
def test_a_question_ends_higher_than_the_same_words_as_a_statement(tts, voice, words):
    pitches = (analyse(tts.speak(words + mark, voice, seed=0).audio).pitch_hz for mark in "?.")
    asked, stated = (np.median(hz[hz > 0][-15:]) for hz in pitches)
    assert 12 * np.log2(asked / stated) > 2


def test_peaks_that_noise_buries_are_deepened_and_the_rest_are_left_alone():
    ripple = np.cos(np.arange(64, dtype="f") * np.pi / 4)
    rendered = np.repeat([np.full(64, -30, "f"), ripple - 8], [20, 80], 0)
    hiss = np.where(np.arange(64) < 32, -30, -3).astype("f")
    clean, noisy = (restore(rendered, measure(real, rendered))[60] for real in (rendered, np.logaddexp(rendered, hiss)))
    np.testing.assert_allclose(noisy[:24], clean[:24], atol=0.01)
    assert noisy[40:56].std() > 2 * clean[40:56].std()
    assert noisy[40:56].mean() == pytest.approx(clean[40:56].mean(), abs=0.05)


@pytest.mark.parametrize("semitones", [0.01, 1, 3, 12])
def test_pitch_moves_towards_the_references_range_and_keeps_its_order(semitones):
    rng = np.random.default_rng(0)
    made, reference = np.sort(rng.normal(7, 2.4 / 12, 500)), rng.normal(7, semitones / 12, 300)
    moved = retune(made, 7, pitch_shifts(2**reference))
    assert (np.diff(moved) >= 0).all()
    assert abs(moved.std() - reference.std()) < abs(made.std() - reference.std())
