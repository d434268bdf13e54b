"""The model over a published codec: training computes what decoding and transformers do."""

from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from accelerate.utils import send_to_device

from benchmarks.plain import Plain, padded, read_qwen, write_qwen
from dllm_tts.families.trained import Frames
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.trained import MARKS, Layout, TrainedModel
from dllm_tts.models.trained_text import Reader, lines
from dllm_tts.runtime.cache import Caches
from dllm_tts.training.base_model import Base
from dllm_tts.training.batches import Share
from dllm_tts.training.buffers import Buffers
from dllm_tts.training.objective import bidirectional, collate, draw_mask, make_example, masked_loss, normalised
from dllm_tts.training.tiles import GPU_STEP
from dllm_tts.training.trained_task import Denoising
from tests.test_method import DEVICES, logits, training_states

CODES = 20
SHAPE = {
    "vocab_size": 300,
    "hidden_size": 56,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "initializer_range": 0.2,
}


def small(codebooks):
    torch.manual_seed(0)
    return TrainedModel(BackboneConfig(32, 2, 4, 48, groups=2, qkv_bias=True), 50, codebooks, CODES)


def layout(codebooks):
    return Layout([3, 4, 5], np.arange(7 * codebooks).reshape(7, -1) % CODES, range(9), 700)


def example(codebooks, frames, block_size):
    rng = np.random.default_rng(frames)
    masked = draw_mask(rng, frames // block_size + 1, block_size * codebooks)
    return make_example(layout(codebooks), rng.integers(CODES, size=(frames, codebooks)), masked, CODES, CODES + 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("codebooks", "frames", "block_size", "guidance"), [(1, 600, 32, 0), (3, 40, 7, 0), (3, 40, 16, 2)]
)
@torch.inference_mode()
def test_training_logits_equal_cached_decoding_logits(codebooks, frames, block_size, guidance, device):
    model, told = small(codebooks).to(device), example(codebooks, frames, block_size)
    untold = told._replace(unseen=layout(codebooks).read_first)
    guided, unguided = map(model.head, training_states(model, [told, untold], device, GPU_STEP))
    trained = torch.lerp(unguided, guided, 1 + guidance).view(-1, block_size * codebooks, CODES + 1)
    blocks = Frames(model, Caches(model.backbone), layout(codebooks), block_size, guidance)
    noised, clean = (ids[told.clean :].reshape(len(trained), -1) for ids in (told.ids, told.targets))
    for block, expected in enumerate(trained):
        canvas = torch.tensor(noised[block], device=device)
        for cells in (torch.arange(len(canvas), device=device), (canvas == model.mask_id).nonzero()[:, 0]):
            torch.testing.assert_close(logits(blocks, canvas, cells)[0], expected[cells], atol=1e-4, rtol=0)
        blocks.commit(clean[block])


@torch.inference_mode()
def test_only_the_bidirectional_stage_sees_later_blocks():
    model, first = small(2), example(2, 30, 8)
    second = first._replace(ids=np.r_[first.ids[:-1], (first.ids[-1:] + 1) % CODES])
    before, after = training_states(model, [first, second])
    torch.testing.assert_close(before[:24], after[:24])
    before, after = training_states(model, [bidirectional(first), bidirectional(second)])
    assert (before != after).any(1).all()


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    root = tmp_path_factory.mktemp("bases")
    return {
        kind: write_qwen(root / kind, kind, **SHAPE, head_dim=4 * n) for n, kind in enumerate(("qwen2", "qwen3"), 1)
    }


def from_base(folder):
    torch.manual_seed(0)
    base = Base(str(folder))
    base.fill(model := TrainedModel(base.backbone, base.text_ids, 1, CODES))
    return model


@pytest.mark.parametrize("kind", ["qwen2", "qwen3"])
@torch.inference_mode()
def test_the_backbone_gives_transformers_logits(bases, kind):
    model, ids = from_base(bases[kind]), torch.arange(0, 300, 7)
    cache = Caches(model.backbone).lend(model, 1, len(ids))
    hidden = cache.read(model.embed(-1 - MARKS - ids), torch.arange(len(ids))[:, None])
    expected = read_qwen(bases[kind])(ids[None]).logits[0]
    torch.testing.assert_close(hidden @ model.text_embedding.weight[MARKS:].T, expected, atol=1e-4, rtol=0)


def test_the_loss_and_gradients_are_the_plain_implementations(bases):
    examples = normalised([example(1, frames, 32) for frames in (20, 530, 64)])
    ours, plain = Denoising(from_base(bases["qwen2"])), Plain(bases["qwen2"], from_base(bases["qwen2"]))
    Buffers(ours)
    losses = ours(collate(examples))["codes"], plain(padded(examples))["codes"]
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    for name, weight in plain.ends.named_parameters():
        torch.testing.assert_close(ours.model.get_parameter(name).grad, weight.grad)
    torch.testing.assert_close(
        ours.model.backbone.layers[0].down.weight.grad, plain.qwen.layers[0].mlp.down_proj.weight.grad
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("bf16", [False, True])
def test_kept_buffers_train_as_torchs_own_layers_do(bf16, device):
    batches = send_to_device([collate(normalised([example(3, frames, 8)])) for frames in (20, 45)], device)
    stock, ours = (Denoising(small(3)).to(device) for _ in range(2))
    buffers = Buffers(ours)
    for between_steps in (buffers.refresh, buffers.release, buffers.refresh):
        for model, batch in product((stock, ours), batches):
            with torch.autocast(device, torch.bfloat16, enabled=bf16):
                loss = model(batch)["codes"]
            loss.backward()
        for expected, weight in zip(stock.parameters(), ours.parameters(), strict=True):
            assert (weight.grad - expected.grad).norm() <= (1e-2 if bf16 else 1e-5) * expected.grad.norm()
            weight.data.copy_(expected.data.sub_(expected.grad))
        stock.zero_grad()
        ours.zero_grad(set_to_none=False)
        between_steps()


def test_the_loss_in_slices_is_torchs_cross_entropy():
    scores, targets, weights = torch.randn(70, 65_537, requires_grad=True), torch.arange(70) * 900, torch.rand(70)
    losses = masked_loss(scores, targets, weights), F.cross_entropy(scores, targets, reduction="none") @ weights
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss, scores) for loss in losses), atol=1e-8, rtol=1e-4)


@pytest.mark.parametrize("processes", [1, 2, 3, 8])
def test_micro_batches_hold_every_clip_once_and_equal_work(processes):
    sizes = np.random.default_rng(0).integers(100, 1500, 128)
    parts = Share(0, processes, 8000).divide(sizes.tolist())
    loads = [sizes[part].sum() for part in parts]
    assert sorted(sum(parts, [])) == list(range(128)) and len(parts) % processes == 0
    assert max(loads) < min(1.1 * min(loads), 8000 * 1.05)


@pytest.mark.parametrize("text", ["It rained all day. " * 9 + "Then it stopped!", "今天下雨了。" * 30, "x" * 500])
def test_a_long_text_is_cut_into_lines_and_loses_nothing(text):
    parts = lines(Reader(None, english=False).read(text).text, 60)
    assert "".join(parts).replace(" ", "") == text.replace(" ", "") and max(map(len, parts)) <= 61
    assert text[0] == "x" or all(part[-1] in ".!。" for part in parts)
