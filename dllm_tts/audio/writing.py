"""Writes speech to a file, tagged as synthetic."""

import os
from pathlib import Path

import numpy as np
import soundfile

from dllm_tts.errors import OutputError
from dllm_tts.storage import check_writable, replacing

SUFFIXES = (".wav", ".flac", ".mp3")
SYNTHETIC_TAG = "Synthetic speech from DLLM-TTS Studio"


def to_pcm16(samples: np.ndarray) -> np.ndarray:
    """The one rounding to 16 bits, so that what is streamed and what is saved are the same samples."""
    return np.rint(samples * 32768).clip(-32768, 32767).astype("<i2")


def check_audio_path(path: str | os.PathLike[str]) -> None:
    check_writable(path)
    if Path(path).suffix.lower() not in SUFFIXES:
        raise OutputError(f"Cannot write {path}: the name must end in one of {', '.join(SUFFIXES)}.")


def write_audio(path: str | os.PathLike[str], samples: np.ndarray, sample_rate: int, comment: str) -> None:
    check_audio_path(path)
    with replacing(path) as scratch:
        try:
            with soundfile.SoundFile(scratch, "w", sample_rate, 1) as file:
                file.comment = comment
                file.write(to_pcm16(samples))
        except soundfile.LibsndfileError as error:
            raise OSError(error.error_string.rstrip(".")) from error
