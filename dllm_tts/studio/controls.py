"""The settings' controls. All of them exist, and a model's spec says which are shown and where they start."""

import html
import json
from collections.abc import Mapping, Sequence
from typing import Any

import gradio as gr

from dllm_tts import Settings
from dllm_tts.diffusion.settings import MEANINGS, RANGES
from dllm_tts.family import Spec

_ORDERS = [("Surest first", "confidence"), ("Earliest first", "position")]


def about(spec: Spec) -> str:
    return f"<p>{html.escape(spec.about)} <strong>{html.escape(spec.restriction)}</strong></p>"


def chosen_settings(spec: Spec, values: Sequence[Any]) -> dict[str, Any]:
    """The model's own settings, from the values of all the controls."""
    pairs = zip(MEANINGS, values, strict=True)
    return {name: ", ".join(x) if isinstance(x, list) else x for name, x in pairs if name in spec.controls}


class Controls:
    def __init__(self, specs: Mapping[str, Spec], first: str) -> None:
        self.specs, self.spec = specs, specs[first]
        self.made: dict[str, gr.components.Component] = {}

    @property
    def inputs(self) -> list[gr.components.Component]:
        return [self.made[name] for name in MEANINGS]

    def add(self, name: str) -> None:
        label, value = name.replace("_", " ").capitalize(), _value(self.spec.defaults, name)
        options: dict[str, Any] = {"value": value, "visible": name in self.spec.controls}
        choices = next((spec.choices[name] for spec in self.specs.values() if name in spec.choices), [("", "")])
        control: gr.components.Component
        if name == "design":
            info = "Choose attributes to make up a voice, in place of the recording or a script's narrator."
            control = gr.Dropdown(
                choices, label="Design a voice", info=info, multiselect=True, allow_custom_value=True, **options
            )
        elif name == "language":
            control = gr.Dropdown(choices, label=label, allow_custom_value=True, **options)
        elif name == "order":
            control = gr.Radio(_ORDERS, label=label, info=MEANINGS[name], **options)
        elif name == "follow_text":
            control = gr.Checkbox(label="Follow the text", info=MEANINGS[name], **options)
        elif name == "duration":
            control = gr.Number(label=label, info=MEANINGS[name], **options)
        else:
            step = 1 if isinstance(value, int) else 0.01
            control = gr.Slider(*RANGES[name], step=step, label=label, info=MEANINGS[name], buttons=[], **options)
        self.made[name] = control

    def add_the_rest(self, model: gr.Radio, text: gr.Textbox) -> None:
        """Everything here happens in the browser, so Speak can never send one model another's values."""
        for name in [name for name in MEANINGS if name not in self.made]:
            self.add(name)
        with gr.Row():
            reset = gr.Button("Use the model's defaults", size="md")
            paper = gr.Button("Use the paper's rule", size="md", visible="threshold" in self.spec.controls)
        decoding = [name for name in MEANINGS if name not in ("language", "design", "speed", "duration")]
        outputs = [self.made[name] for name in decoding]
        paper.click(None, outputs=outputs, js=f"() => {json.dumps([_value(Settings(), name) for name in decoding])}")
        defaults = {key: [_value(spec.defaults, name) for name in decoding] for key, spec in self.specs.items()}
        reset.click(None, model, outputs, js=f"(model) => ({json.dumps(defaults)})[model]")
        self.shown: list[gr.components.Component] = [*self.inputs, paper, text]
        looks = {key: self.look(key, {}) for key in self.specs}
        model.input(None, model, self.shown, js=f"(model) => ({json.dumps(looks)})[model]")

    def look(self, model: str, changes: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Updates for all that is `shown`, with the model's defaults but for `changes`."""
        spec = self.specs[model]
        settings = spec.settings(model, **{name: value for name, value in changes.items() if name in spec.controls})
        controls = [gr.update(value=_value(settings, name), visible=name in spec.controls) for name in MEANINGS]
        return [*controls, gr.update(visible="threshold" in spec.controls), gr.update(info=spec.hint)]


def typed_seed(typed: str | None) -> Any:
    """A number if it is one, and otherwise the text itself, for the engine to refuse by name."""
    typed = str("" if typed is None else typed).strip()[:40]
    return int(typed) if typed.isdecimal() else typed or None


def _value(settings: Settings, name: str) -> Any:
    value = getattr(settings, name)
    return [part.strip() for part in value.split(",") if part.strip()] if name == "design" else value
