"""Text and a voice in, events and speech out."""

import os
import secrets
import time
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from dllm_tts.audio.writing import SYNTHETIC_TAG, write_audio
from dllm_tts.compute.memory import within_memory
from dllm_tts.diffusion.events import Audio, Committed, Event, Finished, Revealed, Started
from dllm_tts.diffusion.settings import Settings, check
from dllm_tts.diffusion.trace import Trace
from dllm_tts.errors import TextError
from dllm_tts.family import Family, Segment, Spec
from dllm_tts.voices import Voice, examples, open_voice

if TYPE_CHECKING:
    from dllm_tts.audio.transcribing import Transcriber
    from dllm_tts.audio.watermark import Watermark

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


class TTS:
    """A loaded model. It keeps no request's state, so threads may share it."""

    def __init__(
        self,
        name: str,
        spec: Spec,
        family: Family[Any],
        watermark: "Watermark | None" = None,
        transcriber: "Transcriber | None" = None,
    ) -> None:
        self.name, self.spec, self.family, self.watermark, self.transcriber = name, spec, family, watermark, transcriber
        self.sample_rate, self.defaults = family.sample_rate, spec.defaults
        self._prompts: WeakKeyDictionary[Voice, object] = WeakKeyDictionary()

    def voice(self, source: str | os.PathLike[str], transcript: str | None = None) -> Voice:
        """Prepares a voice from a recording or an example's name. The transcript is optional."""
        voice = self.transcribed(open_voice(source, transcript))
        self._prompt(voice)
        return voice

    def transcribed(self, voice: Voice) -> Voice:
        """The voice with what is heard in it, if this model needs a transcript and it has none."""
        if voice.transcript or not self.spec.needs_transcript or self.transcriber is None:
            return voice
        with within_memory(self.name):
            return voice.heard_as(self.transcriber(voice.samples, voice.sample_rate))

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
        segments = self.family.segments(text, voice and self._prompt(voice), chosen, seed)
        return clock.timing(self._events(segments, seed, chosen, clock))

    def warm(self) -> None:
        """Does now what would otherwise slow the first requests."""
        voice = self.voice(next(iter(examples())))
        self.family.warm(self._prompt(voice))
        if self.watermark is not None:
            self.watermark.warm(self.sample_rate)
        self.speak("Ready.", voice, seed=0)

    def _prompt(self, voice: Voice) -> object:
        if voice not in self._prompts:
            with within_memory(self.name):
                self._prompts[voice] = self.family.prompt(self.transcribed(voice))
        return self._prompts[voice]

    def _events(self, segments: Iterator[Segment], seed: int, settings: Settings, clock: "_Clock") -> Iterator[Event]:
        offset, passes, first_audio_s, pause_s = 0, 0, 0.0, 0.0
        marker = self.watermark and self.watermark.marker(self.sample_rate)
        with within_memory(self.name):
            for segment in segments:
                job, index = segment.job, segment.job.segment
                silence = np.zeros(round(pause_s / settings.speed * self.sample_rate), np.float32)
                yield self._started(segment, seed, settings)
                while job.reason is None:
                    for event in job.advance():
                        passes += isinstance(event, Revealed)
                        yield event
                    if isinstance(event, Committed):
                        samples = segment.sound(event.codes, bool(job.reason))
                        if len(samples := marker.push(samples, bool(job.reason)) if marker else samples):
                            samples, silence = np.r_[silence, samples], silence[:0]
                            first_audio_s = first_audio_s or clock.elapsed_s
                            yield Audio(index, offset, samples, self.sample_rate)
                            offset += len(samples)
                yield Finished(index, job.reason, passes, first_audio_s, clock.elapsed_s, offset / self.sample_rate)
                pause_s = segment.pause_s
                del segment, job  # so that the next segment can have its cache
        if not offset:
            raise TextError(f"{self.name} ended before it made a sound; try another seed.")

    def _started(self, segment: Segment, seed: int, settings: Settings) -> Started:
        plan, spec = segment.job.plan, self.spec
        about = self.name, self.family.frame_rate, segment.dropped, spec.controls, spec.rule
        return Started(segment.job.segment, segment.text, seed, settings, *about, plan.block_frames, plan.codebooks)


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
