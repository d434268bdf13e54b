"""What the pipeline needs from a kind of model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from dllm_tts.diffusion.loop import Job
from dllm_tts.diffusion.settings import PAPER_CONTROLS, Settings
from dllm_tts.errors import SettingError
from dllm_tts.voices import Voice

Prompt = TypeVar("Prompt")


@dataclass(frozen=True)
class Spec:
    """What a model offers. The interfaces take their controls and notices from here."""

    defaults: Settings
    controls: tuple[str, ...] = PAPER_CONTROLS
    about: str = ""
    restriction: str = ""  # what its licence forbids, to be shown wherever it is chosen
    rule: str = ""  # how it decodes, if the settings do not say
    hint: str = ""  # what its text may hold besides words
    choices: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)  # a setting's labels and values
    needs_transcript: bool = False
    large: bool = False  # it wants a GPU, or else every core
    line_characters: int = 0  # the most text for one request; zero is a sentence
    editor: str = ""  # the class that edits with this model, imported only when it is needed; empty if it cannot edit

    def settings(self, model: str, **changes: Any) -> Settings:
        """The defaults with `changes`, where None leaves a setting as it is."""
        given = {name: value for name, value in changes.items() if value is not None}
        if unknown := sorted((given.keys() - self.controls) | (changes.keys() - vars(self.defaults))):
            raise SettingError(
                f"{model} has no setting called {unknown[0]!r}; it has seed, {', '.join(self.controls)}."
            )
        return replace(self.defaults, **given)


@dataclass(frozen=True)
class Pace:
    """How a model shares the machine among its jobs."""

    look_ahead: int = 7  # how many of a caller's later requests may be under way
    lanes: int = 1  # passes that may run at once
    one_thread: bool = False  # whether each operation keeps to one core
    helped: bool = False  # whether a thread of its own fills a lane that the callers leave spare


@dataclass(frozen=True)
class Segment:
    text: str  # as it is read
    job: Job
    sound: Callable[[Sequence[int], bool], np.ndarray]  # a block's codes, and whether it is the last, to samples
    pause_s: float = 0.0  # before the next segment
    dropped: str = ""
    sounds: tuple[str, ...] = ()  # for each word of the text, the labels of its sounds with spaces between


class Family(Protocol[Prompt]):
    """Weights with no request's state."""

    sample_rate: int
    frame_rate: float
    vocabulary: int  # the codes below this stand for sound
    pace: Pace

    def prompt(self, voice: Voice) -> Prompt:
        """All that can be worked out from a voice alone."""

    def segments(self, text: str, prompt: Prompt | None, settings: Settings, seed: int) -> Iterator[Segment]:
        """Raises mistakes at once, and sets each segment up when it is taken. Only a designed voice has no prompt."""

    def reading(self, text: str) -> str:
        """The text as it will be read. Raises what `segments` would raise about it."""

    def label(self, code: int) -> str:
        """The sound that a code stands for, if it has a name."""

    def decode(self, codes: np.ndarray, prompt: Prompt, speed: float) -> np.ndarray:
        """The samples of any `[frames, codebooks]`, all at once."""

    def warm(self, prompt: Prompt) -> None:
        """Captures the graphs that common requests use."""
