"""The released models through the Python interface and the command line, with small random weights."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from matplotlib.image import imread
from safetensors.torch import load_file, save_file

import dllm_tts
from dllm_tts import Audio, Committed, DllmTtsError, Speech, Started, Trace
from dllm_tts.catalogue import MINI
from dllm_tts.loading import default_model
from dllm_tts.voices import examples

TEXT = "The kettle is on. Would you like a cup of tea?"
LONG_TEXT = "The tide came in over the flats, and the boats began to lift. " * 12
MODELS = ["chatterbox-flash", "omnivoice"]
LANGUAGE_MODEL = {"chatterbox-flash": "t3_flash.safetensors", "omnivoice": "model.safetensors"}


@pytest.mark.parametrize("name", MODELS)
def test_a_long_text_streams_and_saves_the_same_samples_and_replays(released, name, tmp_path):
    events = list(released[name].stream(LONG_TEXT, "alder", seed=1, steps=2))
    kinds, speech = [type(event) for event in events], Speech.collect(events)
    assert kinds.count(Started) > 2
    assert kinds.index(Audio) < kinds.index(Started, 1)
    pieces = [event for event in events if isinstance(event, Audio)]
    assert [piece.offset for piece in pieces[1:]] == np.cumsum([len(p.samples) for p in pieces[:-1]]).tolist()
    speech.save(tmp_path / "out.flac")
    np.testing.assert_allclose(soundfile.read(tmp_path / "out.flac")[0], speech.audio, atol=2**-15)
    speech.trace.save(tmp_path / "run.json")
    trace = Trace.load(tmp_path / "run.json")
    assert trace == speech.trace
    assert sum(trace.replay(), []) == [code for e in events if isinstance(e, Committed) for code in e.codes]
    assert "threshold" not in json.loads((tmp_path / "run.json").read_text())["events"][0]["settings"]


@pytest.mark.parametrize("name", MODELS)
def test_callers_at_once_get_what_their_seeds_give_alone(released, name):
    def speak(seed):
        return released[name].speak(TEXT, "hazel", seed=seed, steps=3).audio

    state, alone = torch.get_rng_state(), [speak(seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for one, other in zip(alone, pool.map(speak, range(3)), strict=True):
            np.testing.assert_array_equal(one, other)
    assert not np.array_equal(alone[0], alone[1])
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("name", MODELS)
def test_speech_is_watermarked_unless_asked_otherwise(released, folders, name, run, tmp_path):
    """Random weights make noise, so real speech stands in for the codec's sound."""
    speech = soundfile.read(examples()["hazel"].path, dtype="float32")[0]
    for marked, tts in ((True, released[name]), (False, dllm_tts.load(folders[name], "cpu", watermark=False))):
        segment = next(tts.family.segments(TEXT, tts.family.prompt(tts.voice("alder")), tts.defaults, 0))
        spoken = type(segment)(TEXT, segment.job, lambda codes, last: speech if last else speech[:0])
        family = copy(tts.family)
        vars(family).update(sample_rate=16_000, prompt=id, segments=lambda *_, s=spoken: iter([s]))
        dllm_tts.TTS(name, tts.spec, family, tts.watermark).speak(TEXT).save(tmp_path / "out.wav")
        code, out, _ = run("check", "out.wav")
        assert (code, "Watermark: found" in out, "Synthetic speech" in out) == (0, marked, True)


def test_a_real_recording_shows_neither_tag_nor_watermark(run):
    assert "Tag: none\nWatermark: not found" in run("check", examples()["maple"].path)[1]


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("chatterbox-flash", {"threshold": 0.5}, "no setting called 'threshold'"),
        ("chatterbox-flash", {"guidance": -1}, "guidance"),
        ("omnivoice", {"expressiveness": 1}, "no setting called 'expressiveness'"),
        ("omnivoice", {"language": "Frnch"}, "French"),
        ("omnivoice", {"design": "femal"}, "female"),
        ("omnivoice", {"design": 3}, "must be text"),
        ("omnivoice", {"duration": 3000}, "duration of this text must be from"),
    ],
)
def test_a_setting_that_the_model_cannot_honour_is_refused_before_any_work(released, name, settings, cause):
    with pytest.raises(DllmTtsError, match=cause):
        released[name].stream(TEXT, **settings)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("chatterbox-flash", {name: value}) for name, value in {"expressiveness": 2, "guidance": 0}.items()]
    + [("omnivoice", {name: value}) for name, value in {"language": "de", "design": "male", "temperature": 1}.items()],
)
def test_a_models_own_control_changes_its_codes(released, name, settings):
    plain, changed = (released[name].speak(TEXT, seed=0, steps=4, **given).trace for given in ({}, settings))
    assert plain.replay() != changed.replay()


