"""Trains the speller on the dictionary, and scores it on 2,000 words that it never saw."""

from collections import defaultdict

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.models.speller import Speller, spell
from dllm_tts.text.phones import PHONE_IDS
from dllm_tts.training.trainer import Schedule, Trainer
from recipes.mini.common import WORK, dictionary


def main() -> None:
    torch.manual_seed(0)
    entries = dictionary()
    words = np.random.default_rng(0).permutation(sorted(entries)).tolist()
    held_out, words = words[:2000], words[2000:]
    by_length = defaultdict(list)
    for word in words:
        by_length[len(word)].append(word)
    model = Speller()

    def objective(rng: np.random.Generator) -> dict[str, Tensor]:
        length = len(words[rng.integers(len(words))])
        batch = [by_length[length][index] for index in rng.integers(len(by_length[length]), size=256)]
        targets = [[PHONE_IDS[phone] for phone in entries[word][0]] for word in batch]
        scores = model(torch.tensor([spell(word, length + 1) for word in batch])).float().log_softmax(-1)
        flat = torch.tensor([phone for target in targets for phone in target])
        sizes = (scores.shape[1],) * len(batch), tuple(map(len, targets))
        return {"ctc": F.ctc_loss(scores.transpose(0, 1), flat, *sizes, zero_infinity=True)}

    trainer = Trainer(model, Schedule(steps=2000, learning_rate=4e-3, decay_share=0.8), WORK / "speller")
    trainer.fit(objective)
    right = [[p[:2] for p in model.guess(w)] in [[p[:2] for p in way] for way in entries[w]] for w in held_out]
    print(f"unseen words exactly right, stress aside: {np.mean(right):.1%}")


if __name__ == "__main__":
    main()
