"""A job that starts from a partly known canvas."""

import numpy as np

from dllm_tts import Speech
from dllm_tts.diffusion.events import UNKNOWN
from dllm_tts.diffusion.trace import Trace

TEXT = "The harbour lights came on one by one."


def perform(tts, seed, given=(), **changes):
    settings = tts.spec.settings(tts.name, **changes)
    segment = next(tts.family.segments(TEXT, tts.prompt(tts.voice("alder")), settings, seed))
    segment.job.give(np.where(np.array(given) == UNKNOWN, segment.job.plan.mask_id, given))
    return Speech.collect(tts.perform([segment], seed, settings)).trace


def test_given_blocks_take_no_steps_and_leave_the_same_past(tts, tmp_path):
    whole = perform(tts, 1, temperature=0)
    size, (codes,) = whole.settings.block_size, whole.replay()
    rest = perform(tts, 2, codes[: 2 * size], temperature=0)
    assert [len(steps) for _, steps in rest.blocks()[:2]] == [0, 0]
    assert rest.blocks()[2:] == whole.blocks()[2:]
    rest.save(tmp_path / "run.json")
    assert Trace.load(tmp_path / "run.json").replay() == [codes]


def test_only_unknown_cells_are_revealed(tts):
    given = perform(tts, 1).replay()[0][:50]
    given[20:40] = [UNKNOWN] * 20
    trace = perform(tts, 2, given)
    codes, size = trace.replay()[0], trace.settings.block_size
    assert codes[:20] + codes[40:50] == given[:20] + given[40:]
    revealed = {block.block * size + cell for block, steps in trace.blocks() for step in steps for cell in step.cells}
    assert revealed & set(range(50)) == set(range(20, 40))
