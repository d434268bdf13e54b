"""Times `mini` beside its peers: `python -m benchmarks.peers [--peers "Piper medium"]`.

Each engine has its own process and its own default threads. They take turns on every sentence, so a change in
the machine's load falls on all of them.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from statistics import median
from typing import NamedTuple

import soundfile
from rich.console import Console
from rich.progress import track
from rich.table import Table

import dllm_tts
from benchmarks.common import SENTENCES, machine
from benchmarks.engines import ENGINES, Engine
from dllm_tts.voices import examples, open_voice

ROUNDS = 3
REFERENCE_S = 5
REST_S = 0.2  # lets the last engine's idle threads stop spinning


class Timing(NamedTuple):
    first_audio_s: float
    elapsed_s: float
    audio_s: float
    peak_mb: float
    note: str


@cache
def _engine(name: str) -> Engine:
    engine = ENGINES[name]()
    for _ in range(2):
        list(engine.speak("This sentence warms the engine up, and is not timed.", 3.0))
    return engine


def _time(name: str, text: str, seconds: float) -> Timing:
    engine, first_audio_s, audio_s = _engine(name), 0.0, 0.0
    started = time.perf_counter()
    for piece_s in engine.speak(text, seconds):
        first_audio_s = first_audio_s or time.perf_counter() - started
        audio_s += piece_s
    elapsed_s = time.perf_counter() - started
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Timing(first_audio_s, elapsed_s, audio_s, peak_mb, engine.note)


def reference_s() -> float:
    """From a file that the model has not met, and its transcript, to a voice that is ready to speak."""
    tts, times_s = dllm_tts.load("mini"), []
    with tempfile.TemporaryDirectory() as folder:
        for index, clip in enumerate(map(open_voice, list(examples()) * ROUNDS)):
            samples = clip.samples[index:][: REFERENCE_S * clip.sample_rate]
            soundfile.write(path := f"{folder}/{index}.wav", samples, clip.sample_rate)
            started = time.perf_counter()
            tts.voice(path, clip.transcript)
            times_s.append(time.perf_counter() - started)
    return median(times_s)


def compare(workers: dict[str, ProcessPoolExecutor], texts: list[str], title: str) -> Table:
    timings: dict[str, list[Timing]] = {name: [] for name in workers}
    for text in track(texts * ROUNDS, "Timing", transient=True):
        for name, worker in workers.items():
            time.sleep(REST_S)
            seconds = timings["mini"][-1].audio_s if timings["mini"] else 0.0
            timings[name].append(worker.submit(_time, name, text, seconds).result())

    first = {name: median(run.first_audio_s for run in runs) for name, runs in timings.items()}
    rtf = {name: median(run.elapsed_s / run.audio_s for run in runs) for name, runs in timings.items()}
    table = Table("Engine", "First audio", "mini ÷ it", "RTF", "mini ÷ it", "Peak memory", "Note", title=title)
    for name, runs in timings.items():
        speeds = f"{first[name] * 1000:.0f} ms", f"{first['mini'] / first[name]:.2f}", f"{rtf[name]:.4f}"
        table.add_row(name, *speeds, f"{rtf['mini'] / rtf[name]:.2f}", f"{runs[-1].peak_mb:.0f} MB", runs[-1].note)
    return table


def main() -> None:
    parser, peers = argparse.ArgumentParser(description=__doc__), list(ENGINES)[1:]
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    names, console = ["mini", *parser.parse_args().peers], Console(width=130)
    workers = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in names}
    console.print(machine())
    console.print(compare(workers, SENTENCES, "One sentence"))
    console.print(compare(workers, [" ".join(SENTENCES[:5])], "Five sentences"))
    for worker in workers.values():
        worker.shutdown()
    console.print(f"mini has a {REFERENCE_S} s reference ready in {reference_s() * 1000:.0f} ms.")


if __name__ == "__main__":
    main()
