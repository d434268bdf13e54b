"""Finds a model by its name, folder or Hub id, and puts it on its device."""

import json
import os
import re
from lzma import LZMAError
from pathlib import Path
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from dllm_tts.codecs.mini.codec import MiniCodec
from dllm_tts.codecs.mini.network import CodecNetwork
from dllm_tts.diffusion.settings import Settings
from dllm_tts.errors import ModelError, SettingError
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.mini import MiniModel
from dllm_tts.models.speller import Speller
from dllm_tts.pipeline import TTS
from dllm_tts.text.lexicon import Lexicon

FORMAT, VERSION = "dllm-tts-checkpoint", 1
BUNDLED = Path(__file__).parent / "weights"
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}

Network = TypeVar("Network", bound=nn.Module)


def load(
    model: str | os.PathLike[str] = "mini",
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
) -> TTS:
    """Loads a model once; it stays on `device` for every request. `dtype` is the language model's."""
    place, precision = _device(device), _dtype(dtype)
    folder = _folder(model)
    try:
        config = json.loads((folder / "config.json").read_bytes())
        if config["format"] != FORMAT:
            raise ValueError("config.json is not a dllm-tts checkpoint's")
        if config["version"] > VERSION:
            raise ModelError(f"{model} is a version {config['version']} checkpoint; upgrade dllm-tts to load it.")
        network = _fill(MiniModel(BackboneConfig(**config["backbone"])), folder / "model.safetensors")
        codec = MiniCodec(_fill(CodecNetwork(), folder / "codec.safetensors").to(place))
        lexicon = Lexicon(folder / "lexicon.txt.xz", _fill(Speller(), folder / "speller.safetensors").guess)
        defaults = Settings(**config["defaults"])
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError, LZMAError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ModelError(f"{model} is not a whole dllm-tts checkpoint ({cause}).") from error
    return TTS(Path(model).name or folder.resolve().name, network.to(place, precision), codec, lexicon, defaults)


def _fill(network: Network, path: Path) -> Network:
    network.load_state_dict(load_file(path))
    return network.eval().requires_grad_(False)


def _folder(model: str | os.PathLike[str]) -> Path:
    if model == "mini":
        return BUNDLED / "mini"
    if os.path.isdir(folder := os.path.expanduser(model)):
        return Path(folder)
    if isinstance(model, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model):
        from huggingface_hub import snapshot_download

        try:
            return Path(snapshot_download(model, allow_patterns=["config.json", "*.safetensors", "lexicon.txt.xz"]))
        except Exception as error:  # the Hub's client and its HTTP library share no base class
            raise ModelError(
                f"“{model}” is not a folder, and the Hub did not supply it; “mini” works offline."
            ) from error
    raise ModelError(f"There is no model called “{model}”; give “mini”, a checkpoint's folder or a Hub id.")


def _device(device: str | torch.device | None) -> torch.device:
    # A step of a model this small is too little work to repay a GPU's launches, so the CPU is the default.
    try:
        place = torch.device(device or "cpu")
        torch.zeros(1, device=place).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise SettingError(f"The device “{device}” is not available here; “cpu” always is.") from error
    return place


def _dtype(dtype: str | torch.dtype | None) -> torch.dtype:
    name = str(dtype or "float32").removeprefix("torch.")
    if name not in _DTYPES:
        raise SettingError(f"The dtype must be one of {', '.join(_DTYPES)}, not {name!r}.")
    return _DTYPES[name]
