"""What the lab's script is given for a run: its events, their places in time, and its sound."""

import base64
import io
from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile

from dllm_tts.audio.writing import SYNTHETIC_TAG, to_pcm16
from dllm_tts.diffusion.trace import plain
from dllm_tts.lab.timeline import Block, place_blocks, place_words

if TYPE_CHECKING:
    from dllm_tts.speech import Speech

LONGEST_S = 1800
_MOST_GUESSES = 10**6  # later steps are shown without them, which only a model with many codebooks comes to


def exhibit(speech: "Speech", longest_s: float = LONGEST_S) -> dict[str, Any]:
    """A longer run is cut at the end of a block, and its `note` says so."""
    every = place_blocks(speech.trace)
    blocks = [block for block in every if block.start_s < longest_s] or every[:1]
    cut = len(blocks) < len(every)
    audio = speech.audio[: round(blocks[-1].end_s * speech.sample_rate)] if cut else speech.audio
    finished = speech.trace.events[-1].kind == "finished"
    return {
        "events": _events(blocks),
        "places": [(block.start_s, block.frame_s) for block in blocks],
        "words": place_words(blocks),
        "totals": plain(speech.trace.totals) if finished else None,
        "sound": packed(audio, speech.sample_rate) if len(audio) else None,
        "note": " ".join([f"Only the first {longest_s / 60:g} minutes are shown."] * cut + speech.trace.warnings[:3]),
    }


def packed(samples: np.ndarray, sample_rate: int, comment: str = SYNTHETIC_TAG) -> dict[str, Any]:
    """As FLAC, which browsers decode to the sample, so that the sound keeps its place on the time axis."""
    content = io.BytesIO()
    with soundfile.SoundFile(content, "w", sample_rate, 1, format="FLAC") as file:
        file.comment = comment
        file.write(to_pcm16(samples))
    return {"rate": sample_rate, "flac": base64.b64encode(content.getvalue()).decode()}


def _events(blocks: list[Block]) -> list[dict[str, object]]:
    events, guesses = [], 0
    for block in blocks:
        guesses += sum(len(step.guesses) for step in block.steps)
        events += [] if block.committed.block else [plain(block.segment)]
        events += [plain(step, guesses > _MOST_GUESSES) for step in block.steps] + [plain(block.committed)]
    return events
