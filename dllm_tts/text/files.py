"""Reads a text file."""

from pathlib import Path

from dllm_tts.errors import TextError


def read_text(file: Path, most_characters: int, name: str = "") -> str:
    """`name` stands for the file in messages."""
    name = name or str(file)
    try:
        with file.expanduser().open(encoding="utf-8-sig") as opened:
            content = opened.read(most_characters + 1)
    except OSError as error:
        raise TextError(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise TextError(f"{name} is not UTF-8 text; save it as UTF-8.") from error
    if "\0" in content:
        raise TextError(f"{name} is not UTF-8 text; save it as UTF-8.")
    if len(content) > most_characters:
        raise TextError(f"{name} has more than {most_characters:,} characters, the most for one request.")
    return content
