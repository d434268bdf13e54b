"""OmniVoice: each chunk of a text is one block, whose length is fixed beforehand."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from dllm_tts.audio.cleaning import denoised
from dllm_tts.codecs.higgs import HiggsCodec
from dllm_tts.diffusion.loop import Job, Plan
from dllm_tts.diffusion.scheduled import Layered, generator
from dllm_tts.diffusion.settings import RANGES, Settings
from dllm_tts.errors import SettingError, TextError
from dllm_tts.family import Pace, Segment
from dllm_tts.models.omnivoice import design, duration, languages
from dllm_tts.models.omnivoice.chunks import chunks
from dllm_tts.models.omnivoice.network import OmniVoiceModel
from dllm_tts.models.omnivoice.prompt import Prompter, clean, punctuated
from dllm_tts.runtime.canvas import ROW_STEP, FullCanvas, whole_pass
from dllm_tts.voices import Voice

_LETTERS_PER_S = 2, 50  # or their like in other scripts; a reader says about 13


class Prompt(NamedTuple):
    transcript: str | None = None
    codes: np.ndarray | None = None  # [frames, codebooks]
    rms: float | None = None

    def frames(self, text: str, speed: float) -> int:
        return duration.frames(text, self.transcript, None if self.codes is None else len(self.codes), speed)


class _Style(NamedTuple):
    language: str | None
    design: str | None


class OmniVoice:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.pace = Pace(look_ahead=0) if device.type == "cpu" else Pace()  # one canvas already fills a CPU
        self.prompter = Prompter(folder / "tokenizer.json")
        self.codec = HiggsCodec(folder / "audio_tokenizer", device)
        self.model = OmniVoiceModel.load(folder, device, dtype)
        self.run = whole_pass(self.model.backbone)
        self.sample_rate: int = self.codec.sample_rate
        self.frame_rate: float = self.codec.frame_rate
        self.vocabulary: int = self.model.mask_id

    def prompt(self, voice: Voice) -> Prompt:
        try:
            transcript = punctuated(clean(voice.transcript or ""))
        except TextError:
            transcript = ""
        encoding = self.codec.encode(denoised(voice.samples, voice.sample_rate), voice.sample_rate)
        # The transcript sets the pace, so one that cannot be the recording's would garble everything.
        pace = duration.weight(transcript) * self.frame_rate / len(encoding.codes)
        if not _LETTERS_PER_S[0] <= pace <= _LETTERS_PER_S[1]:
            fault = "short" if pace < _LETTERS_PER_S[0] else "long"
            raise TextError(f"The transcript is too {fault} for {voice.duration_s:.0f} s of speech; correct it.")
        return Prompt(transcript, encoding.codes, encoding.rms)

    def segments(self, text: str, prompt: Prompt | None, settings: Settings, seed: int) -> Iterator[Segment]:
        text, prompt = clean(text), prompt or Prompt()
        style = _Style(languages.resolve(settings.language), design.resolve(settings.design, text))
        frames, speed = prompt.frames(text, settings.speed), settings.speed
        if settings.duration:
            natural, frames = prompt.frames(text, 1), max(1, int(settings.duration * self.frame_rate))
            speed, (slowest, fastest) = natural / frames, RANGES["speed"]
            if not slowest <= speed <= fastest:
                low, high = (natural / self.frame_rate / limit for limit in (fastest, slowest))
                raise SettingError(f"The duration of this text must be from {low + 0.05:.1f} to {high - 0.05:.1f} s.")
        return self._segments(chunks(text, frames), frames, speed, prompt, style, settings, seed)

    def reading(self, text: str) -> str:
        return clean(text)

    def label(self, code: int) -> str:
        return ""

    def decode(self, codes: np.ndarray, prompt: Prompt, speed: float) -> np.ndarray:
        """The speed is already in the number of frames."""
        return np.nan_to_num(self.codec.decode(codes)).clip(-1, 1)

    @torch.inference_mode()
    def warm(self, prompt: Prompt) -> None:
        for frames in range(ROW_STEP, 8 * ROW_STEP, ROW_STEP):
            for text_ids in (ROW_STEP // 2, 3 * ROW_STEP // 2):
                x = self.model.prompt([0] * text_ids, prompt.codes)
                cells = torch.zeros(frames * self.model.codebooks, dtype=torch.long, device=self.device)
                canvas = FullCanvas(self.model, self.run, x, frames, 1)
                canvas.logits(canvas.forward([canvas], [cells])[0], cells)
        self.codec.warm()

    def _segments(
        self, parts: list[str], whole: int, speed: float, prompt: Prompt, style: _Style, settings: Settings, seed: int
    ) -> Iterator[Segment]:
        model, speaking = self.model, self.codec.speaking(prompt.rms)

        def sound(first: bool, last: bool, codes: Sequence[int], _: bool) -> np.ndarray:
            return speaking.chunk(np.reshape(codes, (-1, model.codebooks)), first, last)

        for index, part in enumerate(parts):
            frames = whole if len(parts) == 1 else prompt.frames(part, speed)
            ids = self.prompter.ids(part, prompt.transcript, *style, prompt.codes is not None)
            canvas = FullCanvas(model, self.run, model.prompt(ids, prompt.codes), frames, settings.guidance)
            rule = Layered(settings, model.codebooks, model.mask_id, generator(seed, index, self.device))
            job = Job(canvas, rule, Plan(frames, frames, model.mask_id, codebooks=model.codebooks), index)
            yield Segment(part, job, partial(sound, index == 0, index == len(parts) - 1))
            if prompt.codes is None:  # a designed voice is new each time, so the rest is cloned from its first chunk
                prompt = Prompt(part, job.known.reshape(frames, -1))
