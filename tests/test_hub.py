"""Downloading, the studio's shelf of models, and Spaces."""

import json
import os
import re
import subprocess
import sys
import tomllib
import weakref
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from dllm_tts import DllmTtsError
from dllm_tts.catalogue import RELEASES
from dllm_tts.studio import shelf
from tests.servers import AS_IF_CUDA, hub, scheduler, serve

ROOT = Path(__file__).parents[1]
FETCH = """
import json, sys
from dllm_tts.loading import fetch
seen = {}
print(json.dumps([str(fetch(sys.argv[1], lambda name, *sizes: seen.update({name: sizes}))), seen]))
"""
# ZeroGPU's own emulation of CUDA refuses to start the driver, and to mix tensors of two devices.
ON_EMULATED_CUDA = """
import sys, spaces, torch, dllm_tts
import dllm_tts.diffusion.scheduled as rules
generator = rules.generator
rules.generator = lambda seed, segment, device: generator(seed, segment, "cpu")
for folder in sys.argv[1:]:
    tts = dllm_tts.load(folder, dtype="float32", warm=False)
    design = "male" if "design" in tts.spec.controls else None  # the emulation cannot run torchaudio's resampler
    print(tts.family.device, tts.speak("Hi.", seed=0, steps=2, design=design).duration_s > 0)
"""


def python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_a_model_downloads_at_its_pinned_revision_with_progress_and_then_needs_no_network(folders, tmp_path):
    with hub(folders) as served:
        environment = {"HF_ENDPOINT": served.url, "HF_HUB_CACHE": str(tmp_path)}
        folder, seen = json.loads(python("-c", FETCH, "omnivoice", **environment))
        sizes = {name: (folders["omnivoice"] / name).stat().st_size for name in RELEASES["omnivoice"].files}
        assert seen == {name: [size, size] for name, size in sizes.items()}
        assert Path(folder).name == RELEASES["omnivoice"].revision
        served.requests.clear()
        assert json.loads(python("-c", FETCH, "k2-fsa/OmniVoice", **environment)) == [folder, {}]
        assert not served.requests


def test_the_shelf_frees_a_model_before_it_loads_the_next(folders, monkeypatch):
    load, alive = shelf.load, []

    def load_small(name, *arguments, **options):
        assert not any(part() for part in alive)
        tts = load(folders.get(name, name), *arguments, **options)
        alive.extend(map(weakref.ref, (tts, tts.family.model.backbone, tts.family.codec)))
        return tts

    monkeypatch.setattr(shelf, "load", load_small)
    monkeypatch.setattr(shelf, "fetch", lambda *_: None)
    models = shelf.Shelf("mini", "cpu")
    for name in ("omnivoice", "chatterbox-flash", "mini"):
        assert models.get(name).speak("Hi.", seed=0, steps=2).trace.segments[0].model == name
    assert len(alive) == 12
    with pytest.raises(DllmTtsError, match="no model called"):
        models.get(str(folders["omnivoice"]))


def test_a_space_without_a_gpu_offers_only_mini_unless_told_otherwise(monkeypatch):
    monkeypatch.setenv("SPACE_ID", "someone/studio")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert list(shelf.Shelf(None, None).specs) == ["mini"]
    monkeypatch.setenv("DLLM_TTS_MODELS", "mini, omnivoice")
    assert list(shelf.Shelf(None, None).specs) == ["mini", "omnivoice"]


def test_both_models_load_and_keep_to_one_device_under_zero_gpus_emulation(folders):
    with scheduler() as device:
        zero = {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": device.url, "DLLM_TTS_GRAPHS": "0"}
        assert python("-c", AS_IF_CUDA + ON_EMULATED_CUDA, *folders.values(), **zero).split() == ["cuda:0", "True"] * 2


def test_the_spaces_files_agree_with_the_package():
    front = yaml.safe_load((ROOT / "README.md").read_text(encoding="utf-8").split("---\n")[1])
    needed = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    needed = {requirement.name: requirement for requirement in needed}
    listed = {r.name: r for r in map(Requirement, re.findall(r"^\w.*", (ROOT / "requirements.txt").read_text(), re.M))}
    assert (ROOT / front["app_file"]).is_file() and len(front["short_description"]) <= 60
    assert front["sdk_version"] in needed["gradio"].specifier
    for name in ("torch", "torchaudio"):
        assert str(listed.pop(name).specifier).removeprefix("==") in needed.pop(name).specifier
    assert listed == needed


def test_deploying_creates_the_space_and_sends_only_the_studio():
    def answer(path, body):
        if "/preupload/" in path:
            return (
                200,
                {},
                {
                    "files": [
                        file | {"uploadMode": "regular", "shouldIgnore": False} for file in json.loads(body)["files"]
                    ]
                },
            )
        if "/tree/" in path:
            return 200, {}, []
        space = f"{served.url}/spaces/someone/studio"
        return 200, {}, {"url": space, "commitUrl": f"{space}/commit/{'0' * 40}", "commitOid": "0" * 40}

    with serve(answer) as served:
        out = python(
            ROOT / "deploy.py", "someone/studio", HF_ENDPOINT=served.url, HF_TOKEN="hf_test", HF_HUB_DISABLE_XET="1"
        )
    assert out.strip().endswith("/spaces/someone/studio")
    created = next(json.loads(body) for path, body in served.requests if path.endswith("/repos/create"))
    assert (created["sdk"], created["hardware"]) == ("gradio", "zero-a10g")
    lines = [
        line for path, body in served.requests if "/commit/" in path for line in map(json.loads, body.splitlines())
    ]
    sent = {line["value"]["path"] for line in lines if line["key"] == "file"}
    assert {"app.py", "README.md", "requirements.txt", "dllm_tts/weights/mini/model.safetensors"} < sent
    assert {path.split("/")[0] for path in sent if "/" in path} == {"assets", "docs", "dllm_tts"}
