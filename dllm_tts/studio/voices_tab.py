"""The voice library's tab."""

from typing import Any

import gradio as gr

from dllm_tts import DllmTtsError, Voice
from dllm_tts.audio.writing import write_audio
from dllm_tts.errors import VoiceError
from dllm_tts.library import Library, safe_file_name
from dllm_tts.studio.replies import QUIETLY, Downloads, plainly, served, uploaded
from dllm_tts.studio.visitors import Visitors
from dllm_tts.voices import SUFFIX, examples, open_voice


def voice_choices(library: Library | None) -> list[tuple[str, str]]:
    given = [(f"{name.title()} · {example.description}", name) for name, example in examples().items()]
    return given + [(name, name) for name in (library.names() if library else ())]


def voice_file(player: gr.Audio, voice: Voice) -> str | None:
    level = 0.9 / abs(voice.samples).max()
    return served(
        player, "voice.wav", lambda path: write_audio(path, level * voice.samples, voice.sample_rate, "A voice")
    )


def clip_field(label: str, elem_id: str, value: str | None = None) -> tuple[gr.Audio, gr.Audio]:
    """A field for a recording, and under it a player for the part that is cloned."""
    sources: Any = ["upload", "microphone"]
    plain: dict[str, Any] = {"editable": False, "buttons": [], "type": "filepath"}
    clip = gr.Audio(value, sources=sources, label=label, elem_id=elem_id, elem_classes="clip", **plain)
    window = gr.Audio(interactive=False, visible=False, elem_id=f"{elem_id}-window", **plain)

    def show(path: str | None) -> Any:
        try:
            voice = open_voice(uploaded(path, "none"))
        except DllmTtsError:  # it is explained when the recording is used
            return gr.update(value=None, visible=False)
        label = f"The part that is cloned: {voice.start_s:.1f}–{voice.start_s + voice.duration_s:.1f} s"
        return gr.update(value=voice_file(window, voice), label=label, visible=True)

    gr.on([clip.upload, clip.stop_recording], show, clip, window, trigger_mode="always_last", **QUIETLY)
    clip.clear(None, outputs=window, js="() => ({ __type__: 'update', value: null, visible: false })")
    return clip, window


class VoicesTab:
    def __init__(self, visitors: Visitors, token: gr.Textbox, downloads: Downloads) -> None:
        self.visitors, self.token, self.downloads = visitors, token, downloads
        self.clip, _ = clip_field("A recording of one speaker", "new-clip")
        self.transcript = gr.Textbox(label="Its transcript (optional)", max_lines=4)
        with gr.Row(elem_classes="bar"):
            self.name = gr.Textbox(label="Name", max_lines=1, scale=3, min_width=140)
            self.save = gr.Button("Save voice", variant="primary", min_width=120)
        self.saved = gr.Radio([], label="Saved voices", info=visitors.promise, elem_id="saved")
        self.preview = gr.Audio(label="Preview", interactive=False, editable=False, buttons=[], elem_id="preview")
        with gr.Row(elem_classes="bar"):
            self.bring = gr.UploadButton("Import voice", file_types=[SUFFIX], size="md", min_width=100)
            self.export, self.delete = (
                gr.Button(f"{verb} voice", size="md", min_width=100) for verb in ("Export", "Delete")
            )

    def connect(self) -> list[Any]:
        """Returns the events after which the library has changed."""
        token, saved = self.token, self.saved
        adding = [token, self.name, self.clip, self.transcript]
        added = gr.on([self.save.click, self.name.submit], self._add, adding, [saved, self.name], **QUIETLY)
        brought = self.bring.upload(self._import, [token, self.bring], saved, **QUIETLY)
        sure = "(token, name) => [token, name && confirm(`Delete the voice “${name}” for good?`) ? name : null]"
        deleted = self.delete.click(self._delete, [token, saved], saved, js=sure, **QUIETLY)
        saved.change(self._preview, [token, saved], self.preview, trigger_mode="always_last", **QUIETLY)
        self.downloads.on(self.export.click, self._export, [token, saved])
        return [added, brought, deleted]

    def listing(self, token: str, chosen: str | None = None) -> Any:
        return gr.update(choices=self.visitors.get(token).library.names(), value=chosen)

    def _add(self, token: str, name: str | None, clip: str | None, transcript: str | None) -> tuple[Any, str]:
        with plainly("Not saved"):
            self.visitors.check_room()
            library = self.visitors.get(token).library
            name = library.check_name(name or "")
            voice = open_voice(uploaded(clip, "There is no recording yet: upload one or record one."), transcript)
            return self.listing(token, library.add(name, voice)), ""

    def _import(self, token: str, path: str) -> Any:
        with plainly("Not imported"):
            self.visitors.check_room()
            return self.listing(token, self.visitors.get(token).library.import_file(path))

    def _delete(self, token: str, name: str | None) -> Any:
        if not name:
            return gr.skip()
        with plainly("Not deleted"):
            self.visitors.get(token).library.remove(name)
            return self.listing(token)

    def _preview(self, token: str, name: str | None) -> str | None:
        with plainly("No preview"):
            return voice_file(self.preview, self.visitors.get(token).library.get(name)) if name else None

    def _export(self, token: str, name: str | None) -> str | None:
        with plainly("Not exported"):
            if not name:
                raise VoiceError("Pick a saved voice first.")
            library = self.visitors.get(token).library
            return served(self.downloads.file, safe_file_name(name) + SUFFIX, lambda path: library.export(name, path))
