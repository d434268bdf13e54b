"""The convolutional block that `mini`'s codec and its speller are made of."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ContextBlock(nn.Module):
    """A residual MLP over three taps of a sequence, `[batch, frames, width]`.

    It is a dilated convolution written as one matrix product, which CPUs train several times faster.
    """

    def __init__(self, width: int, hidden: int, dilation: int = 1, causal: bool = False) -> None:
        super().__init__()
        self.dilation = dilation
        self.ahead = 0 if causal else dilation
        self.behind = 2 * dilation - self.ahead
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(3 * width, hidden)
        self.down = nn.Linear(hidden, width)

    def forward(self, x: Tensor, gain: Tensor | None = None) -> Tensor:
        padded = F.pad(self.norm(x), (0, 0, self.behind, self.ahead))
        taps = [padded.narrow(1, tap * self.dilation, x.shape[1]) for tap in range(3)]
        hidden = F.silu(self.up(torch.cat(taps, dim=-1)))
        return x + self.down(hidden if gain is None else hidden * (1 + gain))
