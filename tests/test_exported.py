"""The exported graphs compute what torch does. If they no longer do, run `python -m recipes.mini.graphs`."""

import copy
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import dllm_tts
from benchmarks.rounding import divergences, renderings
from dllm_tts import Audio
from dllm_tts.compute.exported import in_8_bits
from dllm_tts.loading import fetch
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.mini import MiniModel
from dllm_tts.runtime.exported import pass_graph

TEXT = "The tide came in over the flats, and one by one the boats began to lift and swing at their moorings."


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("retrained"), torch.Generator().manual_seed(0)
    shutil.copytree(fetch("mini"), folder, dirs_exist_ok=True)
    for name in ("model.safetensors", "codec.safetensors"):
        weights = load_file(fetch("mini") / name)
        save_file(
            {key: x * (1 + 0.2 * torch.randn(x.shape, generator=rng)) for key, x in weights.items()}, folder / name
        )
    return dllm_tts.load(folder)


@pytest.mark.parametrize(("name", "block_size"), [("tts", 32), ("retrained", 45)])
def test_the_graphs_give_nearly_what_torch_does(request, voice, name, block_size):
    tts = request.getfixturevalue(name)
    assert 0 < np.mean(np.abs(list(divergences(tts, TEXT, voice, block_size)))) < 0.01
    for exact, rough in renderings(tts, voice):
        assert 0 < np.std(rough - exact) < 0.05 * np.std(exact)


def test_the_renderer_takes_a_single_frame(tts, voice):
    assert len(tts.decode(tts.prompt(voice).codes[:1, None], voice)) == tts.sample_rate / tts.family.frame_rate


def test_two_products_fit_in_sixteen_bits_and_a_dead_output_stays_zero():
    linear = nn.Linear(8, 3)
    nn.init.zeros_(linear.weight[0])
    integers, scale = in_8_bits(linear).values()
    assert 2 * 255 * int(integers.abs().max()) < 2**15
    torch.testing.assert_close((integers * scale).T, linear.weight, atol=float(scale.max()) / 2, rtol=0)


def test_other_shapes_and_precisions_run_through_torch(tts, monkeypatch):
    assert tts.family.graph and tts.family.codec.graph
    assert pass_graph(MiniModel(BackboneConfig(width=32, layers=2, heads=2, hidden=48))) is None
    assert pass_graph(copy.deepcopy(tts.family.model).bfloat16()) is None
    monkeypatch.setenv("DLLM_TTS_GRAPHS", "0")
    plain = dllm_tts.load("mini")
    assert not (plain.family.graph or plain.family.codec.graph)
    assert plain.speak("Seven.", seed=0).audio.any()


def test_a_piece_of_sound_never_waits_for_much_more_speech_than_the_listener_has(tts, voice):
    pieces = [event for event in tts.stream(TEXT, voice, seed=0) if isinstance(event, Audio)]
    block_samples = tts.defaults.block_size * tts.sample_rate / tts.family.frame_rate
    assert all(len(piece.samples) <= piece.offset + 1.5 * block_samples for piece in pieces)
    assert max(len(piece.samples) for piece in pieces) >= 2 * block_samples


def test_telemetry_is_off_before_onnx_runtime_starts():
    script = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, about: event == 'import' and about[0] == 'onnxruntime'"
        " and print(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True) is None and os._exit(0))\n"
        "import dllm_tts.compute.onnxruntime"
    )
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip() == "1"
