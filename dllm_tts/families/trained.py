"""Checkpoints from `dllm-tts train` over Mimi or X-Codec2."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from torch import Tensor

from dllm_tts.audio.cleaning import denoised
from dllm_tts.codecs.pretrained import CodecInfo, reopen_codec
from dllm_tts.codecs.streaming import StreamingDecoder
from dllm_tts.compute.packing import pack
from dllm_tts.compute.weights import Weights
from dllm_tts.diffusion.loop import Job, Plan
from dllm_tts.diffusion.rules import Threshold
from dllm_tts.diffusion.settings import Settings
from dllm_tts.errors import ModelError, SettingError, TextError
from dllm_tts.family import Pace, Segment, Spec
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.trained import MOST_POSITIONS, NEVER, Layout, TrainedModel, shorten_prompt
from dllm_tts.models.trained_text import Reader, lines
from dllm_tts.runtime.cache import Caches
from dllm_tts.runtime.cached import CachedBlocks
from dllm_tts.voices import Voice

FORMAT, VERSION = "dllm-tts-checkpoint", 2
_SHORTEST_S = 0.2
_SLOWEST_BYTES_PER_S = 6  # a reader says about 15
_PAUSE_S = 0.1
_LARGE_PARAMETERS = 10**8
_ROW_STEP = 16


class Checkpoint(BaseModel):
    """A checkpoint's `config.json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["dllm-tts-checkpoint"] = "dllm-tts-checkpoint"
    version: int = VERSION
    backbone: BackboneConfig
    codec: CodecInfo
    defaults: Settings
    text_ids: int = Field(gt=0)
    tokenizer: bool  # whether there is a tokenizer.json
    english: bool
    prompt_frames: int = Field(gt=0)
    transcripts: bool  # whether training's prompts had any
    guided: bool  # whether it learned to speak with no prompt, which guidance needs
    line_characters: int = Field(gt=0)  # the longest text that training is known to have had
    paragraphs: bool  # whether a training text had several sentences

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        try:
            stated = json.loads((folder / "config.json").read_bytes())
            if stated["version"] > VERSION:
                raise ModelError(f"{folder} is a version {stated['version']} checkpoint; upgrade dllm-tts to load it.")
            return cls.model_validate(stated)
        except ValidationError as error:
            cause = "{loc[0]}: {msg}".format(**error.errors()[0])
        except (OSError, ValueError, LookupError, TypeError, ArithmeticError, SettingError) as error:
            cause = str(error)
        raise ModelError(f"{folder} is not a whole dllm-tts checkpoint ({cause}).")

    def reader(self, folder: Path) -> Reader:
        reader = Reader(folder / "tokenizer.json" if self.tokenizer else None, self.english)
        if reader.size > self.text_ids:
            raise ModelError(f"In {folder}, the tokenizer has more tokens than the model.")
        return reader

    def model(self) -> TrainedModel:
        return TrainedModel(self.backbone, self.text_ids, self.codec.codebooks, self.codec.vocabulary)

    def load(self, folder: Path, device: torch.device, dtype: torch.dtype) -> TrainedModel:
        weights = Weights(folder / "model.safetensors")
        if max(self.backbone.layers, self.codec.codebooks) > len(weights):
            raise ModelError(f"{weights.path} has fewer tensors than its config.json asks for.")
        try:
            with torch.device("meta"):
                model = self.model()
        except RuntimeError as error:
            raise ModelError(f"{folder} is not a whole dllm-tts checkpoint ({error}).") from error
        weights.expect({name: weight.shape for name, weight in model.named_parameters()})
        model.load_state_dict({name: weights[name].to(device, dtype) for name in weights}, assign=True)
        return model


class Prompt(NamedTuple):
    transcript: Sequence[int]
    codes: np.ndarray  # [frames, codebooks]


