"""`mini`'s codec: a clip to codes and a timbre, and codes in that timbre to sound."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr
import torch

from dllm_tts.codecs.mini.analysis import HOP, SAMPLE_RATE, analyse, contour
from dllm_tts.codecs.mini.detail import REACH_FRAMES, Detail, measure, restore
from dllm_tts.codecs.mini.network import CodecNetwork, Timbre, to_codes
from dllm_tts.codecs.mini.tune import pitch_shifts, retune
from dllm_tts.codecs.mini.vocoder import Vocoder
from dllm_tts.compute.exported import Graph, exportable
from dllm_tts.text.phones import LEVELS, PARTS, PHONES, SILENCE

GRAPH = Path(__file__).with_name("renderer.onnx")
_SWITCH_COST = 3.0  # in nats, for changing phone between two frames
_GAIN = 0.7
_KNEE = 0.8


@dataclass(frozen=True)
class Encoding:
    codes: np.ndarray
    timbre: Timbre
    detail: Detail
    pitch_shifts: np.ndarray


class MiniCodec:
    sample_rate = SAMPLE_RATE
    frame_rate = SAMPLE_RATE / (2 * HOP)

    def __init__(self, network: CodecNetwork) -> None:
        self.network = network
        self.graph = Graph(GRAPH, network) if exportable(network) else None

    @torch.inference_mode()
    def encode(self, samples: np.ndarray, sample_rate: int) -> Encoding:
        features = analyse(soxr.resample(samples, sample_rate, SAMPLE_RATE))
        octaves, median = contour(features.pitch_hz)
        inputs = features.envelope, octaves, features.pitch_hz > 0, [median]
        weight = self.network.norm.weight
        logits, timbre = self.network.listen(*(torch.tensor(np.array(x, np.float32)[None]).to(weight) for x in inputs))
        timbre = Timbre(*(x.contiguous() for x in timbre))
        codes = to_codes(_steady_units(logits[0].log_softmax(-1).cpu().numpy()), octaves - median)
        rendered = self.render(codes, timbre)[0]
        return Encoding(codes, timbre, measure(features.envelope, rendered), pitch_shifts(features.pitch_hz))

    def render(self, codes: np.ndarray, timbre: Timbre) -> list[np.ndarray]:
        """The envelope, octaves and voicing of each slice."""
        if self.graph:
            return [x[0] for x in self.graph(codes[None].astype(np.int64), *(x.numpy() for x in timbre))]
        rendering = self.network.render(torch.from_numpy(codes)[None].to(timbre.style.device), timbre)
        return [x[0].cpu().numpy() for x in rendering]

    def label(self, code: int) -> str:
        """The sound that a code stands for."""
        phone = PHONES[code // (PARTS * LEVELS)]
        return "pause" if phone == SILENCE else phone.rstrip("012").lower()

    def decoding(self, encoding: Encoding, rng: np.random.Generator, speed: float = 1.0) -> "MiniDecoding":
        return MiniDecoding(self, encoding, rng, speed)


class MiniDecoding:
    def __init__(self, codec: MiniCodec, encoding: Encoding, rng: np.random.Generator, speed: float) -> None:
        self.codec, self.encoding = codec, encoding
        self.context_frames = codec.network.context_frames + REACH_FRAMES
        self.lookahead_frames = codec.network.lookahead_frames + REACH_FRAMES
        self.vocoder = Vocoder(int(rng.integers(2**63)), speed)

    @torch.inference_mode()
    def decode(self, codes: np.ndarray, keep: slice) -> np.ndarray:
        envelope, octaves, voicing = self.codec.render(codes, self.encoding.timbre)
        octaves = retune(octaves, self.encoding.timbre.median_octave.item(), self.encoding.pitch_shifts)
        features = restore(envelope, self.encoding.detail), octaves, 0.5 + 0.5 * np.tanh(voicing + 0.5)
        return _limit(_GAIN * self.vocoder(*(x[2 * keep.start : 2 * keep.stop] for x in features)))


def _steady_units(scores: np.ndarray) -> np.ndarray:
    """The likeliest units, `[frames]`, when every change of phone has a price."""
    parts = scores.reshape(len(scores), -1, PARTS)
    totals = np.logaddexp.reduce(parts, -1)
    for frame in range(1, len(totals)):
        totals[frame] += np.maximum(totals[frame - 1], totals[frame - 1].max() - _SWITCH_COST)
    phones = [totals[-1].argmax()]
    for row in totals[-2::-1]:
        phones.append(phones[-1] if row[phones[-1]] >= row.max() - _SWITCH_COST else row.argmax())
    path = np.array(phones[::-1])
    return path * PARTS + parts[np.arange(len(path)), path].argmax(-1)


def _limit(samples: np.ndarray) -> np.ndarray:
    """Rounds off the rare peak that would clip, and leaves the rest alone."""
    excess = samples - samples.clip(-_KNEE, _KNEE)
    return (samples - excess + (0.99 - _KNEE) * np.tanh(excess / (0.99 - _KNEE))).astype(np.float32)
