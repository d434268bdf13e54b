import json
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyloudnorm
import pysubs2
import pytest
import soundfile

from dllm_tts import Audio, Finished, Project, Started
from dllm_tts.audio.writing import to_pcm16
from dllm_tts.errors import DllmTtsError, FormatError, OutputError, ProjectError, SettingError, TextError
from dllm_tts.projects.journal import KEEP_DAYS, Journal, journals_folder

SCRIPT = "Ann: Good morning. Is the shop open?\nBob: Yes. [pause 1s] Come in.\n\nAnn: Thank you. [pause 0.5s]"
STORED = Path(__file__).with_name("project-v1.dllm")


class Counting:
    """No more of a model than a project may use. It notes the texts that it speaks."""

    def __init__(self, tts):
        self.name, self.spec, self.sample_rate = tts.name, tts.spec, tts.sample_rate
        self.check, self.transcribed, self.reading = tts.check, tts.transcribed, tts.reading
        self.revision, self._speak, self.spoken = tts.revision, tts.stream_each, []

    def stream_each(self, requests):
        return self._speak(self.spoken.append(request.text) or request for request in requests)


def sound(stream):
    events = [event for _, event in stream if isinstance(event, Audio)]
    assert [event.offset for event in events] == np.cumsum([0] + [len(e.samples) for e in events[:-1]]).tolist()
    return to_pcm16(np.concatenate([event.samples for event in events]))


def facts(project):
    lines = [
        (line.written, line.chosen, [vars(take) | {"pcm": take.pcm.tobytes()} for take in line.takes])
        for line in project.lines
    ]
    voices = {name: (voice.samples.tobytes(), voice.transcript) for name, voice in project.voices.items()}
    about = project.seed, project.model, project.settings, project.pronunciations, project.labels, project.script
    return lines, voices, about


def stale(project):
    return [index for index in range(len(project.lines)) if not project.is_current(index)]


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DLLM_TTS_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def model(tts):
    return Counting(tts)


@pytest.fixture(scope="module")
def saved(tts, tmp_path_factory):
    project = Project(SCRIPT, 7, resumable=False)
    project.speak(tts)
    project.save(path := tmp_path_factory.mktemp("saved") / "shop.dllm")
    return path


@pytest.fixture
def project(saved):
    return Project.load(saved, resumable=False)


def test_a_project_gives_the_samples_and_cues_of_speak(tts, model, tmp_path):
    project = Project(SCRIPT, 7)
    project.settings, project.pronunciations = {"speed": 1.2}, {"shop": "store"}
    speech = tts.speak(SCRIPT, seed=7, speakers=project.voices, pronunciations={"shop": "store"}, speed=1.2)
    np.testing.assert_array_equal(sound(project.stream(model)), to_pcm16(speech.audio))
    again = list(project.stream(model))
    np.testing.assert_array_equal(sound(again), to_pcm16(speech.audio))
    assert (len(model.spoken), {type(event) for _, event in again}) == (5, {Audio})
    assert [index for index, _ in again] == [0, 1, 2, 3, 4, 4]
    assert project.take(1).reading == "Is the store open?"
    project.export(tmp_path / "project.wav", None)
    project.export_subtitles(tmp_path / "project.srt")
    speech.save(tmp_path / "speech.wav")
    speech.save_subtitles(tmp_path / "speech.srt")
    for suffix in ("wav", "srt"):
        assert (tmp_path / f"project.{suffix}").read_bytes() == (tmp_path / f"speech.{suffix}").read_bytes()


def test_only_the_changed_line_is_spoken_and_only_it_changes_in_the_export(project, model, tmp_path):
    def exported():
        project.export(tmp_path / "out.wav")
        project.export_subtitles(tmp_path / "out.vtt")
        return soundfile.read(tmp_path / "out.wav")[0], pysubs2.load(tmp_path / "out.vtt")

    before, old = exported()
    project.edit(2, text="Yes, until noon.")
    with pytest.raises(ProjectError, match="Line 3 has not been spoken"):
        exported()
    project.speak(model)
    after, cues = exported()
    assert model.spoken == ["Yes, until noon."]
    head, tail = old[2].start * 16, len(before) - old[2].end * 16
    np.testing.assert_array_equal(np.r_[after[:head], after[-tail:]], np.r_[before[:head], before[-tail:]])
    meter = pyloudnorm.Meter(16_000)
    assert meter.integrated_loudness(after) == pytest.approx(-16, abs=0.5)
    assert np.ptp([meter.integrated_loudness(after[cue.start * 16 : cue.end * 16]) for cue in cues]) < 3