def test_duration_and_speed_set_omnivoices_length(released):
    def frames(**settings):
        return next(released["omnivoice"].stream(TEXT, **settings)).block_frames

    assert frames(duration=4) == 100
    assert frames(speed=2) == frames() // 2


def test_a_missing_transcript_is_heard_and_can_be_corrected(released, recording, tmp_path, monkeypatch):
    tts, heard = released["omnivoice"], "It was the best of tines, it was the worst of tines. " * 2
    monkeypatch.setattr(tts, "transcriber", lambda samples, rate: (heard, False))
    soundfile.write(short := tmp_path / "short.wav", recording, 16_000)
    soundfile.write(long := tmp_path / "long.wav", np.tile(recording, 5), 16_000)
    corrected = heard.replace("tines", "times").strip()
    for clip in (short, long):
        assert tts.voice(clip).transcript == heard
        assert tts.voice(clip, corrected).transcript == corrected
    assert tts.voice(long, corrected * 3).transcript == heard  # the whole recording's, which is not the window's
    with pytest.raises(DllmTtsError, match="transcript is too short"):
        tts.voice(short, "Hi.")


def test_a_transcript_that_is_plainly_not_the_clips_is_replaced_and_a_rough_one_is_kept(released):
    tts, clip, right = released["omnivoice"], examples()["hazel"].path, examples()["hazel"].transcript
    for wrong in (examples()["alder"].transcript, examples()["maple"].transcript, "Hi."):
        assert tts.voice(clip, wrong).transcript.split()[:3] == right.split()[:3]
    for rough in (right.upper(), " ".join(right.split()[3:])):
        assert tts.voice(clip, rough).transcript == rough


def test_the_command_line_names_the_restriction_and_draws_every_codebook(run, folders, tmp_path):
    options = "--language", "fr", "--design", "female", "--steps", 4, "--figure", "run.png", "-o", "out.wav"
    code, _, err = run("speak", "Bonjour à tous, 你好.", "--model", folders["omnivoice"], *options)
    assert (code, err.count("\n")) == (0, 1)
    assert "non-commercial" in err
    assert soundfile.info("out.wav").samplerate == 24_000
    assert imread("run.png")[..., :3].std(-1).max() > 0.2


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("fault", ["lacks", "unexpected", "shape", "damaged", "not a whole"])
def test_a_wrong_checkpoint_is_refused_by_cause(folders, name, fault, tmp_path):
    path = shutil.copytree(folders[name], tmp_path / name) / LANGUAGE_MODEL[name]
    tensors = load_file(folders[name] / path.name)
    key = next(key for key in tensors if key.endswith("layers.1.self_attn.k_proj.weight"))
    weight = tensors.pop(key)
    changes = {"unexpected": {key: weight, "more": torch.ones(1)}, "shape": {key: weight[1:]}}
    save_file(tensors | changes.get(fault, {}), path)
    if fault == "damaged":
        path.write_bytes(path.read_bytes()[:-100])
    if fault == "not a whole":
        path.with_name("tokenizer.json").unlink()
    with pytest.raises(DllmTtsError, match=fault):
        dllm_tts.load(path.parent, "cpu")


def test_a_lack_of_memory_is_said_plainly_and_mini_is_offered(folders, released, monkeypatch):
    monkeypatch.setattr(released["omnivoice"].family.model, "head", lambda _: torch.empty(2**50))
    with pytest.raises(DllmTtsError, match="not enough memory.*mini"):
        released["omnivoice"].speak(TEXT)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**8))
    with pytest.raises(DllmTtsError, match=r"0\.1 GB is free.*mini"):
        dllm_tts.load(folders["omnivoice"], "cpu")


def test_a_gpu_makes_chatterbox_flash_the_default(monkeypatch):
    for present, name in ((False, "mini"), (True, "chatterbox-flash")):
        monkeypatch.setattr(torch.cuda, "is_available", lambda present=present: present)
        assert (default_model(), default_model("cpu")) == (name, "mini")


def test_the_catalogue_gives_minis_own_defaults(tts):
    assert MINI == tts.spec
