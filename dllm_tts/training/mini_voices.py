"""Batches and losses for `mini`'s codec: a reference and a target by one speaker, made a new voice together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import maximum_filter1d
from torch import Tensor

from dllm_tts.codecs.mini.analysis import BAND_HZ, BANDS, contour, room_noise
from dllm_tts.codecs.mini.network import CodecNetwork, to_codes
from dllm_tts.models.tokens import SOUNDS
from dllm_tts.text.phones import CONSONANTS, LEVELS, PARTS
from dllm_tts.training.shards import Clip

REFERENCE_FRAMES, TARGET_FRAMES = 160, 96
_CUT = 2 * REFERENCE_FRAMES  # in slices
_CLARITY, _VOWEL_CLARITY = 0.6, 0.05


class Take(NamedTuple):
    """Frames of one sitting at one microphone."""

    envelope: np.ndarray  # [frames, 2, BANDS]
    octaves: np.ndarray  # [frames, 2]
    voiced: np.ndarray  # [frames, 2]
    units: np.ndarray  # [frames]
    floor: np.ndarray  # [frames, BANDS], the room's noise


class Voices(NamedTuple):
    """The first five fields are the references', and the rest are the targets'."""

    heard_envelope: Tensor
    heard_octaves: Tensor
    heard_voiced: Tensor
    median: Tensor
    units: Tensor
    codes: Tensor
    envelope: Tensor
    octaves: Tensor
    voiced: Tensor
    floor: Tensor
    weights: Tensor  # each pair's share of the step


def draw_pair(clips: Sequence[Clip], rng: np.random.Generator) -> Take:
    """The reference's frames and then the target's. A short take's parts repeat to fill their room."""
    take = Take(*map(np.concatenate, zip(*map(_take, clips), strict=True)))
    total = len(take.units)
    target = min(TARGET_FRAMES, int(total * 0.42))
    reference = min(REFERENCE_FRAMES, total - target)
    gap = rng.integers(min(100, total - target - reference) + 1)
    start = rng.integers(total - target - reference - gap + 1)
    first, second = (start, start + reference + gap) if rng.random() < 0.5 else (start + target + gap, start)
    index = np.r_[first + np.arange(REFERENCE_FRAMES) % reference, second + np.arange(TARGET_FRAMES) % target]
    return Take(*(values[index] for values in take))


def voices(pairs: Sequence[Take], rng: np.random.Generator, invent: bool) -> Voices:
    """With `invent`, each pair gets another vocal tract, pitch and microphone."""
    stacked, size = Take(*map(np.stack, zip(*pairs, strict=True))), len(pairs)
    envelope = torch.from_numpy(stacked.envelope).float().flatten(1, 2)
    floor = torch.from_numpy(stacked.floor[:, REFERENCE_FRAMES:]).float().repeat_interleave(2, 1)
    octaves, voiced = stacked.octaves.reshape(size, -1), stacked.voiced.reshape(size, -1)
    if invent:
        warp, colour, shift = _new_voices(rng, size)
        envelope, floor, octaves = envelope @ warp + colour, floor @ warp + colour, (octaves + shift).astype(np.float32)
    heard = zip(octaves[:, :_CUT], voiced[:, :_CUT], strict=True)
    median = np.array([[np.median(pitch[sounding] if sounding.any() else pitch)] for pitch, sounding in heard])
    codes = to_codes(_wobbled(stacked.units[:, REFERENCE_FRAMES:], rng).ravel(), octaves[:, _CUT:] - median)
    pitch, voicing = torch.from_numpy(octaves), torch.from_numpy(voiced).float()
    return Voices(
        _with_noise(envelope[:, :_CUT], rng),
        pitch[:, :_CUT],
        voicing[:, :_CUT],
        torch.from_numpy(median),
        torch.from_numpy(stacked.units[:, :REFERENCE_FRAMES]).long(),
        torch.from_numpy(codes).view(size, -1),
        envelope[:, _CUT:],
        pitch[:, _CUT:],
        voicing[:, _CUT:],
        floor,
        torch.full((size,), 1 / size),
    )


