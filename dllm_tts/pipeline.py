"""Text and a voice in, events and speech out."""

import os
import secrets
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dllm_tts.audio.writing import SYNTHETIC_TAG, write_audio
from dllm_tts.diffusion.events import Audio, Event
from dllm_tts.diffusion.settings import check
from dllm_tts.diffusion.trace import Trace
from dllm_tts.engine import Engine, Request
from dllm_tts.voices import Voice, examples, open_voice

if TYPE_CHECKING:
    pass

VoiceSource = Voice | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Speech:
    audio: np.ndarray  # float32, mono
    sample_rate: int
    trace: Trace

    @classmethod
    def collect(cls, events: Iterable[Event]) -> "Speech":
        """Folds a stream into the speech that `speak` would have returned."""
        trace, pieces, sample_rate = Trace(), [np.zeros(0, np.float32)], 0
        for event in events:
            trace.add(event)
            if isinstance(event, Audio):
                pieces.append(event.samples)
                sample_rate = event.sample_rate
        return cls(np.concatenate(pieces), sample_rate, trace)

    @property
    def seed(self) -> int:
        return self.trace.seed

    @property
    def duration_s(self) -> float:
        return len(self.audio) / self.sample_rate

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes WAV, FLAC or MP3, as the name says."""
        write_audio(path, self.audio, self.sample_rate, f"{SYNTHETIC_TAG}, seed {self.seed}")


class TTS(Engine):
    """A loaded model."""

    def voice(self, source: str | os.PathLike[str], transcript: str | None = None) -> Voice:
        """Prepares a voice from a recording or an example's name. The transcript is optional."""
        voice = self.transcribed(open_voice(source, transcript))
        self._prompt(voice)
        return voice

    def speak(self, text: str, voice: VoiceSource | None = None, *, seed: int | None = None, **settings: Any) -> Speech:
        """The whole speech at once. `settings` are those in `spec.controls`; None leaves the model's default."""
        return Speech.collect(self.stream(text, voice, seed=seed, **settings))

    def stream(
        self, text: str, voice: VoiceSource | None = None, *, seed: int | None = None, **settings: Any
    ) -> Generator[Event, None, None]:
        """Events as they happen. Mistakes are raised by this call; work is done only as events are taken."""
        clock = _Clock()
        chosen, seed = self.spec.settings(self.name, **settings), choose_seed(seed)
        if voice is None and not chosen.design.strip():
            voice = next(iter(examples()))
        if voice is not None and not isinstance(voice, Voice):
            voice = self.voice(voice)
        self.check(request := Request(text, voice, seed, chosen))
        return clock.timing(event for _, event in self.stream_each([request]))

    def warm(self) -> None:
        """Does now what would otherwise slow the first requests."""
        voice = self.voice(next(iter(examples())))
        self.family.warm(self._prompt(voice))
        if self.watermark is not None:
            self.watermark.warm(self.sample_rate)
        self.speak("Ready.", voice, seed=0)


def choose_seed(seed: Any) -> int:
    return secrets.randbelow(10**6) if seed is None else int(check("seed", seed))


class _Clock:
    """Runs from a request's start, and stands still while the caller holds an event."""

    def __init__(self) -> None:
        self.zero = time.perf_counter()

    @property
    def elapsed_s(self) -> float:
        return time.perf_counter() - self.zero

    def timing(self, events: Iterator[Event]) -> Generator[Event, None, None]:
        def run(held_at_s: float) -> Generator[Event, None, None]:
            self.zero = time.perf_counter() - held_at_s
            for event in events:
                held_at_s = self.elapsed_s
                yield event
                self.zero = time.perf_counter() - held_at_s

        return run(self.elapsed_s)
