"""Packs a stream's events into the messages that the page's script draws and plays."""

import base64
import json
import time
from collections.abc import Iterable, Iterator

import gradio as gr
import numpy as np

from dllm_tts import Audio, Event
from dllm_tts.audio.writing import to_pcm16
from dllm_tts.diffusion.trace import plain
from dllm_tts.lab import pages
from dllm_tts.studio.replies import static

_PATIENCE_S, _LONGEST_WAIT_S = 0.2, 1.0  # how long events wait for company


def live_view(sample_rate: int) -> gr.HTML:
    script = "\n".join([pages.static(*pages.DRAWING), *map(static, ("player.js", "view.js", "uploads.js"))])
    return gr.HTML("", html_template=static("view.html"), js_on_load=script, elem_id="view", rate=sample_rate)


def message(run: int, **content: object) -> str:
    """A JSON string with only what is new. Gradio sends values as differences, which garbles lists that shrink."""
    return json.dumps({"run": run, **content}, separators=(",", ":"))


def messages(run: int, events: Iterable[Event]) -> Iterator[str]:
    """Each costs the server and the browser milliseconds, so they get rarer as the sound gets ahead of the listener."""
    batch, held_s = [], 0.0
    sent_at = sounded_at = played_at = time.perf_counter()
    for event in events:
        batch.append(_pack(event))
        now, lead_s = time.perf_counter(), played_at - sent_at
        due = now - sent_at > min(max(_PATIENCE_S, lead_s / 3), _LONGEST_WAIT_S)
        if isinstance(event, Audio):
            # Sound waits for the next piece only if that, at this pace, leaves the listener half of the lead.
            due |= (now - sent_at) + (now - sounded_at) > lead_s / 2
            held_s, sounded_at = held_s + len(event.samples) / event.sample_rate, now
        if due:
            yield message(run, events=batch)
            batch, held_s, sent_at, played_at = [], 0.0, time.perf_counter(), max(played_at, now) + held_s
    if batch:
        yield message(run, events=batch)


def sound(samples: np.ndarray, sample_rate: int, offset: int = 0) -> dict[str, object]:
    pcm = base64.b64encode(to_pcm16(samples).tobytes()).decode()
    return {"kind": "audio", "offset": offset, "length": len(samples), "rate": sample_rate, "pcm": pcm}


def _pack(event: Event) -> dict[str, object]:
    return sound(event.samples, event.sample_rate, event.offset) if isinstance(event, Audio) else plain(event, True)
