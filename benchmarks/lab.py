"""Times the lab, and what recording a trace costs: `python -m benchmarks.lab`."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from playwright.sync_api import Page, expect

import dllm_tts
from benchmarks.browser import SPY, chromium, studio
from benchmarks.common import SENTENCES, machine
from dllm_tts.diffusion import loop, rules

HALF_MINUTE, TEN_MINUTES = " ".join(SENTENCES[:5]), " ".join(SENTENCES * 10)
# Each move waits for a new frame. Reading a pixel back makes the browser finish drawing, so that is counted too.
_SCRUB = """async (slider) => {
  const canvases = [...slider.getRootNode().querySelectorAll(".replay canvas")], times = [];
  const probe = new OffscreenCanvas(1, 1).getContext("2d");
  for (let move = 0; move < 200; move++) {
    await new Promise(requestAnimationFrame);
    const began = performance.now();
    slider.value = Math.round(((move * 37) % 200) / 199 * slider.max);
    slider.dispatchEvent(new Event("input"));
    canvases.forEach((canvas) => probe.drawImage(canvas, 0, 0, 1, 1, 0, 0, 1, 1));
    probe.getImageData(0, 0, 1, 1);
    slider.getBoundingClientRect();
    times.push(performance.now() - began);
  }
  return times;
}"""


def spread(times_ms: list[float]) -> str:
    return f"median {np.median(times_ms):.1f} ms, 95th percentile {np.percentile(times_ms, 95):.1f} ms"


def recording() -> Iterator[str]:
    """The share of generation that is spent in the functions that record, which is more than they add to it."""
    tts, spent_s = dllm_tts.load("mini"), [0.0]
    tts.speak(HALF_MINUTE, seed=0)

    def timed(owner: object, name: str) -> Any:
        function: Callable[..., Any] = getattr(owner, name)

        def counted(*arguments: Any) -> Any:
            began = time.thread_time()
            result = function(*arguments)
            spent_s[0] += time.thread_time() - began
            return result

        return patch.object(owner, name, counted)

    with timed(rules, "reveal"), timed(loop.Job, "_report"), timed(dllm_tts.Trace, "add"):
        began = time.process_time()  # both of the threads that generate
        for seed in range(3):
            tts.speak(HALF_MINUTE, seed=seed)
        yield f"Recording a trace: {spent_s[0] / (time.process_time() - began):.1%} of generation"


def part(page: Page, name: str) -> Any:
    return page.locator(f"[data-part={name}]")


def run(page: Page, text: str) -> str:
    part(page, "newRun").click()
    part(page, "text").fill(text)
    began = time.perf_counter()
    page.get_by_role("button", name="Run it").click()
    expect(part(page, "form")).to_be_hidden(timeout=900_000)
    return f"{part(page, 'timeline').get_attribute('aria-label').split(':')[0]}, in {time.perf_counter() - began:.1f} s"


def hearing_ms(page: Page) -> list[float]:
    times_ms, slider = [], part(page, "slider")
    for position in np.linspace(2, int(slider.get_attribute("max")) - 9, 20).astype(int):
        slider.fill(str(position))
        if part(page, "heard").inner_text().startswith("A guess") and part(page, "hearGuess").is_enabled():
            page.evaluate("scheduled.length = 0")
            part(page, "hearGuess").click()
            page.wait_for_function("scheduled.length")
            times_ms.append(page.evaluate("scheduled[0].at - clickedAt"))
    return times_ms


def in_the_page(home: Path) -> Iterator[str]:
    with studio(DLLM_TTS_MODEL="mini", DLLM_TTS_HOME=str(home)) as served, chromium() as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.add_init_script(SPY)
        page.goto(served.url)
        page.get_by_role("tab", name="Lab").click()
        page.locator(".lab.ready").wait_for()
        yield f"Opening the tab: {page.evaluate('performance.now() - clickedAt'):.0f} ms"
        for text in (HALF_MINUTE, TEN_MINUTES):
            yield f"A run of {run(page, text)}"
            yield f"  scrubbing: {spread(part(page, 'slider').evaluate(_SCRUB))}"
            yield f"  hearing a step, click to sound: {spread(hearing_ms(page))}"
        for kind in ("json", "html", "png"):
            page.locator("summary").click()
            began = time.perf_counter()
            with page.expect_download(timeout=300_000) as saving:
                page.locator(f"button[value={kind}]").click()
            size = saving.value.path().stat().st_size
            yield f"  saving it as {kind}: {time.perf_counter() - began:.1f} s, {size / 1e6:.1f} MB"


def main() -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as home:
        for lines in (recording(), in_the_page(Path(home))):
            for line in lines:
                print(line, flush=True)


if __name__ == "__main__":
    main()
