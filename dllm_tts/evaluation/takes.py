"""A pair spoken with one choice of settings: timed, scored, and kept so that it is never scored twice."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dllm_tts.diffusion.events import Audio, Committed, Event, Revealed
from dllm_tts.errors import FormatError, TextError
from dllm_tts.evaluation.scores import Row
from dllm_tts.storage import replacing

if TYPE_CHECKING:
    from dllm_tts import TTS, Voice

FORMAT, VERSION = "dllm-tts-takes", 1
Point = dict[str, Any]  # every setting that the model takes


@dataclass(frozen=True)
class Timing:
    codes: str  # a digest, which the weights enter too, since another codec gives the same codes another sound
    passes: int
    blocks: int
    audio_s: float
    wall_s: float
    cpu_s: float  # of all this process's threads


@dataclass(frozen=True)
class Take:
    point: Point
    timing: Timing
    row: Row


def speak(tts: "TTS", text: str, voice: "Voice", seed: int, point: Point) -> tuple[np.ndarray, Timing]:
    """A model that ends before it makes a sound has said nothing, which is scored like any other mistake."""
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    stream, events = tts.stream(text, voice, seed=seed, **point), list[Event]()
    with suppress(TextError):
        events.extend(stream)
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    samples = np.concatenate([np.zeros(0, np.float32), *(e.samples for e in events if isinstance(e, Audio))])
    blocks = [list(map(int, event.codes)) for event in events if isinstance(event, Committed)]
    passes = sum(isinstance(event, Revealed) for event in events)
    codes = digest([blocks, tts.revision])
    return samples, Timing(codes, passes, len(blocks), len(samples) / tts.sample_rate, wall_s, cpu_s)


def digest(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else json.dumps(value).encode()).hexdigest()[:16]


def read_takes(path: Path) -> list[Take]:
    if not path.exists():
        return []
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError(stored["format"])
        if stored["version"] > VERSION:
            raise FormatError(f"{path} is from a newer dllm-tts; upgrade to go on with it.")
        return [Take(take["point"], Timing(**take["timing"]), Row(**take["row"])) for take in stored["takes"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FormatError(f"{path} is damaged; delete it, and its pair will be scored again.") from error


def write_takes(path: Path, takes: list[Take]) -> None:
    with replacing(path) as scratch:
        stored = {"format": FORMAT, "version": VERSION, "takes": [*map(asdict, takes)]}
        scratch.write_text(json.dumps(stored, indent=1), encoding="utf-8")
