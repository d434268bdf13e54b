"""The `.dllm` file: two lines of JSON, the voices, the takes and a checksum. Nothing in it is compressed or a path."""

import json
import os
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dllm_tts.diffusion.settings import Settings
from dllm_tts.errors import DllmTtsError, FormatError, OutputError
from dllm_tts.projects.cast import MOST_SPEAKERS, Cast
from dllm_tts.projects.journal import fingerprint
from dllm_tts.projects.lines import Line, Take
from dllm_tts.storage import check_writable, replacing
from dllm_tts.text.normalise import MOST_CHARACTERS
from dllm_tts.text.pauses import MOST_PAUSES_S
from dllm_tts.text.pronunciations import MOST_ENTRIES, respeller
from dllm_tts.voices import LARGEST_VOICE_BYTES, pack, unpack

if TYPE_CHECKING:
    from dllm_tts.projects.project import Project

FORMAT, VERSION, SUFFIX = "dllm-tts-project", 1, ".dllm"
LARGEST_BYTES, LARGEST_INDEX_BYTES = 8 * 10**9, 64 * 10**6
MOST_VALUES = 3_000_000  # in the index: about 100,000 takes
LONGEST_LINE, LONGEST_NAME = 2000, 255  # characters
MOST_SILENCE_S = MOST_PAUSES_S + 10

