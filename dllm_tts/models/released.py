"""Fills a network from a file in its makers' layout, where the backbone has transformers' names."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from dllm_tts.compute.packing import pack
from dllm_tts.compute.weights import Shapes, Weights
from dllm_tts.models.backbone import Backbone, BackboneConfig

_Parts = list[tuple[str, tuple[int, ...]]]  # the file's tensors that, end to end, make one of ours


def released_shapes(network: nn.Module, prefix: str) -> dict[str, tuple[int, ...]]:
    """What a file must hold for `network`, whose `backbone` it keeps under `prefix`."""
    return {name: shape for parts in file_parts(network, prefix).values() for name, shape in parts}


def fill(
    network: nn.Module, weights: Weights, prefix: str, unused: Shapes, device: torch.device, dtype: torch.dtype
) -> None:
    """`network` is on the meta device. Each layer is packed as soon as it is read, so memory holds one copy."""
    weights.expect(released_shapes(network, prefix) | dict(unused))
    sources = file_parts(network, prefix)
    for path, module in _leaves_first(network):
        read = weights.mapped if isinstance(module, nn.Embedding) else weights.__getitem__
        for name, empty in list(module.named_parameters(recurse=False)):
            parts: list[Tensor] = [read(part).to(dtype) for part, _ in sources[path + name]]
            whole = (torch.cat(parts) if len(parts) > 1 else parts[0]).view(empty.shape).to(device)
            setattr(module, name, nn.Parameter(whole, requires_grad=False))
        pack(module)
    network.eval()


def _leaves_first(module: nn.Module, path: str = "") -> Iterator[tuple[str, nn.Module]]:
    for name in [name for name, _ in module.named_children()]:
        yield from _leaves_first(module.get_submodule(name), f"{path}{name}.")
    yield path, module


def file_parts(network: nn.Module, prefix: str) -> dict[str, _Parts]:
    backbone = network.backbone
    assert isinstance(backbone, Backbone)
    config, layer = backbone.config, _layer_sources(backbone.config)
    named = network.named_parameters()
    sources = {name: [(name, tuple(x.shape))] for name, x in named if not name.startswith("backbone.")}
    sources["backbone.norm.weight"] = [(f"{prefix}.norm.weight", (config.width,))]
    for index in range(config.layers):
        for ours, parts in layer.items():
            sources[f"backbone.layers.{index}.{ours}"] = [(f"{prefix}.layers.{index}.{n}", s) for n, s in parts]
    return sources


def _layer_sources(config: BackboneConfig) -> dict[str, _Parts]:
    width, head = config.width, config.head_width
    rows = {"q": config.heads * head, "k": config.key_heads * head, "v": config.key_heads * head}
    sources: dict[str, _Parts] = {
        "attention_norm.weight": [("input_layernorm.weight", (width,))],
        "qkv.weight": [(f"self_attn.{part}_proj.weight", (size, width)) for part, size in rows.items()],
        "out.weight": [("self_attn.o_proj.weight", (width, rows["q"]))],
        "mlp_norm.weight": [("post_attention_layernorm.weight", (width,))],
        "gate_up.weight": [(f"mlp.{part}_proj.weight", (config.hidden, width)) for part in ("gate", "up")],
        "down.weight": [("mlp.down_proj.weight", (width, config.hidden))],
    }
    if config.qk_norm:
        sources["qk_gain"] = [(f"self_attn.{part}_norm.weight", (head,)) for part in "q" * config.groups + "k"]
    if config.qkv_bias:
        sources["qkv.bias"] = [(f"self_attn.{part}_proj.bias", (size,)) for part, size in rows.items()]
    return sources
