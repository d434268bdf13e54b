"""Two ways to run several caches' passes as one."""

from collections.abc import Sequence
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.compute.graphs import bucket, doubling
from dllm_tts.runtime.cache import Cache, Part, Window

_TOKEN_STEP = 16


def end_to_end(parts: Sequence[Part]) -> list[Tensor]:
    """Without graphs nothing is padded, and each job attends in its own cache."""
    memory = _Windows(parts)
    x = torch.cat([part.x.flatten(0, 1) for part in parts])
    cos = torch.cat([part.cos for part in parts for _ in range(len(part.x))], 1)
    sin = torch.cat([part.sin for part in parts for _ in range(len(part.x))], 1)
    hidden = parts[0].cache.backbone(x[None], (cos, sin), memory, memory.lengths)[0]
    return [own.view(part.x.shape) for own, part in zip(hidden.split(memory.lengths), parts, strict=True)]


class _Windows:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.windows = [Window(part.cache.slots, part.places, part.mask) for part in parts]
        self.rows = [len(part.x) for part in parts]
        self.lengths = [len(part.x) * len(part.places) for part in parts]

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        pieces = (x.split_with_sizes(self.lengths, 2) for x in (query, key, value))
        mixed = []
        for window, rows, *own in zip(self.windows, self.rows, *pieces, strict=True):
            if rows == 1:
                mixed.append(window.attend(layer, *own))
            else:
                stacked = (x[0].unflatten(1, (rows, -1)).transpose(0, 1) for x in own)
                mixed += window.attend(layer, *stacked).split(1)
        return torch.cat([x.transpose(1, 2) for x in mixed], 1).transpose(1, 2)


def on_bench(bench: Cache, parts: Sequence[Part]) -> list[Tensor]:
    """A graph is bound to one cache's memory, so the jobs' keys and values visit rows of `bench`, padded alike."""
    tokens = bucket(max(len(part.places) for part in parts), _TOKEN_STEP, bench.device)
    span = max(part.mask.shape[1] for part in parts)
    ends = list(accumulate(len(part.x) for part in parts))
    seats = [slice(end - len(part.x), end) for end, part in zip(ends, parts, strict=True)]
    for seat, part in zip(seats, parts, strict=True):
        bench.slots[:, :, seat, :, : part.mask.shape[1]] = part.cache.slots[..., : part.mask.shape[1], :]
    columns = zip(*(_padded(part, tokens, span) for part in parts), strict=True)
    spare = doubling(ends[-1]) - ends[-1]
    hidden = bench.run(*(torch.cat([*column, *[column[0][:1]] * spare]) for column in columns))
    for seat, part in zip(seats, parts, strict=True):
        part.cache.slots.index_copy_(4, part.places, bench.slots[:, :, seat].index_select(4, part.places))
    return [hidden[seat, : len(part.places)] for seat, part in zip(seats, parts, strict=True)]


def _padded(part: Part, tokens: int, span: int) -> list[Tensor]:
    """The padding repeats the last token, so it stores nothing new."""
    mask = F.pad(part.mask, (0, span - part.mask.shape[1]), value=-torch.inf).expand(len(part.places), -1)
    fields = [part.x, part.cos, part.sin, part.places[None], mask[None]]
    if len(part.places) < tokens:
        picks = torch.arange(tokens, device=mask.device).clamp_max(len(part.places) - 1)
        fields = [field.index_select(1, picks) for field in fields]
    fields[-1] = fields[-1][:, None]
    return [field.expand(len(part.x), *field.shape[1:]) for field in fields]
