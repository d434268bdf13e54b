"""The one training loop: Muon and AdamW, a moving average of the weights, and exact resumption."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from dllm_tts.storage import replacing

# Draws one batch with the generator and returns named losses, which are summed.
Objective = Callable[[np.random.Generator], dict[str, Tensor]]


@dataclass(frozen=True)
class Schedule:
    """Warm up, hold, then fall linearly; a run can be lengthened at any time before its fall."""

    steps: int
    learning_rate: float = 2e-3
    warmup_steps: int = 50
    decay_share: float = 0.4
    weight_decay: float = 0.03
    average: float = 0.99
    save_every: int = 100
    seed: int = 0

    def rate(self, step: int) -> float:
        falling = (self.steps - step) / (self.decay_share * self.steps)
        return self.learning_rate * min((step + 1) / self.warmup_steps, 1.0, falling)


class Trainer:
    """Trains `model` in `folder`, going on from the state that it finds there."""

    def __init__(self, model: nn.Module, schedule: Schedule, folder: Path) -> None:
        self.model, self.schedule, self.folder = model, schedule, folder
        self.average = copy.deepcopy(model).requires_grad_(False)
        self.optimizers = _optimizers(model, schedule)
        self.step = 0
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / "state.safetensors").exists():
            self._restore(load_file(folder / "state.safetensors"))

    def fit(self, objective: Objective, bf16: bool = True) -> None:
        device = next(self.model.parameters()).device
        history: dict[str, list[float]] = defaultdict(list)
        started = time.perf_counter()
        with Progress() as progress:
            bar = progress.add_task(self.folder.name, total=self.schedule.steps, completed=self.step)
            while self.step < self.schedule.steps:
                # A batch depends on the seed and the step alone, so a resumed run sees the same ones.
                rng = np.random.default_rng([self.schedule.seed, self.step])
                torch.manual_seed(int(rng.integers(2**31)))
                with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
                    losses = objective(rng)
                self._update(torch.stack(list(losses.values())).sum())
                for name, loss in losses.items():
                    history[name].append(loss.item())
                progress.advance(bar)
                if self.step % self.schedule.save_every == 0 or self.step == self.schedule.steps:
                    self._save()
                    means = "  ".join(f"{name} {np.mean(values):.4f}" for name, values in history.items())
                    progress.print(f"step {self.step}  {time.perf_counter() - started:.0f} s  {means}", soft_wrap=True)
                    history.clear()

    def _update(self, loss: Tensor) -> None:
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.schedule.rate(self.step)
            optimizer.step()
            optimizer.zero_grad()
        self.step += 1
        share = max(1 - self.schedule.average, 1 / self.step)
        for mean, weight in zip(self.average.parameters(), self.model.parameters(), strict=True):
            mean.lerp_(weight.detach(), share)

    def _save(self) -> None:
        state = {"step": torch.tensor(self.step)}
        state |= {f"model/{name}": value for name, value in self.model.state_dict().items()}
        state |= {f"average/{name}": value for name, value in self.average.state_dict().items()}
        for index, optimizer in enumerate(self.optimizers):
            for slot, values in optimizer.state_dict()["state"].items():
                state |= {f"optimizer{index}/{slot}/{name}": value for name, value in values.items()}
        for name, tensors in (("weights", self.average.state_dict()), ("state", state)):
            with replacing(self.folder / f"{name}.safetensors") as scratch:
                save_file(tensors, scratch)

    def _restore(self, state: dict[str, Tensor]) -> None:
        self.step = int(state["step"])
        self.model.load_state_dict(_under("model", state))
        self.average.load_state_dict(_under("average", state))
        for index, optimizer in enumerate(self.optimizers):
            saved = _under(f"optimizer{index}", state)
            slots = {int(slot): _under(slot, saved) for slot in {key.split("/")[0] for key in saved}}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": slots})


def _under(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.split("/", 1)[1]: value for key, value in state.items() if key.startswith(prefix + "/")}


def _optimizers(model: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    """Muon for the hidden matrices; AdamW for embeddings, heads, norms and biases."""
    hidden = {
        f"{name}.weight"
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and "head" not in name and "embed" not in name
    }
    matrices = [weight for name, weight in model.named_parameters() if name in hidden]
    others = [weight for name, weight in model.named_parameters() if name not in hidden]
    return [
        torch.optim.Muon(matrices, weight_decay=schedule.weight_decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
    ]
