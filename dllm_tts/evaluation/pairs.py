"""Reads Seed-TTS-eval's `meta.lst`: `id|prompt text|prompt path|target text`, then a target path if there is one."""

import re
from dataclasses import dataclass
from pathlib import Path

from dllm_tts.errors import FormatError


@dataclass(frozen=True)
class Pair:
    name: str
    transcript: str
    prompt: Path
    text: str
    recording: Path | None

    @property
    def speaker(self) -> str:
        """The list has no such column. A LibriSpeech name begins with it; any other prompt is its own speaker."""
        match = re.fullmatch(r"(\d+)-\d+-\d+", self.prompt.stem)
        return match[1] if match else str(self.prompt)


def read_pairs(path: Path) -> list[Pair]:
    try:
        rows = path.read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise FormatError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    pairs = []
    for number, row in enumerate(rows, 1):
        if not row.strip():
            continue
        fields = [field.strip() for field in row.split("|")]
        if len(fields) not in (4, 5):
            raise FormatError(f"Line {number} of {path} is not “id|prompt text|prompt path|target text”.")
        name, transcript, prompt, text, recording = [*fields, ""][:5]
        clip, real = (path.parent / part.replace("\\", "/") for part in (prompt, recording))
        if not clip.is_file():
            raise FormatError(f"Line {number} of {path} names a prompt that does not exist: {prompt}.")
        pairs.append(Pair(name, transcript, clip, text, real if recording else None))
    if not pairs:
        raise FormatError(f"{path} lists no pairs.")
    return pairs
