"""The published codecs that a model can be trained over, behind one interface."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from dllm_tts.codecs.streaming import Decoding
from dllm_tts.errors import ModelError, SettingError

if TYPE_CHECKING:
    import torch


class Published(NamedTuple):
    repository: str
    revision: str
    codec: str


PUBLISHED = {
    "mimi": Published("kyutai/mimi", "89091b3e466eb6a9d11e537bf26b144f194978f7", "dllm_tts.codecs.mimi:Mimi"),
    "xcodec2": Published(
        "HKUSTAudio/xcodec2-hf", "64bd034d12d441299cdd535b15c33efd6ccdf252", "dllm_tts.codecs.xcodec2:Xcodec2"
    ),
}


@dataclass(frozen=True)
class CodecInfo:
    """What prepared data and checkpoints record of their codec."""

    name: str
    source: str  # a Hub id or a folder
    sample_rate: int
    frame_rate: float
    codebooks: int
    vocabulary: int  # of each codebook
    fingerprint: str  # of the weights that give the codes their meaning

    def matches(self, other: "CodecInfo") -> bool:
        """Whether their codes mean the same, wherever the weights are kept."""
        return (self.name, self.codebooks, self.fingerprint) == (other.name, other.codebooks, other.fingerprint)


class Codec(Protocol):
    """Weights with no request's state."""

    info: CodecInfo

    def encode(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        """`[frames, codebooks]` for mono samples at any rate."""

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The samples of all of `[frames, codebooks]` at once."""

    def decoding(self) -> Decoding:
        """For one `StreamingDecoder`."""


def load_codec(
    name: str,
    source: str | os.PathLike[str] | None = None,
    device: "str | torch.device" = "cpu",
    codebooks: int | None = None,
) -> Codec:
    """`source` is a folder or a Hub id, and by default the makers' own."""
    if name not in PUBLISHED:
        raise SettingError(f"There is no codec called “{name}”; give {' or '.join(PUBLISHED)}.")
    source = os.fspath(source or PUBLISHED[name].repository)
    if os.path.isdir(folder := os.path.expanduser(source)):
        source = os.path.abspath(folder)
    return resolve_name(PUBLISHED[name].codec)(_network(name, source).to(device), source, codebooks)


def reopen_codec(info: CodecInfo, device: "str | torch.device" = "cpu") -> Codec:
    """The codec that `info` records, and no other."""
    codec = load_codec(info.name, info.source, device, info.codebooks)
    if not codec.info.matches(info):
        raise ModelError(f"“{info.source}” no longer holds the codec that these codes were made with.")
    return codec


def fingerprint(tensors: "Iterable[torch.Tensor]") -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.detach().float().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:16]


def _folder(name: str, source: str) -> Path:
    from huggingface_hub import hf_hub_download

    if os.path.isdir(source):
        return Path(source)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise ModelError(f"The codec's weights, “{source}”, are neither a folder nor a Hub id.")
    revision = PUBLISHED[name].revision if source == PUBLISHED[name].repository else None
    try:
        paths = [hf_hub_download(source, file, revision=revision) for file in ("config.json", "model.safetensors")]
    except Exception as error:  # the Hub's client and its HTTP library share no base class
        raise ModelError(f"The codec “{source}” is not a folder, and the Hub did not supply it.") from error
    return Path(paths[-1]).parent


def _network(name: str, source: str) -> Any:
    from dllm_tts.compute.quiet import quiet
    from dllm_tts.compute.torchaudio import torchaudio  # noqa: F401  (transformers imports it)

    folder = _folder(name, source)
    with quiet():
        from transformers import AutoConfig, AutoModel

        try:
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            if config.model_type != name:
                raise ValueError(f"it is {config.model_type}")
            network, report = AutoModel.from_pretrained(
                folder, config=config, dtype="float32", use_safetensors=True, output_loading_info=True
            )
        except Exception as error:  # a bad file or setting fails in whichever way the code that meets it does
            cause = " ".join(str(error).split())[:200]
            raise ModelError(f"“{source}” is not a whole copy of {name} ({cause}).") from error
    if report["missing_keys"]:
        raise ModelError(f"“{source}” lacks the tensor {min(report['missing_keys'])}.")
    return network.eval().requires_grad_(False)
