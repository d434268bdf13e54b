"""Scores speech for a list of pairs, with confidence intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from rich.console import Console
from rich.progress import track

from dllm_tts.audio.reading import read_audio
from dllm_tts.errors import DllmTtsError, FormatError
from dllm_tts.evaluation.pairs import Pair
from dllm_tts.evaluation.scorers import SAMPLE_RATE, QualityRater, Recogniser, SpeakerEncoder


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


def score(pairs: Sequence[Pair], speak: Callable[[Pair], tuple[np.ndarray, int]], whisper: str) -> list[Row]:
    """`speak` gives a pair's samples and their rate."""
    recogniser, encoder, rater = Recogniser(whisper), SpeakerEncoder(), QualityRater()
    speakers: dict[Path, str] = {pair.prompt: pair.speaker for pair in pairs}
    references = {path: encoder.embed(soxr.resample(*read_audio(path), SAMPLE_RATE)) for path in speakers}
    rows = []
    for pair in track(pairs, "Scoring", console=Console(stderr=True), transient=True):
        try:
            samples = soxr.resample(*speak(pair), SAMPLE_RATE)
        except DllmTtsError as error:
            raise type(error)(f"{pair.name}: {error}") from error
        heard, voice = recogniser.transcribe(samples), encoder.embed(samples)
        similarity = {path: float(voice @ reference) for path, reference in references.items()}
        top1 = speakers[max(similarity, key=similarity.__getitem__)] == pair.speaker
        errors = count_errors(recogniser.normalise(pair.text), recogniser.normalise(heard))
        rows.append(
            Row(pair.name, pair.speaker, pair.text, heard, *errors, similarity[pair.prompt], top1, rater.rate(samples))
        )
    return rows


def count_errors(meant: str, heard: str) -> tuple[int, int, int, int]:
    """Words, word errors, characters and character errors."""
    import jiwer

    words, characters = (
        result.substitutions + result.deletions + result.insertions
        for result in (jiwer.process_words(meant, heard), jiwer.process_characters(meant, heard))
    )
    return len(meant.split()), words, len(meant.strip()), characters


def summarise(rows: Sequence[Row], resamples: int = 2000) -> dict[str, Estimate]:
    """95% bootstrap intervals. Speakers are resampled whole, since one speaker's rows are not independent."""
    ratios = {
        "wer": [(row.word_errors, row.words) for row in rows],
        "cer": [(row.character_errors, row.characters) for row in rows],
        **{name: [(getattr(row, name), 1) for row in rows] for name in ("similarity", "top1", "dnsmos")},
    }
    speakers, owners = np.unique([row.speaker for row in rows], return_inverse=True)
    counts = np.random.default_rng(0).multinomial(len(speakers), np.full(len(speakers), 1 / len(speakers)), resamples)
    estimates = {}
    for name, parts in ratios.items():
        tops, bottoms = (np.bincount(owners, column) for column in np.array(parts, float).T)
        low, high = np.quantile(counts @ tops / np.maximum(counts @ bottoms, 1), [0.025, 0.975])
        estimates[name] = Estimate(float(tops.sum() / max(bottoms.sum(), 1)), float(low), float(high))
    return estimates
