"""Serves the page."""

import spaces  # noqa: F401  (ZeroGPU needs it first)

# isort: split
import gradio as gr
import matplotlib

from dllm_tts.errors import SettingError
from dllm_tts.studio.page import build, static
from dllm_tts.studio.shelf import Shelf

LARGEST_UPLOAD = "400mb"

# System fonts, so that the page asks no other host for anything.
THEME = gr.themes.Base(
    primary_hue="indigo",
    neutral_hue="slate",
    radius_size="lg",
    font=["Inter", "ui-sans-serif", "system-ui", "sans-serif"],
    font_mono=["ui-monospace", "monospace"],
).set(
    body_background_fill="*neutral_100",
    body_background_fill_dark="*neutral_950",
    body_text_color_subdued="*neutral_600",
    body_text_color_subdued_dark="*neutral_400",
    block_background_fill="transparent",
    block_background_fill_dark="transparent",
    block_title_text_color="*body_text_color",
    block_title_text_color_dark="*body_text_color",
    block_title_text_weight="600",
    block_label_text_color="*body_text_color_subdued",
    button_primary_background_fill="*primary_600",
    button_primary_background_fill_hover="*primary_700",
    input_border_width="1px",
)


def launch(model: str | None, device: str | None, watermark: bool, host: str | None, port: int | None) -> None:
    matplotlib.use("agg")  # or Gradio spends a second of the first request choosing a backend
    page = build(Shelf(model, device, watermark))
    try:
        page.launch(
            server_name=host,
            server_port=port,
            theme=THEME,
            css=static("studio.css"),
            max_file_size=LARGEST_UPLOAD,
            footer_links=[],
            ssr_mode=False,
            run_history=False,
        )
    except OSError as error:
        raise SettingError("The studio cannot listen at that address and port; choose another with --port.") from error
