"""How well the watermark is found, how often it is found wrongly, how strong it is and what it costs.

python -m benchmarks.watermark FOLDER, where FOLDER holds recordings of real speech at any depth.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soxr
import torch
from scipy import signal

import dllm_tts
from benchmarks.common import SENTENCES, machine
from dllm_tts.audio.provenance import Provenance, inspect
from dllm_tts.audio.reading import read_audio
from dllm_tts.audio.watermark import Watermark
from dllm_tts.audio.writing import SUFFIXES, SYNTHETIC_TAG, write_audio
from dllm_tts.compute.torchaudio import torchaudio  # noqa: F401 (perth imports it)
from dllm_tts.voices import examples

RATE = 24_000
PIECES_S = (0.1, 0.3, 1, 30)
Clips = list[np.ndarray]


def streamed(watermark: Watermark, samples: np.ndarray, piece_s: float) -> np.ndarray:
    marker, size = watermark.marker(RATE), round(piece_s * RATE)
    starts = range(0, len(samples), size)
    return np.concatenate([marker.push(samples[at : at + size], at == starts[-1]) for at in starts])


def checked(samples: np.ndarray, rate: int, suffix: str) -> Provenance:
    with TemporaryDirectory() as folder:
        write_audio(path := Path(folder, f"clip{suffix}"), samples, rate, SYNTHETIC_TAG)
        return inspect(path)


def report(name: str, clips: Iterable[np.ndarray], rate: int = RATE, suffix: str = ".wav") -> None:
    found = [checked(soxr.resample(clip, RATE, rate), rate, suffix) for clip in clips]
    low, middle, high = np.percentile([each.watermark for each in found], [0, 50, 100])
    print(f"| {name} | {sum(each.marked for each in found)} of {len(found)} | {low:.2f}, {middle:.2f}, {high:.2f} |")


def detection(watermark: Watermark, clips: Clips) -> None:
    print("\n| Marked speech | Found | Score: least, median, most |\n|---|---|---|")
    marked = {piece_s: [streamed(watermark, clip, piece_s) for clip in clips] for piece_s in PIECES_S}
    for piece_s in PIECES_S:
        report(f"pieces of {piece_s} s, WAV", marked[piece_s])
    for suffix in (".flac", ".mp3"):
        report(f"pieces of 0.3 s, {suffix[1:].upper()}", marked[0.3], suffix=suffix)
    for rate in (16_000, 44_100):
        report(f"pieces of 0.3 s, resampled to {rate} Hz", marked[0.3], rate)
    report("pieces of 0.3 s, 20 dB quieter", (0.1 * clip for clip in marked[0.3]))
    report("pieces of 0.3 s, one second only", (clip[RATE : 2 * RATE] for clip in marked[0.3]))


def false_alarms(clips: Clips) -> None:
    print("\n| Unmarked sound | False alarms | Score: least, median, most |\n|---|---|---|")
    report("recordings", clips)
    report("recordings, MP3", clips, suffix=".mp3")
    report("recordings, one second only", (clip[RATE : 2 * RATE] for clip in clips))
    for name, sounds in other_sounds().items():
        report(name, sounds)
    tts = dllm_tts.load("mini")
    spoken = (tts.speak(text, tts.voice(name), seed=0) for name in examples() for text in SENTENCES[:5])
    report("mini's speech", (soxr.resample(speech.audio, speech.sample_rate, RATE) for speech in spoken))


def other_sounds() -> dict[str, Clips]:
    time_s, pitches = np.arange(3 * RATE) / RATE, np.geomspace(45, 3_500, 25)
    turns, beat_s = 2 * np.pi * time_s, time_s % 0.4
    noises = [np.random.default_rng(0).normal(0, level, len(time_s)) for level in np.geomspace(1e-5, 0.2, 10)]
    return {
        "silence": [0 * time_s],
        "white and brown noise": noises + [signal.lfilter([0.1], [1, -0.99], noise) for noise in noises],
        "sines": [0.3 * np.sin(pitch * turns) for pitch in pitches],
        "square waves": [0.3 * signal.square(pitch * turns) for pitch in pitches],
        "sweeps": [0.3 * signal.chirp(time_s, pitch, 3, 2 * pitch) for pitch in pitches],
        "beeps": [0.3 * np.sin(pitch * turns) * (beat_s < 0.2) for pitch in pitches],
        "synthesiser scales": [
            0.3 * signal.sawtooth(pitch * turns * 2 ** (time_s // 0.4 / 6)) * np.exp(-6 * beat_s) for pitch in pitches
        ],
    }


def strength_and_cost(name: str, mark: Callable[[np.ndarray], np.ndarray], clips: Clips) -> None:
    mark(clips[0])
    start_s = time.process_time()
    marked = [mark(clip) for clip in clips]
    cost_ms = 1000 * (time.process_time() - start_s) * RATE / sum(map(len, clips))
    ratios = [np.square(a).sum() / np.square(b - a).sum() for a, b in zip(clips, marked, strict=True)]
    print(f"| {name} | {10 * np.log10(np.median(ratios)):.1f} | {cost_ms:.1f} |")


def against_the_library(watermark: Watermark, clips: Clips) -> None:
    from perth import PerthImplicitWatermarker

    library = PerthImplicitWatermarker()
    whole = [clip[: len(clip) // 240 * 240] for clip in clips]  # the library drops a last partial frame
    print("\n| Marker | Median signal to watermark, dB | CPU ms for a second of speech |\n|---|---|---|")
    strength_and_cost("Perth's own, whole file", lambda clip: library.apply_watermark(clip, RATE), whole)
    for piece_s in PIECES_S:
        strength_and_cost(f"pieces of {piece_s} s", partial(streamed, watermark, piece_s=piece_s), whole)
    found = sum(int(library.get_watermark(streamed(watermark, clip, 0.3), RATE)) for clip in clips)
    print(f"\nPerth's own detector finds the mark in {found} of {len(clips)} clips streamed in pieces of 0.3 s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(path for path in parser.parse_args().folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    if not paths:
        parser.error(f"the folder holds no file that ends in one of {', '.join(SUFFIXES)}")
    clips, watermark = [soxr.resample(*read_audio(path), RATE) for path in paths], Watermark("cpu")
    print(f"{machine()}, torch threads: {torch.get_num_threads()}")
    print(f"{len(clips)} recordings, {sum(map(len, clips)) / RATE / 60:.1f} minutes")
    detection(watermark, clips)
    false_alarms(clips)
    against_the_library(watermark, clips)


if __name__ == "__main__":
    main()
