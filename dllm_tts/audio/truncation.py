"""Tells whether the end of a sound file is lost. FFmpeg plays what is left of one without complaint."""

import av

_SLACK_S = 0.15  # lossy formats count their encoder's padding
_UNKNOWN_SIZE = 2**31 - 2**24  # a writer to a pipe states zero or at least this
_SIZE_ORDERS = {b"RIFF": "little", b"FORM": "big"}  # WAV and AIFF
_OGG_LAST_PAGE = 4
_MP3_FRAMES = (  # samples and bit rates, of MPEG-2 and then MPEG-1
    (576, (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)),
    (1152, (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)),
)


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
    return decoded_s < stated_s - _SLACK_S or _ends_within_a_frame(content)


def _has_frame_count(mp3: bytes) -> bool:
    return any(mark in mp3[_after_tag(mp3) :][:64] for mark in (b"Xing", b"Info", b"VBRI"))


def _ends_within_a_frame(mp3: bytes) -> bool:
    """Follows layer III frames for as long as they last; any other format has none."""
    at = _after_tag(mp3)
    while len(header := mp3[at : at + 3]) == 3 and header[0] == 0xFF and header[1] & 0xE6 == 0xE2:
        version, bit_rate, rate = header[1] >> 3 & 3, header[2] >> 4, header[2] >> 2 & 3
        if version == 1 or bit_rate in (0, 15) or rate == 3:
            break
        samples, kbps = _MP3_FRAMES[version == 3]
        sample_rate = (44_100, 48_000, 32_000)[rate] >> {3: 0, 2: 1, 0: 2}[version]
        at += samples * 125 * kbps[bit_rate - 1] // sample_rate + (header[2] >> 1 & 1)
    return at > len(mp3)


def _after_tag(mp3: bytes) -> int:
    if not mp3.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << shift for byte, shift in zip(mp3[6:10], (21, 14, 7, 0), strict=False))
