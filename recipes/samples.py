"""Remakes all that shows `mini` at work: `make samples`. The pictures show timings, so the machine should be idle."""

import re
import tempfile
from pathlib import Path

from playwright.sync_api import expect

import dllm_tts
from benchmarks.browser import chromium, studio
from recipes.lab import picture, record

ROOT = Path(__file__).parents[1]
_SAMPLE = re.compile(r"^\| \[(\w+)\]\(\S+\) \| \[listen\]\((\S+)\) \| (.+) \|$", re.MULTILINE)


def speak_samples() -> None:
    """Each row of the README's table names a voice, a file and a text."""
    tts = dllm_tts.load("mini")
    for voice, path, text in _SAMPLE.findall((ROOT / "README.md").read_text(encoding="utf-8")):
        tts.speak(text, voice, seed=0).save(ROOT / path)
        print(path)


def photograph_studio() -> None:
    with tempfile.TemporaryDirectory() as home, chromium() as browser:
        with studio(DLLM_TTS_MODEL="mini", DLLM_TTS_HOME=home) as served:
            page = browser.new_page(viewport={"width": 1280, "height": 960})
            page.goto(served.url)
            page.wait_for_function("window.dllmStudio")
            for _ in range(2):  # the first run also pays for setting up
                page.get_by_role("button", name="Speak", exact=True).click()
                expect(page.locator(".status")).to_contain_text("Speaking")
                expect(page.locator(".status")).to_contain_text("s of speech", timeout=60_000)
            page.locator("#view .blocks button").nth(2).click()
            page.screenshot(path=ROOT / "assets/studio.png")


if __name__ == "__main__":
    speak_samples()
    record.main()
    picture.main()
    photograph_studio()
