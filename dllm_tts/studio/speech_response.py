"""OpenAI's speech API: what it returns. One thread takes a request's events, and only its sound crosses to the loop."""

import base64
import json
import logging
import math
import threading
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, NamedTuple
from urllib.parse import quote

import anyio
import gradio as gr
from anyio import from_thread, to_thread
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from dllm_tts import Audio, Committed, DllmTtsError, Finished, Started, Trace
from dllm_tts.audio.encoding import MEDIA_TYPES, encoder
from dllm_tts.audio.writing import SYNTHETIC_TAG
from dllm_tts.errors import BusyError, ModelError, TextError
from dllm_tts.studio.admission import ADMISSION
from dllm_tts.studio.refusals import Refusal
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speaker import Order, Speaker

STALLED_S = 120  # a caller who reads nothing for this long loses the slot
_LONGEST_WARNINGS = 200  # characters, in a header


class Delivery(NamedTuple):
    kind: str
    as_events: bool
    whole: bool


class SpeechResponse(Response):
    """Its headers wait for the first bytes, so that whatever fails before then has its own status."""

    def __init__(self, shelf: Shelf, speaker: Speaker, order: Order, delivery: Delivery) -> None:
        super().__init__()
        self.shelf, self.speaker, self.order, self.delivery = shelf, speaker, order, delivery
        self.gone, self.begun, self.trace, self.codes = threading.Event(), False, Trace(), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._notice_leaving, receive)
            try:
                with ADMISSION.slot():
                    # The slots bound these threads; the default limiter is the one that the page's routes wait for.
                    await to_thread.run_sync(self._send_all, send, limiter=anyio.CapacityLimiter(math.inf))
                await self._send(send, b"", last=True)
            except Exception as error:
                refusal = _refusal(error)
                if not self.begun:
                    await refusal.response()(scope, receive, send)
                elif self.delivery.as_events:
                    await self._send(send, _event("error", error=refusal.error), last=True)
                # Audio is left unfinished, so that the connection breaks and no one takes a part for the whole.
            finally:
                self.gone.set()
                tasks.cancel_scope.cancel()

    async def _notice_leaving(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self.gone.set()

    def _send_all(self, send: Send) -> None:
        with closing(self._sound()) as sound:
            for piece in filter(None, sound):
                from_thread.run(self._send, send, _delta(piece) if self.delivery.as_events else piece)
        if self.delivery.as_events and not self.gone.is_set():
            taken = len(self.order.text)
            usage = {"input_tokens": taken, "output_tokens": self.codes, "total_tokens": taken + self.codes}
            from_thread.run(self._send, send, _event("speech.audio.done", usage=usage, warnings=self.trace.warnings))

    def _sound(self) -> Generator[bytes, None, None]:
        tts, (kind, _, whole) = self.shelf.get(self.order.model), self.delivery
        _, stream = self.speaker.start(tts, self.order)
        with closing(stream):
            encoding = encoder(kind, tts.sample_rate, f"{SYNTHETIC_TAG}, seed {self.order.seed}", whole)
            for event in stream:
                if self.gone.is_set():
                    return
                if isinstance(event, Audio):
                    yield encoding.push(event.samples)
                elif isinstance(event, Committed):
                    self.codes += len(event.codes)
                elif isinstance(event, Started | Finished):
                    self.trace.add(event)
        yield encoding.finish()

    async def _send(self, send: Send, body: bytes, last: bool = False) -> None:
        with anyio.move_on_after(STALLED_S):
            for message in () if self.gone.is_set() else self._messages(body, last):
                await send(message)
            return
        self.gone.set()

    def _messages(self, body: bytes, last: bool) -> Iterator[Message]:
        if not self.begun:
            self.begun = True
            media_type = "text/event-stream" if self.delivery.as_events else MEDIA_TYPES[self.delivery.kind]
            headers = {"Content-Type": media_type, "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
            headers["X-Seed"] = str(self.order.seed)
            if warnings := " ".join(self.trace.warnings)[:_LONGEST_WARNINGS]:
                headers["X-Warnings"] = quote(warnings, " :,", errors="replace").strip()
            yield {"type": "http.response.start", "status": 200, "headers": Headers(headers).raw}
        yield {"type": "http.response.body", "body": body, "more_body": not last}


def _event(kind: str, **content: Any) -> bytes:
    return f"data: {json.dumps({'type': kind, **content})}\n\n".encode()


def _delta(piece: bytes) -> bytes:
    return _event("speech.audio.delta", audio=base64.b64encode(piece).decode())


def _refusal(error: Exception) -> Refusal:
    if isinstance(error, BusyError | gr.Error):  # the second is ZeroGPU's, when it has no GPU to give
        return Refusal(429, getattr(error, "message", str(error)), code="rate_limit_exceeded")
    if isinstance(error, DllmTtsError):
        return Refusal(400, str(error), {TextError: "input", ModelError: "model"}.get(type(error)))
    logging.getLogger(__name__).error("A request for speech failed.", exc_info=error)
    return Refusal(500, "The studio failed; its log has the cause.")
