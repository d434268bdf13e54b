"""How the flow and the vocoder get their tensors. Each part asks for its own by released name and shape."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from dllm_tts.compute.weights import Weights

MEL_BINS = 80


@dataclass(frozen=True)
class Sizes:
    """The defaults are the released model's."""

    encoder_width: int = 512
    encoder_heads: int = 8
    encoder_hidden: int = 2048
    token_layers: int = 6
    mel_layers: int = 4
    estimator_width: int = 256
    attention_width: int = 512
    middle_stages: int = 12
    stage_layers: int = 4
    vocoder_width: int = 512
    pitch_width: int = 512

    @classmethod
    def of(cls, weights: Weights) -> "Sizes":
        def rows(name: str) -> int:
            return max((*weights.shape(name), 1)[0], 1)

        def count(prefix: str) -> int:
            return len({found[1] for name in weights if (found := re.match(rf"{re.escape(prefix)}\.(\d+)\.", name))})

        encoder, estimator = "flow.encoder", "flow.decoder.estimator"
        return cls(
            encoder_width=rows(f"{encoder}.after_norm.weight"),
            encoder_heads=rows(f"{encoder}.encoders.0.self_attn.pos_bias_u"),
            encoder_hidden=rows(f"{encoder}.encoders.0.feed_forward.w_1.weight"),
            token_layers=count(f"{encoder}.encoders"),
            mel_layers=count(f"{encoder}.up_encoders"),
            estimator_width=rows(f"{estimator}.final_block.block.0.weight"),
            attention_width=rows(f"{estimator}.down_blocks.0.1.0.attn1.to_q.weight"),
            middle_stages=count(f"{estimator}.mid_blocks"),
            stage_layers=count(f"{estimator}.down_blocks.0.1"),
            vocoder_width=rows("mel2wav.conv_pre.bias"),
            pitch_width=rows("mel2wav.f0_predictor.condnet.0.bias"),
        )


@dataclass(frozen=True)
class Reader:
    """The tensors below one prefix, which `reader / "name"` lengthens."""

    fetch: Callable[[str, tuple[int, ...]], Tensor]
    prefix: str = ""

    def __truediv__(self, name: str) -> "Reader":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def tensor(self, name: str, *shape: int) -> Tensor:
        return self.fetch(self.prefix + name, shape)

    def affine(self, *shape: int) -> tuple[Tensor, Tensor]:
        return self.tensor("weight", *shape), self.tensor("bias", shape[0])

    def normed_weight(self, *shape: int) -> Tensor:
        """A convolution's weight, which was trained as a length and a direction."""
        length = self.tensor("parametrizations.weight.original0", shape[0], 1, 1)
        direction = self.tensor("parametrizations.weight.original1", *shape)
        return direction * (length / torch.linalg.vector_norm(direction, dim=(1, 2), keepdim=True))

    def linear(self, outputs: int, inputs: int) -> nn.Linear:
        return linear(*self.affine(outputs, inputs))

    def norm(self, width: int, eps: float = 1e-5) -> nn.LayerNorm:
        layer = nn.LayerNorm(width, eps, device="meta")
        layer.weight, layer.bias = (nn.Parameter(x, requires_grad=False) for x in self.affine(width))
        return layer


def linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias is not None, device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    if bias is not None:
        layer.bias = nn.Parameter(bias, requires_grad=False)
    return layer
