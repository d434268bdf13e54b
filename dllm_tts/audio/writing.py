"""Writes speech to a file, tagged as synthetic."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr

from dllm_tts.errors import OutputError
from dllm_tts.storage import check_writable, replacing

SUFFIXES = (".wav", ".flac", ".mp3", ".opus")
SYNTHETIC_TAG = "Synthetic speech from DLLM-TTS Studio"
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000, 48_000)
_BLOCK = 1 << 16  # samples that are converted at once
_MOST_WAV_SAMPLES = 2**31 - 2**16  # its header counts bytes in 32 bits


def to_pcm16(samples: np.ndarray) -> np.ndarray:
    """The one rounding to 16 bits, so that what is streamed and what is saved are the same samples."""
    return np.rint(samples * 32768).clip(-32768, 32767).astype("<i2")


def check_audio_path(path: str | os.PathLike[str]) -> None:
    check_writable(path)
    if Path(path).suffix.lower() not in SUFFIXES:
        raise OutputError(f"Cannot write {path}: the name must end in one of {', '.join(SUFFIXES)}.")


def write_audio(path: str | os.PathLike[str], samples: np.ndarray, sample_rate: int, comment: str) -> None:
    write_pieces(path, [samples], sample_rate, comment)


def write_pieces(path: str | os.PathLike[str], pieces: Iterable[np.ndarray], sample_rate: int, comment: str) -> None:
    """Writes float samples as they come, in the format that the name says."""
    check_audio_path(path)
    suffix = Path(path).suffix.lower()
    blocks: Iterable[np.ndarray] = (piece[at : at + _BLOCK] for piece in pieces for at in range(0, len(piece), _BLOCK))
    kind = {"format": "OGG", "subtype": "OPUS"} if suffix == ".opus" else {}
    if kind and sample_rate not in _OPUS_RATES:
        blocks, sample_rate = _resampled(blocks, sample_rate, _OPUS_RATES[-1]), _OPUS_RATES[-1]
    with replacing(path) as scratch:
        try:
            with soundfile.SoundFile(scratch, "w", sample_rate, 1, **kind) as file:
                file.comment = comment
                for block in blocks:
                    if suffix == ".wav" and file.frames + len(block) > _MOST_WAV_SAMPLES:
                        raise OSError("a WAV file holds at most 4 GB; use .flac")
                    file.write(to_pcm16(block))
        except soundfile.LibsndfileError as error:
            raise OSError(error.error_string.rstrip(".")) from error


def _resampled(blocks: Iterable[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(rate, new_rate, 1)
    for block in blocks:
        yield stream.resample_chunk(block.astype(np.float32))
    yield stream.resample_chunk(np.zeros(0, np.float32), last=True)