def codec_losses(network: CodecNetwork, judge: CodecNetwork, batch: Voices) -> dict[str, Tensor]:
    """The `judge` is fixed. Its listener must tell the rendered phones apart, which keeps them from blurring."""
    logits, timbre = network.listen(*batch[:4])
    rendering = network.render(batch.codes, timbre)
    # Both sides are heard under the room's noise, so the renderer is never asked to make that noise.
    rendered = rendering.envelope.logaddexp(batch.floor + np.log(2.0))
    real = batch.envelope.logaddexp(batch.floor)
    error = rendered - real
    pause = (batch.codes < LEVELS).repeat_interleave(2, 1)[..., None]
    judged, _ = judge.listen(rendered, batch.octaves, batch.voiced, batch.median)
    units = F.cross_entropy(logits.flatten(0, 1), batch.units.flatten(), reduction="none").view_as(batch.units)
    losses = {
        "envelope": _each(error.abs()),
        # Loudness follows a power law; this term keeps the formants' peaks at their true height.
        "peaks": 2 * _each(((0.25 * rendered).exp() - (0.25 * real).exp()).square()).sqrt(),
        "edges": 0.5 * (_each(error.diff(dim=1).abs()) + _each(error.diff(dim=2).abs())),
        "pauses": 0.02 * _each((rendering.envelope + 15).relu() * pause),
        "pitch": 3 * _each((rendering.octaves - batch.octaves).abs() * (0.1 + batch.voiced)),
        "voicing": 0.3 * _each(F.binary_cross_entropy_with_logits(rendering.voicing, batch.voiced, reduction="none")),
        "units": 0.15 * _each(units),
        "clarity": _each(_unclear(judged, batch.codes // LEVELS)),
    }
    return {name: (loss * batch.weights).sum() for name, loss in losses.items()}


def _unclear(logits: Tensor, units: Tensor) -> Tensor:
    """How surprising each frame's sound is, whatever its part and stress. Vowels count less: they hold the voice."""
    sounds = torch.from_numpy(SOUNDS).to(units.device).repeat_interleave(PARTS)
    right = logits.float().log_softmax(-1).masked_fill(sounds != sounds[units][..., None], -1e4).logsumexp(-1)
    return -right * torch.where(units // PARTS > len(CONSONANTS), _VOWEL_CLARITY, _CLARITY)


def _each(values: Tensor) -> Tensor:
    """Each pair's mean."""
    return values.flatten(1).mean(1)


def _take(clip: Clip) -> Take:
    envelope, pitch_hz, units = (clip.features[name] for name in ("envelope", "pitch_hz", "units"))
    floor = room_noise(torch.from_numpy(envelope).flatten(0, 1).float().numpy())
    keep = maximum_filter1d(units[:, 0], 13) > 0  # long pauses teach nothing
    octaves = contour(pitch_hz.ravel())[0].reshape(-1, 2)
    return Take(envelope[keep], octaves[keep], pitch_hz[keep] > 0, units[keep, 0], np.tile(floor, (keep.sum(), 1)))


def _new_voices(rng: np.random.Generator, size: int) -> tuple[Tensor, Tensor, np.ndarray]:
    """For each voice, a matrix that warps its bands, a colour to add to them, and a shift in octaves."""
    stretch = rng.normal(0, 0.075, (size, 1)).clip(-0.2, 0.2) * (rng.random((size, 1)) < 0.75)
    source_hz = BAND_HZ * 2 ** -(stretch + 0.02 * _curves(rng, size, 3))
    position = torch.from_numpy(np.interp(source_hz, BAND_HZ, np.arange(BANDS))).float()
    warp = (1 - (position[:, None] - torch.arange(BANDS)[:, None]).abs()).clamp_min(0)
    colour = torch.from_numpy(0.3 * _curves(rng, size, 10)).float()[:, None]
    return warp, colour, stretch + rng.normal(0, 0.05, (size, 1))


def _wobbled(units: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Generated codes wobble at their edges, so the renderer meets some that do."""
    wobble = rng.integers(-1, 2, units.shape) * (rng.random(units.shape) < 0.05)
    return np.take_along_axis(units, (np.arange(TARGET_FRAMES) + wobble).clip(0, TARGET_FRAMES - 1), 1)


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
    draws = torch.from_numpy(rng.standard_normal((noisy, envelope.shape[1], BANDS + 3), np.float32))
    flutter = draws.unfold(2, 4, 1).mean(3) * 1.2 - 0.2
    return torch.cat([envelope[:noisy].logaddexp(noise + flutter), envelope[noisy:]])
