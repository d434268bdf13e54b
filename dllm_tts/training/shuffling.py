"""Shuffles any number of things without listing them."""

from collections.abc import Sequence

import numpy as np

_ROUNDS = 8
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def shuffled(places: np.ndarray, total: int, seed: Sequence[int]) -> np.ndarray:
    """What stands at `places` in the permutation of `range(total)` that `seed` chooses.

    A Feistel network permutes the next power of four; a result past the end goes through it again.
    """
    bits = max(2, ((total - 1).bit_length() + 1) // 2)
    keys = np.random.default_rng(seed).integers(2**63, size=_ROUNDS, dtype=np.uint64)
    values, pending = places.astype(np.uint64), np.arange(len(places))
    while len(pending):
        left, right = np.divmod(values[pending], 2**bits)
        for key in keys:
            mixed = (right + key) * _MIXER
            left, right = right, left ^ ((mixed ^ mixed >> 32) * _MIXER >> (64 - bits))
        values[pending] = left << bits | right
        pending = pending[values[pending] >= total]
    return values.astype(np.int64)
