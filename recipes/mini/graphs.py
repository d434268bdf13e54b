"""Exports `mini`'s pass and its renderer as graphs without weights: `python -m recipes.mini.graphs`.

Run it after a change to what either computes. New weights of the same shapes need no new graphs.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from onnxscript import opset23 as op
from torch import Tensor, nn
from torch.export import Dim
from torch.onnx.ops import symbolic

from dllm_tts.codecs.mini import codec
from dllm_tts.codecs.mini.analysis import BANDS
from dllm_tts.codecs.mini.network import CodecNetwork, Timbre
from dllm_tts.compute.exported import constants, in_8_bits
from dllm_tts.diffusion.staircase import Slots, staircase
from dllm_tts.models.backbone import attention
from dllm_tts.models.mini import MiniModel
from dllm_tts.runtime import exported


class Int8Linear(nn.Module):
    """Its input is rounded to 8 bits too, with one scale for all rows."""

    integers: Tensor
    scale: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.bias = linear.bias
        for name, values in in_8_bits(linear).items():
            self.register_buffer(name, values)

    def forward(self, x: Tensor) -> Tensor:
        return self.product(x) if self.bias is None else self.product(x) + self.bias

    def product(self, x: Tensor) -> Tensor:
        return self.call("DynamicQuantizeMatMul", x, self.integers, self.scale)

    def call(self, operator: str, x: Tensor, *others: Tensor) -> Tensor:
        shape = *x.shape[:-1], len(self.scale)
        return symbolic(f"com.microsoft::{operator}", (x, *others), dtype=torch.float32, shape=shape, version=1)


class RowwiseInt8Linear(Int8Linear):
    """Slower, but each row has its own scale, so a frame sounds the same in any window."""

    def product(self, x: Tensor) -> Tensor:
        step, zero = x.abs().amax(-1, keepdim=True).clamp_min(1e-12) / 127, torch.tensor(128, dtype=torch.uint8)
        inputs = x, step.flatten(), zero.expand(x.shape[1])
        rounded = symbolic("QuantizeLinear", inputs, {"axis": 1}, dtype=torch.uint8, shape=x.shape)
        return step * self.call("MatMulIntegerToFloat", rounded, self.integers, torch.tensor(1.0), self.scale, zero)


class Past:
    """Every token sees all of the stored keys and values, and those of the pass's own that `mask` allows."""

    def __init__(self, stored: Sequence[Tensor], mask: Tensor) -> None:
        self.stored, self.mask = stored, F.pad(mask, (stored[0].shape[2], 0))
        self.fresh: list[Tensor] = []

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self.fresh += [key, value]
        keys, values = (torch.cat([self.stored[index], self.fresh[index]], 2) for index in (2 * layer, 2 * layer + 1))
        return attention(query, keys, values, self.mask)


class Pass(MiniModel):
    def forward(self, ids: Tensor, positions: Tensor, noised: Tensor, rows: Tensor, *past: Tensor) -> list[Tensor]:
        slots = Slots(torch.arange(ids.shape[0]), noised.long(), noised)
        memory = Past(past, torch.where(staircase(slots, slots), 0.0, -torch.inf))
        hidden = self.backbone(self.embed(ids)[None], self.backbone.rotation(positions[None]), memory, rows=rows)
        return [self.head(hidden), *memory.fresh]


class Renderer(CodecNetwork):
    def forward(self, codes: Tensor, *timbre: Tensor) -> list[Tensor]:
        return list(self.render(codes, Timbre(*timbre)))


class Weightless(nn.Module):
    """Takes a network's weights as inputs, so that the exporter cannot fold their values into the graph."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.run = lambda weights, inputs: torch.func.functional_call(network, weights, inputs)

    def forward(self, weights: dict[str, Tensor], inputs: tuple[Tensor, ...]) -> list[Tensor]:
        return self.run(weights, inputs)


def export_pass() -> None:
    shape, places = exported.SHAPE, torch.arange(7)
    _replace_linears((model := Pass(shape)).backbone, Int8Linear)
    past = [torch.zeros(1, shape.key_heads, 11, shape.head_width) for _ in range(2 * shape.layers)]
    inputs = places, torch.zeros(7, 2, dtype=torch.long), places > 1, torch.arange(3), *past
    _export(
        model, inputs, (*[{0: Dim("tokens")}] * 3, {0: Dim("rows")}, *[{2: Dim("past")}] * len(past)), exported.GRAPH
    )


def export_renderer() -> None:
    network = Renderer()
    _, timbre = network.listen(torch.zeros(1, 22, BANDS), torch.zeros(1, 22), torch.zeros(1, 22), torch.zeros(1, 1))
    _replace_linears(network.blocks + network.lookups, RowwiseInt8Linear)
    inputs = torch.arange(37)[None], *(x.detach().contiguous() for x in timbre)
    heard = [{2: Dim("heard")} if x.ndim == 4 else None for x in timbre]
    _export(network, inputs, ({1: Dim.DYNAMIC}, *heard), codec.GRAPH)


def _replace_linears(network: nn.Module, kind: type[Int8Linear]) -> None:
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Linear):
            network.set_submodule(name, kind(module))


def _rms_norm(x: Any, shape: Sequence[int], weight: Any = None, eps: float = 0.0) -> Any:
    """The exporter's own fills a missing weight out to the shape of `x`, which takes a slow kernel."""
    weight = op.Constant(value_floats=[1.0] * shape[0]) if weight is None else weight
    return op.RMSNormalization(x, weight, epsilon=eps)


def _export(network: nn.Module, inputs: tuple[Tensor, ...], axes: tuple[Any, ...], path: Path) -> None:
    weights = constants(network.requires_grad_(False))
    program = torch.onnx.export(
        Weightless(network).eval(),
        (weights, inputs),
        input_names=list(weights),
        dynamic_shapes=(dict.fromkeys(weights), axes),
        opset_version=op.version,
        custom_translation_table={torch.ops.aten.rms_norm.default: _rms_norm},
        verbose=False,
    )
    model = program.model_proto
    graph = model.graph
    used = {name for node in graph.node for name in node.input}
    for value in [value for value in graph.input if value.name in weights]:  # into constants that the loader supplies
        graph.input.remove(value)
        if value.name not in used:
            continue
        constant = graph.initializer.add(name=value.name, dims=weights[value.name].shape)
        constant.data_type, constant.data_location = value.type.tensor_type.elem_type, onnx.TensorProto.EXTERNAL
        constant.external_data.add(key="location", value=value.name)
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    onnx.save(model, path)


if __name__ == "__main__":
    export_pass()
    export_renderer()
