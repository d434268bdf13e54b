"""Makes, corrects, saves, reopens and exports a script in Chromium, and compares its WER with single sentences'.

python -m benchmarks.script
"""

import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
import pysubs2
import soundfile
from playwright.sync_api import Page, expect

import dllm_tts
from benchmarks.browser import chromium, studio
from dllm_tts.evaluation.scorers import Recogniser
from dllm_tts.evaluation.scores import count_errors

CAST = {"Anna": "hazel", "Ben": "cedar"}
SENTENCES = """Welcome back to our little programme about gardens.
Thank you, it is good to be here again.
Last week you promised to tell us about your tomatoes.
I did, and I am afraid the news is not all good.
What happened to them?
A family of rabbits moved in under the shed.
That sounds rather charming to me.
It was charming until they found the greenhouse.
Did you try putting up a fence?
I put up two, and they dug under both of them.
Some of our listeners swear by planting onions along the edge.
My grandmother used to do exactly that.
And did it work for her?
She never lost a single lettuce in forty years.
Then perhaps you should have listened to her.
She would have been the first to agree with you.
Let us turn to a letter from a listener in the north.
I always enjoy these.
She writes that her apple tree flowers every spring but gives no fruit.
Most apple trees need a neighbour to share their pollen.
So she should plant a second tree?
Yes, and it should be one that flowers at the same time.
How far apart can they stand?
The bees will happily cross a field or two.
Our next question is about watering in hot weather.
Water deeply, and do it early in the morning.
Why not in the evening, when it is cooler?
Wet leaves at night are an invitation to every slug in the county.
I had never thought of that.
Nobody does, until the morning after.
We have time for one more before the news.
Make it an easy one, please.
What should a beginner grow first?
Beans, because they forgive almost every mistake.
Even rabbits?
Nothing in the world forgives rabbits.
Next week we will be looking at roses.
I will bring my thickest gloves.
Until then, thank you all for listening.
Goodbye, and enjoy the sunshine.""".splitlines()
_SLIP = "What happened to the bicycles?"  # typed in place of line 5, and then corrected


def saved(page: Page, button: str, folder: Path) -> Path:
    with page.expect_download() as started:
        page.get_by_role("button", name=button, exact=True).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def produce(page: Page, folder: Path) -> dict[str, Path]:
    """The files that a person ends up with: the first export, the project, and the exports after reopening it."""
    typed = [_SLIP if index == 4 else text for index, text in enumerate(SENTENCES)]
    tally, files = expect(page.locator(".tally")), {}
    page.get_by_role("button", name="Settings").click()
    page.get_by_placeholder("Random").fill("0")
    page.get_by_role("tab", name="Script").click()
    page.locator("#script textarea").fill("\n".join(f"{name}: {text}" for name, text in zip(cycle(CAST), typed)))
    page.locator("#script textarea").blur()
    for name, voice in CAST.items():
        page.get_by_label(f"Voice of {name}").select_option(voice)
    page.get_by_role("button", name="Read the script").click()
    tally.to_have_text("40 of 40 spoken", timeout=180_000)
    files["first"] = saved(page, "Save project", folder).rename(folder / "first.dllm")

    page.get_by_label("Words of line 5", exact=True).fill(SENTENCES[4])
    page.keyboard.press("Enter")
    tally.to_have_text("39 of 40 spoken")
    page.get_by_label("Say line 5", exact=True).click()
    tally.to_have_text("40 of 40 spoken")
    page.get_by_label("Redo line 8", exact=True).click()
    expect(page.get_by_label("take 2 of line 8")).to_have_attribute("aria-pressed", "true")
    page.get_by_label("take 1 of line 8").click()
    expect(page.get_by_label("take 1 of line 8")).to_have_attribute("aria-pressed", "true")
    files["project"] = saved(page, "Save project", folder)

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="New project").click()
    tally.to_have_text("")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Open project").click()
    chooser.value.set_files(files["project"])
    tally.to_have_text("40 of 40 spoken")
    for kind in ("WAV", "SRT"):
        page.get_by_label("Export as").click()
        page.get_by_role("option", name=kind).click()
        files[kind] = saved(page, "Export", folder)
    return files


def main() -> None:
    expect.set_options(timeout=30_000)
    with tempfile.TemporaryDirectory() as folder, studio(DLLM_TTS_HOME=folder) as served, chromium() as browser:
        (page := browser.new_page()).goto(served.url)
        files = produce(page, Path(folder))
        samples, rate = soundfile.read(files["WAV"], dtype="float32")
        cues = pysubs2.load(str(files["SRT"]))
    whisper, tts = Recogniser("openai/whisper-small"), dllm_tts.load("mini")
    assert len(cues) == len(SENTENCES)
    # The export is cut at its own subtitles, so that Whisper hears both sides a sentence at a time.
    sides = {
        "The exported script": [samples[cue.start * rate // 1000 : cue.end * rate // 1000] for cue in cues],
        "Single sentences": [
            tts.speak(text, voice, seed=100 + index).audio
            for index, (text, voice) in enumerate(zip(SENTENCES, cycle(CAST.values())))
        ],
    }
    for name, clips in sides.items():
        pairs = zip(SENTENCES, map(whisper.transcribe, clips), strict=True)
        words, errors = np.sum([count_errors(*map(whisper.normalise, pair))[:2] for pair in pairs], 0)
        print(f"{name}: WER {errors / words:.1%} ({errors} of {words} words)", flush=True)


if __name__ == "__main__":
    main()
