"""The models that a studio offers. One is in memory at a time, except on ZeroGPU, which needs all from the start."""

import gc
import os
import threading
from collections.abc import Callable

import torch
from spaces.config import Config

from dllm_tts import TTS, DllmTtsError
from dllm_tts.catalogue import SPECS
from dllm_tts.errors import ModelError
from dllm_tts.loading import default_model, fetch, load

ZERO_GPU = Config.zero_gpu


class Shelf:
    def __init__(self, model: str | None, device: str | None, watermark: bool = True) -> None:
        self.device, self.watermark = device, watermark
        offered, source = _offered(), model or default_model(device)
        tts = self._load(source)
        self.first, self.loaded, self.turn = tts.name, {tts.name: tts}, threading.Lock()
        # The page knows a folder by its last part alone.
        self.sources = {name: name for name in offered} | {tts.name: source}
        self.specs = {name: SPECS[name] for name in offered} | {tts.name: tts.spec}
        self.failures: dict[str, str] = {}
        for name in self.specs if ZERO_GPU else ():
            try:
                self.loaded[name] = self.loaded.get(name) or self._load(self.sources[name])
            except DllmTtsError as error:
                self.failures[name] = str(error)

    def get(self, name: str, progress: Callable[[str, int, int], None] | None = None) -> TTS:
        if tts := self.loaded.get(name):
            return tts
        if name not in self.sources or ZERO_GPU:
            raise ModelError(self.failures.get(name, f"This studio has no model called “{name}”."))
        fetch(self.sources[name], progress)  # the model in memory goes on serving meanwhile, and stays if this fails
        with self.turn:
            if name not in self.loaded:
                self.loaded = {}
                gc.collect()
                torch.cuda.empty_cache()
                self.loaded = {name: self._load(self.sources[name])}
            return self.loaded[name]

    def _load(self, source: str) -> TTS:
        tts = load(source, self.device, watermark=self.watermark, warm=not ZERO_GPU)
        if not tts.spec.large:
            tts.speak("Ready.")  # the first request would otherwise pay for setting up torch's kernels
        if ZERO_GPU and tts.spec.needs_transcript and tts.transcriber:
            tts.transcriber.load()
        return tts


def _offered() -> list[str]:
    if names := os.environ.get("DLLM_TTS_MODELS"):
        chosen = [name.strip() for name in names.split(",")]
        if unknown := [name for name in chosen if name not in SPECS]:
            raise ModelError(f"DLLM_TTS_MODELS names “{unknown[0]}”, which is not one of {', '.join(SPECS)}.")
        return chosen
    # On a public Space without a GPU, one visitor's choice of a large model would stall everyone.
    slow = "SPACE_ID" in os.environ and not torch.cuda.is_available()
    return [name for name, spec in SPECS.items() if not (slow and spec.large)]
