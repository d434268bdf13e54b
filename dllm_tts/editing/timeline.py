"""A transcript laid along its recording."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from dllm_tts.editing.aligning import Place, align
from dllm_tts.editing.recording import Recording
from dllm_tts.editing.words import ONLY_ENGLISH, Respell, Word, lexicon, read
from dllm_tts.errors import TextError

_LEAST_FOUND, _LEAST_COVERED = 0.6, 0.55  # of the transcript's phones, and of the recording's speech
_MOST_UNKNOWN = 0.4  # of the words of a transcript that is in English

Watch = Callable[[Iterator[Place]], Iterator[Place]]


class Said(NamedTuple):
    word: Word
    start_s: float
    end_s: float


class Timeline:
    def __init__(self, text: str, respell: Respell, words: Sequence[Word], places: list[Place]) -> None:
        self.text, self.respell, self.words, self.places = text, respell, words, places
        self._found = [number for number, place in enumerate(places) if place.index >= 0]

    @classmethod
    def of(cls, recording: Recording, transcript: str, respell: Respell = str, watch: Watch = iter) -> "Timeline":
        """Refuses a transcript that is not the recording's. `watch` sees the work go by, and may end it."""
        if not (words := read(transcript, respell)[0]):
            raise TextError("The transcript has no words.")
        timeline = cls(transcript, respell, words, list(watch(align(recording.speech, words))))
        sure = [place for place in timeline.places if place.sure]
        found = sum(len(words[place.index].phones) for place in sure) / sum(len(word.phones) for word in words)
        covered = spoken_s(sure) / max(spoken_s(timeline.places), 1e-9)
        if found >= _LEAST_FOUND and covered >= _LEAST_COVERED:
            return timeline
        if sum(word.key not in lexicon().entries for word in words) > _MOST_UNKNOWN * len(words):
            raise TextError(f"{ONLY_ENGLISH}, and this transcript does not match “{recording.name}” as English.")
        fault = "many of its words were not heard" if found < _LEAST_FOUND else "it leaves out much of the speech"
        raise TextError(f"The transcript does not match “{recording.name}”: {fault}.")

    def between(self, words: range) -> range:
        """The numbers of the places that lie between the found words on either side of `words`."""
        first, last = (
            bisect_left(self._found, x, key=lambda n: self.places[n].index) for x in (words.start, words.stop)
        )
        start = self._found[first - 1] + 1 if first else 0
        return range(start, self._found[last] if last < len(self._found) else len(self.places))

    def said(self, start_s: float, end_s: float) -> list[Said]:
        """The words that lie wholly between two times."""
        first, last = (bisect_left(self.places, x, key=lambda place: place.start_s) for x in (start_s - 1e-6, end_s))
        inside = (place for place in self.places[first:last] if place.index >= 0 and place.end_s <= end_s + 1e-6)
        return [Said(self.words[x.index]._replace(phones=x.phones), x.start_s, x.end_s) for x in inside]


def spoken_s(places: Sequence[Place]) -> float:
    return sum(place.end_s - place.start_s for place in places)
