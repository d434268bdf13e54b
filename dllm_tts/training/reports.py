"""What a run shows of itself: lines on the terminal, TensorBoard's logs, and spoken samples."""

import datetime
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from torch.utils.tensorboard import SummaryWriter

from dllm_tts.errors import DllmTtsError
from dllm_tts.loading import load
from dllm_tts.training.trainer import Report


class Reporter:
    def __init__(self, folder: Path, first_step: int, last_step: int) -> None:
        self.folder, self.last_step = folder, last_step
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        # What a killed run logged after its last save is dropped, since those steps are taken again.
        self.board = SummaryWriter(str(folder / "logs"), purge_step=first_step + 1)

    def say(self, words: str) -> None:
        if words:
            self.console.print(words)

    def progress(self, reports: Sequence[Report]) -> None:
        """The means since the last call."""
        last, elapsed_s = reports[-1], sum(report.elapsed_s for report in reports)
        losses = {name: float(np.mean([report.losses[name] for report in reports])) for name in last.losses}
        step_s, loading = elapsed_s / len(reports), sum(report.loading_s for report in reports) / elapsed_s
        pace = {"step_s": step_s, "loading_share": loading, "learning_rate": last.learning_rate}
        self._log("train", losses | {"loss": sum(losses.values())}, last.step)
        self._log("run", pace | {"gradient_norm": last.gradient_norm}, last.step)
        left = datetime.timedelta(seconds=round(step_s * (self.last_step - last.step)))
        self.say(
            f"step {last.step}/{self.last_step}  {_listed(losses)}  "
            f"{step_s:.2f} s a step, {loading:.1%} of it loading, {left} left"
        )

    def validation(self, step: int, losses: Mapping[str, float], held_out: bool) -> None:
        self._log("validation", {**losses, "loss": sum(losses.values())}, step)
        self.say(f"step {step} saved; on {'held-out' if held_out else 'training'} clips  {_listed(losses)}")

    def samples(self, step: int, texts: Sequence[str], device: torch.device) -> None:
        """Speaks with the saved checkpoint, as a user would. Training goes on if that fails."""
        try:
            tts = load(self.folder, device, warm=False)
            (self.folder / "samples").mkdir(exist_ok=True)
            for index, text in enumerate(texts, 1):
                speech = tts.speak(text, seed=0)
                speech.save(self.folder / "samples" / f"step-{step}-{index}.wav")
                self.board.add_audio(f"samples/{index}", speech.audio.clip(-1, 1), step, speech.sample_rate)
        except DllmTtsError as error:
            self.say(f"No samples at step {step}: {error}")

    def close(self) -> None:
        self.board.close()

    def _log(self, group: str, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self.board.add_scalar(f"{group}/{name}", value, step)
        self.board.flush()


def _listed(losses: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.4f}" for name, value in losses.items())
