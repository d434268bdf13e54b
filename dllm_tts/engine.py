"""Speaks requests with a loaded model. It knows nothing of scripts: a request is plain text in one voice."""

import time
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from dllm_tts.compute.memory import within_memory
from dllm_tts.diffusion.events import Audio, Committed, Event, Finished, Revealed, Started
from dllm_tts.diffusion.settings import Settings
from dllm_tts.errors import TextError
from dllm_tts.family import Family, Segment, Spec
from dllm_tts.voices import Voice

if TYPE_CHECKING:
    from dllm_tts.audio.transcribing import Transcriber
    from dllm_tts.audio.watermark import Watermark


class Request(NamedTuple):
    text: str
    voice: Voice | None  # only a designed voice has none
    seed: int
    settings: Settings


class Engine:
    """It keeps no request's state, so threads may share it."""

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

    def transcribed(self, voice: Voice) -> Voice:
        """The voice with what is heard in it, if this model needs a transcript and it has none."""
        if voice.transcript or not self.spec.needs_transcript or self.transcriber is None:
            return voice
        with within_memory(self.name):
            return voice.heard_as(self.transcriber(voice.samples, voice.sample_rate))

    def check(self, request: Request) -> None:
        """Raises the mistakes in a request, and speaks nothing."""
        self._segments(request)

    def stream_each(self, requests: Iterable[Request]) -> Generator[tuple[int, Event], None, None]:
        """Each request's index and events, one request after another. Its segments and offsets count from zero."""
        for index, request in enumerate(requests):
            for event in self._events(self._segments(request), request.seed, request.settings):
                yield index, event

    def _segments(self, request: Request) -> Iterator[Segment]:
        prompt = request.voice and self._prompt(request.voice)
        return self.family.segments(request.text, prompt, request.settings, request.seed)

    def _prompt(self, voice: Voice) -> object:
        if voice not in self._prompts:
            with within_memory(self.name):
                self._prompts[voice] = self.family.prompt(self.transcribed(voice))
        return self._prompts[voice]

    def _events(self, segments: Iterator[Segment], seed: int, settings: Settings) -> Iterator[Event]:
        offset, passes, first_audio_s, pause_s = 0, 0, 0.0, 0.0
        start = time.perf_counter()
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
                            first_audio_s = first_audio_s or time.perf_counter() - start
                            yield Audio(index, offset, samples, self.sample_rate)
                            offset += len(samples)
                yield Finished(
                    index, job.reason, passes, first_audio_s, time.perf_counter() - start, offset / self.sample_rate
                )
                pause_s = segment.pause_s
                del segment, job  # so that the next segment can have its cache
        if not offset:
            raise TextError(f"{self.name} ended before it made a sound; try another seed.")

    def _started(self, segment: Segment, seed: int, settings: Settings) -> Started:
        plan, spec = segment.job.plan, self.spec
        about = self.name, self.family.frame_rate, segment.dropped, spec.controls, spec.rule
        return Started(segment.job.segment, segment.text, seed, settings, *about, plan.block_frames, plan.codebooks)
