"""What was saved with the first `mini` opens, and new weights under an old name are not mistaken for the old."""

import shutil
from collections import deque
from copy import copy
from pathlib import Path

import numpy as np
from safetensors.torch import load_file, save_file

import dllm_tts
from dllm_tts import Project, Trace
from dllm_tts.loading import BUNDLED

HERE = Path(__file__).parent


def test_the_first_minis_voice_speaks(tts):
    assert tts.speak("Hello.", HERE / "voice-v1.voice", seed=0).duration_s > 0.3


def test_the_first_minis_codes_still_name_the_same_sounds(tts):
    trace = Trace.load(HERE / "trace-first-mini.json")
    sounds = [dict.fromkeys(map(tts.family.label, codes)) for codes in trace.replay()]
    said = [" ".join(name for name in names if name != "pause") for names in sounds]
    assert trace.reading == "Yes. No?" and said == [segment.sounds[0] for segment in trace.segments]


def test_the_first_minis_project_keeps_its_takes_and_goes_on(tts, tmp_path):
    project = Project.load(HERE / "project-first-mini.dllm", resumable=False)
    assert project.settings == {"speed": 1.5}  # the page stored that model's defaults too
    first = project.take(0).pcm
    project.edit(1, "Maybe.")
    project.speak(tts)
    project.settings["steps"] = 8
    project.save(tmp_path / "new.dllm")

    project = Project.load(tmp_path / "new.dllm")
    assert project.settings == {"speed": 1.5, "steps": 8}
    assert [len(line.takes) for line in project.lines] == [1, 2] and np.array_equal(project.take(0).pcm, first)
    assert "another release of mini" in project.take(1).warnings[0]
    project.export(tmp_path / "out.wav")
    del project.settings["steps"]
    deque(project.redo(tts, 0), 0)
    assert not project.take(0).warnings


def test_the_revision_follows_the_weights_and_not_their_place(tts, tmp_path):
    folder = shutil.copytree(BUNDLED / "mini", tmp_path / "mini")
    assert dllm_tts.load(folder).revision == tts.revision
    weights = load_file(BUNDLED / "mini/model.safetensors")
    save_file({name: -x if x.is_floating_point() else x for name, x in weights.items()}, folder / "model.safetensors")
    assert dllm_tts.load(folder).revision != tts.revision


def test_lines_that_other_weights_left_in_a_journal_are_not_resumed(tts, tmp_path):
    Project("Yes.", 0).save(path := tmp_path / "job.dllm")
    (earlier := copy(tts)).revision = "earlier"
    for model, resumed in (earlier, 0), (earlier, 1), (tts, 0):
        (project := Project.load(path)).speak(model)
        assert project.journal.resumed == resumed
