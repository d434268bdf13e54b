"""Tells whether a file holds synthetic speech, by its tag and by the watermark in its sound."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from dllm_tts.audio.reading import read_comments, read_windows
from dllm_tts.audio.watermark import FRAME_RATE, levels, load_network, spectrogram
from dllm_tts.audio.writing import SYNTHETIC_TAG

THRESHOLD = 0.8  # on unmarked training speech, Perth's own 0.5 gives about eight times as many false alarms
SHORTEST_S = 0.8
_RATE, _WINDOW_S = 8_000, 4
_QUIETEST = 0.005  # a tone at -100 dB of full scale
_PUREST = 1000  # a frame's strongest bin over its median one
_LEAST_CHANGE, _CHANGE_FRAMES = 0.2, 7


@dataclass(frozen=True)
class Provenance:
    """What a file shows of its origin. It is evidence, not proof: a few real voices score as marked."""

    tag: str | None
    watermark: float  # the detector's mean score, from 0 to 1
    marked: bool
    marked_share: float  # of `judged_s`, in steps of a few seconds; it shows marked speech amid other sound
    judged_s: float  # without silence and steady tones; 0 if there was too little to judge


def inspect(path: str | os.PathLike[str]) -> Provenance:
    """Checks a file of any length, in bounded memory."""
    tag = next((comment for comment in read_comments(path) if comment.startswith(SYNTHETIC_TAG)), None)
    frames, scored, marked = 0, 0.0, 0
    for stretch in _stretches(read_windows(path, _RATE, _WINDOW_S)):
        length, score = stretch.shape[1], _score(stretch)
        frames += length
        scored += length * score
        marked += length * (score >= THRESHOLD)
    mean = scored / max(frames, 1)
    return Provenance(tag, mean, mean >= THRESHOLD, marked / max(frames, 1), frames / FRAME_RATE)


def _stretches(windows: Iterable[np.ndarray]) -> Iterator[Tensor]:
    """Magnitudes to judge, `[bins, frames]`. The detector errs on short stretches, so those join a neighbour."""
    held, size = torch.zeros(0), _WINDOW_S * FRAME_RATE
    for samples in windows:
        held = torch.cat([held, _speech_like(spectrogram(torch.from_numpy(samples), _RATE))], dim=1)
        if held.shape[1] >= 1.5 * size:
            yield held[:, :size]
            held = held[:, size:]
    if held.shape[-1] >= SHORTEST_S * FRAME_RATE:
        yield held


def _speech_like(magnitudes: Tensor) -> Tensor:
    """Drops the frames that are silent, pure or steady: Perth's detector takes about half of all tones for marked."""
    peak = magnitudes.amax(0)
    change = torch.minimum(*((magnitudes - magnitudes.roll(way * _CHANGE_FRAMES, 1)).norm(dim=0) for way in (1, -1)))
    audible = peak > _QUIETEST
    broad = peak < _PUREST * magnitudes.median(0).values
    moving = change > _LEAST_CHANGE * magnitudes.norm(dim=0)
    return magnitudes[:, audible & broad & moving]


@torch.inference_mode()
def _score(magnitudes: Tensor) -> float:
    return _detector()(levels(magnitudes)[None]).clamp(0, 1).item()


@cache
def _detector() -> nn.Module:
    return load_network("decoder")
