"""From a script's lines to one stream of speech. Whoever follows these steps gets the samples that `speak` gives.

1. `arrange` keeps the lines that have something to say, and works out the silence around each.
2. Each becomes a `Request` for its `text`, with `line_seed(seed, part.number)`.
3. `speak_each` speaks the requests. A line's samples depend on its own request alone, so they can be stored.
4. `join` puts the silence in and changes no sample.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from dllm_tts.audio.joining import Leveller
from dllm_tts.diffusion.events import Audio, Committed, Event, Finished, Opening, Started
from dllm_tts.diffusion.settings import Settings
from dllm_tts.engine import Engine, Request
from dllm_tts.errors import TextError
from dllm_tts.text.normalise import unspoken
from dllm_tts.text.script import ScriptLine
from dllm_tts.text.split import is_closed
from dllm_tts.voices import Voice

_CLAUSE_GAP_S, _SENTENCE_GAP_S, _TURN_GAP_S, _PARAGRAPH_GAP_S = 0.1, 0.3, 0.45, 0.7  # besides the lines' own silence
_AUDITION_CHARACTERS = 60, 160  # enough to show a voice and its pace


class Part(NamedTuple):
    """A line that is spoken."""

    number: int  # among all the lines, from zero
    line: ScriptLine
    text: str  # what the model is given
    before_s: float  # of silence
    after_s: float = 0.0  # only the last part has any
    dropped: str = ""  # from lines beside it that have nothing to say


def line_seed(seed: int, index: int) -> int:
    """Neighbouring seeds share no line's seed, as they would if the index were added."""
    return int(np.random.SeedSequence([seed, index]).generate_state(1)[0]) if index else seed


def gap_s(previous: ScriptLine | None, line: ScriptLine, speed: float) -> float:
    """The silence before a line. Speed changes the usual gaps, and never a timed pause."""
    if line.pause_s is not None or previous is None:
        return line.pause_s or 0.0
    if line.paragraph or line.speaker != previous.speaker:
        return (_PARAGRAPH_GAP_S if line.paragraph else _TURN_GAP_S) / speed
    return (_SENTENCE_GAP_S if is_closed(previous.text) else _CLAUSE_GAP_S) / speed


def arrange(
    engine: Engine, lines: Iterable[ScriptLine], speed: float, respell: Callable[[str], str] = str
) -> Iterator[Part]:
    """The lines that are spoken, lazily. One that has nothing to say hands its pause on to the next."""
    held, pause_s, paragraph, dropped = None, None, False, ""
    for number, line in enumerate(lines):
        pause_s = pause_s if line.pause_s is None else (pause_s or 0.0) + line.pause_s
        paragraph, text = paragraph or line.paragraph, respell(line.text)
        if not _has_words(engine, text):
            dropped = "".join(dict.fromkeys(dropped + unspoken(text)))
            continue
        if held:
            yield held
        before_s = gap_s(held.line if held else None, replace(line, pause_s=pause_s, paragraph=paragraph), speed)
        held, pause_s, paragraph, dropped = Part(number, line, text, before_s, 0.0, dropped), None, False, ""
    if not held:
        raise TextError("There is nothing to say: the text has no words.")
    yield held._replace(after_s=pause_s or 0.0, dropped=held.dropped + dropped)


def speak_each(engine: Engine, requests: Iterable[Request]) -> Generator[tuple[int, Event], None, None]:
    """`Engine.stream_each`, with each request's sound brought to the same loudness."""
    with closing(engine.stream_each(requests)) as events:
        for index, group in groupby(events, itemgetter(0)):
            leveller, block_cells, last = Leveller(engine.sample_rate), 0, False
            for _, event in group:
                if isinstance(event, Started):
                    block_cells = event.block_cells
                elif isinstance(event, Committed):
                    last = len(event.codes) + len(event.skipped) < block_cells
                elif isinstance(event, Audio):
                    event = replace(event, samples=leveller.push(event.samples, last))
                yield index, event


