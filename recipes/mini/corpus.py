"""Reads the prepared clips, and keeps the held-out speakers apart."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from recipes.mini.common import WORK

# Twelve speakers of dev-clean and four of dev-other. They choose checkpoints and defaults, and never train.
HELD_OUT = set("84 174 251 652 1272 1462 1988 2035 2412 2803 3000 5895 116 1255 4153 7601".split())
WORST_SCORE = -30  # a mean alignment score below this marks a transcript that is not the clip's


@dataclass(frozen=True)
class Clip:
    name: str
    envelope: np.ndarray
    pitch_hz: np.ndarray
    units: np.ndarray  # one for each slice
    words: list[Any]
    score: float
    transcribed: bool

    @property
    def crowd(self) -> bool:
        """From Common Voice: a few seconds, and no speaker label."""
        return self.name.startswith("sample")

    @property
    def session(self) -> str:
        return self.name if self.crowd else self.name.rsplit("-", 1)[0]


def clips() -> Iterator[Clip]:
    for path in sorted((WORK / "clips").glob("[!.]*.npz")):
        if path.stem.split("-")[0] not in HELD_OUT:
            with np.load(path) as saved:
                about = json.loads(saved["about"].item())
                if about["score"] > WORST_SCORE and np.count_nonzero(saved["pitch_hz"]) > 30:
                    yield Clip(path.stem, saved["envelope"], saved["pitch_hz"], saved["units"], **about)
