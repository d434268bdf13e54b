"""The exported graphs compute what torch does. If they no longer do, run `python -m recipes.mini.graphs`."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import dllm_tts
from dllm_tts import Audio
from dllm_tts.codecs.mini.codec import MiniCodec
from dllm_tts.compute.exported import in_8_bits
from dllm_tts.families.mini import denoiser
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.frontend import lines
from dllm_tts.models.mini import MASK, Layout, MiniModel
from dllm_tts.runtime.cache import Caches
from dllm_tts.runtime.exported import ExportedBlocks, pass_graph

TEXT = "The tide came in over the flats, and one by one the boats began to lift and swing at their moorings."


def retrained(network):
    network, rng = copy.deepcopy(network), torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight *= 1 + 0.3 * torch.randn(weight.shape, generator=rng)
    return network


@pytest.mark.parametrize(("weights", "size"), [(copy.copy, 32), (retrained, 13)])
@torch.inference_mode()
def test_a_pass_gives_nearly_the_torch_models_probabilities(tts, voice, weights, size):
    model, prompt, rng = weights(tts.family.model), tts.prompt(voice), np.random.default_rng(0)
    (line,) = lines(tts.reading(TEXT), tts.family.lexicon)
    own, other = (Layout(prompt.transcript, prompt.codes, line.tokens) for _ in range(2))
    pair = denoiser(model, Caches(model.backbone), own, size), ExportedBlocks(pass_graph(model), other, size)
    divergences = []
    for block in np.reshape(tts.speak(TEXT, voice, seed=0).trace.replay()[0][: 4 * size], (4, size)):
        for masked in (size, size // 2, 1):
            cells = torch.from_numpy(np.sort(rng.permutation(size)[:masked]))
            canvas = torch.from_numpy(block).index_fill(0, cells, MASK)
            exact, rough = (blocks.logits(blocks.forward([blocks], [canvas])[0], cells)[0] for blocks in pair)
            divergences += (exact.exp() * (exact - rough)).sum(-1).abs().tolist()
        for blocks in pair:
            blocks.commit(block)
    assert 0 < np.mean(divergences) < 0.01


@pytest.mark.parametrize("weights", [copy.copy, retrained])
@torch.inference_mode()
def test_the_renderer_gives_nearly_the_torch_networks_features(tts, voice, weights):
    codec, encoding = MiniCodec(weights(tts.family.codec.network)), tts.prompt(voice).encoding
    rough = codec.render(encoding.codes, encoding.timbre)
    codec.graph = None
    for exact, own in zip(codec.render(encoding.codes, encoding.timbre), rough, strict=True):
        assert 0 < np.std(own - exact) < 0.05 * np.std(exact)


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