def test_takes_are_kept_to_choose_from(project, model):
    first = project.take(1)
    heard = sound(project.redo(model, 1))
    np.testing.assert_array_equal(heard, project.take(1).pcm)
    assert not np.array_equal(heard, first.pcm)
    project.edit(1, text="Are you open?")
    list(project.redo(model, 1))
    assert len({take.seed for take in project.lines[1].takes}) == 3
    project.choose(1, 0)
    assert (project.take(1), project.lines[1].text, stale(project)) == (first, "Is the shop open?", [])
    assert "Is the shop open?" in project.script
    project.edit(1, text="Are you open?")
    assert (project.lines[1].chosen, stale(project)) == (2, [])


@pytest.mark.parametrize(
    ("change", "lines"),
    [
        (lambda p: p.edit(2, speaker="ANN"), [2]),
        (lambda p: p.edit(2, pause_s=2), []),
        (lambda p: p.cast("bob", "spruce"), [2, 3]),
        (lambda p: p.cast("Bob", p.labels["Bob"]), []),
        (lambda p: p.pronunciations.update(shop="store", absent="away"), [1]),
        (lambda p: p.settings.update(speed=1, steps=None), []),
        (lambda p: p.settings.update(speed=1.5), [0, 1, 2, 3, 4]),
        (lambda p: setattr(p, "model", "omnivoice"), [0, 1, 2, 3, 4]),
        (lambda p: setattr(p, "script", "Cy: Look.\n" + SCRIPT), [0]),
        (lambda p: setattr(p, "script", "\ufeff" + SCRIPT.replace("\n", "\r\n").replace("Ann", "ANN")), []),
        (lambda p: setattr(p, "script", "Bob: Come in.\nAnn: Thank you. Good morning."), []),
    ],
)
def test_a_change_makes_just_its_own_lines_stale(project, change, lines):
    change(project)
    assert stale(project) == lines


def test_a_rewritten_script_keeps_takes_with_their_lines(project):
    takes = [line.take for line in project.lines]
    project.script = "Ann: Good morning. Hello. Is the big shop open?\nBob: Certainly. Come in."
    assert [line.take for line in project.lines] == [takes[0], None, takes[1], takes[2], takes[3]]
    assert stale(project) == [1, 2, 3]


def test_equal_lines_keep_their_own_takes(model):
    project = Project("One. Yes. Two. Yes.", 1)
    project.speak(model)
    last = project.take(3)
    project.script = "Two. Yes."
    assert project.take(1) is last


def test_a_line_of_two_sentences_survives_a_change_to_the_script(project, model):
    project.edit(2, text="Yes.\nIt is.")
    project.speak(model)
    project.script += "\nBob: Goodbye."
    assert (project.lines[2].text, stale(project)) == ("Yes. It is.", [5])


def test_a_pause_in_an_edit_is_never_read_out(project):
    project.edit(0, text="Good [pause 2s] morning.")
    assert [(line.text, line.pause_s) for line in project.lines[:2]] == [("Good", None), ("morning.", 2)]


def test_speakers_get_different_voices():
    project = Project("Two people meet.\n\nAnn: Hello.\nBob: Hello.")
    project.cast("Bob", project.labels["Ann"])
    assert project.speakers == ["", "Ann", "Bob"]
    assert len(set(project.labels.values())) == 3


def test_casting_finds_a_speaker_who_looked_like_a_heading():
    project = Project("Question: Is it far?\nAnswer: Not very.")
    project.cast("Question", "hazel")
    project.cast("Answer", "alder")
    assert [(line.speaker, line.text) for line in project.lines] == [
        ("Question", "Is it far?"),
        ("Answer", "Not very."),
    ]


def test_a_line_is_kept_once_it_is_finished_and_not_before(model):
    project = Project(SCRIPT, 7)
    for stop, kept in (((1, Finished), [2, 3, 4]), ((3, Started), [3, 4])):
        stream = project.stream(model)
        assert any((index, type(event)) == stop for index, event in stream)
        stream.close()
        assert stale(project) == kept


