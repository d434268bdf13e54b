"""Speaks requests with a loaded model. It knows nothing of scripts: a request is plain text in one voice."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from functools import cached_property
from itertools import count, groupby, islice
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from dllm_tts.compute.memory import within_memory
from dllm_tts.compute.threads import one_thread
from dllm_tts.diffusion.events import END, UNKNOWN, Audio, Committed, Event, Finished, Revealed, Started
from dllm_tts.diffusion.settings import Settings
from dllm_tts.errors import DllmTtsError, TextError
from dllm_tts.family import Family, Segment, Spec
from dllm_tts.runtime.batcher import Batcher
from dllm_tts.voices import Voice

if TYPE_CHECKING:
    from dllm_tts.audio.transcribing import Transcriber
    from dllm_tts.audio.watermark import Watermark


class Request(NamedTuple):
    text: str
    voice: Voice | None  # only a designed voice has none
    seed: int
    settings: Settings


class _Turn(NamedTuple):
    """A request that is under way."""

    first: Event | Exception
    rest: Generator[Event, None, None] | None = None

    def events(self) -> Iterator[Event]:
        if isinstance(self.first, Exception):
            raise self.first
        yield self.first
        yield from self.rest or ()


class Engine:
    """Threads may share it. Their requests advance together, and each gets what it would get alone."""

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
        self._heard: WeakKeyDictionary[Voice, tuple[str, bool] | None] = WeakKeyDictionary()
        self._batcher = Batcher(family.pace.lanes, family.pace.helped)
        self._threads = one_thread if family.pace.one_thread else nullcontext

    def transcribed(self, voice: Voice) -> Voice:
        """The voice with what is heard in it, if this model needs a transcript and it has none or a wrong one."""
        if voice.checked or not self.spec.needs_transcript or self.transcriber is None:
            return voice
        if voice not in self._heard:
            try:
                with within_memory(self.name):
                    self._heard[voice] = self.transcriber(voice.samples, voice.sample_rate)
            except DllmTtsError:
                if not voice.transcript:
                    raise
                self._heard[voice] = None  # a transcript that cannot be checked is taken on trust
        return voice.heard_as(*heard) if (heard := self._heard[voice]) else voice

    def check(self, request: Request) -> None:
        """Raises the mistakes in a request, and speaks nothing."""
        self._segments(request)

    def stream_each(self, requests: Iterable[Request]) -> Generator[tuple[int, Event], None, None]:
        """Each request's index and events, one request after another. Its segments and offsets count from zero.

        After the first sound, a few requests are taken early and share the passes. A mistake still waits for its turn.
        """
        turns, heard = self._turns(requests), False
        line = deque(islice(turns, 1))
        try:
            for index in count():
                if not line:
                    return
                # Early work slows the request that is being heard, so there is more of it as the listener's lead grows.
                most_early = min(self.family.pace.look_ahead, 2 * index + 1)
                for event in line[0].events():
                    yield index, event
                    heard = heard or isinstance(event, Audio)
                    if heard and len(line) <= most_early and self._batcher.has_room():
                        line += islice(turns, 1)
                line.popleft()
                line += islice(turns, 0 if line else 1)
        finally:
            for turn in line:
                if turn.rest is not None:
                    turn.rest.close()

    def perform(self, segments: Iterable[Segment], seed: int, settings: Settings) -> Generator[Event, None, None]:
        """The events of segments that the caller has set up, numbered from zero. They share passes like any others."""
        return self._paced(self._events(segments, seed, settings))

    def prompt(self, voice: Voice) -> Any:
        """What the family has worked out from a voice."""
        return self._prompt(voice)

    def decode(self, codes: np.ndarray, voice: Voice, speed: float = 1.0) -> np.ndarray:
        """The sound of any `[frames, codebooks]` in a voice, with the watermark if this model's speech has one."""
        prompt = self._prompt(voice)
        with within_memory(self.name), self._threads():
            samples = self.family.decode(codes, prompt, speed)
            return self.watermark.marker(self.sample_rate).push(samples, True) if self.watermark else samples

    @cached_property
    def _names(self) -> tuple[tuple[int, str], ...]:
        runs = groupby(range(self.family.vocabulary), self.family.label)
        return *((next(codes), name) for name, codes in runs), (self.family.vocabulary, "")

    def _turns(self, requests: Iterable[Request]) -> Iterator[_Turn]:
        try:
            for request in requests:
                events = self.perform(self._segments(request), request.seed, request.settings)
                yield _Turn(next(events), events)
        except Exception as error:
            yield _Turn(error)

    def _paced(self, events: Generator[Event, None, None]) -> Generator[Event, None, None]:
        """The model's thread count holds only while it works, because the next event may be taken by another thread."""
        with closing(events):
            while True:
                with self._threads():
                    event = next(events, None)
                if event is None:
                    return
                yield event

    def _segments(self, request: Request) -> Iterator[Segment]:
        prompt = request.voice and self._prompt(request.voice)
        return self.family.segments(request.text, prompt, request.settings, request.seed)

    def _prompt(self, voice: Voice) -> object:
        if voice not in self._prompts:
            with within_memory(self.name), self._threads():
                self._prompts[voice] = self.family.prompt(self.transcribed(voice))
        return self._prompts[voice]

    def _events(self, segments: Iterable[Segment], seed: int, settings: Settings) -> Generator[Event, None, None]:
        offset, passes, first_audio_s, pause_s = 0, 0, 0.0, 0.0
        start = time.perf_counter()
        marker = self.watermark and self.watermark.marker(self.sample_rate)
        with within_memory(self.name):
            segment = next(waiting := iter(segments), None)
            while segment is not None:
                job, index, own = segment.job, segment.job.segment, 0
                silence = np.zeros(round(pause_s / settings.speed * self.sample_rate), np.float32)
                with self._batcher.serving(job) as ticket:
                    yield self._started(segment, seed, settings)
                    while event := self._batcher.take(ticket):
                        passes += isinstance(event, Revealed)
                        yield event
                        if isinstance(event, Committed):
                            last = bool(job.reason) and event.block + 1 == job.block
                            samples = segment.sound(event.codes, last)
                            if len(samples := marker.push(samples, last) if marker else samples):
                                own += len(samples)
                                samples, silence = np.r_[silence, samples], silence[:0]
                                first_audio_s = first_audio_s or time.perf_counter() - start
                                yield Audio(index, offset, samples, self.sample_rate)
                                offset += len(samples)
                assert job.reason is not None
                times_s = first_audio_s, time.perf_counter() - start, offset / self.sample_rate, own / self.sample_rate
                reason, pause_s = job.reason, segment.pause_s
                del segment, job  # so that the next segment can have its cache
                segment = next(waiting, None)
                if segment is None and not offset:
                    raise TextError(f"{self.name} ended before it made a sound; try another seed.")
                yield Finished(index, reason, passes, *times_s, more=segment is not None)

    def _started(self, segment: Segment, seed: int, settings: Settings) -> Started:
        job, plan, spec = segment.job, segment.job.plan, self.spec
        about = self.name, self.family.frame_rate, segment.dropped, spec.controls, spec.rule
        given = tuple(np.where(job.given == plan.mask_id, UNKNOWN, job.given).tolist())
        ends = {} if plan.eos_id is None else {plan.eos_id + 1: "", plan.eos_id: END}
        names = tuple(sorted((dict(self._names) | ends).items()))
        shape = plan.block_frames, plan.codebooks, given
        return Started(job.segment, segment.text, seed, settings, *about, *shape, names=names, sounds=segment.sounds)
