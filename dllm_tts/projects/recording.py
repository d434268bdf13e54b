"""Speaks a project's lines with a model, and keeps each as a take."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice, tee
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dllm_tts.audio.writing import to_pcm16
from dllm_tts.diffusion.events import Audio, Event
from dllm_tts.diffusion.trace import Trace
from dllm_tts.engine import Request
from dllm_tts.errors import DllmTtsError, SettingError
from dllm_tts.narration import Part, designed_voice, join, line_seed, speak_each, timed
from dllm_tts.pipeline import TTS, choose_seed
from dllm_tts.projects.exporting import spoken_parts
from dllm_tts.projects.journal import Events, OneByOne, digest, fingerprint
from dllm_tts.projects.lines import Line, Take
from dllm_tts.voices import Voice

if TYPE_CHECKING:
    from dllm_tts.projects.project import Project


class _Step(NamedTuple):
    """A line's take is played, or its request is spoken, or its mistake is raised once the lines before it are kept."""

    part: Part
    line: Line
    work: Take | Request | DllmTtsError
    voice: str = ""  # the fingerprint of the speaker's voice


class Recording:
    def __init__(self, project: "Project", tts: TTS) -> None:
        self.project, self.lines, self.seed = project, list(project.lines), choose_seed(project.seed)
        self.tts = project.journal.around(tts) if project.journal and project.resumable else tts
        self.settings = tts.spec.settings(tts.name, **project.settings)
        if self.settings.duration and len(self.lines) > 1:
            raise SettingError("A duration cannot be set for several lines; set the speed.")
        project.model = tts.name
        kept = (line.take for line in self.lines if line.take and project.fits(line, line.take))
        self.older = {take for take in kept if take.revision != tts.revision}  # chosen takes are never replaced unasked

    def check(self) -> None:
        for part in self._parts():
            if self.project.fitting(self.lines[part.number]) is None:
                self._check(part, self._request(part, 0, self.project.voice_of(part.line.speaker)))

    def whole(self) -> Events:
        return self._begin(map(self._step, self._parts()))

    def again(self, index: int) -> Events:
        part = next(spoken_parts([self.lines[index]], 1.0, self.project.respell))
        used = {line_seed(self.seed, index), *(take.seed for take in self.lines[index].takes)}
        seeds = (line_seed(line_seed(self.seed, len(self.lines) + index), number) for number in count(1))
        part = part._replace(number=index, before_s=0.0)
        return self._begin(iter([self._fresh(part, next(seed for seed in seeds if seed not in used))]))

    def _parts(self) -> Iterator[Part]:
        return spoken_parts(self.lines, self.settings.speed, self.project.respell)

    def _step(self, part: Part) -> _Step:
        line = self.lines[part.number]
        if (chosen := self.project.fitting(line)) is None:
            return self._fresh(part, line_seed(self.seed, part.number))
        line.chosen = chosen
        return _Step(part, line, line.takes[chosen])

    def _fresh(self, part: Part, seed: int) -> _Step:
        line, voice = self.lines[part.number], self.project.voice_of(part.line.speaker)
        try:
            request = self._request(part, seed, self._designed() if voice is None else voice)
            self._check(part, request)
        except DllmTtsError as error:
            return _Step(part, line, error)
        return _Step(part, line, request, fingerprint(voice))

    def _request(self, part: Part, seed: int, voice: Voice | None) -> Request:
        settings = replace(self.settings, design="") if part.line.speaker else self.settings
        return Request(part.text, voice and self._transcribed(voice), seed, settings)

    def _transcribed(self, voice: Voice) -> Voice:
        """The transcript is remembered beside the voice and not in it, so that takes by other models stay current."""
        heard = self.project.casting.heard
        if voice.checked or not self.tts.spec.needs_transcript:
            return voice
        if voice not in heard and (transcribed := self.tts.transcribed(voice)) is not voice:
            heard[voice] = transcribed
        return heard.get(voice, voice)

    def _check(self, part: Part, request: Request) -> None:
        try:
            self.tts.check(request)
        except DllmTtsError as error:
            raise type(error)(f"Line {part.number + 1}: {error}") from error

    def _designed(self) -> Voice:
        """It is made once and kept, so that a line that is spoken later has the same voice."""
        cast, key = self.project.casting, digest(self.tts.name, self.settings.design)
        if key not in cast.designed:
            texts = islice((part.text for part in self._parts() if not part.line.speaker), 30)
            cast.designed[key] = designed_voice(self.tts, list(texts), self.seed, self.settings)
        return cast.designed[key]

    def _begin(self, steps: Iterator[_Step]) -> Events:
        if isinstance((first := next(steps)).work, DllmTtsError):
            raise first.work
        return self._joined(chain([first], steps))

    def _joined(self, steps: Iterator[_Step]) -> Events:
        (steps, placed), rate, end = tee(_to_first_mistake(steps)), self.tts.sample_rate, 0
        latest: list[_Step] = []

        def parts() -> Iterator[Part]:
            for step in placed:
                latest[:] = [step]
                yield step.part

        with closing(self._events(steps)) as each, closing(timed(join(parts(), each, self.seed, rate))) as events:
            for event in events:
                if isinstance(event, Audio):
                    event, end = replace(event, segment=max(event.segment, 0)), event.offset + len(event.samples)
                yield latest[0].part.number, event
        if isinstance(latest[0].work, Take) and (silence := round(latest[0].part.after_s * rate)):
            yield latest[0].part.number, Audio(event.segment, end, np.zeros(silence, np.float32), rate)

    def _events(self, steps: Iterator[_Step]) -> Events:
        (steps, ahead), rate = tee(steps), self.tts.sample_rate
        requests = (step.work for step in ahead if isinstance(step.work, Request))
        with closing(OneByOne(speak_each(self.tts, requests))) as spoken:
            for index, step in enumerate(steps):
                if isinstance(step.work, Take):
                    yield index, Audio(0, 0, step.work.samples_at(rate), rate)
                elif isinstance(step.work, Request):
                    yield from ((index, event) for event in spoken.take(partial(self._keep, step, step.work)))
                else:
                    raise step.work

    def _keep(self, step: _Step, request: Request, events: list[Event]) -> None:
        trace, spec = Trace([event for event in events if not isinstance(event, Audio)]), self.tts.spec
        settings = {name: getattr(request.settings, name) for name in spec.controls}
        skipped = [f"Not spoken: {' '.join(step.part.dropped)}"] if step.part.dropped else []
        self.older.difference_update(step.line.takes)
        mixed = [f"Other lines were spoken by another release of {self.tts.name}; redo them if they sound different."]
        take = Take(
            pcm=np.concatenate([to_pcm16(event.samples) for event in events if isinstance(event, Audio)]),
            sample_rate=self.tts.sample_rate,
            seed=request.seed,
            text=step.part.line.text,
            respelt=request.text,
            reading=trace.reading,
            model=self.tts.name,
            voice=step.voice,
            settings=settings,
            changed=tuple(name for name, value in settings.items() if value != getattr(spec.defaults, name)),
            warnings=(*skipped, *trace.warnings, *mixed * bool(self.older)),
            revision=self.tts.revision,
        )
        step.line.takes.append(take)
        step.line.chosen = len(step.line.takes) - 1


def _to_first_mistake(steps: Iterable[_Step]) -> Iterator[_Step]:
    for step in steps:
        yield step
        if isinstance(step.work, DllmTtsError):
            return
