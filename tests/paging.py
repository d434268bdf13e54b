"""What a visitor does in the page."""

import re

import numpy as np
import soundfile
from playwright.sync_api import expect

from dllm_tts.audio.writing import to_pcm16

HEARD = "scheduled.flatMap((piece) => Array.from(piece.buffer.getChannelData(0), (value) => value * 32768))"
expect.set_options(timeout=30_000)


def press(page, name):
    page.get_by_role("button", name=re.compile(f"^{name}( ▼)?$")).click()


def enter(page, text, seed=None):
    page.locator("#text textarea").fill(text)
    if seed is not None:
        if not page.get_by_placeholder("Random").is_visible():
            press(page, "Settings")
        page.get_by_placeholder("Random").fill(str(seed))


def upload(page, path):
    page.locator("#clip").get_by_label("Clear").click()
    page.locator("#clip input[type=file]").set_input_files(path)
    expect(page.locator("#clip").get_by_label("Clear")).to_be_visible()
    expect(page.locator("#voices input:checked")).to_have_count(0)


def download(page):
    expect(page.locator("#download")).to_be_enabled()
    with page.expect_download() as started:
        page.locator("#download").click()
    return soundfile.read(started.value.path(), dtype="int16")[0]


def assert_same_speech(samples, speech, atol=3):
    np.testing.assert_allclose(samples, to_pcm16(speech.audio), atol=atol)  # the studio sums on one thread
