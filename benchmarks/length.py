"""Shows what a text's length costs with `mini`: `python -m benchmarks.length [--words 20 3000 30000] [--ways speak]`.

Each row is a new process. Memory is the peak of its resident size, less its size once warm and less the audio itself:
32-bit for `speak`, 16-bit for a project.
"""

import argparse
import lzma
import multiprocessing
import os
import random
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from rich.console import Console
from rich.table import Table

import dllm_tts
from benchmarks.common import SENTENCES, machine

WAYS = ("speak", "project")
REPEATS = 7  # of the time to first audio


def varied_text(words: int) -> str:
    """The first sentence is always the same. Each other has two words from the dictionary, so no cache can help."""
    with lzma.open(Path(dllm_tts.__file__).parent / "weights/mini/lexicon.txt.xz", "rt", encoding="utf-8") as lexicon:
        known = [word for row in lexicon if (word := row.split()[0]).isalpha() and 3 < len(word) < 9]
    chance, sentences = random.Random(0), [SENTENCES[0].split()]
    for number in count(1):
        if (words := words - len(sentences[-1])) <= 0:
            break
        sentences.append(sentence := SENTENCES[number % len(SENTENCES)].split())
        for place in chance.sample(range(1, len(sentence) - 1), 2):
            sentence[place] = chance.choice(known)
    return "\n\n".join(" ".join(map(" ".join, sentences[at : at + 6])) for at in range(0, len(sentences), 6))


@contextmanager
def resident_sizes() -> Iterator[list[int]]:
    """The size at the start, and the largest since. The system's own peak would be that of loading."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss] * 2

    def watch() -> None:
        while not done.wait(0.05):
            sizes[1] = max(sizes[1], process.memory_info().rss)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    yield sizes
    done.set()
    watcher.join()


def first_audio_s(way: str, tts: dllm_tts.TTS, voice: dllm_tts.Voice, text: str) -> float:
    """From the call. A project is made beforehand, as it is when its lines are shown."""
    project = dllm_tts.Project(text if way == "project" else "", 0)
    start = time.perf_counter()
    with closing(project.stream(tts) if way == "project" else tts.stream(text, voice, seed=0)) as stream:
        events: Iterable[Any] = (event for _, event in stream) if way == "project" else stream
        next(event for event in events if isinstance(event, dllm_tts.Audio))
        return time.perf_counter() - start


def whole_job(way: str, tts: dllm_tts.TTS, voice: dllm_tts.Voice, text: str, folder: Path) -> int:
    """From the text to a levelled file; a project is also journalled and saved. Returns the audio's size in bytes."""
    if way == "speak":
        (speech := tts.speak(text, voice, seed=0)).save(folder / "out.wav", loudness=-16)
        return speech.audio.nbytes
    (project := dllm_tts.Project(text, 0)).save(folder / "out.dllm")
    project.speak(tts)
    project.save(folder / "out.dllm")
    project.export(folder / "out.wav")
    return sum(take.pcm.nbytes for line in project.lines for take in line.takes)


def measure(way: str, words: int) -> list[str]:
    tts, text = dllm_tts.load("mini"), varied_text(words)
    voice, words = tts.voice(dllm_tts.Project("Ready.").labels[""]), len(text.split())
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DLLM_TTS_HOME"] = folder
        whole_job(way, tts, voice, " ".join(SENTENCES), Path(folder))
        first_s = median(first_audio_s(way, tts, voice, text) for _ in range(REPEATS))
        with resident_sizes() as sizes:
            start = time.perf_counter()
            audio = whole_job(way, tts, voice, text, Path(folder))
            elapsed_s = time.perf_counter() - start
    megabytes = [f"{size / 1e6:,.0f} MB" for size in (audio, max(0, sizes[1] - sizes[0] - audio))]
    return [way, f"{words:,}", f"{1000 * elapsed_s / words:.2f} ms", f"{1000 * first_s:.0f} ms", *megabytes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, nargs="+", default=[20, 3000, 30_000])
    parser.add_argument("--ways", choices=WAYS, nargs="+", default=WAYS)
    arguments = parser.parse_args()
    table = Table("Way", "Words", "Time per word", "First audio", "Audio", "Memory beyond it", caption=machine())
    for way in arguments.ways:
        for words in arguments.words:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                table.add_row(*fresh.submit(measure, way, words).result())
    Console().print(table)


if __name__ == "__main__":
    main()
