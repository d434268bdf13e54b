"""Reads the sound of any container, by its content."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, chain
from pathlib import Path

import av
import numpy as np

from dllm_tts.audio.truncation import is_cut_short, stated_length_s
from dllm_tts.errors import AudioError

LONGEST_CLIP_S = 30 * 60
HIGHEST_RATE = 48_000
MOST_SAMPLES = LONGEST_CLIP_S * 96_000 * 2  # in all channels together, when each is kept
_DEPTHS = {"u8": "PCM_16", "s16": "PCM_16", "s32": "PCM_24", "dbl": "DOUBLE"}
_MIXED_AT_ONCE = 2**20  # samples, so that many channels take no more memory than one


def read_audio(path: str | os.PathLike[str]) -> tuple[np.ndarray, int]:
    """Mono float32 samples and their rate, which is the file's own up to 48 kHz."""
    too_long = AudioError(
        f"“{Path(path).name}” is longer than {LONGEST_CLIP_S // 60} minutes; cut a part with one speaker."
    )
    with _opened(path) as container:
        if _is_too_long(container, LONGEST_CLIP_S):
            raise too_long
    with _opened(path) as container:
        rate = min(container.streams.audio[0].cctx.rate or HIGHEST_RATE, HIGHEST_RATE)
        parts, length = [np.zeros(0, np.float32)], 0
        for part in _mixed(_decode(container, rate), _MIXED_AT_ONCE):
            parts.append(part)
            if (length := length + len(part)) > LONGEST_CLIP_S * rate:
                raise too_long
    return np.concatenate(parts), rate


def read_channels(path: str | os.PathLike[str]) -> tuple[np.ndarray, int, str, dict[str, str]]:
    """Exactly the file's `[samples, channels]`, their rate, libsndfile's name for their depth, and the file's tags."""
    with _opened(path) as container:
        stream = container.streams.audio[0]
        codec, tags = stream.cctx, {key.lower(): text for key, text in (container.metadata | stream.metadata).items()}
        rate, channels = codec.rate, codec.layout.nb_channels
        if not (rate and channels and codec.format):
            raise ValueError("no format")
        depth = "PCM_32" if "32" in codec.name and "pcm_f" not in codec.name else ""
        depth = depth or _DEPTHS.get(codec.format.packed.name, "FLOAT")
        longest_s = min(LONGEST_CLIP_S, MOST_SAMPLES // (rate * channels))
        too_long = AudioError(f"“{Path(path).name}” is longer than {longest_s / 60:.3g} minutes; cut it into parts.")
        if _is_too_long(container, longest_s):
            raise too_long
    kind, sound = np.dtype(float if depth in ("PCM_32", "DOUBLE") else np.float32), bytearray()  # which grows in place
    with _opened(path) as container:
        for piece in _decode(container, rate, "dbl" if kind.itemsize == 8 else "flt"):
            sound += piece.tobytes()
            if len(sound) > longest_s * rate * channels * kind.itemsize:
                raise too_long
    return np.frombuffer(sound, kind).reshape(-1, channels), rate, depth, tags


def decode_whole(content: bytes, name: str, longest_s: float) -> tuple[np.ndarray, int]:
    """As `read_audio` for a file's bytes, but a clip whose end is lost is refused, since its words would be too."""
    with _opened(name, content) as container:
        stream = container.streams.audio[0]
        rate, stated_s = min(stream.cctx.rate or HIGHEST_RATE, HIGHEST_RATE), stated_length_s(content, container)
        samples = next(_mixed(_decode(container, rate), longest_s * rate + 1), np.zeros(0, np.float32))
    if len(samples) > longest_s * rate:
        raise AudioError(f"“{name}” is longer than {longest_s:g} s.")
    if is_cut_short(content, len(samples) / rate, stated_s):
        raise AudioError(f"“{name}” is cut short: the end of the file is missing.")
    return samples, rate


def read_windows(path: str | os.PathLike[str], rate: int, window_s: float) -> Iterator[np.ndarray]:
    """Mono float32 samples at `rate` from a file of any length, about `window_s` at a time."""
    with _opened(path) as container:
        yield from _mixed(_decode(container, rate), window_s * rate)


def read_comments(path: str | os.PathLike[str]) -> list[str]:
    """Every text in the file's metadata, since formats differ in where they keep a comment and what they call it."""
    with _opened(path) as container:
        return [*container.metadata.values(), *container.streams.audio[0].metadata.values()]


@contextmanager
def _opened(path: str | os.PathLike[str], content: bytes | None = None) -> Iterator[av.container.InputContainer]:
    name = Path(path).name
    try:
        # A file object and no protocols: a playlist that poses as a clip cannot name other files or addresses.
        with (
            open(path, "rb") if content is None else io.BytesIO(content) as file,
            av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
        ):
            if not container.streams.audio:
                raise AudioError(f"“{name}” has no sound track.")
            yield container
    except (av.FFmpegError, ValueError) as error:  # the resampler refuses a rate that changes midway
        raise AudioError(f"“{name}” is not audio that can be read, or is damaged.") from error
    except OSError as error:
        raise AudioError(f"Cannot read “{name}”: {error.strerror}.") from error


def _is_too_long(container: av.container.InputContainer, longest_s: int) -> bool:
    """Without decoding. A stated length may be a guess from the first frames, so a long one is checked by counting."""
    if container.duration is not None and container.duration <= longest_s * av.time_base:
        return False
    stream = container.streams.audio[0]
    most = longest_s / float(stream.time_base or 1)
    return any(ticks > most for ticks in accumulate(packet.duration or 0 for packet in container.demux(stream)))


def _decode(container: av.container.InputContainer, rate: int, form: str = "fltp") -> Iterator[np.ndarray]:
    """Pieces of `[channels, samples]`, or of interleaved samples if the `form` is not planar."""
    resampler = av.AudioResampler(form, rate=rate)
    for frame in chain(container.decode(container.streams.audio[0]), [None]):
        yield from (part.to_ndarray() for part in resampler.resample(frame))


def _mixed(decoded: Iterator[np.ndarray], least_samples: float) -> Iterator[np.ndarray]:
    pieces, length = [], 0
    for piece in decoded:
        pieces.append(piece)
        if (length := length + piece.shape[1]) >= least_samples:
            yield mix(pieces)
            pieces, length = [], 0
    if length:
        yield mix(pieces)


def mix(pieces: list[np.ndarray]) -> np.ndarray:
    """Mono from pieces of `[channels, samples]`."""
    channels = np.nan_to_num(np.concatenate(pieces, axis=1), copy=False, posinf=0, neginf=0)
    # A channel that is wired the wrong way round would cancel the others.
    products = np.einsum("as,bs->ab", channels, channels)
    signs = np.where(products[products.diagonal().argmax()] < 0, -1, 1).astype(np.float32)
    return np.einsum("a,as->s", signs * signs[0], channels) / len(channels)
