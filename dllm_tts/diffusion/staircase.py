"""The staircase attention mask, which training and decoding share, and the noise that training adds."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

PROMPT_BLOCK = -1  # the prompt is a clean block that comes before all others


class Slots(NamedTuple):
    """Where tokens stand. Each field is `[..., tokens]`."""

    place: Tensor  # the order within its own copy
    block: Tensor
    noised: Tensor


def staircase(queries: Slots, keys: Slots) -> Tensor:
    """True where a query may attend to a key, `[..., queries, keys]`."""
    query = Slots(*(field[..., :, None] for field in queries))
    key = Slots(*(field[..., None, :] for field in keys))
    same_block = query.block == key.block
    noised_sees_itself = query.noised & key.noised & same_block
    sees_earlier_clean = ~key.noised & (key.block < query.block)
    clean_is_causal = ~query.noised & ~key.noised & same_block & (key.place <= query.place)
    return noised_sees_itself | sees_earlier_clean | clean_is_causal


def corrupt(rng: np.random.Generator, shape: tuple[int, ...], t: float | np.ndarray) -> np.ndarray:
    """True where a cell is masked, which each is with probability `t`."""
    return rng.random(shape) < t
