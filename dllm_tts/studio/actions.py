"""What the page's buttons do. Everything that a request needs arrives with it, so visitors share nothing."""

import html
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import gradio as gr

from dllm_tts import DllmTtsError, Event, Speech, Voice
from dllm_tts.errors import AudioError, TextError
from dllm_tts.pipeline import choose_seed
from dllm_tts.studio.controls import about, chosen_settings
from dllm_tts.studio.feed import message, messages
from dllm_tts.studio.replies import plainly
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speaker import Order, Speaker
from dllm_tts.voices import examples, open_voice

MOST_CHARACTERS = 5000


class Actions:
    def __init__(self, shelf: Shelf, result: gr.Audio) -> None:
        self.shelf, self.result, self.speaker = shelf, result, Speaker(shelf)
        # Gradio names an upload by a hash of its content, so a hit is always the caller's own clip.
        self.voice = lru_cache(16)(open_voice)
        self.latest: WeakValueDictionary[str | None, uuid.UUID] = WeakValueDictionary()  # each tab's newest run

    def choose(self, model: str, progress: gr.Progress = gr.Progress()) -> str:  # noqa: B008
        """Loads a model, and returns what to say about it."""
        try:
            progress(0, f"Loading {model}")
            self.shelf.get(model, lambda file, done, size: progress(done / (size or 1), f"Downloading {file}"))
        except DllmTtsError as error:
            return f'<p role="alert"><strong>{html.escape(str(error))}</strong></p>'
        return about(self.shelf.specs[model])

    def speak(
        self,
        request: gr.Request,
        model: str,
        text: str | None,
        example: str | None,
        clip: str | None,
        transcript: str | None,
        seed: str | None,
        *values: Any,
    ) -> Iterator[tuple[Any, ...]]:
        """Yields values for the live view, the result's player, its download button, the transcript and its drawer."""
        self.latest[request.session_hash] = ticket = uuid.uuid4()
        run, rest = ticket.hex, [gr.skip()] * 4
        with plainly():
            if len(text := text or "") > MOST_CHARACTERS:
                raise TextError(f"The text has {len(text):,} characters; the page takes {MOST_CHARACTERS:,} at a time.")
            tts = self.shelf.get(model)
            settings = chosen_settings(tts.spec, values)
            tts.spec.settings(model, **settings)  # a mistake should cost no GPU time
            voice = None if settings.get("design") else self._voice(example, clip, transcript)
            heard, stream = self.speaker.start(tts, Order(model, text, voice, choose_seed(_seed(seed)), settings))
            if heard:
                yield message(run, heard=True), *rest[:2], heard, gr.update(open=True)
            seen: list[Event] = []
            with closing(stream):
                for update in messages(run, _recorded(stream, seen), tts.family.label):
                    yield update, *rest
                    if self.latest.get(request.session_hash) != ticket:
                        return
        speech = Speech.collect(seen)
        with tempfile.TemporaryDirectory() as folder:
            speech.save(path := Path(folder) / f"speech-{speech.seed}.wav")
            saved = self.result.move_resource_to_block_cache(path)
        notes = [_source(voice, heard), *speech.trace.warnings]
        yield message(run, done=True, notes=notes), saved, gr.update(value=saved, interactive=True), *rest[:2]

    def _voice(self, example: str | None, clip: str | None, transcript: str | None) -> Voice:
        if example:  # its name decides, because its clip may still be on its way to the page
            clip, transcript = str(examples()[example].path), examples()[example].transcript
        if not clip:
            raise AudioError("There is no voice yet: pick an example, upload a clip or record one.")
        if not Path(clip).is_file():
            raise AudioError("The recording has been deleted from the server; add it again.")
        return self.voice(clip, transcript or None)


def _recorded(stream: Iterator[Event], seen: list[Event]) -> Iterator[Event]:
    for event in stream:
        seen.append(event)
        yield event


def _source(voice: Voice | None, heard: str) -> str:
    if voice is None:
        return "The voice was designed, and the recording was not used."
    window = f"Cloned from {voice.start_s:.1f}–{voice.start_s + voice.duration_s:.1f} s of the recording."
    return f"{window} Whisper filled in the transcript; correct it if it is wrong." if heard else window


def _seed(typed: str | None) -> Any:
    """A number if it is one, and otherwise the text itself, for the engine to refuse by name."""
    typed = str("" if typed is None else typed).strip()[:40]
    return int(typed) if typed.isdecimal() else typed or None


def pick_example(name: str | None) -> tuple[Any, Any]:
    if name is None:
        return gr.skip(), gr.skip()
    return str(examples()[name].path), examples()[name].transcript
