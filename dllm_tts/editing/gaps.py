"""What a model is given to fill a cut: the new words, and the real speech around them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from dllm_tts.audio.cleaning import levelled
from dllm_tts.diffusion.settings import Settings
from dllm_tts.editing import pace
from dllm_tts.editing.cutting import Cut
from dllm_tts.editing.recording import Recording, mono
from dllm_tts.editing.timeline import Said, Timeline
from dllm_tts.editing.words import Word
from dllm_tts.family import Segment
from dllm_tts.text.split import breaths

NEARBY_S = 5.0  # on each side
_MOST_PHONES = 60  # in a phrase
_EDGE_S = 0.04  # of silence beside a real pause, for the first sound to rise in or the last to die away


class Phrase(NamedTuple):
    """New words that are made in one go."""

    words: Sequence[Word]  # one with a mark is followed by a pause
    lengths_s: Sequence[np.ndarray]  # of each word's phones
    pauses_s: Sequence[float]  # before the first word, and after each

    @property
    def duration_s(self) -> float:
        return sum(self.pauses_s) + sum(float(lengths.sum()) for lengths in self.lengths_s)


@dataclass(frozen=True)
class Gap:
    """Times count from the start of `samples`. Each phrase is made as if it alone filled the gap."""

    parts: tuple[np.ndarray, np.ndarray]  # of the recording: the speech before with some of what is cut, and that after
    sample_rate: int
    start_s: float
    end_s: float
    before: list[Said]
    old: list[Said]
    after: list[Said]
    phrases: list[Phrase]

    @property
    def samples(self) -> np.ndarray:
        """Made when they are needed, so that many gaps take no memory."""
        return levelled(mono(np.concatenate(self.parts)))


class Editor(Protocol):
    """A family's way of filling gaps. It is made from the family."""

    keeps_noise: bool  # whether its speech has the room's noise already

    def segments(self, gap: Gap, settings: Settings, seed: int, first: int) -> Iterator[Segment]:
        """One for each phrase, numbered from `first`. Its sound covers its canvas, whose masked part is the phrase."""


def gap(recording: Recording, timeline: Timeline, cut: Cut, speed: float) -> Gap:
    first_s, last_s = max(0.0, cut.start_s - NEARBY_S), cut.end_s + NEARBY_S
    old_end_s = min(cut.end_s, cut.start_s + NEARBY_S)
    parts = recording.part(first_s, old_end_s), recording.part(cut.end_s, last_s)
    before, old = (_moved(timeline.said(*x), -first_s) for x in ((first_s, cut.start_s), (cut.start_s, old_end_s)))
    after = _moved(timeline.said(cut.end_s, last_s), old_end_s - cut.end_s - first_s)
    phrases = list(_phrases(cut, pace.slowness([*before, *old, *after]) / speed))
    times = cut.start_s - first_s, old_end_s - first_s
    return Gap(parts, recording.sample_rate, *times, before, old, after, phrases)


def _moved(words: list[Said], by_s: float) -> list[Said]:
    return [Said(word, start_s + by_s, end_s + by_s) for word, start_s, end_s in words]


def _phrases(cut: Cut, stretch: float) -> Iterator[Phrase]:
    new = cut.new
    lead_s = _EDGE_S if cut.open_before else pace.MARK_PAUSES_S[cut.opening]
    for part in breaths([word.text + word.mark for word in new], [len(word.phones) for word in new], _MOST_PHONES):
        words, last = list(new[part]), part.stop == len(new)
        if cut.open_after or not last:
            words[-1] = words[-1]._replace(mark=words[-1].mark or ",")
        pauses_s = [lead_s, *(pace.MARK_PAUSES_S[word.mark] for word in words)]
        if cut.open_after and last:
            pauses_s[-1] = _EDGE_S
        yield Phrase(words, [pace.planned_s(word, stretch) for word in words], pauses_s)
        lead_s = _EDGE_S
