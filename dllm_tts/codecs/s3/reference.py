"""What S3Gen takes from a reference clip."""

import re
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dllm_tts.audio.spectra import MelBands
from dllm_tts.codecs.s3.speaker import SpeakerEncoder
from dllm_tts.codecs.s3.tokenizer import BANDS as TOKENIZER_BANDS
from dllm_tts.codecs.s3.tokenizer import Tokenizer
from dllm_tts.compute.torchaudio import torchaudio
from dllm_tts.compute.weights import Weights

_LONGEST_S = 10
_BANDS = MelBands(sample_rate=24_000, window_samples=1920, hop_samples=480, margin_samples=720, count=80)


@dataclass(frozen=True)
class Reference:
    tokens: Tensor  # [frames]
    mel: Tensor  # [2 * frames, 80]
    speaker: Tensor  # [192]


@dataclass(frozen=True)
class ReferenceSize:
    """The defaults are the released model's."""

    tokenizer_width: int = 1280
    tokenizer_layers: int = 6
    speaker_depths: tuple[int, ...] = (12, 24, 16)

    @classmethod
    def of(cls, weights: Weights) -> "ReferenceSize":
        def depth(prefix: str) -> int:
            # At least one, so that a file without any is refused for the tensor that it lacks.
            return len({match[1] for name in weights if (match := re.match(rf"{prefix}(\d+)\.", name))}) or 1

        return cls(
            weights.shape("tokenizer.encoder.conv1.weight")[0],
            depth("tokenizer.encoder.blocks."),
            tuple(depth(f"speaker_encoder.xvector.block{number}.tdnnd") for number in (1, 2, 3)),
        )


TINY = ReferenceSize(tokenizer_width=64, tokenizer_layers=1, speaker_depths=(1, 1, 1))


class ReferenceEncoder(nn.Module):
    def __init__(self, weights: Weights | None = None, size: ReferenceSize | None = None) -> None:
        """Takes only its size from `weights`, and leaves them for the caller to load."""
        super().__init__()
        size = size or (ReferenceSize() if weights is None else ReferenceSize.of(weights))
        self.tokenizer = Tokenizer(size.tokenizer_width, size.tokenizer_layers)
        self.speaker_encoder = SpeakerEncoder(size.speaker_depths)
        self.eval()

    @torch.inference_mode()
    def encode(self, samples_24k: np.ndarray) -> Reference:
        """The first ten seconds, cut to whole tokens. The tensors are on this module's device."""
        samples = torch.tensor(samples_24k[: _LONGEST_S * _BANDS.sample_rate], dtype=torch.float32)
        # The makers use this resampler here and soxr for T3's prompt; the two give different tokens.
        samples_16k = torchaudio.transforms.Resample(_BANDS.sample_rate, TOKENIZER_BANDS.sample_rate)(samples)
        mel = _BANDS.gather((_BANDS.power(samples) + 1e-9).sqrt()).clamp(min=1e-5).log()
        frames = len(mel) // 2
        speaker = self.speaker_encoder(samples_16k)
        return Reference(self.tokenizer(samples_16k)[:frames], mel[: 2 * frames].to(speaker.device), speaker)

    @torch.inference_mode()
    def tokenize(self, samples_16k: np.ndarray) -> Tensor:
        """`[frames]`: a token for each 40 ms, the last of which may be partial."""
        return self.tokenizer(torch.tensor(samples_16k, dtype=torch.float32))
