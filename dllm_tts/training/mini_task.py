"""Training over `mini`'s codes: its language model and, side by side with it, its codec."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dllm_tts.codecs.mini.network import CodecNetwork
from dllm_tts.families.mini import FORMAT, VERSION, Mini
from dllm_tts.loading import BUNDLED
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.mini import EOS, MASK, MiniModel
from dllm_tts.training.batches import Share
from dllm_tts.training.config import Config
from dllm_tts.training.mini_lines import draw_line
from dllm_tts.training.mini_voices import REFERENCE_FRAMES, TARGET_FRAMES, Take, Voices, codec_losses, draw_pair, voices
from dllm_tts.training.objective import (
    Batch,
    Example,
    collate,
    draw_mask,
    make_example,
    masked_loss,
    normalised,
    read_both_copies,
)
from dllm_tts.training.shards import Data
from dllm_tts.training.state import write_tensors
from dllm_tts.training.task import write_files
from dllm_tts.training.tiles import Tape

_BLOCK_SIZES = {8: 0.04, 16: 0.08, 32: 0.82, 64: 0.06}
_GUIDED_HEADS = [(1, 0, 0), (2, 0, 0), (2, 1, 1), (3, 0, 0), (4, 0, 0)]  # layer, head, tokens ahead
_LINE_SHARE = 0.375  # of the clips in a batch that the codec also learns from
_FRONTIER_SHARE, _EMPTY_SHARE = 0.65, 0.15  # of the blocks
_LENGTH_STEP = 32
_UNTRAINED = "speller.safetensors", "lexicon.txt.xz", "lexicon.LICENSE"


class Pointers(NamedTuple):
    """Where the guided heads should look. `spoken` counts within the text."""

    frames: Tensor  # the places of the noised copy
    text: Tensor  # the places of the text, and then -1
    spoken: Tensor  # the token that each frame speaks
    weights: Tensor


Lesson = tuple[tuple[Batch, Pointers] | None, Voices | None]


class Learning(nn.Module):
    """A network that is not given is not trained."""

    def __init__(self, model: MiniModel | None, codec: CodecNetwork | None, judge: CodecNetwork) -> None:
        super().__init__()
        self.model, self.codec = model, codec
        self.judge_on = judge.to  # not a child, so it is neither trained nor saved

    def forward(self, lesson: Lesson) -> dict[str, Tensor]:
        lines, pairs = lesson
        losses = _line_losses(self.model, *lines) if self.model and lines else {}
        if self.codec and pairs:
            losses |= codec_losses(self.codec, self.judge_on(pairs.codes.device), pairs)
        return losses


def _line_losses(model: MiniModel, lines: Batch, pointers: Pointers) -> dict[str, Tensor]:
    last = model.backbone.config.layers - 1
    guided = sorted({(min(layer, last), head, ahead) for layer, head, ahead in _GUIDED_HEADS})
    hidden, tape = read_both_copies(model, lines, [layer for layer, _, _ in guided])
    logits = model.head(hidden.index_select(0, lines.cells[0]))
    return {"codes": masked_loss(logits, *lines.targets, *lines.weights), "guidance": _guidance(tape, pointers, guided)}


def _guidance(tape: Tape, pointers: Pointers, guided: Sequence[tuple[int, int, int]]) -> Tensor:
    """A few heads are taught to look at the phone being spoken, or the next; unaided, that takes hours."""
    losses = []
    for layer, head, ahead in guided:
        queries, keys = (x[head] for x in tape.kept[layer])
        scores = _rows(queries, pointers.frames) @ _rows(keys, pointers.text.clamp_min(0)).mT / keys.shape[-1] ** 0.5
        scores = scores.masked_fill(pointers.text[:, None] < 0, -1e4)
        losses.append(masked_loss(scores, pointers.spoken + ahead, pointers.weights))
    return 0.5 * torch.stack(losses).mean()


@dataclass
class Lessons:
    data: Data
    config: Config

    def __call__(self, clips: Sequence[int], rng: np.random.Generator, step: int, share: Share) -> list[Lesson]:
        with_model, with_codec = self.config.learning_rate > 0, self.config.codec_learning_rate > 0
        count = math.ceil(len(clips) * (_LINE_SHARE if with_codec else 1)) * with_model
        drawn = [self._line(number, rng) for number in clips[:count]]
        examples, pointers = normalised([example for example, _ in drawn]), [own for _, own in drawn]
        total = max(sum(float(own.weights.sum()) for own in pointers), 1e-6)
        pairs = (
            voices([self._pair(number, rng) for number in clips], rng, self.config.new_voices) if with_codec else None
        )
        sizes = [len(example.ids) for example in examples] or [REFERENCE_FRAMES + TARGET_FRAMES] * len(clips)
        parts, lessons = share.divide(sizes), list[Lesson]()
        for place, part in share.own(list(enumerate(parts))):
            lines = collate([examples[index] for index in part], share.tile_step) if with_model else None
            own_pairs = pairs and Voices(*(field[place :: len(parts)].contiguous() for field in pairs))
            lessons.append((lines and (lines, _stacked([pointers[index] for index in part], lines, total)), own_pairs))
        return lessons

    def _line(self, number: int, rng: np.random.Generator) -> tuple[Example, Pointers]:
        other = self.data.other(number, rng)
        layout, line = draw_line(self.data[number], None if other is None else self.data[other], rng)
        block_size = rng.choice(list(_BLOCK_SIZES), p=list(_BLOCK_SIZES.values()))
        masked = draw_mask(rng, len(line.codes) // block_size + 1, block_size, _FRONTIER_SHARE)
        masked |= rng.random((len(masked), 1)) < _EMPTY_SHARE
        example = make_example(layout, line.codes, masked, EOS, MASK)
        # Cells far beyond anything known are close to chance, and are never the next to be revealed.
        cells = np.arange(block_size)
        distance = cells - np.maximum.accumulate(np.where(masked, -1, cells), 1)
        weights = example.weights[example.clean :, 0]
        weights /= 1 + (distance.ravel() / 12) ** 2
        spoken = np.pad(line.spoken, (0, masked.size - len(line.spoken)), mode="edge").clip(0, len(line.tokens) - 1)
        text = layout.read_first + np.arange(len(line.tokens) + 1)
        fields = (
            example.clean + np.arange(masked.size),
            text,
            spoken,
            np.where(masked.ravel(), weights, np.float32(0.2)),
        )
        return example, Pointers(*map(torch.from_numpy, fields))

    def _pair(self, number: int, rng: np.random.Generator) -> Take:
        clips = [self.data[number]]
        if (
            len(clips[0].codes) < 2 * (REFERENCE_FRAMES + TARGET_FRAMES)
            and (other := self.data.other(number, rng)) is not None
        ):
            clips.append(self.data[other])
        return draw_pair(clips, rng)


class MiniTask:
    """`start` is a checkpoint to go on from. What is not trained comes from it, or else from the bundled model."""

    notice = ""

    def __init__(self, data: Data, config: Config, start: Path | None) -> None:
        source = start or BUNDLED / "mini"
        whole = Mini(source, torch.device("cpu"), torch.float32)  # which says what is wrong with a bad one
        fresh = BackboneConfig(config.width, config.layers, config.heads, config.hidden)
        backbone = fresh if config.learning_rate and not start else whole.model.backbone.config
        model = MiniModel(backbone) if config.learning_rate else None
        self.model = Learning(model, CodecNetwork() if config.codec_learning_rate else None, whole.codec.network)
        for part, network in self.model.named_children() if start else ():
            network.load_state_dict(load_file(source / f"{part}.safetensors"))
        self.lessons, self.rates = Lessons(data, config), {"codec": config.codec_learning_rate}
        idle = [f"{part}.safetensors" for part in ("model", "codec") if getattr(self.model, part) is None]
        kept = [source / name for name in (*_UNTRAINED, *idle)]
        stated = {
            "format": FORMAT,
            "version": VERSION,
            "backbone": asdict(backbone),
            "defaults": asdict(whole.defaults),
        }
        self.files = {path.name: path.read_bytes() for path in kept if path.exists()}
        self.files["config.json"] = json.dumps(stated, indent=2).encode() + b"\n"

    def export(self, weights: dict[str, Tensor], folder: Path) -> None:
        for part, _ in self.model.named_children():
            own = {name.removeprefix(f"{part}."): x for name, x in weights.items() if name.startswith(f"{part}.")}
            write_tensors(folder / f"{part}.safetensors", own)
        write_files(folder, self.files)


def _stacked(pointers: Sequence[Pointers], batch: Batch, total_weight: float) -> Pointers:
    """The lines' pointers as places in their batch, padded alike."""
    placed = [
        Pointers(own.frames + start, own.text + start, own.spoken, own.weights / total_weight)
        for own, start in zip(pointers, batch.starts, strict=True)
    ]
    return Pointers(*(_pad(rows, fill) for rows, fill in zip(zip(*placed, strict=True), (0, -1, 0, 0), strict=True)))


def _pad(rows: Sequence[Tensor], value: int) -> Tensor:
    longest = max(map(len, rows))
    return pad_sequence([*rows, rows[0].new_zeros(longest + -longest % _LENGTH_STEP)], True, value)[:-1]


def _rows(table: Tensor, places: Tensor) -> Tensor:
    """Unlike indexing, this adds its gradients up in a fixed order."""
    return table.index_select(0, places.flatten()).unflatten(0, places.shape)
