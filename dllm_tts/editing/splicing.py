"""Puts patches into a recording, and copies every other sample."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dllm_tts.editing.recording import Recording

FADE_S = 0.01  # on each side of a join
SHIFT_S = 0.005  # how far a join may move to meet a like part of the wave
SPARE_S = FADE_S + SHIFT_S + 0.001  # of new speech beyond each of its ends
_REACH_S, _MOST_SMOOTHINGS = 0.08, 200


class Patch(NamedTuple):
    """Samples that take the place of the original's from `start` to `end`, cross-fades included."""

    start: int
    end: int
    samples: np.ndarray


def patch(recording: Recording, start: int, end: int, new: np.ndarray | None) -> Patch:
    """Replaces a part with `new`, which has `SPARE_S` more at each end, or with nothing."""
    fade, shift, spare = (round(seconds * recording.sample_rate) for seconds in (FADE_S, SHIFT_S, SPARE_S))
    leaving = _around(recording, start - fade, start + fade)
    if new is None:
        earliest = max(start, end - 2 * shift)
        end = earliest + _likest(leaving, _around(recording, earliest - fade, end + fade))
        samples = _faded(leaving, _around(recording, end - fade, end + fade))
    else:
        coming, slack = _around(recording, end - fade, end + fade), 2 * (fade + shift)
        new = new[spare - fade - shift : len(new) - spare + fade + shift]
        new = new[_likest(leaving, new[:slack]) : len(new) - 2 * shift + _likest(coming, new[-slack:])]
        middle = new[2 * fade : -2 * fade]
        samples = np.concatenate([_faded(leaving, new[: 2 * fade]), middle, _faded(new[-2 * fade :], coming)])
    start, end = start - fade, end + fade
    samples = _softened(recording, start, end, samples, 2 * fade).astype(recording.samples.dtype)
    return Patch(max(0, start), min(end, len(recording.samples)), samples)


def spliced(recording: Recording, patches: Sequence[Patch]) -> Iterator[np.ndarray]:
    done = 0
    for start, end, samples in patches:
        yield from (recording.samples[done:start], samples)
        done = end
    yield recording.samples[done:]


def _softened(recording: Recording, start: int, end: int, samples: np.ndarray, fade: int) -> np.ndarray:
    reach = round(_REACH_S * recording.sample_rate)
    whole = np.concatenate([_around(recording, start - reach, start), samples, _around(recording, end, end + reach)])
    for at in (0, len(samples) - fade):
        _soften(whole[at : at + fade + 2 * reach], reach)
    return whole[reach:-reach]


def _soften(samples: np.ndarray, reach: int) -> None:
    """Smooths a cross-fade, in place, while it is sharper than the `reach` on each side.

    It may hold a scrap of a hiss or a burst from the word that was cut, which alone would be heard as a tick.
    """
    usual = max(np.abs(np.diff(side, 2, axis=0)).max() for side in (samples[:reach], samples[-reach:]))
    fade = samples[reach - 1 : 1 - reach]
    weights = np.sin(np.linspace(0, np.pi, len(fade)))[1:-1, None] / 4
    for _ in range(_MOST_SMOOTHINGS):
        if np.abs(bends := np.diff(fade, 2, axis=0)).max() <= usual:
            return
        fade[1:-1] += weights * bends


def _around(recording: Recording, start: int, end: int) -> np.ndarray:
    """With silence beyond the recording's ends."""
    places = np.arange(start, end)
    inside = (places >= 0) & (places < len(recording.samples))
    return np.nan_to_num(recording.samples.take(places, 0, mode="clip"), posinf=0, neginf=0) * inside[:, None]


def _likest(wave: np.ndarray, region: np.ndarray) -> int:
    """Where in `region` a stretch is most in step with `wave`."""
    products = [np.correlate(region[:, channel], wave[:, channel]) for channel in range(wave.shape[1])]
    return int(np.sum(products, 0).argmax())


def _faded(leaving: np.ndarray, coming: np.ndarray) -> np.ndarray:
    """A cross-fade that keeps the power level, however alike the two are."""
    rise = np.sin(np.pi / 2 * (np.arange(len(coming))[:, None] + 0.5) / len(coming)) ** 2
    likeness = max(0, (leaving * coming).sum() / (np.linalg.norm(leaving) * np.linalg.norm(coming) + 1e-20))
    mixed = (leaving * (1 - rise) + coming * rise) / np.sqrt(1 - 2 * rise * (1 - rise) * (1 - likeness))
    peak = max(0.98, np.abs(leaving).max(), np.abs(coming).max())
    return mixed.clip(-peak, peak)
