"""Starts the real studio and a real Chromium, for the benchmarks and the tests."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from playwright.sync_api import Browser, sync_playwright

APP = Path(__file__).parents[1] / "app.py"

# Records every piece of sound that the page schedules, and when.
SPY = """
window.scheduled = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when) {
  window.scheduled.push({ when, at: performance.now(), buffer: this.buffer });
  return start.call(this, when);
};
addEventListener("click", () => { window.clickedAt = performance.now() }, true);
"""


class Studio(NamedTuple):
    url: str
    process: subprocess.Popen[bytes]


@contextmanager
def studio(command: list[str] | None = None, **environment: str) -> Iterator[Studio]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url, variables = f"http://127.0.0.1:{port}", os.environ | environment | {"GRADIO_SERVER_PORT": str(port)}
    process = subprocess.Popen(command or [sys.executable, str(APP)], env=variables, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + 120
        while not _answers(url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("The studio did not start.")
            time.sleep(0.05)
        yield Studio(url, process)
    finally:
        workers = psutil.Process(process.pid).children() if process.poll() is None else []  # ZeroGPU's forks
        process.terminate()
        process.wait()
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()


def _answers(url: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(url):
        return True
    return False


@contextmanager
def chromium(*more_flags: str) -> Iterator[Browser]:
    """The system's Chromium if there is one, and otherwise Playwright's own."""
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", *more_flags]
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield browser
        browser.close()
