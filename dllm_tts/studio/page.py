"""The page's layout, and what its tabs share: the model, the settings and the live view."""

import html

import gradio as gr

from dllm_tts import DllmTtsError
from dllm_tts.studio import endpoints
from dllm_tts.studio.access import Access
from dllm_tts.studio.controls import Controls, about
from dllm_tts.studio.edit_tab import EditTab
from dllm_tts.studio.feed import live_view
from dllm_tts.studio.lab_tab import LabTab
from dllm_tts.studio.replies import QUIETLY, Downloads, static
from dllm_tts.studio.runs import Runs
from dllm_tts.studio.script_actions import ScriptActions
from dllm_tts.studio.script_tab import ScriptTab
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speak_tab import SpeakTab
from dllm_tts.studio.speaker import Speaker
from dllm_tts.studio.visitors import TOKEN_SCRIPT, Visitors
from dllm_tts.studio.voices_tab import VoicesTab
from dllm_tts.voices import examples

_PRONUNCIATIONS = "One on each line: a word or phrase, and how to say it."


def build(shelf: Shelf, access: Access) -> gr.Blocks:
    controls, speaker, visitors = Controls(shelf.specs, shelf.first), Speaker(shelf), Visitors(access)
    gr.set_static_paths([example.path for example in examples().values()])
    with gr.Blocks(title="DLLM-TTS Studio", analytics_enabled=False) as page:
        gr.HTML(static("header.html"), padding=False)
        token, downloads, runs = gr.Textbox(visible=False), Downloads(), Runs()
        with gr.Tabs(elem_id="rooms"):
            with gr.Tab("Studio", render_children=True), gr.Column(elem_id="workspace"):
                with gr.Row(elem_id="columns"):
                    with gr.Column(scale=5, min_width=320):
                        with gr.Column(elem_classes="card"), gr.Tabs():
                            with gr.Tab("One voice", elem_id="speak-tab"):
                                speak = SpeakTab(shelf, speaker, visitors, controls)
                            with gr.Tab("Script", elem_id="script-tab", render_children=True):
                                script = ScriptTab(ScriptActions(shelf, speaker, visitors), token, downloads)
                            with gr.Tab("Edit", elem_id="edit-tab", render_children=True):
                                edit = EditTab(shelf, speaker)
                            with gr.Tab("Voices"):
                                voices = VoicesTab(visitors, token, downloads)
                        with gr.Column(elem_classes="card"):
                            model = gr.Radio(list(shelf.specs), value=shelf.first, label="Model", elem_id="models")
                            note = gr.HTML(about(controls.spec), padding=False, elem_id="about")
                            controls.add("language")
                            controls.add("design")
                        with gr.Accordion("Pronunciations", open=False, elem_classes="card"):
                            listed = gr.Textbox(
                                label="Say as",
                                info=_PRONUNCIATIONS,
                                placeholder="Nguyen = win",
                                lines=3,
                                interactive=False,
                            )
                        with gr.Accordion("Settings", open=False, elem_classes="card"):
                            same = "The same seed gives the same speech."
                            seed = gr.Textbox(label="Seed", placeholder="Random", info=same, max_lines=1)
                            controls.add_the_rest(model, speak.text)
                    with gr.Column(scale=7, min_width=320):
                        with gr.Column(elem_classes="card", elem_id="table"):
                            script.add_table()
                        with gr.Column(elem_classes="card"):
                            view = live_view(shelf.get(shelf.first).sample_rate)
                            speak.add_result()
                            edit.add_result()
            with gr.Tab("Lab"):
                LabTab(shelf, speaker, visitors, token)
        gr.HTML(static("footer.html"), padding=False)
        endpoints.add(shelf, access)

        def choose(name: str, progress: gr.Progress = gr.Progress()) -> str:  # noqa: B008
            try:
                progress(0, f"Loading {name}")
                shelf.get(name, lambda file, done, size: progress(done / (size or 1), f"Downloading {file}"))
            except DllmTtsError as error:
                return f'<p role="alert"><strong>{html.escape(str(error))}</strong></p>'
            return about(shelf.specs[name])

        model.change(choose, model, note, trigger_mode="always_last", api_visibility="private", concurrency_limit=4)
        speak.connect(token, [model, seed, listed, *controls.inputs], view, runs)
        script.connect(model, seed, listed, controls, view, runs)
        edit.connect(model, seed, [listed, *controls.inputs], view, runs)
        runs.stop_on(speak.stop.click, script.stop.click)
        page.load(None, outputs=token, js=TOKEN_SCRIPT)
        token.change(voices.listing, token, voices.saved, **QUIETLY)
        token.change(speak.listing, [token, speak.picker], speak.picker, **QUIETLY)
        for change in voices.connect():
            change.success(speak.listing, [token, speak.picker], speak.picker, **QUIETLY)
            change.success(script.refresh, [token, model], script.table, **QUIETLY)
    return page.queue(max_size=256)
