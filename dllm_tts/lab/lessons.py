"""Training, as the lab shows it. Both masks come from the functions that training itself calls."""

from typing import Any

import numpy as np
import torch

from dllm_tts.diffusion.staircase import PROMPT_BLOCK, Slots, corrupt, staircase
from dllm_tts.engine import Engine
from dllm_tts.lab.exhibits import packed
from dllm_tts.voices import example_voice, examples

PROMPT_TOKENS, FRAMES = 3, 12
_BLOCK_SIZES = 1, 2, 3, 4, 6, 12
_CLIP, _CLIP_BLOCKS, _T_STEPS = "spruce", 5, 100


def lessons(mini: Engine) -> dict[str, Any]:
    masks = {size: attention(size) for size in _BLOCK_SIZES}
    return {"prompt": PROMPT_TOKENS, "frames": FRAMES, "attention": masks, "clip": _masked_clip(mini)}


def attention(block_size: int) -> list[str]:
    """A row of ones and zeros for each token of a prompt, a clean copy and a noised copy."""
    frames = torch.arange(FRAMES)
    places = torch.cat([torch.arange(PROMPT_TOKENS + FRAMES), frames])
    blocks = torch.cat([torch.full((PROMPT_TOKENS,), PROMPT_BLOCK), frames // block_size, frames // block_size])
    slots = Slots(places, blocks, torch.arange(len(places)) >= PROMPT_TOKENS + FRAMES)
    return ["".join(map(str, row)) for row in staircase(slots, slots).int().tolist()]


def _masked_clip(mini: Engine) -> dict[str, Any]:
    """One draw at every t. A higher t only adds masks to it, so each frame has a t from which it is masked."""
    voice, shape = example_voice(_CLIP), (_CLIP_BLOCKS, mini.defaults.block_size)
    masks = [corrupt(np.random.default_rng(0), shape, step / _T_STEPS).ravel() for step in range(_T_STEPS + 1)]
    codes, frame_s = mini.prompt(voice).encoding.codes[: len(masks[0])], 1 / mini.family.frame_rate
    samples, credit = voice.samples[: round(len(codes) * frame_s * voice.sample_rate)], examples()[_CLIP].credit
    return {
        "names": [mini.family.label(code) for code in codes],
        "maskedFrom": (np.argmax(masks, 0) / _T_STEPS).tolist(),
        "blockSize": shape[1],
        "frameSeconds": frame_s,
        "sound": packed(0.6 * samples / np.abs(samples).max(), voice.sample_rate, credit),
        "credit": f"The start of “{voice.transcript}” {credit}",
    }
