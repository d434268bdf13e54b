"""One sentence, decoded while its tokens are still arriving.

The flow attends both ways, so every run starts again from the reference, and runs are made rarer as the sentence grows.
Once a mel frame is settled, it and its pitch never change. Samples are given out only when all that they depend on is
settled, so the pieces are those of one unbroken waveform and need no cross-fade.
"""

import sys

import numpy as np
import torch
from torch import Tensor

from dllm_tts.codecs.s3.checkpoint import MEL_BINS
from dllm_tts.codecs.s3.conformer import LOOKAHEAD_TOKENS, MELS_PER_TOKEN
from dllm_tts.codecs.s3.decoder import Decoder
from dllm_tts.codecs.s3.excitation import HARMONICS, HOP, PITCH_REACH_MELS
from dllm_tts.codecs.s3.reference import Reference
from dllm_tts.codecs.s3.vocoder import REACH_MELS

# A GPU has to keep ahead of playback. A CPU cannot, so it only saves work.
_GPU_GROWTH, _CPU_GROWTH = 2, 5
_FEWEST_MELS = 6  # less sound than this is not worth a run
# The reference spills into the first frame, so that is muted and the second fades in.
_OPENING = np.concatenate([np.zeros(HOP), 0.5 - 0.5 * np.cos(np.linspace(0, np.pi, HOP))]).astype(np.float32)


class S3Decoding:
    context_frames = sys.maxsize
    lookahead_frames = LOOKAHEAD_TOKENS

    def __init__(self, decoder: Decoder, reference: Reference, rng: np.random.Generator, speed: float) -> None:
        self.decoder, self.reference, self.speed = decoder, reference, speed
        self.growth = _CPU_GROWTH if decoder.device.type == "cpu" else _GPU_GROWTH
        self.flow_noise, self.source_noise = _Noise(rng, MEL_BINS), _Noise(rng, HOP)
        self.offsets = torch.tensor([0, *rng.uniform(-np.pi, np.pi, HARMONICS - 1)], dtype=torch.float32)
        self.mel = torch.zeros(0, MEL_BINS, device=decoder.device)
        self.pitch_hz = torch.zeros(0, device=decoder.device)
        self.seen_tokens = self.due_tokens = self.settled_mels = self.played_mels = 0

    @torch.inference_mode()
    def decode(self, codes: np.ndarray, keep: slice) -> np.ndarray:
        last = keep.stop == len(codes)
        settled = int((MELS_PER_TOKEN * keep.stop - 0.5) / self.speed + 0.5)
        if not last and (len(codes) < self.due_tokens or settled - REACH_MELS < self.played_mels + _FEWEST_MELS):
            return np.zeros(0, np.float32)
        if len(codes) > self.seen_tokens:
            self._redraft(torch.as_tensor(codes, dtype=torch.long).flatten())
        self.seen_tokens, self.due_tokens, self.settled_mels = len(codes), self.growth * keep.stop, settled
        return self._play(len(self.mel) if last else settled - REACH_MELS)

    def _redraft(self, tokens: Tensor) -> None:
        """Replaces the frames that are not settled."""
        noise = self.flow_noise.first(len(self.reference.mel) + MELS_PER_TOKEN * len(tokens))
        draft, settled = _stretch(self.decoder.mel(self.reference, tokens, noise), self.speed), self.settled_mels
        self.mel = torch.cat([self.mel[:settled], draft[settled:]])
        lead = min(settled, PITCH_REACH_MELS)
        self.pitch_hz = torch.cat([self.pitch_hz[:settled], self.decoder.pitch(self.mel[settled - lead :])[lead:]])

    def _play(self, stop: int) -> np.ndarray:
        frames, self.played_mels = range(self.played_mels, stop), stop
        noise = self.source_noise.first(len(self.mel))
        samples = self.decoder.sound(self.mel, self.pitch_hz, noise, self.offsets, frames).cpu().numpy()
        if frames.start == 0:
            samples[: len(_OPENING)] *= _OPENING[: len(samples)]
        return samples


class _Noise:
    """Endless rows of Gaussian noise, the same however many are asked for at a time."""

    def __init__(self, rng: np.random.Generator, width: int) -> None:
        self.rng = np.random.default_rng(rng.integers(2**63))
        self.rows = np.zeros((0, width), np.float32)

    def first(self, count: int) -> Tensor:
        missing = max(count - len(self.rows), 0)
        self.rows = np.concatenate([self.rows, self.rng.standard_normal((missing, self.rows.shape[1]), np.float32)])
        return torch.from_numpy(self.rows[:count])


def _stretch(mel: Tensor, speed: float) -> Tensor:
    """Resamples in time. Where a frame falls does not depend on the length, so that drafts line up."""
    count = max(round(len(mel) / speed), 1)
    places = ((torch.arange(count, device=mel.device) + 0.5) * speed - 0.5).clamp(0, len(mel) - 1)
    return torch.lerp(mel[places.long()], mel[places.ceil().long()], places.frac()[:, None])
