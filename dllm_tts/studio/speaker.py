"""Runs a visitor's request where its model is: in this process, or on ZeroGPU in a forked worker."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, cast

import spaces

from dllm_tts import TTS, DllmTtsError, Event, Settings, Voice
from dllm_tts.engine import Request
from dllm_tts.family import Spec
from dllm_tts.studio.shelf import ZERO_GPU, Shelf

Work = Callable[[TTS], Iterator[Any]]  # it crosses to a worker by pickle, and so does all that it yields

# Generous guesses for a slice of a GPU. A visitor is charged only for the time that is used.
_SETUP_S, _WHISPER_S, _GPU_S_PER_S, _BYTES_PER_S = 10, 5, 0.15, 12
_SCRIPT_TURN_S = 30  # a script takes the GPU for about this long at a time


class Order(NamedTuple):
    """Its seed is drawn beforehand, since every fork has the same random state."""

    model: str
    text: str
    voice: Voice | None
    seed: int
    settings: dict[str, Any]
    pronunciations: dict[str, str] | None = None
    adapt: Callable[[TTS], TTS] | None = None  # applied where the model is


class Speaker:
    def __init__(self, shelf: Shelf) -> None:
        @spaces.GPU(duration=lambda model, work, seconds: math.ceil(_SETUP_S + seconds))
        def on_zero_gpu(model: str, work: Work, seconds: float) -> Generator[Any, None, None]:
            try:
                yield from work(shelf.get(model))
            except DllmTtsError as error:  # raised, it would lose its message on the way
                yield error

        self._on_zero_gpu = on_zero_gpu

    def start(self, tts: TTS, order: Order) -> tuple[str, Generator[Event, None, None]]:
        """The transcript, if one had to be filled in, and the events. Mistakes are raised by this call."""
        seconds = _gpu_seconds(tts.spec, order.text, order.voice, tts.spec.settings(tts.name, **order.settings))
        stream = self.run(tts, partial(_speak, order), seconds)
        return next(stream), stream

    def for_projects(self, tts: TTS) -> TTS:
        return cast(TTS, _Distant(tts, self)) if _is_distant(tts) else tts

    def run(self, tts: TTS, work: Work, seconds: float) -> Generator[Any, None, None]:
        if not _is_distant(tts):
            yield from work(tts)
            return
        with closing(self._on_zero_gpu(tts.name, work, seconds)) as results:
            for result in results:
                if isinstance(result, DllmTtsError):
                    next(results, None)  # the worker can be used again only if it is heard to its end
                    raise result
                yield result


class _Distant:
    """As much of a model as a project uses, with the GPU's work done in a worker."""

    def __init__(self, tts: TTS, speaker: Speaker) -> None:
        self.name, self.spec, self.sample_rate, self.reading = tts.name, tts.spec, tts.sample_rate, tts.reading
        self.revision, self._run = tts.revision, partial(speaker.run, tts)

    def check(self, request: Request) -> None:
        self.reading(request.text)

    def transcribed(self, voice: Voice) -> Voice:
        if voice.checked or not self.spec.needs_transcript:
            return voice
        (heard,) = self._run(partial(_transcribe, voice), _WHISPER_S)
        return cast(Voice, heard)

    def stream_each(self, requests: Iterable[Request]) -> Generator[tuple[int, Event], None, None]:
        waiting, first = iter(requests), 0
        while True:
            turn, seconds = [], 0.0
            while seconds < _SCRIPT_TURN_S and (request := next(waiting, None)):
                turn.append(request)
                seconds += _gpu_seconds(self.spec, request.text, request.voice, request.settings)
            if not turn:
                return
            with closing(self._run(partial(_speak_each, turn), seconds)) as events:
                yield from ((first + index, event) for index, event in events)
            first += len(turn)


def _is_distant(tts: TTS) -> bool:
    return ZERO_GPU and tts.spec.large


def _gpu_seconds(spec: Spec, text: str, voice: Voice | None, settings: Settings) -> float:
    # Scripts that take longer to say a character also take more bytes to write one.
    speech_s = settings.duration or len(text.encode(errors="replace")) / _BYTES_PER_S / min(1, settings.speed)
    effort = (settings.steps / settings.block_size) / (spec.defaults.steps / spec.defaults.block_size)
    listening = spec.needs_transcript and voice is not None and not voice.checked
    return _WHISPER_S * listening + _GPU_S_PER_S * speech_s * max(0.5, effort)


def _speak(order: Order, tts: TTS) -> Iterator[Any]:
    tts = order.adapt(tts) if order.adapt else tts
    voice = order.voice and tts.transcribed(order.voice)
    stream = tts.stream(order.text, voice, seed=order.seed, pronunciations=order.pronunciations, **order.settings)
    yield voice.transcript if voice and voice is not order.voice else ""
    yield from stream


def _speak_each(requests: list[Request], tts: TTS) -> Iterator[tuple[int, Event]]:
    return tts.stream_each(requests)


def _transcribe(voice: Voice, tts: TTS) -> Iterator[Voice]:
    yield tts.transcribed(voice)
