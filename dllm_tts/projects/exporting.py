"""Lays a project's chosen takes end to end, as sound and as subtitles."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from dllm_tts.audio.loudness import check_loudness, to_target
from dllm_tts.audio.subtitles import Cue, check_subtitle_path, write_subtitles
from dllm_tts.audio.writing import SYNTHETIC_TAG, check_audio_path, write_pieces
from dllm_tts.errors import ProjectError
from dllm_tts.narration import Part, arrange
from dllm_tts.projects.lines import Line, Take

if TYPE_CHECKING:
    from dllm_tts.projects.project import Project

# A project is laid out without a model, so every line with a letter or a digit counts as having words.
_ANY_MODEL: Any = SimpleNamespace(family=SimpleNamespace(reading=str))
_SHARE_OF_GAPS_S = 0.2  # on each side of a line: the meter counts short silences as part of the speech
_SILENCE_PIECE = 1 << 16


def spoken_parts(lines: Iterable[Line], speed: float, respell: Callable[[str], str]) -> Iterator[Part]:
    return arrange(_ANY_MODEL, (line.written for line in lines), speed, respell)


def export_audio(project: "Project", path: str | os.PathLike[str], loudness: float | None) -> None:
    check_audio_path(path)
    lufs, (placed, rate) = loudness if loudness is None else check_loudness(loudness), _lay_out(project)

    def pieces() -> Iterator[np.ndarray]:
        for part, take in placed:
            samples = take.samples_at(rate)
            yield from _silence(round(part.before_s * rate))
            yield samples if lufs is None else _levelled(samples, rate, lufs, len(placed) == 1)
            yield from _silence(round(part.after_s * rate))

    write_pieces(path, pieces(), rate, f"{SYNTHETIC_TAG}, seed {project.seed}")


def export_take(take: Take, path: str | os.PathLike[str]) -> None:
    write_pieces(path, [take.samples], take.sample_rate, f"{SYNTHETIC_TAG}, seed {take.seed}")


def export_subtitles(project: "Project", path: str | os.PathLike[str]) -> None:
    check_subtitle_path(path)
    (placed, rate), cues, end = _lay_out(project), [], 0
    for part, take in placed:
        start = end + round(part.before_s * rate)
        end = start + round(take.duration_s * rate)
        cues.append(Cue(start / rate, end / rate, part.line.speaker, part.line.text))
    write_subtitles(path, cues)


def _lay_out(project: "Project") -> tuple[list[tuple[Part, Take]], int]:
    """Each line with its take, and the highest sample rate. Takes by several models or settings may be mixed."""
    speeds = Counter(line.take.settings.get("speed", 1.0) for line in project.lines if line.take)
    placed, missing = [], []
    for part in spoken_parts(project.lines, max(speeds, key=speeds.__getitem__, default=1.0), project.respell):
        line = project.lines[part.number]
        if line.take is not None and project.says(line, line.take):
            placed.append((part, line.take))
        else:
            missing.append(str(part.number + 1))
    if missing:
        listed = ", ".join(missing[:5]) + (f" and {len(missing) - 5:,} more" if missing[5:] else "")
        subject = f"Lines {listed} have" if missing[1:] else f"Line {listed} has"
        raise ProjectError(f"{subject} not been spoken with the present words and voice; speak the project first.")
    return placed, max(take.sample_rate for _, take in placed)


def _levelled(samples: np.ndarray, rate: int, lufs: float, alone: bool) -> np.ndarray:
    """Each line goes to the target by itself, so that neighbours match and redoing one changes no other."""
    margin = 0 if alone else round(_SHARE_OF_GAPS_S * rate)
    return to_target(np.pad(samples, margin), rate, lufs)[margin : margin + len(samples)]


def _silence(length: int) -> Iterator[np.ndarray]:
    return (np.zeros(min(_SILENCE_PIECE, length - at), np.float32) for at in range(0, length, _SILENCE_PIECE))
