"""Finds the speech in a clip, and chooses the part to clone from."""

import numpy as np

from dllm_tts.errors import AudioError

SHORTEST_SPEECH_S = 1.5
LONGEST_WINDOW_S = 15.0
_SLICES_PER_S = 50
_MARGIN = 5  # slices kept on each side of the speech
_BRIDGE = 12  # a quiet stretch up to this many slices is part of the speech around it
_NEEDED = f"cloning needs at least {SHORTEST_SPEECH_S} s of speech"


def speech_window(samples: np.ndarray, sample_rate: int, name: str) -> tuple[slice, bool]:
    """The samples to clone from, and whether they hold all of the clip's speech."""
    hop = max(1, sample_rate // _SLICES_PER_S)
    if len(samples) < 0.9 * SHORTEST_SPEECH_S * sample_rate:
        raise AudioError(f"“{name}” is {len(samples) / sample_rate:.1f} s long; {_NEEDED}.")
    power = samples[: len(samples) // hop * hop].reshape(-1, hop).var(1)
    # The loudest second sets the scale, so a short remark in a long silence is still found.
    loud = np.sort(power)[-min(len(power) // 10, _SLICES_PER_S // 2)]
    if power.max() < 1e-10:
        raise AudioError(f"“{name}” is silent; {_NEEDED}.")
    quiet = np.quantile(power, 0.05)
    active = np.flatnonzero(power > max(loud / 3000, min(2 * quiet, loud / 2), 1e-11))
    if loud < 3 * quiet or not len(active):
        raise AudioError(f"“{name}” holds only a steady noise or tone; {_NEEDED}.")
    breaks = np.flatnonzero(np.diff(active) > _BRIDGE)
    starts, ends = active[np.r_[0, breaks + 1]], active[np.r_[breaks, -1]] + 1
    speech_s = (ends - starts).sum() / _SLICES_PER_S
    # Soft beginnings and endings fall under the threshold, so the measure gets the benefit of the doubt.
    if speech_s < 0.6 * SHORTEST_SPEECH_S:
        raise AudioError(f"“{name}” holds about {speech_s:.1f} s of speech; {_NEEDED}.")
    start, end = _fullest(starts, ends, power)
    return slice(max(0, start - _MARGIN) * hop, (end + _MARGIN) * hop), (start, end) == (starts[0], ends[-1])


def _fullest(starts: np.ndarray, ends: np.ndarray, power: np.ndarray) -> tuple[int, int]:
    """The run of phrases with the most speech that fits the window; a longer phrase is cut where it is quietest."""
    room = int(LONGEST_WINDOW_S * _SLICES_PER_S) - 2 * _MARGIN
    spoken = np.r_[0, np.cumsum(ends - starts)]
    last = np.maximum(np.searchsorted(ends, starts + room, "right") - 1, np.arange(len(starts)))
    first = int(np.minimum(spoken[last + 1] - spoken[:-1], room).argmax())
    start, end = int(starts[first]), int(ends[last[first]])
    if end - start > room:
        earliest = start + 2 * room // 3
        end = earliest + int(power[earliest : start + room].argmin())
    return start, end
