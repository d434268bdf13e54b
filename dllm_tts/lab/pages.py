"""The lab as one HTML file that makes no request, and as a notebook's output."""

import html
import json
import os
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from dllm_tts.errors import OutputError
from dllm_tts.lab.exhibits import exhibit, packed
from dllm_tts.lab.hearing import Guess, guess
from dllm_tts.lab.timeline import place_blocks
from dllm_tts.storage import check_writable, replacing
from dllm_tts.voices import Voice

if TYPE_CHECKING:
    from dllm_tts.engine import Engine
    from dllm_tts.speech import Speech

DRAWING = "blocks.js", "heatmap.js"  # the live view draws with these too
_SCRIPTS = *DRAWING, *(f"{name}.js" for name in "dom sound timeline inspector replay compare training tour lab".split())
_NOTEBOOK_S = 120  # a notebook keeps its outputs in its own file
_GUESSED_S = 90  # of sound, for all the guesses in a file
_SLOW_GUESSED_S = 12  # the same, for a large model


def static(*names: str) -> str:
    return "\n".join((Path(__file__).parent / "static" / name).read_text(encoding="utf-8") for name in names)


def script() -> str:
    """It defines `Lab`."""
    return static(*_SCRIPTS)


def page(content: dict[str, Any]) -> str:
    """`content` is what `Lab` opens with."""
    data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")  # so that no text can end its element
    parts = {"style": static("lab.css"), "markup": static("lab.html"), "script": script(), "data": data}
    return Template(static("page.html")).substitute(parts)


def check_page_path(path: str | os.PathLike[str]) -> None:
    check_writable(path)
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"Cannot write {path}: the name must end in .html.")


def save_page(speech: "Speech", path: str | os.PathLike[str], speaker: "tuple[Engine, Voice] | None") -> None:
    check_page_path(path)
    run = exhibit(speech)
    if speaker is not None:
        engine, voice = speaker
        run["guesses"] = heard_guesses(first_guesses(speech, engine.spec.large), voice, engine)
    with replacing(path) as scratch:
        scratch.write_text(page({"run": run}), encoding="utf-8")


def notebook_view(speech: "Speech") -> str:
    """A frame keeps the notebook's styles and scripts apart from the lab's."""
    content = html.escape(page({"run": exhibit(speech, _NOTEBOOK_S), "compact": True}))
    return f'<iframe title="Speech" srcdoc="{content}" style="width: 100%; height: 440px; border: 0"></iframe>'


def first_guesses(speech: "Speech", slow: bool) -> dict[str, Guess]:
    """By block and steps taken. A block's last step is left out, because it is the speech itself."""
    blocks, left_s = place_blocks(speech.trace), float(_SLOW_GUESSED_S if slow else _GUESSED_S)
    guesses: dict[str, Guess] = {}
    for index, block in enumerate(blocks):
        for steps, step in enumerate(block.steps[:-1], 1):
            if (left_s := left_s - block.segment.block_frames * block.frame_s) < 0 or not step.guesses:
                return guesses
            guesses[f"{index}:{steps}"] = guess(blocks, index, steps, speech.audio, speech.sample_rate)
    return guesses


def heard_guesses(guesses: dict[str, Guess], voice: Voice, engine: "Engine") -> dict[str, Any]:
    return {place: packed(each.sound(engine, voice), engine.sample_rate) for place, each in guesses.items()}
