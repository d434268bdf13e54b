"""Guesses the sounds of a word that is not in the dictionary."""

from itertools import groupby

import torch
from torch import Tensor, nn

from dllm_tts.layers import ContextBlock
from dllm_tts.text.phones import PHONES

LETTERS = " 'abcdefghijklmnopqrstuvwxyz"
WIDTH = 160


def spell(word: str, length: int) -> list[int]:
    return [LETTERS.index(letter) for letter in word.ljust(length)]


class Speller(nn.Module):
    """Letters to phones with CTC, two slots a letter. Silence is the blank."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(len(LETTERS), WIDTH)
        self.blocks = nn.Sequential(*(ContextBlock(WIDTH, 256, dilation) for dilation in (1, 1, 2, 4, 1)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * len(PHONES)))

    def forward(self, letters: Tensor) -> Tensor:
        return self.head(self.blocks(self.embed(letters))).reshape(len(letters), -1, len(PHONES))

    @torch.inference_mode()
    def guess(self, word: str) -> list[str]:
        letters = torch.tensor([spell(word, len(word) + 1)], device=self.embed.weight.device)
        return [PHONES[index] for index, _ in groupby(self(letters)[0].argmax(-1).tolist()) if index]
