"""Packs a stream's events into the messages that the page's script draws and plays."""

import base64
import json
import time
from collections.abc import Callable, Iterable, Iterator

from dllm_tts import Audio, Committed, Event
from dllm_tts.audio.writing import to_pcm16
from dllm_tts.diffusion.trace import plain

_PATIENCE_S = 0.05  # steps wait this long for company; sound never waits


def message(run: str, **content: object) -> str:
    """A JSON string with only what is new. Gradio sends values as differences, which garbles lists that shrink."""
    return json.dumps({"run": run, **content}, separators=(",", ":"))


def messages(run: str, events: Iterable[Event], label: Callable[[int], str]) -> Iterator[str]:
    batch, sent_at = [], time.perf_counter()
    for event in events:
        batch.append(_pack(event, label))
        if isinstance(event, Audio) or time.perf_counter() - sent_at > _PATIENCE_S:
            yield message(run, events=batch)
            batch, sent_at = [], time.perf_counter()
    if batch:
        yield message(run, events=batch)


def _pack(event: Event, label: Callable[[int], str]) -> dict[str, object]:
    if isinstance(event, Audio):
        pcm = base64.b64encode(to_pcm16(event.samples).tobytes()).decode()
        return {"kind": "audio", "offset": event.offset, "rate": event.sample_rate, "pcm": pcm}
    if isinstance(event, Committed):
        return plain(event) | {"labels": [label(code) for code in event.codes]}
    return plain(event)
