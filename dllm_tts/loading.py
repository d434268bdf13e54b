"""Finds a model by its name, folder or Hub id, and puts it on its device."""

import hashlib
import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import torch

from dllm_tts.catalogue import MINI, ON_A_GPU, RELEASES, SPECS, Release
from dllm_tts.compute.memory import check_room, within_memory
from dllm_tts.errors import ModelError, SettingError
from dllm_tts.families.mini import Mini
from dllm_tts.pipeline import TTS

if TYPE_CHECKING:
    from dllm_tts.hub import Progress

BUNDLED = Path(__file__).parent / "weights"
_SAMPLES = 256
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def load(
    model: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    *,
    watermark: bool = True,
    warm: bool = True,
) -> TTS:
    """Loads a model once; it stays on `device` for every request. `dtype` is the language model's.

    `watermark` marks the large models' speech. `warm` captures a GPU's graphs now, not during the first requests.
    """
    asked, precision = available_device(device) if device else None, _dtype(dtype) if dtype else None
    model = default_model(device) if model is None else model
    folder = fetch(model)
    tts = _open(Path(model).name or folder.resolve().name, folder, asked, precision, watermark, warm)
    tts.revision = _revision(folder)
    return tts


def _revision(folder: Path) -> str:
    """A digest of samples from all through the weights, since reading gigabytes twice would slow every start."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.safetensors")):
        with suppress(OSError), path.open("rb", buffering=0) as file:
            size = path.stat().st_size
            for sample in range(_SAMPLES):
                file.seek(size * sample // _SAMPLES)
                digest.update(file.read(1024))
    return digest.hexdigest()[:16]


def _open(
    name: str, folder: Path, asked: torch.device | None, precision: torch.dtype | None, watermark: bool, warm: bool
) -> TTS:
    release = next((release for release in RELEASES.values() if (folder / release.files[0]).is_file()), None)
    with within_memory(name):
        if release is None and checkpoint_codec(folder) == "mini":
            # A step of a model this small is too little work to repay a GPU's launches, so the CPU is its default.
            mini = Mini(folder, asked or torch.device("cpu"), precision or torch.float32)
            return TTS(name, replace(MINI, defaults=mini.defaults), mini)
        place = asked or available_device("cuda" if torch.cuda.is_available() else "cpu")
        precision = precision or _quickest_dtype(place)
        if release is None:
            tts = _trained(name, folder, place, precision, watermark)
        else:
            tts = _released(name, release, folder, place, precision, watermark)
        if warm and place.type == "cuda":
            tts.warm()
        return tts


def default_model(device: str | torch.device | None = None) -> str:
    on_a_gpu = available_device(device).type == "cuda" if device else torch.cuda.is_available()
    return ON_A_GPU if on_a_gpu else "mini"


def fetch(model: str | os.PathLike[str], progress: "Progress | None" = None) -> Path:
    """The model's folder, which is downloaded if it must be."""
    if model == "mini":
        return BUNDLED / "mini"
    if model not in RELEASES and os.path.isdir(folder := os.path.expanduser(model)):
        return Path(folder)
    from dllm_tts import hub

    for name, release in RELEASES.items():
        if model in (name, release.repository):
            return hub.pinned(release.repository, release.revision, release.files, progress)
    if isinstance(model, str) and re.fullmatch(hub.ID, model):
        return hub.latest(model)
    raise ModelError(f"There is no model called “{model}”; give {', '.join(SPECS)}, a checkpoint's folder or a Hub id.")


def checkpoint_codec(folder: Path) -> str:
    """A checkpoint that names no codec is in `mini`'s format, whose loader also says what is wrong with a bad one."""
    try:
        return str(json.loads((folder / "config.json").read_bytes())["codec"]["name"])
    except (OSError, ValueError, LookupError, TypeError):
        return "mini"


def _trained(name: str, folder: Path, device: torch.device, dtype: torch.dtype, watermark: bool) -> TTS:
    from dllm_tts.audio.watermark import Watermark
    from dllm_tts.families.trained import Trained

    if device.type == "cpu":
        check_room(name, sum(file.stat().st_size for file in folder.glob("model.safetensors")) * dtype.itemsize // 4)
    family = Trained(folder, device, dtype)
    # Like the released models, and unlike `mini`, a large one may pass for a person.
    return TTS(name, family.spec, family, Watermark(device) if watermark and family.spec.large else None)


def _released(
    name: str, release: Release, folder: Path, device: torch.device, dtype: torch.dtype, watermark: bool
) -> TTS:
    from dllm_tts.audio.transcribing import Transcriber
    from dllm_tts.audio.watermark import Watermark

    if missing := [file for file in release.files if not (folder / file).is_file()]:
        raise ModelError(f"{folder} is not a whole copy of {release.repository}: it lacks {missing[0]}.")
    if device.type == "cpu":  # where running out ends the process, with no error to catch
        sizes = sorted((folder / file).stat().st_size for file in release.files)
        check_room(name, sum(sizes[:-1]) + sizes[-1] * dtype.itemsize // 4)  # the largest is the language model
    family = resolve_name(release.family)(folder, device, dtype)
    return TTS(name, release.spec, family, Watermark(device) if watermark else None, Transcriber(device))


def available_device(device: str | torch.device) -> torch.device:
    try:
        place = torch.zeros(1, device=device)
        place.item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise SettingError(f"The device “{device}” is not available here; “cpu” always is.") from error
    return place.device


def _dtype(dtype: str | torch.dtype) -> torch.dtype:
    name = str(dtype).removeprefix("torch.")
    if name not in _DTYPES:
        raise SettingError(f"The dtype must be one of {', '.join(_DTYPES)}, not {name!r}.")
    return _DTYPES[name]


def _quickest_dtype(device: torch.device) -> torch.dtype:
    native_bf16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return torch.bfloat16 if native_bf16 else torch.float32
