"""Runs graphs that `recipes/mini/graphs.py` exported from torch. They hold no weights, so any checkpoint fills them."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dllm_tts.compute.graphs import graphs_wanted

_LARGEST_WEIGHT = 64  # without VNNI, x86 adds two products in 16 bits, and 2 × 255 × 64 is the most that fits


def in_8_bits(linear: nn.Linear) -> dict[str, Tensor]:
    """The weight as `[inputs, outputs]` integers, and each output's scale."""
    scale = linear.weight.detach().abs().amax(1).clamp_min(1e-12) / _LARGEST_WEIGHT
    return {"integers": (linear.weight / scale[:, None]).round_().to(torch.int8).T.contiguous(), "scale": scale}


def constants(network: nn.Module) -> dict[str, Tensor]:
    """All that a graph may ask for, by name."""
    named: dict[str, Tensor] = dict([*network.named_parameters(), *network.named_buffers()])
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear):
            named |= {f"{name}.{part}": values for part, values in in_8_bits(module).items()}
    return named


def exportable(network: nn.Module) -> bool:
    weight = next(network.parameters())
    return weight.device.type == "cpu" and weight.dtype == torch.float32 and graphs_wanted()


class Graph:
    """One call to ONNX Runtime. Threads may share it, and it starts none of its own."""

    def __init__(self, path: Path, network: nn.Module) -> None:
        from dllm_tts.compute.onnxruntime import onnxruntime

        options, weights = onnxruntime.SessionOptions(), constants(network)
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for each length of input
        arrays = [weight.detach().contiguous().numpy() for weight in weights.values()]
        options.add_external_initializers_from_files_in_memory(list(weights), arrays, [x.nbytes for x in arrays])
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.names = [value.name for value in self.session.get_inputs()]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self.session.run(None, dict(zip(self.names, inputs, strict=True)))
