"""A recording as its file holds it: every channel, at its own rate and depth."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import soxr

from dllm_tts.audio.reading import mix, read_channels
from dllm_tts.audio.reference import speech_window
from dllm_tts.editing.aligning import SAMPLE_RATE
from dllm_tts.errors import AudioError

_PIECE_S = 20


@dataclass(frozen=True, eq=False)
class Recording:
    samples: np.ndarray = field(repr=False)  # [samples, channels]; float32, or float64 if that would round them
    sample_rate: int
    depth: str  # libsndfile's name for the format that holds every sample exactly
    tags: dict[str, str]
    name: str

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Recording":
        if not isinstance(path, str | os.PathLike):
            raise AudioError(f"A recording is a file's path, not {type(path).__name__}.")
        recording = cls(*read_channels(Path(path).expanduser()), Path(path).name)
        speech_window(recording.speech, SAMPLE_RATE, recording.name)  # it refuses a clip with too little speech
        return recording

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate

    @cached_property
    def speech(self) -> np.ndarray:
        """Mono, at the rate that the aligner and Whisper take."""
        stream, size = soxr.ResampleStream(self.sample_rate, SAMPLE_RATE, 1), _PIECE_S * self.sample_rate
        pieces = [stream.resample_chunk(mono(self.samples[at : at + size])) for at in range(0, len(self.samples), size)]
        return np.concatenate([*pieces, stream.resample_chunk(np.zeros(0, np.float32), last=True)])

    def index(self, time_s: float) -> int:
        return min(max(round(time_s * self.sample_rate), 0), len(self.samples))

    def part(self, start_s: float, end_s: float) -> np.ndarray:
        return self.samples[self.index(start_s) : self.index(end_s)]


def mono(samples: np.ndarray) -> np.ndarray:
    return mix([samples.T]).astype(np.float32)
