"""Analyses and force-aligns every clip under `raw/`, one file a clip. Run it again to go on after a stop."""

import csv
import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
import soxr
import torch
from pocketsphinx import Decoder
from rich.progress import track
from safetensors.torch import load_file

from dllm_tts.codecs.mini.analysis import HOP, SAMPLE_RATE, analyse
from dllm_tts.models.speller import Speller
from dllm_tts.storage import replacing
from dllm_tts.text.phones import PHONE_IDS, SILENCE
from recipes.mini.common import WORK, dictionary

MOST_SECONDS_A_SPEAKER = 600


class Source(NamedTuple):
    path: Path
    text: str | None


def sources() -> Iterator[Source]:
    texts = {}
    for listing in sorted((WORK / "raw").rglob("*.trans.txt")):
        texts |= dict(line.split(" ", 1) for line in listing.read_text().splitlines())
    seconds: Counter[str] = Counter()
    for name, path in sorted({path.stem: path for path in (WORK / "raw").rglob("*.flac")}.items()):
        speaker = name.split("-")[0]
        if seconds[speaker] < MOST_SECONDS_A_SPEAKER:
            seconds[speaker] += soundfile.info(path).duration
            yield Source(path, texts.get(name))
    for listing in (WORK / "raw").rglob("cv-valid-dev.csv"):
        for row in csv.DictReader(listing.read_text().splitlines()):
            if row["age"] != "teens":
                yield Source(listing.parent / row["filename"], row["text"])


@cache
def _recogniser() -> Any:
    from transformers import pipeline

    return pipeline("automatic-speech-recognition", "facebook/wav2vec2-base-960h", dtype=torch.bfloat16)


class Aligner:
    """PocketSphinx with our dictionary, which keeps the stress marks that its own lacks."""

    def __init__(self) -> None:
        self.entries = dictionary()
        self.speller = Speller()
        self.speller.load_state_dict(load_file(WORK / "speller/weights.safetensors"))
        self.decoder = Decoder(lm=None, dict=None, bestpath=False, topn=2, loglevel="FATAL")
        self.known: dict[str, list[str]] = {}

    def _learn(self, word: str) -> None:
        for index, phones in enumerate(self.entries.get(word) or [self.speller.guess(word)]):
            name = f"{word}({index + 1})" if index else word
            self.known[name] = phones
            self.decoder.add_word(name, " ".join(phone[:2] for phone in phones), False)

    def _listen(self, pcm: bytes) -> None:
        self.decoder.start_utt()
        self.decoder.process_raw(pcm, full_utt=True)
        self.decoder.end_utt()

    def align(self, samples: np.ndarray, text: str) -> tuple[np.ndarray, list[Any], float]:
        """The unit of each 10 ms slice, the words as `[word, phones, start, end]`, and the mean score."""
        spoken = re.findall(r"[a-z']+", text.lower())
        for word in set(spoken) - self.known.keys():
            self._learn(word)
        pcm = (samples / np.abs(samples).max() * 24000).astype(np.int16).tobytes()
        self.decoder.set_align_text(" ".join(spoken))
        self._listen(pcm)
        self.decoder.set_alignment()
        self._listen(pcm)
        units, words, score = np.zeros(len(samples) // HOP + 2, np.int16), [], 0
        for word in self.decoder.get_alignment():
            if word.name not in self.known:
                continue
            # PocketSphinx's slice i is centred on our slice i + 1.
            words.append(
                [word.name.split("(")[0], self.known[word.name], word.start + 1, word.start + word.duration + 1]
            )
            for name, phone in zip(self.known[word.name], word, strict=True):
                for part, state in enumerate(phone):
                    units[state.start + 1 : state.start + state.duration + 1] = 3 * PHONE_IDS[name] + part
                    score += state.score
        if len(words) != len(spoken):
            raise RuntimeError("the alignment stops short")
        return units, words, score / np.count_nonzero(units != PHONE_IDS[SILENCE])


def main(share: int = 0, shares: int = 1) -> None:
    (WORK / "clips").mkdir(exist_ok=True)
    aligner = Aligner()
    for path, text in track(list(sources())[share::shares], "Aligning"):
        target = WORK / "clips" / f"{path.stem}.npz"
        if target.exists():
            continue
        try:
            samples = soxr.resample(*soundfile.read(path, dtype="float32"), SAMPLE_RATE)
            units, words, score = aligner.align(samples, text or _recogniser()(samples)["text"])
        except (RuntimeError, ValueError) as error:
            print(f"left out {path.name}: {error}")
            continue
        features = analyse(samples)
        with replacing(target) as scratch:
            np.savez(
                scratch,
                envelope=features.envelope.astype(np.float16),
                pitch_hz=features.pitch_hz,
                units=units[: len(features.pitch_hz)],
                about=json.dumps({"words": words, "score": score, "transcribed": text is not None}),
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
