"""The tab that edits a recording by its words."""

import json
from collections.abc import Iterator
from typing import Any

import gradio as gr

from dllm_tts.studio.feed import message
from dllm_tts.studio.replies import QUIETLY, plainly, served, static, uploaded
from dllm_tts.studio.runs import Run, Runs
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speaker import Speaker
from dllm_tts.voices import examples

EXAMPLE, EXAMPLE_CHANGE = "alder", ("rubble", "bricks")
_NO_RECORDING = "There is no recording yet: upload one or record one."


class EditTab:
    """Its work is imported when it is first asked for, so that the page starts no later."""

    def __init__(self, shelf: Shelf, speaker: Speaker) -> None:
        self.shelf, self.speaker = shelf, speaker
        example = examples()[EXAMPLE]
        self.clip = gr.Audio(
            str(example.path),
            sources=["upload", "microphone"],
            type="filepath",
            label="A recording in English",
            editable=False,
            buttons=[],
            elem_id="edit-clip",
            elem_classes="clip",
        )
        boxes: dict[str, Any] = {"lines": 3, "max_lines": 10, "interactive": True}
        self.transcript = gr.Textbox(
            example.transcript,
            label="What it says",
            placeholder="Type it, or leave it to Whisper.",
            elem_id="edit-transcript",
            **boxes,
        )
        self.text = gr.Textbox(
            example.transcript.replace(*EXAMPLE_CHANGE),
            label="What it should say",
            info="Only the words that you replace, insert or delete are changed.",
            elem_id="edit-text",
            **boxes,
        )
        # Words that the person did not type, which go with their recording.
        self.heard = gr.Textbox(json.dumps({"words": example.transcript}), visible=False)
        self.uploads = gr.Number(0, precision=0, visible=False)  # so that a late transcript cannot go to a later one
        gr.HTML(js_on_load=static("edit.js"), elem_id="edit-script")
        with gr.Row(elem_classes="bar"):
            self.edit = gr.Button("Edit the recording", variant="primary", scale=3, min_width=120)
            self.stop = gr.Button("Stop", scale=1, min_width=80)

    def add_result(self) -> None:
        with gr.Column(elem_id="edit-result"):
            self.before, self.after = (
                gr.Audio(label=label, interactive=False, editable=False, buttons=[], elem_id=f"edit-{label.lower()}")
                for label in ("Before", "After")
            )
            self.download = gr.DownloadButton(
                "Download the edited WAV", interactive=False, size="md", elem_id="edit-download"
            )

    def connect(self, model: gr.Radio, seed: gr.Textbox, controls: list[Any], view: gr.HTML, runs: Runs) -> None:
        """`controls` are the pronunciations and then the settings."""
        clip, heard, texts = self.clip, self.heard, [self.transcript, self.text]
        forget, fill = (f"(...values) => window.dllmEdit.{name}(...values)" for name in ("forget", "fill"))
        changes = [clip.upload, clip.stop_recording, clip.clear]
        gr.on(changes, None, [heard, self.uploads, *texts], [self.uploads, *texts], js=forget)
        listening = [self.uploads, clip, self.transcript, model]
        self.uploads.change(self._hear, listening, heard, trigger_mode="multiple", **QUIETLY)
        heard.change(None, [heard, self.uploads, *texts], texts, js=fill)
        inputs = [self.uploads, clip, *texts, heard, model, seed, *controls]
        outputs = [view, heard, self.before, self.after, self.download]
        runs.on(self.edit.click, self._edit, inputs, outputs, failure="Nothing was edited.")
        runs.stop_on(self.stop.click)

    def _hear(
        self, request: gr.Request, upload: int, clip: str | None, transcript: str | None, model: str
    ) -> Iterator[Any]:
        run = Run(request, upload, "hearing")
        if not clip or (transcript or "").strip():
            yield gr.skip()
            return
        from dllm_tts.studio.edit_work import Work, admitted

        with plainly("No transcript"), admitted():
            work = Work(self.shelf.get(model), self.speaker, run, uploaded(clip, _NO_RECORDING))
            gr.Info("Whisper is writing it down, unless you type it first.", title="Transcript", duration=5)
            for _ in work.hear():
                yield gr.skip()  # Gradio can end the work here, if the visitor has left
        yield gr.skip() if run.over else _heard(upload, work.transcript)

    def _edit(
        self,
        request: gr.Request,
        number: int,
        upload: int,
        clip: str | None,
        transcript: str | None,
        text: str | None,
        heard: str,
        model: str,
        seed: str | None,
        listed: str | None,
        *values: Any,
    ) -> Iterator[tuple[Any, ...]]:
        """Yields values for the live view, the words that were heard, the two players and the download button."""
        from dllm_tts.studio.edit_work import Work, admitted, chosen, excerpts

        run, rest = Run(request, number), [gr.skip()] * 4
        with plainly("Not edited"), admitted():
            tts = self.shelf.get(model)
            chosen_seed, settings = chosen(tts, seed, values)
            work = Work(tts, self.speaker, run, uploaded(clip, _NO_RECORDING), (transcript or "").strip())
            trusted = bool(work.transcript) and not _is_whispers(work.transcript, upload, heard)
            if not work.transcript:
                for _ in work.hear():
                    yield gr.skip(), *rest
                if run.over:
                    return
                yield gr.skip(), _heard(upload, work.transcript, number), *rest[1:]
                text = text or work.transcript
            for update in work.edit(text or "", listed or "", trusted, chosen_seed, settings):
                yield update, *rest
            if (edit := work.result) is None:
                return
            pairs = zip((self.before, self.after), excerpts(edit), strict=True)
            played = [gr.update(label=label, value=served(player, "part.wav", save)) for player, (label, save) in pairs]
            saved = served(self.after, f"edited-{edit.seed}.wav", edit.save)
        done = message(number, done=True, summary=" ".join(edit.report), notes=[])
        yield done, gr.skip(), *played, gr.update(value=saved, interactive=True)


def _is_whispers(transcript: str, upload: int, heard: str) -> bool:
    latest = json.loads(heard)
    return (latest.get("upload"), latest["words"]) == (upload, transcript)


def _heard(upload: int, words: str, run: int = 0) -> str:
    """The run makes it differ from the last, since the page acts only on a change."""
    return json.dumps({"upload": upload, "words": words, "run": run})
