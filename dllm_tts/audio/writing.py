"""Writes speech to a file, tagged as synthetic."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import soundfile
import soxr

from dllm_tts.errors import OutputError
from dllm_tts.storage import check_writable, replacing

SUFFIXES = (".wav", ".flac", ".mp3", ".opus")
SYNTHETIC_TAG = "Synthetic speech from DLLM-TTS Studio"
_USUAL_RATE = 48_000
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000, _USUAL_RATE)
_RATES = {".opus": _OPUS_RATES, ".mp3": (*_OPUS_RATES, 11_025, 22_050, 32_000, 44_100)}
_MOST_CHANNELS = {".mp3": 2, ".flac": 8}
_BYTES = {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_TAGS = ("title", "artist", "album", "date", "genre", "copyright", "comment")
_BLOCK = 1 << 16  # samples that are converted at once
_MOST_WAV_BYTES = 2**32 - 2**17  # its header counts bytes in 32 bits


def to_pcm16(samples: np.ndarray) -> np.ndarray:
    """The one rounding to 16 bits, so that what is streamed and what is saved are the same samples."""
    return np.rint(samples * 32768).clip(-32768, 32767).astype("<i2")


def check_audio_path(path: str | os.PathLike[str]) -> None:
    check_writable(path)
    if Path(path).suffix.lower() not in SUFFIXES:
        raise OutputError(f"Cannot write {path}: the name must end in one of {', '.join(SUFFIXES)}.")


def write_audio(path: str | os.PathLike[str], samples: np.ndarray, sample_rate: int, comment: str) -> None:
    write_pieces(path, [samples], sample_rate, comment)


def write_pieces(
    path: str | os.PathLike[str],
    pieces: Iterable[np.ndarray],
    sample_rate: int,
    comment: str,
    channels: int = 1,
    depth: str = "PCM_16",
    tags: Mapping[str, str] | None = None,
) -> None:
    """Writes float samples as they come, in the format that the name says, and as near to `depth` as that goes."""
    check_audio_path(path)
    suffix = Path(path).suffix.lower()
    if channels > (most_channels := _MOST_CHANNELS.get(suffix, channels)):
        raise OutputError(f"Cannot write {path}: its format holds at most {most_channels} channels; use .wav.")
    blocks: Iterable[np.ndarray] = (piece[at : at + _BLOCK] for piece in pieces for at in range(0, len(piece), _BLOCK))
    if sample_rate not in _RATES.get(suffix, [sample_rate]):
        blocks, sample_rate = _resampled(blocks, sample_rate, channels), _USUAL_RATE
    # libsndfile garbles a stereo MP3 that is given as whole numbers.
    depth = {".wav": depth, ".flac": "PCM_16" if depth == "PCM_16" else "PCM_24", ".mp3": "FLOAT"}.get(suffix, "PCM_16")
    kind = {".opus": {"format": "OGG", "subtype": "OPUS"}, ".mp3": {}}.get(suffix, {"subtype": depth})
    with replacing(path) as scratch:
        try:
            with soundfile.SoundFile(scratch, "w", sample_rate, channels, **kind) as file:
                for name, text in {**(tags or {}), "comment": comment}.items():
                    if name in _TAGS and text:
                        setattr(file, name, text)
                for block in blocks:
                    if suffix == ".wav" and (file.frames + len(block)) * channels * _BYTES[depth] > _MOST_WAV_BYTES:
                        raise OSError("a WAV file holds at most 4 GB; use .flac")
                    file.write(_rounded(block, depth))
        except soundfile.LibsndfileError as error:
            raise OSError(error.error_string.rstrip(".")) from error


def _rounded(samples: np.ndarray, depth: str) -> np.ndarray:
    """libsndfile scales floats differently on the way out and in, so whole numbers are made here."""
    if depth not in ("PCM_24", "PCM_32"):
        return to_pcm16(samples) if depth == "PCM_16" else samples
    steps = 2 ** (8 * _BYTES[depth] - 1)
    return (np.rint(samples.astype(float) * steps).clip(-steps, steps - 1) * (2**31 // steps)).astype(np.int32)


def _resampled(blocks: Iterable[np.ndarray], rate: int, channels: int) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(rate, _USUAL_RATE, channels)
    for block in blocks:
        yield stream.resample_chunk(block.astype(np.float32).reshape(-1, channels))
    yield stream.resample_chunk(np.zeros((0, channels), np.float32), last=True)
