"""The steps of an edit that need a model. What they take and give is small, so it can cross to another process."""

from collections.abc import Generator, Iterator, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np

from dllm_tts.audio.transcribing import Transcriber
from dllm_tts.compute.memory import within_memory
from dllm_tts.diffusion.events import Event
from dllm_tts.diffusion.settings import Settings
from dllm_tts.editing.aligning import SAMPLE_RATE
from dllm_tts.editing.gaps import Editor, Gap
from dllm_tts.engine import Engine
from dllm_tts.errors import ModelError, SettingError
from dllm_tts.family import Segment, Spec

SMALL_WHISPER = "openai/whisper-small"
CONTROLS = ("steps", "threshold", "temperature", "order", "guidance", "speed")


def editor(spec: Spec, model: str) -> Any:
    """The class of a model's `Editor`."""
    if not spec.editor:
        raise ModelError(f"{model} cannot edit a recording; the models mini and omnivoice can.")
    return resolve_name(spec.editor)


def edit_settings(engine: Engine, **changes: Any) -> Settings:
    editor(engine.spec, engine.name)
    offered = [name for name in engine.spec.controls if name in CONTROLS]
    if others := sorted(name for name, value in changes.items() if value is not None and name not in offered):
        raise SettingError(
            f"An edit by {engine.name} has no setting called {others[0]!r}; it has seed, {', '.join(offered)}."
        )
    return engine.spec.settings(engine.name, **changes)


def hear(speech: np.ndarray, engine: Engine) -> Iterator[str]:
    """A recording's words, in passages. A model with no Whisper of its own gets one that suits a CPU."""
    with within_memory(engine.name):
        yield from (engine.transcriber or _small_transcriber()).passages(speech, SAMPLE_RATE)


def fill(gaps: Sequence[Gap], seed: int, settings: Settings, engine: Engine) -> Generator[Event, None, None]:
    """A segment for each phrase of each gap."""

    def segments(filler: Editor) -> Iterator[Segment]:
        first = 0
        for gap in gaps:
            yield from filler.segments(gap, settings, seed, first)
            first += len(gap.phrases)

    if gaps:
        yield from engine.perform(segments(editor(engine.spec, engine.name)(engine.family)), seed, settings)


@cache
def _small_transcriber() -> Transcriber:
    return Transcriber("cpu", SMALL_WHISPER)
