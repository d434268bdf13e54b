"""What HTTP adds to Python's time, and whether a server stays level: `python -m benchmarks.service`."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import httpx
import psutil
import soundfile
from gradio_client import Client, handle_file
from rich.console import Console
from rich.table import Table

import dllm_tts
from benchmarks.browser import Studio, studio
from benchmarks.common import SENTENCES, machine
from dllm_tts.audio.encoding import MEDIA_TYPES
from dllm_tts.voices import example_voice, examples

VOICE = "alder"


def timed(pieces: Callable[[], Iterator[object]]) -> tuple[float, float]:
    """Seconds to the first piece, and to the last."""
    started = time.perf_counter()
    times = [time.perf_counter() - started for _ in pieces()]
    return times[0], times[-1]


def overhead(url: str, characters: int, repeats: int, kinds: list[str]) -> Table:
    tts = dllm_tts.load("mini")
    voice, client = tts.voice(VOICE), httpx.Client(base_url=url, timeout=600)

    def python(text: str) -> Iterator[object]:
        return (event for event in tts.stream(text, voice, seed=0) if isinstance(event, dllm_tts.Audio))

    def http(kind: str, text: str) -> Iterator[object]:
        fields = {"model": "mini", "input": text, "voice": VOICE, "response_format": kind, "seed": 0, "stream": True}
        with client.stream("POST", "/v1/audio/speech", json=fields) as answer:
            yield from answer.raise_for_status().iter_bytes()

    ways = {"Python": python} | {f"HTTP, {kind}": partial(http, kind) for kind in kinds}
    table = Table("Characters", "Through", "First audio", "All of it", "Added", caption=machine())
    for text, rounds in ((SENTENCES[0], 5 * repeats), (" ".join(SENTENCES * 4)[:characters], repeats)):
        for way in ways.values():
            timed(partial(way, SENTENCES[0]))
        # The ways take turns, so that a change in the machine's speed falls on all alike.
        runs = [[timed(partial(way, text)) for way in ways.values()] for _ in range(rounds)]
        for index, name in enumerate(ways):
            first_s, all_s = (median(run[index][part] for run in runs) for part in (0, 1))
            added = f"{median(run[index][1] / run[0][1] for run in runs) - 1:+.0%}" if index else ""
            table.add_row(f"{len(text):,}", name, f"{1000 * first_s:,.0f} ms", f"{1000 * all_s:,.0f} ms", added)
    return table


def long_life(served: Studio, files: Path, scratch: Path, requests: int) -> Table:
    table = Table("Requests, each with a new voice and session", "Memory", "Disk", "Files", caption=machine())
    client = Client(served.url, verbose=False, analytics_enabled=False, download_files=scratch)
    voices = [example_voice(name) for name in examples()]
    for index in range(requests):
        voice = voices[index % len(voices)]
        soundfile.write(clip := scratch / "voice.wav", voice.samples[index:], voice.sample_rate)
        client.reset_session()
        Path(client.predict("Good morning.", clip=handle_file(clip), api_name="/speak")).unlink()
        if (index + 1) % max(1, requests // 10) == 0:
            sizes = [path.stat().st_size for path in files.rglob("*.wav")]
            memory = psutil.Process(served.process.pid).memory_info().rss
            table.add_row(f"{index + 1}", f"{memory / 1e6:.0f} MB", f"{sum(sizes) / 1e6:.1f} MB", f"{len(sizes)}")
    client.close()
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--characters", type=int, default=4096, help="in the long text")
    parser.add_argument("--repeats", type=int, default=3, help="of the long text; 0 skips the timing")
    parser.add_argument("--formats", nargs="+", choices=MEDIA_TYPES, default=list(MEDIA_TYPES))
    parser.add_argument("--requests", type=int, default=500, help="with new voices; 0 skips them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder) / "files"
        with studio(GRADIO_TEMP_DIR=str(files), DLLM_TTS_MODEL="mini", DLLM_TTS_HOME=folder) as served:
            if options.repeats:
                Console().print(overhead(served.url, options.characters, options.repeats, options.formats))
            if options.requests:
                Console().print(long_life(served, files, Path(folder), options.requests))


if __name__ == "__main__":
    main()