class Frames(CachedBlocks):
    """Cached blocks whose tokens are frames, each of which holds a cell for every codebook."""

    @torch.inference_mode()
    def __init__(
        self,
        model: TrainedModel,
        caches: Caches,
        layout: Layout,
        block_size: int,
        guidance: float = 0.0,
        least_frames: int = 0,
    ) -> None:
        self.codebooks, self.guidance, self.least_frames = model.codebooks, guidance, least_frames
        prompt = model.embed(torch.from_numpy(layout.ids).to(model.code_embedding.weight.device))
        super().__init__(model, caches, layout, prompt, block_size, guidance > 0)

    def logits(self, hidden: Tensor, cells: Tensor) -> Tensor:
        """`[1, cells, vocabulary]`, already guided."""
        frames, owners = (cells // self.codebooks).unique(return_inverse=True)
        logits = super().logits(hidden, frames)[:, owners, cells % self.codebooks]
        if self.guidance:
            logits = torch.lerp(logits[1:], logits[:1], 1 + self.guidance)
        if self.least_frames > 0:  # EOS is the commonest code, so early in training it is the likeliest everywhere
            logits[..., -1].masked_fill_(cells < self.least_frames * self.codebooks, NEVER)
        return logits

    def commit(self, codes: np.ndarray) -> None:
        self.least_frames -= len(codes) // self.codebooks
        super().commit(codes.reshape(-1, self.codebooks))


class Trained:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.checkpoint = Checkpoint.read(folder)
        self.reader = self.checkpoint.reader(folder)
        self.model = self.checkpoint.load(folder, device, dtype).eval().requires_grad_(False)
        self.codec = reopen_codec(self.checkpoint.codec, device)
        self.sample_rate, self.frame_rate = self.codec.info.sample_rate, self.codec.info.frame_rate
        self.vocabulary = self.codec.info.vocabulary
        self.spec = _spec(self.checkpoint, sum(weight.numel() for weight in self.model.parameters()))
        pack(self.model, _ROW_STEP)
        self.caches = Caches(self.model.backbone)
        self.pace = Pace(look_ahead=2) if device.type == "cpu" else Pace()

    def prompt(self, voice: Voice) -> Prompt:
        transcript: list[int] = []
        with suppress(TextError):  # a transcript that cannot be read is as good as none
            if self.checkpoint.transcripts:
                transcript = self.reader.ids(self.reader.read(voice.transcript or "").text)
        codes = self.codec.encode(denoised(voice.samples, voice.sample_rate), voice.sample_rate)
        return Prompt(*shorten_prompt(transcript, codes, self.checkpoint.prompt_frames))

    def segments(self, text: str, prompt: Prompt | None, settings: Settings, seed: int) -> Iterator[Segment]:
        assert prompt is not None
        reading = self.reader.read(text)
        return (
            self._segment(line, prompt, settings, seed, index, "" if index else reading.dropped)
            for index, line in enumerate(lines(reading.text, self.checkpoint.line_characters))
        )

    def reading(self, text: str) -> str:
        return self.reader.read(text).text

    def label(self, code: int) -> str:
        return ""

    def decode(self, codes: np.ndarray, prompt: Prompt, speed: float) -> np.ndarray:
        return self.codec.decode(codes)

    def warm(self, prompt: Prompt) -> None:
        """Its graphs are captured as requests meet them."""

    def _segment(self, line: str, prompt: Prompt, settings: Settings, seed: int, index: int, dropped: str) -> Segment:
        model, decoder = self.model, StreamingDecoder(self.codec.decoding())
        most_frames = min(math.ceil((2 + len(line.encode()) / _SLOWEST_BYTES_PER_S) * self.frame_rate), MOST_POSITIONS)
        layout = Layout(*prompt, self.reader.ids(line), most_frames)
        least_frames = math.ceil(_SHORTEST_S * self.frame_rate)
        frames = Frames(model, self.caches, layout, settings.block_size, settings.guidance, least_frames)
        plan = Plan(settings.block_size, most_frames, model.mask_id, model.eos_id, codebooks=model.codebooks)
        job = Job(frames, Threshold(settings, np.random.default_rng([seed, index])), plan, index)

        def sound(codes: Sequence[int], last: bool) -> np.ndarray:
            return decoder.push(np.reshape(codes, (-1, model.codebooks)).tolist(), last)

        return Segment(line, job, sound, _PAUSE_S, dropped)


def _spec(checkpoint: Checkpoint, parameters: int) -> Spec:
    codec = checkpoint.codec
    title = {"mimi": f"{codec.codebooks} of Mimi's codebooks", "xcodec2": "X-Codec2"}[codec.name]
    return Spec(
        checkpoint.defaults,
        ("steps", "block_size", "threshold", "temperature", "order", *["guidance"] * checkpoint.guided),
        about=f"A trained checkpoint: {parameters / 1e6:,.1f}M parameters over {title}.",
        restriction="X-Codec2's weights are for non-commercial use only (CC BY-NC)." * (codec.name == "xcodec2"),
        large=parameters > _LARGE_PARAMETERS,
        line_characters=checkpoint.line_characters * checkpoint.paragraphs,
    )