Name = Annotated[str, Field(max_length=LONGEST_NAME)]
Text = Annotated[str, Field(max_length=MOST_CHARACTERS)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Index = Annotated[int, Field(ge=0)]
Chosen = Annotated[dict[Name, bool | int | float | Name], Field(max_length=50)]


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Take(_Strict):
    length: int = Field(gt=0)
    sample_rate: int = Field(ge=8000, le=48_000)
    seed: Seed
    text: Text
    respelt: Text
    reading: str
    model: Name
    voice: Name
    settings: Chosen
    changed: tuple[Name, ...] = Field(max_length=50, fail_fast=True)
    warnings: tuple[str, ...] = Field(max_length=1000, fail_fast=True)
    revision: Name = ""


class _Line(_Strict):
    speaker: Name
    text: Text
    pause_s: float | None = Field(ge=0)
    paragraph: bool
    takes: list[_Take] = Field(fail_fast=True)
    chosen: Index | None


class _Role(_Strict):
    speaker: Name
    voice: Index
    label: Name
    stand_in: bool


class _Contents(_Strict):
    seed: Seed
    model: Name
    settings: Chosen
    settings_meant: bool = False  # otherwise they may also list what were the model's defaults
    pronunciations: dict[str, str] = Field(max_length=MOST_ENTRIES)
    script: Text | None
    voices: list[Annotated[int, Field(gt=0, le=LARGEST_VOICE_BYTES)]] = Field(max_length=1000, fail_fast=True)
    cast: list[_Role] = Field(max_length=MOST_SPEAKERS, fail_fast=True)
    designed: dict[Name, Index] = Field(max_length=MOST_SPEAKERS)
    lines: list[_Line] = Field(max_length=MOST_CHARACTERS, fail_fast=True)


def check_project_path(path: str | os.PathLike[str]) -> None:
    check_writable(path)
    if Path(path).suffix.lower() != SUFFIX:
        raise OutputError(f"Cannot write {path}: the name must end in {SUFFIX}.")


def write(project: "Project", path: str | os.PathLike[str]) -> None:
    """Refuses to write what `read` would refuse."""
    check_project_path(path)
    cast = project.casting
    voices = {fingerprint(voice): voice for voice in [*cast.voices.values(), *cast.designed.values()]}
    packed = [pack(voice) for voice in voices.values()]
    lines = [replace(line, takes=list(line.takes)) for line in project.lines]  # a stream may be adding takes
    index = _index(project, lines, {key: number for number, key in enumerate(voices)}, list(map(len, packed)))
    try:
        if _length(_parse(index)) + len(index) > LARGEST_BYTES - 1000:
            raise ValueError(f"it would be larger than {LARGEST_BYTES // 10**9} GB")
    except ValueError as error:
        cause = (
            ".".join(map(str, error.errors()[0]["loc"])) + " is invalid"
            if isinstance(error, ValidationError)
            else error
        )
        raise OutputError(f"Cannot write {path}: {cause}.") from error
    opening, checksum = json.dumps({"format": FORMAT, "version": VERSION}).encode() + b"\n", 0
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(opening)
        for piece in _pieces(index, packed, lines):
            file.write(piece)
            checksum = zlib.crc32(piece, checksum)
        file.write(checksum.to_bytes(4, "little"))


def read(project: "Project", path: str | os.PathLike[str], most_bytes: int) -> None:
    """Fills an empty project."""
    name, file_path = f"“{Path(path).name}”", Path(path).expanduser()
    try:
        if (size := file_path.stat().st_size) > most_bytes:
            raise FormatError(f"{name} is larger than {most_bytes // 10**6:,} MB, the most for a project.")
        if not file_path.is_file():
            raise ValueError("a folder or a pipe")
        with file_path.open("rb") as file:
            opening = json.loads(file.readline(200))
            if opening["format"] != FORMAT or type(opening["version"]) is not int:
                raise ValueError("another format")
            if opening["version"] > VERSION:
                raise FormatError(f"{name} is a version {opening['version']} project; upgrade dllm-tts to open it.")
            _fill(project, file, size, f"A voice in {name}")
    except OSError as error:
        raise FormatError(f"Cannot read {name}: {error.strerror}.") from error
    except _OverLimit as error:
        raise FormatError(f"{name} cannot be opened: {error}.") from error
    except (ValueError, LookupError, TypeError) as error:
        raise FormatError(f"{name} is not a project, or is damaged.") from error


class _OverLimit(ValueError):
    pass


def _index(project: "Project", lines: list[Line], numbers: dict[str, int], voice_sizes: list[int]) -> bytes:
    cast = project.casting
    roles = [
        {"speaker": n, "voice": numbers[fingerprint(v)], "label": cast.labels[n], "stand_in": n in cast.stand_ins}
        for n, v in cast.voices.items()
    ]
    contents = {
        "seed": project.seed,
        "model": project.model,
        "settings": project.asked(""),
        "settings_meant": True,
        "pronunciations": dict(project.pronunciations),
        "script": project.typed,
        "voices": voice_sizes,
        "cast": roles,
        "designed": {key: numbers[fingerprint(voice)] for key, voice in cast.designed.items()},
        "lines": [vars(line) | {"takes": list(map(_about, line.takes))} for line in lines],
    }
    text = json.dumps(contents, ensure_ascii=False, separators=(",", ":"), default=lambda number: number.item())
    return text.encode(errors="replace") + b"\n"


def _about(take: Take) -> dict[str, object]:
    return {"length": len(take.pcm)} | {name: value for name, value in vars(take).items() if name != "pcm"}


def _pieces(index: bytes, voices: list[bytes], lines: list[Line]) -> Iterator[bytes]:
    yield from [index, *voices]
    yield from (take.pcm.astype("<i2").tobytes() for line in lines for take in line.takes)


def _parse(index: bytes) -> _Contents:
    # Parsing takes many times the memory of what is parsed, so the values are counted first, by their separators.
    if len(index) > LARGEST_INDEX_BYTES or index.count(b",") + index.count(b"[") > MOST_VALUES:
        raise _OverLimit("its list of lines and takes is too large (the most is about 100,000 takes)")
    contents = _Contents.model_validate_json(index)
    lines, takes = contents.lines, [take for line in contents.lines for take in line.takes]
    if sum(len(line.text) for line in lines) > MOST_CHARACTERS or sum(x.pause_s or 0 for x in lines) > MOST_SILENCE_S:
        raise _OverLimit(f"it has more than {MOST_CHARACTERS:,} characters or {MOST_PAUSES_S:,} s of pauses")
    if any(line.chosen is not None and line.chosen >= len(line.takes) for line in lines):
        raise ValueError("a chosen take is missing")
    if {line.speaker for line in lines if line.text} - {role.speaker for role in contents.cast}:
        raise ValueError("a speaker has no voice")
    try:
        respeller(contents.pronunciations)
        for settings in {tuple(chosen.items()) for chosen in [contents.settings, *(take.settings for take in takes)]}:
            Settings(**dict(settings))  # type: ignore[arg-type]
    except DllmTtsError as error:
        raise ValueError(str(error).rstrip(".")) from error
    except TypeError as error:
        raise ValueError("it has a setting that no model has") from error
    return contents


def _length(contents: _Contents) -> int:
    """Of all that follows the index, in bytes."""
    return sum(contents.voices) + sum(2 * take.length for line in contents.lines for take in line.takes) + 4


def _meant(contents: _Contents) -> dict[str, Any]:
    """The settings that were chosen. An earlier model's defaults would suit its successor badly."""
    takes = [take for line in contents.lines for take in line.takes if take.model == contents.model]
    defaults = {pair for take in takes for pair in take.settings.items() if pair[0] not in take.changed}
    return dict(pair for pair in contents.settings.items() if contents.settings_meant or pair not in defaults)


def _fill(project: "Project", file: BinaryIO, size: int, voice_label: str) -> None:
    contents = _parse(index := file.readline(LARGEST_INDEX_BYTES + 1))
    if file.tell() + _length(contents) != size:
        raise ValueError("cut short, or added to")
    checksum = zlib.crc32(index)

    def piece(length: int) -> bytes:
        nonlocal checksum
        checksum = zlib.crc32(data := file.read(length), checksum)
        return data

    def take(about: _Take) -> Take:
        return Take(np.frombuffer(piece(2 * about.length), "<i2"), **about.model_dump(exclude={"length"}))

    voices = [unpack(piece(length), voice_label) for length in contents.voices]
    project.lines = [
        Line(**line.model_dump(exclude={"takes"}), takes=list(map(take, line.takes))) for line in contents.lines
    ]
    if file.read(4) != checksum.to_bytes(4, "little"):
        raise ValueError("its bytes have changed")
    project.seed, project.model, project.typed = contents.seed, contents.model, contents.script
    project.settings, project.pronunciations = _meant(contents), contents.pronunciations
    project.casting = Cast(
        {role.speaker: voices[role.voice] for role in contents.cast},
        {role.speaker: role.label for role in contents.cast},
        {role.speaker for role in contents.cast if role.stand_in},
        {key: voices[number] for key, number in contents.designed.items()},
    )
