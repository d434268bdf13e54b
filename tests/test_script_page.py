"""The script and voices tabs, in real Chromium."""

import re
import time

import numpy as np
import pyloudnorm
import pysubs2
import pytest
import soundfile
from playwright.sync_api import expect

from benchmarks.browser import studio
from benchmarks.script import CAST, SENTENCES, produce, saved
from dllm_tts import Library, Project
from dllm_tts.voices import examples, open_voice
from tests.paging import assert_same_speech, download, enter, press

MARKUP = "<img src=x onerror=alert(1)> & <b>co</b>"


@pytest.fixture(scope="module")
def served():
    """A shared server, so that each new page is a new visitor."""
    with studio(DLLM_TTS_SHARED="1") as served:
        yield served


def tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def write(page, script):
    tab(page, "Script")
    page.locator("#script textarea").fill(script)
    page.locator("#script textarea").blur()


def choose_file(page, button, path):
    with page.expect_file_chooser() as chooser:
        press(page, button)
    chooser.value.set_files(path)


def save_voice(page, name, clip):
    tab(page, "Voices")
    page.locator("#new-clip input[type=file]").set_input_files(clip)
    expect(page.locator("#new-clip-window")).to_contain_text("The part that is cloned")
    page.get_by_label("Name", exact=True).fill(name)
    press(page, "Save voice")
    expect(page.locator("#saved").get_by_label(name)).to_be_checked()


def test_a_two_speaker_script_is_made_corrected_saved_reopened_and_exported(visit, tmp_path):
    files = produce(page := visit(), tmp_path)
    first, project = Project.load(files["first"]), Project.load(files["project"])
    assert [line.text for line in project.lines] == SENTENCES
    assert project.labels == CAST
    assert [len(line.takes) for line in project.lines] == [1 + (index in (4, 7)) for index in range(40)]
    same = [np.array_equal(a.take.pcm, b.take.pcm) for a, b in zip(first.lines, project.lines, strict=True)]
    assert same == [index != 4 for index in range(40)]
    samples, rate = soundfile.read(files["WAV"])
    assert pyloudnorm.Meter(rate).integrated_loudness(samples) == pytest.approx(-16, abs=1)
    cues = pysubs2.load(str(files["SRT"]))
    assert all(text in " ".join(cue.plaintext.split()) for text, cue in zip(SENTENCES, cues, strict=True))
    press(page, "Read the script")
    expect(page.locator("#view .status")).not_to_have_text("Listening to the voice…")
    expect(page.locator("#view .status")).to_contain_text("0 lines spoken anew")


def test_a_script_plays_before_it_is_all_made_and_stop_keeps_the_finished_lines(visit):
    write(page := visit(), " ".join(f"This is sentence number {number} of a long chapter." for number in range(400)))
    press(page, "Read the script")
    page.wait_for_function("scheduled.length")
    expect(page.locator(".tally")).to_have_text(re.compile(r"^[1-9]\d* of 400"))
    press(page, "Stop")
    page.wait_for_timeout(3000)
    tally = page.locator(".tally").text_content()
    page.reload()
    tab(page, "Script")
    expect(page.locator(".tally")).to_have_text(tally)
    assert not tally.startswith(("0 ", "400 "))


def test_an_uploaded_text_shows_its_reading_and_pronunciations_override_it(visit, tmp_path):
    (tmp_path / "a.txt").write_bytes(f"\ufeffAnna: It costs\r\n$5, Nguyen.\r\nBen: {MARKUP}\r\nANNA: Yes.".encode())
    tab(page := visit(), "Script")
    choose_file(page, "Upload text", tmp_path / "a.txt")
    notes = page.locator("#lines small").first
    expect(notes).to_have_text("Read as: It costs five dollars, Nguyen.")
    expect(page.locator(".cast b")).to_have_text(["Anna", "Ben"])
    expect(page.get_by_label("Words of line 2")).to_have_value(MARKUP)
    assert page.locator("#lines img").count() == 0
    press(page, "Pronunciations")
    page.get_by_label("Say as").fill("nguyen = win")
    page.get_by_label("Say as").blur()
    expect(notes).to_have_text("Read as: It costs five dollars, win.")
    (tmp_path / "b.dllm").write_text("Not a project.")
    choose_file(page, "Open project", tmp_path / "b.dllm")
    expect(page.locator(".toast-body")).to_contain_text("“b.dllm” is not a project")
    expect(page.locator(".tally")).to_have_text("0 of 3 spoken")


