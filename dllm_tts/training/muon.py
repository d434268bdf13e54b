"""Muon (Jordan et al., 2024): Nesterov momentum, with each matrix's update made nearly orthogonal."""

from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _ROUNDS = 0.95, 5
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315  # a polynomial that draws every singular value towards one
_ADAMW_RMS = 0.2  # updates of this size let the two optimisers share a learning rate


class Muon(torch.optim.Optimizer):
    """torch's own always works in bfloat16, which takes nine tenths of a step on a processor that lacks it."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if not (state := self.state[weight]):
                    state["momentum_buffer"] = torch.zeros_like(weight)
                ahead = weight.grad.lerp(state["momentum_buffer"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
                size = group["lr"] * _ADAMW_RMS * max(weight.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(_evened(ahead.to(self.dtype)), alpha=size)


def _evened(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:  # so that the square products are the smaller ones
        return _evened(matrix.T).T
    matrix = matrix / matrix.norm().clamp_min(1e-7)
    for _ in range(_ROUNDS):
        square = matrix @ matrix.T
        matrix = matrix.addmm(square.addmm(square, square, beta=_CUBIC, alpha=_QUINTIC), matrix, beta=_LINEAR)
    return matrix
