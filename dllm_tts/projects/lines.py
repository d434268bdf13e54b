"""A project's lines and their takes, and how they follow a script that is rewritten."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import soxr

from dllm_tts.text.script import MOST_SENTENCE_CHARACTERS, ScriptLine, cut

_NEARBY = 8  # how many new lines are compared with one that is gone
_ALIKE = 0.3  # the least share of their words that a line and its edited form have in common


@dataclass(frozen=True, eq=False)
class Take:
    """One reading of a line, with all that decided it."""

    pcm: np.ndarray = field(repr=False)  # int16, mono
    sample_rate: int
    seed: int
    text: str  # as it was typed
    respelt: str  # by the pronunciations
    reading: str  # as the model read it
    model: str
    voice: str  # its fingerprint
    settings: Mapping[str, Any]  # every one that the model has
    changed: tuple[str, ...]  # those that were not the model's defaults
    warnings: tuple[str, ...] = ()
    revision: str = ""  # of the model's weights, if it is known

    @property
    def samples(self) -> np.ndarray:
        """float32, mono."""
        return self.pcm.astype(np.float32) / 32768

    @property
    def duration_s(self) -> float:
        return len(self.pcm) / self.sample_rate

    def samples_at(self, sample_rate: int) -> np.ndarray:
        if sample_rate == self.sample_rate:
            return self.samples
        return soxr.resample(self.samples, self.sample_rate, sample_rate)

    def made_with(self, model: str, settings: Mapping[str, Any]) -> bool:
        """A setting that is left out and one that is given its default are the same."""
        same = all(self.settings.get(name) == value for name, value in settings.items())
        return same and self.model == model and all(name in settings for name in self.changed)


@dataclass(eq=False)
class Line:
    speaker: str  # "" is the narrator
    text: str
    pause_s: float | None = None  # before the line; None leaves the usual one
    paragraph: bool = False
    takes: list[Take] = field(default_factory=list)
    chosen: int | None = None

    @property
    def take(self) -> Take | None:
        """The chosen one."""
        return None if self.chosen is None else self.takes[self.chosen]

    @property
    def written(self) -> ScriptLine:
        return ScriptLine(self.speaker, self.text, self.pause_s, self.paragraph)

    def becomes(self, written: ScriptLine) -> "Line":
        self.speaker, self.text = written.speaker, written.text
        self.pause_s, self.paragraph = written.pause_s, written.paragraph
        return self


def carry_over(old: list[Line], written: Iterable[ScriptLine]) -> list[Line]:
    """The new script's lines. One that was there before, anywhere, or that replaces one, is the same object."""
    old = [line for line in old if line.takes]
    new = list(_rejoined(old, list(written)))
    sources: dict[int, int] = {}  # from an index in `new` to one in `old`
    _match_equal(old, new, sources)
    _match_edited(old, new, sources)
    return [(old[sources[at]] if at in sources else Line("", "")).becomes(line) for at, line in enumerate(new)]


def _rejoined(old: list[Line], new: list[ScriptLine]) -> Iterator[ScriptLine]:
    """A line that was edited into several sentences stays one line."""
    texts, wholes = {line.text for line in new}, {}
    for line in old:
        if line.text not in texts and len(parts := [part.text for part in cut(line.text, ())]) > 1:
            wholes[line.speaker, parts[0]] = line.text, parts
    at = 0
    while at < len(new):
        first = new[at]
        text, parts = wholes.get((first.speaker, first.text), (first.text, [first.text]))
        whole = new[at + 1 : at + len(parts)] == [ScriptLine(first.speaker, part) for part in parts[1:]]
        yield replace(first, text=text) if whole else first
        at += len(parts) if whole else 1


def _match_equal(old: list[Line], new: list[ScriptLine], sources: dict[int, int]) -> None:
    """Equal lines, such as each “Yes.”, are told apart by their neighbours first, and only then by their order."""
    for sides in ((-1, 0, 1), (-1, 0), (0, 1), (0,)):
        free, taken = defaultdict(deque), set(sources.values())  # type: ignore[var-annotated]
        for at in range(len(old)):
            if at not in taken:
                free[_context(old, at, sides)].append(at)
        for at in range(len(new) if free else 0):
            if at not in sources and (same := free.get(_context(new, at, sides))):
                sources[at] = same.popleft()


def _context(lines: list[Line] | list[ScriptLine], at: int, sides: tuple[int, ...]) -> tuple[object, ...]:
    return tuple(0 <= at + side < len(lines) and (lines[at + side].speaker, lines[at + side].text) for side in sides)


def _match_edited(old: list[Line], new: list[ScriptLine], sources: dict[int, int]) -> None:
    """A line that is gone passes its takes to the likest new line in its place."""
    places, place = {source: at for at, source in sources.items()}, -1
    for source, line in enumerate(old):
        if source in places:
            place = places[source]
            continue
        nearby = range(place + 1, min(place + 1 + _NEARBY, len(new)))
        likeness = {at: _likeness(line.text, new[at].text) for at in nearby if at not in sources}
        if likeness and places.get(source + 1, len(new) if source + 1 == len(old) else -1) == place + 2:
            likeness = {place + 1: 1.0} if place + 1 in likeness else likeness  # one line stands where one stood
        if likeness and max(likeness.values()) >= _ALIKE:
            place = max(likeness, key=likeness.__getitem__)
            sources[place] = source


def _likeness(one: str, other: str) -> float:
    first, second = (
        {word.strip('.,;:!?"“”') for word in text[:MOST_SENTENCE_CHARACTERS].casefold().split()}
        for text in (one, other)
    )
    return len(first & second) / max(len(first), len(second), 1)
