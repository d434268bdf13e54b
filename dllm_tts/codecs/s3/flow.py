"""Tokens to mel frames, as the continuation of a reference."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dllm_tts.codecs.s3.checkpoint import MEL_BINS, Reader, Sizes
from dllm_tts.codecs.s3.conformer import MELS_PER_TOKEN, Conformer, per_mel
from dllm_tts.codecs.s3.estimator import STEPS, Estimator

_SPEAKER_WIDTH = 192


class Flow(nn.Module):
    def __init__(self, read: Reader, sizes: Sizes) -> None:
        super().__init__()
        self.encoder = Conformer(read, sizes)
        self.speaker = (read / "spk_embed_affine_layer").linear(MEL_BINS, _SPEAKER_WIDTH)
        self.estimator = Estimator(read / "decoder.estimator", sizes)

    def forward(
        self, tokens: Tensor, known: Tensor, speaker: Tensor, noise: Tensor, real: Tensor | None = None
    ) -> Tensor:
        """`tokens` start with the reference's. `known` is its mel and then zeros; `real` is false for padding.

        `known`, `noise` and the result are `[2 * tokens, bins]`.
        """
        token_mask = None if real is None else real.float().log()
        mel_mask = None if token_mask is None else per_mel(token_mask)
        voice = self.speaker(F.normalize(speaker[None])).expand(MELS_PER_TOKEN * len(tokens), -1)
        conditions = self.encoder(tokens, token_mask, mel_mask), voice, known
        mel = noise
        for step in range(STEPS):
            mel = mel.add(self.estimator(torch.cat([mel, *conditions], 1), step, mel_mask), alpha=1 / STEPS)
        return mel
