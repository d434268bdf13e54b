"""The flow and the vocoder together, called in the few shapes that CUDA graphs can serve."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dllm_tts.codecs.s3.checkpoint import MEL_BINS, Reader, Sizes
from dllm_tts.codecs.s3.conformer import MELS_PER_TOKEN
from dllm_tts.codecs.s3.excitation import HARMONICS, HOP, Pitch, starting_cycles
from dllm_tts.codecs.s3.flow import Flow
from dllm_tts.codecs.s3.reference import Reference
from dllm_tts.codecs.s3.vocoder import REACH_MELS, Vocoder
from dllm_tts.compute import graphs
from dllm_tts.compute.graphs import Graphed, bucket

_BUCKET_TOKENS = 32
_BUCKET_MELS = 32
_WINDOW_MELS = 256
_COMMON_TOKENS = 416


class Decoder(nn.Module):
    def __init__(self, read: Reader, sizes: Sizes) -> None:
        super().__init__()
        self.flow = Flow(read / "flow", sizes)
        self.pitch = Pitch(read / "mel2wav.f0_predictor", sizes)
        self.vocoder = Vocoder(read / "mel2wav", sizes)
        self.device = self.flow.encoder.table.device
        self.graphed_flow: Graphed[Tensor] = Graphed(self.flow)
        self.graphed_vocoder: Graphed[Tensor] = Graphed(self.vocoder)

    def mel(self, reference: Reference, tokens: Tensor, noise: Tensor) -> Tensor:
        """`[2 * tokens, bins]`. `noise` covers the reference's frames and then these."""
        tokens = torch.cat([reference.tokens.to(self.device), tokens.to(self.device)])
        length = bucket(len(tokens), _BUCKET_TOKENS, self.device)
        known, noise = (_pad(x.to(self.device), MELS_PER_TOKEN * length) for x in (reference.mel, noise))
        inputs = [_pad(tokens, length), known, reference.speaker.to(self.device), noise]
        if graphs.graphs_run_on(self.device):
            inputs.append(torch.arange(length, device=self.device) < len(tokens))
        return self.graphed_flow(*inputs)[len(reference.mel) : MELS_PER_TOKEN * len(tokens)]

    def sound(self, mel: Tensor, pitch_hz: Tensor, noise: Tensor, offsets: Tensor, frames: range) -> Tensor:
        """The samples of `frames`, as if all of `mel` had gone through the vocoder at once."""
        cycles, offsets, parts = starting_cycles(pitch_hz), offsets.to(self.device), []
        for window, kept in self._windows(frames, len(mel)):
            size = window.stop - window.start
            inputs = (_pad(x[window].to(self.device), size) for x in (mel, pitch_hz, cycles, noise))
            vocoder = self.vocoder if size % _BUCKET_MELS else self.graphed_vocoder
            parts.append(vocoder(*inputs, offsets).view(size, HOP)[kept].flatten())
        return torch.cat(parts)

    def _windows(self, frames: range, total: int) -> Iterator[tuple[slice, slice]]:
        """Stretches of mel to run, each with the part of it to keep. They need no mask: padding stays out of reach."""
        first = frames.start
        while first < frames.stop:
            start = max(first - REACH_MELS, 0)
            stop = min(frames.stop + REACH_MELS, total, start + _WINDOW_MELS)
            last = frames.stop if stop == total else stop - REACH_MELS
            size = bucket(stop - start, _BUCKET_MELS, self.device)
            if last + REACH_MELS <= total:
                stop = start + size
            else:  # the true end must be the window's, so it grows into the past as far as there is one
                start = max(stop - size, 0)
            yield slice(start, stop), slice(first - start, last - start)
            first = last

    def warm(self, reference: Reference) -> None:
        if not graphs.graphs_run_on(self.device):
            return
        # The largest go first, so that the others fit into the memory that those leave.
        for count in range(_COMMON_TOKENS + 1, 0, -_BUCKET_TOKENS):
            self.mel(reference, torch.zeros(count, dtype=torch.long), torch.zeros(0, MEL_BINS))
        for count in range(_WINDOW_MELS, 0, -_BUCKET_MELS):
            mel = torch.zeros(count, MEL_BINS, device=self.device)
            self.sound(mel, self.pitch(mel), torch.zeros(count, HOP), torch.zeros(HARMONICS), range(count))


def released_shapes(sizes: Sizes) -> dict[str, tuple[int, ...]]:
    """Every tensor that a decoder reads."""
    shapes = {}

    def note(name: str, shape: tuple[int, ...]) -> Tensor:
        shapes[name] = shape
        return torch.empty(shape, device="meta")

    Decoder(Reader(note), sizes)
    return shapes


def _pad(x: Tensor, rows: int) -> Tensor:
    return F.pad(x, (0, 0) * (x.ndim - 1) + (0, rows - len(x)))
