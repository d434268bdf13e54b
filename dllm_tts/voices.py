"""A voice is a stretch of a recording and, if it is known, what is said in it."""

import json
import os
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

import numpy as np

from dllm_tts.audio.reading import read_audio
from dllm_tts.audio.reference import speech_window
from dllm_tts.errors import AudioError

_EXAMPLES = Path(__file__).parent / "examples"


@dataclass(frozen=True, eq=False)
class Voice:
    samples: np.ndarray = field(repr=False)  # float32, mono
    sample_rate: int
    transcript: str | None = None
    start_s: float = 0.0  # where the samples begin in the recording
    set_aside: str = field(default="", repr=False)  # a transcript that was given for a longer recording

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate

    def heard_as(self, heard: str) -> "Voice":
        """With a recogniser's transcript, unless the one that was set aside is plainly a correction of it."""
        given = self.set_aside[: 2 * len(heard)]
        close = SequenceMatcher(None, given.casefold(), heard.casefold(), autojunk=False).ratio() > 0.85
        return replace(self, transcript=self.set_aside if close else heard)


@dataclass(frozen=True)
class Example:
    path: Path
    description: str
    transcript: str
    credit: str


@cache
def examples() -> dict[str, Example]:
    """The voices that come with the package. The first is the default."""
    listing = json.loads((_EXAMPLES / "voices.json").read_text(encoding="utf-8"))
    return {name: Example(_EXAMPLES / f"{name}.flac", **about) for name, about in listing.items()}


def open_voice(source: str | os.PathLike[str], transcript: str | None = None) -> Voice:
    """From a file or the name of an example."""
    if not isinstance(source, str | os.PathLike):
        raise AudioError(f"A voice is a file's path or an example's name, not {type(source).__name__}.")
    path = Path(os.path.expanduser(source))
    if not os.path.isfile(path):
        example = examples().get(str(source).lower())
        if example is None:
            raise AudioError(f"“{source}” is neither a file nor an example voice ({', '.join(examples())}).")
        path, transcript = example.path, transcript or example.transcript
    samples, sample_rate = read_audio(path)
    window, whole = speech_window(samples, sample_rate, path.name)
    # The transcript of a whole recording does not describe a part of it.
    given = (transcript or "").strip()
    kept, set_aside = (given or None, "") if whole else (None, given)
    return Voice(samples[window].copy(), sample_rate, kept, window.start / sample_rate, set_aside)
