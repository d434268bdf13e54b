"""A voice is a stretch of a recording and, if it is known, what is said in it."""

import json
import os
from dataclasses import dataclass, field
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

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate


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
    kept = (transcript or "").strip() if whole else None
    return Voice(samples[window].copy(), sample_rate, kept or None, window.start / sample_rate)