def designed_voice(engine: Engine, texts: Iterable[str], seed: int, settings: Settings) -> Voice:
    """A design gives a new voice each time, so several lines are all cloned from one reading of their first words."""
    (fewest, most), text = _AUDITION_CHARACTERS, ""
    for more in texts:
        if len(text := f"{text}{' '.join(more.split())} ") >= fewest:
            break
    text = (text * -(-fewest // len(text)))[:most]
    text = text[: max(text.rfind(" "), 0) or most] if " " in text[fewest - 1 :] else text
    events = engine.stream_each([Request(text, None, seed, replace(settings, speed=1.0))])
    samples = np.concatenate([event.samples for _, event in events if isinstance(event, Audio)])
    return Voice(samples, engine.sample_rate, text, checked=True)


def join(
    parts: Iterable[Part], events: Iterable[tuple[int, Event]], seed: int, sample_rate: int
) -> Generator[Event, None, None]:
    """One stream from each part's events, numbered as `speak_each` numbers them.

    Segments, offsets, passes and `audio_s` count from the start of the whole. `timed` sets the other times.
    """
    joiner = _Joiner(seed, sample_rate)
    for (_, group), part in zip(groupby(events, itemgetter(0)), parts, strict=False):
        yield from joiner.line(part, map(itemgetter(1), group))


def timed(events: Generator[Event, None, None], spent_s: float = 0.0) -> Generator[Event, None, None]:
    """Sets `Finished`'s times by a clock that starts at `spent_s` and stands still while the caller holds an event."""
    first_audio_s = 0.0
    with closing(events):
        resumed = time.perf_counter()
        for event in events:
            spent_s += time.perf_counter() - resumed
            if isinstance(event, Audio):
                first_audio_s = first_audio_s or spent_s
            elif isinstance(event, Finished):
                event = replace(event, first_audio_s=first_audio_s, elapsed_s=spent_s)
            yield event
            resumed = time.perf_counter()


class _Joiner:
    def __init__(self, seed: int, sample_rate: int) -> None:
        self.seed, self.sample_rate = seed, sample_rate
        self.segment, self.offset, self.passes = -1, 0, 0

    def line(self, part: Part, events: Iterable[Event]) -> Iterator[Event]:
        silence, opened, passes = self._silence(part.before_s), False, self.passes
        held: list[Finished] = []  # a closing pause belongs before the last of these
        for event in events:
            yield from held
            held = []
            if isinstance(event, Started):
                self.segment += 1
                event = event if opened else self._opening(event, part, len(silence))
                opened = True
                yield replace(event, segment=self.segment, seed=self.seed)
            elif isinstance(event, Audio):
                yield self._audio(np.concatenate([silence, event.samples]) if len(silence) else event.samples)
                silence = silence[:0]
            elif isinstance(event, Finished):
                self.passes = passes + event.passes
                held = [
                    replace(event, segment=self.segment, passes=self.passes, audio_s=self.offset / self.sample_rate)
                ]
                if not part.after_s:
                    yield held.pop()
            else:
                yield replace(event, segment=self.segment)
        for finished in held:
            yield self._audio(self._silence(part.after_s))
            yield replace(finished, audio_s=self.offset / self.sample_rate)

    def _opening(self, event: Started, part: Part, silence: int) -> Started:
        typed, start_s = " ".join(part.line.text.split()), (self.offset + silence) / self.sample_rate
        opening = Opening(part.number, part.line.speaker, typed, start_s, part.after_s)
        return replace(event, opening=opening, dropped="".join(dict.fromkeys(part.dropped + event.dropped)))

    def _audio(self, samples: np.ndarray) -> Audio:
        self.offset += len(samples)
        return Audio(self.segment, self.offset - len(samples), samples, self.sample_rate)

    def _silence(self, seconds: float) -> np.ndarray:
        return np.zeros(round(seconds * self.sample_rate), np.float32)


def _has_words(engine: Engine, text: str) -> bool:
    if any(character.isascii() and character.isalnum() for character in text):
        return True
    if not any(map(str.isalnum, text)):
        return False
    # Only the model knows what it makes of other letters. Those that it refuses are refused here, and not skipped.
    return engine.family.reading(f"a {text}").strip(" ,;:.?!'\"") != "a"
