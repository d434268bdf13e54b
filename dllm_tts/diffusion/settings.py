"""What a caller may choose about decoding."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from dllm_tts.errors import SettingError

GREEDY_BELOW = 1e-3  # a temperature under this takes the likeliest code
PAPER_CONTROLS = ("steps", "block_size", "threshold", "temperature", "order", "follow_text", "speed")
ORDERS = ("confidence", "position")
RANGES: dict[str, tuple[float, float]] = {
    "steps": (1, 128),
    "block_size": (4, 128),
    "threshold": (0.0, 1.0),
    "temperature": (0.0, 2.0),
    "speed": (0.25, 4.0),
    "guidance": (0.0, 5.0),
    "expressiveness": (0.0, 2.0),
    "duration": (0.0, 36_000.0),
    "seed": (0, 2**32 - 1),
}
MEANINGS = {
    "language": "The text's language, by name or id.",
    "design": "Attributes of a new voice, such as “female, low pitch, british accent”.",
    "expressiveness": "Higher is more dramatic.",
    "guidance": "How strongly the speech is pulled towards the text and the voice. Zero is faster.",
    "steps": "The most forward passes for one block. Fewer is faster and rougher.",
    "block_size": "Frames that are denoised together.",
    "threshold": "A code surer than this is revealed at once.",
    "temperature": "How much chance there is in the codes. Zero leaves none.",
    "order": "Which cells go when too few pass the threshold: by confidence or by position.",
    "follow_text": "Allow only codes that say the text's sounds in order.",
    "speed": "One is the voice's own pace.",
    "duration": "Seconds that the speech should last. Zero leaves it to the speed.",
}


def check(name: str, value: Any) -> float:
    """Returns `value` as a plain number, if it is in the setting's range."""
    low, high = RANGES[name]
    whole = isinstance(low, int)
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not (number and low <= value <= high and not (whole and value % 1)):
        kind = "a whole number" if whole else "a number"
        raise SettingError(f"The {name.replace('_', ' ')} must be {kind} from {low} to {high}, not {value!r}.")
    return type(low)(value)


@dataclass(frozen=True)
class Settings:
    """The defaults here are the paper's rule. A model has its own, and takes only the settings that its spec lists."""

    steps: int = 16
    block_size: int = 32
    threshold: float = 0.6
    temperature: float = 0.0
    order: str = "confidence"
    follow_text: bool = False
    speed: float = 1.0
    guidance: float = 0.0
    expressiveness: float = 0.5
    language: str = ""
    design: str = ""
    duration: float = 0.0

    def __post_init__(self) -> None:
        for name in RANGES:
            if name != "seed":
                object.__setattr__(self, name, check(name, getattr(self, name)))
        for name in ("language", "design"):
            if not isinstance(words := getattr(self, name), str) or len(words) > 200:
                raise SettingError(f"The {name} must be text of at most 200 characters.")
        if not isinstance(self.follow_text, bool):
            raise SettingError(f"The setting follow_text must be True or False, not {self.follow_text!r}.")
        if self.order not in ORDERS:
            raise SettingError(f"The order must be {' or '.join(map(repr, ORDERS))}, not {self.order!r}.")

    @property
    def rule(self) -> str:
        if self.temperature == 0 and self.order == "confidence" and not self.follow_text:
            return "the paper's rule: the likeliest codes, surest first"
        unsampled = "typical codes, not sampled" if self.follow_text else "the likeliest codes"
        codes = f"codes sampled at temperature {self.temperature:g}" if self.temperature else unsampled
        kept = " and kept to the text" if self.follow_text else ""
        return f"{codes}{kept}, {'surest' if self.order == 'confidence' else 'earliest'} first"
