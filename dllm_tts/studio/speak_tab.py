"""The first tab: one voice, one text and one button."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from typing import Any

import gradio as gr

from dllm_tts import Event, Speech, Voice
from dllm_tts.errors import TextError
from dllm_tts.pipeline import choose_seed
from dllm_tts.studio.admission import ADMISSION
from dllm_tts.studio.controls import Controls, chosen_settings, typed_seed
from dllm_tts.studio.feed import message, messages
from dllm_tts.studio.replies import QUIETLY, plainly, served, uploaded
from dllm_tts.studio.runs import Run, Runs
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speaker import Order, Speaker
from dllm_tts.studio.visitors import Visitors
from dllm_tts.studio.voices_tab import clip_field, voice_choices, voice_file
from dllm_tts.text import pronunciations
from dllm_tts.voices import example_voice, examples, open_voice

MOST_CHARACTERS = 5000
OPENING_TEXT = "Every word you hear begins as a row of masks. Watch them clear, one block at a time, while I speak."


class SpeakTab:
    def __init__(self, shelf: Shelf, speaker: Speaker, visitors: Visitors, controls: Controls) -> None:
        self.shelf, self.speaker, self.visitors = shelf, speaker, visitors
        # Gradio names an upload by a hash of its content, so a hit is always the caller's own clip.
        self.open_clip = lru_cache(16)(open_voice)
        name, first = next(iter(examples().items()))
        self.picker = gr.Radio(voice_choices(None), value=name, label="Voice", elem_id="voices")
        self.clip, self.window = clip_field("Or upload or record a voice", "clip", str(first.path))
        with gr.Accordion("Transcript (optional)", open=False, elem_id="drawer") as self.drawer:
            self.transcript = gr.Textbox(first.transcript, label="What the recording says", lines=2)
        self.text = gr.Textbox(
            OPENING_TEXT, label="Text", info=controls.spec.hint, lines=3, max_lines=10, elem_id="text"
        )
        with gr.Row(elem_id="actions"):
            self.speak = gr.Button("Speak", variant="primary", scale=3, min_width=120)
            self.stop = gr.Button("Stop", scale=1, min_width=80)

    def add_result(self) -> None:
        self.result = gr.Audio(label="Result", interactive=False, editable=False, buttons=[], elem_id="result")
        self.download = gr.DownloadButton("Download WAV", interactive=False, size="md", elem_id="download")

    def connect(self, token: gr.Textbox, settings: list[Any], view: gr.HTML, runs: Runs) -> None:
        """`settings` are the model, the seed, the pronunciations and the controls."""
        picker, clip, transcript = self.picker, self.clip, self.transcript
        picked = picker.input(
            self._pick, [token, picker], [clip, transcript, self.window], trigger_mode="always_last", **QUIETLY
        )
        picked.then(None, js="() => { window.dllmStudio.noteHeard() }")
        # A transcript that came with the last voice, or from Whisper, goes with it; one that the person typed stays.
        known = json.dumps([example.transcript for example in examples().values()])
        own_voice = f"(words) => [null, window.dllmStudio.forgetHeard() || {known}.includes(words) ? '' : words]"
        gr.on([clip.upload, clip.stop_recording, clip.clear], None, transcript, [picker, transcript], js=own_voice)
        inputs = [token, self.text, picker, clip, transcript, *settings]
        outputs = [view, self.result, self.download, transcript, self.drawer]
        runs.on(self.speak.click, self._speak, inputs, outputs)
        self.result.play(None, js="() => { window.dllmStudio.hush() }")

    def listing(self, token: str, picked: str | None) -> Any:
        choices = voice_choices(self.visitors.get(token).library)
        gone = picked is not None and all(picked != name for _, name in choices)
        return gr.update(choices=choices, **{"value": None} if gone else {})

    def _pick(self, token: str, name: str | None) -> Any:
        if name is None:
            return gr.skip()
        with plainly("No voice"):
            voice = self.visitors.get(token).library.find(name)
        clip = str(examples()[name].path) if name in examples() else voice_file(self.clip, voice)
        return clip, voice.transcript or "", gr.update(value=None, visible=False)

    def _speak(
        self,
        request: gr.Request,
        number: int,
        token: str,
        text: str | None,
        name: str | None,
        clip: str | None,
        transcript: str | None,
        model: str,
        seed: str | None,
        listed: str | None,
        *values: Any,
    ) -> Iterator[tuple[Any, ...]]:
        """Yields values for the live view, the result's player, its download button, the transcript and its drawer."""
        run, rest = Run(request, number), [gr.skip()] * 4
        with plainly(), ADMISSION.slot():
            if len(text := text or "") > MOST_CHARACTERS:
                raise TextError(f"The text has {len(text):,} characters; for over {MOST_CHARACTERS:,}, use Script.")
            tts, entries = self.shelf.get(model), pronunciations.parse(listed or "")
            settings = chosen_settings(tts.spec, values)
            voice = None if settings.get("design") else self._voice(token, name, clip, transcript)
            order = Order(model, text, voice, choose_seed(typed_seed(seed)), settings, entries)
            (heard, stream), seen = self.speaker.start(tts, order), list[Event]()
            with closing(stream):
                if heard:
                    yield message(number, heard=True), *rest[:2], heard, gr.update(open=True)
                for update in messages(number, run.recorded(stream, seen)):
                    yield update, *rest
        if run.over:
            return
        speech = Speech.collect(seen)
        self.visitors.get(token).runs.spoke(speech, order)
        saved = served(self.result, f"speech-{speech.seed}.wav", speech.save)
        notes = [_source(voice, heard), *speech.trace.warnings]
        yield message(number, done=True, notes=notes), saved, gr.update(value=saved, interactive=True), *rest[:2]

    def _voice(self, token: str, name: str | None, clip: str | None, transcript: str | None) -> Voice:
        if name in examples():  # its name decides, because its clip may still be on its way to the page
            return example_voice(name)
        if name:
            voice = self.visitors.get(token).library.find(name)
            return replace(voice, transcript=transcript) if transcript and not voice.transcript else voice
        path = uploaded(clip, "There is no voice yet: pick an example, upload a clip or record one.")
        return self.open_clip(path, transcript or None)


def _source(voice: Voice | None, heard: str) -> str:
    if voice is None:
        return "The voice was designed, and the recording was not used."
    window = f"Cloned from {voice.start_s:.1f}–{voice.start_s + voice.duration_s:.1f} s of the recording."
    return f"{window} Whisper filled in the transcript; correct it if it is wrong." if heard else window
