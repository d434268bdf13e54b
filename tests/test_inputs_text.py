"""Texts that break speech tools, and scripts, through the Python interface."""

import json
import pickle
import re
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pyloudnorm
import pytest
import soundfile

from dllm_tts import Audio, Committed, DllmTtsError, Finished, Revealed, Speech, Started, Trace, narration
from dllm_tts.audio.joining import TARGET_LUFS, Leveller
from dllm_tts.families import mini
from dllm_tts.narration import line_seed

SCRIPT = "[pause 0.5s] Dusk fell.\nAnna: It costs $5. [pause 2s] Really?\n\nben: Yes. [pause]"
LINES = [
    "Yes.", "The tide came in over the flats, and the boats began to lift.", "Oh.", "Is it far?", "Six.",
    "We walked along the old road until the lights were gone.", "Who?", "She sells sea shells.", "Good night.", "Stop!",
]  # fmt: skip


@pytest.fixture(scope="module")
def cast(tts, voice):
    return {"Anna": tts.voice("hazel"), "Ben": voice}


@pytest.fixture(scope="module")
def events(tts, voice, cast):
    return list(tts.stream(SCRIPT, voice, speakers=cast, seed=3))


def sound(speech, cue):
    return speech.audio[round(cue.start_s * speech.sample_rate) : round(cue.end_s * speech.sample_rate)]


