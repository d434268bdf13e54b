"""Times a training step beside the plain implementation's, each in its own process, and measures their memory.

`python -m benchmarks.training [--layers N] [--device cuda]` runs a case with nothing to pad and a padded one, and needs
21 GB of memory at full depth. `--seconds LOW HIGH [--clips N] [--passes N]` runs another case instead.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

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
SHARD_CLIPS, CORPUS_CLIPS = 1000, 200


class Case(NamedTuple):
    seconds: tuple[float, float]  # a step's clips are spread evenly over these lengths
    clips: int
    passes: int  # with one for each clip, nothing is padded


class Result(NamedTuple):
    steps_s: list[float]
    processor_s: float
    loading_s: float
    padding: float  # the share of the tokens
    peak_bytes: int
    losses: list[float]

    def __str__(self) -> str:
        step_s, each = statistics.mean(self.steps_s), ", ".join(f"{x:.2f}" for x in self.steps_s)
        return (
            f"{step_s:.3f} s ({each}) | {self.processor_s:.2f} s | {self.loading_s / step_s:.2%} | {self.padding:.0%} "
            f"| {self.peak_bytes / 1e9:.2f} GB | {', '.join(f'{loss:.4f}' for loss in self.losses)}"
        )


CASES = Case((10, 10), 2, 2), Case((4, 9), 2, 1)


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


def measure(root: Path, corpus: Path, case: Case, options: argparse.Namespace, plain: bool) -> Result:
    """Both take the same passes, weights, precision, optimiser and allocator, through the same loop.

    An untimed first step, on short clips, makes the optimiser's state.
    """
    torch.manual_seed(0)
    given = {"base": str(root / "qwen"), "batch_size": case.clips, "steps": 100, "workers": 0}
    data, config = Data(corpus), configure("paper", "xcodec2", given)
    task = TrainedTask(data, config, None)
    model = Plain(root / "qwen", task.model.model) if plain else task.model
    trainer, short = (
        Trainer(model, config, launch(options.device), stock=plain),
        replace(task.lessons, data=Data(root / "short")),
    )
    by_length, tokens = np.argsort([len(data[number].codes) for number in range(len(data))], kind="stable"), []

    def draw(step: int) -> list[Any]:
        clips = by_length[step + np.linspace(0, len(data) - 1 - options.steps, case.clips).astype(int)].tolist()
        examples = (task.lessons if step else short).examples(clips, np.random.default_rng([0, step]), step)
        parts = [examples[first :: case.passes] for first in range(case.passes)]
        batches = [padded(part) if plain else collate(part, trainer.share.tile_step) for part in parts]
        tokens.append((sum(len(example.ids) for example in examples), sum(batch[0].numel() for batch in batches)))
        return batches

    reports, processor_s = zip(*((x, time.process_time()) for x in trainer.run(draw, 1 + options.steps)), strict=True)
    real, computed = np.sum(tokens[1:], 0)
    return Result(
        [report.elapsed_s for report in reports[1:]],
        np.diff(processor_s).mean(),
        statistics.mean(report.loading_s for report in reports[1:]),
        1 - real / computed,
        peak_bytes(options.device),
        [report.losses["codes"] for report in reports],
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
    parser.add_argument("--passes", type=int, default=2)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--seconds", type=float, nargs=2)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--corpora", type=int, nargs="*", help="Measure loading instead, from this many clips.")
    options, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    cases = [Case(options.seconds, options.clips, options.passes)] if options.seconds else CASES
    print(torch.cuda.get_device_name() if options.device == "cuda" else machine(), f"with {options.layers} layers")
    with tempfile.TemporaryDirectory() as scratch, spawn.Pool(1, maxtasksperchild=1) as pool:
        root = Path(scratch)
        if options.corpora:
            print("| Clips | A batch of 128 | Peak memory |")
            for clips in options.corpora:
                print(pool.apply(loading, [pool.apply(write_corpus, [root / str(clips), clips, cases[0].seconds])]))
            return
        pool.apply(write_qwen, [root / "qwen"], {"num_hidden_layers": options.layers})
        write_corpus(root / "short", CORPUS_CLIPS, (0.5, 0.5))
        for number, case in enumerate(cases):
            corpus, results = write_corpus(root / str(number), CORPUS_CLIPS, case.seconds), []
            print(f"\n{case}\n| | A step | Processor time | Loading | Padding | Peak memory | Losses |")
            for name in ("Ours", "Plain"):
                results.append(pool.apply(measure, [root, corpus, case, options, name == "Plain"]))
                print(f"| {name} | {results[-1]} |", flush=True)
            print(f"Ours is {sum(results[1].steps_s) / sum(results[0].steps_s):.2f} times as fast.")


if __name__ == "__main__":
    main()
