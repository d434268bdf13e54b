"""Gives a rendered envelope the detail that the renderer averages away."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.codecs.mini.analysis import BANDS, room_noise

REACH_FRAMES = 3  # how far `restore` looks on each side
_NEARNESS = 0.1  # a mean squared distance this much greater makes a slice e times less like another
_REAL_SHARE = 0.35  # of the squared distance to a slice is to its real outline, and the rest to its rendered one
_BROAD_LEFT_OUT = 0.45
# These two bring the variance across bands and across time up to about that of real speech.
_BAND_BOOST, _TIME_BOOST = 0.55, 0.55
_BURIED_BOOST = 2.0  # across bands, in place of the detail that noise hides


class Detail(NamedTuple):
    """What the renderer misses in each slice of a reference, and where that applies."""

    missed: Tensor  # [slices, BANDS]
    outlines: Tensor  # [slices, BANDS]
    doubt: Tensor  # [slices], added to the distance from an outline


def _blur(width: float) -> Tensor:
    bands = torch.arange(BANDS)
    return (-0.5 * ((bands[:, None] - bands) / width) ** 2).clamp_min(-30).softmax(0)


_OUTLINE, _BROAD = _blur(1), _blur(2)


def measure(real: np.ndarray, rendered: np.ndarray) -> Detail:
    # Under the room's noise both sides look the same, so the noise is not taken for part of the voice.
    noise = room_noise(real)
    floor = noise + np.log(2, dtype="f")
    missed = torch.from_numpy(np.logaddexp(real, noise) - np.logaddexp(rendered, floor))
    # Where the listener misheard a phone, the broad error would turn that phone into another. So a slice with a
    # large error is matched less, and most of a broad error that is not the whole clip's is left out.
    shift = missed @ _OUTLINE
    outlines = torch.from_numpy(rendered) @ _OUTLINE + _REAL_SHARE * shift
    doubt = _REAL_SHARE * (1 - _REAL_SHARE) * shift.square().sum(1)
    level = real.mean(1)
    usual = missed[torch.from_numpy(level >= np.quantile(level, 0.3))].mean(0)
    # With nothing to copy, the renderer's blurred average would be heard there, so its own peaks are deepened.
    buried, plain = torch.from_numpy(floor - np.maximum(rendered, real - 1)).sigmoid(), torch.from_numpy(rendered)
    guessed = _BURIED_BOOST * buried * (plain - plain @ _BROAD)
    return Detail(missed - _BROAD_LEFT_OUT * (missed - usual) @ _BROAD + guessed, outlines, doubt)


def restore(rendered: np.ndarray, detail: Detail) -> np.ndarray:
    """Adds to each slice what the renderer missed in the reference's most similar ones, and then sharpens."""
    envelope = torch.from_numpy(rendered)
    distance = (torch.cdist(envelope @ _OUTLINE, detail.outlines).square() + detail.doubt) / (BANDS * _NEARNESS)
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
