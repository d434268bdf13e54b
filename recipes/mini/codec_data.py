"""Batches for the codec: a reference and a target from one recording, turned into a new voice together."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from torch import Tensor

from dllm_tts.codecs.mini.analysis import BAND_HZ, BANDS, contour, room_noise
from dllm_tts.codecs.mini.network import to_codes
from recipes.mini.corpus import Clip, clips

REFERENCE_FRAMES, TARGET_FRAMES = 160, 96
SHARES = {"book": 0.52, "single": 0.18, "crowd": 0.30}  # long readings teach sounds; short ones teach voices


class Take(NamedTuple):
    """Frames of one sitting at one microphone."""

    envelope: np.ndarray  # [frames, 2, BANDS]
    octaves: np.ndarray  # [frames, 2]
    voiced: np.ndarray  # [frames, 2]
    units: np.ndarray  # [frames]
    floor: np.ndarray  # [frames, BANDS], the room's noise


class Batch(NamedTuple):
    reference: tuple[Tensor, Tensor, Tensor, Tensor]
    reference_units: Tensor
    codes: Tensor
    envelope: Tensor
    octaves: Tensor
    voiced: Tensor
    floor: Tensor


def _take(clip: Clip) -> Take:
    floor = room_noise(clip.envelope.astype(np.float32)).astype(np.float16)
    keep = maximum_filter1d(clip.units[::2], 13) > 0  # long pauses teach nothing
    pairs = (
        x.reshape(len(keep), 2, *x.shape[1:])[keep]
        for x in (clip.envelope, contour(clip.pitch_hz)[0], clip.pitch_hz > 0)
    )
    return Take(*pairs, clip.units[::2][keep], np.tile(floor, (keep.sum(), 1)))


class CodecData:
    def __init__(self) -> None:
        sessions = defaultdict(list)
        for clip in clips():
            kind = "crowd" if clip.crowd else "book" if clip.transcribed else "single"
            sessions[kind, clip.session].append(_take(clip))
        kinds, self.takes = [], []
        for (kind, _), parts in sessions.items():
            take = Take(*map(np.concatenate, zip(*parts, strict=True)))
            if len(take.units) >= 110:
                kinds.append(kind)
                self.takes.append(take)
        self.odds = np.array([len(take.units) ** 0.75 for take in self.takes])
        for kind, share in SHARES.items():
            chosen = np.array(kinds) == kind
            self.odds[chosen] *= share / self.odds[chosen].sum()
        self.odds /= self.odds.sum()

    def _pair(self, take: Take, rng: np.random.Generator) -> Take:
        """The reference's frames and then the target's. A short take's parts repeat to fill their room."""
        total = len(take.units)
        target = min(TARGET_FRAMES, int(total * 0.42))
        reference = min(REFERENCE_FRAMES, total - target)
        gap = rng.integers(min(100, total - target - reference) + 1)
        start = rng.integers(total - target - reference - gap + 1)
        first, second = (start, start + reference + gap) if rng.random() < 0.5 else (start + target + gap, start)
        index = np.r_[first + np.arange(REFERENCE_FRAMES) % reference, second + np.arange(TARGET_FRAMES) % target]
        return Take(*(values[index] for values in take))

    def batch(self, rng: np.random.Generator, size: int) -> Batch:
        pairs = [self._pair(self.takes[index], rng) for index in rng.choice(len(self.takes), size, p=self.odds)]
        stacked = Take(*map(np.stack, zip(*pairs, strict=True)))
        cut = 2 * REFERENCE_FRAMES

        stretch = rng.normal(0, 0.075, (size, 1)).clip(-0.2, 0.2) * (rng.random((size, 1)) < 0.75)
        source_hz = BAND_HZ * 2 ** -(stretch + 0.02 * _curves(rng, size, 3))
        position = torch.from_numpy(np.interp(source_hz, BAND_HZ, np.arange(BANDS))).float()
        warp = (1 - (position[:, None] - torch.arange(BANDS)[:, None]).abs()).clamp_min(0)
        colour = torch.from_numpy(0.3 * _curves(rng, size, 10)).float()[:, None]
        with torch.autocast("cpu", enabled=False):
            envelope = torch.from_numpy(stacked.envelope).float().flatten(1, 2) @ warp + colour
            floor = (
                torch.from_numpy(stacked.floor[:, REFERENCE_FRAMES:]).float().repeat_interleave(2, 1) @ warp + colour
            )
        octaves = (stacked.octaves.reshape(size, -1) + stretch + rng.normal(0, 0.05, (size, 1))).astype(np.float32)
        voiced = stacked.voiced.reshape(size, -1)
        median = np.array(
            [[np.median(o[v] if v.any() else o)] for o, v in zip(octaves[:, :cut], voiced[:, :cut], strict=True)]
        )

        # Generated codes wobble at their edges, so the renderer meets some that do.
        wobble = rng.integers(-1, 2, (size, TARGET_FRAMES)) * (rng.random((size, TARGET_FRAMES)) < 0.05)
        units = np.take_along_axis(
            stacked.units[:, REFERENCE_FRAMES:], (np.arange(TARGET_FRAMES) + wobble).clip(0, TARGET_FRAMES - 1), 1
        )
        codes = to_codes(units.ravel(), octaves[:, cut:] - median).reshape(size, -1)
        pitch, voicing = torch.from_numpy(octaves), torch.from_numpy(voiced).float()
        return Batch(
            (
                _with_noise(envelope[:, :cut], rng),
                pitch[:, :cut].clone(),
                voicing[:, :cut].clone(),
                torch.from_numpy(median),
            ),
            torch.from_numpy(stacked.units[:, :REFERENCE_FRAMES]).long(),
            torch.from_numpy(codes),
            envelope[:, cut:],
            pitch[:, cut:],
            voicing[:, cut:],
            floor,
        )


def _curves(rng: np.random.Generator, size: int, terms: int) -> np.ndarray:
    """Smooth random curves over the bands, `[size, BANDS]`."""
    orders = np.arange(1, terms + 1)
    return (rng.normal(size=(size, terms)) / orders**0.5) @ np.cos(np.pi * orders[:, None] * np.linspace(0, 1, BANDS))


def _with_noise(envelope: Tensor, rng: np.random.Generator) -> Tensor:
    """Adds coloured noise, 8 to 35 dB below the speech, to three references in ten."""
    noisy = len(envelope) * 3 // 10
    shape = np.exp(0.6 * _curves(rng, noisy, 8)) * BAND_HZ ** -rng.uniform(0, 2, (noisy, 1))
    shape /= np.average(shape, 1, np.gradient(BAND_HZ), keepdims=True)
    noise = torch.from_numpy(np.log(shape * 0.08**2 * 10 ** -rng.uniform(0.8, 3.5, (noisy, 1)))).float()[:, None]
    flutter = torch.nn.functional.avg_pool1d(torch.randn(noisy, envelope.shape[1], BANDS + 3), 4, 1) * 1.2 - 0.2
    return torch.cat([envelope[:noisy].logaddexp(noise + flutter), envelope[noisy:]])
