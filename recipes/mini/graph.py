"""Exports `mini`'s pass as a graph without weights: `python -m recipes.mini.graph`.

Run it after a change to what the model computes. New weights of the same shapes need no new graph.
"""

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dllm_tts.diffusion.staircase import Slots, staircase
from dllm_tts.models.backbone import attention
from dllm_tts.models.mini import MiniModel
from dllm_tts.runtime.exported import GRAPH, SHAPE, tensors

_LARGEST_WEIGHT = 64  # without VNNI, x86 adds two products in 16 bits, and 2 × 255 × 64 is the most that fits


class Int8Linear(nn.Module):
    """ONNX Runtime rounds the weights once, when it folds constants, and the inputs in each pass."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, x: Tensor) -> Tensor:
        scale = self.weight.abs().amax(1).clamp_min(1e-12) / _LARGEST_WEIGHT
        inputs = x, (self.weight.T / scale).round().to(torch.int8), scale, None, self.bias
        shape = *x.shape[:-1], len(scale)
        return torch.onnx.ops.symbolic(
            "com.microsoft::DynamicQuantizeMatMul", inputs, dtype=x.dtype, shape=shape, version=1
        )


class Past:
    """Every token sees all of the stored keys and values, and those of the pass's own that `mask` allows."""

    def __init__(self, stored: list[Tensor], mask: Tensor) -> None:
        self.stored, self.mask = stored, F.pad(mask, (stored[0].shape[2], 0))
        self.fresh: list[Tensor] = []

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self.fresh += [key, value]
        keys, values = (torch.cat([self.stored[index], self.fresh[index]], 2) for index in (2 * layer, 2 * layer + 1))
        return attention(query, keys, values, self.mask)


class Pass(MiniModel):
    def forward(
        self, ids: Tensor, positions: Tensor, noised: Tensor, cells: Tensor, past: list[Tensor]
    ) -> list[Tensor]:
        slots = Slots(torch.arange(ids.shape[0]), noised.long(), noised)
        memory = Past(past, torch.where(staircase(slots, slots), 0.0, -torch.inf))
        hidden = self.backbone(self.embed(ids)[None], self.backbone.rotation(positions[None]), memory, rows=cells)
        return [self.head(hidden), *memory.fresh]


class Weightless(nn.Module):
    """Takes a model's weights as inputs, so that the exporter cannot fold their values into the graph."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.run = lambda weights, inputs: torch.func.functional_call(model, weights, inputs)

    def forward(self, weights: dict[str, Tensor], inputs: tuple) -> list[Tensor]:
        return self.run(weights, inputs)


def export() -> onnx.ModelProto:
    model = Pass(SHAPE).requires_grad_(False)
    for layer in model.backbone.layers:
        for name, child in layer.named_children():
            if isinstance(child, nn.Linear):
                setattr(layer, name, Int8Linear(child))
    weights, places = tensors(model), torch.arange(7)
    past = [torch.zeros(1, SHAPE.key_heads, 11, SHAPE.head_width) for _ in range(2 * SHAPE.layers)]
    inputs = places, torch.zeros(7, 2, dtype=torch.long), places > 1, torch.arange(3), past
    tokens = {0: "tokens"}
    program = torch.onnx.export(
        Weightless(model).eval(),
        (weights, inputs),
        input_names=[*weights, "ids", "positions", "noised", "cells", *(f"past_{index}" for index in range(len(past)))],
        dynamic_shapes=(dict.fromkeys(weights), (tokens, tokens, tokens, {0: "cells"}, [{2: "stored"}] * len(past))),
        opset_version=23,
    )
    return _with_weights_outside(program.model_proto, weights)


def _with_weights_outside(model: onnx.ModelProto, weights: dict[str, Tensor]) -> onnx.ModelProto:
    """Turns the weights from inputs into constants that the loader supplies."""
    graph = model.graph
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)
        constant = graph.initializer.add(name=value.name, dims=weights[value.name].shape)
        constant.data_type, constant.data_location = value.type.tensor_type.elem_type, onnx.TensorProto.EXTERNAL
        constant.external_data.add(key="location", value="model.safetensors")
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    return model


if __name__ == "__main__":
    onnx.save(export(), GRAPH)
