"""Runs that differ from another in one way: a preset, or a redraw from one of its blocks."""

from collections.abc import Generator, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import numpy as np

from dllm_tts.diffusion.events import UNKNOWN, Event
from dllm_tts.diffusion.settings import RANGES
from dllm_tts.engine import Engine, Request
from dllm_tts.family import Segment, Spec
from dllm_tts.lab.timeline import Block

Model = TypeVar("Model", bound=Engine)
PRESETS = {"serial": "One code at a time", "blocks": "Blocks", "whole": "Everything at once"}
COMPARED = ("steps", "block_size", "threshold", "order", "temperature", "guidance", "follow_text")
_SERIAL_FRAMES = 8  # the smallest block that `mini` was trained on


def preset(name: str, spec: Spec, codebooks: int) -> dict[str, object]:
    """The settings that a preset decides, among those that the model has."""
    most_steps, most_frames = RANGES["steps"][1], RANGES["block_size"][1]
    frames = max(RANGES["block_size"][0], min(_SERIAL_FRAMES, most_steps // codebooks))
    serial = {"block_size": frames, "steps": min(frames * codebooks, most_steps), "threshold": 1.0, "order": "position"}
    usual = {setting: getattr(spec.defaults, setting) for setting in serial}
    chosen = {"serial": serial, "blocks": usual, "whole": usual | {"block_size": most_frames}}[name]
    return {setting: value for setting, value in chosen.items() if setting in spec.controls}


@dataclass(frozen=True)
class Keeping:
    """Called with a model, it gives one that starts the next speech from these cells of its first segments."""

    segments: list[list[int]]

    @classmethod
    def blocks(cls, blocks: list[Block]) -> "Keeping":
        segments = groupby(blocks, lambda block: block.committed.segment)
        return cls([[code for block in own for code in _cells(block)] for _, own in segments])

    def __call__(self, model: Model) -> Model:
        kept, keeping = iter(self.segments), copy(model)

        def given(segments: Iterable[Segment]) -> Iterator[Segment]:
            for segment in segments:
                # A rule that stops at EOS can leave cells masked, and those must not be drawn now either.
                cells = np.array(next(kept, []), np.int64)
                segment.job.give(np.where(cells == UNKNOWN, model.family.vocabulary, cells))
                yield segment

        def stream_each(requests: Iterable[Request]) -> Generator[tuple[int, Event], None, None]:
            """One at a time, so that segments are set up in order."""
            for index, (text, voice, seed, settings) in enumerate(requests):
                segments = model.family.segments(text, voice and model.prompt(voice), settings, seed)
                yield from ((index, event) for event in model.perform(given(segments), seed, settings))

        keeping.stream_each = stream_each  # type: ignore[method-assign]
        return keeping


def _cells(block: Block) -> list[int]:
    known = block.known()
    return [known.get(cell, UNKNOWN) for cell in range(block.segment.block_cells)]
