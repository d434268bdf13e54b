"""The page, served by `app.py`, in real Chromium."""

import re
import sys
import time

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from benchmarks.browser import studio
from dllm_tts.voices import examples
from tests.paging import HEARD, assert_same_speech, download, enter, press, upload
from tests.test_reference import encode

LONG_TEXT = "The tide came in over the flats, and the boats began to lift. " * 60
PICTURE = "document.querySelector('.hero').toDataURL()"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with studio(GRADIO_TEMP_DIR=str(tmp_path_factory.mktemp("uploads"))) as served:
        yield served


def test_one_press_speaks_and_what_was_heard_downloads(visit):
    page = visit()
    press(page, "Speak")
    np.testing.assert_array_equal(download(page), page.evaluate(HEARD))
    expect(page.locator(".status")).to_contain_text(re.compile(r"s of speech in \d+ blocks"))
    for name, pattern in {"first": r"\d+ ms", "rtf": r"\d\.\d+", "passes": r"\d+", "seed": r"\d+"}.items():
        expect(page.locator(f"[data-figure={name}]")).to_have_text(re.compile(pattern))


def test_the_canvas_changes_and_sound_is_scheduled_before_generation_ends_and_stop_stops(visit):
    page = visit()
    enter(page, LONG_TEXT)
    before = page.evaluate(PICTURE)
    press(page, "Speak")
    page.wait_for_function(
        f"(before) => scheduled.length > 1 && {PICTURE} !== before && document.querySelector('#download').disabled",
        arg=before,
    )
    press(page, "Stop")
    expect(page.locator(".status")).to_have_text("Stopped.")
    pieces = page.evaluate("scheduled.map((piece) => [piece.when, piece.buffer.duration])")
    starts, lengths = np.array(pieces).T
    np.testing.assert_allclose(starts[2:], (starts + lengths)[1:-1], atol=1e-6)
    page.wait_for_timeout(1000)
    assert page.evaluate("scheduled.length") == len(pieces)
    expect(page.locator("#download")).to_be_disabled()


@pytest.mark.parametrize("stop_first", [True, False])
def test_speaking_again_replaces_the_speech_in_progress(visit, tts, stop_first):
    page = visit()
    enter(page, LONG_TEXT, seed=4)
    press(page, "Speak")
    page.wait_for_function("scheduled.length")
    enter(page, "A second thought.")
    if stop_first:
        press(page, "Stop")
    press(page, "Speak")
    expect(page.locator(".status")).to_contain_text("s of speech")
    expect(page.locator(".reading")).to_have_text("A second thought.")
    assert_same_speech(download(page), tts.speak("A second thought.", "willow", seed=4))


def test_two_visitors_each_get_their_own_voice(visit, tts, tmp_path):
    pages = {name: visit() for name in ("cedar", "hazel")}
    for name, page in pages.items():
        (tmp_path / name).mkdir()
        (clip := tmp_path / name / "me.flac").write_bytes(examples()[name].path.read_bytes())
        upload(page, clip)
        enter(page, LONG_TEXT[:248], seed=1)
    for page in pages.values():
        press(page, "Speak")
    for name, page in pages.items():
        assert_same_speech(download(page), tts.speak(LONG_TEXT[:248], examples()[name].path, seed=1))
    expect(visit().locator("#voices input:checked")).to_have_value("willow")


def test_an_example_can_be_picked(visit, tts):
    page = visit()
    enter(page, "Good morning.", seed=2)
    page.get_by_label("Cedar").check()
    press(page, "Speak")
    assert_same_speech(download(page), tts.speak("Good morning.", "cedar", seed=2))


def test_a_webm_file_is_accepted(visit, recording, tmp_path):
    encode(tmp_path / "me.webm", recording, "libopus")
    page = visit()
    upload(page, tmp_path / "me.webm")
    press(page, "Speak")
    assert len(download(page)) > 16_000


