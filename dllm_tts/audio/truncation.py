"""Tells whether the end of a sound file is lost. FFmpeg plays what is left of one without complaint."""

import av

_SLACK_S = 0.15  # lossy formats count their encoder's padding
_UNKNOWN_SIZE = 2**31 - 2**24  # a writer to a pipe states zero or at least this
_SIZE_ORDERS = {b"RIFF": "little", b"FORM": "big"}  # WAV and AIFF
_OGG_LAST_PAGE = 4


def stated_length_s(content: bytes, container: av.container.InputContainer) -> float:
    """What the header says, or zero where FFmpeg has only guessed from the bit rate."""
    kind, stream = container.format.name, container.streams.audio[0]
    if kind == "flac" or kind.startswith("mov") or (kind == "mp3" and _has_frame_count(content)):
        return float((stream.duration or 0) * (stream.time_base or 0))
    return (container.duration or 0) / av.time_base if kind.startswith("matroska") else 0.0


def is_cut_short(content: bytes, decoded_s: float, stated_s: float) -> bool:
    if order := _SIZE_ORDERS.get(content[:4]):
        size = int.from_bytes(content[4:8], order)  # type: ignore[arg-type]
        return len(content) + 1024 < size < _UNKNOWN_SIZE  # some writers miscount their own header
    if content.startswith(b"OggS"):
        page = content[content.rfind(b"OggS\0") :].ljust(27, b"\0")
        segments = page[27 : 27 + page[26]]
        return not page[5] & _OGG_LAST_PAGE or len(page) < 27 + page[26] + sum(segments)
    return decoded_s < stated_s - _SLACK_S


def _has_frame_count(mp3: bytes) -> bool:
    tag_bytes = sum(byte << shift for byte, shift in zip(mp3[6:10], (21, 14, 7, 0), strict=False))
    first_frame = mp3[10 + tag_bytes if mp3.startswith(b"ID3") else 0 :][:64]
    return any(mark in first_frame for mark in (b"Xing", b"Info", b"VBRI"))
