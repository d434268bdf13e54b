"""Films the lab for the README: `python -m recipes.lab.picture`. It needs Chromium."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page

from benchmarks.browser import chromium, studio

PICTURE = Path(__file__).parents[2] / "assets" / "lab.gif"
STEP_MS, BLOCK_MS, LAST_MS = 220, 600, 2500


def film(page: Page) -> Iterator[tuple[Image.Image, int]]:
    """A picture of each step of the recorded run, and how long it is shown."""
    page.get_by_role("tab", name="Lab").click()
    page.get_by_label("Close the tour").click()
    slider, place = page.get_by_label("Step of the run"), page.locator("[data-part=place]")
    steps = int(slider.get_attribute("max") or 0)
    for step in range(steps + 1):
        slider.fill(str(step))
        slider.blur()
        taken, _, of = place.inner_text().split()[-3:]
        picture = Image.open(io.BytesIO(page.locator(".replay").screenshot())).convert("RGB")
        yield picture, LAST_MS if step == steps else BLOCK_MS if taken == of else STEP_MS


def main() -> None:
    with tempfile.TemporaryDirectory() as home, studio(DLLM_TTS_HOME=home) as served, chromium() as browser:
        page = browser.new_page(viewport={"width": 1240, "height": 1100}, device_scale_factor=1.5, color_scheme="dark")
        page.goto(served.url)
        pictures, durations = zip(*film(page), strict=True)
    # One palette for all lets each picture store only what changed. The last goes first, for viewers that show one.
    sample = Image.new("RGB", (pictures[0].width, 2 * pictures[0].height))
    sample.paste(pictures[-1])
    sample.paste(pictures[3], (0, pictures[0].height))
    palette = sample.quantize(255, Image.Quantize.FASTOCTREE)
    *rest, last = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    last.save(PICTURE, save_all=True, append_images=rest, duration=[durations[-1], *durations[:-1]], loop=0)
    print(f"{PICTURE}: {PICTURE.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
