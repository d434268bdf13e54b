"""A voice is a stretch of a recording and, if it is known, what is said in it."""

import hashlib
import json
import os
import zlib
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path

import numpy as np
from anyascii import anyascii
from platformdirs import user_data_path
from pydantic import BaseModel, ConfigDict, Field

from dllm_tts.audio.cleaning import levelled
from dllm_tts.audio.reading import HIGHEST_RATE, read_audio
from dllm_tts.audio.reference import speech_window
from dllm_tts.errors import AudioError, FormatError
from dllm_tts.text.names import name_key

FORMAT, VERSION, SUFFIX = "dllm-tts-voice", 1, ".voice"
LARGEST_VOICE_BYTES = 8_000_000
LONGEST_TRANSCRIPT = 10_000  # characters
_SHORTEST_S, _LONGEST_S = 0.5, 30
_OPENING = json.dumps({"format": FORMAT})[:-1].encode()
_EXAMPLES = Path(__file__).parent / "examples"


@dataclass(frozen=True, eq=False)
class Voice:
    samples: np.ndarray = field(repr=False)  # float32, mono
    sample_rate: int
    transcript: str | None = None
    start_s: float = 0.0  # where the samples begin in the recording
    set_aside: str = field(default="", repr=False)  # a transcript that was given for a longer recording
    checked: bool = field(default=False, repr=False)  # the transcript is known to be this recording's

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate

    def heard_as(self, heard: str, sure: bool) -> "Voice":
        """With a recogniser's transcript, if the one that was given is absent or plainly wrong.

        One that was set aside counts if it is plainly a correction of what was heard.
        """
        if not self.transcript:
            return replace(
                self, transcript=self.set_aside if _likeness(self.set_aside, heard) > 0.85 else heard, checked=True
            )
        wrong = sure and _likeness(self.transcript, heard) < 0.4
        return replace(self, transcript=heard, checked=True) if wrong else self


def _likeness(given: str, heard: str) -> float:
    """The share of their letters that are in common runs of three or more, whatever script each is written in."""
    first, second = ("".join(filter(str.isalnum, anyascii(x))).lower() for x in (given[: 4 * len(heard)], heard))
    runs = SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
    return 2 * sum(run.size for run in runs if run.size >= 3) / max(1, len(first) + len(second))


@dataclass(frozen=True)
class Example:
    path: Path
    description: str
    transcript: str
    credit: str


@cache
def examples() -> dict[str, Example]:
    """The voices that come with the package. The first is the default."""
    listing = json.loads((_EXAMPLES / "voices.json").read_text(encoding="utf-8"))
    return {name: Example(_EXAMPLES / f"{name}.flac", **about) for name, about in listing.items()}


@cache
def example_voice(name: str) -> Voice:
    """Always the same object, so that a model encodes it once."""
    return replace(_from_clip(examples()[name].path, examples()[name].transcript), checked=True)


def saved_folder() -> Path:
    home = os.environ.get("DLLM_TTS_HOME") or user_data_path("dllm-tts", appauthor=False)
    return Path(home).expanduser().absolute() / "voices"


def saved_path(folder: Path, name: str) -> Path:
    return folder / (hashlib.sha256(name_key(name).encode(errors="replace")).hexdigest()[:32] + SUFFIX)


def open_voice(source: str | os.PathLike[str], transcript: str | None = None) -> Voice:
    """From a recording, a `.voice` file, or the name of an example or a saved voice. Servers use `Library.find`."""
    if not isinstance(source, str | os.PathLike):
        raise AudioError(f"A voice is a file's path or a name, not {type(source).__name__}.")
    path, name, given = Path(os.path.expanduser(source)), os.fspath(source), (transcript or "").strip()
    if os.path.isfile(path):
        if not _is_voice_file(path):
            return _from_clip(path, given)
        voice = read_voice(path)
    elif name_key(name) in examples():
        voice = example_voice(name_key(name))
    elif os.path.isfile(saved := saved_path(saved_folder(), name)):
        voice = read_voice(saved, name)
    else:
        raise AudioError(f"“{name}” is neither a file, a saved voice nor an example voice ({', '.join(examples())}).")
    return _described(voice, given, whole=True) if given else voice


