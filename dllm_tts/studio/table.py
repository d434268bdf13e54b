"""Packs a project's lines into the messages that the page's table draws."""

import json
import re
import uuid
from collections.abc import Iterable, Sequence

from dllm_tts import TTS, DllmTtsError, Project


def rows(project: Project, tts: TTS | None, indices: Iterable[int], **more: object) -> str:
    changed = {index: _row(project, tts, index) for index in indices}
    # The page acts only on a change of value, so no two are alike.
    return json.dumps({"id": uuid.uuid4().hex, "total": len(project.lines), "rows": changed, **more})


def whole(project: Project, tts: TTS | None, voices: Sequence[tuple[str, str]]) -> str:
    return rows(project, tts, range(len(project.lines)), **cast(project, voices))


def cast(project: Project, voices: Sequence[tuple[str, str]]) -> dict[str, object]:
    return {"cast": [(name, project.labels.get(name, "")) for name in project.speakers], "voices": voices}


def _row(project: Project, tts: TTS | None, index: int) -> dict[str, object]:
    line, current = project.lines[index], project.is_current(index)
    takes = [{"seconds": t.duration_s, "seed": t.seed, "model": t.model, "text": t.text} for t in line.takes]
    notes = [f"After a pause of {line.pause_s:g} s"] if line.pause_s else []
    take = line.take if current else None
    try:
        reading = take.reading if take else tts.reading(project.respell(line.text)) if tts and line.text else line.text
        notes += [f"Read as: {reading}"] if _words(reading) != _words(line.text) else []
    except DllmTtsError as error:
        notes.append(str(error))
    notes += take.warnings if take else ()
    about = {"speaker": line.speaker, "text": line.text, "notes": notes}
    return about | {"takes": takes, "chosen": line.chosen, "current": current}


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
