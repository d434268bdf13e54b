"""The record of a run: every event but the sound, as versioned JSON."""

import json
import os
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from dllm_tts.diffusion.checking import check_events, require
from dllm_tts.diffusion.events import COMPACT, Audio, Committed, Event, Finished, Revealed, Started
from dllm_tts.diffusion.settings import Settings
from dllm_tts.errors import FormatError, SettingError
from dllm_tts.storage import replacing

FORMAT, VERSION = "dllm-tts-trace", 2
Recorded = Annotated[Started | Revealed | Committed | Finished, Field(discriminator="kind")]


def plain(event: Recorded, brief: bool = False) -> dict[str, object]:
    """An event as JSON's types. A `brief` one leaves out what its step considered."""
    if isinstance(event, Revealed) and brief:
        return {name: value for name, value in vars(event).items() if name not in COMPACT}
    if isinstance(event, Revealed):
        return vars(event) | {name: _numbers(getattr(event, name)) for name in COMPACT}
    if isinstance(event, Started):
        settings = {name: getattr(event.settings, name) for name in event.controls}
        return vars(event) | {"settings": settings, "opening": event.opening and vars(event.opening)}
    return vars(event)


def _numbers(values: "array[Any]") -> list[float]:
    return np.asarray(values, float).round(4).tolist() if values.typecode == "f" else values.tolist()


def known_after(segment: Started, block: int, steps: list[Revealed]) -> dict[int, int]:
    """A block's known cells and their codes, after some of its steps."""
    revealed = {cell: code for step in steps for cell, code in zip(step.cells, step.codes, strict=True)}
    return segment.known(block) | revealed


@dataclass
class Trace:
    events: list[Recorded] = field(default_factory=list)

    def add(self, event: Event) -> None:
        if not isinstance(event, Audio):
            self.events.append(event)

    @property
    def segments(self) -> list[Started]:
        return [event for event in self.events if isinstance(event, Started)]

    @property
    def seed(self) -> int:
        return self.segments[0].seed

    @property
    def settings(self) -> Settings:
        return self.segments[0].settings

    @property
    def reading(self) -> str:
        return " ".join(segment.text for segment in self.segments)

    @property
    def totals(self) -> Finished:
        return next(event for event in reversed(self.events) if isinstance(event, Finished))

    @property
    def warnings(self) -> list[str]:
        """What a listener would want to be told about this run."""
        segments = self.segments
        notes = [f"Not spoken: {' '.join(segment.dropped)}" for segment in segments if segment.dropped]
        capped = (event for event in self.events if isinstance(event, Finished) and event.reason == "length")
        return notes + [f"The speech reached its length limit in “{segments[e.segment].text}”" for e in capped]

    def blocks(self) -> list[tuple[Committed, list[Revealed]]]:
        """Each finished block, with the steps that made it."""
        steps = defaultdict(list)
        for event in self.events:
            if isinstance(event, Revealed):
                steps[event.segment, event.block].append(event)
        return [(e, steps[e.segment, e.block]) for e in self.events if isinstance(e, Committed)]

    def replay(self) -> list[list[int]]:
        """The codes of each segment, frame by frame, rebuilt from the steps."""
        segments = self.segments
        codes: list[list[int]] = [[] for _ in segments]
        for block, steps in self.blocks():
            canvas, skipped = known_after(segments[block.segment], block.block, steps), set(block.skipped)
            cells = range(len(block.codes) + len(block.skipped))
            codes[block.segment] += [canvas[cell] for cell in cells if cell not in skipped]
        return codes

    def to_json(self) -> str:
        document = {"format": FORMAT, "version": VERSION, "events": [plain(event) for event in self.events]}
        return json.dumps(document, separators=(",", ":"))

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as scratch:
            scratch.write_text(self.to_json(), encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        try:
            return cls.from_json(Path(path).expanduser().read_bytes(), str(path))
        except OSError as error:
            raise FormatError(f"Cannot read {path}: {error.strerror}.") from error

    @classmethod
    def from_json(cls, content: bytes | str, name: str) -> "Trace":
        """`name` is what a refusal calls it."""
        try:
            document = json.loads(content)
            require(document["format"] == FORMAT)
            if document["version"] > VERSION:
                raise FormatError(f"{name} is a version {document['version']} trace; upgrade dllm-tts to open it.")
            trace = cls(TypeAdapter(list[Recorded]).validate_python(document["events"]))
            check_events(trace.events)
            require(trace.replay() == trace._committed())
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError, SettingError) as error:
            raise FormatError(f"{name} is not a trace, or is damaged.") from error
        return trace

    def _committed(self) -> list[list[int]]:
        codes: list[list[int]] = [[] for _ in self.segments]
        for block, _ in self.blocks():
            codes[block.segment] += block.codes
        return codes
