"""A whole run, from prepared data to a folder that loads as a model."""

import gc
import math
import os
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dllm_tts.catalogue import RELEASES
from dllm_tts.compute.memory import within_memory
from dllm_tts.errors import ModelError, SettingError
from dllm_tts.loading import checkpoint_codec, fetch
from dllm_tts.training import folder as run_folder
from dllm_tts.training.batches import Share
from dllm_tts.training.config import Config, configure
from dllm_tts.training.mini_task import MiniTask
from dllm_tts.training.reports import Reporter
from dllm_tts.training.shards import Data
from dllm_tts.training.task import Lessons, Task
from dllm_tts.training.trained_task import TrainedTask
from dllm_tts.training.trainer import Report, Trainer, launch

_CLIPS_FOR_EACH_HELD_OUT = 25
_LESS_MEMORY = "lower micro_tokens, or use --set shard=true on several devices"


@dataclass
class Steps:
    data: Data
    lessons: Lessons
    config: Config
    share: Share

    def __call__(self, step: int) -> Sequence[Any]:
        size, seed = self.config.batch_size, self.config.seed
        return self.lessons(
            self.data.draw(seed, step * size, size), np.random.default_rng([seed, step]), step, self.share
        )

    def validation(self) -> tuple[list[int], Sequence[Any]]:
        """The same clips and masks every time: those held out, or else a batch of the training clips."""
        clips = self.data.held_out or self.data.draw(0, 0, self.config.batch_size)
        enough = np.resize(clips, max(len(clips), self.config.batch_size)).tolist()
        return clips, self.lessons(enough, np.random.default_rng(0), self.config.steps, self.share)


