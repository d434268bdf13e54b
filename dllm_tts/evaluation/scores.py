"""Scores speech for a list of pairs, with confidence intervals."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import soxr
from rich.console import Console
from rich.progress import track

from dllm_tts.audio.reading import read_audio
from dllm_tts.errors import DllmTtsError, FormatError
from dllm_tts.evaluation.pairs import Pair
from dllm_tts.evaluation.scorers import SAMPLE_RATE, QualityRater, Recogniser, SpeakerEncoder

Item = TypeVar("Item")
_RESAMPLES = 2000


@dataclass(frozen=True)
class Row:
    name: str
    speaker: str
    text: str
    heard: str
    words: int
    word_errors: int
    characters: int
    character_errors: int
    similarity: float
    top1: bool
    dnsmos: float


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def recording(pair: Pair) -> tuple[np.ndarray, int]:
    if pair.recording is None:
        raise FormatError("The list gives no target recording.")
    return read_audio(pair.recording)


class Judge:
    """The three scorers, and the prompts of a list to compare voices with."""

    def __init__(self, pairs: Sequence[Pair], whisper: str) -> None:
        self.recogniser, self.encoder, self.rater = Recogniser(whisper), SpeakerEncoder(), QualityRater()
        self.speakers = {pair.prompt: pair.speaker for pair in pairs}
        self.voices = {
            path: self.encoder.embed(soxr.resample(*read_audio(path), SAMPLE_RATE)) for path in self.speakers
        }

    def row(self, pair: Pair, samples: np.ndarray, sample_rate: int) -> Row:
        samples = soxr.resample(samples, sample_rate, SAMPLE_RATE) if len(samples) else np.zeros(SAMPLE_RATE, "f")
        # Whisper makes up words for silence.
        heard, voice = self.recogniser.transcribe(samples) if samples.any() else "", self.encoder.embed(samples)
        similarity = {path: float(voice @ reference) for path, reference in self.voices.items()}
        top1 = self.speakers[max(similarity, key=similarity.__getitem__)] == pair.speaker
        errors = count_errors(self.recogniser.normalise(pair.text), self.recogniser.normalise(heard))
        quality = self.rater.rate(samples)
        return Row(pair.name, pair.speaker, pair.text, heard, *errors, similarity[pair.prompt], top1, quality)


def score(pairs: Sequence[Pair], speak: Callable[[Pair], tuple[np.ndarray, int]], whisper: str) -> list[Row]:
    """`speak` gives a pair's samples and their rate."""
    judge, rows = Judge(pairs, whisper), []
    for pair in tracked(pairs):
        with naming(pair):
            rows.append(judge.row(pair, *speak(pair)))
    return rows


def tracked(items: Sequence[Item]) -> Iterable[Item]:
    """With a bar on a terminal. It is redrawn only between items, which may be timed."""
    console = Console(stderr=True)
    return track(items, "Scoring", console=console, transient=True, auto_refresh=False, disable=not console.is_terminal)


@contextmanager
def naming(pair: Pair) -> Iterator[None]:
    try:
        yield
    except DllmTtsError as error:
        raise type(error)(f"{pair.name}: {error}") from error


def count_errors(meant: str, heard: str) -> tuple[int, int, int, int]:
    """Words, word errors, characters and character errors."""
    import jiwer

    words, characters = (
        result.substitutions + result.deletions + result.insertions
        for result in (jiwer.process_words(meant, heard), jiwer.process_characters(meant, heard))
    )
    return len(meant.split()), words, len(meant.strip()), characters


def summarise(rows: Sequence[Row]) -> dict[str, Estimate]:
    ratios = {
        "wer": [(row.word_errors, row.words) for row in rows],
        "cer": [(row.character_errors, row.characters) for row in rows],
        **{name: [(getattr(row, name), 1) for row in rows] for name in ("similarity", "top1", "dnsmos")},
    }
    return intervals([row.speaker for row in rows], ratios)


def intervals(labels: Sequence[str], ratios: Mapping[str, Sequence[tuple[float, float]]]) -> dict[str, Estimate]:
    """Pooled ratios with 95% bootstrap intervals. Speakers are resampled whole, as their rows are not independent."""
    speakers, owners = np.unique(labels, return_inverse=True)
    counts = np.random.default_rng(0).multinomial(len(speakers), np.full(len(speakers), 1 / len(speakers)), _RESAMPLES)
    estimates = {}
    for name, parts in ratios.items():
        tops, bottoms = (np.bincount(owners, column) for column in np.array(parts, float).T)
        low, high = np.quantile(counts @ tops / np.maximum(counts @ bottoms, 1), [0.025, 0.975])
        estimates[name] = Estimate(float(tops.sum() / max(bottoms.sum(), 1)), float(low), float(high))
    return estimates
