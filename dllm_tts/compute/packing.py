"""Lays a model's matrices out once for the CPU's kernels, where torch's default does it again for every product."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_TYPICAL_ROWS = 64


class PackedLinear(nn.Module):
    """An `nn.Linear` for inference, whose weight is held only in oneDNN's blocked layout."""

    def __init__(self, linear: nn.Linear, row_step: int = 1) -> None:
        super().__init__()
        self.row_step = row_step
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _TYPICAL_ROWS)
        self.bias, self.in_features, self.out_features = linear.bias, linear.in_features, linear.out_features

    def forward(self, x: Tensor) -> Tensor:
        rows = x.numel() // self.in_features
        if rows % self.row_step:
            padded = F.pad(x.reshape(rows, -1), (0, 0, 0, -rows % self.row_step))
            return self(padded)[:rows].view(*x.shape[:-1], -1)
        return torch.ops.mkldnn._linear_pointwise(x, self.packed, self.bias, "none", [], "")


def pack(network: nn.Module, row_step: int = 1) -> None:
    """Replaces the linear layers inside `network` where that is possible. It cannot be moved or saved afterwards.

    oneDNN compiles and keeps about 0.5 MB of code for each size of product. Padding rows to `row_step` makes sizes few.
    """
    for name, child in network.named_children():
        if type(child) is nn.Linear and packs(child.weight):
            setattr(network, name, PackedLinear(child, row_step))
        else:
            pack(child, row_step)


def packs(weight: Tensor) -> bool:
    if weight.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    return weight.dtype == torch.float32 or (
        weight.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )
