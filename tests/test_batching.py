"""Callers, and the lines of a script, share forward passes and still get what they would get alone."""

import multiprocessing
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, islice, repeat, zip_longest
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dllm_tts
from dllm_tts import Audio, Committed, DllmTtsError, Finished, Revealed
from dllm_tts.compute.batching import Batch, Rounding
from dllm_tts.compute.packing import pack
from dllm_tts.diffusion import loop
from dllm_tts.engine import Request
from dllm_tts.families.mini import _STRIDE
from dllm_tts.family import Pace
from dllm_tts.runtime.batcher import MOST_JOBS, Batcher

SHORT, MIDDLING = "Yes.", "The kettle is on."
LONG = "The tide came in over the flats, and one by one the boats began to lift and swing at their moorings."
TEXTS = [SHORT, MIDDLING, "Is it far? Not very.", "Seven swans went by the mill."]


@pytest.fixture(scope="module")
def voices(tts, voice):
    return [voice, tts.voice("hazel")]


@pytest.fixture
def ask(tts, voice):
    """A block outlasts a turn, so that a request can be caught in the middle of one."""
    return lambda text, seed=0: Request(text, voice, seed, replace(tts.defaults, steps=2 * _STRIDE))


@pytest.fixture
def passes(tts, monkeypatch):
    """The jobs of each pass through torch, held weakly. One thread takes the events, so it has the only lane."""
    monkeypatch.setattr(tts.family, "graph", None)
    monkeypatch.setattr(tts.family, "pace", Pace(one_thread=True))
    monkeypatch.setattr(tts, "_batcher", Batcher())
    seen, run = [], loop._pass
    monkeypatch.setattr(loop, "_pass", lambda jobs: seen.append(list(map(weakref.ref, jobs))) or run(jobs))
    return seen


@pytest.fixture(scope="module")
def helped():
    """As it is loaded where there are several cores."""
    with patch("torch.get_num_threads", return_value=2):
        return dllm_tts.load("mini")


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def gist(pairs):
    """Everything in a stream but its timings."""
    kept = (event for _, event in pairs if not isinstance(event, Finished))
    return [(event.offset, event.samples.tobytes()) if isinstance(event, Audio) else event for event in kept]


def alone(tts, requests):
    return [gist(tts.stream_each([request])) for request in requests]


def interleaved(tts, requests):
    columns = zip(*zip_longest(*(tts.stream_each([request]) for request in requests)), strict=True)
    return [gist(filter(None, column)) for column in columns]


def as_a_script(tts, requests):
    pairs = list(tts.stream_each(requests))
    assert [index for index, _ in pairs] == sorted(index for index, _ in pairs)
    return [gist(pair for pair in pairs if pair[0] == index) for index in range(len(requests))]


def in_threads(tts, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: gist(tts.stream_each([request])), requests))


def until(stream, kind):
    return next(event for _, event in stream if isinstance(event, kind))


CHOICES = st.fixed_dictionaries(
    {
        "steps": st.integers(1, 4),
        "block_size": st.sampled_from([4, 13, 32, 50]),
        "temperature": st.sampled_from([0, 0.9, 1.5]),
        "follow_text": st.booleans(),
        "speed": st.sampled_from([1, 1.7]),
    }
)


@settings(max_examples=3)
@given(st.lists(st.tuples(st.sampled_from(TEXTS), st.integers(0, 1), st.integers(0, 99), CHOICES), min_size=3))
def test_each_request_gets_exactly_what_it_would_alone(tts, helped, voices, drawn):
    requests = [
        Request(text, voices[who], seed, tts.spec.settings("", **given)) for text, who, seed, given in drawn[:6]
    ]
    expected = alone(tts, requests)
    for together in (interleaved, as_a_script, in_threads):
        assert together(helped, requests) == expected


@pytest.mark.parametrize(
    ("name", "choices"),
    [
        ("chatterbox-flash", [{}, {"guidance": 0}, {"block_size": 23, "temperature": 1.2}]),
        ("omnivoice", [{}, {"guidance": 0}, {"duration": 2.2, "temperature": 1}]),
    ],
)
def test_the_released_models_batch_and_give_what_they_would_alone(released, name, choices, passes):
    tts = released[name]
    voice = tts.voice("alder")
    requests = [
        Request(text, voice, seed, tts.spec.settings(name, steps=3, **given))
        for seed, (text, given) in enumerate(zip(TEXTS[1:], choices, strict=True))
    ]
    assert interleaved(tts, requests) == alone(tts, requests)
    assert max(map(len, passes)) > 1


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("packed", [False, True])
@torch.inference_mode()
def test_rows_keep_their_bits_where_a_kernel_or_the_threads_would_change_them(count, packed, threads):
    threads(count)
    rng, layers, rounding = (
        torch.Generator().manual_seed(0),
        torch.nn.Sequential(torch.nn.Linear(4096, 520)),
        Rounding(),
    )
    if packed:
        pack(layers)
    for lengths in ([1, 4], [32, 32], [34, 7, 160], [64, 64, 64, 64, 64]):
        batch, x = Batch(lengths, rounding), torch.randn(1, sum(lengths), 4096, generator=rng)
        expected = [torch.nn.functional.silu(layers(part.clone())) for part in x.split(lengths, 1)]
        assert torch.equal(batch.curve(torch.nn.functional.silu, batch.product(layers[0], x)), torch.cat(expected, 1))


def test_callers_share_passes_up_to_a_limit(tts, ask, passes):
    streams = [tts.stream_each([ask(MIDDLING, seed)]) for seed in range(MOST_JOBS + 2)]
    for stream in streams:
        next(stream)
    list(streams[0])
    assert max(map(len, passes)) == MOST_JOBS


