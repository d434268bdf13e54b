"""Finished speech: its sound, its lines and the record of how it was made."""

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dllm_tts.audio.loudness import pieces_at_target
from dllm_tts.audio.subtitles import Cue, write_subtitles
from dllm_tts.audio.writing import SYNTHETIC_TAG, check_audio_path, write_pieces
from dllm_tts.diffusion.events import COMPACT, Audio, Event, Finished, Revealed, Started
from dllm_tts.diffusion.trace import Recorded, Trace
from dllm_tts.voices import Voice, examples

if TYPE_CHECKING:
    from dllm_tts.pipeline import TTS, VoiceSource

_MOST_LOOSE_EVENTS = 4000  # about five minutes of speech


@dataclass(frozen=True, eq=False)
class Speech:
    audio: np.ndarray  # float32, mono
    sample_rate: int
    trace: Trace
    lines: list[Cue] = field(default_factory=list)  # each as it was typed, with its speaker, start and end

    @classmethod
    def collect(cls, events: Iterable[Event]) -> "Speech":
        """Folds a stream into the speech that `speak` would have returned."""
        # A bytearray grows in place, so the sound is never held twice, as it would be if pieces were joined at the end.
        trace, sound, sample_rate, opening = Trace(), bytearray(), 0, None
        cues: dict[int, Cue] = {}
        for event in events:
            trace.add(event)
            if isinstance(event, Audio):
                sound += event.samples.astype(np.float32, copy=False).tobytes()
                sample_rate = event.sample_rate
            elif isinstance(event, Started):
                opening = event.opening or opening
            elif isinstance(event, Finished) and opening is not None:
                end_s = event.audio_s - opening.after_s
                cues[opening.number] = Cue(opening.start_s, end_s, opening.speaker, opening.text)
            if len(trace.events) > _MOST_LOOSE_EVENTS and isinstance(trace.events, list):
                trace.events = cast(list[Recorded], _Packed(trace.events))
        return cls(np.frombuffer(sound, np.float32), sample_rate, trace, list(cues.values()))

    @property
    def seed(self) -> int:
        return next(event.seed for event in self.trace.events if isinstance(event, Started))

    @property
    def duration_s(self) -> float:
        return len(self.audio) / self.sample_rate

    def save(self, path: str | os.PathLike[str], loudness: float | None = None) -> None:
        """Writes WAV, FLAC, MP3 or Opus, as the name says. `loudness` is a target in LUFS, such as -16."""
        check_audio_path(path)
        pieces = [self.audio] if loudness is None else pieces_at_target(self.audio, self.sample_rate, loudness)
        write_pieces(path, pieces, self.sample_rate, f"{SYNTHETIC_TAG}, seed {self.seed}")

    def save_subtitles(self, path: str | os.PathLike[str]) -> None:
        """Writes SRT or WebVTT, as the name says."""
        write_subtitles(path, self.lines)

    def save_figure(self, path: str | os.PathLike[str]) -> None:
        """Writes the heatmap, the words and the waveform as PNG, SVG or PDF, or as an animated GIF."""
        from dllm_tts.figures import Sound, save_figure

        save_figure(self.trace, path, Sound(self.audio, self.sample_rate))

    def save_html(
        self, path: str | os.PathLike[str], tts: "TTS | None" = None, voice: "VoiceSource | None" = None
    ) -> None:
        """Writes the lab's replay, with the sound, as one file that works offline.

        Given the model and the voice that spoke, it also holds what the model guessed at each of the first steps.
        """
        from dllm_tts.lab.pages import save_page

        if tts is not None and not isinstance(voice, Voice):
            voice = tts.voice(next(iter(examples())) if voice is None else voice)
        save_page(self, path, (tts, voice) if tts and isinstance(voice, Voice) else None)

    def _repr_html_(self) -> str | None:
        from dllm_tts.lab.pages import notebook_view

        return notebook_view(self) if self.trace.events else None


class _Packed(Sequence[Recorded]):
    """A long run's events, with each step kept as bytes, in a sixth of the memory."""

    def __init__(self, events: Iterable[Recorded]) -> None:
        self.items = list(map(_pack, events))

    def append(self, event: Recorded) -> None:
        self.items.append(_pack(event))

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Recorded]:
        return map(_unpack, self.items)

    def __getitem__(self, index: Any) -> Any:
        return list(map(_unpack, self.items[index])) if isinstance(index, slice) else _unpack(self.items[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def _layout(cells: int, guesses: int, others: int) -> str:
    return f"=6I{cells}I{cells}I{cells}d{cells}?{guesses}i{guesses}f{others}i{others}f"


def _pack(event: Recorded) -> Recorded | bytes:
    if not isinstance(event, Revealed):
        return event
    sizes = len(event.cells), len(event.guesses), len(event.runners_up)
    columns = event.cells, event.codes, event.probabilities, event.forced, *(getattr(event, name) for name in COMPACT)
    return struct.pack(_layout(*sizes), *sizes, event.segment, event.block, event.step, *chain(*columns))


def _unpack(item: Recorded | bytes) -> Recorded:
    if not isinstance(item, bytes):
        return item
    cells, guesses, others = struct.unpack_from("=3I", item)
    values = iter(struct.unpack(_layout(cells, guesses, others), item)[3:])
    place: Any = tuple(islice(values, 3))
    columns: Any = [tuple(islice(values, size)) for size in [cells] * 4 + [guesses] * 2 + [others] * 2]
    return Revealed(*place, *columns)