def test_a_finished_line_is_kept_when_the_model_fails_just_after_it(tts, model, tmp_path):
    def one_then_fail(requests):
        yield from tts.stream_each([next(iter(requests))])
        raise RuntimeError("no quota")

    model.stream_each = one_then_fail
    project = Project("One moment. Two moments.", 7)
    with pytest.raises(RuntimeError, match="no quota"):
        project.speak(model)
    assert stale(project) == [1]


def test_a_mistake_names_its_line_and_keeps_the_lines_before_it(model):
    project = Project("One. Two. 明天会下雨。 Four.")
    with pytest.raises(TextError, match="Line 3"):
        project.speak(model)
    assert not model.spoken
    with pytest.raises(TextError, match="Line 3"):
        list(project.stream(model))
    assert stale(project) == [2, 3]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda p: p.edit(9, text="Hi."), "no such line"),
        (lambda p: p.edit(-1, text="Hi."), "no such line"),
        (lambda p: p.edit(0, text="?!"), "needs words"),
        (lambda p: p.edit(0, text="Hi. " * 60_000), "200,000"),
        (lambda p: p.edit(0, text="Hi.", pause_s=float("nan")), "pause"),
        (lambda p: p.edit(0, speaker="A: B"), "name"),
        (lambda p: p.choose(0, 1), "no such take"),
        (lambda p: p.cast("Anne", "hazel"), "Ann, Bob"),
        (lambda p: p.cast("Ann", "nobody"), "nobody"),
        (lambda p: setattr(p, "script", "Hi. [pause soon]"), "pause"),
        (lambda p: p.export("out.wav", loudness=3), "loudness"),
        (lambda p: p.save("script.txt"), ".dllm"),
    ],
)
def test_a_mistake_changes_nothing(project, mistake, cause):
    before = facts(project)
    with pytest.raises(DllmTtsError, match=cause):
        mistake(project)
    assert facts(project) == before


def test_takes_by_models_of_different_rates_export_together(project, released, tmp_path):
    list(project.redo(released["chatterbox-flash"], 2))
    project.export(tmp_path / "out.flac")
    project.export_subtitles(tmp_path / "out.srt")
    written = soundfile.info(tmp_path / "out.flac")
    assert written.samplerate == 24_000
    assert written.duration == pytest.approx(pysubs2.load(tmp_path / "out.srt")[-1].end / 1000 + 0.5, abs=0.001)


def test_a_designed_narrator_keeps_one_voice(released, tmp_path):
    tts, project = released["omnivoice"], Project("Hello there. It is late.", 1, resumable=False)
    project.settings = {"design": "female", "steps": 1}
    project.speak(tts)
    project.save(tmp_path / "designed.dllm")
    project, model = Project.load(tmp_path / "designed.dllm"), Counting(tts)
    project.edit(0, text="Good evening.")
    project.speak(model)
    assert (model.spoken, stale(project)) == (["Good evening."], [])
    project.settings["duration"] = 5
    with pytest.raises(SettingError, match="duration"):
        project.speak(tts)


def test_a_project_reopens_whole(project, model, tmp_path):
    project.cast("Ann", replace(project.voices["Ann"], transcript="Other words."), "../Ann <b>")
    project.settings, project.pronunciations = {"speed": np.float32(1.5)}, {"Ann": "Anne"}
    list(project.redo(model, 0))
    project.choose(0, 0)
    project.edit(4, text="Merci, café.", pause_s=0.25)
    project.save(tmp_path / "again.dllm")
    assert facts(Project.load(tmp_path / "again.dllm")) == facts(project)


def test_what_could_not_be_opened_is_not_saved(project, tmp_path):
    project.settings["sped"] = 2
    with pytest.raises(OutputError, match="setting"):
        project.save(tmp_path / "again.dllm")
    assert not list(tmp_path.iterdir())


