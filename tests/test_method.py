"""The mask, the objective and the decoding rule."""

from itertools import groupby

import numpy as np
import pytest
import torch
from accelerate.utils import send_to_device
from hypothesis import given
from hypothesis import strategies as st

from dllm_tts import Committed, Revealed, Settings
from dllm_tts.diffusion.chain import Chain
from dllm_tts.diffusion.loop import Job, Plan
from dllm_tts.diffusion.rules import Threshold, propose, select
from dllm_tts.diffusion.settings import ORDERS
from dllm_tts.diffusion.staircase import Slots, staircase
from dllm_tts.families.mini import denoiser
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.mini import CODES, Layout, MiniModel, chain
from dllm_tts.models.tokens import tokenize
from dllm_tts.runtime.cache import Caches
from dllm_tts.text.phones import LEVELS, PARTS, PHONES
from dllm_tts.training.objective import collate, draw_mask, make_example, read_both_copies
from tests.stepping import advance

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available(), *["mps"] * torch.backends.mps.is_available()]


def tiny():
    torch.manual_seed(0)
    return MiniModel(BackboneConfig(width=32, layers=2, heads=2, hidden=48))


def layout(seed):
    rng = np.random.default_rng(seed)
    return Layout(rng.integers(100, size=4 + seed), rng.integers(CODES, size=9 + 5 * seed), rng.integers(100, size=12))


def logits(blocks, canvas, cells):
    return blocks.logits(blocks.forward([blocks], [canvas])[0], cells)


