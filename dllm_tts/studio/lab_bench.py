"""Makes the lab's runs and sounds, where their model is."""

import base64
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import soundfile

from dllm_tts import TTS, Audio, Event, Speech, Trace, Voice, load
from dllm_tts.errors import FormatError
from dllm_tts.lab import recordings
from dllm_tts.lab.experiments import PRESETS
from dllm_tts.lab.hearing import Guess, rebuilt_sound
from dllm_tts.lab.pages import heard_guesses
from dllm_tts.lab.timeline import Block, place_blocks
from dllm_tts.studio.lab_runs import Specimen
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speaker import Order, Speaker
from dllm_tts.voices import example_voice

Result = TypeVar("Result")
Working = Generator[float, None, Result]  # it yields the seconds of speech that are done, and may be closed at any
LARGEST_TRACE_BYTES = 64 * 10**6
_REBUILT_S, _SLOWLY_REBUILT_S = 900, 120
_DECODING_S, _GPU_S_PER_GUESS = 5, 0.5


class Bench:
    def __init__(self, shelf: Shelf, speaker: Speaker) -> None:
        self.shelf, self.speaker = shelf, speaker

    def at_hand(self, name: str) -> TTS | None:
        """A model, if it takes no download and puts no other out of memory."""
        if name == "mini" and (name not in self.shelf.loaded or self.shelf.sources[name] != name):
            return _own_mini()
        return self.shelf.loaded.get(name)

    def model(self, name: str) -> TTS:
        return self.at_hand(name) or self.shelf.get(name)

    def speak(self, order: Order) -> Working[Specimen]:
        events: list[Event] = []
        with closing(self.speaker.start(self.model(order.model), order)[1]) as stream:
            done_s = 0.0
            for event in stream:
                events.append(event)
                done_s += len(event.samples) / event.sample_rate if isinstance(event, Audio) else 0
                yield done_s
        return Specimen(Speech.collect(events), order._replace(adapt=None))

    def hear(self, specimen: Specimen, guesses: dict[str, Guess]) -> dict[str, Any]:
        # A designed voice has no recording, and its model's codes carry the voice themselves.
        work = partial(heard_guesses, guesses, specimen.order.voice or example_voice(recordings.VOICE))
        seconds = _DECODING_S + _GPU_S_PER_GUESS * len(guesses)
        (heard,) = self.speaker.run(self.model(specimen.order.model), partial(_once, work), seconds)
        return dict(heard)

    def reopen(self, name: str, gzip: str, voice: Voice) -> Working[Specimen]:
        """A trace holds no sound, so that is made again from its codes, if their model is at hand."""
        trace = Trace.from_json(_inflated(gzip, name), name)
        blocks, order = place_blocks(trace), _order_of(trace, voice)
        tts, audio = self.at_hand(order.model), np.zeros(0, np.float32)
        if tts is not None and _length_s(blocks, tts) <= (_SLOWLY_REBUILT_S if tts.spec.large else _REBUILT_S):
            audio = np.zeros(round(blocks[-1].end_s * tts.sample_rate), np.float32)
            work, seconds = partial(rebuilt_sound, blocks, voice), _DECODING_S + blocks[-1].end_s / 10
            with closing(self.speaker.run(tts, work, seconds)) as pieces:
                for offset, samples in pieces:
                    audio[offset : offset + len(samples)] = samples
                    yield (offset + len(samples)) / tts.sample_rate
        return Specimen(Speech(audio, tts.sample_rate if tts else 1, trace), order, "reopened")


@cache
def recorded() -> dict[str, Specimen]:
    """Every visitor shares these."""
    specimens = {}
    for name in PRESETS:
        trace = Trace.load(recordings.FOLDER / f"{name}.json")
        audio, sample_rate = soundfile.read(recordings.FOLDER / f"{name}.flac", dtype="float32")
        order = _order_of(trace, example_voice(recordings.VOICE))
        specimens[name] = Specimen(Speech(audio, sample_rate, trace), order, "recorded", name)
    return specimens


@cache
def _own_mini() -> TTS:
    tts = load("mini")
    tts.speak("Ready.")  # or the first of two runs that are compared would pay for setting up
    return tts


def _order_of(trace: Trace, voice: Voice) -> Order:
    first = trace.segments[0]
    settings = {name: getattr(first.settings, name) for name in first.controls}
    return Order(first.model, trace.reading, voice, first.seed, settings)


def _length_s(blocks: list[Block], tts: TTS) -> float:
    spoken_s = sum(block.frames / block.segment.settings.speed for block in blocks) / tts.family.frame_rate
    return max(spoken_s, blocks[-1].end_s)


def _inflated(gzip: str, name: str) -> bytes:
    try:
        content = zlib.decompressobj(31).decompress(base64.b64decode(gzip), LARGEST_TRACE_BYTES + 1)
    except (ValueError, zlib.error) as error:
        raise FormatError(f"{name} did not arrive whole; open it again.") from error
    if len(content) > LARGEST_TRACE_BYTES:
        raise FormatError(f"{name} is larger than {LARGEST_TRACE_BYTES // 10**6} MB, which is the most for the lab.")
    return content


def _once(work: Callable[[TTS], Result], tts: TTS) -> Iterator[Result]:
    yield work(tts)
