"""Training over Mimi or X-Codec2."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dllm_tts.diffusion.settings import Settings
from dllm_tts.errors import ModelError, TextError
from dllm_tts.families.trained import Checkpoint
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.trained import MOST_POSITIONS, Layout, TrainedModel, shorten_prompt
from dllm_tts.models.trained_text import BYTES, Reader
from dllm_tts.training.base_model import Base
from dllm_tts.training.batches import Share
from dllm_tts.training.config import Config
from dllm_tts.training.objective import (
    Batch,
    Example,
    bidirectional,
    collate,
    draw_mask,
    make_example,
    masked_loss,
    normalised,
    read_both_copies,
)
from dllm_tts.training.shards import Clip, Data
from dllm_tts.training.state import write_tensors
from dllm_tts.training.task import write_files

_SURVEYED_CLIPS = 512
_MOST_UNREADABLE = 0.1
_SHORTEST_PROMPT = 0.6  # of the longest, which makes the paper's 3 to 5 s
_TRANSCRIPT_SHARE = 0.7
_LEAST_LINE_CHARACTERS = 60
_EMBEDDING_SPREAD = 0.3


class Denoising(nn.Module):
    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Logits are computed for masked cells alone."""
        hidden, _ = read_both_copies(self.model, batch)
        codebooks = zip(self.model.heads, batch.cells, batch.targets, batch.weights, strict=True)
        losses = [masked_loss(head(hidden.index_select(0, cells)), *wanted) for head, cells, *wanted in codebooks]
        return {"codes": torch.stack(losses).sum()}