@pytest.fixture(scope="module")
def mask():
    """Three blocks of four, as `[query copy, block, cell, key copy, block, cell]`; copy 0 is the noised one."""
    place = torch.arange(12).repeat(2)
    slots = Slots(place, place // 4, torch.arange(24) < 12)
    return staircase(slots, slots).reshape(2, 3, 4, 2, 3, 4)


def test_a_noised_block_sees_all_of_itself_and_no_other_noise(mask):
    for block in range(3):
        for other in range(3):
            assert (mask[0, block, :, 0, other] == (block == other)).all()
    assert not mask[1, :, :, 0].any()


def test_any_block_sees_the_clean_blocks_before_it_and_none_after(mask):
    for block in range(3):
        assert mask[:, block, :, 1, :block].all()
        assert not mask[:, block, :, 1, block + 1 :].any()
        assert not mask[0, block, :, 1, block].any()


def test_a_clean_block_sees_itself_causally(mask):
    for block in range(3):
        assert torch.equal(mask[1, block, :, 1, block], torch.ones(4, 4, dtype=torch.bool).tril())


def training_states(model, examples, device="cpu", tile_step=32):
    """Each example's hidden states over its noised copy, masked or not, from one batch."""
    batch = collate(examples, tile_step)
    places = [start + torch.arange(x.clean, len(x.ids)) for start, x in zip(batch.starts, examples, strict=True)]
    hidden, _ = read_both_copies(model, send_to_device(batch._replace(rows=torch.cat(places)), device))
    return hidden.split([len(own) for own in places])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("block_size", [5, 32])
@torch.inference_mode()
def test_training_logits_equal_cached_decoding_logits(block_size, device):
    model, rng = tiny().to(device), np.random.default_rng(0)
    lines = [rng.integers(CODES, size=length) for length in (300, 37)]
    masks = [draw_mask(rng, len(codes) // block_size + 1, block_size) for codes in lines]
    examples = [make_example(layout(i), lines[i], masks[i], model.eos_id, model.mask_id) for i in range(2)]
    cells = torch.arange(block_size, device=device)
    for index, (example, hidden) in enumerate(zip(examples, training_states(model, examples, device), strict=True)):
        (own := layout(index)).most_frames = 400
        blocks = denoiser(model, Caches(model.backbone), own, block_size)
        noised, clean = (ids[example.clean :].reshape(-1, block_size) for ids in (example.ids, example.targets))
        for block, expected in enumerate(model.head(hidden).split(block_size)):
            for _ in range(2):  # a block's first step also stores the block before it
                canvas = torch.tensor(noised[block], device=device)
                torch.testing.assert_close(logits(blocks, canvas, cells)[0], expected, atol=1e-4, rtol=0)
            blocks.commit(clean[block])


@torch.inference_mode()
def test_a_voice_read_once_gives_the_same_logits():
    model, voice = tiny(), ([5, 6, 7], np.arange(20))
    caches = Caches(model.backbone)
    read = denoiser(model, caches, Layout(*voice, [0]), 1).past
    fresh, reused = (denoiser(model, caches, Layout(*voice, [1, 2, 3]), 8, past) for past in (None, read))
    canvas, cells = torch.full((8,), model.mask_id), torch.arange(8)
    torch.testing.assert_close(logits(reused, canvas, cells), logits(fresh, canvas, cells), atol=1e-4, rtol=0)


def test_every_position_after_the_codes_is_eos_and_only_masked_cells_count():
    model, masked = tiny(), draw_mask(np.random.default_rng(1), 2, 8)
    example = make_example(layout(0), np.arange(11), masked, model.eos_id, model.mask_id)
    assert example.targets[example.clean :, 0].tolist() == [*range(11), *[model.eos_id] * 5]
    assert np.array_equal(example.weights[:, 0] > 0, example.ids == model.mask_id)


class Networkless:
    device, company = torch.device("cpu"), None

    def forward(self, denoisers, canvases):
        return canvases


class Scripted(Networkless):
    """A denoiser that wants `script`, with a fixed probability."""

    mask_id, eos_id, most_frames = 11, 10, 24

    def __init__(self, script, probability):
        self.script, self.probability, self.start = np.array(script + [self.eos_id] * 200), probability, 0

    def logits(self, canvas, cells):
        probabilities = torch.full((len(cells), 11), (1 - self.probability) / 10)
        probabilities[range(len(cells)), self.script[self.start + cells.numpy()]] = self.probability
        return probabilities.log()[None]

    def commit(self, canvas):
        self.start += len(canvas)


def start(denoiser, settings, chain=None):
    plan = Plan(settings.block_size, denoiser.most_frames, denoiser.mask_id, denoiser.eos_id)
    return Job(denoiser, Threshold(settings, np.random.default_rng(0), chain), plan)


def decode(denoiser, **settings):
    job, events = start(denoiser, Settings(**settings)), []
    while job.reason is None:
        events += advance(job)
    codes = [code for event in events if isinstance(event, Committed) for code in event.codes]
    return [event for event in events if isinstance(event, Revealed)], codes, job.reason


def test_a_sure_block_stops_early_and_eos_ends_the_stream():
    steps, codes, reason = decode(Scripted(list(range(10)), 0.9), block_size=8)
    assert (len(steps), codes, reason) == (2, list(range(10)), "eos")
    assert not any(forced for step in steps for forced in step.forced)


def test_an_unsure_block_is_forced_to_finish_in_time():
    steps, codes, _ = decode(Scripted([3] * 7, 0.3), block_size=8, steps=4)
    assert [step.forced for step in steps] == [(True, True)] * 4
    assert codes == [3] * 7


def test_a_stream_that_never_ends_is_cut_and_says_so():
    assert decode(Scripted([1] * 100, 0.9), block_size=8)[1:] == ([1] * 24, "length")


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=40),
    st.integers(1, 20),
    st.floats(0, 1),
    st.sampled_from(["confidence", "position"]),
)
def test_a_step_reveals_every_sure_cell_and_enough_to_finish(confidence, steps, threshold, order):
    settings, left = Settings(steps=steps, threshold=threshold, order=order), np.array(confidence)
    for step in range(steps):
        chosen, forced = select(left, step, settings)
        assert set(chosen[~forced]) == set(np.flatnonzero(left > threshold))
        rest = np.delete(left, chosen)
        assert order == "position" or not len(rest) or rest.max() <= left[chosen].min()
        if not len(left := rest):
            break
    assert not len(left)


@pytest.mark.parametrize(("temperature", "share"), [(0, 1.0), (0.5, 0.64 / 0.68), (1, 0.8)])
def test_codes_are_drawn_with_the_tempered_probabilities(temperature, share):
    logits = torch.tensor([[0.0, 0.2, 0.8, 0.0]]).log().expand(20_000, -1)
    codes, confidence = propose(logits, temperature, np.random.default_rng(0))
    assert set(codes) <= {1, 2}
    assert np.mean(codes == 2) == pytest.approx(share, abs=0.01)
    np.testing.assert_allclose(confidence, np.where(codes == 2, 0.8, 0.2), atol=1e-6)


class Babbling(Networkless):
    """A denoiser that knows nothing."""

    mask_id, eos_id, most_frames = CODES + 1, CODES, 10**4

    def logits(self, canvas, cells):
        return 3 * torch.randn(1, len(cells), CODES + 1)

    def commit(self, canvas):
        pass


@given(
    st.lists(st.lists(st.sampled_from(PHONES[1:]), min_size=1, max_size=5), min_size=1, max_size=4),
    st.builds(
        Settings, st.integers(1, 8), st.integers(4, 20), st.floats(0, 1), st.floats(0, 2), st.sampled_from(ORDERS)
    ),
)
def test_following_the_text_says_every_phone_in_order_whatever_the_model_wants(words, settings):
    torch.manual_seed(0)
    job = start(Babbling(), settings, chain(tokenize([*words, "."])))
    events = []
    while job.reason is None:
        events += advance(job)
    codes = [code for event in events if isinstance(event, Committed) for code in event.codes]
    said = [name for name, _ in groupby(PHONES[code // (PARTS * LEVELS)] for code in codes)]
    meant = [name for name, _ in groupby(phone for word in words for phone in word)]
    assert said in ([*meant, "SIL"], ["SIL", *meant, "SIL"])


@pytest.mark.parametrize("seed", range(5))
def test_one_step_gives_brief_sounds_their_time_even_if_no_cell_is_sure_of_them(seed):
    rng, lengths = np.random.default_rng(seed), np.array([3, 5, 1, 1, 6, 1, 1, 1, 5, 8])
    sounds = np.array([0, 1, 2, 3, 4, 2, 3, 5, 1, 6])  # some come twice
    ends = (lengths * rng.gamma(16, 1 / 16, (2000, len(lengths)))).cumsum(1)
    places = (np.arange(32)[:, None, None] + 0.5 > ends[:, :-1]).sum(-1)
    chances = np.stack([(sounds[places] == sound).mean(1) for sound in range(7)], 1)
    line = Chain(sounds, np.ones(len(sounds), bool), np.full(len(sounds), 99), 1)
    hanging_back, middle, hurrying = (
        line.propose(chances, np.full(32, 99), np.arange(32), quantile).tolist() for quantile in (0.1, 0.5, 0.9)
    )
    said, frames = zip(*((sound, len(list(run))) for sound, run in groupby(middle)), strict=True)
    assert list(said) == sounds.tolist() and np.abs(frames - lengths).max() <= 1
    assert hanging_back.count(6) < middle.count(6) < hurrying.count(6)


def test_following_the_text_moves_a_stuck_model_on():
    class Stuck(Babbling):
        most_frames = 320

        def logits(self, canvas, cells):
            return torch.zeros(1, len(cells), CODES + 1).index_fill(2, torch.tensor(PARTS * LEVELS), 30)

    job = start(Stuck(), Settings(order="position"), chain(tokenize([PHONES[1:4], "."])))
    codes = []
    while job.reason is None:
        codes += [code for event in advance(job) if isinstance(event, Committed) for code in event.codes]
    assert job.reason == "eos"
    assert codes.count(PARTS * LEVELS) == 7
