"""Encodes speech piece by piece, for sending while the rest is still being made."""

import io
import struct
from typing import Protocol

import av
import numpy as np
import soxr

from dllm_tts.audio.writing import to_pcm16

MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
PCM_RATE = 24_000
_UNKNOWN_SIZE = 2**32 - 1
# The container and its options, and the codec with its bit rate and options. Bits are cheaper than effort here:
# at its default, Opus takes a third as long as `mini` does to speak.
_CODECS: dict[str, tuple[str, dict[str, str], str, int, dict[str, str]]] = {
    "mp3": ("mp3", {}, "libmp3lame", 96_000, {"compression_level": "7"}),
    "opus": ("ogg", {"page_duration": "100000"}, "libopus", 64_000, {"compression_level": "0"}),
    "aac": ("adts", {"write_id3v2": "1"}, "aac", 64_000, {"aac_coder": "fast"}),
    "flac": ("flac", {"metadata_header_padding": "0"}, "flac", 0, {}),
}


class Encoder(Protocol):
    def push(self, samples: np.ndarray) -> bytes:
        """The bytes that are ready, which may be none."""

    def finish(self) -> bytes:
        """The rest."""


def encoder(kind: str, sample_rate: int, comment: str, whole: bool = False) -> Encoder:
    """WAV and FLAC state their length before their sound, so only a `whole` one, held until `finish`, can state it."""
    if kind == "pcm":
        return _Pcm(sample_rate)
    return _Wav(sample_rate, comment, whole) if kind == "wav" else _Compressed(kind, sample_rate, comment, whole)


class _Pcm:
    def __init__(self, sample_rate: int) -> None:
        self.resampler = None if sample_rate == PCM_RATE else soxr.ResampleStream(sample_rate, PCM_RATE, 1)

    def push(self, samples: np.ndarray, last: bool = False) -> bytes:
        return to_pcm16(self.resampler.resample_chunk(samples, last) if self.resampler else samples).tobytes()

    def finish(self) -> bytes:
        return self.push(np.zeros(0, np.float32), last=True)


class _Wav:
    def __init__(self, sample_rate: int, comment: str, whole: bool) -> None:
        tag = comment.encode() + b"\0"
        self.chunks = _chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, sample_rate, 2 * sample_rate, 2, 16))
        self.chunks += _chunk(b"LIST", b"INFO" + _chunk(b"ICMT", tag + b"\0" * (len(tag) % 2)))
        self.whole, self.held = whole, [] if whole else [self._header(_UNKNOWN_SIZE)]

    def push(self, samples: np.ndarray) -> bytes:
        self.held.append(to_pcm16(samples).tobytes())
        return b"" if self.whole else self.finish()

    def finish(self) -> bytes:
        held, self.held = self.held, []
        return b"".join([self._header(sum(map(len, held))), *held] if self.whole else held)

    def _header(self, sound_bytes: int) -> bytes:
        total = min(12 + len(self.chunks) + sound_bytes, _UNKNOWN_SIZE)
        return b"RIFF%bWAVE%bdata%b" % (struct.pack("<I", total), self.chunks, struct.pack("<I", sound_bytes))


def _chunk(name: bytes, content: bytes) -> bytes:
    return name + struct.pack("<I", len(content)) + content


class _Pipe(io.BytesIO):
    """Tells the muxer that it cannot go back to its header."""

    def seekable(self) -> bool:
        return False


class _Compressed:
    def __init__(self, kind: str, sample_rate: int, comment: str, whole: bool) -> None:
        container, options, codec, bit_rate, effort = _CODECS[kind]
        self.sample_rate, self.whole, self.length = sample_rate, whole, 0
        self.file = io.BytesIO() if whole else _Pipe()
        self.output = av.open(self.file, "w", format=container, container_options=options | {"flush_packets": "1"})
        self.output.metadata["comment"] = comment
        stream = self.output.add_stream(codec, PCM_RATE if kind == "opus" else sample_rate, effort, layout="mono")
        assert isinstance(stream, av.AudioStream)
        self.stream, stream.cctx.bit_rate = stream, bit_rate

    def push(self, samples: np.ndarray) -> bytes:
        if len(samples):
            frame = av.AudioFrame.from_ndarray(to_pcm16(samples)[None], "s16", "mono")
            frame.sample_rate, frame.pts = self.sample_rate, self.length
            self.length += len(samples)
            self.output.mux(self.stream.encode(frame))
        return b"" if self.whole else self._take()

    def finish(self) -> bytes:
        self.output.mux(self.stream.encode(None))
        self.output.close()
        return self._take()

    def _take(self) -> bytes:
        ready = self.file.getvalue()
        self.file.seek(0)
        self.file.truncate()
        return ready
