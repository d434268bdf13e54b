"""The one training loop, for one device, DDP and FSDP. A step depends only on the seed, its number and the state."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, DistributedType
from accelerate.utils import send_to_device
from torch import Tensor, nn

from dllm_tts.compute.memory import check_room
from dllm_tts.errors import SettingError
from dllm_tts.models.backbone import Layer
from dllm_tts.training.batches import Draw, Share, ahead
from dllm_tts.training.buffers import Buffers, keeping_freed_memory
from dllm_tts.training.config import Config
from dllm_tts.training.muon import Muon
from dllm_tts.training.state import State, gathered
from dllm_tts.training.tiles import CPU_STEP, GPU_STEP

_BYTES_FOR_EACH_WEIGHT = 16  # its gradient, two moments and its average
_FEW_TOKENS, _MANY_TOKENS, _LARGE = 1024, 16_384, 10**8


class Report(NamedTuple):
    step: int  # how many are done
    losses: dict[str, float]
    gradient_norm: float
    learning_rate: float
    loading_s: float  # spent waiting for the batch
    elapsed_s: float  # with that wait


def launch(device: str | None = None) -> Accelerator:
    """Joins the processes that `accelerate launch` or `torchrun` started, if there are any."""
    if device not in (None, "cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        raise SettingError(f"The device “{device}” is not available for training; “cpu” always is.")
    ddp = DistributedDataParallelKwargs(gradient_as_bucket_view=True)
    return Accelerator(
        cpu=device == "cpu" or not torch.cuda.is_available(), mixed_precision="no", kwargs_handlers=[ddp]
    )


def rate_share(config: Config, step: int) -> float:
    """Warms up, holds, and falls over the last `decay_share` of what is left."""
    warmup = math.ceil(config.warmup_share * config.steps)
    if step < warmup:
        return (step + 1) / warmup
    left = min(1.0, (config.steps - step) / (config.decay_share * (config.steps - warmup)))
    return left if config.decay == "linear" else (1 - math.cos(math.pi * left)) / 2


class Trainer:
    """`model` takes a micro-batch and returns named losses, each its share of the whole step's.

    `rates` gives the learning rate of those of its children that do not take the configuration's. `stock`
    leaves its layers as torch made them, as sharding also does.
    """

    def __init__(
        self,
        model: nn.Module,
        config: Config,
        accelerator: Accelerator,
        rates: Mapping[str, float] | None = None,
        stock: bool = False,
    ) -> None:
        self.config, self.accelerator, self.device = config, accelerator, accelerator.device
        on_cpu, size = self.device.type == "cpu", sum(weight.numel() for weight in model.parameters())
        if on_cpu:  # where running out ends the process, with no error to catch
            check_room("Training", _BYTES_FOR_EACH_WEIGHT * size // (accelerator.num_processes if config.shard else 1))
        micro_tokens = config.micro_tokens or (_FEW_TOKENS if on_cpu and size > _LARGE else _MANY_TOKENS)
        self.share = Share(
            accelerator.process_index, accelerator.num_processes, micro_tokens, CPU_STEP if on_cpu else GPU_STEP
        )
        self.sharded = self.share.processes > 1 and (
            config.shard or accelerator.distributed_type == DistributedType.FSDP
        )
        self.bf16 = config.precision == "bf16" or (config.precision == "auto" and _has_bf16(self.device))
        self.model = _sharded(model, self.device) if self.sharded else accelerator.prepare(model)
        self.buffers = None if stock or self.sharded else Buffers(model)
        self.optimizers = _optimizers(model, config, rates or {}, self.bf16)
        self.state = State(dict(model.named_parameters()), self.optimizers)

    def run(self, draw: Draw, until: int) -> Iterator[Report]:
        started = time.perf_counter()
        with keeping_freed_memory():
            for batches in ahead(draw, range(self.state.step, until), self.config.workers):
                loaded, share = time.perf_counter(), rate_share(self.config, self.state.step)
                losses = self._passes(batches)
                norm = self._update(share)
                times = loaded - started, time.perf_counter() - started
                yield Report(self.state.step, losses, norm, share * self.config.learning_rate, *times)
                started = time.perf_counter()

    @torch.no_grad()
    def evaluate(self, batches: Sequence[Any]) -> dict[str, float]:
        losses = self._passes(batches)
        if self.buffers:  # to make room for the copy that speaks the samples
            self.buffers.release()
        return losses

    def average(self) -> dict[str, Tensor]:
        """The weights' moving average. Every process must call this, and the main one gets it."""
        return gathered(self.state.average, self.accelerator.is_main_process)

    def save(self, path: Path) -> None:
        self.state.save(path, self.accelerator.is_main_process)

    def _passes(self, batches: Sequence[Any]) -> dict[str, float]:
        totals: dict[str, Any] = defaultdict(float)
        if self.buffers:
            self.buffers.refresh()
        for left, batch in zip(range(len(batches) - 1, -1, -1), batches, strict=True):
            # Sharded gradients are summed after every pass, since no process has room for whole ones.
            with self.accelerator.no_sync(self.model) if left and not self.sharded else nullcontext():
                with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
                    losses = self.model(send_to_device(batch, self.device))
                if torch.is_grad_enabled():  # processes average their gradients, and these shares must add up
                    (self.share.processes * torch.stack(list(losses.values())).sum()).backward()
            for name, loss in losses.items():
                totals[name] += loss.detach()
        return dict(
            zip(totals, self.accelerator.reduce(torch.stack(list(totals.values())), "sum").tolist(), strict=True)
        )

    @torch.no_grad()
    def _update(self, rate_share: float) -> float:
        state = self.state
        norm = nn.utils.clip_grad_norm_(state.weights.values(), 1.0, foreach=True).item()
        if not math.isfinite(norm):
            raise SettingError(f"Training diverged at step {state.step + 1}; start a run with a lower learning_rate.")
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate_share * group["peak"]
            optimizer.step()
            optimizer.zero_grad(set_to_none=not self.buffers)
        state.step += 1
        # The average looks back over at most a tenth of the steps, so an early checkpoint is not mostly the start.
        newest = min(1.0, max(1 - self.config.average, 10 / state.step))
        torch._foreach_lerp_(list(state.average.values()), list(state.weights.values()), newest)
        return norm


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _sharded(model: nn.Module, device: torch.device) -> nn.Module:
    """torch's own FSDP, because accelerate's wrapper of it does not run on CPUs, where it is tested."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh(device.type, (torch.distributed.get_world_size(),))
    for part in [*(module for module in model.modules() if isinstance(module, Layer)), model]:
        fully_shard(part, mesh=mesh, reshard_after_forward=True)
    return model


def _optimizers(
    model: nn.Module, config: Config, rates: Mapping[str, float], bf16: bool
) -> list[torch.optim.Optimizer]:
    """Only the hidden matrices decay, and only they are Muon's; embeddings, heads, norms and biases are AdamW's."""
    hidden = {
        f"{name}.weight"
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and "head" not in name and "embed" not in name
    }
    members = defaultdict(list)
    for name, weight in model.named_parameters():
        members[name in hidden, rates.get(name.split(".")[0], config.learning_rate)].append(weight)
    muon: list[dict[str, Any]] = []
    adamw: list[dict[str, Any]] = []
    for (is_hidden, peak), weights in members.items():
        group = {"params": weights, "peak": peak, "weight_decay": config.weight_decay * is_hidden}
        (muon if is_hidden and config.optimizer == "muon" else adamw).append(group)
    optimizers: list[torch.optim.Optimizer] = [torch.optim.AdamW(adamw, betas=(0.9, 0.98), fused=True)]
    return [*optimizers, Muon(muon, torch.bfloat16 if bf16 else torch.float32)] if muon else optimizers
