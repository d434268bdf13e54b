"""How fast `prepare` runs, and what reading its shards costs as they grow.

`python -m benchmarks.data [--only reading|mini|mimi]`
"""

import argparse
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import machine
from dllm_tts.codecs.pretrained import CodecInfo
from dllm_tts.training.shards import Clip, Data, shard_path, write_index, write_shard
from dllm_tts.voices import examples

BATCH_CLIPS, STEPS, SHARDS = 128, 50, (20, 2000)
COPIES = {"mini": 14, "mimi": 7}  # of each example voice


def preparing(root: Path, codec: str) -> None:
    (corpus := root / codec).mkdir()
    for name, voice in examples().items():
        for copy in range(COPIES[codec]):
            shutil.copy(voice.path, corpus / f"{name}{copy}.flac")
            (corpus / f"{name}{copy}.txt").write_text(voice.transcript, encoding="utf-8")
    for workers in ("1", "2"):
        folder, start = root / f"{codec}{workers}", time.perf_counter()
        command = "prepare", corpus, "--codec", codec, "--workers", workers, "--device", "cpu", "-o", folder
        subprocess.run([sys.executable, "-m", "dllm_tts", *command], check=True, capture_output=True)
        elapsed_s, data = time.perf_counter() - start, Data(folder)
        minutes = data.total_frames / data.codec.frame_rate / 60
        print(f"prepare {minutes:.1f} minutes for {codec}, {workers} workers: {elapsed_s:.0f} s")


def write_random(folder: Path, shards: int) -> None:
    """Clips of 3 to 15 s over X-Codec2."""
    rng, text = np.random.default_rng(0), "word " * 25
    for key in range(shards):
        sizes = enumerate(rng.integers(150, 750, 128))
        clips = [Clip(f"{key}-{n}", text, str(key), rng.integers(2**16, size=(size, 1))) for n, size in sizes]
        write_shard(shard_path(folder, key), clips, {})
    write_index(folder, CodecInfo("xcodec2", "", 16_000, 50, 1, 2**16, ""), range(shards))


def reading(folder: Path) -> str:
    before, data, start = psutil.Process().memory_info().rss, Data(folder), time.process_time()
    for step in range(STEPS):
        assert all(data[number].text for number in data.draw(0, step * BATCH_CLIPS, BATCH_CLIPS))
    batch_ms = (time.process_time() - start) / STEPS * 1000
    grown_mb = (psutil.Process().memory_info().rss - before) / 1e6
    size = f"{len(data):,} clips, {data.total_frames / 50 / 3600:.0f} h"
    return f"read {size}: {batch_ms:.0f} ms a batch of {BATCH_CLIPS}, {grown_mb:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", choices=["reading", *COPIES])
    only = parser.parse_args().only
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        for shards in SHARDS if only in (None, "reading") else ():
            write_random(folder := Path(scratch) / str(shards), shards)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(reading, [folder]))
        for codec in COPIES:
            if only in (None, codec):
                preparing(Path(scratch), codec)


if __name__ == "__main__":
    main()
