"""Voice cloning by block discrete diffusion."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dllm_tts.errors import DllmTtsError

if TYPE_CHECKING:
    from dllm_tts.diffusion.events import Audio, Committed, Event, Finished, Revealed, Started
    from dllm_tts.diffusion.settings import Settings
    from dllm_tts.diffusion.trace import Trace
    from dllm_tts.editing.result import Change, Edit
    from dllm_tts.library import Library
    from dllm_tts.loading import load
    from dllm_tts.pipeline import TTS, Speech
    from dllm_tts.projects.project import Project
    from dllm_tts.voices import Voice

__all__ = [
    "TTS", "Audio", "Committed", "DllmTtsError", "Event", "Finished", "Revealed", "Settings", "Speech", "Started",
    "Trace", "Voice", "Library", "Project", "Edit", "Change", "load",
]  # fmt: skip

# Names are imported on first use, so that `--help` and a mistyped option do not wait for torch.
_HOMES = {
    "Settings": "diffusion.settings",
    "Trace": "diffusion.trace",
    "Change": "editing.result",
    "Edit": "editing.result",
    "Library": "library",
    "load": "loading",
    "TTS": "pipeline",
    "Speech": "pipeline",
    "Project": "projects.project",
    "Voice": "voices",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'diffusion.events')}"), name)
