"""What the script tab's buttons and its table do."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import gradio as gr

from dllm_tts import TTS, Audio, Event, Finished, Project
from dllm_tts.errors import ProjectError, TextError
from dllm_tts.pipeline import choose_seed
from dllm_tts.studio import table
from dllm_tts.studio.admission import ADMISSION
from dllm_tts.studio.controls import chosen_settings, typed_seed
from dllm_tts.studio.feed import message, messages, sound
from dllm_tts.studio.replies import plainly
from dllm_tts.studio.runs import Run
from dllm_tts.studio.shelf import Shelf
from dllm_tts.studio.speaker import Speaker
from dllm_tts.studio.visitors import Visitor, Visitors
from dllm_tts.studio.voices_tab import voice_choices
from dllm_tts.text import pronunciations
from dllm_tts.text.normalise import MOST_CHARACTERS

MOST_SHARED_CHARACTERS = 30_000
LIVE_S = 600  # the browser holds all that it is sent, so only this much plays while a script is made
_QUIET_UPDATE_S = 0.5


class ScriptActions:
    def __init__(self, shelf: Shelf, speaker: Speaker, visitors: Visitors) -> None:
        self.shelf, self.speaker, self.visitors = shelf, speaker, visitors
        self.most_characters = MOST_SHARED_CHARACTERS if visitors.access.shared else MOST_CHARACTERS

    def table(self, visitor: Visitor, model: str) -> str:
        with visitor.turn:
            return table.whole(visitor.project, self.shelf.loaded.get(model), voice_choices(visitor.library))

    def check_length(self, text: str) -> None:
        if len(text) > self.most_characters:
            raise TextError(f"The script has {len(text):,} characters; this studio takes {self.most_characters:,}.")

    def sync(self, token: str, model: str, text: str | None, listed: str | None) -> Any:
        """Takes in the pronunciations, and the script if it was typed in."""
        with plainly("Not read"):
            visitor, entries = self.visitors.get(token), pronunciations.parse(listed or "")
            if text is None and entries == visitor.project.pronunciations:
                return gr.skip()
            with visitor.changing() as project:
                project.pronunciations = entries
                if text is not None:
                    self.check_length(text)
                    visitor.rewrite(text)
            return self.table(visitor, model)

    def act(self, token: str, model: str, event: gr.EventData) -> tuple[str, str]:
        """Something was done in the table. Returns the table's message and the script."""
        asked, tts = event._data, self.shelf.loaded.get(model)
        with plainly("Not changed"), (visitor := self.visitors.get(token)).changing() as project:
            if asked["action"] == "cast":
                project.cast(asked["speaker"], visitor.library.find(asked["voice"]), asked["voice"])
                return self.table(visitor, model), project.script
            shape = len(project.lines), project.speakers
            index, more = self._edit(project, asked), {}
            if asked["action"] == "choose":
                project.choose(index, asked["take"])
                take = project.lines[index].takes[asked["take"]]
                more["sound"] = sound(take.samples, take.sample_rate)
            same = shape == (len(project.lines), project.speakers)
            return table.rows(project, tts, [index], **more) if same else self.table(visitor, model), project.script

    def speak(
        self, request: gr.Request, number: int, token: str, model: str, seed: str | None, *values: Any
    ) -> Iterator[tuple[Any, Any]]:
        """Yields values for the live view and the table."""
        if (run := Run(request, number)).over:
            return
        with plainly(), ADMISSION.slot():
            visitor, tts = self._prepare(token, model, seed, values)
            with visitor.changing() as project:
                events = project.stream(self.speaker.for_projects(tts))
            yield from self._perform(run, visitor, tts, events, everything=True)

    def redo(
        self, request: gr.Request, event: gr.EventData, number: int, token: str, model: str, *values: Any
    ) -> Iterator[tuple[Any, Any]]:
        if (run := Run(request, number)).over:
            return
        with plainly(), ADMISSION.slot():
            visitor, tts = self._prepare(token, model, None, values)
            with visitor.changing() as project:
                events = project.redo(self.speaker.for_projects(tts), self._edit(project, event._data))
            yield from self._perform(run, visitor, tts, events, everything=False)

    def _edit(self, project: Project, asked: dict[str, Any]) -> int:
        if project.line(index := asked["index"]).text not in (asked["was"], " ".join(asked["text"].split())):
            raise ProjectError("The script has been changed elsewhere; reload the page.")
        if (asked["text"], asked["speaker"]) != (project.lines[index].text, project.lines[index].speaker):
            self.check_length(project.script + asked["text"][len(asked["was"]) :])
            project.edit(index, asked["text"], asked["speaker"])
        return int(index)

    def _prepare(self, token: str, model: str, seed: str | None, values: tuple[Any, ...]) -> tuple[Visitor, TTS]:
        visitor, tts = self.visitors.get(token), self.shelf.get(model)
        self.visitors.check_room()
        settings = {name: x for name, x in chosen_settings(tts.spec, values).items() if name != "duration"}
        tts.spec.settings(model, **settings)
        with visitor.changing() as project:
            # A default is left out, so that the project follows the model's if they change.
            usual = vars(tts.defaults).items() - project.settings.items()
            project.settings = dict(pair for pair in settings.items() if pair not in usual)
            project.seed = project.seed if (given := typed_seed(seed)) is None else choose_seed(given)
        return visitor, tts

    def _perform(
        self, run: Run, visitor: Visitor, tts: TTS, events: Generator[tuple[int, Event], None, None], everything: bool
    ) -> Iterator[tuple[Any, Any]]:
        project, reached = visitor.project, set[int]()
        length_s, lines = 0.0, set[int]()

        def noted(stream: Iterator[tuple[int, Event]], until_s: float) -> Iterator[Event]:
            nonlocal length_s
            for index, event in run.until_over(stream):
                if isinstance(event, Finished):
                    reached.add(index)
                    lines.add(index)
                if isinstance(event, Audio):
                    length_s = (event.offset + len(event.samples)) / event.sample_rate
                yield event
                if length_s > until_s and isinstance(event, Audio | Finished):
                    return

        def news() -> Any:
            with visitor.turn:
                changed = [index for index in reached if index < len(project.lines)]
                reached.clear()
                return table.rows(project, tts, changed) if changed and project is visitor.project else gr.skip()

        with closing(visitor.run(events)) as stream:
            for update in messages(run.number, noted(stream, LIVE_S)):
                yield update, news()
            sent_at = time.perf_counter()
            for _ in noted(stream, float("inf")):
                if time.perf_counter() - sent_at > _QUIET_UPDATE_S:
                    yield gr.skip(), news()
                    sent_at = time.perf_counter()
        summary = f"{len(lines):,} line{'s' * (len(lines) != 1)} spoken anew"
        summary += f", in {length_s:.1f} s of speech." if everything else "."
        notes = [f"Only the first {LIVE_S // 60} minutes play here; the export has it all."] * (length_s > LIVE_S)
        yield message(run.number, done=True, summary=summary, notes=notes), self.table(visitor, tts.name)
