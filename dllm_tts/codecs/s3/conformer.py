"""The flow's encoder: a transformer with relative positions that turns each token into two frames of a rough mel."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dllm_tts.codecs.s3.checkpoint import MEL_BINS, Reader, Sizes, linear
from dllm_tts.codecs.s3.layers import FrameConv, attend

LOOKAHEAD_TOKENS = 3
MELS_PER_TOKEN = 2
VOCABULARY = 6561


class Conformer(nn.Module):
    def __init__(self, flow: Reader, sizes: Sizes) -> None:
        super().__init__()
        read, width = flow / "encoder", sizes.encoder_width
        self.table = flow.tensor("input_embedding.weight", VOCABULARY, width)
        self.token_input, self.mel_input = _input(read / "embed.out", width), _input(read / "up_embed.out", width)
        ahead = (read / "pre_lookahead_layer.conv1").affine(width, width, LOOKAHEAD_TOKENS + 1)
        behind = (read / "pre_lookahead_layer.conv2").affine(width, width, 3)
        self.lookahead = nn.Sequential(FrameConv(*ahead, LOOKAHEAD_TOKENS), nn.LeakyReLU(), FrameConv(*behind))
        self.token_layers = nn.ModuleList(_Layer(read / f"encoders.{i}", sizes) for i in range(sizes.token_layers))
        self.smooth = FrameConv(*(read / "up_layer.conv").affine(width, width, 5))
        self.mel_layers = nn.ModuleList(_Layer(read / f"up_encoders.{i}", sizes) for i in range(sizes.mel_layers))
        self.output = nn.Sequential((read / "after_norm").norm(width), (flow / "encoder_proj").linear(MEL_BINS, width))

    def forward(self, tokens: Tensor, token_mask: Tensor | None, mel_mask: Tensor | None) -> Tensor:
        gain = math.sqrt(self.table.shape[1])
        x = self.token_input(F.embedding(tokens, self.table)) * gain
        if token_mask is not None:
            x = x * (token_mask == 0)[:, None]  # the only convolution that could see padding expects zeros there
        x = _run(self.token_layers, x + self.lookahead(x), token_mask)
        x = self.mel_input(self.smooth(per_mel(x))) * gain
        return self.output(_run(self.mel_layers, x, mel_mask))


class _Layer(nn.Module):
    def __init__(self, read: Reader, sizes: Sizes) -> None:
        super().__init__()
        width, self.heads, attention = sizes.encoder_width, sizes.encoder_heads, read / "self_attn"
        scale = (width / self.heads) ** -0.5
        (q, q_bias), (k, k_bias), (v, v_bias) = ((attention / f"linear_{x}").affine(width, width) for x in "qkv")
        content, position = (attention.tensor(f"pos_bias_{x}", self.heads, width // self.heads) for x in "uv")
        self.norm = (read / "norm_mha").norm(width, 1e-12)
        q_bias = (q_bias + content.flatten()) * scale
        self.qkv = linear(torch.cat([q * scale, k, v]), torch.cat([q_bias, k_bias, v_bias]))
        self.to_position_query = (position - content)[:, None] * scale
        self.position_keys = linear(attention.tensor("linear_pos.weight", width, width))
        self.output = (attention / "linear_out").linear(width, width)
        self.feed_forward = nn.Sequential(
            (read / "norm_ff").norm(width, 1e-12),
            (read / "feed_forward.w_1").linear(sizes.encoder_hidden, width),
            nn.SiLU(inplace=True),
            (read / "feed_forward.w_2").linear(width, sizes.encoder_hidden),
        )

    def forward(self, x: Tensor, distances: Tensor, mask: Tensor | None) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).view(len(x), 3, self.heads, -1).permute(1, 2, 0, 3)
        keys = self.position_keys(distances).view(len(distances), self.heads, -1).transpose(0, 1)
        x = self.output(attend(q, k, v, mask, (q + self.to_position_query, keys))).add_(x)
        return self.feed_forward(x).add_(x)


def per_mel(x: Tensor) -> Tensor:
    """Repeats each token's row for its mel frames."""
    return torch.stack([x] * MELS_PER_TOKEN, 1).flatten(0, 1)


def _input(read: Reader, width: int) -> nn.Module:
    return nn.Sequential((read / "0").linear(width, width), (read / "1").norm(width))


def _run(layers: nn.ModuleList, x: Tensor, mask: Tensor | None) -> Tensor:
    frames, width = x.shape
    rates = torch.exp(torch.arange(0, width, 2, device=x.device) * -(math.log(10_000) / width))
    angles = torch.arange(frames - 1, -frames, -1, device=x.device)[:, None] * rates
    distances = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
    for layer in layers:
        x = layer(x, distances, mask)
    return x
