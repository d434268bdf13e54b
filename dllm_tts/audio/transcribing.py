"""Writes down what a recording says, with Whisper."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soxr
import torch
from huggingface_hub import try_to_load_from_cache

from dllm_tts.compute.quiet import quiet
from dllm_tts.compute.torchaudio import torchaudio  # noqa: F401  (transformers imports it)
from dllm_tts.errors import AudioError, ModelError

WHISPER = "openai/whisper-large-v3-turbo"
_SAMPLE_RATE = 16_000
_SURE = -0.4  # a token's mean log-probability; Whisper itself gives up below -1
_FAINTEST_PEAK = 1e-5  # Whisper makes up words for silence
_FAINTEST_SHARE = 0.01  # of a recording's peak
_PASSAGE_S, _PAUSE_S = (18, 29), 0.25
_NO_WORDS = "No words could be made out in the clip; give its transcript."


class Transcriber:
    """For any of Whisper's languages. Nothing is loaded before the first clip."""

    def __init__(self, device: torch.device | str, name: str = WHISPER) -> None:
        self.device = torch.device(device)
        self.name = os.environ.get("DLLM_TTS_WHISPER") or name
        self.loaded: tuple[Any, Any] | None = None
        self.turn = threading.Lock()

    def __call__(self, samples: np.ndarray, sample_rate: int) -> tuple[str, bool]:
        """The words of a clip of up to 30 s, and whether Whisper is sure of them."""
        if (peak := np.abs(samples).max(initial=0)) > _FAINTEST_PEAK:
            words, mean_log_chance = self._listen(soxr.resample(samples / peak, sample_rate, _SAMPLE_RATE))
            if any(map(str.isalnum, words)):
                return words, mean_log_chance > _SURE
        raise AudioError(_NO_WORDS)

    def passages(self, samples: np.ndarray, sample_rate: int) -> Iterator[str]:
        """The words of a recording of any length, up to half a minute at a time."""
        floor, heard = max(_FAINTEST_PEAK, _FAINTEST_SHARE * np.abs(samples).max(initial=0)), False
        for part in _parts(samples, sample_rate):
            if (peak := np.abs(part).max()) > floor:
                words = self._listen(soxr.resample(part / peak, sample_rate, _SAMPLE_RATE))[0]
                heard = heard or any(map(str.isalnum, words))
                yield words
        if not heard:
            raise AudioError(_NO_WORDS)

    def load(self) -> tuple[Any, Any]:
        with self.turn, quiet():
            self.loaded = self.loaded or self._load()
            return self.loaded

    def _listen(self, samples: np.ndarray) -> tuple[str, float]:
        processor, whisper = self.load()
        with self.turn, quiet():
            heard = processor(samples, sampling_rate=_SAMPLE_RATE, return_tensors="pt").input_features
            task = {"task": "transcribe"} if getattr(whisper.generation_config, "is_multilingual", False) else {}
            features = heard.to(self.device, whisper.dtype)
            made = whisper.generate(features, return_dict_in_generate=True, output_scores=True, **task)
            mean_log_chance = torch.cat(made.scores).float().log_softmax(-1).amax(-1).mean().item()
            return processor.batch_decode(made.sequences, skip_special_tokens=True)[0].strip(), mean_log_chance

    def _load(self) -> tuple[Any, Any]:
        try:
            processor, whisper = _cached(self.name) or _open(self.name)
        except Exception as error:  # the Hub's client, safetensors and transformers each have their own
            raise ModelError(
                f"Whisper (“{self.name}”) could not be downloaded or loaded; give the transcript."
            ) from error
        return processor, whisper.to(self.device, torch.float16 if self.device.type == "cuda" else torch.float32)


def _parts(samples: np.ndarray, sample_rate: int) -> Iterator[np.ndarray]:
    """Parts that Whisper can take, each cut where it is quietest."""
    (shortest, longest), width = (seconds * sample_rate for seconds in _PASSAGE_S), round(_PAUSE_S * sample_rate)
    while len(samples) > longest:
        energy = np.square(samples[shortest:longest], dtype=float).cumsum()
        end = shortest + int((energy[width:] - energy[:-width]).argmin()) + width // 2
        yield samples[:end]
        samples = samples[end:]
    if len(samples):
        yield samples


def _cached(name: str) -> tuple[Any, Any] | None:
    """Opened as a folder, because the Hub's client makes a request even when told to use only local files."""
    weights = None if Path(name).is_dir() else try_to_load_from_cache(name, "model.safetensors")
    return _open(str(Path(weights).parent)) if isinstance(weights, str) else None


def _open(name: str) -> tuple[Any, Any]:
    from transformers import GenerationConfig, WhisperForConditionalGeneration, WhisperProcessor

    # The largest file comes last, so that having it means having the others.
    processor = WhisperProcessor.from_pretrained(name)
    generation = GenerationConfig.from_pretrained(name)
    whisper, report = WhisperForConditionalGeneration.from_pretrained(
        name, generation_config=generation, use_safetensors=True, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ModelError(f"{name} lacks the tensor {min(report['missing_keys'])}.")
    return processor, whisper
