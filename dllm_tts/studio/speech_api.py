"""OpenAI's speech API: what it takes. `Guard` has checked the key and the body's size."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anyio import to_thread
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dllm_tts import DllmTtsError, Library, Voice
from dllm_tts.audio.encoding import MEDIA_TYPES
from dllm_tts.diffusion.settings import check
from dllm_tts.pipeline import choose_seed
from dllm_tts.studio.access import Access
from dllm_tts.studio.refusals import Refusal
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speaker import Order, Speaker
from dllm_tts.studio.speech_response import Delivery, SpeechResponse
from dllm_tts.text.names import name_key
from dllm_tts.voices import examples

MOST_CHARACTERS = 4096
OPENAI_VOICES = {
    "alloy": "willow", "coral": "willow", "marin": "willow", "nova": "hazel", "sage": "hazel", "shimmer": "maple",
    "ash": "alder", "echo": "alder", "ballad": "spruce", "fable": "spruce", "verse": "spruce", "onyx": "cedar",
}  # fmt: skip
_OPENAI_MODELS = re.compile(r"(tts-1(-hd)?|gpt-4o(-mini)?-tts)(-[\d-]+)?")
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


def find_model(shelf: Shelf, name: str) -> str | None:
    return name if name in shelf.specs else shelf.first if _OPENAI_MODELS.fullmatch(name) else None


def find_voice(library: Library, name: str) -> Voice:
    return library.find(name if name in library else OPENAI_VOICES.get(name_key(name), name))


def list_voices(library: Library) -> list[dict[str, str]]:
    listed = [{"id": name, "kind": "example", "description": about.description} for name, about in examples().items()]
    return listed + [{"id": name, "kind": "saved", "description": ""} for name in library.names()]


def list_models(shelf: Shelf) -> list[dict[str, Any]]:
    return [
        {"id": name, "default": name == shelf.first, "description": spec.about, "restriction": spec.restriction}
        for name, spec in shelf.specs.items()
    ]


def routes(shelf: Shelf, access: Access) -> list[Route]:
    speaker, library = Speaker(shelf), access.api_library()

    async def speech(request: Request) -> Response:
        try:
            fields = await _fields(request)
            order, delivery = await to_thread.run_sync(_order, shelf, library, fields), _delivery(request, fields)
        except Refusal as refusal:
            return refusal.response()
        return SpeechResponse(shelf, speaker, order, delivery)

    def models(_: Request) -> Response:
        shape = {"object": "model", "created": 0, "owned_by": "dllm-tts"}
        return JSONResponse({"object": "list", "data": [model | shape for model in list_models(shelf)]})

    def voices(_: Request) -> Response:
        return JSONResponse({"object": "list", "data": list_voices(library)})

    def unknown(request: Request) -> Response:
        served = "POST /v1/audio/speech, GET /v1/audio/voices and GET /v1/models"
        return Refusal(404, f"This studio serves {served}.", code="unknown_url").response()

    return [
        Route("/v1/audio/speech", speech, methods=["POST"]),
        Route("/v1/audio/voices", voices),
        Route("/v1/models", models),
        Route("/v1/{rest:path}", unknown, methods=_METHODS),
    ]


async def _fields(request: Request) -> dict[str, Any]:
    # A web page can send the other types to any address without the browser asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refusal(400, "Send JSON, with the header “Content-Type: application/json”.")
    try:
        fields = json.loads(await request.body())
    except (ValueError, RecursionError) as error:
        raise Refusal(400, "The body is not valid JSON.") from error
    if not isinstance(fields, dict):
        raise Refusal(400, "The body must be a JSON object.")
    return {name: value for name, value in fields.items() if value is not None}


def _order(shelf: Shelf, library: Library, fields: dict[str, Any]) -> Order:
    name, text, voice = fields.get("model"), fields.get("input"), fields.get("voice")
    name, text = _text("model", name), _text("input", text)
    voice = _text("voice", voice.get("id") if isinstance(voice, dict) else voice)
    if (model := find_model(shelf, name)) is None:
        message = f"This studio has no model called “{name[:100]}”; it has {', '.join(shelf.specs)}."
        raise Refusal(404, message, "model", "model_not_found")
    with _blaming("speed"):
        speed = check("speed", fields.get("speed", 1))
    with _blaming("seed"):
        seed = choose_seed(fields.get("seed"))
    with _blaming("voice"):
        return Order(model, text, find_voice(library, voice), seed, {} if speed == 1 else {"speed": speed})


def _delivery(request: Request, fields: dict[str, Any]) -> Delivery:
    kind = _choice(fields, "response_format", list(MEDIA_TYPES))
    as_events = _choice(fields, "stream_format", ["audio", "sse"]) == "sse"
    # OpenAI's Python client says whether it will play the stream or keep it. Of other callers, most keep a FLAC, and
    # libsndfile cannot read one whose header lacks the length.
    playing = request.headers.get("x-stainless-raw-response") == "stream"
    keeping = not playing and (request.headers.get("x-stainless-lang") == "python" or kind == "flac")
    if not isinstance(stream := fields.get("stream", not keeping), bool):
        raise Refusal(400, "The field stream must be true or false.", "stream")
    return Delivery(kind, as_events, whole=kind in ("wav", "flac") and not stream and not as_events)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise Refusal(400, f"The field {name} is required, and must be a string.", name)
    if len(value) > MOST_CHARACTERS:
        raise Refusal(400, f"The {name} has {len(value):,} characters; the most is {MOST_CHARACTERS:,}.", name)
    return value


def _choice(fields: dict[str, Any], name: str, choices: list[str]) -> str:
    if (value := fields.get(name, choices[0])) not in choices:
        raise Refusal(400, f"The {name} must be one of {', '.join(choices)}.", name)
    return value


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except DllmTtsError as error:
        raise Refusal(400, str(error)[:500], name) from error
