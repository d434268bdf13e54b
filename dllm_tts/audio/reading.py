"""Reads the sound of any container, by its content."""

import os
from pathlib import Path

import av
import numpy as np

from dllm_tts.errors import AudioError

LONGEST_CLIP_S = 30 * 60
HIGHEST_RATE = 48_000


def read_audio(path: str | os.PathLike[str]) -> tuple[np.ndarray, int]:
    """Mono float32 samples and their rate, which is the file's own up to 48 kHz."""
    name = Path(path).name
    try:
        # A file object and no protocols: a playlist that poses as a clip cannot name other files or addresses.
        with (
            open(path, "rb") as file,
            av.open(file, "r", options={"protocol_whitelist": "none"}) as container,
        ):
            if not container.streams.audio:
                raise AudioError(f"“{name}” has no sound track.")
            return _decode(container, name)
    except av.FFmpegError as error:
        raise AudioError(f"“{name}” is not audio that can be read, or is damaged.") from error
    except OSError as error:
        raise AudioError(f"Cannot read “{name}”: {error.strerror}.") from error


def _decode(container: av.container.InputContainer, name: str) -> tuple[np.ndarray, int]:
    stream = container.streams.audio[0]
    rate = min(stream.cctx.rate or HIGHEST_RATE, HIGHEST_RATE)
    resampler = av.AudioResampler("fltp", rate=rate)
    pieces, length = [], 0
    for frame in container.decode(stream):
        pieces += [part.to_ndarray() for part in resampler.resample(frame)]
        length += frame.samples
        if length > LONGEST_CLIP_S * frame.rate:
            raise AudioError(f"“{name}” is longer than {LONGEST_CLIP_S // 60} minutes; cut a part with one speaker.")
    pieces += [part.to_ndarray() for part in resampler.resample(None)]
    if not pieces:
        return np.zeros(0, np.float32), rate
    channels = np.nan_to_num(np.concatenate(pieces, axis=1), copy=False, posinf=0, neginf=0)
    # A channel that is wired the wrong way round would cancel the others.
    products = np.einsum("as,bs->ab", channels, channels)
    signs = np.where(products[products.diagonal().argmax()] < 0, -1, 1).astype(np.float32)
    return np.einsum("a,as->s", signs, channels) / len(channels), rate
