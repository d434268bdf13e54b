"""The script tab: its text, its table, and the files that go in and out."""

from pathlib import Path
from typing import Any

import gradio as gr

from dllm_tts import Project
from dllm_tts.projects import archive
from dllm_tts.studio.controls import Controls
from dllm_tts.studio.replies import QUIETLY, Downloads, plainly, served, static
from dllm_tts.studio.runs import Runs
from dllm_tts.studio.script_actions import ScriptActions
from dllm_tts.text import pronunciations
from dllm_tts.text.files import read_text

_SAMPLE = "Anna: Did you hear the news?\nBen: I did. [pause 1s] I can hardly believe it."
_HELP = "Name a speaker as “Anna:”, time a pause as [pause 1.5s], and leave a blank line between paragraphs."
_FORMATS = {"WAV": ".wav", "FLAC": ".flac", "MP3": ".mp3", "Opus": ".opus", "SRT": ".srt", "VTT": ".vtt"}
# Changes are made one at a time and in order, so that Speak comes after the edit that its click ended.
_IN_TURN: dict[str, Any] = QUIETLY | {"concurrency_limit": 1, "concurrency_id": "script", "trigger_mode": "multiple"}
_UNFINISHED = "Not all was spoken."
_SURE = "window.dllmLines.mayReplace()"


class ScriptTab:
    def __init__(self, actions: ScriptActions, token: gr.Textbox, downloads: Downloads) -> None:
        self.actions, self.visitors, self.token, self.downloads = actions, actions.visitors, token, downloads
        self.text = gr.Textbox(
            label="Script", info=_HELP, placeholder=_SAMPLE, lines=9, max_lines=14, elem_id="script", interactive=False
        )
        with gr.Row(elem_classes="bar"):
            self.upload = gr.UploadButton("Upload text", size="md", min_width=100)
            self.open = gr.UploadButton("Open project", file_types=[archive.SUFFIX], size="md", min_width=100)
            self.new = gr.Button("New project", size="md", min_width=100)
        with gr.Row(elem_classes="bar"):
            self.speak = gr.Button("Read the script", variant="primary", scale=3, min_width=120)
            self.stop = gr.Button("Stop", scale=1, min_width=80)

    def add_table(self) -> None:
        self.table = gr.HTML("", html_template=static("lines.html"), js_on_load=static("lines.js"), elem_id="lines")
        with gr.Row(elem_classes="bar"):
            self.format = gr.Dropdown(list(_FORMATS), label="Export as", filterable=False, min_width=110)
            self.loudness = gr.Number(-16, label="Loudness, LUFS", min_width=110)
            self.export = gr.Button("Export", variant="primary", min_width=100)
            self.save = gr.Button("Save project", min_width=140)

    def connect(
        self, model: gr.Radio, seed: gr.Textbox, listed: gr.Textbox, controls: Controls, view: gr.HTML, runs: Runs
    ) -> None:
        self.controls, actions, who = controls, self.actions, [self.token, model]
        self.filled = [self.table, self.text, listed, model, *controls.shown]

        def synced(*triggers: Any) -> Any:
            typed = "(token, model, text, listed) => [token, model, window.dllmLines.typed(text), listed]"
            event = gr.on(triggers, actions.sync, [*who, self.text, listed], self.table, js=typed, **_IN_TURN)
            event.failure(None, js="() => { window.dllmLines.retry() }")
            return event

        # The boxes stay shut until they hold what was kept, which would replace anything typed before it came.
        restored = self.token.change(self.restore, who, self.filled, **_IN_TURN)
        for end in (restored.success, restored.failure):
            end(None, outputs=[self.text, listed], js="() => Array(2).fill({ __type__: 'update', interactive: true })")
        synced(self.text.blur, listed.blur)
        edit = self.table.input(actions.act, who, [self.table, self.text], **_IN_TURN)
        self.speak.click(None, js="() => { window.dllmStudio.begin(false) }")
        shown = [view, self.table]
        ready = synced(self.speak.click)
        ready.failure(None, js=f"() => {{ window.dllmStudio.fail({_UNFINISHED!r}) }}")
        whole = runs.on(ready.success, actions.speak, [*who, seed, *controls.inputs], shown, _UNFINISHED, begun=True)
        runs.on(self.table.click, actions.redo, [*who, *controls.inputs], shown, _UNFINISHED, begun=True)
        for trigger in (edit.failure, whole.failure):
            trigger(self.refresh, who, self.table, **_IN_TURN)

        sure = f"(token, model, file) => [token, model, ({_SURE}) ? file : null]"
        self.upload.upload(self._upload, [*who, self.upload], [self.table, self.text], **_IN_TURN)
        self.open.upload(self._open, [*who, self.open], self.filled, js=sure, **_IN_TURN)
        agreed = gr.Checkbox(visible=False)
        self.new.click(
            self._new, [*who, agreed], self.filled, js=f"(token, model) => [token, model, {_SURE}]", **_IN_TURN
        )
        self.downloads.on(synced(self.export.click).success, self._export, [self.token, self.format, self.loudness])
        self.downloads.on(synced(self.save.click).success, self._save, [self.token])

    def refresh(self, token: str, model: str) -> str:
        with plainly("Not loaded"):
            return self.actions.table(self.visitors.get(token), model)

    def restore(self, token: str, model: str) -> list[Any]:
        """Values for `filled`. The page takes on the project's model and settings, so that its takes fit."""
        project = self.visitors.get(token).project
        known = project.model in self.controls.specs and bool(project.lines)
        chosen = [project.model, *self.controls.look(project.model, project.settings)] if known else []
        own = [self.refresh(token, model), project.script, pronunciations.write(project.pronunciations)]
        return own + (chosen or [gr.skip()] * (len(self.filled) - len(own)))

    def _upload(self, token: str, model: str, path: str) -> tuple[str, str]:
        with plainly("Not read"):
            text = read_text(Path(path), self.actions.most_characters, f"“{Path(path).name}”")
            self.visitors.get(token).rewrite(text)
            return self.refresh(token, model), text

    def _open(self, token: str, model: str, path: str | None) -> Any:
        if path is None:
            return gr.skip()
        with plainly("Not opened"):
            self.visitors.check_room()
            self.actions.check_length((project := Project.load(path, resumable=False)).script)
            self.visitors.get(token).replace(project)
            return self.restore(token, model)

    def _new(self, token: str, model: str, agreed: bool) -> Any:
        if not agreed:
            return gr.skip()
        with plainly("Not cleared"):
            self.visitors.get(token).replace(Project(resumable=False))
            return self.restore(token, model)

    def _export(self, token: str, kind: str, loudness: float | None) -> str | None:
        with plainly("Not exported"), (visitor := self.visitors.get(token)).turn:
            project, name = visitor.project, f"script{_FORMATS[kind]}"
            if kind in ("SRT", "VTT"):
                return served(self.downloads.file, name, project.export_subtitles)
            return served(self.downloads.file, name, lambda path: project.export(path, loudness))

    def _save(self, token: str) -> str | None:
        with plainly("Not saved"), (visitor := self.visitors.get(token)).turn:
            return served(
                self.downloads.file, f"script{archive.SUFFIX}", lambda path: archive.write(visitor.project, path)
            )
