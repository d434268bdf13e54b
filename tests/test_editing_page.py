"""The studio's Edit tab, in real Chromium."""

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from benchmarks.browser import studio
from dllm_tts.studio.edit_tab import EXAMPLE, EXAMPLE_CHANGE
from dllm_tts.voices import examples
from tests.paging import press


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with studio(GRADIO_TEMP_DIR=str(tmp_path_factory.mktemp("uploads"))) as served:
        yield served


@pytest.fixture
def page(visit):
    page = visit()
    page.get_by_role("tab", name="Edit", exact=True).click()
    return page


def download(page):
    expect(page.locator("#edit-download")).to_be_enabled()
    with page.expect_download() as started:
        page.locator("#edit-download").click()
    return soundfile.read(started.value.path(), dtype="float32")


def test_one_press_edits_the_example_as_python_does(page, tts):
    press(page, "Settings")
    page.get_by_placeholder("Random").fill("5")
    press(page, "Edit the recording")
    expect(page.locator("#view .status")).to_contain_text("Replaced “rubble” with “bricks”")
    for part in ("#edit-before", "#edit-after", "#view .blocks button"):
        expect(page.locator(part)).to_be_visible()
    example = examples()[EXAMPLE]
    edit = tts.edit(example.path, example.transcript.replace(*EXAMPLE_CHANGE), example.transcript, seed=5)
    np.testing.assert_allclose(download(page)[0], edit.audio, atol=1e-3)


def test_an_upload_is_transcribed_and_edited_at_its_own_rate_and_a_wrong_transcript_is_refused(page, tmp_path):
    speech, _ = soundfile.read(examples()["hazel"].path)
    soundfile.write(clip := tmp_path / "mine.wav", np.column_stack([speech, speech / 2]).repeat(3, 0), 48_000)
    transcript, text = page.locator("#edit-transcript textarea"), page.locator("#edit-text textarea")
    page.locator("#edit-clip").get_by_label("Clear").click()
    expect(transcript).to_have_value("")
    page.locator("#edit-clip input[type=file]").set_input_files(clip)
    expect(text).not_to_have_value("", timeout=120_000)
    text.fill(transcript.input_value().replace("sandwiches and ", ""))
    press(page, "Edit the recording")
    expect(page.locator("#view .status")).to_contain_text("Deleted “sandwiches and”")
    samples, rate = download(page)
    assert rate == 48_000 and np.array_equal(samples[:rate], soundfile.read(clip, dtype="float32")[0][:rate])
    text.fill("")
    transcript.fill(examples()["cedar"].transcript)
    expect(text).to_have_value(examples()["cedar"].transcript)
    press(page, "Edit the recording")
    expect(page.get_by_text("The transcript does not match “mine.wav”")).to_be_visible()
