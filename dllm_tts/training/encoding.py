"""Turns sources into clips, in this process or in several."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch

from dllm_tts.audio.cleaning import levelled
from dllm_tts.audio.reading import decode_whole
from dllm_tts.codecs.pretrained import PUBLISHED, load_codec
from dllm_tts.errors import AudioError, SettingError, TextError
from dllm_tts.loading import available_device
from dllm_tts.training.corpora import read_at_most, unreadable
from dllm_tts.training.shards import Clip
from dllm_tts.training.sources import MOST_CLIP_BYTES, TOO_LARGE, Source

SHORTEST_S, LONGEST_S, MOST_LONGEST_S = 0.3, 30.0, 120.0
_FASTEST_LETTERS_PER_S = 35  # a quick reader says 20
_WORKER_BYTES = {"mini": 0.7e9, "mimi": 2e9, "xcodec2": 6e9}


class LeftOut(NamedTuple):
    name: str
    cause: str


Outcome = Clip | LeftOut
Submit = Callable[[Source], Future[Outcome]]


@dataclass(frozen=True)
class Encoding:
    """All that decides what a source becomes."""

    codec: str
    weights: str | None = None  # a folder or a Hub id
    codebooks: int | None = None
    longest_s: float = LONGEST_S

    def __post_init__(self) -> None:
        if self.codec not in ("mini", *PUBLISHED):
            raise SettingError(f"There is no codec called “{self.codec}”; give mini, {' or '.join(PUBLISHED)}.")
        if self.codec == "mini" and (self.weights or self.codebooks not in (None, 1)):
            raise SettingError("The codec mini has one codebook and takes no weights.")
        if not 1 <= self.longest_s <= MOST_LONGEST_S:
            raise SettingError(f"The longest clip must be from 1 to {MOST_LONGEST_S:g} s, not {self.longest_s:g}.")


class Encoder:
    def __init__(self, encoding: Encoding, device: torch.device) -> None:
        self.longest_s = encoding.longest_s
        self.label: Callable[[str, str, str, np.ndarray, int], Clip]
        if encoding.codec == "mini":
            from dllm_tts.training.aligning import Aligner

            aligner = Aligner()
            self.info, self.label = aligner.info, aligner.label
        else:
            codec = load_codec(encoding.codec, encoding.weights, device, encoding.codebooks)
            self.info = codec.info
            self.label = lambda name, text, speaker, *sound: Clip(name, text, speaker, codec.encode(*sound))

    def __call__(self, source: Source) -> Outcome:
        if source.problem:
            return LeftOut(source.name, source.problem)
        try:
            return self.label(source.name, source.text, source.speaker, *self._listen(source))
        except (AudioError, TextError, OSError) as error:
            return LeftOut(source.name, unreadable(source.name, error).problem)

    def _listen(self, source: Source) -> tuple[np.ndarray, int]:
        if not (letters := sum(map(str.isalnum, source.text))):
            raise TextError("Its transcript is empty.")
        content = read_at_most(source.audio, MOST_CLIP_BYTES) if isinstance(source.audio, Path) else source.audio
        if len(content) > MOST_CLIP_BYTES:
            raise AudioError(TOO_LARGE)
        samples, rate = decode_whole(content, PurePosixPath(source.name).name, self.longest_s)
        if (length_s := len(samples) / rate) < SHORTEST_S:
            raise AudioError(f"It is {length_s:.2f} s long; the shortest clip is {SHORTEST_S} s.")
        if samples.std() < 1e-5:
            raise AudioError("It is silent.")
        if letters > _FASTEST_LETTERS_PER_S * length_s:
            raise TextError(f"Its transcript has {letters:,} letters, too many to be said in {length_s:.1f} s.")
        return levelled(samples), rate


def choose_device(name: str | None) -> torch.device:
    """Plain “cuda” keeps no index, and so stands for every GPU."""
    available_device(name := name or ("cuda" if torch.cuda.is_available() else "cpu"))
    return torch.device(name)


def worker_devices(codec: str, device: torch.device, workers: int | None) -> list[torch.device]:
    """By default there is a worker for each GPU, or for each core that memory allows."""
    if device.type == "cuda" and codec != "mini":
        gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
        gpus = gpus if device.index is None else [device]
        return [gpus[number % len(gpus)] for number in range(workers or len(gpus))]
    if device.type == "cpu" or codec == "mini":
        workers = workers or min(torch.get_num_threads(), int(psutil.virtual_memory().available / _WORKER_BYTES[codec]))
    return [device] * (workers or 1)


@contextmanager
def encoders(encoder: Encoder, encoding: Encoding, devices: list[torch.device]) -> Iterator[Submit]:
    """`encoder` does the work if there is one device. Workers only compute, so a stray one can spoil no file."""
    if len(devices) == 1:
        yield lambda source: _done(encoder(source))
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(len(devices), context, _start, (devices, context.Value("i")))
    try:
        yield lambda source: pool.submit(_work, encoding, source)
    finally:
        pool.shutdown(cancel_futures=True)


def _done(outcome: Outcome) -> Future[Outcome]:
    future: Future[Outcome] = Future()
    future.set_result(outcome)
    return future


_worker: dict[str, Any] = {}


def _start(devices: list[torch.device], started: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it, and stops its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    with started.get_lock():
        _worker["device"] = devices[started.value]
        started.value += 1


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(encoding: Encoding, source: Source) -> Outcome:
    if "encoder" not in _worker:  # here, so that a failure to load reaches the parent with its message
        _worker["encoder"] = Encoder(encoding, _worker["device"])
    return _worker["encoder"](source)
