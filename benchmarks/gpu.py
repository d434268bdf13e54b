"""Times three model shapes at full size on a GPU, with and without CUDA graphs, against their targets on an H100.

The weights are random, so nothing is downloaded. Run it with `make gpu`, which first checks graphs against eager.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

import dllm_tts
import dllm_tts.compute.torchaudio  # noqa: F401
from benchmarks.workloads import FRAMES, VOICE, WORKLOADS, checkpoint, time_ours
from dllm_tts.compute.packing import pack
from dllm_tts.diffusion.loop import Job, Plan
from dllm_tts.diffusion.rules import Threshold
from dllm_tts.models.backbone import Backbone, BackboneConfig
from dllm_tts.models.t3 import Layout
from dllm_tts.runtime.cache import Caches
from dllm_tts.runtime.cached import CachedBlocks
from tests.stepping import advance

Run = Callable[[], tuple[float, float]]  # the real-time factor, and seconds to the first audio
QWEN2_HALF_B = BackboneConfig(896, 24, 14, 4864, 1e6, groups=7, qk_norm=False, qkv_bias=True)
CODES, PAPER_FRAME_RATE, PAPER_FRAMES, PAPER_PROMPT = 65_536, 50, 512, 320
CALLERS, LEAST_GAIN = 8, 4


class PaperShape(nn.Module):
    """Qwen2-0.5B over X-Codec2's codes."""

    mask_id, causal_blocks, shifted = CODES + 1, True, False

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone(QWEN2_HALF_B)
        self.embed = nn.Embedding(CODES + 2, QWEN2_HALF_B.width)
        self.code_head = nn.Linear(QWEN2_HALF_B.width, CODES, bias=False)

    def head(self, hidden: Tensor) -> Tensor:
        return self.code_head(hidden).float()


def paper(device: str, dtype: torch.dtype, _: Path) -> Run:
    """Random weights are never sure, so every block takes all 16 steps. The codec decodes once, at the end."""
    from transformers import Xcodec2Config, Xcodec2Model

    with torch.device(device):
        model, codec = PaperShape().to(dtype), Xcodec2Model(Xcodec2Config()).eval()
    pack(model)
    caches, settings = Caches(model.backbone), dllm_tts.Settings()

    @torch.inference_mode()
    def run() -> tuple[float, float]:
        start, prompt = time.perf_counter(), model.embed(torch.arange(PAPER_PROMPT, device=device))
        blocks = CachedBlocks(model, caches, Layout(PAPER_PROMPT, PAPER_FRAMES), prompt, settings.block_size)
        job = Job(blocks, Threshold(settings, np.random.default_rng(0)), Plan(32, PAPER_FRAMES, model.mask_id))
        codes: list[int] = []
        while job.reason is None:
            codes += [code for e in advance(job) if isinstance(e, dllm_tts.Committed) for code in e.codes]
        codec.decode(torch.tensor([[codes]], device=device)).audio_values.cpu()
        elapsed_s = time.perf_counter() - start
        return elapsed_s / (PAPER_FRAMES / PAPER_FRAME_RATE), elapsed_s

    return run


def released(name: str) -> Callable[[str, torch.dtype, Path], Run]:
    def prepare(device: str, dtype: torch.dtype, root: Path) -> Run:
        work = WORKLOADS[name]
        tts = dllm_tts.load(checkpoint(work.model, root), device, dtype)
        voice = tts.voice(VOICE)

        def run() -> tuple[float, float]:
            timing = time_ours(tts, voice, work)
            return timing.elapsed_s / (work.duration or FRAMES / tts.family.frame_rate), timing.first_audio_s

        return run

    return prepare


def callers_gain(name: str, device: str, root: Path, runs: int) -> float:
    """The throughput of eight callers together, over that of the same requests in turn."""
    work = WORKLOADS[name]
    tts = dllm_tts.load(checkpoint(work.model, root), device, torch.bfloat16)
    voice = tts.voice(VOICE)

    def speak(seed: int) -> None:
        tts.speak(work.text, voice, seed=seed, steps=work.steps, duration=work.duration)

    def elapsed_s(callers: int) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(callers) as pool:
            list(pool.map(speak, range(CALLERS)))
        return time.perf_counter() - start

    with mock.patch("dllm_tts.families.chatterbox.most_frames", lambda _: FRAMES):
        elapsed_s(CALLERS)  # captures the batches' graphs
        return statistics.median(elapsed_s(1) / elapsed_s(CALLERS) for _ in range(runs))


TARGETS = {  # the most for the real-time factor, and for seconds to the first audio
    "Chatterbox-Flash": (released("Chatterbox-Flash, 10 s"), 0.05, 0.05),
    "OmniVoice, 32 steps": (released("OmniVoice, 10 s"), 0.018, np.inf),
    "The paper's 0.6B shape, 16 steps": (paper, 0.05, np.inf),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses this script, slowly")
    parser.add_argument("--runs", type=int, default=7)
    options, met = parser.parse_args(), True
    gpu = options.device == "cuda"
    if gpu and not torch.cuda.is_available():
        sys.exit("There is no CUDA device here.")
    warnings.filterwarnings("error", "A CUDA graph")
    print(f"{torch.cuda.get_device_name() if gpu else 'CPU'}, bfloat16, median of {options.runs}\n")
    print("| Model | Graphs | RTF | First audio | Target met |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, (prepare, most_rtf, most_first_s) in TARGETS.items():
            for graphs in ("on", "off") if gpu else ("off",):
                os.environ["DLLM_TTS_GRAPHS"] = str(int(graphs == "on"))
                run = prepare(options.device, torch.bfloat16, Path(scratch))
                rtf, first_s = map(
                    statistics.median, zip(*[run() for _ in range(options.runs + gpu)][gpu:], strict=True)
                )
                good = rtf <= most_rtf and first_s <= most_first_s
                met &= good or graphs == "off"
                print(f"| {name} | {graphs} | {rtf:.4f} | {first_s * 1000:.0f} ms | {good} |", flush=True)
        os.environ["DLLM_TTS_GRAPHS"] = "1"
        print(f"\n| Request | {CALLERS} callers together, against in turn | Target met |\n|---|---|---|")
        for name in ("Chatterbox-Flash, 10 s", "OmniVoice, 10 s") if gpu else ():
            gain = callers_gain(name, options.device, Path(scratch), options.runs)
            met &= gain >= LEAST_GAIN
            print(f"| {name} | {gain:.2f}× | {gain >= LEAST_GAIN} |", flush=True)
    sys.exit(not met)


if __name__ == "__main__":
    main()