def test_a_script_looks_ahead_only_after_its_first_sound_and_only_so_far(tts, ask, passes):
    taken = []
    stream = tts.stream_each(taken.append(seed) or ask(MIDDLING, seed) for seed in count())
    until(stream, Audio)
    assert (len(taken), max(map(len, passes))) == (1, 1)
    for index, _ in stream:
        assert len(taken) <= index + MOST_JOBS
        if index == 12:
            break
    assert max(map(len, passes)) > MOST_JOBS // 2
    assert len({id(job()) for jobs in passes for job in jobs if job()}) <= MOST_JOBS
    stream.close()
    assert not any(job() for jobs in passes for job in jobs)


def test_a_short_request_beside_a_chapter_is_in_every_step_and_waits_for_no_early_work(tts, ask, passes, monkeypatch):
    chapter = tts.stream_each(repeat(ask(LONG)))
    until(chapter, Audio)
    list(islice(chapter, 2))
    assert len(tts._batcher.tickets) == 2
    steps, short = [], tts.stream_each([ask(SHORT)])
    monkeypatch.setattr("dllm_tts.runtime.batcher.step", lambda jobs: steps.append(len(jobs)) or loop.step(jobs))
    until(short, Committed)
    assert max(steps) == 2
    assert len(steps) <= ask(SHORT).settings.steps / _STRIDE


def test_a_caller_that_stops_listening_soon_costs_nothing_and_loses_nothing(tts, ask, passes):
    stalled = tts.stream_each([ask(LONG)])
    heard = list(islice(stalled, 2))
    job = passes[0][0]()
    alone(tts, [ask(LONG, 1)])
    assert job.block == 2
    assert [gist([*heard, *stalled])] == alone(tts, [ask(LONG)])


def test_a_helper_denoises_ahead_of_a_busy_caller_and_then_ends(tts, helped, ask):
    requests = [ask(LONG), ask(MIDDLING)]
    stream, heard = helped.stream_each(requests), []
    while len(helped._batcher.tickets) < 2 or not isinstance(heard[-1][1], Committed):
        heard.append(next(stream))
    for thread in threading.enumerate():
        if thread.name == "dllm-tts helper":
            thread.join()
    now, next_line = sorted(helped._batcher.tickets, key=lambda ticket: ticket.early)
    assert (now.job.block - now.blocks_read, next_line.job.reason) == (2, "eos")
    assert gist([*heard, *stream]) == sum(alone(tts, requests), [])


def test_a_mistake_is_raised_when_its_turn_comes(tts, ask):
    def broken():
        yield from (ask(MIDDLING), ask(MIDDLING))
        raise DllmTtsError("The script is damaged.")

    for requests in ([ask(MIDDLING), ask(MIDDLING), ask("?!"), ask(SHORT)], broken()):
        finished = []
        with pytest.raises(DllmTtsError):
            finished.extend(index for index, event in tts.stream_each(requests) if isinstance(event, Finished))
        assert finished == [0, 1]


@pytest.mark.parametrize("part", ["_part", "logits"])
def test_a_failure_in_a_shared_pass_fails_only_its_request(tts, ask, passes, part):
    expected, doomed, other = (
        alone(tts, [ask(MIDDLING)]),
        tts.stream_each([ask(LONG)]),
        tts.stream_each([ask(MIDDLING)]),
    )
    until(doomed, Revealed)
    job, heard = passes[-1][0](), list(islice(other, 2))
    setattr(job.denoiser, part, lambda *_: torch.empty(2**50))
    passes.clear()
    assert [gist([*heard, *other])] == expected
    assert len(passes[0]) == 2
    with pytest.raises(DllmTtsError, match="not enough memory"):
        list(doomed)


def test_an_interrupted_step_leaves_the_model_working(tts, ask, monkeypatch):
    def interrupt(jobs):
        raise KeyboardInterrupt

    expected = alone(tts, [ask(SHORT)])
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_pass", interrupt)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                alone(tts, [ask(SHORT)])
    assert alone(tts, [ask(SHORT)]) == expected


def test_speaking_leaves_the_thread_count_alone_and_does_not_depend_on_it(tts, ask, threads):
    spoken = []
    for wanted in (1, 3):
        threads(wanted)
        spoken.append(gist(pair for pair in tts.stream_each([ask(MIDDLING)]) if torch.get_num_threads() == wanted))
    assert spoken[0] == spoken[1] != []


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_in_the_middle_of_a_step_can_speak(tts, ask, monkeypatch):
    expected, inside, forked = alone(tts, [ask(SHORT)]), threading.Event(), threading.Event()

    def held(jobs):
        if not inside.is_set():
            with tts._batcher.changed:
                inside.set()
                forked.wait()
        return loop.step(jobs)

    def child():
        # In a new thread, as on ZeroGPU: the one that forked would wait for an OpenMP team that is gone.
        np.testing.assert_equal(ThreadPoolExecutor(1).submit(alone, tts, [ask(SHORT)]).result(), expected)

    monkeypatch.setattr(tts._batcher, "lanes", 1)
    monkeypatch.setattr("dllm_tts.runtime.batcher.step", held)
    with ThreadPoolExecutor(1) as pool:
        parent = pool.submit(alone, tts, [ask(SHORT)])
        inside.wait()
        (process := multiprocessing.get_context("fork").Process(target=child)).start()
        forked.set()
        process.join(60)
        process.kill()
    assert (process.exitcode, parent.result()) == (0, expected)
