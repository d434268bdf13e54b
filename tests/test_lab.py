"""What the lab shows and saves, without a browser."""

import base64
import gzip
import html
import json
import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from dllm_tts import DllmTtsError, Revealed, Speech, Trace
from dllm_tts.diffusion.events import END
from dllm_tts.diffusion.loop import runners_up
from dllm_tts.figures import save_figure
from dllm_tts.lab import recordings
from dllm_tts.lab.exhibits import exhibit
from dllm_tts.lab.experiments import PRESETS, Keeping, preset
from dllm_tts.lab.hearing import guess
from dllm_tts.lab.lessons import FRAMES, PROMPT_TOKENS, attention, lessons
from dllm_tts.lab.timeline import name_of, place_blocks, place_words
from dllm_tts.studio import lab_runs
from dllm_tts.studio.access import Access
from dllm_tts.studio.lab_actions import LabActions
from dllm_tts.studio.lab_bench import Bench, recorded
from dllm_tts.studio.lab_requests import understood
from dllm_tts.studio.speaker import Order, Speaker
from dllm_tts.studio.visitors import Visitors

TEXT = "Hello there. [pause 1s] The kettle is on. [pause 0.5s]"
MODELS = ["mini", "chatterbox-flash", "omnivoice"]


@pytest.fixture(scope="module")
def speech(tts, voice):
    return tts.speak(TEXT, voice, seed=3)


class Travelling(Speaker):
    """Work and results cross by pickle, as they do to a ZeroGPU worker."""

    def run(self, tts, work, seconds):
        for result in pickle.loads(pickle.dumps(work))(tts):
            yield pickle.loads(pickle.dumps(result))


@pytest.fixture(scope="module")
def ask(tts, released):
    models = released | {"mini": tts}
    shelf = SimpleNamespace(loaded=models, sources={name: name for name in models}, get=models.get)
    bench, visitors = Bench(shelf, Travelling(shelf)), Visitors(Access.of("0.0.0.0", None))

    def ask(action, token="a" * 32, **request):
        working = LabActions(bench, visitors, token).answer(understood({"action": action, **request}))
        try:
            while True:
                next(working)
        except StopIteration as finished:
            return finished.value

    return ask


def speak(ask, model="mini", text="Yes.", **settings):
    return ask("speak", model=model, text=text, voice="alder", seed="1", settings=settings)


def reopen(ask, content):
    return ask("reopen", name="run.json", gzip=base64.b64encode(gzip.compress(content)).decode(), voice="hazel")


def committed(run):
    return [event["codes"] for event in run["events"] if event["kind"] == "committed"]


def test_a_step_records_its_guesses_and_runners_up(tts, voice):
    block = place_blocks(tts.speak("Hello there.", voice, seed=0, temperature=0, follow_text=False).trace)[0]
    for taken, step in enumerate(block.steps, 1):
        assert len(step.guesses) == 32 - len(block.known(taken))
        others = np.reshape(step.runner_up_probabilities, (-1, 3))
        assert (others[:, 0] <= np.array(step.probabilities) + 1e-6).all() and (np.diff(others) <= 0).all()
        assert max(step.guess_probabilities, default=0) <= min(step.probabilities) + 1e-6
    assert runners_up(torch.tensor([[0.1, 0.4, 0.2, 0.3]]), torch.tensor([3]))[0].tolist() == [[1, 2, 0]]


def test_a_trace_keeps_everything_in_a_file_and_when_it_is_packed(speech, monkeypatch):
    assert Trace.from_json(speech.trace.to_json(), "it") == speech.trace
    monkeypatch.setattr("dllm_tts.speech._MOST_LOOSE_EVENTS", 3)
    assert Speech.collect(speech.trace.events).trace == speech.trace


def test_blocks_and_words_lie_where_their_sound_is(speech):
    blocks = place_blocks(speech.trace)
    words, quiet = place_words(blocks), np.ones(len(speech.audio), bool)
    for block in blocks:
        quiet[round(block.start_s * speech.sample_rate) : round(block.end_s * speech.sample_rate)] = False
    assert quiet.sum() == 1.5 * speech.sample_rate and not speech.audio[quiet].any()
    assert [word.text for word in words if word.aligned] == "Hello there. The kettle is on.".split()
    assert words[2].start_s - words[1].end_s > 1
    assert name_of(blocks[-1].segment, blocks[-1].known()[31]) == END


