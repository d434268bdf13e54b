"""What a stream reports. A long text is spoken in segments, and each runs from `Started` to `Finished`."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from dllm_tts.diffusion.settings import PAPER_CONTROLS, Settings

UNKNOWN = -1  # in place of a model's own mask id
END = "end"  # the name of EOS
RUNNERS_UP = 3
# A step considers many more codes than it reveals, so these fields of `Revealed` are held in four bytes a number.
COMPACT = {"guesses": "i", "guess_probabilities": "f", "runners_up": "i", "runner_up_probabilities": "f"}


@dataclass(frozen=True)
class Opening:
    """The line of a script that a segment begins."""

    number: int  # among all the lines, from zero
    speaker: str
    text: str  # as it was typed
    start_s: float
    after_s: float = 0.0  # of silence, at the end of its sound


@dataclass(frozen=True)
class Started:
    segment: int
    text: str  # as it is read: numbers and abbreviations are spelled out
    seed: int
    settings: Settings
    model: str
    frame_rate: float
    dropped: str = ""  # characters of the text that have no reading
    controls: tuple[str, ...] = PAPER_CONTROLS  # the settings that this model has
    rule: str = ""  # how it decodes, in words
    block_frames: int = 0
    codebooks: int = 1
    given: tuple[int, ...] = ()  # the first cells, if some were known beforehand; the others are `UNKNOWN`
    opening: Opening | None = None
    names: tuple[tuple[int, str], ...] = field(default=(), repr=False)  # each run of codes: its first, and its name
    sounds: tuple[str, ...] = field(default=(), repr=False)  # the names of each word's sounds, if codes have names
    kind: Literal["started"] = field(default="started", repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "rule", self.rule or self.settings.rule)
        object.__setattr__(self, "block_frames", self.block_frames or self.settings.block_size)

    @property
    def block_cells(self) -> int:
        return self.block_frames * self.codebooks

    def known(self, block: int) -> dict[int, int]:
        """The given cells of a block, and their codes."""
        given = self.given[block * self.block_cells : (block + 1) * self.block_cells]
        return {cell: code for cell, code in enumerate(given) if code != UNKNOWN}


@dataclass(frozen=True)
class Revealed:
    """One step. The tuples run in parallel, and a cell is `frame * codebooks + codebook` in the block."""

    segment: int
    block: int
    step: int
    cells: tuple[int, ...]
    codes: tuple[int, ...]
    probabilities: tuple[float, ...]
    forced: tuple[bool, ...]  # revealed to finish in time, although not above the threshold
    guesses: Sequence[int] = field(default=(), repr=False)  # for the cells that stay masked, in their order
    guess_probabilities: Sequence[float] = field(default=(), repr=False)
    runners_up: Sequence[int] = field(default=(), repr=False)  # the likeliest other codes, `RUNNERS_UP` for each cell
    runner_up_probabilities: Sequence[float] = field(default=(), repr=False)
    kind: Literal["revealed"] = field(default="revealed", repr=False)

    def __post_init__(self) -> None:
        for name, kind in COMPACT.items():
            if not isinstance(values := getattr(self, name), array):
                object.__setattr__(self, name, array(kind, values))


@dataclass(frozen=True)
class Committed:
    segment: int
    block: int
    codes: tuple[int, ...]  # those before EOS, in the order of their cells
    skipped: tuple[int, ...] = ()  # cells before EOS that gave no code: still masked, or holding an id with no sound
    kind: Literal["committed"] = field(default="committed", repr=False)


@dataclass(frozen=True, eq=False)
class Audio:
    segment: int
    offset: int  # in samples, from the start of the whole speech
    samples: np.ndarray  # float32, mono
    sample_rate: int


@dataclass(frozen=True)
class Finished:
    """Passes and times count from the start of the request, and leave out time that the caller took."""

    segment: int
    reason: Literal["eos", "length"]
    passes: int
    first_audio_s: float
    elapsed_s: float
    audio_s: float
    sound_s: float = 0.0  # this segment's own, without the pauses around it
    more: bool = False  # whether its request has another segment
    kind: Literal["finished"] = field(default="finished", repr=False)

    @property
    def rtf(self) -> float:
        return self.elapsed_s / self.audio_s if self.audio_s else 0.0


Event = Started | Revealed | Committed | Audio | Finished
