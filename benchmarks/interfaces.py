"""Times a short and a long text through Python, the command line and the page: `python -m benchmarks.interfaces`."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from rich.console import Console
from rich.table import Table

import dllm_tts
from benchmarks.browser import SPY, chromium, studio
from benchmarks.common import SENTENCES, machine
from dllm_tts.voices import examples

TEXTS = {"20 words": SENTENCES[0], "800 words": " ".join(SENTENCES * 4)}
REPEATS = 3
_UNTIL_DOWNLOAD = """new Promise((done) => {
  const look = () => document.querySelector("#download:enabled") ? done() : setTimeout(look, 20);
  look();
}).then(() => performance.now() - clickedAt)"""
Row = tuple[str, float, str]


def python() -> Iterator[Row]:
    tts = dllm_tts.load("mini")
    for example in examples().values():
        started = time.perf_counter()
        voice = tts.voice(example.path, example.transcript)
        yield "Python: prepare a voice from about 7 s", 1000 * (time.perf_counter() - started), "ms"
    voice = tts.voice(next(iter(examples())))
    for size, text in list(TEXTS.items()) * REPEATS:
        totals = tts.speak(text, voice, seed=0).trace.totals
        yield f"Python, {size}: first audio", 1000 * totals.first_audio_s, "ms"
        yield f"Python, {size}: all of it", 1000 * totals.elapsed_s, "ms"


def command_line() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for size, text in list(TEXTS.items()) * REPEATS:
            started = time.perf_counter()
            command = [sys.executable, "-m", "dllm_tts", "speak", text, "--seed", "0", "-o", f"{folder}/out.wav"]
            subprocess.run(command, check=True, capture_output=True)
            yield f"Command line, {size}: start to exit", 1000 * (time.perf_counter() - started), "ms"


def page() -> Iterator[Row]:
    with chromium() as browser, tempfile.TemporaryDirectory() as home:
        for _ in range(REPEATS):
            tab = browser.new_page()
            tab.add_init_script(SPY)
            started = time.perf_counter()
            with studio(DLLM_TTS_MODEL="mini", DLLM_TTS_HOME=home) as served:
                tab.goto(served.url)
                tab.wait_for_function("window.dllmStudio")
                yield "Page: `python app.py` to drawn and ready", 1000 * (time.perf_counter() - started), "ms"
                for size, text in TEXTS.items():
                    tab.reload()
                    tab.locator("#text textarea").fill(text)
                    tab.get_by_role("button", name="Settings").click()
                    tab.get_by_placeholder("Random").fill("0")
                    tab.wait_for_timeout(1000)
                    tab.get_by_role("button", name="Speak", exact=True).click()
                    tab.wait_for_function("scheduled.length")
                    yield f"Page, {size}: click to first audio", tab.evaluate("scheduled[0].at - clickedAt"), "ms"
                    yield f"Page, {size}: click to download", tab.evaluate(_UNTIL_DOWNLOAD), "ms"
                    last_ms = tab.evaluate("scheduled.at(-1).at - clickedAt")
                    yield f"Page, {size}: click to last audio", last_ms, "ms"
                    tab.get_by_role("button", name="Stop").click()
                status = Path(f"/proc/{served.process.pid}/status")
                if status.exists() and (peak := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
                    yield "Page: the server's peak memory", int(peak[1]) / 1000, "MB"
            tab.close()


def main() -> None:
    results: dict[tuple[str, str], list[float]] = {}
    for interface in (python, command_line, page):
        for name, value, unit in interface():
            results.setdefault((name, unit), []).append(value)
    table = Table("Measure", "Median", caption=machine())
    for (name, unit), values in results.items():
        table.add_row(name, f"{median(values):,.0f} {unit}")
    Console().print(table)


if __name__ == "__main__":
    main()