def test_lines_that_are_deleted_and_put_back_keep_their_takes(visit):
    write(page := visit(), "One moment. Two moments.")
    press(page, "Read the script")
    expect(page.locator(".tally")).to_have_text("2 of 2 spoken")
    write(page, "")
    expect(page.locator(".tally")).to_have_text("")
    write(page, "Two moments. One moment.")
    expect(page.locator(".tally")).to_have_text("2 of 2 spoken")


def test_a_visitors_voice_is_saved_used_exported_deleted_and_imported_and_nobody_else_has_it(visit, tts, tmp_path):
    Library.default().add("The owner's", open_voice("maple"))
    page, stranger, clip = visit(), visit(), examples()["cedar"].path
    write(page, "A private line.")
    save_voice(page, MARKUP, clip)
    expect(page.locator("#preview").get_by_label("Play", exact=True)).to_be_visible()
    exported = saved(page, "Export voice", tmp_path)
    assert re.fullmatch(r"[\w (),.-]+\.voice", exported.name)

    page.reload()
    page.locator("#voices").get_by_label(MARKUP).check()
    enter(page, "Good evening.", seed=1)
    press(page, "Speak")
    assert_same_speech(download(page), tts.speak("Good evening.", clip, seed=1))
    stranger.reload()
    tab(stranger, "Script")
    expect(stranger.locator("#lines .blank")).to_be_visible()
    assert stranger.locator("#voices label").count() == page.locator("#voices label").count() - 1 == len(examples())

    tab(page, "Voices")
    page.locator("#saved").get_by_label(MARKUP).check()
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete voice")
    expect(page.locator("#saved label")).to_have_count(0)
    choose_file(page, "Import voice", exported)
    expect(page.locator("#saved").get_by_label(MARKUP)).to_be_checked()
    assert page.locator("#workspace img[src=x]").count() == 0


def test_the_window_of_a_long_recording_is_shown_and_playable(visit, recording, tmp_path):
    soundfile.write(clip := tmp_path / "long.wav", np.r_[np.zeros(16_000 * 40), recording], 16_000)
    tab(page := visit(), "Voices")
    page.locator("#new-clip input[type=file]").set_input_files(clip)
    expect(page.locator("#new-clip-window")).to_contain_text(re.compile(r"cloned: (39|40)\.\d–4\d\.\d s"))
    expect(page.locator("#new-clip-window").get_by_label("Play", exact=True)).to_be_visible()


def test_on_ones_own_machine_voices_and_the_script_outlive_the_studio(visit, tmp_path):
    with studio(DLLM_TTS_HOME=str(tmp_path)) as own:
        save_voice(page := visit(own.url), "Me", examples()["cedar"].path)
        write(page, "Keep this line.")
        press(page, "Read the script")
        expect(page.locator(".tally")).to_have_text("1 of 1 spoken")
        deadline, draft = time.monotonic() + 30, tmp_path / "studio.dllm"
        while not (draft.exists() and Project.load(draft).lines[0].takes):
            assert time.monotonic() < deadline
            page.wait_for_timeout(200)
        page.close()
    with studio(DLLM_TTS_HOME=str(tmp_path)) as own:
        expect((page := visit(own.url)).locator("#voices").get_by_label("Me", exact=True)).to_be_visible()
        tab(page, "Script")
        expect(page.locator(".tally")).to_have_text("1 of 1 spoken")
        page.close()


def test_a_visitors_things_are_deleted_in_time(monkeypatch):
    from dllm_tts.studio import housekeeping
    from dllm_tts.studio.access import Access
    from dllm_tts.studio.visitors import Visitors

    monkeypatch.setattr(housekeeping, "KEEP_S", 0.6)
    (visitors := Visitors(Access(shared=True))).get("a" * 32).library.add("Mine", open_voice("maple"))
    deadline = time.monotonic() + 30
    while visitors.known:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert not visitors.get("a" * 32).library.names()
