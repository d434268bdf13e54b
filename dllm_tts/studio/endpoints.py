"""Gradio's own API, with names and arguments that stay put however the page changes."""

import time
import uuid
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import get_upload_folder

from dllm_tts import Audio, Speech, Started, Voice
from dllm_tts.diffusion.settings import check
from dllm_tts.errors import AudioError, ModelError, TextError
from dllm_tts.pipeline import choose_seed
from dllm_tts.studio.access import Access
from dllm_tts.studio.admission import ADMISSION
from dllm_tts.studio.housekeeping import HOUSEKEEPER
from dllm_tts.studio.replies import plainly
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speaker import Order, Speaker
from dllm_tts.studio.speech_api import MOST_CHARACTERS, find_model, find_voice, list_models, list_voices
from dllm_tts.voices import examples, open_voice

_LISTEN_EVERY_S = 0.1  # Gradio can stop a function only where it yields


def add(shelf: Shelf, access: Access) -> None:
    """Call this inside the page's Blocks. It draws nothing."""
    speaker, library = Speaker(shelf), access.api_library()

    def speak(
        request: gr.Request,
        text: str,
        voice: str | None = None,
        clip: str | None = None,
        transcript: str | None = None,
        model: str | None = None,
        seed: float | None = None,
        speed: float | None = None,
    ) -> Iterator[Any]:
        """Says a text in a voice. Clone a voice only with the speaker's consent.

        Parameters:
            text: What to say, in at most 4,096 characters.
            voice: A name from /voices. The default is the first.
            clip: A recording or a .voice file to clone, in place of a name.
            transcript: What the clip says. It is optional.
            model: A name from /models.
            seed: The same seed gives the same speech. The default is random.
            speed: From 0.25 to 4.
        Returns:
            A WAV file, with the seed in its name.
        """
        HOUSEKEEPER.called(request.session_hash)
        with plainly(), ADMISSION.slot():
            if len(text := text or "") > MOST_CHARACTERS:
                raise TextError(f"The text has {len(text):,} characters; the most is {MOST_CHARACTERS:,}.")
            if (name := find_model(shelf, model or shelf.first)) is None:
                raise ModelError(f"This studio has no model of that name; it has {', '.join(shelf.specs)}.")
            if voice and clip:
                raise AudioError("Give either a voice's name or a clip.")
            chosen = _uploaded(clip, transcript) if clip else find_voice(library, voice or next(iter(examples())))
            settings = {} if speed in (None, 1) else {"speed": check("speed", speed)}
            result = yield from _spoken(shelf, speaker, Order(name, text, chosen, choose_seed(seed), settings))
        yield result

    def voices(request: gr.Request) -> list[dict[str, str]]:
        """Lists the voices that /speak knows by name."""
        HOUSEKEEPER.called(request.session_hash)
        return list_voices(library)

    def models(request: gr.Request) -> list[dict[str, Any]]:
        """Lists the models."""
        HOUSEKEEPER.called(request.session_hash)
        return list_models(shelf)

    inputs = [
        gr.Textbox(None, label="text", visible=False),
        gr.Textbox(None, label="voice", visible=False),
        gr.Audio(label="clip", type="filepath", visible=False),
        gr.Textbox(None, label="transcript", visible=False),
        gr.Textbox(None, label="model", visible=False),
        gr.Number(None, label="seed", visible=False),
        gr.Number(1, label="speed", visible=False),
    ]
    never = gr.Button(visible=False).click
    never(speak, inputs, gr.File(label="speech", visible=False), api_name="speak", concurrency_limit=None)
    never(voices, None, gr.JSON(label="voices", visible=False), api_name="voices")
    never(models, None, gr.JSON(label="models", visible=False), api_name="models")


def _uploaded(clip: str, transcript: str | None) -> Voice:
    if not Path(clip).is_file():  # or its name would be looked up among the owner's voices
        raise AudioError("The clip has been deleted from the server; upload it again.")
    try:
        return open_voice(clip, transcript)
    finally:
        HOUSEKEEPER.spend(clip)


def _spoken(shelf: Shelf, speaker: Speaker, order: Order) -> Generator[Any, None, str]:
    _, stream = speaker.start(shelf.get(order.model), order)
    kept, listened_at = [], time.perf_counter()
    with closing(stream):
        for event in stream:
            if isinstance(event, Started | Audio):
                kept.append(event)
            if time.perf_counter() - listened_at > _LISTEN_EVERY_S:
                yield gr.skip()
                listened_at = time.perf_counter()
    (folder := Path(get_upload_folder(), uuid.uuid4().hex)).mkdir(parents=True)
    Speech.collect(kept).save(path := folder / f"speech-{order.seed}.wav")
    HOUSEKEEPER.await_delivery(str(path))
    return str(path)
