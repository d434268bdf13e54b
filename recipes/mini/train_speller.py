"""Trains the speller on the dictionary, and scores it on 2,000 words that it never saw."""

from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from rich.progress import track
from torch import Tensor, nn

from dllm_tts.models.speller import Speller, spell
from dllm_tts.text.phones import PHONE_IDS
from dllm_tts.training.aligning import dictionary
from dllm_tts.training.config import Config
from dllm_tts.training.state import write_tensors
from dllm_tts.training.trainer import Trainer, launch
from recipes.mini.common import WORK

CONFIG = Config(
    steps=2000,
    batch_size=256,
    optimizer="muon",
    learning_rate=4e-3,
    warmup_share=0.025,
    decay="linear",
    decay_share=0.8,
    weight_decay=0.03,
    average=0.99,
    workers=0,
)


class Spelling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.speller = Speller()

    def forward(self, batch: tuple[Tensor, Tensor, Tensor]) -> dict[str, Tensor]:
        letters, phones, lengths = batch
        scores = self.speller(letters).float().log_softmax(-1).transpose(0, 1)
        return {"ctc": F.ctc_loss(scores, phones, torch.full_like(lengths, len(scores)), lengths, zero_infinity=True)}


def main() -> None:
    torch.manual_seed(0)
    entries = dictionary()
    words = np.random.default_rng(0).permutation(sorted(entries)).tolist()
    held_out, words = words[:2000], words[2000:]
    by_length = defaultdict(list)
    for word in words:
        by_length[len(word)].append(word)

    def draw(step: int) -> list[tuple[Tensor, Tensor, Tensor]]:
        rng = np.random.default_rng(step)
        length = len(words[rng.integers(len(words))])
        batch = [by_length[length][index] for index in rng.integers(len(by_length[length]), size=CONFIG.batch_size)]
        phones = [PHONE_IDS[phone] for word in batch for phone in entries[word][0]]
        letters, lengths = [spell(word, length + 1) for word in batch], [len(entries[word][0]) for word in batch]
        return [(torch.tensor(letters), torch.tensor(phones), torch.tensor(lengths))]

    trainer = Trainer(model := Spelling(), CONFIG, launch("cpu"))
    *_, last = track(trainer.run(draw, CONFIG.steps), "Training", CONFIG.steps)
    model.load_state_dict(trainer.average())
    WORK.mkdir(exist_ok=True)
    write_tensors(WORK / "speller.safetensors", model.speller.state_dict())
    guess = model.speller.guess
    right = [[p[:2] for p in guess(w)] in [[p[:2] for p in way] for way in entries[w]] for w in held_out]
    print(f"loss {last.losses['ctc']:.3f}; unseen words exactly right, stress aside: {np.mean(right):.1%}")


if __name__ == "__main__":
    main()
