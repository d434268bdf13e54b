"""OmniVoice from clip and text to codes and sound, against its makers' pipeline on one random checkpoint."""

import json

import numpy as np
import pytest
import torch

import dllm_tts
from dllm_tts.diffusion.scheduled import generator
from dllm_tts.engine import Request
from dllm_tts.models.omnivoice.network import OmniVoiceModel
from parity.makers import their_omnivoice, whole_voice, write_hollow
from tests.stepping import advance
from tests.tiny_models import omnivoice_config, write_omnivoice

SENTENCE = "The ferry left the harbour a little after dawn, and by noon the islands had sunk below the horizon."
THEIR_NAMES = {
    "steps": "num_step",
    "guidance": "guidance_scale",
    "temperature": "class_temperature",
    "design": "instruct",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_omnivoice(tmp_path_factory.mktemp("omnivoice"))


@pytest.fixture(scope="module")
def ours(folder):
    return dllm_tts.load(folder, "cpu", watermark=False)


@pytest.fixture(scope="module")
def theirs(folder):
    return their_omnivoice(folder)


@pytest.fixture(scope="module")
def voice():
    return whole_voice("alder")


def our_speech(ours, text, voice, seed, settings):
    """The model's own samples, before a script's lines are brought to one loudness."""
    request = Request(text, voice, seed, ours.spec.settings("", **settings))
    return dllm_tts.Speech.collect(event for _, event in ours.stream_each([request]))


def their_speech(theirs, text, voice, seed, settings, monkeypatch):
    """Their codes for each chunk, and their samples. Each chunk is seeded as ours is."""
    generate, chunks = theirs._generate_iterative, []

    def seeded(*arguments):
        torch.manual_seed(generator(seed, len(chunks), "cpu").initial_seed())
        (codes,) = generate(*arguments)
        chunks.append(codes.T.flatten().tolist())
        return [codes]

    monkeypatch.setattr(theirs, "_generate_iterative", seeded)
    clip = {"ref_audio": (voice.samples, voice.sample_rate), "ref_text": voice.transcript} if voice else {}
    return chunks, theirs.generate(text, **clip, **{THEIR_NAMES.get(k, k): v for k, v in settings.items()})[0]


def test_at_full_size_the_loader_takes_exactly_the_tensors_that_they_save(tmp_path):
    from omnivoice import OmniVoice, OmniVoiceConfig

    (tmp_path / "config.json").write_text(json.dumps(config := omnivoice_config(full_size=True)))
    with torch.device("meta"):
        network = OmniVoice(OmniVoiceConfig(**config))
    assert (len(network.state_dict()), sum(x.numel() for x in network.parameters())) == (313, 612_577_280)
    write_hollow(tmp_path / "model.safetensors", network)
    assert len(OmniVoiceModel.load(tmp_path, torch.device("cpu"), torch.bfloat16).backbone.layers) == 28


@pytest.mark.parametrize("guidance", [0.0, 2.0])
def test_prompt_and_logits_at_every_step(ours, theirs, voice, guidance, monkeypatch):
    settings, inputs, expected, seen = {"steps": 6, "guidance": guidance}, [], [], []
    with (
        theirs.llm.register_forward_pre_hook(lambda _, __, x: inputs.append(x["inputs_embeds"]), with_kwargs=True),
        theirs.register_forward_hook(lambda _, __, output: expected.append(output.logits)),
    ):
        their_speech(theirs, SENTENCE, voice, 0, settings, monkeypatch)
    (segment,) = ours.family.segments(SENTENCE, ours.family.prompt(voice), ours.spec.settings("", **settings), 0)
    job, choose, frames = segment.job, segment.job.rule.choose, segment.job.plan.block_frames
    job.rule.choose = lambda logits, canvas, cells, step: (
        seen.append((logits, cells)) or choose(logits, canvas, cells, step)
    )
    advance(job)
    torch.testing.assert_close(job.denoiser.x[: inputs[0].shape[1]], inputs[0][0], atol=1e-5, rtol=0)
    while job.reason is None:
        advance(job)
    for (logits, cells), both in zip(seen, expected, strict=True):
        guided = (1 + guidance) * both[0, :, -frames:] - guidance * both[1, :, :frames]
        torch.testing.assert_close(logits[0], guided.transpose(0, 1).flatten(0, 1)[cells], atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    ("text", "cloned", "settings"),
    [
        ("Hi.", True, {}),
        (SENTENCE, True, {}),
        (SENTENCE, True, {"guidance": 0.0, "steps": 8, "language": "English"}),
        (SENTENCE, True, {"temperature": 0.8, "steps": 5}),
        ("Well [laughter], I [R EH1 D] it.", True, {"speed": 1.4, "steps": 1}),
        ("Hi.", True, {"speed": 4.0, "steps": 128}),
        ("今天的天气真好，我们去银HANG2吧。", False, {"design": "female, high pitch", "steps": 8}),
        (SENTENCE, False, {"design": "male, british accent", "duration": 4.5, "steps": 8}),
    ],
)
def test_codes_and_waveform_under_one_seed(ours, theirs, voice, text, cloned, settings, monkeypatch):
    voice = voice if cloned else None
    codes, samples = their_speech(theirs, text, voice, 5, settings, monkeypatch)
    speech = our_speech(ours, text, voice, 5, settings)
    assert speech.trace.replay() == codes
    np.testing.assert_allclose(speech.audio, samples, atol=2e-4, rtol=0)


@pytest.mark.parametrize(("cloned", "settings"), [(True, {}), (False, {"design": "female", "duration": 40})])
def test_long_text_chunk_by_chunk(ours, theirs, voice, cloned, settings, monkeypatch):
    text, voice, settings = " ".join([SENTENCE] * 6), voice if cloned else None, settings | {"steps": 3}
    codes, samples = their_speech(theirs, text, voice, 1, settings, monkeypatch)
    speech = our_speech(ours, text, voice, 1, settings)
    assert len(codes) > 2
    assert speech.trace.replay() == codes
    gain = 1 if cloned else samples.std() / speech.audio.std()  # theirs is set by a peak that is yet to come
    np.testing.assert_allclose(gain * speech.audio, samples, atol=2e-4, rtol=0)
