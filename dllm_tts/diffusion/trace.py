"""The record of a run: every event but the sound, as versioned JSON."""

import json
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from dllm_tts.diffusion.events import Audio, Committed, Event, Finished, Revealed, Started
from dllm_tts.diffusion.settings import Settings
from dllm_tts.errors import FormatError, SettingError
from dllm_tts.storage import replacing

FORMAT, VERSION = "dllm-tts-trace", 2
Recorded = Annotated[Started | Revealed | Committed | Finished, Field(discriminator="kind")]


def plain(event: Recorded) -> dict[str, object]:
    """An event as JSON's types."""
    if isinstance(event, Started):
        settings = {name: getattr(event.settings, name) for name in event.controls}
        return vars(event) | {"settings": settings, "opening": event.opening and vars(event.opening)}
    return vars(event)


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
            canvas = segments[block.segment].known(block.block)
            canvas |= {cell: code for step in steps for cell, code in zip(step.cells, step.codes, strict=True)}
            cells = range(len(block.codes) + len(block.skipped))
            codes[block.segment] += [canvas[cell] for cell in cells if cell not in block.skipped]
        return codes

    def save(self, path: str | os.PathLike[str]) -> None:
        document = {"format": FORMAT, "version": VERSION, "events": [plain(event) for event in self.events]}
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(document, separators=(",", ":")), encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        try:
            document = json.loads(Path(path).read_bytes())
            if document["format"] != FORMAT:
                raise ValueError(document["format"])
            if document["version"] > VERSION:
                raise FormatError(f"{path} is a version {document['version']} trace; upgrade dllm-tts to open it.")
            trace = cls(TypeAdapter(list[Recorded]).validate_python(document["events"]))
            if not trace.segments:
                raise ValueError("no segment")
            trace.replay()
        except OSError as error:
            raise FormatError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, LookupError, TypeError, SettingError) as error:
            raise FormatError(f"{path} is not a trace, or is damaged.") from error
        return trace
