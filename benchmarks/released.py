"""Our engine against the makers' code: the same full-size random weights, device, precision, frames and steps.

Each side runs alone in a process of its own, after a short request to warm up. Run it with `make bench-released`.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

import dllm_tts
from benchmarks.common import machine
from benchmarks.workloads import FRAMES, VOICE, WORKLOADS, Timing, Workload, checkpoint, time_ours
from parity.makers import their_speaker, whole_voice


def ours(folder: Path, device: str, dtype: torch.dtype) -> Callable[[Workload, int], Timing]:
    tts, voice = dllm_tts.load(folder, device, dtype), whole_voice(VOICE)
    return lambda work, frames: time_ours(tts, voice, work, frames)


def theirs(folder: Path, device: str, dtype: torch.dtype) -> Callable[[Workload, int], Timing]:
    sys.stdout = sys.stderr  # they print as they go
    speak = their_speaker(folder, device, dtype)(VOICE)

    def run(work: Workload, frames: int) -> Timing:
        options = {
            "omnivoice": {"num_step": work.steps, "duration": work.duration},
            "chatterbox-flash": {"num_steps": work.steps, "max_speech_tokens": frames},
        }
        start = time.perf_counter()
        codes, _ = speak(work.text, 0, **options[work.model])
        return Timing(*[time.perf_counter() - start] * 2, codes)  # they have no stream

    return run


def measure(side: Callable[..., Any], folder: Path, work: Workload, options: argparse.Namespace) -> tuple[Timing, int]:
    """The best of the runs, and the peak memory since the process began, loading included."""
    run = side(folder, options.device, getattr(torch, options.dtype))
    run(work._replace(text="Ready.", steps=2, duration=None), 16)
    timing = min((run(work, FRAMES) for _ in range(options.runs)), key=lambda timing: timing.elapsed_s)
    if options.device == "cuda":
        return timing, torch.cuda.max_memory_reserved()
    return timing, 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser, gpu = argparse.ArgumentParser(description=__doc__), torch.cuda.is_available()
    parser.add_argument("--device", default="cuda" if gpu else "cpu")
    parser.add_argument("--dtype", default="bfloat16" if gpu else "float32")
    parser.add_argument("--runs", type=int, default=5 if gpu else 1)
    parser.add_argument("--only", default="", help="a part of the workloads' names")
    parser.add_argument("--weights", type=Path, help="a folder in which to keep the random weights")
    options = parser.parse_args()
    print(f"{torch.cuda.get_device_name() if options.device == 'cuda' else machine()}, {options.dtype}\n")
    print("| Request | Ours | Makers | Speed | Our first audio | Sooner | Our memory | Theirs | Same codes |")
    print("|---" * 9 + "|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, work in ((name, work) for name, work in WORKLOADS.items() if options.only in name):
            folder = alone(checkpoint, work.model, options.weights or Path(scratch))
            (we, our_bytes), (they, their_bytes) = (alone(measure, s, folder, work, options) for s in (ours, theirs))
            assert list(map(len, we.codes)) == list(map(len, they.codes)), "the two sides made different lengths"
            # Only a first chunk has the same seed on both sides.
            same = sum(a == b for a, b in zip(we.codes[0], they.codes[0], strict=True)) / len(we.codes[0])
            times = f"{we.elapsed_s:.3g} s | {they.elapsed_s:.3g} s | {they.elapsed_s / we.elapsed_s:.2f}×"
            first = f"{we.first_audio_s:.3g} s | {they.first_audio_s / we.first_audio_s:.1f}×"
            memory = f"{our_bytes / 1e9:.2f} GB | {their_bytes / 1e9:.2f} GB"
            print(f"| {name} | {times} | {first} | {memory} | {same:.0%} |", flush=True)


if __name__ == "__main__":
    main()
