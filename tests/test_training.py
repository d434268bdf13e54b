"""`dllm-tts train`, and its result as a model."""

import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from filelock import FileLock
from huggingface_hub.utils import filter_repo_objects

import dllm_tts
from benchmarks.plain import write_qwen
from dllm_tts import DllmTtsError
from dllm_tts.codecs.pretrained import load_codec
from dllm_tts.loading import BUNDLED
from dllm_tts.studio.access import Access
from dllm_tts.studio.shelf import Shelf
from dllm_tts.training.aligning import MINI, Aligner
from dllm_tts.training.batches import Share
from dllm_tts.training.config import Config, configure
from dllm_tts.training.muon import Muon
from dllm_tts.training.shards import Data
from dllm_tts.training.trained_task import Lessons, TrainedTask
from dllm_tts.training.trainer import Trainer, launch, rate_share
from dllm_tts.voices import examples
from tests.runs import QUICK, SMALL, TEXTS, logged, options, quickly, state, write_clips, write_data
from tests.serving import openai, serving
from tests.test_trained import SHAPE
from tests.tiny_codecs import write_mimi, write_xcodec2


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("training")


@pytest.fixture(scope="module")
def mimi(root):
    return load_codec("mimi", write_mimi(root / "mimi"), codebooks=3).info


@pytest.fixture(scope="module")
def data(root, mimi):
    return write_data(root / "data", mimi)


@pytest.fixture(scope="module")
def learned(root, data):
    shape = SMALL | {"width": 64, "hidden": 128, "batch_size": 6}
    return quickly(data, root / "learned", shape=shape, steps=220, save_every=220, learning_rate=0.012, samples=1)


@pytest.fixture(scope="module")
def mini_data(root):
    aligner, chosen = Aligner(), list(examples().items())[:2]
    clips = [aligner.label(name, x.transcript, "", *soundfile.read(x.path, dtype="float32")) for name, x in chosen]
    return write_clips(root / "mini-data", MINI, clips)


def codes(speech):
    return np.array(speech.trace.replay()[0])


def test_a_run_says_its_training_sentences_in_an_unseen_voice(learned, data):
    tts = dllm_tts.load(learned, "cpu")
    for clip in Data(data):
        speech = tts.speak(clip.text.upper(), "alder")
        assert len(speech.audio) >= len(clip.codes) * 1920
        assert (codes(speech) == clip.codes.ravel()).mean() > 0.9


def test_a_run_leaves_logs_and_samples_and_no_pickle(learned):
    losses = logged(learned)
    assert losses[220] < 0.1 * losses[1] and list(logged(learned, "validation/loss")) == [220]
    assert soundfile.info(learned / "samples/step-220-1.wav").samplerate == 24_000
    kinds = {path.suffix for path in learned.rglob("*") if path.is_file() and path.parent.name != "logs"}
    assert kinds <= {".json", ".safetensors", ".wav", ".lock"}


def test_the_command_trains_goes_on_and_speaks(run, data, tmp_path):
    (tmp_path / "mine.toml").write_text("\ufeffseed = 3\r\nlog_every = 1\r\n", encoding="utf-8")
    command = "train", data, "--device", "cpu", "--config", "mine.toml", *options(), "-o", "my run"
    assert run(*command, "--max-steps", 3)[0] == 0
    assert "from step 3 to 6" in run(*command)[2]
    assert "6 steps already" in run(*command)[2]
    whole = quickly(data, tmp_path / "whole", seed=3, log_every=1)
    torch.testing.assert_close(state(tmp_path / "my run"), state(whole), atol=0, rtol=0)
    assert logged(tmp_path / "my run") == logged(whole)
    assert run("speak", "Hello.", "--model", "my run", "--figure", "steps.png", "-o", "hello.wav")[0] == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
def test_cuda_trains_and_resumes_as_the_cpu_does(data, tmp_path):
    """accelerate keeps one device for a process's life."""
    for steps in (3, 6):
        arguments = (
            "train",
            data,
            *options(optimizer="adamw", samples=1),
            "--max-steps",
            str(steps),
            "-o",
            tmp_path / "run",
        )
        subprocess.run([sys.executable, "-m", "dllm_tts", *arguments, "--device", "cuda"], check=True)
    expected = logged(quickly(data, tmp_path / "cpu", optimizer="adamw"))
    assert logged(tmp_path / "run")[6] == pytest.approx(expected[6], rel=0.02)
    assert (tmp_path / "run/samples/step-6-1.wav").exists()


def test_a_run_is_served_from_its_hub_id_without_its_state(learned, tmp_path, monkeypatch):
    def download(repository, allow_patterns):
        files = (str(path.relative_to(learned)) for path in learned.rglob("*.*"))
        assert sorted(chosen := list(filter_repo_objects(files, allow_patterns=allow_patterns))) == [
            "config.json",
            "model.safetensors",
        ]
        for name in chosen:
            shutil.copy(learned / name, tmp_path)
        return tmp_path

    monkeypatch.setattr("dllm_tts.hub.snapshot_download", download)
    monkeypatch.setattr("tests.serving.shelf", lambda: Shelf("someone/learned", "cpu"))
    with serving(Access(), tmp_path) as url:
        reply = openai(url).audio.speech.create(model="learned", voice="alloy", input=TEXTS[0], response_format="pcm")
    assert len(reply.content) // 2 >= 7 * 1920


