"""Times a training step beside the plain implementation's, each in its own process, and measures their memory.

`python -m benchmarks.training [--layers N] [--clips N] [--passes N] [--seconds LOW HIGH] [--device cuda]`
needs 20 GB of memory at full depth.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.common import SENTENCES, machine
from benchmarks.plain import Plain, padded, write_qwen
from dllm_tts.codecs.pretrained import CodecInfo
from dllm_tts.training.batches import Share
from dllm_tts.training.config import configure
from dllm_tts.training.objective import collate
from dllm_tts.training.run import Steps
from dllm_tts.training.shards import Clip, Data, shard_path, write_index, write_shard
from dllm_tts.training.trained_task import TrainedTask
from dllm_tts.training.trainer import Trainer, launch

XCODEC2 = CodecInfo("xcodec2", "random codes", 16_000, 50, 1, 65_536, "none")
TOKENS_PER_S = 3.5  # Qwen2's tokens in a second of English; the stand-in tokenizer makes one of each character
SHARD_CLIPS = 1000


def write_corpus(folder: Path, clips: int, seconds: tuple[float, float], codec: CodecInfo = XCODEC2) -> Path:
    """Random codes, with lengths spread evenly between `seconds`, and ten clips to a speaker."""
    rng, keys, text = np.random.default_rng(0), range(0, clips, SHARD_CLIPS), " ".join(SENTENCES)

    def clip(number: int) -> Clip:
        length_s = rng.uniform(*seconds)
        codes = rng.integers(codec.vocabulary, size=(round(length_s * codec.frame_rate), codec.codebooks))
        return Clip(f"{number:09}", text[: round(length_s * TOKENS_PER_S)], str(number // 10), codes)

    folder.mkdir()
    for first in keys:
        write_shard(shard_path(folder, first), [clip(n) for n in range(first, min(first + SHARD_CLIPS, clips))], {})
    write_index(folder, codec, keys)
    return folder


def peak_bytes(device: str = "cpu") -> int:
    if device == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(root: Path, options: argparse.Namespace, plain: bool) -> str:
    """Both take the same passes, weights, precision and optimiser, through the same loop. The first step warms up."""
    torch.manual_seed(0)
    given = {"base": str(root / "qwen"), "batch_size": options.clips, "steps": 100, "workers": 0}
    data, config = Data(root / "data"), configure("paper", "xcodec2", given)
    task = TrainedTask(data, config, None)
    trainer = Trainer(Plain(root / "qwen", task.model.model) if plain else task.model, config, launch(options.device))

    def draw(step: int) -> list[Any]:
        clips = data.draw(0, step * options.clips, options.clips)
        examples = task.lessons.examples(clips, np.random.default_rng([0, step]), step)
        parts = [examples[first :: options.passes] for first in range(options.passes)]
        return [padded(part) if plain else collate(part, trainer.share.tile_step) for part in parts]

    reports, processor_s = [], []
    for report in trainer.run(draw, 1 + options.steps):
        reports.append(report)
        processor_s.append(time.process_time())
    step_s = statistics.mean(report.elapsed_s for report in reports[1:])
    loading = statistics.mean(report.loading_s for report in reports[1:]) / step_s
    losses = ", ".join(f"{report.losses['codes']:.4f}" for report in reports)
    return (
        f"| {'Plain' if plain else 'Ours'} | {step_s:.3f} s | {np.diff(processor_s).mean():.2f} s | {loading:.2%} "
        f"| {peak_bytes(options.device) / 1e9:.2f} GB | {losses} |"
    )


def loading(folder: Path) -> str:
    """The work of drawing the paper's batches, which workers hide in a real run."""
    data, config = Data(folder), configure("tiny", "xcodec2", {"batch_size": 128, "block_size": 32, "prompt_s": 5})
    task = TrainedTask(data, config, None)
    steps = Steps(data, task.lessons, config, Share(0, 8, 16_384))
    started = time.process_time()
    for step in range(20):
        steps(step)
    return f"| {len(data):,} | {(time.process_time() - started) / 20 * 1000:.0f} ms | {peak_bytes() / 1e6:.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--clips", type=int, default=2)
    parser.add_argument("--passes", type=int, default=2, help="With one for each clip, nothing is padded.")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--seconds", type=float, nargs=2, default=(10, 10))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--corpora", type=int, nargs="*", help="Measure loading instead, from this many clips.")
    options, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    print(torch.cuda.get_device_name() if options.device == "cuda" else machine(), vars(options))
    with tempfile.TemporaryDirectory() as scratch, spawn.Pool(1, maxtasksperchild=1) as pool:
        root = Path(scratch)
        if options.corpora:
            print("| Clips | A batch of 128 | Peak memory |")
            for clips in options.corpora:
                print(pool.apply(loading, [pool.apply(write_corpus, [root / str(clips), clips, options.seconds])]))
            return
        pool.apply(write_qwen, [root / "qwen"], {"num_hidden_layers": options.layers})
        write_corpus(root / "data", 200, options.seconds)
        print("| | A step | Processor time | Loading | Peak memory | Losses |")
        for plain in (False, True):
            print(pool.apply(measure, [root, options, plain]))


if __name__ == "__main__":
    main()
