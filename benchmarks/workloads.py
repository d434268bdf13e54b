"""The released models at full size with random weights, and the requests that are timed with them."""

import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import dllm_tts
from benchmarks.common import SENTENCES
from tests.tiny_models import write_chatterbox, write_omnivoice

VOICE = "alder"
SENTENCE = f"{SENTENCES[1][:-1]}, and that nobody should sell it."
FRAMES = 256  # for Chatterbox-Flash, whose random weights never end a sentence


class Workload(NamedTuple):
    model: str
    text: str
    steps: int
    duration: float | None = None


WORKLOADS = {
    "Chatterbox-Flash, 10 s": Workload("chatterbox-flash", SENTENCE, 10),
    "OmniVoice, 10 s": Workload("omnivoice", SENTENCE, 32, 10),
    "OmniVoice, 60 s, 8 steps": Workload("omnivoice", " ".join(SENTENCES[:9]), 8, 60),
}


class Timing(NamedTuple):
    first_audio_s: float
    elapsed_s: float
    codes: list[list[int]]


def checkpoint(model: str, root: Path) -> Path:
    if (root / model).exists():
        return root / model
    if model == "omnivoice":
        return write_omnivoice(root / model, full_size=True)
    return write_chatterbox(root / model, full_codec=True, width=1024, layers=30, hidden=4096, ends=-10)


def time_ours(tts: dllm_tts.TTS, voice: dllm_tts.Voice, work: Workload, frames: int = FRAMES) -> Timing:
    """From the text to the samples on the host, with the voice prepared and the watermark on."""
    with mock.patch("dllm_tts.families.chatterbox.most_frames", lambda _: frames):
        start = time.perf_counter()
        trace = tts.speak(work.text, voice, seed=0, steps=work.steps, duration=work.duration).trace
        return Timing(trace.totals.first_audio_s, time.perf_counter() - start, trace.replay())
