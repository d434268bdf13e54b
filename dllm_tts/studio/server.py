"""Serves the page and the APIs."""

import spaces  # noqa: F401  (ZeroGPU needs it first)

# isort: split
import gc
import os

import gradio as gr
import matplotlib
from starlette.middleware import Middleware

from dllm_tts.errors import SettingError
from dllm_tts.studio.access import LOOPBACK, Access, switched_on
from dllm_tts.studio.admission import ADMISSION
from dllm_tts.studio.guard import LARGEST_UPLOAD_BYTES, Guard
from dllm_tts.studio.housekeeping import HOUSEKEEPER
from dllm_tts.studio.page import build
from dllm_tts.studio.replies import static
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speech_api import routes

_LOOK_EVERY_S, _PROGRESS_EVERY_S = 0.008, 0.1
_SPARE_THREADS = 40  # for the page's quick functions, while every caller holds a thread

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


def launch(
    model: str | None, device: str | None, watermark: bool, host: str | None, port: int | None, key: str | None = None
) -> None:
    """Listens on loopback unless `host` or GRADIO_SERVER_NAME says otherwise. The key defaults to DLLM_TTS_KEY."""
    host = host or os.environ.get("GRADIO_SERVER_NAME") or LOOPBACK
    gc.freeze()  # or a full collection walks every library's objects, and stalls a request
    access, shelf = Access.of(host, key), Shelf(model, device, watermark)
    HOUSEKEEPER.move_in()
    serve(shelf, access, host, port)


def serve(shelf: Shelf, access: Access, host: str, port: int | None, wait: bool = True) -> gr.Blocks:
    matplotlib.use("agg")  # or Gradio spends a second of the first request choosing a backend
    # Gradio would otherwise keep a record of 10,000 calls, and summarise them all after each one.
    os.environ.update(GRADIO_ANALYTICS_MAX_EVENTS="100", GRADIO_ANALYTICS_CACHE_FREQUENCY=str(10**9))
    HOUSEKEEPER.watch(page := build(shelf, access))
    page.api_open = False  # a call that skipped the queue would have no session of its own
    # The queue looks for work a thousand times a second, and each look takes the interpreter's lock from the model.
    page._queue.sleep_when_free, page._queue.progress_update_sleep_when_free = _LOOK_EVERY_S, _PROGRESS_EVERY_S
    try:
        page.launch(
            server_name=host,
            server_port=port,
            share=switched_on("GRADIO_SHARE"),  # Gradio would make a public link unasked in a hosted notebook
            auth=None if access.key is None else lambda _, password: access.admits(password),
            auth_message="Give any name, and this studio's key as the password.",
            app_kwargs={"routes": routes(shelf, access), "middleware": [Middleware(Guard, access)]},
            theme=THEME,
            css="\n".join(map(static, ("studio.css", "edit.css"))),
            max_file_size=LARGEST_UPLOAD_BYTES,
            max_threads=ADMISSION.most + _SPARE_THREADS,
            prevent_thread_lock=not wait,
            footer_links=[],
            ssr_mode=False,
            run_history=False,
            enable_monitoring=False,
            mcp_server=False,
        )
    except OSError as error:
        raise SettingError("The studio cannot listen at that address and port; choose another with --port.") from error
    return page
