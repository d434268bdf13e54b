"""The lab in real Chromium: in the studio, as a saved file and in a notebook's frame."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from benchmarks.browser import SPY, studio
from dllm_tts import Speech, Started, Trace
from dllm_tts.studio.lab_bench import recorded
from tests.paging import enter

MARKUP = "</script><img src=x onerror=alert(1)><!-- ${x} $data"


@pytest.fixture(scope="module")
def served():
    with studio(DLLM_TTS_MODELS="mini") as served:
        yield served


@pytest.fixture
def offline(browser):
    pages, faults = [], []

    def offline(path):
        pages.append(page := browser.new_page(offline=True))
        page.add_init_script(SPY)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield offline
    for page in pages:
        page.close()
    assert not faults


def open_lab(page):
    page.get_by_role("tab", name="Lab").click()
    expect(part(page, "origin")).to_be_visible()
    return page


def part(page, name):
    return page.locator(f"[data-part={name}]")


def click(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def heard_s(page, name):
    """Presses a button, and returns the length of the sound that it starts."""
    before = page.evaluate("scheduled.length")
    part(page, name).click()
    page.wait_for_function("(before) => scheduled.length > before", arg=before)
    return page.evaluate("(before) => scheduled[before].buffer.duration", before)


def save(page, kind, path):
    page.locator("summary").click()
    with page.expect_download() as started:
        page.locator(f"button[value={kind}]").click()
    started.value.save_as(path)
    return path


def test_replay_by_keyboard_the_cell_and_hearing_a_step(visit):
    page, blocks = open_lab(visit(viewport={"width": 360, "height": 740})), recorded()["blocks"].blocks
    expect(part(page, "origin")).to_have_text("Recorded run")
    slider, place = page.get_by_role("slider", name="Step of the run"), part(page, "place")
    for key, block, step in (("Home", 1, 0), ("ArrowRight", 1, 1), ("PageUp", 1, 4), ("ArrowRight", 2, 1)):
        slider.press(key)
        expect(place).to_have_text(f"Block {block} of {len(blocks)}, step {step} of 4")
    step = blocks[1].steps[0]
    expect(part(page, "time")).to_have_text(f"{blocks[1].start_s + step.cells[0] / 50:.2f} s")
    expect(part(page, "forced")).to_have_text("Yes" if step.forced[0] else "No")
    codes = [step.codes[0], *step.runners_up[:3]]
    expect(page.locator(".rivals b")).to_have_text([re.compile(f"#{code}$") for code in codes])
    expect(part(page, "heard")).to_contain_text("A guess")
    assert heard_s(page, "hearGuess") == pytest.approx(0.64)

    picture = part(page, "timeline").evaluate("(canvas) => canvas.toDataURL()")
    assert heard_s(page, "play") == pytest.approx(recorded()["blocks"].speech.duration_s)
    expect(part(page, "play")).to_have_attribute("aria-pressed", "false")
    expect(slider).to_have_value(slider.get_attribute("max"))
    assert part(page, "timeline").evaluate("(canvas) => canvas.toDataURL()") != picture
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_compare_presets_one_change_and_a_redraw(visit, tts):
    page = open_lab(visit())
    click(page, "Compare")
    passes = page.locator(".sides [data-measure=passes]")
    click(page.locator(".sides > div").last, "Everything at once")
    expect(passes).to_have_text([str(recorded()[name].speech.trace.totals.passes) for name in ("serial", "whole")])
    page.get_by_label("On the right").fill("1")
    click(page, "Run both")
    expect(part(page, "title")).to_have_text(["Steps: 4", "Steps: 1"])
    order = recorded()["blocks"].order
    expect(passes.last).to_have_text(str(tts.speak(order.text, order.voice, seed=0, steps=1).trace.totals.passes))

    for tab in ("Studio", "Lab"):
        page.get_by_role("tab", name=tab).click()
    expect(part(page, "title").last).to_have_text("Steps: 1")
    click(page, "Replay")
    click(page, "Previous block")
    click(page, "Redraw from this block")
    expect(part(page, "title").last).to_have_text(re.compile(r"Redrawn from block \d"))
    click(page.locator(".sides > div").last, "Open in Replay")
    expect(part(page, "knownKey")).to_be_visible()


def test_own_runs_stopping_and_trace_files(visit, tmp_path):
    page = visit()
    enter(page, "From the studio.")
    click(page, "Speak")
    expect(page.locator("#download")).to_be_enabled()
    click(open_lab(page), "New run")
    part(page, "text").fill("The tide came in over the flats. " * 350)
    click(page, "Run it")
    expect(part(page, "progress")).to_contain_text("so far")
    part(page, "dismiss").click()
    expect(part(page, "notice")).to_be_hidden()
    part(page, "spoken").click()
    expect(part(page, "timeline")).to_have_accessible_name(re.compile("From the studio"))

    good = save(page, "json", tmp_path / "run.json").read_text()
    files = {"is damaged": good[:-40], "version 99 trace; upgrade": good.replace('"version":2', '"version":99')}
    for cause, content in files.items():
        part(page, "file").set_input_files({"name": "<b>.json", "mimeType": "text/json", "buffer": content.encode()})
        expect(part(page, "error")).to_contain_text(re.compile(f"^“<b>.json” .*{cause}"))
    part(page, "file").set_input_files(tmp_path / "run.json")
    expect(part(page, "origin")).to_have_text("Reopened trace")
    expect(part(page, "note")).to_contain_text("made from its codes")


def test_the_whole_class_works_offline(visit, offline, tmp_path):
    page = offline(save(open_lab(visit()), "class", tmp_path / "class.html"))
    for words in ("one for each column", "every frame holds a mask"):
        expect(part(page, "words")).to_contain_text(words)
        part(page, "next").click()
    assert heard_s(page, "act") == pytest.approx(0.64)
    click(page, "Training")
    expect(part(page, "sees")).to_have_text("Noised frame 6 may attend to 11 of the 27 tokens.")
    part(page, "stairs").press("ArrowLeft")
    expect(part(page, "pair")).to_contain_text("It sees noised frame 5")
    part(page, "t").press("End")
    expect(part(page, "hidden")).to_have_text("t = 1.00: 160 of 160 masked")
    assert heard_s(page, "hearMasked") == pytest.approx(3.2)


def test_text_that_looks_like_markup_stays_text_in_a_file_and_a_notebook(offline, released, tmp_path):
    spoken = released["omnivoice"].speak("Yes.", seed=0, steps=2)
    changes = {"text": MARKUP, "model": MARKUP}
    events = [replace(event, **changes) if isinstance(event, Started) else event for event in spoken.trace.events]
    speech = Speech(spoken.audio, spoken.sample_rate, Trace(events))
    speech.save_html(tmp_path / "run.html")
    (tmp_path / "notebook.html").write_text(speech._repr_html_(), encoding="utf-8")
    page = offline(tmp_path / "run.html")
    for view in (page, offline(tmp_path / "notebook.html").frame_locator("iframe")):
        expect(part(view, "about")).to_contain_text(MARKUP)
        expect(part(view, "timeline")).to_be_visible()
        expect(view.locator("img")).to_have_count(0)
    expect(part(page, "cellName")).to_contain_text("codebook")
    assert heard_s(page, "play") == pytest.approx(speech.duration_s)
