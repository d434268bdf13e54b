"""All that a run needs to go on, in one safetensors file of whole tensors, which any number of processes can read."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor

from dllm_tts.compute.weights import Weights
from dllm_tts.errors import FormatError, OutputError
from dllm_tts.storage import replacing

FORMAT, VERSION = "dllm-tts-state", 1
_MOMENTS = {"AdamW": ("exp_avg", "exp_avg_sq"), "Muon": ("momentum_buffer",)}


def gathered(tensors: Mapping[str, Tensor], keep: bool) -> dict[str, Tensor]:
    """Whole tensors on the CPU. Every process must call this, and those that do not `keep` get none."""
    wholes = ((name, x.full_tensor() if isinstance(x, DTensor) else x) for name, x in tensors.items())
    return {name: whole.detach().cpu().contiguous() for name, whole in wholes if keep}


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    try:
        with replacing(path) as scratch:
            save_file(tensors, scratch, metadata)
    except SafetensorError as error:
        raise OutputError(f"Cannot write {path}: {error}.") from error


class State:
    """The weights, their moving average, the optimisers' moments and the step."""

    def __init__(self, weights: Mapping[str, Tensor], optimizers: Sequence[torch.optim.Optimizer]) -> None:
        self.weights, self.step = weights, 0
        self.average = {name: weight.detach().clone() for name, weight in weights.items()}
        owners = {id(w): each for each in optimizers for group in each.param_groups for w in group["params"]}
        self.owners = {name: owners[id(weight)] for name, weight in weights.items()}

    def save(self, path: Path, main: bool) -> None:
        tensors: dict[str, Tensor] = {}
        for name, weight in self.weights.items():
            moments = self.owners[name].state[weight]
            tensors |= {f"model/{name}": weight, f"average/{name}": self.average[name]}
            tensors |= {f"{moment}/{name}": moments[moment] for moment in self._moments(name)}
        if whole := gathered(tensors, main):
            write_tensors(path, whole, {"format": FORMAT, "version": str(VERSION), "step": str(self.step)})

    @torch.no_grad()
    def restore(self, path: Path) -> None:
        saved = Weights(path)
        stated = saved.file.metadata() or {}
        if stated.get("format") != FORMAT or not all(stated.get(key, "").isdecimal() for key in ("version", "step")):
            raise FormatError(f"{path} is not a training state, or is damaged.")
        if int(stated["version"]) > VERSION:
            raise FormatError(f"{path} is a version {stated['version']} state; upgrade dllm-tts to go on from it.")
        kinds = {name: ("model", "average", *self._moments(name)) for name in self.weights}
        saved.expect({f"{kind}/{name}": self.weights[name].shape for name in kinds for kind in kinds[name]})
        self.step = int(stated["step"])
        for name, weight in self.weights.items():
            found = {kind: _like(weight, saved[f"{kind}/{name}"]) for kind in kinds[name]}
            weight.copy_(found.pop("model"))
            self.average[name] = found.pop("average")
            # Set in place: an optimiser's own loading makes a second copy of its moments.
            self.owners[name].state[weight] = found | {"step": torch.tensor(float(self.step), device=weight.device)}

    def _moments(self, name: str) -> tuple[str, ...]:
        return _MOMENTS[type(self.owners[name]).__name__]


def _like(weight: Tensor, whole: Tensor) -> Tensor:
    if isinstance(weight, DTensor):
        return distribute_tensor(whole, weight.device_mesh, weight.placements, src_data_rank=None)
    return whole.to(weight.device, copy=True)
