"""Takes `paper` at full size from clips to speech, with random Qwen2 and X-Codec2 weights, so nothing is downloaded.

`python -m benchmarks.paper [--layers N] [--device cuda]` needs 17 GB of memory and 20 GB of disk at full depth.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import dllm_tts
from benchmarks.common import machine
from benchmarks.plain import read_qwen, write_qwen
from benchmarks.training import peak_bytes
from dllm_tts.codecs.pretrained import load_codec
from dllm_tts.models.trained import MARKS, TrainedModel
from dllm_tts.runtime.cache import Caches
from dllm_tts.training.base_model import Base
from dllm_tts.training.run import train
from dllm_tts.training.shards import Clip, shard_path, write_index, write_shard
from dllm_tts.voices import example_voice, examples


@torch.inference_mode()
def compare(root: Path, device: str) -> str:
    base = Base(str(root / "qwen"))
    ids = torch.linspace(0, base.text_ids - 1, 128).long()
    base.fill(model := TrainedModel(base.backbone, base.text_ids, 1, 1))
    cache = Caches(model.backbone).lend(model, 1, len(ids))
    hidden = cache.read(model.embed(-1 - MARKS - ids), torch.arange(len(ids))[:, None])
    ours, theirs = hidden @ model.text_embedding.weight[MARKS:].T, read_qwen(root / "qwen")(ids[None]).logits[0]
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
    return f"logits are within {(ours - theirs).abs().max():.1e} of transformers', whose spread is {theirs.std():.2f}"


def encode(root: Path, device: str) -> str:
    from transformers import Xcodec2Config, Xcodec2Model

    Xcodec2Model(Xcodec2Config()).save_pretrained(root / "xcodec2")
    codec, voices = load_codec("xcodec2", root / "xcodec2", device), map(example_voice, list(examples())[:2])
    clips = [
        Clip(str(number), voice.transcript or "", "one", codec.encode(voice.samples, voice.sample_rate)[:200])
        for number, voice in enumerate(voices)
    ]
    (root / "data").mkdir()
    write_shard(shard_path(root / "data", 1), clips, {})
    write_index(root / "data", codec.info, [1])
    return f"{len(clips)} clips over {codec.info.vocabulary:,} codes"


def learn(root: Path, device: str) -> str:
    settings = {"base": str(root / "qwen"), "batch_size": 2, "steps": 4, "log_every": 1, "samples": 0, "workers": 0}
    train(root / "data", root / "run", "paper", device=device, settings=settings)
    shutil.rmtree(root / "run" / "training")
    return "4 steps"


def speak(root: Path, device: str) -> str:
    speech = dllm_tts.load(root / "run", device, warm=False).speak("Hi.", seed=0, steps=4)
    return f"{speech.duration_s:.1f} s of sound"


def timed(stage: Callable[[Path, str], str], root: Path, device: str) -> str:
    torch.manual_seed(0)
    started, result = time.perf_counter(), stage(root, device)
    return (
        f"{stage.__name__}: {result}; {time.perf_counter() - started:.0f} s, {peak_bytes(device) / 1e9:.1f} GB at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--layers", type=int, default=24)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print(machine())
    with (
        tempfile.TemporaryDirectory() as root,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        pool.apply(write_qwen, [Path(root) / "qwen"], {"num_hidden_layers": options.layers})
        for stage in (compare, encode, learn, speak):
            print(pool.apply(timed, [stage, Path(root), options.device]), flush=True)


if __name__ == "__main__":
    main()
