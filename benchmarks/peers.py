"""Times `mini` beside its peers: `python -m benchmarks.peers`.

Each engine has its own process and its own default threads. They take turns on every sentence, so a change in
the machine's load falls on all of them.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from statistics import median
from typing import NamedTuple

from rich.console import Console
from rich.progress import track
from rich.table import Table

from benchmarks.common import SENTENCES, machine
from benchmarks.engines import ENGINES, Engine

ROUNDS = 3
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


def main() -> None:
    workers = {name: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for name in ENGINES}
    timings: dict[str, list[Timing]] = {name: [] for name in ENGINES}
    for text in track(SENTENCES * ROUNDS, "Timing", transient=True):
        for name, worker in workers.items():
            time.sleep(REST_S)
            seconds = timings["mini"][-1].audio_s if timings["mini"] else 0.0
            timings[name].append(worker.submit(_time, name, text, seconds).result())

    first = {name: median(run.first_audio_s for run in runs) for name, runs in timings.items()}
    rtf = {name: median(run.elapsed_s / run.audio_s for run in runs) for name, runs in timings.items()}
    table = Table("Engine", "First audio", "mini ÷ it", "RTF", "mini ÷ it", "Peak memory", "Note", caption=machine())
    for name, runs in timings.items():
        speeds = f"{first[name] * 1000:.0f} ms", f"{first['mini'] / first[name]:.2f}", f"{rtf[name]:.4f}"
        table.add_row(name, *speeds, f"{rtf['mini'] / rtf[name]:.2f}", f"{runs[-1].peak_mb:.0f} MB", runs[-1].note)
        workers[name].shutdown()
    Console(width=130).print(table)


if __name__ == "__main__":
    main()
