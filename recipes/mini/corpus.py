"""Copies the training clips from `raw/` to `corpus/`, a folder for each sitting. Run it again to go on after a stop."""

import csv
import shutil
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import soundfile
from rich.progress import track

from dllm_tts.storage import replacing
from recipes.mini.common import HELD_OUT, WORK

MOST_SECONDS_A_SPEAKER = 600


class Source(NamedTuple):
    path: Path
    sitting: str
    text: str | None


def sources() -> Iterator[Source]:
    texts = {}
    for listing in sorted((WORK / "raw").rglob("*.trans.txt")):
        texts |= dict(line.split(" ", 1) for line in listing.read_text().splitlines())
    seconds: Counter[str] = Counter()
    for name, path in sorted({path.stem: path for path in (WORK / "raw").rglob("*.flac")}.items()):
        speaker = name.split("-")[0]
        if speaker not in HELD_OUT and seconds[speaker] < MOST_SECONDS_A_SPEAKER:
            seconds[speaker] += soundfile.info(path).duration
            yield Source(path, name.rsplit("-", 1)[0], texts.get(name))
    for listing in (WORK / "raw").rglob("cv-valid-dev.csv"):
        for row in csv.DictReader(listing.read_text().splitlines()):
            if row["age"] != "teens":  # Common Voice has no speaker labels, so each clip is its own sitting
                yield Source(listing.parent / row["filename"], Path(row["filename"]).stem, row["text"])


@cache
def _recogniser() -> Any:
    from transformers import pipeline

    return pipeline("automatic-speech-recognition", "facebook/wav2vec2-base-960h")


def main() -> None:
    for path, sitting, text in track(list(sources()), "Gathering"):
        clip = WORK / "corpus" / sitting / path.name
        if not clip.with_suffix(".txt").exists():
            clip.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, clip)
            with replacing(clip.with_suffix(".txt"), cache=True) as scratch:
                scratch.write_text((text or _recogniser()(soundfile.read(path, dtype="float32")[0])["text"]).lower())


if __name__ == "__main__":
    main()
