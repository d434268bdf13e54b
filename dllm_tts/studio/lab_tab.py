"""The lab's tab. Its script draws everything, and sends the server one request at a time."""

import time
from collections.abc import Iterator
from contextlib import closing

import gradio as gr

from dllm_tts import DllmTtsError
from dllm_tts.lab import pages
from dllm_tts.studio.admission import ADMISSION
from dllm_tts.studio.feed import message
from dllm_tts.studio.lab_actions import LabActions
from dllm_tts.studio.lab_bench import Bench
from dllm_tts.studio.lab_requests import understood
from dllm_tts.studio.replies import QUIETLY, static
from dllm_tts.studio.runs import Run, end_run
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speaker import Speaker
from dllm_tts.studio.visitors import Visitors

_PROGRESS_EVERY_S = 0.4


class LabTab:
    """Nothing is loaded or drawn until its tab is first opened."""

    def __init__(self, shelf: Shelf, speaker: Speaker, visitors: Visitors, token: gr.Textbox) -> None:
        self.bench, self.visitors = Bench(shelf, speaker), visitors
        script, look = f"{pages.script()}\n{static('lab.js')}", pages.static("lab.css")
        view = gr.HTML(
            "",
            html_template="<div></div>",
            js_on_load=script,
            elem_id="lab",
            markup=pages.static("lab.html"),
            look=look,
        )
        asked = view.submit(self._answer, token, view, trigger_mode="multiple", **QUIETLY)
        asked.failure(None, js="() => { window.dllmLab.failed() }")
        view.stop(_stop, trigger_mode="multiple", **QUIETLY)

    def _answer(self, request: gr.Request, event: gr.EventData, token: str) -> Iterator[str]:
        """Yields progress, and then an answer or an error, which is empty if the visitor stopped it."""
        run, sent_at = Run(request, event.number, "lab"), time.perf_counter()
        try:
            working = LabActions(self.bench, self.visitors, token).answer(understood(event._data))
            with ADMISSION.slot(), closing(working):
                while not run.over:
                    done_s = next(working)
                    if time.perf_counter() - sent_at > _PROGRESS_EVERY_S:
                        yield message(run.number, progress=done_s)
                        sent_at = time.perf_counter()
            yield message(run.number, error="")
        except StopIteration as finished:
            yield message(run.number, answer=finished.value)
        except DllmTtsError as error:
            yield message(run.number, error=str(error))


def _stop(request: gr.Request, event: gr.EventData) -> None:
    end_run(request, event.number, "lab")
