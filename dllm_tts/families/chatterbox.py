"""Chatterbox-Flash: T3 makes codes block by block, and S3Gen turns them into sound as they come."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
import torch
from torch import Tensor

from dllm_tts.audio.cleaning import denoised
from dllm_tts.codecs.s3.codec import S3Codec
from dllm_tts.codecs.s3.reference import Reference
from dllm_tts.codecs.streaming import StreamingDecoder
from dllm_tts.diffusion.loop import Job, Plan
from dllm_tts.diffusion.scheduled import LOG_FLOOR, Calibrated, generator
from dllm_tts.diffusion.settings import Settings
from dllm_tts.family import Pace, Segment
from dllm_tts.models.chatterbox_text import Line, TextReader, lines
from dllm_tts.models.t3 import CODES, EOS, MASK, START, T3, Layout, most_frames
from dllm_tts.models.voice_encoder import VoiceEncoder
from dllm_tts.runtime.cache import READ_STEP, Caches
from dllm_tts.runtime.cached import CachedBlocks
from dllm_tts.voices import Voice

_LISTENING_RATE, _PROMPT_S = 16_000, 6


class Prompt(NamedTuple):
    voice: Tensor  # for T3
    reference: Reference  # for S3Gen


class Chatterbox:
    sample_rate, frame_rate = S3Codec.sample_rate, S3Codec.frame_rate
    vocabulary = CODES

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.pace = Pace(look_ahead=2) if device.type == "cpu" else Pace()  # a line's cache takes up to 1 GB there
        self.reader = TextReader(folder / "tokenizer.json")
        self.listener = VoiceEncoder.load(folder / "ve.safetensors", device)
        self.codec = S3Codec(folder / "s3gen.safetensors", device)
        self.model = T3.load(folder / "t3_flash.safetensors", device, dtype)
        self.caches = Caches(self.model.backbone)
        self._log_priors: dict[int, Tensor] = {}

    def prompt(self, voice: Voice) -> Prompt:
        clip = _resample(denoised(voice.samples, voice.sample_rate), voice.sample_rate, self.sample_rate)
        narrow = _resample(clip, self.sample_rate, _LISTENING_RATE)
        codes = self.codec.encoder.tokenize(narrow[: _PROMPT_S * _LISTENING_RATE])
        return Prompt(self.model.voice(self.listener.embed(narrow), codes), self.codec.encoder.encode(clip))

    def segments(self, text: str, prompt: Prompt | None, settings: Settings, seed: int) -> Iterator[Segment]:
        assert prompt is not None
        spoken, dropped = lines(text)
        return (self._segment(line, prompt, settings, seed, i, "" if i else dropped) for i, line in enumerate(spoken))

    def reading(self, text: str) -> str:
        return " ".join(line.text for line in lines(text)[0])

    def label(self, code: int) -> str:
        return ""

    def decode(self, codes: np.ndarray, prompt: Prompt, speed: float) -> np.ndarray:
        decoding = self.codec.decoding(prompt.reference, np.random.default_rng(0), speed)
        return decoding.decode(codes[:, 0], slice(0, len(codes)))

    @torch.inference_mode()
    def warm(self, prompt: Prompt) -> None:
        canvas, cells = torch.full((16,), MASK, device=self.device), torch.arange(16, device=self.device)
        for text_ids in range(1, 4 * READ_STEP, READ_STEP):
            blocks = self._denoiser(prompt, Settings(block_size=16, guidance=1), [0] * text_ids, 512)
            for _ in range(32 if text_ids > 2 * READ_STEP else 2):
                for _ in range(2):
                    blocks.logits(blocks.forward([blocks], [canvas])[0], cells)
                blocks.commit(np.zeros(16, int))
            del blocks  # so that the next borrows the same cache
        self.codec.warm(prompt.reference)

    @torch.inference_mode()
    def log_prior(self, block_size: int) -> Tensor:
        """How common each code is in a first block, when the model has been told nothing."""
        if block_size not in self._log_priors:
            x = self.model.embed(torch.tensor([START] + [MASK] * (block_size - 1), device=self.device))
            hidden = self.caches.lend(x, 1, block_size).read(x, torch.arange(block_size, device=self.device)[:, None])
            self._log_priors[block_size] = self.model.head(hidden).softmax(-1).mean(0).log().clamp_min(LOG_FLOOR)
        return self._log_priors[block_size]

    def _denoiser(self, prompt: Prompt, settings: Settings, text_ids: list[int], frames: int) -> CachedBlocks:
        x = self.model.prompt(prompt.voice, settings.expressiveness, text_ids)
        return CachedBlocks(
            self.model, self.caches, Layout(len(x), frames), x, settings.block_size, settings.guidance > 0
        )

    def _segment(self, line: Line, prompt: Prompt, settings: Settings, seed: int, index: int, dropped: str) -> Segment:
        ids = self.reader.ids(line.text)
        plan = Plan(settings.block_size, most_frames(len(ids)), MASK, EOS, CODES)
        rule = Calibrated(settings, self.log_prior(settings.block_size), generator(seed, index, self.device))
        job = Job(self._denoiser(prompt, settings, ids, plan.most_frames), rule, plan, index)
        decoding = self.codec.decoding(prompt.reference, np.random.default_rng([seed, index]), settings.speed)
        return Segment(line.text, job, StreamingDecoder(decoding).push, line.pause_s, dropped)


def _resample(samples: np.ndarray, rate: int, wanted: int) -> np.ndarray:
    """The length is rounded up, as librosa's is."""
    resampled = soxr.resample(samples, rate, wanted)
    return np.pad(resampled, (0, 1))[: -(-len(samples) * wanted // rate)]
