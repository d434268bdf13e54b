"""Turns codes that were never spoken into sound: a block as it was guessed at a step, or a trace that has no sound."""

from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dllm_tts.diffusion.events import END, UNKNOWN
from dllm_tts.errors import FormatError
from dllm_tts.lab.timeline import Block, name_of
from dllm_tts.voices import Voice

if TYPE_CHECKING:
    from dllm_tts.engine import Engine

_CONTEXT_S = 0.4  # of the speech before a block, which leads the decoder into it
_FADE_S, _CEILING = 0.004, 0.95


class Guess(NamedTuple):
    """It is small, because on a shared GPU it travels to another process."""

    codes: np.ndarray  # `[frames, codebooks]`, after some frames of context
    context_frames: int
    speed: float
    level: float  # the RMS of the real speech over the same frames

    def sound(self, engine: "Engine", voice: Voice) -> np.ndarray:
        if len(self.codes) == self.context_frames:  # the guess is that the speech has ended
            return np.zeros(round(_CONTEXT_S * engine.sample_rate), np.float32)
        samples = _decode(engine, self.codes, voice, self.speed)
        gain = min(self.level / _rms(samples), _CEILING / max(float(np.abs(samples).max()), 1e-6))
        own = samples[len(samples) * self.context_frames // len(self.codes) :] * gain
        edges = np.minimum(np.arange(len(own)), np.arange(len(own))[::-1])
        return (own * np.minimum(edges / (_FADE_S * engine.sample_rate), 1)).astype(np.float32)


def guess(blocks: list[Block], index: int, steps: int, audio: np.ndarray, sample_rate: int) -> Guess:
    """A block after so many steps: what had been revealed, and that step's guess for each of the other cells."""
    block, segment = blocks[index], blocks[index].segment
    known, guesses = block.known(steps), iter(block.steps[steps - 1].guesses)
    cells = [known[cell] if cell in known else next(guesses, UNKNOWN) for cell in range(segment.block_cells)]
    if UNKNOWN in cells:
        raise FormatError("This trace does not record the model's guesses.")
    own = np.reshape(cells, (-1, segment.codebooks))
    own = own[: len(list(takewhile(lambda code: name_of(segment, code) != END, own[:, 0])))]
    frames = round(_CONTEXT_S * segment.frame_rate)
    earlier = blocks[max(index - block.committed.block, index - frames) : index]
    context = _codes(earlier, segment.codebooks)[-frames:]
    start_s = max(0.0, block.start_s - len(context) * block.frame_s)
    real = audio[round(start_s * sample_rate) : round(block.end_s * sample_rate)]
    return Guess(np.concatenate([context, own]), len(context), segment.settings.speed, _rms(real))


def rebuilt_sound(blocks: list[Block], voice: Voice, engine: "Engine") -> Iterator[tuple[int, np.ndarray]]:
    """A trace's codes in any voice: each segment's samples, and the offset that the trace gives them."""
    for _, group in groupby(blocks, lambda block: block.committed.segment):
        own = list(group)
        start, end = (round(time_s * engine.sample_rate) for time_s in (own[0].start_s, own[-1].end_s))
        if len(codes := _codes(own, own[0].segment.codebooks)):
            yield start, _decode(engine, codes, voice, own[0].segment.settings.speed)[: end - start]


def _codes(blocks: list[Block], codebooks: int) -> np.ndarray:
    codes = np.array([code for block in blocks for code in block.committed.codes], np.int64)
    return codes[: len(codes) // codebooks * codebooks].reshape(-1, codebooks)


def _decode(engine: "Engine", codes: np.ndarray, voice: Voice, speed: float) -> np.ndarray:
    """A frame with an id that has no sound repeats the one before it."""
    sounding = (codes < engine.family.vocabulary).all(1)
    held = np.maximum.accumulate(np.where(sounding, np.arange(len(codes)), 0))
    try:
        return engine.decode(np.minimum(codes[held], engine.family.vocabulary - 1), voice, speed)
    except (IndexError, ValueError) as error:
        raise FormatError(f"The trace's codes are not those of the model that is called {engine.name} here.") from error


def _rms(samples: np.ndarray) -> float:
    return float(np.sqrt(np.square(samples).sum() / max(1, len(samples)))) + 1e-6