def test_an_interrupted_run_saves_its_step(run, data, tmp_path, monkeypatch):
    draw = Lessons.__call__

    def interrupting(self, clips, rng, step, share):
        if step == 2:
            signal.raise_signal(signal.SIGINT)
        return draw(self, clips, rng, step, share)

    monkeypatch.setattr(Lessons, "__call__", interrupting)
    assert run("train", data, *options(), "--device", "cpu", "-o", "run")[0] == 130
    assert "from step 3 to 6" in run("train", data, *options(), "--device", "cpu", "-o", "run")[2]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "learning_rat=1"], "did you mean learning_rate"),
        (["--set", "batch_size=lots"], "batch_size should be a valid integer"),
        (["--set", "learning_rate=nan"], "finite"),
        (["--set", "width"], "takes a key"),
        (["--set", "heads=3"], "multiple of twice the heads"),
        (["--set", "guidance=1"], "unguided_share"),
        (["--set", "new_voices=false"], "no effect over the codec mimi"),
        (["--set", "bidirectional_steps=5000"], "fewer than"),
        (["--set", "base=nowhere"], "starts from random weights"),
        (["--config", "absent.toml"], "Cannot read"),
        (["--preset", "huge"], "no preset"),
        (["--preset", "mini"], "--codec mini"),
        (["--preset", "tiny", "--init", "mini"], "checkpoint's codec is mini"),
        (["--preset", "tiny", "--init", "omnivoice"], "is neither"),
        (["--device", "abacus"], "abacus"),
    ],
    ids=str,
)
def test_a_mistake_gets_one_line_and_leaves_nothing(run, data, arguments, words):
    status, _, said = run("train", data, "--device", "cpu", *arguments, "-o", "run")
    assert status == 1 and words in said and said.count("\n") == 1
    assert not os.path.exists("run")


def test_a_run_never_replaces_other_work(data, mimi, tmp_path):
    folder = quickly(data, tmp_path / "run", max_steps=2)
    saved = state(folder)
    with pytest.raises(DllmTtsError, match="seed is 0, not 1"):
        quickly(data, folder, seed=1)
    with pytest.raises(DllmTtsError, match="other data"):
        quickly(write_data(tmp_path / "other", mimi, TEXTS[:5]), folder)
    with FileLock(folder / "training/run.lock"), pytest.raises(DllmTtsError, match="Another process"):
        quickly(data, folder)
    torch.testing.assert_close(state(folder), saved)
    os.truncate(folder / "training/state.safetensors", 5000)
    with pytest.raises(DllmTtsError, match="damaged"):
        quickly(data, folder)
    (folder / "training/state.safetensors").unlink()
    for taken in (folder, data):
        with pytest.raises(DllmTtsError, match="not empty"):
            quickly(data, taken)


def test_a_diverged_run_stops_before_it_saves(learned, data, tmp_path):
    task = TrainedTask(Data(data), config := configure("tiny", "mimi", QUICK), learned)
    task.model.model.heads[0].weight.data[0] = torch.nan
    trainer = Trainer(task.model, config, launch("cpu"))
    with pytest.raises(DllmTtsError, match="diverged at step 1"):
        next(trainer.run(lambda step: task.lessons([0, 1], np.random.default_rng(0), step, trainer.share), 1))


def test_unreadable_texts_are_reported_and_other_languages_train(mimi, tmp_path, capsys):
    quickly(write_data(tmp_path / "few", mimi, [*TEXTS * 5, "你好。"]), tmp_path / "english", steps=1, held_out=8)
    assert "1 of 31 texts" in (said := capsys.readouterr().err) and "held-out clips" in said
    chinese = write_data(tmp_path / "many", mimi, ["你好。", "再见。"], speakers="")
    with pytest.raises(DllmTtsError, match="english=false"):
        quickly(chinese, tmp_path / "run")
    assert len(dllm_tts.load(quickly(chinese, tmp_path / "run", english=False, steps=1), "cpu").speak("你好。").audio)


def test_without_speakers_the_frames_of_the_prompt_have_no_loss(mimi, tmp_path):
    data, config = Data(write_data(tmp_path, mimi, speakers="")), configure("tiny", "mimi", {"stranger_share": 0})
    for example in TrainedTask(data, config, None).lessons.examples([5] * 20, np.random.default_rng(0), 0):
        reference = example.ids[: example.ids.argmin(0)[0]]
        given = (example.targets[:, None] == reference[reference[:, 0] >= 0]).all(2).any(1)
        assert given.sum() == 6 and not example.weights[given].any()


def test_accumulation_changes_nothing(data, tmp_path):
    whole, parted = (quickly(data, tmp_path / str(n), optimizer="adamw", micro_tokens=n) for n in (10_000, 1))
    assert len(Share(0, 1, 1).divide([9] * 4)) == 4
    torch.testing.assert_close(state(parted), state(whole), atol=1e-5, rtol=0)