def test_guesses_come_closer_to_the_speech_step_by_step(speech, tts, voice):
    blocks = place_blocks(speech.trace)
    first, last = (guess(blocks, 1, steps, speech.audio, speech.sample_rate) for steps in (1, len(blocks[1].steps)))
    assert last.codes[last.context_frames :, 0].tolist() == list(blocks[1].committed.codes)
    assert first.codes.tolist() != last.codes.tolist()
    real = speech.audio[round(blocks[1].start_s * 16_000) : round(blocks[1].end_s * 16_000)]
    levels = [np.log(sound.reshape(-1, 320).std(1) + 1e-3) for sound in (last.sound(tts, voice), real)]
    assert np.corrcoef(*levels)[0, 1] > 0.9


def test_a_redraw_keeps_the_blocks_before_it(speech, tts, voice):
    blocks = place_blocks(speech.trace)
    kept = next(index for index, block in enumerate(blocks) if block.committed.segment == 1) + 1
    again = place_blocks(Keeping.blocks(blocks[:kept])(tts).speak(TEXT, voice, seed=4).trace)
    assert [(block.committed, []) for block in blocks[:kept]] == [(each.committed, each.steps) for each in again[:kept]]
    assert again[kept].committed != blocks[kept].committed


def test_the_recordings_are_the_presets_of_this_mini(tts):
    for name, specimen in recorded().items():
        trace = specimen.speech.trace
        assert trace.settings == replace(tts.defaults, **preset(name, tts.spec, 1))
        steps = [event for event in trace.events if isinstance(event, Revealed)]
        assert all(len(step.cells) == 1 for step in steps) == (name == "serial")
        assert (len(specimen.blocks) == 1) == (name == "whole")
    assert (recordings.FOLDER / "revision.txt").read_text() == tts.revision, "run `make samples`"


def test_the_training_view_has_the_staircase_and_masks_a_share_of_t(tts):
    rows, noised = attention(4), PROMPT_TOKENS + FRAMES
    assert rows[noised + 5] == "111" + "111100000000" + "000011110000"
    assert rows[PROMPT_TOKENS + 5] == "111" + "111111000000" + "000000000000"
    masked_from = np.array(lessons(tts)["clip"]["maskedFrom"])
    assert [np.mean(masked_from <= t) for t in (0, 0.5, 1)] == [0, pytest.approx(0.5, abs=0.1), 1]


@pytest.mark.parametrize("model", MODELS)
def test_every_model_can_be_heard_compared_redrawn_saved_and_reopened(ask, model):
    run = speak(ask, model, steps=2)
    assert ask("hear", run=run["name"], block=0, steps=1)["flac"]
    varied = ask("vary", run=run["name"], settings={"steps": 1})
    assert varied["totals"]["passes"] == len(varied["places"]) and varied["events"][0]["seed"] == 1
    kept = min(1, len(run["places"]) - 1)
    assert committed(ask("redraw", run=run["name"], block=kept))[:kept] == committed(run)[:kept]
    assert base64.b64decode(ask("save", run=run["name"], kind="svg")["base64"]).startswith(b"<?xml")
    again = reopen(ask, base64.b64decode(ask("save", run=run["name"], kind="json")["base64"]))
    assert (again["events"], again["places"], bool(again["sound"])) == (run["events"], run["places"], True)


def test_a_visitors_runs_are_theirs_alone_and_few(ask, monkeypatch):
    monkeypatch.setattr(lab_runs, "MOST_RUNS", 2)
    first, _, last = (speak(ask, steps=1) for _ in range(3))
    assert ask("save", run=last["name"], kind="json")["name"] == "run-1.json"
    for run, token in ((first, "a" * 32), (last, "b" * 32)):
        with pytest.raises(DllmTtsError, match="no longer has this run"):
            ask("save", token, run=run["name"], kind="json")


