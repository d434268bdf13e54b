"""An edited recording, and what was done to it."""

import os
from dataclasses import dataclass, field

import numpy as np

from dllm_tts.audio.writing import SYNTHETIC_TAG, write_pieces
from dllm_tts.diffusion.trace import Trace
from dllm_tts.editing.recording import Recording

_MOST_TAGGED = 20  # changes; some formats hold little text


@dataclass(frozen=True)
class Change:
    """The slices count samples, and include the cross-fades."""

    old: str
    new: str
    source: slice  # in the original
    span: slice  # in the result

    def describe(self, sample_rate: int) -> str:
        old, new = (f"“{text if len(text) <= 80 else text[:80] + '…'}”" for text in (self.old, self.new))
        done = f"Replaced {old} with {new}" if self.old and self.new else f"Inserted {new}" if self.new else ""
        return f"{done or f'Deleted {old}'} at {self.span.start / sample_rate:.2f} s."


@dataclass(frozen=True, eq=False)
class Edit:
    audio: np.ndarray = field(repr=False)  # `[samples]`, or `[samples, channels]` if there are several
    original: Recording
    transcript: str  # the original's, as it was given or heard
    changes: list[Change]
    notes: list[str]  # what was asked for and not done
    seed: int
    trace: Trace = field(repr=False)  # it has no segments if no words were added

    @property
    def sample_rate(self) -> int:
        return self.original.sample_rate

    @property
    def duration_s(self) -> float:
        return len(self.audio) / self.sample_rate

    @property
    def report(self) -> list[str]:
        done = [change.describe(self.sample_rate) for change in self.changes]
        same = "Nothing was changed." if self.notes else "The words are the same, so nothing was changed."
        return [*(done or [same]), *self.notes]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes WAV, FLAC, MP3 or Opus, as the name says, with the original's channels, rate, depth and tags."""
        source = self.original
        write_pieces(
            path, [self.audio], self.sample_rate, self._comment(), source.samples.shape[1], source.depth, source.tags
        )

    def _comment(self) -> str:
        earlier, rate = self.original.tags.get("comment", ""), self.sample_rate
        if not self.changes:
            return earlier
        spans = [f"{x.span.start / rate:.2f}-{x.span.stop / rate:.2f} s" for x in self.changes[:_MOST_TAGGED]]
        where = ", ".join(spans) + " and later" * (len(self.changes) > _MOST_TAGGED)
        return f"{SYNTHETIC_TAG}, in part: edited at {where}, seed {self.seed}" + (earlier and f"; before: {earlier}")
