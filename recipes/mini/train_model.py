"""Trains the language model: `python -m recipes.mini.train_model STEPS`."""

import sys

import numpy as np
import torch
from torch import Tensor

from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.mini import MiniModel
from dllm_tts.training.objective import Example, collate, draw_mask, make_example, masked_loss, pad, read_both_copies
from dllm_tts.training.trainer import Schedule, Trainer
from recipes.mini.common import WORK
from recipes.mini.line_data import LineData

CONFIG = BackboneConfig(width=192, layers=5, heads=4, hidden=448)
BATCH_FRAMES = 2400
# A line's room in frames, and how often it is drawn. Short lines are cheap; long ones teach the far positions.
ROOMS = {32: 0.01, 64: 0.06, 96: 0.12, 128: 0.16, 160: 0.16, 192: 0.14, 256: 0.14, 320: 0.1, 416: 0.07, 544: 0.04}
BLOCK_SIZES = {8: 0.04, 16: 0.08, 32: 0.82, 64: 0.06}
GUIDED_HEADS = [(1, 0, 0), (2, 0, 0), (2, 1, 1), (3, 0, 0), (4, 0, 0)]  # layer, head, tokens ahead


def draw_batch(data: LineData, model: MiniModel, rng: np.random.Generator) -> tuple[Example, Tensor, Tensor]:
    """The batch, the slot of the token that each frame speaks, and the slots of each line's text."""
    room = rng.choice(list(ROOMS), p=list(ROOMS.values()))
    block_size = rng.choice(list(BLOCK_SIZES), p=list(BLOCK_SIZES.values()))
    prompt_frames = rng.integers(40, 100) if rng.random() < 0.6 else rng.integers(100, 201)
    examples, spoken, texts = [], [], []
    for _ in range(round(BATCH_FRAMES / (room + 50))):
        layout, line = data.draw(rng, (room - max(32, room // 6), room), prompt_frames)
        masked = draw_mask(rng, len(line.codes) // block_size + 1, block_size, frontier_share=0.7)
        example = make_example(model, layout, line.codes, masked)
        # Cells far beyond anything known are close to chance, and are never the next to be revealed.
        cells = np.arange(block_size)
        distance = cells - np.maximum.accumulate(np.where(masked, -1, cells), 1)
        examples.append(
            example._replace(weights=example.weights / torch.from_numpy(1 + (distance.ravel() / 5) ** 2).float())
        )
        tokens = np.pad(line.spoken, (0, masked.size - len(line.spoken)), mode="edge").clip(0, len(line.tokens) - 1)
        spoken.append(torch.from_numpy(tokens))
        texts.append(layout.text_start + torch.arange(len(line.tokens) + 1))
    return collate(examples), pad(spoken, 0), pad(texts, -1)


def losses(model: MiniModel, batch: Example, spoken: Tensor, text_slots: Tensor) -> dict[str, Tensor]:
    hidden, tape = read_both_copies(model, batch)
    # A few heads are taught to look at the phone being spoken, or the next; unaided, that takes hours to emerge.
    weights = batch.weights + 0.2 * (batch.noised_ids != model.mask_id) * (batch.noised_ids > 0)
    guidance = []
    for layer, head, ahead in GUIDED_HEADS:
        keys = tape.keys[layer][:, head].gather(1, text_slots.clamp_min(0)[..., None].expand(-1, -1, CONFIG.head_width))
        scores = tape.queries[layer][:, head] @ keys.mT / CONFIG.head_width**0.5
        guidance.append(masked_loss(scores.masked_fill(text_slots[:, None] < 0, -1e4), spoken + ahead, weights))
    return {
        "codes": masked_loss(model.head(hidden), batch.targets, batch.weights),
        "guidance": 0.5 * torch.stack(guidance).mean(),
    }


def main(steps: int) -> None:
    torch.manual_seed(0)
    data, model = LineData(), MiniModel(CONFIG)
    trainer = Trainer(model, Schedule(steps, learning_rate=2.5e-3, weight_decay=0.06), WORK / "model")
    trainer.fit(lambda rng: losses(model, *draw_batch(data, model, rng)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
