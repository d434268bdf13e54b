"""What a caller may choose about decoding."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from dllm_tts.errors import SettingError

ORDERS = ("confidence", "position")
RANGES: dict[str, tuple[float, float]] = {
    "steps": (1, 128),
    "block_size": (4, 128),
    "threshold": (0.0, 1.0),
    "temperature": (0.0, 2.0),
    "speed": (0.25, 4.0),
    "seed": (0, 2**32 - 1),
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
    """The defaults here are the paper's rule. A checkpoint may name its own."""

    steps: int = 16
    block_size: int = 32
    threshold: float = 0.6
    temperature: float = 0.0  # zero takes the most likely code
    order: str = "confidence"  # which cells make up the count when too few pass the threshold
    follow_text: bool = False  # propose only codes that say the text's sounds in order
    speed: float = 1.0

    def __post_init__(self) -> None:
        for name in ("steps", "block_size", "threshold", "temperature", "speed"):
            object.__setattr__(self, name, check(name, getattr(self, name)))
        if not isinstance(self.follow_text, bool):
            raise SettingError(f"The setting follow_text must be True or False, not {self.follow_text!r}.")
        if self.order not in ORDERS:
            raise SettingError(f"The order must be {' or '.join(map(repr, ORDERS))}, not {self.order!r}.")

    def changed(self, **changes: Any) -> "Settings":
        """A copy with `changes`, where None leaves a setting as it is."""
        if unknown := sorted(changes.keys() - vars(self)):
            raise SettingError(f"There is no setting called {unknown[0]!r}; there are seed, {', '.join(vars(self))}.")
        return replace(self, **{name: value for name, value in changes.items() if value is not None})

    @property
    def rule(self) -> str:
        if self.temperature == 0 and self.order == "confidence" and not self.follow_text:
            return "the paper's rule: the likeliest codes, surest first"
        codes = f"codes sampled at temperature {self.temperature:g}" if self.temperature else "the likeliest codes"
        kept = " and kept to the text" if self.follow_text else ""
        return f"{codes}{kept}, {'surest' if self.order == 'confidence' else 'earliest'} first"
