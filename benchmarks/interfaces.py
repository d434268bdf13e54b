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
from dllm_tts.engine import Request
from dllm_tts.voices import examples

TEXTS = {"20 words": SENTENCES[0], "800 words": " ".join(SENTENCES * 4)}
REPEATS = 3
TURNS = {"20 words": 15, "800 words": 3}
# The result's player asks for the file as soon as the page has its link.
_UNTIL_DOWNLOAD = """(name) => new Promise((done) => new PerformanceObserver((entries) => {
  for (const entry of entries.getEntries()) if (entry.name.endsWith(name)) done(entry.startTime - clickedAt);
}).observe({ type: "resource" }))"""
Row = tuple[str, float, str]


def command_line() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for size, text in list(TEXTS.items()) * REPEATS:
            started = time.perf_counter()
            command = [sys.executable, "-m", "dllm_tts", "speak", text, "--seed", "0", "-o", f"{folder}/out.wav"]
            subprocess.run(command, check=True, capture_output=True)
            yield f"Command line, {size}: start to exit", 1000 * (time.perf_counter() - started), "ms"


def start_up() -> Iterator[Row]:
    with chromium() as browser, tempfile.TemporaryDirectory() as home:
        for _ in range(REPEATS):
            tab, started = browser.new_page(), time.perf_counter()
            with studio(DLLM_TTS_MODEL="mini", DLLM_TTS_HOME=home) as served:
                tab.goto(served.url)
                tab.wait_for_function("window.dllmStudio")
                yield "Page: `python app.py` to drawn and ready", 1000 * (time.perf_counter() - started), "ms"
            tab.close()


def page_and_python() -> Iterator[Row]:
    """The two take turns, and each ends with a WAV file."""
    tts = dllm_tts.load("mini")
    for example in examples().values():
        started = time.perf_counter()
        tts.check(Request("Hello.", tts.voice(example.path, example.transcript), 0, tts.defaults))
        yield "Python: prepare a voice from about 7 s", 1000 * (time.perf_counter() - started), "ms"
    voice = tts.voice(next(iter(examples())))
    with (
        chromium() as browser,
        tempfile.TemporaryDirectory() as home,
        studio(DLLM_TTS_MODEL="mini", DLLM_TTS_HOME=home) as served,
    ):
        tab = browser.new_page()
        tab.add_init_script(SPY)
        tab.goto(served.url)
        tab.get_by_role("button", name="Settings").click()
        for size, text in TEXTS.items():
            for seed in range(TURNS[size]):
                tab.locator("#text textarea").fill(text)
                tab.get_by_placeholder("Random").fill(str(seed))
                tab.wait_for_timeout(1000)
                started = time.perf_counter()
                (speech := tts.speak(text, voice, seed=seed)).save(f"{home}/out.wav")
                python_ms = 1000 * (time.perf_counter() - started)
                yield f"Python, {size}: first audio", 1000 * speech.trace.totals.first_audio_s, "ms"
                yield f"Python, {size}: to a file", python_ms, "ms"
                tab.evaluate("scheduled.length = 0")
                tab.get_by_role("button", name="Speak", exact=True).click()
                page_ms = tab.evaluate(_UNTIL_DOWNLOAD, f"speech-{seed}.wav")
                yield f"Page, {size}: click to first audio", tab.evaluate("scheduled[0].at - clickedAt"), "ms"
                yield f"Page, {size}: click to download", page_ms, "ms"
                yield f"Page, {size}: added to Python's time", 100 * (page_ms / python_ms - 1), "%"
                tab.get_by_role("button", name="Stop").click()
        status = Path(f"/proc/{served.process.pid}/status")
        if status.exists() and (peak := re.search(r"VmHWM:\s*(\d+)", status.read_text())):
            yield "Page: the server's peak memory", int(peak[1]) / 1000, "MB"


def main() -> None:
    results: dict[tuple[str, str], list[float]] = {}
    for interface in (page_and_python, command_line, start_up):
        for name, value, unit in interface():
            results.setdefault((name, unit), []).append(value)
    table = Table("Measure", "Median", caption=machine())
    for (name, unit), values in results.items():
        table.add_row(name, f"{median(values):,.0f} {unit}")
    Console().print(table)


if __name__ == "__main__":
    main()
