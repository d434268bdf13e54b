"""The page's layout."""

import html
import json
from pathlib import Path

import gradio as gr

from dllm_tts import TTS, Settings
from dllm_tts.diffusion.settings import RANGES
from dllm_tts.studio.actions import Actions, pick_example
from dllm_tts.voices import examples

KEEP_FILES_S = 3600
OPENING_TEXT = "Every word you hear begins as a row of masks. Watch them clear, one block at a time, while I speak."
_ORDERS = [("Surest first", "confidence"), ("Earliest first", "position")]


def static(name: str) -> str:
    return (Path(__file__).parent / "static" / name).read_text(encoding="utf-8")


def build(tts: TTS) -> gr.Blocks:
    gr.set_static_paths([example.path for example in examples().values()])
    first_name, first = next(iter(examples().items()))
    with gr.Blocks(
        title="DLLM-TTS Studio", analytics_enabled=False, delete_cache=(KEEP_FILES_S // 12, KEEP_FILES_S)
    ) as page:
        gr.HTML(static("header.html").replace("MODEL", html.escape(tts.name)), padding=False)
        with gr.Row(elem_id="workspace"):
            with gr.Column(scale=5, min_width=320):
                with gr.Column(elem_classes="card"):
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
                    text = gr.Textbox(OPENING_TEXT, label="Text", lines=3, max_lines=10, elem_id="text")
                    with gr.Row(elem_id="actions"):
                        speak = gr.Button("Speak", variant="primary", scale=3, min_width=120)
                        stop = gr.Button("Stop", scale=1, min_width=80)
                with gr.Accordion("Transcript (optional)", open=False, elem_classes="card"):
                    transcript = gr.Textbox(first.transcript, label="What the recording says", lines=2)
                with gr.Accordion("Settings", open=False, elem_classes="card"):
                    controls = _controls(tts.defaults)
            with gr.Column(scale=7, min_width=320, elem_classes="card"):
                script = "\n".join(map(static, ("heatmap.js", "player.js", "view.js", "uploads.js")))
                view = gr.HTML(
                    "",
                    html_template=static("view.html"),
                    js_on_load=script,
                    padding=False,
                    elem_id="view",
                    rate=tts.sample_rate,
                )
                result = gr.Audio(label="Result", interactive=False, editable=False, buttons=[], elem_id="result")
                download = gr.DownloadButton("Download WAV", interactive=False, size="md", elem_id="download")
        gr.HTML(static("footer.html"), padding=False)

        picker.input(
            pick_example, picker, [clip, transcript], show_progress="hidden", api_visibility="private", queue=False
        )
        # An example's transcript goes with the example; one that the person typed stays.
        known = json.dumps([example.transcript for example in examples().values()])
        own_voice = f"(words) => [null, {known}.includes(words) ? '' : words]"
        for when in (clip.upload, clip.stop_recording, clip.clear):
            when(None, transcript, [picker, transcript], js=own_voice)
        # Browsers allow sound only from a click, so the player wakes here and not when the first block arrives.
        speak.click(None, js="() => { window.dllmStudio.begin() }")
        job = speak.click(
            Actions(tts, result).speak,
            [text, picker, clip, transcript, *controls],
            [view, result, download],
            show_progress="hidden",
            trigger_mode="multiple",
            concurrency_limit=4,
            api_visibility="private",
        )
        job.failure(None, js="() => { window.dllmStudio.stop('Nothing was spoken.') }")
        result.play(None, js="() => { window.dllmStudio.hush() }")
        stop.click(None, cancels=[job], js="() => { window.dllmStudio.stop('Stopped.') }")
    return page.queue(max_size=64)


def _controls(defaults: Settings) -> list[gr.components.Component]:
    def slider(name: str, label: str, info: str, step: float) -> gr.Slider:
        return gr.Slider(*RANGES[name], getattr(defaults, name), step=step, label=label, info=info)

    seed = gr.Textbox(label="Seed", placeholder="Random", info="The same seed gives the same speech.", max_lines=1)
    steps = slider("steps", "Steps", "The most forward passes for one block. Fewer is faster and rougher.", 1)
    block_size = slider("block_size", "Block size", "Frames of 20 ms that are denoised together.", 1)
    threshold = slider("threshold", "Threshold", "A code surer than this is revealed at once.", 0.01)
    temperature = slider("temperature", "Temperature", "Zero always takes the likeliest code.", 0.05)
    order = gr.Radio(
        _ORDERS, value=defaults.order, label="Order", info="Which cells go when too few pass the threshold."
    )
    follow_text = gr.Checkbox(
        defaults.follow_text, label="Follow the text", info="Allow only codes that say its sounds in order."
    )
    speed = slider("speed", "Speed", "One is the voice's own pace.", 0.05)
    rule = {
        "steps": steps,
        "block_size": block_size,
        "threshold": threshold,
        "temperature": temperature,
        "order": order,
        "follow_text": follow_text,
    }
    with gr.Row():
        for label, preset in (("Use the model's defaults", defaults), ("Use the paper's rule", Settings())):
            values = json.dumps([getattr(preset, name) for name in rule])
            gr.Button(label, size="md").click(None, outputs=list(rule.values()), js=f"() => {values}")
    return [seed, *rule.values(), speed]
