"""What the page's actions share in answering: mistakes, and files to download."""

import html
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gradio as gr

from dllm_tts import DllmTtsError
from dllm_tts.errors import AudioError

QUIETLY: dict[str, Any] = {
    "show_progress": "hidden",
    "show_progress_on": [],  # or each output runs a hidden timer, on every frame
    "api_visibility": "private",
    "concurrency_limit": None,
}


def static(name: str) -> str:
    return (Path(__file__).parent / "static" / name).read_text(encoding="utf-8")


@contextmanager
def plainly(title: str = "Not spoken") -> Iterator[None]:
    """Shows a mistake as its one sentence. Gradio draws the message as HTML, so it is escaped."""
    try:
        yield
    except DllmTtsError as error:
        raise gr.Error(html.escape(str(error), quote=False), title=title, print_exception=False) from None


def uploaded(path: str | None, absent: str) -> Path:
    if not path:
        raise AudioError(absent)
    if not Path(path).is_file():
        raise AudioError("The recording has been deleted from the server; add it again.")
    return Path(path)


def served(component: gr.components.Component, name: str, write: Callable[[Path], object]) -> str | None:
    """Writes a file into the cache that Gradio serves from, and empties in time."""
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder) / name)
        return component.move_resource_to_block_cache(path)


class Downloads:
    """Lets a button download a file that is made when it is pressed."""

    def __init__(self) -> None:
        self.file = gr.File(visible="hidden")

    def on(self, trigger: Callable[..., Any], make: Callable[..., str | None], inputs: list[Any]) -> None:
        save = "(file) => Object.assign(document.createElement('a'), { href: file.url, download: '' }).click()"
        trigger(make, inputs, self.file, **QUIETLY).success(None, self.file, js=save)
