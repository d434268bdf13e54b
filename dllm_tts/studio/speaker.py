"""Runs a visitor's request where its model is: in this process, or on ZeroGPU in a forked worker."""

import html
import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import gradio as gr
import spaces
import torch

from dllm_tts import TTS, DllmTtsError, Event, Voice
from dllm_tts.studio.shelf import ZERO_GPU, Shelf

_ALL_THREADS = torch.get_num_threads()
# Generous guesses for a slice of a GPU. A visitor is charged only for the time that is used.
_SETUP_S, _WHISPER_S, _GPU_S_PER_S, _BYTES_PER_S = 10, 5, 0.15, 12


class Order(NamedTuple):
    """All that crosses to a worker, by pickle. Its seed is drawn first, since every fork has the same random state."""

    model: str
    text: str
    voice: Voice | None
    seed: int
    settings: dict[str, Any]


@contextmanager
def plainly() -> Iterator[None]:
    """Shows a mistake as its one sentence. Gradio draws the message as HTML, so it is escaped."""
    try:
        yield
    except DllmTtsError as error:
        raise gr.Error(html.escape(str(error), quote=False), title="Not spoken", print_exception=False) from None


class Speaker:
    def __init__(self, shelf: Shelf) -> None:
        self.shelf = shelf

        @spaces.GPU(duration=self.gpu_seconds)
        def on_zero_gpu(order: Order) -> Generator[Any, None, None]:
            yield from _speak(shelf.get(order.model), order)

        self.on_zero_gpu = on_zero_gpu

    def start(self, tts: TTS, order: Order) -> tuple[str, Generator[Event, None, None]]:
        """The transcript, if one had to be filled in, and the events."""
        stream = self.on_zero_gpu(order) if ZERO_GPU and tts.spec.large else _speak(tts, order)
        return next(stream), stream

    def gpu_seconds(self, order: Order) -> int:
        spec = self.shelf.specs[order.model]
        settings, defaults = spec.settings(order.model, **order.settings), spec.defaults
        # Scripts that take longer to say a character also take more bytes to write one.
        speech_s = settings.duration or len(order.text.encode(errors="replace")) / _BYTES_PER_S / min(1, settings.speed)
        effort = (settings.steps / settings.block_size) / (defaults.steps / defaults.block_size)
        listening = spec.needs_transcript and order.voice is not None and not order.voice.transcript
        return math.ceil(_SETUP_S + _WHISPER_S * listening + _GPU_S_PER_S * speech_s * max(0.5, effort))


def _speak(tts: TTS, order: Order) -> Generator[Any, None, None]:
    with plainly():
        _use_threads(tts)
        voice = order.voice and tts.transcribed(order.voice)
        stream = tts.stream(order.text, voice, seed=order.seed, **order.settings)
        yield voice.transcript if voice and voice is not order.voice else ""
        _use_threads(tts)
        for event in stream:
            yield event
            _use_threads(tts)  # Gradio moves a generator from thread to thread, and each has its own count


def _use_threads(tts: TTS) -> None:
    """A small model gets one: a team waits at every operation for whichever the browser or a visitor displaced."""
    if torch.get_num_threads() != (wanted := _ALL_THREADS if tts.spec.large else 1):
        torch.set_num_threads(wanted)
