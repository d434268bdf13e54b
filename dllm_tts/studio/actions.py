"""What the page's buttons do. Everything that a request needs arrives with it, so visitors share nothing."""

import html
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import gradio as gr

from dllm_tts import TTS, DllmTtsError, Event, Speech, Voice
from dllm_tts.errors import AudioError, TextError
from dllm_tts.studio.feed import message, messages
from dllm_tts.voices import examples

MOST_CHARACTERS = 5000


@contextmanager
def plainly() -> Iterator[None]:
    """Shows a mistake as its one sentence. Gradio draws the message as HTML, so it is escaped."""
    try:
        yield
    except DllmTtsError as error:
        raise gr.Error(html.escape(str(error), quote=False), title="Not spoken", print_exception=False) from None


class Actions:
    def __init__(self, tts: TTS, result: gr.Audio) -> None:
        self.tts, self.result = tts, result
        # Gradio names an upload by a hash of its content, so a hit is always the caller's own clip.
        self.voice = lru_cache(16)(tts.voice)
        self.latest: WeakValueDictionary[str | None, uuid.UUID] = WeakValueDictionary()  # each tab's newest run

    def speak(
        self,
        request: gr.Request,
        text: str | None,
        example: str | None,
        clip: str | None,
        transcript: str | None,
        seed: str | None,
        steps: int,
        block_size: int,
        threshold: float,
        temperature: float,
        order: str,
        follow_text: bool,
        speed: float,
    ) -> Iterator[tuple[Any, Any, Any]]:
        """Yields values for the live view, the result's player and its download button."""
        self.latest[request.session_hash] = ticket = uuid.uuid4()
        run = ticket.hex
        with plainly():
            if len(text := text or "") > MOST_CHARACTERS:
                raise TextError(f"The text has {len(text):,} characters; the page takes {MOST_CHARACTERS:,} at a time.")
            voice = self._voice(example, clip, transcript)
            settings = {"steps": steps, "block_size": block_size, "threshold": threshold, "temperature": temperature}
            stream = self.tts.stream(
                text, voice, seed=_seed(seed), order=order, follow_text=follow_text, speed=speed, **settings
            )
        seen: list[Event] = []

        def recorded() -> Iterator[Event]:
            for event in stream:
                seen.append(event)
                yield event

        for update in messages(run, recorded(), self.tts.codec.label):
            yield update, gr.skip(), gr.skip()
            if self.latest.get(request.session_hash) != ticket:
                return
        speech = Speech.collect(seen)
        with tempfile.TemporaryDirectory() as folder:
            speech.save(path := Path(folder) / f"speech-{speech.seed}.wav")
            saved = self.result.move_resource_to_block_cache(path)
        window = f"Cloned from {voice.start_s:.1f}–{voice.start_s + voice.duration_s:.1f} s of the recording."
        yield (
            message(run, done=True, notes=[window, *speech.trace.warnings]),
            saved,
            gr.update(value=saved, interactive=True),
        )

    def _voice(self, example: str | None, clip: str | None, transcript: str | None) -> Voice:
        if example:  # its name decides, because its clip may still be on its way to the page
            clip, transcript = str(examples()[example].path), examples()[example].transcript
        if not clip:
            raise AudioError("There is no voice yet: pick an example, upload a clip or record one.")
        if not Path(clip).is_file():
            raise AudioError("The recording has been deleted from the server; add it again.")
        return self.voice(clip, transcript or None)


def _seed(typed: str | None) -> Any:
    """A number if it is one, and otherwise the text itself, for the engine to refuse by name."""
    typed = str("" if typed is None else typed).strip()[:40]
    return int(typed) if typed.isdecimal() else typed or None


def pick_example(name: str | None) -> tuple[Any, Any]:
    if name is None:
        return gr.skip(), gr.skip()
    return str(examples()[name].path), examples()[name].transcript
