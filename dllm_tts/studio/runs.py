"""Which of its runs a browser tab still wants.

The page numbers its runs. A new one ends those before it, and Stop names the one that it ends, so requests may arrive
in any order. Gradio's own cancelling knows only the function, and can reach the run after the one it was meant for.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import gradio as gr

from dllm_tts.studio.replies import QUIETLY

Item = TypeVar("Item")
_TURN = threading.Lock()


@dataclass
class _Tab:
    ended: int = 0  # this run is over, and all before it


class Run:
    def __init__(self, request: gr.Request, number: int, view: str = "") -> None:
        """Each `view` numbers its own runs."""
        self.number, self._tab = number, end_run(request, number - 1, view)

    @property
    def over(self) -> bool:
        return self._tab.ended >= self.number

    def until_over(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if self.over:
                return
            yield item

    def recorded(self, items: Iterable[Item], seen: list[Item]) -> Iterator[Item]:
        """`until_over`, which also adds each item to `seen`."""
        for item in self.until_over(items):
            seen.append(item)
            yield item


class Runs:
    """Wires buttons to functions that speak through the live view. The first input of each is its run's number."""

    def __init__(self) -> None:
        self.number = gr.Number(precision=0, visible=False)

    def on(
        self,
        trigger: Callable[..., Any],
        speak: Callable[..., Iterator[Any]],
        inputs: list[Any],
        outputs: list[Any],
        failure: str = "Nothing was spoken.",
        begun: bool = False,
    ) -> Any:
        """`begun` says that the page's script has already called `begin`, as it must when `trigger` is no click."""
        number = "window.dllmStudio.number" if begun else "window.dllmStudio.begin()"
        numbered = f"(_, ...values) => [{number}, ...values.slice(0, {len(inputs)})]"
        job = trigger(speak, [self.number, *inputs], outputs, js=numbered, trigger_mode="multiple", **QUIETLY)
        job.failure(None, js=f"() => {{ window.dllmStudio.fail({failure!r}) }}")
        return job

    def stop_on(self, *triggers: Any) -> None:
        stop = "() => [window.dllmStudio.stop('Stopped.')]"
        gr.on(triggers, _stop, self.number, js=stop, trigger_mode="multiple", queue=False, **QUIETLY)


def _stop(request: gr.Request, number: int) -> None:
    end_run(request, number)


def end_run(request: gr.Request, number: int, view: str = "") -> _Tab:
    """Ends a run, and all before it."""
    with _TURN:
        tab = _tab(request.session_hash, view)
        tab.ended = max(tab.ended, number)
    return tab


@lru_cache(4096)
def _tab(session: str | None, view: str) -> _Tab:
    return _Tab()
