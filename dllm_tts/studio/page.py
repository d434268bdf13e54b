"""The page's layout."""

import json
from pathlib import Path

import gradio as gr

from dllm_tts.studio import endpoints
from dllm_tts.studio.access import Access
from dllm_tts.studio.actions import Actions, pick_example
from dllm_tts.studio.controls import Controls, about
from dllm_tts.studio.shelf import Shelf
from dllm_tts.voices import examples

KEEP_FILES_S = 3600
OPENING_TEXT = "Every word you hear begins as a row of masks. Watch them clear, one block at a time, while I speak."


def static(name: str) -> str:
    return (Path(__file__).parent / "static" / name).read_text(encoding="utf-8")


def build(shelf: Shelf, access: Access) -> gr.Blocks:
    spec, controls = shelf.specs[shelf.first], Controls(shelf.specs, shelf.first)
    gr.set_static_paths([example.path for example in examples().values()])
    first_name, first = next(iter(examples().items()))
    with gr.Blocks(
        title="DLLM-TTS Studio", analytics_enabled=False, delete_cache=(KEEP_FILES_S // 12, KEEP_FILES_S)
    ) as page:
        gr.HTML(static("header.html"), padding=False)
        with gr.Row(elem_id="workspace"):
            with gr.Column(scale=5, min_width=320):
                with gr.Column(elem_classes="card"):
                    model = gr.Radio(list(shelf.specs), value=shelf.first, label="Model", elem_id="models")
                    note = gr.HTML(about(spec), padding=False, elem_id="about")
                    choices = [
                        (f"{name.title()} · {example.description}", name) for name, example in examples().items()
                    ]
                    picker = gr.Radio(choices, value=first_name, label="Voice", elem_id="voices")
                    clip = gr.Audio(
                        str(first.path),
                        sources=["upload", "microphone"],
                        type="filepath",
                        label="Or upload or record a voice",
                        editable=False,
                        buttons=[],
                        elem_id="clip",
                    )
                    controls.add("design")
                    text = gr.Textbox(OPENING_TEXT, label="Text", info=spec.hint, lines=3, max_lines=10, elem_id="text")
                    controls.add("language")
                    with gr.Row(elem_id="actions"):
                        speak = gr.Button("Speak", variant="primary", scale=3, min_width=120)
                        stop = gr.Button("Stop", scale=1, min_width=80)
                with gr.Accordion("Transcript (optional)", open=False, elem_classes="card") as drawer:
                    transcript = gr.Textbox(first.transcript, label="What the recording says", lines=2)
                with gr.Accordion("Settings", open=False, elem_classes="card"):
                    seed = gr.Textbox(
                        label="Seed", placeholder="Random", info="The same seed gives the same speech.", max_lines=1
                    )
                    controls.add_the_rest(model, text)
            with gr.Column(scale=7, min_width=320, elem_classes="card"):
                script = "\n".join(map(static, ("heatmap.js", "player.js", "view.js", "uploads.js")))
                view = gr.HTML(
                    "",
                    html_template=static("view.html"),
                    js_on_load=script,
                    padding=False,
                    elem_id="view",
                    rate=shelf.get(shelf.first).sample_rate,
                )
                result = gr.Audio(label="Result", interactive=False, editable=False, buttons=[], elem_id="result")
                download = gr.DownloadButton("Download WAV", interactive=False, size="md", elem_id="download")
        gr.HTML(static("footer.html"), padding=False)
        endpoints.add(shelf, access)

        actions = Actions(shelf, result)
        model.input(
            actions.choose, model, note, trigger_mode="always_last", concurrency_limit=4, api_visibility="private"
        )
        picker.input(
            pick_example, picker, [clip, transcript], show_progress="hidden", api_visibility="private", queue=False
        )
        # A transcript that came with the last voice, or from Whisper, goes with it; one that the person typed stays.
        known = json.dumps([example.transcript for example in examples().values()])
        own_voice = f"(words) => [null, window.dllmStudio.forgetHeard() || {known}.includes(words) ? '' : words]"
        for when in (clip.upload, clip.stop_recording, clip.clear):
            when(None, transcript, [picker, transcript], js=own_voice)
        # Browsers allow sound only from a click, so the player wakes here and not when the first block arrives.
        speak.click(None, js="() => { window.dllmStudio.begin() }")
        job = speak.click(
            actions.speak,
            [model, text, picker, clip, transcript, seed, *controls.inputs],
            [view, result, download, transcript, drawer],
            show_progress="hidden",
            trigger_mode="multiple",
            concurrency_limit=4,
            api_visibility="private",
        )
        job.failure(None, js="() => { window.dllmStudio.stop('Nothing was spoken.') }")
        result.play(None, js="() => { window.dllmStudio.hush() }")
        stop.click(None, cancels=[job], js="() => { window.dllmStudio.stop('Stopped.') }")
    return page.queue(max_size=64)