def train(
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    preset: str | None = None,
    *,
    init: str | os.PathLike[str] | None = None,
    max_steps: int | None = None,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> bool:
    """Trains in `output`, going on from what is saved there. Returns False if a signal stopped it early.

    `max_steps` stops a run without changing its schedule, unless it is past the schedule's end.
    """
    folder, prepared, init = Path(output).expanduser(), Data(data), init or None
    preset = preset or _usual_preset(prepared, init)
    config = configure(preset, prepared.codec.name, settings or {}, init is not None)
    prepared = Data(data, min(config.held_out, len(prepared) // _CLIPS_FOR_EACH_HELD_OUT))
    config = _with_length(config, len(prepared) - len(prepared.held_out), max_steps)
    record = {"preset": preset, "init": _origin(init), "data": prepared.identity, "config": config.model_dump()}
    if earlier := run_folder.recorded(folder):
        run_folder.check_same(folder, earlier, record)
    else:
        run_folder.check_free(folder)
    accelerator = launch(device)
    with within_memory("training", _LESS_MEMORY), ExitStack() as stack:
        task = _task(prepared, config, folder if earlier else _start(init) if init else None)
        accelerator.wait_for_everyone()  # so that none finds the main one's files in what was an empty folder
        if accelerator.is_main_process:
            stack.enter_context(run_folder.claimed(folder, record))
        trainer = Trainer(task.model, config, accelerator, task.rates)
        if earlier:
            trainer.state.restore(folder / run_folder.STATE)
        finished = _Run(folder, task, trainer, prepared, max_steps or config.steps).finish()
    accelerator.wait_for_everyone()
    return finished


class _Run:
    def __init__(self, folder: Path, task: Task, trainer: Trainer, data: Data, until: int) -> None:
        self.folder, self.task, self.trainer, self.data, self.until = folder, task, trainer, data, until
        self.config, self.steps = trainer.config, Steps(data, task.lessons, trainer.config, trainer.share)
        main = trainer.accelerator.is_main_process
        self.reporter = Reporter(folder, trainer.state.step, until) if main else None

    def finish(self) -> bool:
        with ExitStack() as stack:
            if self.reporter:
                stack.enter_context(closing(self.reporter)).say(self._opening())
            return self._train(stack.enter_context(_interruptions()))

    def _train(self, interrupted: threading.Event) -> bool:
        reports: list[Report] = []
        for report in self.trainer.run(self.steps, self.until):
            reports.append(report)
            votes = torch.tensor(float(interrupted.is_set()), device=self.trainer.device)
            stopping = report.step < self.until and bool(self.trainer.accelerator.reduce(votes, "sum"))
            saving = stopping or report.step == self.until or report.step % self.config.save_every == 0
            if saving or report.step == 1 or report.step % self.config.log_every == 0:
                if self.reporter:
                    self.reporter.progress(reports)
                reports.clear()
            if saving:
                self._save()
            if stopping:
                return False
            if saving:
                self._validate(report.step)
        return True

    def _opening(self) -> str:
        trainer, done = self.trainer, self.trainer.state.step
        if done >= self.until:
            return f"{self.folder} has had {done} steps already; a higher --max-steps trains it further."
        weights = sum(weight.numel() for weight in trainer.state.weights.values())
        minutes = self.data.total_frames / self.data.codec.frame_rate / 60
        where = f"{trainer.share.processes} × " * (trainer.share.processes > 1) + trainer.device.type
        return (
            f"Training {weights / 1e6:,.1f}M parameters on {len(self.data):,} clips ({minutes:,.1f} minutes), "
            f"from step {done} to {self.until}: {where}{', sharded' * trainer.sharded}, "
            f"{'bf16' if trainer.bf16 else 'fp32'}. {self.task.notice}"
        ).strip()

    def _save(self) -> None:
        """The checkpoint goes first, so that there is one wherever there is a state."""
        if weights := self.trainer.average():
            self.task.export(weights, self.folder)
        self.trainer.save(self.folder / run_folder.STATE)
        if self.trainer.accelerator.is_main_process:
            run_folder.mark_saved(self.folder)

    def _validate(self, step: int) -> None:
        clips, batches = self.steps.validation()
        losses = self.trainer.evaluate(batches)
        if self.reporter:
            self.reporter.validation(step, losses, bool(self.data.held_out))
            if texts := [self.data[number].text for number in clips[: self.config.samples]]:
                self.reporter.samples(step, texts, self.trainer.device)
                gc.collect()  # the speaking copy of the model makes room for training again


def _usual_preset(data: Data, init: object) -> str:
    if init and data.codec.name != "mini":
        raise SettingError("With --init, also give the --preset whose settings the fine-tuning takes.")
    return "mini" if init else "tiny"


def _with_length(config: Config, clips: int, max_steps: int | None) -> Config:
    if max_steps is not None and max_steps < 1:
        raise SettingError(f"The most steps must be at least 1, not {max_steps}.")
    steps = max(config.steps or math.ceil(config.epochs * clips / config.batch_size), max_steps or 0)
    if config.bidirectional_steps >= steps:
        raise SettingError(f"The bidirectional_steps must be fewer than the run's {steps}, since it decodes in blocks.")
    return config.model_copy(update={"steps": steps})


def _origin(init: str | os.PathLike[str] | None) -> str | None:
    """The same for any way to write a folder's path."""
    if init is None:
        return None
    return str(path.resolve()) if init != "mini" and (path := Path(init).expanduser()).is_dir() else str(init)


def _start(init: str | os.PathLike[str]) -> Path:
    released = any(init in (name, release.repository) for name, release in RELEASES.items())
    if released or not ((folder := fetch(init)) / "config.json").is_file():
        raise ModelError(f"--init takes mini or a checkpoint from “dllm-tts train”, and “{init}” is neither.")
    return folder


def _task(data: Data, config: Config, start: Path | None) -> Task:
    if start and (codec := checkpoint_codec(start)) != data.codec.name:
        raise ModelError(
            f"The checkpoint's codec is {codec}, and the data's is {data.codec.name}; they must be the same."
        )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        return MiniTask(data, config, start) if data.codec.name == "mini" else TrainedTask(data, config, start)


@contextmanager
def _interruptions() -> Iterator[threading.Event]:
    """Ctrl-C or a scheduler's SIGTERM lets the step end and be saved. A second one acts at once."""
    interrupted = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()

    def note(number: int, _: object) -> None:
        interrupted.set()
        signal.signal(number, handlers[number])

    handlers: dict[int, Any] = {number: signal.signal(number, note) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
