"""Packs a stream's events into the messages that the page's script draws and plays."""

import base64
import json
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from dllm_tts import Audio, Committed, Event
from dllm_tts.audio.writing import to_pcm16
from dllm_tts.diffusion.trace import plain

_PATIENCE_S, _LONGEST_WAIT_S = 0.05, 0.5  # how long events wait for company
_SAFE_LEAD_S = 3  # with less than this left to play, sound never waits


def message(run: str, **content: object) -> str:
    """A JSON string with only what is new. Gradio sends values as differences, which garbles lists that shrink."""
    return json.dumps({"run": run, **content}, separators=(",", ":"))


def messages(run: str, events: Iterable[Event], label: Callable[[int], str]) -> Iterator[str]:
    """Each costs the server and the browser milliseconds, so they get rarer as the sound gets ahead of the listener."""
    batch, opens, sent_at, played_at = [], True, time.perf_counter(), 0.0
    for event in events:
        batch.append(_pack(event, label))
        now, audio = time.perf_counter(), event if isinstance(event, Audio) else None
        ahead_s = played_at - now
        if audio:
            played_at = max(played_at, now) + len(audio.samples) / audio.sample_rate
        hurried = audio and ahead_s < _SAFE_LEAD_S
        if hurried or now - sent_at > min(max(_PATIENCE_S, ahead_s / 8), _LONGEST_WAIT_S):
            yield message(run, opens=opens, events=batch)
            batch, opens, sent_at = [], False, time.perf_counter()
    yield message(run, opens=opens, events=batch)


def sound(samples: np.ndarray, sample_rate: int, offset: int = 0) -> dict[str, object]:
    pcm = base64.b64encode(to_pcm16(samples).tobytes()).decode()
    return {"kind": "audio", "offset": offset, "length": len(samples), "rate": sample_rate, "pcm": pcm}


def _pack(event: Event, label: Callable[[int], str]) -> dict[str, object]:
    if isinstance(event, Audio):
        return sound(event.samples, event.sample_rate, event.offset)
    if isinstance(event, Committed):
        return plain(event) | {"labels": [label(code) for code in event.codes]}
    return plain(event)
