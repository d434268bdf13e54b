"""A run's settings: a preset, then a TOML file, then single keys. A key that is unknown or has no effect is refused."""

import difflib
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dllm_tts.errors import SettingError
from dllm_tts.text.files import read_text

PRESETS = ("tiny", "mini", "paper", "realtime")
_Count = Annotated[int, Field(ge=1)]
_Amount = Annotated[int, Field(ge=0)]
_Share = Annotated[float, Field(ge=0, le=1)]
_MOST_FILE_CHARACTERS = 100_000

# These change how the work is done or reported, so a run may go on with other values.
FREE = frozenset("steps epochs micro_tokens precision shard workers log_every save_every samples".split())
SHAPE = frozenset("width layers heads hidden".split())
_MINI_ONLY = frozenset("codec_learning_rate new_voices".split())
_NOT_MINI = frozenset(
    """base groups block_size prompt_s stranger_share english unguided_share bidirectional_steps
    decoding_steps temperature guidance""".split()
)


class Config(BaseModel):
    """The defaults are the paper's, where it states any. docs/training.md describes each key."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    steps: _Amount = 0  # zero leaves the length to `epochs`
    epochs: float = Field(20, gt=0)
    batch_size: int = Field(128, ge=1, le=65_536)
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: _Share = 1e-4
    warmup_share: _Share = 0.01
    decay: Literal["cosine", "linear"] = "cosine"
    decay_share: float = Field(1.0, gt=0, le=1)
    weight_decay: _Share = 0.01
    average: float = Field(0.999, ge=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)

    micro_tokens: _Amount = 0  # zero leaves it to the model's size and the device
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    shard: bool = False
    workers: int = Field(2, ge=0, le=64)
    log_every: _Count = 50
    save_every: _Count = 2000
    held_out: int = Field(128, ge=0, le=4096)
    samples: int = Field(2, ge=0, le=64)

    base: str = ""
    width: _Count = 896
    layers: _Count = 24
    heads: _Count = 14
    groups: _Count = 1
    hidden: _Count = 4864

    block_size: int = Field(32, ge=4, le=128)
    prompt_s: float = Field(5.0, ge=0.5, le=15)
    stranger_share: _Share = 0.0
    english: bool = True
    unguided_share: float = Field(0.0, ge=0, lt=1)
    bidirectional_steps: _Amount = 0
    decoding_steps: int = Field(16, ge=1, le=128)
    temperature: float = Field(0.0, ge=0, le=2)
    guidance: float = Field(0.0, ge=0, le=5)

    codec_learning_rate: _Share = 0.0
    new_voices: bool = True


def given_keys(file: Path | None, assignments: Sequence[str]) -> dict[str, Any]:
    """What the user set, in a file and as `key=value`."""
    try:
        given = tomllib.loads(read_text(file, _MOST_FILE_CHARACTERS)) if file else {}
    except tomllib.TOMLDecodeError as error:
        raise SettingError(f"{file} is not TOML, such as “learning_rate = 1e-4” ({error}).") from error
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise SettingError(f"--set takes a key, “=” and a value, as in batch_size=64, not “{assignment}”.")
        given[key] = value if key == "base" else _typed(value)
    return {key.replace("-", "_"): value for key, value in given.items()}


def configure(preset: str, codec: str, given: Mapping[str, Any], fine_tuning: bool = False) -> Config:
    if preset not in PRESETS:
        raise SettingError(f"There is no preset called “{preset}”; give {', '.join(PRESETS)}.")
    if preset != "tiny" and (preset == "mini") != (codec == "mini"):
        wanted = {"mini": "mini", "paper": "xcodec2", "realtime": "mimi"}[preset]
        raise SettingError(f"The data's codec is {codec}; for the preset {preset}, prepare it with --codec {wanted}.")
    values = tomllib.loads((Path(__file__).parent / "presets" / f"{preset}.toml").read_text(encoding="utf-8"))
    tuning = values.pop("fine_tuning")
    values |= (tuning if fine_tuning else {}) | ({"steps": 0} if "epochs" in given else {}) | dict(given)
    try:
        config = Config(**values)
    except ValidationError as error:
        raise SettingError(_complaint(error.errors()[0])) from error
    _check_effect(config, codec, set(given), fine_tuning)
    return config


def _typed(value: str) -> Any:
    for kind in (int, float):
        try:
            return kind(value)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(value.lower(), value)


def _complaint(fault: Mapping[str, Any]) -> str:
    key = fault["loc"][0]
    if fault["type"] != "extra_forbidden":
        return f"The setting {key} {fault['msg'].removeprefix('Input ')}, not {fault['input']!r}."
    near = difflib.get_close_matches(key, Config.model_fields, 1)
    return f"There is no training setting called “{key}”" + (f"; did you mean {near[0]}?" if near else ".")


def _check_effect(config: Config, codec: str, given: set[str], fine_tuning: bool) -> None:
    idle = {
        f"over the codec {codec}": _NOT_MINI if codec == "mini" else _MINI_ONLY,
        "with --init, whose checkpoint sets it": SHAPE | {"groups", "base"} if fine_tuning else set(),
        "with a base model, which sets it": SHAPE | {"groups"} if config.base else set(),
        "when steps is set": {"epochs"} if config.steps else set(),
    }
    for reason, keys in idle.items():
        if keys & given:
            raise SettingError(f"The setting {min(keys & given)} has no effect {reason}.")
    if config.width % (2 * config.heads) or config.heads % (2 if codec == "mini" else config.groups):
        needs = "even" if codec == "mini" else "a multiple of groups"
        raise SettingError(f"The width must be a multiple of twice the heads, and the heads must be {needs}.")
    if not config.learning_rate and not config.codec_learning_rate:
        raise SettingError("With a learning_rate of zero there is nothing to train.")
    if config.guidance and not config.unguided_share:
        raise SettingError("Guidance needs an unguided_share above zero, such as 0.1; or set guidance to 0.")
