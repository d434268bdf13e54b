"""Writes what is said, and when, as SRT or WebVTT."""

import html
import os
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import pysubs2

from dllm_tts.errors import OutputError
from dllm_tts.storage import check_writable, replacing

SUFFIXES = (".srt", ".vtt")
ROW_CHARACTERS, ROWS = 42, 2
_JOINER = "\u2060"  # it has no width, and no player takes what it interrupts for markup
_BREAKS = {**dict.fromkeys(".!?…。！？", 0.3), **dict.fromkeys(",;:—，、；", 0.2)}  # worth this share of a cue's length


class Cue(NamedTuple):
    start_s: float
    end_s: float
    speaker: str  # the narrator has no name
    text: str


def check_subtitle_path(path: str | os.PathLike[str]) -> None:
    check_writable(path)
    if Path(path).suffix.lower() not in SUFFIXES:
        raise OutputError(f"Cannot write {path}: the name must end in one of {', '.join(SUFFIXES)}.")


def write_subtitles(path: str | os.PathLike[str], cues: Iterable[Cue]) -> None:
    """A long cue becomes several. WebVTT has a tag for the speaker; SRT shows the name when the speaker changes."""
    check_subtitle_path(path)
    kind, subtitles, last_speaker = Path(path).suffix.lower()[1:], pysubs2.SSAFile(), ""
    for cue in cues:
        speaker = _plain(cue.speaker)
        name = f"{speaker}: " if kind == "srt" and speaker not in ("", last_speaker) else ""
        for start_s, end_s, text in _parts(cue.start_s, cue.end_s, _plain(cue.text), name):
            shown = _for_srt(text) if kind == "srt" else f"<v {_for_vtt(speaker)}>" * bool(speaker) + _for_vtt(text)
            subtitles.append(pysubs2.SSAEvent(round(1000 * start_s), round(1000 * end_s), shown))
        last_speaker = speaker
    with replacing(path) as scratch:
        subtitles.save(str(scratch), format_=kind, keep_ssa_tags=True)


def _plain(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).split())


def _parts(start_s: float, end_s: float, text: str, name: str = "") -> Iterator[tuple[float, float, str]]:
    """Halves a text until each part fits the screen. Time is shared by length."""
    if len(text) <= ROWS * ROW_CHARACTERS and (len(rows := _rows(name + text)) <= ROWS or len(text) < 20):
        if text:
            yield start_s, end_s, "\n".join(rows)
        return
    at = max(range(len(text) // 5, len(text) * 4 // 5), key=lambda at: _worth(text, at))
    middle_s = start_s + (end_s - start_s) * at / len(text)
    yield from _parts(start_s, middle_s, text[:at].strip(), name)
    yield from _parts(middle_s, end_s, text[at:].strip())


def _rows(text: str) -> list[str]:
    """As few rows as hold the text; two are cut at the best place that lets both fit."""
    rows = textwrap.wrap(text, ROW_CHARACTERS, break_on_hyphens=False)
    if len(rows) != 2:
        return rows
    at = max(range(len(text) - ROW_CHARACTERS - 1, ROW_CHARACTERS + 1), key=lambda at: _worth(text, at))
    return [text[:at].strip(), text[at:].strip()]


def _worth(text: str, at: int) -> float:
    """How good a place this is for a cut: between words, after punctuation, near the middle."""
    mark = text[max(0, at - 3) : at].rstrip("\"'”’)")[-1:]
    return (text[at] == " ") + _BREAKS.get(mark, 0) - abs(at / len(text) - 0.5)


def _for_vtt(text: str) -> str:
    return re.sub(r"[\\{]", rf"\g<0>{_JOINER}", html.escape(text, quote=False))


def _for_srt(text: str) -> str:
    """SRT has no escapes, and many players hide whatever stands in braces, so those become their wide forms."""
    return re.sub(r"\\|<(?! \d)|&(?=[#\w]+;)|-(?=->)", rf"\g<0>{_JOINER}", text).replace("{", "｛").replace("}", "｝")
