"""Checks every request before Gradio or the speech route sees it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from anyio import to_thread
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dllm_tts.errors import BusyError
from dllm_tts.studio.access import Access, is_loopback
from dllm_tts.studio.housekeeping import HOUSEKEEPER
from dllm_tts.studio.refusals import Refusal

LARGEST_UPLOAD_BYTES = 400 * 2**20
LARGEST_CALL_BYTES = 16 * 2**20  # to Gradio, whose calls hold whole scripts
LARGEST_SPEECH_BYTES = 2**20
_WRAPPING_BYTES = 2**16  # of a form, around its file
_GRADIO = "/gradio_api/"
# Gradio's other routes copy a session's values to a link, relay other sites, run ffmpeg or serve its developers.
_NEEDED = re.compile(
    r"(info|openapi\.json|queue|call|run|api|cancel|reset|heartbeat|stream|upload|upload_progress|component_server"
    r"|custom_component|startup-events|theme\.css|login_check|user|app_id)(/|$)|file=(?!https?:)",
    re.IGNORECASE,
)
_PROXIED = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            if not self.access.shared:
                self._check_local(scope, path)
                send = _unframed(send)
            self._check_route(path, Headers(scope=scope))
            receive = await _checked_body(scope, receive, path)
        except Refusal as refusal:
            return await refusal.response()(scope, receive, send)
        except ClientDisconnect:
            return None
        if path.startswith(f"{_GRADIO}heartbeat/"):
            with HOUSEKEEPER.visiting(path.rpartition("/")[2]):
                return await self.app(scope, receive, send)
        await self.app(scope, receive, send)
        if path.startswith(f"{_GRADIO}file=") and scope["method"] == "GET":
            HOUSEKEEPER.delivered(path.partition("=")[2])
        return None

    def _check_local(self, scope: Scope, path: str) -> None:
        """Any site that the owner visits can send requests to loopback, or make its own name resolve to it."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not is_loopback(_host_name(host)) or any(name in headers for name in _PROXIED):
            raise Refusal(403, "This studio serves its own machine alone; behind a proxy, set DLLM_TTS_SHARED=1.")
        own = (None, f"http://{host}", f"https://{host}")
        foreign = headers.get("origin") not in own or headers.get("sec-fetch-site") in ("cross-site", "same-site")
        followed_link = scope["method"] == "GET" and path == "/" and headers.get("sec-fetch-mode") == "navigate"
        if foreign and not followed_link and not (self.access.key and path.startswith("/v1/")):
            raise Refusal(403, "Other web sites cannot use this studio; behind a proxy, set DLLM_TTS_SHARED=1.")

    def _check_route(self, path: str, headers: Headers) -> None:
        if path.startswith("/v1/"):
            scheme, _, offered = headers.get("authorization", "").partition(" ")
            if not self.access.admits(offered if scheme.lower() == "bearer" else ""):
                raise Refusal(401, "Give this studio's key as “Authorization: Bearer KEY”.", code="invalid_api_key")
        if path.startswith(_GRADIO) and not _NEEDED.match(path.removeprefix(_GRADIO)):
            raise Refusal(404, "This studio has no such route.")


def _host_name(host: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{host}").hostname or ""
    return ""


def _unframed(send: Send) -> Send:
    async def send_unframed(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).append("Content-Security-Policy", "frame-ancestors 'self'")
        await send(message)

    return send_unframed


async def _checked_body(scope: Scope, receive: Receive, path: str) -> Receive:
    """Refuses a body that is too large, before reading it if it states its size. Returns a way to read it."""
    request = Request(scope, receive)
    if request.method in ("GET", "HEAD"):
        return receive
    stated = int(request.headers.get("content-length", -1))
    if path.rstrip("/") == f"{_GRADIO}upload":
        await _check_upload(request, stated)
        return receive
    most = LARGEST_SPEECH_BYTES if path.startswith("/v1/") else LARGEST_CALL_BYTES
    body, pieces = bytearray(), request.stream()
    while max(stated, len(body)) <= most and (piece := await anext(pieces, None)):
        body += piece
    if max(stated, len(body)) > most:
        raise Refusal(413, f"The request is larger than {most // 2**20} MB.")
    if path.startswith(_GRADIO) and any(file.lower().startswith(("http:", "https:")) for file in _files_named(body)):
        raise Refusal(400, "This studio does not fetch addresses; upload the file.")
    unread = [{"type": "http.request", "body": bytes(body)}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


async def _check_upload(request: Request, stated: int) -> None:
    if stated < 0 or "transfer-encoding" in request.headers:
        raise Refusal(411, "An upload must state its length.")
    if stated > LARGEST_UPLOAD_BYTES + _WRAPPING_BYTES:
        raise Refusal(413, f"The upload is larger than {LARGEST_UPLOAD_BYTES // 2**20} MB.")
    if not await request.app.is_authenticated(request):  # or a stranger could have files deleted to make room
        raise Refusal(401, "Log in with this studio's key first.")
    try:
        await to_thread.run_sync(HOUSEKEEPER.make_room, stated)
    except BusyError as error:
        raise Refusal(429, str(error)) from error


def _files_named(body: bytearray) -> Iterator[str]:
    """The files in a call to Gradio, which would download an address of any size."""
    objects: list[dict[str, Any]] = []
    with suppress(ValueError, RecursionError):  # Gradio refuses what is not JSON
        json.loads(body, object_hook=objects.append)
    return (found["path"] for found in objects if isinstance(found.get("path"), str))