def test_the_studios_last_speeches_share_one_allowance(speech, monkeypatch):
    monkeypatch.setattr(lab_runs, "MOST_BYTES", 5 * speech.audio.nbytes)
    visitors = [lab_runs.KeptRuns() for _ in range(3)]
    for runs in (*visitors, visitors[0]):
        runs.spoke(speech, Order("mini", TEXT, None, 3, {}))
    assert [runs.spoken is not None for runs in visitors] == [True, False, True]


def test_mistakes_in_a_request_are_named(ask):
    mistakes = {
        "at most 12,000 characters": lambda: speak(ask, text="word " * 3000),
        "steps must be a whole number": lambda: speak(ask, steps=2.5),
        "no such step": lambda: ask("hear", run="blocks", block=99, steps=1),
        "did not understand": lambda: ask("hear", run="blocks", block=-1, steps=1),
        "larger than 64 MB": lambda: reopen(ask, bytes(65 * 10**6)),
    }
    for cause, mistake in mistakes.items():
        with pytest.raises(DllmTtsError, match=cause):
            mistake()
    assert {ask("vary", run="blocks", preset=name)["origin"] for name in PRESETS} == {"recorded"}


@pytest.mark.parametrize(
    ("event", "field", "value"),
    [
        (0, "block_frames", 10**9),
        (0, "frame_rate", 0),
        (0, "controls", ["steps", "<b>"]),
        (1, "cells", [99]),
        (1, "step", 5),
        (1, "guesses", [1]),
        (1, "runners_up", [2**70]),
        (2, "segment", 7),
        (-2, "codes", [0]),
        (-1, "audio_s", float("nan")),
    ],
)
def test_a_trace_that_no_run_could_make_is_damaged(speech, event, field, value):
    document = json.loads(speech.trace.to_json())
    document["events"][event][field] = value
    with pytest.raises(DllmTtsError, match="^run.json is not a trace, or is damaged.$"):
        Trace.from_json(json.dumps(document), "run.json")


def test_old_unfinished_and_foreign_traces_open(ask, speech, request):
    old = reopen(ask, (request.path.parent / "trace-v1.json").read_bytes())
    assert old["sound"] and not old["words"][0].aligned
    with pytest.raises(DllmTtsError, match="does not record the model's guesses"):
        ask("hear", run=old["name"], block=0, steps=1)
    assert reopen(ask, Trace(speech.trace.events[:-3]).to_json().encode("utf-16"))["totals"] is None
    assert reopen(ask, speech.trace.to_json().replace('"mini"', '"yours"').encode())["sound"] is None
    with pytest.raises(DllmTtsError, match="no finished block"):
        reopen(ask, Trace(speech.trace.events[:2]).to_json().encode())


def test_the_first_minis_trace_is_replayed_heard_and_varied(ask, request):
    old = reopen(ask, (request.path.parent / "trace-first-mini.json").read_bytes())
    assert old["sound"] and [(word.text, word.aligned) for word in old["words"]] == [("Yes.", True), ("No?", True)]
    assert ask("hear", run=old["name"], block=0, steps=1)["flac"]
    assert ask("vary", run=old["name"], settings={"steps": 2})["sound"]


def test_a_long_run_is_cut_and_says_so(speech):
    cut = exhibit(speech, longest_s=0.6)
    assert len(cut["places"]) == 1 and "Only the first" in cut["note"]


def test_figures_and_the_animation(speech, tmp_path):
    speech.save_figure(tmp_path / "run.gif")
    save_figure(speech.trace, tmp_path / "run.pdf")
    assert Image.open(tmp_path / "run.gif").n_frames > speech.trace.totals.passes / 2
    assert b"/Type3" not in (tmp_path / "run.pdf").read_bytes()
    with pytest.raises(DllmTtsError, match="must end in .html"):
        speech.save_html(tmp_path / "run.wav")


def test_the_command_line_writes_a_page_with_guesses(run, tmp_path):
    assert run("speak", "Yes.", "--html", "run.html", "-o", "out.wav")[0] == 0
    assert '"guesses":{"0:1"' in (tmp_path / "run.html").read_text(encoding="utf-8")


def test_a_notebook_gets_the_page_in_a_frame(speech, tmp_path):
    shown = speech._repr_html_()
    assert shown.startswith("<iframe") and shown.count("<") == 2 and '"flac":' in html.unescape(shown)