@dataclass
class Lessons:
    data: Data
    config: Config
    reader: Reader

    def __call__(self, clips: Sequence[int], rng: np.random.Generator, step: int, share: Share) -> list[Batch]:
        examples = self.examples(clips, rng, step)
        parts = share.divide([len(example.ids) for example in examples])
        return [collate([examples[index] for index in part], share.tile_step) for part in share.own(parts)]

    def examples(self, clips: Sequence[int], rng: np.random.Generator, step: int) -> list[Example]:
        """A clip whose text cannot be read gives its place to another of the batch."""
        read = [(number, clip, text) for number in clips if (text := self._ids(clip := self.data[number]))]
        if not read:
            raise TextError(f"No text of step {step + 1} can be read, such as that of {self.data[clips[0]].name}.")
        whole = step < self.config.bidirectional_steps
        return normalised([self._example(*read[index % len(read)], rng, whole) for index in range(len(clips))])

    @property
    def prompt_frames(self) -> int:
        return math.ceil(self.config.prompt_s * self.data.codec.frame_rate)

    def reading(self, clip: Clip) -> tuple[str, list[int]]:
        reading = self.reader.read(clip.text).text
        if len(ids := self.reader.ids(reading)) + len(clip.codes) > MOST_POSITIONS:
            raise TextError(f"Its text and codes take more than {MOST_POSITIONS:,} positions.")
        return reading, ids

    def _ids(self, clip: Clip) -> list[int]:
        try:
            return self.reading(clip)[1]
        except TextError:
            return []

    def _example(self, number: int, clip: Clip, text: list[int], rng: np.random.Generator, whole: bool) -> Example:
        config, (frames, codebooks), eos_id = self.config, clip.codes.shape, self.data.codec.vocabulary
        transcript, reference, given = self._prompt(number, clip, rng)
        if unguided := rng.random() < config.unguided_share:
            given = slice(0)
        layout, blocks = Layout(transcript, reference, text), frames // config.block_size + 1
        shape = (1, blocks * config.block_size * codebooks) if whole else (blocks, config.block_size * codebooks)
        example = make_example(layout, clip.codes, draw_mask(rng, *shape), eos_id, eos_id + 1)
        example.weights[example.clean :][given] = 0
        example = example._replace(unseen=layout.read_first * unguided)
        return bidirectional(example) if whole else example

    def _prompt(self, number: int, clip: Clip, rng: np.random.Generator) -> tuple[Sequence[int], np.ndarray, slice]:
        """A transcript, a reference, and the clip's frames that the reference gives away.

        The reference is another clip of the speaker's. With none, it is a part of this one, which then has no loss.
        """
        frames = math.ceil(self.prompt_frames * rng.uniform(_SHORTEST_PROMPT, 1))
        stranger, other = rng.random() < self.config.stranger_share, self.data.other(number, rng)
        if stranger:
            other = self.data.draw(self.config.seed, int(rng.integers(2**31)), 1)[0]
        elif other is None:
            frames = min(frames, len(clip.codes) // 2)
            start = rng.integers(len(clip.codes) - frames + 1)
            return [], clip.codes[start : start + frames], slice(start, start + frames)
        prompt = self.data[other]
        with_text = self.data.speakers and rng.random() < _TRANSCRIPT_SHARE
        transcript, codes = shorten_prompt(self._ids(prompt) if with_text else [], prompt.codes, frames)
        if stranger:  # nothing of it is worth learning, so the model comes to take any voice in its stride
            transcript, codes = (
                rng.permutation(transcript).tolist(),
                rng.integers(self.data.codec.vocabulary, size=codes.shape),
            )
        return transcript, codes, slice(0)


class TrainedTask:
    """`start` is a checkpoint to go on from."""

    def __init__(self, data: Data, config: Config, start: Path | None) -> None:
        self.rates: dict[str, float] = {}
        self.data, self.config = data, config
        self.model = Denoising(
            self._from_checkpoint(start) if start else self._from_base() if config.base else self._new()
        )

    def export(self, weights: dict[str, Tensor], folder: Path) -> None:
        write_tensors(folder / "model.safetensors", {name.removeprefix("model."): x for name, x in weights.items()})
        tokenizer = self.lessons.reader.tokenizer
        files = {"tokenizer.json": tokenizer.to_str().encode()} if tokenizer else {}
        write_files(folder, files | {"config.json": self.checkpoint.model_dump_json(indent=2).encode()})

    def _from_checkpoint(self, folder: Path) -> TrainedModel:
        earlier = Checkpoint.read(folder)
        if not earlier.codec.matches(self.data.codec):
            raise ModelError(f"{folder} was trained over another codec or other codebooks than the data has.")
        reader = earlier.reader(folder)
        reader.english &= self.config.english
        self._settle(reader, earlier.backbone, earlier.text_ids, earlier)
        return earlier.load(folder, torch.device("cpu"), torch.float32)

    def _from_base(self) -> TrainedModel:
        base = Base(self.config.base)
        self._settle(Reader(base.folder / "tokenizer.json", self.config.english), base.backbone, base.text_ids)
        self.checkpoint.reader(base.folder)  # which refuses a tokenizer that is too large for the model
        base.fill(model := self.checkpoint.model())
        return model

    def _new(self) -> TrainedModel:
        config = self.config
        backbone = BackboneConfig(config.width, config.layers, config.heads, config.hidden, groups=config.groups)
        self._settle(Reader(None, config.english), backbone, BYTES)
        model = self.checkpoint.model()
        nn.init.normal_(model.text_embedding.weight, std=_EMBEDDING_SPREAD)
        nn.init.normal_(model.code_embedding.weight, std=_EMBEDDING_SPREAD / model.codebooks**0.5)
        return model

    def _settle(
        self, reader: Reader, backbone: BackboneConfig, text_ids: int, earlier: Checkpoint | None = None
    ) -> None:
        self.lessons = Lessons(self.data, self.config, reader)
        readings, self.notice = _survey(self.lessons)
        self.checkpoint = _describe(self.lessons, backbone, text_ids, readings, earlier)


def _survey(lessons: Lessons) -> tuple[list[str], str]:
    """The readings of a sample of the clips, and a notice if some have none."""
    data, readings, faults = lessons.data, [], []
    for number in np.linspace(0, len(data) - 1, min(len(data), _SURVEYED_CLIPS)).round().astype(int).tolist():
        try:
            readings.append(lessons.reading(data[number])[0])
        except TextError as error:
            faults.append(f"{data[number].name}: {str(error).split(';')[0].rstrip('.')}")
    if not faults:
        return readings, ""
    count = f"{len(faults)} of {len(faults) + len(readings)} texts that were tried cannot be read ({faults[0]})"
    if len(faults) > max(1, _MOST_UNREADABLE * len(readings)) or not readings:
        raise TextError(count + "; for other languages, use --set english=false" * lessons.reader.english + ".")
    return readings, f"{count}, and such clips are left out."


def _describe(
    lessons: Lessons, backbone: BackboneConfig, text_ids: int, readings: list[str], earlier: Checkpoint | None
) -> Checkpoint:
    """A fine-tuned model keeps what its start could do."""
    config, data = lessons.config, lessons.data
    learned: dict[str, Any] = {
        "transcripts": 0 < data.speakers < len(data),
        "guided": config.unguided_share > 0,
        "line_characters": max(_LEAST_LINE_CHARACTERS, *map(len, readings)),
        "paragraphs": any(re.search(r"[.?!。]\s*\w", reading) for reading in readings),
    }
    return Checkpoint(
        backbone=backbone,
        codec=data.codec,
        defaults=Settings(
            config.decoding_steps, config.block_size, temperature=config.temperature, guidance=config.guidance
        ),
        text_ids=text_ids,
        tokenizer=lessons.reader.tokenizer is not None,
        english=lessons.reader.english,
        prompt_frames=lessons.prompt_frames,
        **{name: max(value, getattr(earlier, name, value)) for name, value in learned.items()},
    )