def loudness(samples, rate):
    return pyloudnorm.Meter(rate).integrated_loudness(np.pad(samples, (0, max(0, rate * 2 // 5 + 1 - len(samples)))))


def phones(tts, speech):
    return [tts.family.label(code) for codes in speech.trace.replay() for code in codes]


def requests_made(tts, monkeypatch):
    made, stream_each = [], tts.stream_each
    monkeypatch.setattr(tts, "stream_each", lambda requests: stream_each(made.append(r) or r for r in requests))
    return made


def test_a_script_is_one_stream_with_its_lines_and_pauses(events):
    speech = Speech.collect(pickle.loads(pickle.dumps(events)))  # as they cross between processes on ZeroGPU
    said = [("", "Dusk fell."), ("Anna", "It costs $5."), ("Anna", "Really?"), ("Ben", "Yes.")]
    assert [(cue.speaker, cue.text) for cue in speech.lines] == said
    edges = [0, *(edge for cue in speech.lines for edge in cue[:2]), speech.duration_s]
    assert np.diff(edges)[::2] == pytest.approx([0.5, 0.45, 2, 0.7, 1])
    assert sum(np.count_nonzero(sound(speech, cue)) for cue in speech.lines) == np.count_nonzero(speech.audio)
    assert [(start.segment, start.seed) for start in speech.trace.segments] == [(index, 3) for index in range(4)]
    pieces = [event for event in events if isinstance(event, Audio)]
    assert [piece.offset for piece in pieces[1:]] == np.cumsum([len(p.samples) for p in pieces[:-1]]).tolist()
    totals = events[-1]
    assert (totals.passes, totals.audio_s) == (sum(isinstance(e, Revealed) for e in events), speech.duration_s)


def test_a_line_sounds_as_it_would_alone(tts, cast, events):
    speech = Speech.collect(events)
    alone = tts.speak("Really?", cast["Anna"], seed=line_seed(3, 2))
    np.testing.assert_array_equal(sound(speech, speech.lines[2]), alone.audio)


def test_speech_is_saved_with_a_loudness_and_subtitles(events, tmp_path):
    speech = Speech.collect(events)
    speech.save(tmp_path / "out.flac", loudness=-18)
    assert loudness(*soundfile.read(tmp_path / "out.flac")) == pytest.approx(-18, abs=0.3)
    speech.save_subtitles(tmp_path / "out.srt")
    assert re.search(r"00:00:00,500 -->.*Anna: It costs \$5\.", (tmp_path / "out.srt").read_text("utf-8"), re.S)


def test_times_leave_out_the_callers(tts, voice, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(narration, "time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    for event in tts.stream("Yes. No.", voice, seed=0):
        now[0] += 1000
        assert not isinstance(event, Finished) or 0 < event.first_audio_s <= event.elapsed_s < 1000


def test_without_speakers_a_name_is_read_out(tts):
    assert tts.reading("Anna: Hi. [pause] Bye.") == "Anna: Hi. Bye."


@pytest.mark.parametrize(
    ("ending", "cause"),
    [("Cleo: Hi.", "Cleo"), ("[pause soon]", "pause soon"), ("明天会下雨。", "“明天会下雨”.*omnivoice"), ("Да", "Да")],
)
def test_a_mistake_at_the_end_of_a_long_text_is_raised_by_the_call(tts, cast, ending, cause):
    with pytest.raises(DllmTtsError, match=cause):
        tts.stream("Anna: The tide came in over the flats.\n" * 4000 + ending, speakers=cast)


def test_a_long_text_is_read_only_as_it_is_spoken(tts, voice, monkeypatch):
    made = requests_made(tts, monkeypatch)
    stream = tts.stream("The tide came in over the flats. " * 5000, voice)
    next(event for event in stream if isinstance(event, Audio))
    stream.close()
    assert 0 < len(made) < 100


def test_a_long_run_takes_little_more_memory_than_its_sound(events):
    start = next(event for event in events if isinstance(event, Started))

    def run():
        yield start
        for block in range(1500):
            for step in range(8):
                codes = tuple(range(1000 + step, 1004 + step))
                yield Revealed(0, block, step, (0, 1, 2, 3), codes, tuple(1 / c for c in codes), (step > 3,) * 4)
            yield Committed(0, block, codes)
            yield Audio(0, block * 10_240, np.ones(10_240, np.float32), 16_000)

    tracemalloc.start()
    speech = Speech.collect(run())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.17 * speech.audio.nbytes  # an eighth is room to grow that is never touched
    assert speech.trace == Trace([event for event in run() if not isinstance(event, Audio)])
    assert speech.trace.replay() == [[1007, 1008, 1009, 1010] * 1500]


def test_the_reading_is_shown_and_can_be_overridden(tts, voice):
    text, entries = "Nguyen paid $5 for 明天 😀.", {"nguyen": "Win", "$5": "a fiver", "明天": "tomorrow", "😀": "too"}
    speech = tts.speak(text, voice, pronunciations=entries, seed=0)
    assert speech.trace.reading == tts.reading(text, entries) == "Win paid a fiver for tomorrow too."
    assert (speech.lines[0].text, speech.trace.warnings) == (text, [])


def test_typography_gives_the_same_speech_as_the_plain_form(tts, voice):
    fancy = tts.speak("\ufeff“It’s a well-\r\nknown\xa0site—see\r\nhttps://example.com…” 😀\r\n\r\n🎉", voice, seed=1)
    plain = tts.speak("It's a well-known site, see example dot com.", voice, seed=1)
    np.testing.assert_array_equal(fancy.audio, plain.audio)
    assert sorted(re.findall("[😀🎉]", "".join(fancy.trace.warnings))) == ["🎉", "😀"]


def test_one_word_is_that_word_alone(tts, voice):
    speech = tts.speak("Seven.", voice, seed=0)
    assert [phone for phone in dict.fromkeys(phones(tts, speech)) if phone != "pause"] == ["s", "eh", "v", "ah", "n"]
    assert 0.3 < speech.duration_s < 1.2


@pytest.mark.parametrize("text", ["?!…", "* * *", "[pause 2s]", "😀", "ʼ", "Anna:", " \n"])
def test_nothing_to_say_is_refused_by_the_call(tts, cast, text):
    with pytest.raises(DllmTtsError, match="nothing to say"):
        tts.stream(text, speakers=cast)


def test_an_endless_sentence_is_read_whole(tts):
    words = "the river ran under an old stone bridge and then".split() * 30
    assert re.findall(r"\w+", tts.reading(" ".join(words))) == words


def test_names_in_any_script_are_speakers_and_accents_are_read(tts, voice):
    assert tts.speak("李明: Zoë Dvořák.", speakers={"李明": voice}, seed=0).trace.reading == "Zoe Dvorak."


def test_the_last_consonant_is_heard_on_either_side_of_a_block_edge(tts, voice):
    edges = set()
    for seed in range(16):
        speech = tts.speak("Ask the cats.", voice, seed=seed, block_size=8)
        said = phones(tts, speech)
        last = max(frame for frame, phone in enumerate(said) if phone != "pause")
        assert (said[last], speech.trace.totals.reason, speech.duration_s) == ("s", "eos", len(said) / 50)
        assert np.abs(speech.audio[(last - 3) * 320 : last * 320]).max() > 10 * np.abs(speech.audio[-160:]).max()
        edges.add(last % 8)
    assert edges & {6, 7} and edges & {0, 1}


def test_reaching_the_length_limit_is_reported(tts, voice, monkeypatch):
    monkeypatch.setattr(mini, "Plan", lambda size, _, *ids, plan=mini.Plan: plan(size, 64, *ids))
    speech = tts.speak(f"Yes. {LINES[1]}", voice, seed=0)
    assert speech.trace.warnings == [f"The speech reached its length limit in “{LINES[1]}”"]


def test_sixty_lines_join_evenly_with_no_click_gap_or_drift(tts, cast):
    text = "\n".join(f"{'Ben' if index % 3 else 'Anna'}: {line}" for index, line in enumerate(LINES * 6))
    speech = tts.speak(text, speakers=cast, seed=11)
    sounds = [sound(speech, cue) for cue in speech.lines]
    assert len(sounds) == 60
    assert np.abs(np.diff([loudness(samples, speech.sample_rate) for samples in sounds])).max() < 3
    assert max(np.abs(samples[[0, -1]]).max() for samples in sounds) < 0.003
    assert max(b.start_s - a.end_s for a, b in zip(speech.lines, speech.lines[1:], strict=False)) < 0.5
    # The same sentence, early and late: Ben says it in lines 1 and 41, and Anna in line 21.
    early, late, other = (tts.family.codec.encode(sounds[i], speech.sample_rate).timbre.style for i in (1, 41, 21))
    assert (early - late).norm() < (early - other).norm() / 1.5


@pytest.mark.parametrize("gain", [0.25, 1, 4])
def test_real_speech_is_levelled_smoothly_as_it_comes(recording, gain):
    leveller, source = Leveller(16_000), gain * recording
    levelled = np.concatenate([leveller.push(source[at : at + 10_240], False) for at in range(0, len(source), 10_240)])
    assert loudness(levelled, 16_000) == pytest.approx(TARGET_LUFS, abs=1)
    heard = np.flatnonzero(source)
    assert np.abs(np.diff(np.log(levelled[heard] / source[heard])) / np.diff(heard)).max() < 0.05


@pytest.mark.parametrize("frames", [4, 8, 12])
def test_small_pieces_do_not_make_the_first_word_loud(recording, frames):
    speech = recording[np.argmax(np.abs(recording) > 0.01) :] * 10 ** ((TARGET_LUFS - loudness(recording, 16_000)) / 20)
    leveller, size = Leveller(16_000), 320 * frames
    opening = np.concatenate([leveller.push(speech[at : at + size], False) for at in range(0, 3840, size)])
    assert 20 * np.log10(opening.std() / speech[:3840].std()) < 3.5


def test_a_seed_gives_the_same_samples_and_trace_after_a_restart(events, tmp_path):
    program = (
        "import sys, numpy, dllm_tts; cast = {'Anna': 'hazel', 'Ben': 'alder'}; "
        "speech = dllm_tts.load('mini').speak(sys.argv[1], 'alder', speakers=cast, seed=3); "
        "numpy.save(sys.argv[2] + '/audio', speech.audio); speech.trace.save(sys.argv[2] + '/run.json')"
    )
    subprocess.run([sys.executable, "-c", program, SCRIPT, tmp_path], check=True)
    speech = Speech.collect(events)
    np.testing.assert_array_equal(np.load(tmp_path / "audio.npy"), speech.audio)
    here, there = (
        [replace(e, first_audio_s=0, elapsed_s=0) if isinstance(e, Finished) else e for e in trace.events]
        for trace in (speech.trace, Trace.load(tmp_path / "run.json"))
    )
    assert here == there
    assert json.loads((tmp_path / "run.json").read_bytes())["events"][0]["text"] == "Dusk fell."


def test_a_designed_voice_is_one_voice_and_the_narrators_alone(released, monkeypatch):
    tts = released["omnivoice"]
    made = requests_made(tts, monkeypatch)
    tts.speak("Hi. [pause] Yes.\nBen: No.\n[narrator] So.", speakers={"Ben": "alder"}, design="female", steps=1, seed=0)
    audition, first, second, bens, last = made
    assert audition.voice is None
    assert first.voice is second.voice is last.voice is not None
    assert (bens.voice is first.voice, bens.settings.design, last.settings.design) == (False, "", "female")


def test_a_duration_is_for_the_whole_text_or_is_refused(released, monkeypatch):
    tts, text = released["omnivoice"], "The tide came in over the flats. " * 70
    made = requests_made(tts, monkeypatch)
    next(tts.stream(text, duration=150, steps=1))
    assert [request.text for request in made] == [text.strip()]
    with pytest.raises(DllmTtsError, match="duration cannot be set"):
        tts.stream("Yes, I do. [pause] No, I do not.", duration=3)
