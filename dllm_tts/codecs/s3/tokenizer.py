"""The S3 tokenizer (CosyVoice 2, arXiv 2412.10117): speech at 16 kHz to 25 tokens a second."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dllm_tts.audio.spectra import MelBands

BANDS = MelBands(sample_rate=16_000, window_samples=400, hop_samples=160, margin_samples=200, count=128)
_HEAD_WIDTH = 64
_ROPE_THETA = 10_000.0
_MEMORY_FRAMES = 31
_DIGITS = 8  # a token is a number of this many digits in base three
_RANGE_DECADES = 8


class Tokenizer(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.encoder = _Encoder(width, layers)
        self.quantizer = nn.ModuleDict({"_codebook": nn.ModuleDict({"project_down": nn.Linear(width, _DIGITS)})})
        # Never read: they are here because a checkpoint may hold them, and real because it may not.
        with torch.device("cpu"):
            self.register_buffer("_mel_filters", BANDS.filters())
            self.register_buffer("window", BANDS.window())

    def forward(self, samples: Tensor) -> Tensor:
        """`[samples]` on the CPU to `[frames]`."""
        hidden = self.encoder(_log_mel(samples).to(self.encoder.conv1.weight.device))
        levels = self.get_submodule("quantizer._codebook.project_down")(hidden).float().tanh()
        digits = (0.999 * levels).round().long() + 1
        return (digits * 3 ** torch.arange(_DIGITS, device=digits.device)).sum(-1)


def _log_mel(samples: Tensor) -> Tensor:
    """Whisper's features, `[mel frames, bands]`."""
    decades = BANDS.gather(BANDS.power(samples)[:-1]).clamp(min=1e-10).log10()
    return decades.maximum(decades.max() - _RANGE_DECADES) / 4 + 1


class _Encoder(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv1d(BANDS.count, width, 3, stride=2, padding=1)
        self.conv2 = nn.Conv1d(width, width, 3, stride=2, padding=1)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(layers))

    def forward(self, mel: Tensor) -> Tensor:
        """`[mel frames, bands]` to `[frames, width]`, at a quarter of the rate."""
        x = F.gelu(self.conv2(F.gelu(self.conv1(mel.T)))).T.contiguous()
        rates = 1 / _ROPE_THETA ** (torch.arange(0, _HEAD_WIDTH, 2) / _HEAD_WIDTH)
        angles = torch.outer(torch.arange(len(x)), rates)
        cos, sin = angles.cos().to(x.device), angles.sin().to(x.device)
        for block in self.blocks:
            x = block(x, cos, sin)
        return x


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attn_ln = nn.LayerNorm(width)
        self.attn = _Attention(width)
        self.mlp_ln = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self.attn(self.attn_ln(x), cos, sin)
        return x + self.mlp(self.mlp_ln(x))


class _Attention(nn.Module):
    """Attention over the whole clip, plus a filter over each channel of the nearby values."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.fsmn_block = nn.Conv1d(width, width, _MEMORY_FRAMES, padding="same", groups=width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        values = self.value(x)
        queries, keys = (_rotate(_heads(project(x)), cos, sin) for project in (self.query, self.key))
        attended = F.scaled_dot_product_attention(queries, keys, _heads(values))
        return self.out(attended[0].transpose(0, 1).flatten(1)) + values + self.fsmn_block(values.T).T


def _heads(x: Tensor) -> Tensor:
    """`[frames, width]` to `[1, heads, frames, head width]`."""
    return x.view(1, len(x), -1, _HEAD_WIDTH).transpose(1, 2)


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)
