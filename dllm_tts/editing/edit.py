"""The steps of an edit, in order."""

import os

from dllm_tts.diffusion.settings import Settings
from dllm_tts.editing.draft import Draft, new_words
from dllm_tts.editing.filling import editor, fill, hear
from dllm_tts.editing.recording import Recording
from dllm_tts.editing.result import Edit
from dllm_tts.editing.timeline import Timeline
from dllm_tts.editing.words import Respell
from dllm_tts.engine import Engine
from dllm_tts.text.normalise import check_length


def edit(
    engine: Engine,
    clip: str | os.PathLike[str],
    to: str,
    transcript: str | None,
    respell: Respell,
    seed: int,
    settings: Settings,
) -> Edit:
    new_words(to, respell)  # its mistakes need not wait for the recording
    check_length(given := "" if transcript is None else transcript)
    recording = Recording.open(clip)
    timeline = Timeline.of(recording, given.strip() or " ".join(hear(recording.speech, engine)), respell)
    draft = Draft(timeline, recording, to, settings.speed, trusted=bool(given.strip()))
    return draft.finish(fill(draft.gaps, seed, settings, engine), seed, editor(engine.spec, engine.name).keeps_noise)