def _from_clip(path: Path, transcript: str) -> Voice:
    samples, sample_rate = read_audio(path)
    window, whole = speech_window(samples, sample_rate, path.name)
    voice = Voice(levelled(samples[window]), sample_rate, start_s=window.start / sample_rate)
    return _described(voice, transcript, whole)


def _described(voice: Voice, transcript: str, whole: bool) -> Voice:
    """The transcript of a whole recording does not describe a part of it."""
    if whole and len(transcript) <= LONGEST_TRANSCRIPT:
        return replace(voice, transcript=transcript or None, set_aside="", checked=False)
    return replace(voice, transcript=None, set_aside=transcript[:LONGEST_TRANSCRIPT])


class _Header(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    name: str = Field(max_length=1000)
    sample_rate: int = Field(ge=1000, le=HIGHEST_RATE)
    transcript: str | None = Field(max_length=LONGEST_TRANSCRIPT)
    set_aside: str = Field(max_length=LONGEST_TRANSCRIPT)
    start_s: float = Field(ge=0)
    checked: bool = False
    crc32: int


def pack(voice: Voice, name: str = "") -> bytes:
    """A line of JSON, and then the samples as little-endian float32."""
    sound = voice.samples.astype("<f4").tobytes()
    header = {"format": FORMAT, "version": VERSION, "name": name, "sample_rate": int(voice.sample_rate)}
    header |= {"transcript": voice.transcript, "set_aside": voice.set_aside, "start_s": float(voice.start_s)}
    data = (
        json.dumps(header | {"checked": voice.checked, "crc32": zlib.crc32(sound)}, ensure_ascii=False).encode(
            errors="replace"
        )
        + b"\n"
        + sound
    )
    try:
        unpack(data)
    except FormatError as error:
        raise AudioError(
            f"A voice can be saved only with {_SHORTEST_S} to {_LONGEST_S} s of mono sound at up to "
            f"{HIGHEST_RATE // 1000} kHz, and a transcript of up to {LONGEST_TRANSCRIPT:,} characters."
        ) from error
    return data


def unpack(data: bytes, label: str = "The voice") -> Voice:
    """Trusts nothing in `data`. `label` names it in messages."""
    if len(data) > LARGEST_VOICE_BYTES:
        raise FormatError(f"{label} is larger than {LARGEST_VOICE_BYTES // 10**6} MB, so it is not a voice file.")
    line, _, sound = data.partition(b"\n")
    try:
        fields = json.loads(line)
        if fields["format"] != FORMAT or type(fields["version"]) is not int:
            raise ValueError("another format")
        if fields["version"] > VERSION:
            raise FormatError(f"{label} is a version {fields['version']} voice; upgrade dllm-tts to open it.")
        header, samples = _Header.model_validate(fields), np.frombuffer(sound, "<f4").astype(np.float32)
        if zlib.crc32(sound) != header.crc32 or not _SHORTEST_S <= len(samples) / header.sample_rate <= _LONGEST_S:
            raise ValueError("the samples have changed")
        if not 0 < np.abs(samples).max() < 1e6:
            raise ValueError("silent, or not numbers")
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise FormatError(f"{label} is not a voice file, or is damaged.") from error
    return Voice(samples, header.sample_rate, header.transcript, header.start_s, header.set_aside, header.checked)


def read_voice(path: Path, name: str | None = None) -> Voice:
    label = f"“{name or path.name}”"
    try:
        with path.open("rb") as file:
            return unpack(file.read(LARGEST_VOICE_BYTES + 1), label)
    except OSError as error:
        raise FormatError(f"Cannot read {label}: {error.strerror}.") from error


def stored_name(path: Path) -> str:
    """The name in a voice file, without reading its samples; empty if it has none, or cannot be read."""
    try:
        with path.open("rb") as file:
            name = json.loads(file.readline(LARGEST_VOICE_BYTES))["name"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return ""
    return name if isinstance(name, str) else ""


def _is_voice_file(path: Path) -> bool:
    """By its content, or by its name, so that a damaged one gets the right message."""
    try:
        with path.open("rb") as file:
            opening = file.read(len(_OPENING))
    except OSError as error:
        raise AudioError(f"Cannot read “{path.name}”: {error.strerror}.") from error
    return opening == _OPENING or path.suffix.lower() == SUFFIX
