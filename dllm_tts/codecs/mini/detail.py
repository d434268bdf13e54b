"""Gives a rendered envelope the detail that the renderer averages away."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.codecs.mini.analysis import BANDS, room_noise

REACH_FRAMES = 3  # how far `restore` looks on each side
_NEARNESS = 0.1  # a mean squared distance this much greater makes a slice e times less like another
# These two bring the variance across bands and across time up to that of real speech.
_BAND_BOOST, _TIME_BOOST = 0.4, 0.8


class Detail(NamedTuple):
    """For each slice of a reference: how the renderer says it, and what that misses. Both are `[slices, BANDS]`."""

    rendered: Tensor
    missed: Tensor


def _blur(width: float) -> Tensor:
    bands = torch.arange(BANDS)
    return (-0.5 * ((bands[:, None] - bands) / width) ** 2).clamp_min(-30).softmax(0)


_OUTLINE, _BROAD = _blur(1), _blur(2)


def measure(real: np.ndarray, rendered: np.ndarray) -> Detail:
    # Under the room's noise both sides look the same, so the noise is not taken for part of the voice.
    noise = room_noise(real)
    missed = np.logaddexp(real, noise) - np.logaddexp(rendered, noise + np.log(2, dtype="f"))
    return Detail(torch.from_numpy(rendered) @ _OUTLINE, torch.from_numpy(missed))


def restore(rendered: np.ndarray, detail: Detail) -> np.ndarray:
    """Adds to each slice what the renderer missed in the reference's most similar ones, and then sharpens."""
    envelope = torch.from_numpy(rendered)
    distance = torch.cdist(envelope @ _OUTLINE, detail.rendered).square() / (BANDS * _NEARNESS)
    weights = (distance.amin(1, keepdim=True) - distance).clamp_min(-30).softmax(1)
    envelope = envelope + _smooth(weights @ detail.missed, 2)
    envelope += _BAND_BOOST * (envelope - envelope @ _BROAD)
    return (envelope + _TIME_BOOST * (envelope - _smooth(envelope, 4))).numpy()


def _smooth(slices: Tensor, reach: int) -> Tensor:
    """A binomial filter along time."""
    slices = F.pad(slices[None], (0, 0, reach, reach), "replicate")[0]
    for _ in range(2 * reach):
        slices = slices[1:] + slices[:-1]
    return slices / 4**reach