def test_the_first_version_still_opens(tmp_path):
    project = Project.load(STORED)
    assert [(line.speaker, line.text, len(line.takes), line.chosen) for line in project.lines] == [
        ("Ann", "Hello.", 2, 0),
        ("Ann", "Goodbye.", 1, 0),
    ]
    assert (stale(project), project.lines[1].pause_s, project.pronunciations) == ([], 0.5, {"Hello": "Hullo"})
    project.export(tmp_path / "out.wav")
    assert soundfile.info(tmp_path / "out.wav").duration > 1


def forged(change):
    """A file with a true checksum, whose index has been changed."""
    opening, index, rest = STORED.read_bytes().split(b"\n", 2)
    change(contents := json.loads(index))
    body = json.dumps(contents).encode() + b"\n" + rest[:-4]
    return opening + b"\n" + body + zlib.crc32(body).to_bytes(4, "little")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda data: b"", "not a project"),
        (lambda data: b"[" * 5000, "not a project"),
        (lambda data: data[:-100], "damaged"),
        (lambda data: data[:-100] + bytes([data[-100] ^ 1]) + data[-99:], "damaged"),
        (lambda data: data.replace(b"Goodbye", b"Badbyes"), "damaged"),
        (lambda data: data.replace(b'"version": 1', b'"version": 2', 1), "upgrade"),
        (lambda data: data + bytes(10**7), "larger than 10 MB"),
        (lambda data: data.split(b"\n")[0] + b"\n[" + b"0," * 4_000_000, "too large"),
        (lambda data: forged(lambda c: c["lines"][0].update(pause_s=1e9)), "pauses"),
        (lambda data: forged(lambda c: c["lines"][0].update(chosen=5)), "damaged"),
        (lambda data: forged(lambda c: c["lines"][0].update(speaker="Bob")), "damaged"),
        (lambda data: forged(lambda c: c["lines"][0]["takes"][0].update(length=10**12)), "damaged"),
        (lambda data: forged(lambda c: c["lines"][0]["takes"][0].update(sample_rate=1)), "damaged"),
        (lambda data: forged(lambda c: c["lines"][0]["takes"][0]["settings"].update(speed=1e-9)), "damaged"),
        (lambda data: forged(lambda c: c["cast"][0].update(voice=3)), "damaged"),
    ],
)
def test_a_bad_file_gets_a_plain_message(tmp_path, content, cause):
    (tmp_path / "bad.dllm").write_bytes(content(STORED.read_bytes()))
    with pytest.raises(FormatError, match=cause):
        Project.load(tmp_path / "bad.dllm", most_bytes=10**7)


def test_a_project_with_a_path_resumes(tts, model, project, tmp_path):
    Project(SCRIPT, 7).save(path := tmp_path / "shop.dllm")
    unspoken, stream = path.read_bytes(), Project.load(path).stream(tts)
    assert any(index == 3 for index, _ in stream)
    assert path.read_bytes() == unspoken
    Project.load(path).save(path)  # by someone who does not have those lines
    (folder,) = journals_folder().iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    damaged = next(folder.glob("*.line"))
    damaged.write_bytes(damaged.read_bytes()[:-500])

    resumed = Project.load(path)
    resumed.speak(model)
    assert (len(model.spoken), resumed.journal.resumed) == (3, 2)
    assert facts(resumed) == facts(project)
    resumed.save(path)
    assert not list(journals_folder().iterdir())


def test_a_project_that_is_not_resumable_leaves_nothing(project, model):
    list(project.redo(model, 2))
    assert not journals_folder().exists()


def test_running_twins_have_their_own_seeds_and_old_journals_expire():
    with Journal.alone("job") as first, Journal.alone("job") as second:
        assert [first.remembered_seed(1), second.remembered_seed(2), first.remembered_seed(3)] == [1, 2, 1]
    (old := Journal("old")).remembered_seed(1)
    os.utime(old.folder, (0, old.folder.stat().st_mtime - (KEEP_DAYS + 1) * 86_400))
    Journal("new")
    assert not list(journals_folder().iterdir())


def test_a_cache_that_cannot_be_written_stops_nothing(tts, caplog):
    journals_folder().touch()
    with Journal.alone("job") as journal:
        assert journal.around(tts).speak("One. Two.", seed=journal.remembered_seed(4)).seed == 4
    assert caplog.text.count("cannot be resumed") == 1


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[1] / "docs/projects.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".dllm", ".mp3", ".srt"]
