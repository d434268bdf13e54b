"""Chatterbox-Flash from clip and text to codes and sound, against its makers' pipeline on one random checkpoint."""

import shutil

import numpy as np
import pytest
import torch

import dllm_tts
from dllm_tts.models.t3 import CODES, EOS, MASK, T3
from dllm_tts.voices import examples
from parity.makers import their_chatterbox, whole_voice, write_hollow
from parity.test_s3_decoder import their_inference
from tests.stepping import advance
from tests.tiny_models import write_chatterbox

TEXTS = [
    "Hi.",
    "The kettle is on, Mr. Smith. Would you like 2 cups of tea?",
    "So it goes on, and on, and on. " * 7 + "Yes.",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write_chatterbox(tmp_path_factory.mktemp("flash"), full_codec=True, width=1024, hidden=256, ends=6.3)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def ours(folder):
    return dllm_tts.load(folder, "cpu", watermark=False).family, dllm_tts.catalogue.SPECS["chatterbox-flash"]


@pytest.fixture(scope="module")
def theirs(folder):
    model = their_chatterbox(folder)
    with torch.inference_mode():
        model.prepare_conditionals(examples()["alder"].path)
    return model


@pytest.fixture(scope="module")
def prompt(ours):
    return ours[0].prompt(whole_voice("alder"))


def our_segment(ours, prompt, text, seed, **settings):
    family, spec = ours
    (segment,) = family.segments(text, prompt, spec.settings("", **settings), seed)
    return segment


def our_blocks(job, most_blocks):
    blocks = []
    while job.reason is None and len(blocks) < most_blocks:
        blocks += [event for event in advance(job) if isinstance(event, dllm_tts.Committed)]
    return blocks


def their_codes(theirs, text, seed, frames, block_size=16, steps=10, guidance=1.0, temperature=0.6):
    theirs.t3.set_block_size(block_size)
    torch.manual_seed(seed)
    options = {"num_steps": steps, "cfg_scale": guidance, "temperature": temperature, "backend": "torch"}
    ids = theirs._encode_text(text)
    return theirs.t3.generate(t3_cond=theirs.conds.t3, text_tokens=ids, total_speech_len=frames, **options)[0]


def test_at_full_size_the_loader_takes_exactly_the_tensors_that_they_save(tmp_path):
    from chatterbox_flash.model import ChatterboxFlashT3

    with torch.device("meta"):
        network = ChatterboxFlashT3()
    assert len(network.state_dict()) == 292
    model = T3.load(write_hollow(tmp_path / "t3", network), torch.device("cpu"), torch.bfloat16)
    with torch.device("meta"):
        assert model.backbone.config == T3().backbone.config


@pytest.mark.parametrize("text", TEXTS)
@pytest.mark.parametrize("expressiveness", [0.5, 1.3])
@torch.inference_mode()
def test_prompt(ours, theirs, prompt, text, expressiveness, monkeypatch):
    monkeypatch.setattr(theirs.conds.t3, "emotion_adv", torch.full((1, 1, 1), expressiveness))
    voice = theirs.t3.prepare_conditioning(theirs.conds.t3)
    expected = theirs.t3._build_prefix_emb(voice, theirs._encode_text(text), "cpu", torch.float32)[0]
    ids = ours[0].reader.ids(our_segment(ours, prompt, text, 0).text)
    torch.testing.assert_close(ours[0].model.prompt(prompt.voice, expressiveness, ids), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("block_size", [16, 32])
@torch.inference_mode()
def test_prior(ours, theirs, block_size):
    expected = theirs.t3._compute_uncond_block_prior(block_size, CODES, MASK, torch.float32, torch.device("cpu"))
    torch.testing.assert_close(ours[0].log_prior(block_size), expected.clamp_min(1e-8).log(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("guidance", [0.0, 1.0])
def test_logits_at_every_step(ours, theirs, prompt, guidance):
    job, seen, expected = our_segment(ours, prompt, TEXTS[1], 3, guidance=guidance).job, [], []
    choose = job.rule.choose
    job.rule.choose = lambda logits, canvas, cells, step: (
        seen.append((logits, cells)) or choose(logits, canvas, cells, step)
    )
    our_blocks(job, 3)
    their_codes(theirs, "Ready.", 0, 16)  # their prior goes through the same head
    with theirs.t3.speech_head.register_forward_hook(lambda _, __, logits: expected.append(logits)):
        their_codes(theirs, TEXTS[1], 3, 48, guidance=guidance)
    assert len(seen) > 10
    for (logits, cells), wanted in zip(seen, expected, strict=True):
        torch.testing.assert_close(logits, wanted[:, cells], atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [{}, {"guidance": 0.0}, {"guidance": 2.5, "temperature": 1.2}, {"temperature": 0.0}, {"steps": 1}, {"steps": 40}]
    + [{"block_size": 32, "steps": 6}, {"block_size": 96, "steps": 60}],
    ids=str,
)
@pytest.mark.parametrize("seed", range(3))
def test_codes_under_one_seed(ours, theirs, prompt, settings, seed):
    job = our_segment(ours, prompt, TEXTS[seed], seed, **settings).job
    blocks = our_blocks(job, 96 // job.plan.block_frames)
    expected = theirs._trim_to_eos(their_codes(theirs, TEXTS[seed], seed, 96, **settings))
    assert [code for block in blocks for code in block.codes] == expected.tolist()


def test_eos_ends_both_at_once_and_drops_the_cells_that_are_still_masked(ours, theirs, prompt, monkeypatch):
    # With an even prior, EOS is not left until last.
    monkeypatch.setattr(theirs.t3, "_compute_uncond_block_prior", lambda *_: torch.ones(MASK))
    monkeypatch.setattr(ours[0], "log_prior", lambda _: torch.zeros(MASK))
    dropped = 0
    for seed in range(4):
        job = our_segment(ours, prompt, TEXTS[1], seed).job
        blocks = our_blocks(job, 100)
        raw = their_codes(theirs, TEXTS[1], seed, job.plan.most_frames)
        assert job.reason == "eos" and EOS in job.known
        assert [code for block in blocks for code in block.codes] == theirs._trim_to_eos(raw).tolist()
        assert len(blocks[-1].skipped) == (raw == MASK).sum()
        dropped += len(blocks[-1].skipped)
    assert dropped


def test_waveform_from_the_clip(ours, theirs, prompt, monkeypatch):
    segment = our_segment(ours, prompt, TEXTS[1], 1)
    codes = [code for block in our_blocks(segment.job, 2) for code in block.codes]
    samples, given = segment.sound(codes, True), theirs.conds.gen
    tokens = given["prompt_token"][0]
    reference = type(prompt.reference)(tokens, given["prompt_feat"][0, : 2 * len(tokens)], given["embedding"][0])
    decoding = segment.sound.__self__.decoding
    mel, expected = their_inference(theirs.s3gen, reference, torch.tensor(codes), decoding, monkeypatch)
    torch.testing.assert_close(decoding.mel, mel, atol=1e-3, rtol=0)
    np.testing.assert_allclose(samples, expected, atol=1e-3, rtol=0)