def test_a_dropped_video_is_accepted(visit, recording, tmp_path):
    encode(tmp_path / "me.mp4", recording, "aac")
    page = visit()
    page.locator("#clip").get_by_label("Clear").click()
    expect(page.locator("#clip input[type=file]")).to_be_attached()
    files = page.evaluate_handle(
        "(b) => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(b)], 'me.mp4')); return d }",
        list((tmp_path / "me.mp4").read_bytes()),
    )
    page.locator("#clip").get_by_text("Drop Audio Here").dispatch_event("drop", {"dataTransfer": files})
    expect(page.locator("#clip").get_by_label("Play", exact=True)).to_be_visible()
    expect(page.locator("#voices input:checked")).to_have_count(0)
    press(page, "Speak")
    assert len(download(page)) > 16_000


def test_a_voice_can_be_recorded(visit):
    page = visit(permissions=["microphone"])
    page.get_by_label("Record audio").click()
    page.locator("#clip .record-button").click()
    page.wait_for_timeout(5000)
    page.locator("#clip .stop-button").click()
    expect(page.locator("#clip").get_by_label("Play", exact=True)).to_be_visible()
    expect(page.locator("#voices input:checked")).to_have_count(0)
    page.wait_for_timeout(1000)
    press(page, "Speak")
    assert len(download(page)) > 16_000


def test_recordings_and_results_are_deleted_in_time(visit, recording, tmp_path):
    soundfile.write(tmp_path / "me.wav", recording, 16_000)
    hurried = "from dllm_tts import cli; import dllm_tts.studio.housekeeping as h; h.KEEP_S = 12; cli.main(['studio'])"
    with studio([sys.executable, "-c", hurried], GRADIO_TEMP_DIR=str(kept := tmp_path / "kept")) as served:
        page = visit(served.url)
        upload(page, tmp_path / "me.wav")
        press(page, "Speak")
        download(page)
        assert len(list(kept.rglob("*.wav"))) >= 2
        deadline = time.monotonic() + 30
        while list(kept.rglob("*.wav")):
            assert time.monotonic() < deadline
            page.wait_for_timeout(500)
        press(page, "Speak")
        expect(page.locator(".toast-body")).to_contain_text("deleted")
        page.get_by_label("Hazel").check()
        press(page, "Speak")
        expect(page.locator(".status")).to_contain_text("s of speech")


def test_bad_input_gets_one_sentence_and_the_page_keeps_what_was_entered(visit, bad_clips):
    page = visit()

    def refused(cause):
        press(page, "Speak")
        expect(page.locator(".toast-body").first).to_contain_text(cause)
        expect(page.locator(".status")).to_have_text("Nothing was spoken.")
        page.locator(".toast-close").first.click()
        expect(page.locator(".toast-body")).to_have_count(0)

    enter(page, "")
    refused("nothing to say")
    enter(page, "Keep these words.", seed="<b>x</b>")
    refused("not '<b>x</b>'")
    enter(page, "Keep these words.", seed=9)
    for typed in ("0", ""):  # a slider takes the nearest possible value, where the person can see it
        page.get_by_label("number input for Steps").fill(typed)
        page.keyboard.press("Tab")
        expect(page.get_by_label("number input for Steps")).to_have_value("1")
    page.get_by_label("number input for Steps").fill("2.5")
    refused("steps must be a whole number")
    page.get_by_label("number input for Steps").fill("8")
    for cause, path in bad_clips.items():
        upload(page, path)
        refused(cause)
    expect(page.get_by_label("Text", exact=True)).to_have_value("Keep these words.")
    expect(page.get_by_placeholder("Random")).to_have_value("9")
    assert page.evaluate("scheduled.length") == 0


def test_a_phone_with_a_keyboard_and_reduced_motion(visit):
    page = visit(viewport={"width": 360, "height": 740}, reduced_motion="reduce", color_scheme="dark")
    enter(page, "The keys alone are enough to use this page.")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_function("document.querySelector('.where').textContent")
    assert re.fullmatch(r"Step (\d+) of \1", page.locator(".where").text_content())  # whole, and not animated
    expect(page.get_by_role("status").filter(has_text="s of speech")).to_be_visible()
    page.locator(".blocks [aria-current]").focus()
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("img", name=re.compile(r"Block 2: 32 codes in \d+ steps"))).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