def test_the_papers_rate_warms_up_for_a_hundredth_and_falls_as_a_cosine():
    config = configure("paper", "xcodec2", {"steps": 1000})
    assert (config.optimizer, config.learning_rate, config.batch_size, config.block_size) == ("adamw", 1e-4, 128, 32)
    assert [rate_share(config, step) for step in (0, 9, 10, 505, 999)] == pytest.approx([0.1, 1, 1, 0.5, 0], abs=1e-4)


def test_paper_starts_from_its_base_and_needs_it_no_more(tmp_path):
    data = write_data(tmp_path / "data", load_codec("xcodec2", write_xcodec2(tmp_path / "codec")).info)
    settings = {"shape": {"batch_size": 2}, "base": str(write_qwen(tmp_path / "qwen", **SHAPE)), "workers": 0}
    quickly(data, tmp_path / "run", "paper", max_steps=1, **settings)
    shutil.rmtree(tmp_path / "qwen")
    tts = dllm_tts.load(quickly(data, tmp_path / "run", "paper", **settings), "cpu")
    assert len(tts.speak("Hi.", steps=2).audio) and "guidance" not in tts.spec.controls


def test_realtime_is_guided_and_each_caller_gets_its_own_speech(data, tmp_path):
    shape = SMALL | {"base": "", "groups": 2, "workers": 0}
    tts = dllm_tts.load(quickly(data, tmp_path / "run", "realtime", shape=shape, bidirectional_steps=3), "cpu")
    guided, unguided = (tts.speak("Go on.", seed=1, guidance=amount, temperature=1) for amount in (None, 0))
    assert tts.defaults.guidance == 2 and codes(guided).tolist() != codes(unguided).tolist()
    requests = [dllm_tts.engine.Request("Go on.", tts.voice("alder"), 1, tts.defaults)] * 3
    events = list(tts.stream_each(requests))
    made = [[x.codes for own, x in events if own == n and isinstance(x, dllm_tts.Committed)] for n in range(3)]
    assert made[0] == made[1] == made[2]


def test_fine_tuning_starts_from_its_checkpoint(learned, data, tmp_path):
    tuned = quickly(data, tmp_path / "run", init=learned, shape={"block_size": 4, "prompt_s": 0.5}, steps=1)
    assert logged(tuned)[1] < 0.2 * logged(learned)[1]


@pytest.mark.parametrize("init", ["mini", None])
def test_mini_fine_tunes_both_networks_and_tiny_keeps_its_codec(mini_data, tmp_path, init, tts):
    folder = quickly(mini_data, tmp_path / "run", init or "tiny", init=init, shape={"batch_size": 3}, steps=2)
    same = {
        name: (folder / name).read_bytes() == (BUNDLED / "mini" / name).read_bytes()
        for name in ("codec.safetensors", "lexicon.txt.xz")
    }
    assert same == {"codec.safetensors": not init, "lexicon.txt.xz": True}
    assert json.loads((folder / "config.json").read_text())["version"] == 1
    assert (logged(folder, "train/codes")[1] < 4) == bool(init)
    tuned = dllm_tts.load(folder)
    assert tuned.spec == tts.spec and tuned.speak("Hello there.", seed=0).duration_s > 0.3


def test_a_learning_rate_of_zero_trains_the_codec_alone(mini_data, tmp_path):
    folder = quickly(
        mini_data, tmp_path / "run", "mini", init="mini", shape={"batch_size": 2}, steps=1, learning_rate=0
    )
    same = [
        (folder / x).read_bytes() == (BUNDLED / "mini" / x).read_bytes()
        for x in ("model.safetensors", "codec.safetensors")
    ]
    assert same == [True, False]
    assert logged(folder, "train/clarity")[1] > 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "upgrade"),
        ({"text_ids": 999}, "has the shape"),
        ({"backbone": {}}, "not a whole"),
        ({"tokenizer": True}, "missing"),
    ],
    ids=str,
)
def test_a_bad_checkpoint_is_refused(learned, tmp_path, change, words):
    config = shutil.copytree(learned, tmp_path / "copy") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(DllmTtsError, match=words):
        dllm_tts.load(config.parent)


def test_every_setting_is_documented(request):
    manual = (request.config.rootpath / "docs/training.md").read_text(encoding="utf-8")
    assert [key for key in Config.model_fields if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_steps_as_torchs_does_in_either_precision(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    weights = [start.clone() for _ in range(3)]
    groups = [[{"params": [weight], "lr": 0.1, "weight_decay": 0.05}] for weight in weights]
    theirs = torch.optim.Muon(groups[0], adjust_lr_fn="match_rms_adamw")
    optimizers = theirs, Muon(groups[1], torch.bfloat16), Muon(groups[2], torch.float32)
    for gradient in torch.randn(3, *shape):
        for weight, optimizer in zip(weights, optimizers, strict=True):
            weight.grad = gradient.clone()
            optimizer.step()
    for weight in weights[1:]:
        assert (weight - weights[0]).norm() < 0.03 * (start - weights[0]).norm()
