"""Higgs Audio v2, OmniVoice's codec, with the levelling and trimming that OmniVoice does on either side of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from dllm_tts.audio.silence import trim_silence
from dllm_tts.compute.graphs import Graphed, bucket, graphs_run_on
from dllm_tts.compute.torchaudio import torchaudio
from dllm_tts.compute.weights import Weights
from dllm_tts.errors import AudioError, ModelError

_CONTEXT_FRAMES = 10  # how far the decoder reaches, each way
_WINDOW_FRAMES = 128
_BUCKET_FRAMES = 32
_REFERENCE_RMS = 0.1  # a quieter reference is raised to this, and the speech is lowered to match
_DESIGNED_PEAK = 0.5
_HIGHEST_PEAK = 0.99
_EDGE_MS = 100  # a fade, a gap, and the quiet kept at either end of the speech
_PAUSE_MS = 500


@dataclass(frozen=True)
class Encoding:
    codes: np.ndarray  # [frames, codebooks]
    rms: float


class HiggsCodec:
    def __init__(self, folder: Path, device: torch.device | str) -> None:
        self.device = torch.device(device)
        self.network = _load(Path(folder)).to(self.device, torch.float32)
        config = self.network.config
        self.sample_rate: int = config.sample_rate
        self.frame_rate: int = config.frame_rate
        self.hop: int = config.hop_length
        self.codebooks: int = config.num_quantizers
        self.render = Graphed(partial(_render, self.network))

    def encode(self, samples: np.ndarray, sample_rate: int) -> Encoding:
        clip = torch.tensor(samples, dtype=torch.float32)
        samples = torchaudio.functional.resample(clip, sample_rate, self.sample_rate).numpy()
        rms = float(np.sqrt(np.mean(samples**2)))
        if 0 < rms < _REFERENCE_RMS:
            samples = samples * _REFERENCE_RMS / rms
        samples = trim_silence(samples, self.sample_rate, pause_ms=200, lead_ms=100, trail_ms=200)
        if len(samples) < self.hop:
            raise AudioError("The clip holds no speech to clone from.")
        return Encoding(self.codes(samples), rms)

    @torch.inference_mode()
    def codes(self, samples: np.ndarray) -> np.ndarray:
        """`[frames, codebooks]` for samples at the codec's rate, just as they are."""
        clip = torch.from_numpy(samples[: len(samples) // self.hop * self.hop]).to(self.device)
        return self.network.encode(clip[None, None]).audio_codes[0].T.contiguous().cpu().numpy()

    @torch.inference_mode()
    def decode(self, codes: np.ndarray) -> np.ndarray:
        """The samples of `[frames, codebooks]`, as a decode of the whole would give them."""
        grid = torch.tensor(np.ascontiguousarray(codes), dtype=torch.long, device=self.device)
        if len(grid) < _BUCKET_FRAMES:  # padding would change the last frames, so no graph fits
            return self.render.function(grid).cpu().numpy()
        pieces = [
            self.render(grid[window])[keep.start * self.hop : keep.stop * self.hop]
            for window, keep in _windows(len(grid), self.device)
        ]
        return torch.cat(pieces).cpu().numpy()

    def warm(self) -> None:
        """Records a graph for every size of window."""
        if graphs_run_on(self.device):
            for frames in range(_WINDOW_FRAMES, 0, -_BUCKET_FRAMES):
                self.decode(np.zeros((frames, self.codebooks), np.int64))

    def speaking(self, rms: float | None) -> "Speaking":
        """`rms` is the reference's, if there is one."""
        return Speaking(self, rms)


class Speaking:
    """One request's chunks, each ready to be played after the one before."""

    def __init__(self, codec: HiggsCodec, rms: float | None) -> None:
        self.codec = codec
        self.gain = None if rms is None else min(1.0, rms / _REFERENCE_RMS)

    def chunk(self, codes: np.ndarray, first: bool, last: bool) -> np.ndarray:
        rate = self.codec.sample_rate
        edge = rate * _EDGE_MS // 1000
        # The makers fade their joins before they trim, and the two ends afterwards.
        samples = _fade(np.nan_to_num(self.codec.decode(codes), posinf=1, neginf=-1), edge, not first, not last)
        join_ms = _PAUSE_MS - _EDGE_MS // 2  # with the gap, a join is no longer than any other pause
        samples = trim_silence(samples, rate, _PAUSE_MS, _EDGE_MS if first else join_ms, _EDGE_MS if last else join_ms)
        samples = _fade(self._level(samples), min(edge, len(samples) // 2), first, last)
        return np.pad(samples, (edge if first else 0, edge))

    def _level(self, samples: np.ndarray) -> np.ndarray:
        peak = float(np.abs(samples).max(initial=0))
        if not peak:
            return samples
        if self.gain is None:
            self.gain = _DESIGNED_PEAK / peak
        return samples * (self.gain if self.gain * peak <= 1 else _HIGHEST_PEAK / peak)


def _fade(samples: np.ndarray, length: int, start: bool, end: bool) -> np.ndarray:
    """In place."""
    ramp = np.linspace(0, 1, min(length, len(samples)), dtype=np.float32)
    if start:
        samples[: len(ramp)] *= ramp
    if end:
        samples[::-1][: len(ramp)] *= ramp
    return samples


def _windows(frames: int, device: torch.device) -> Iterator[tuple[slice, slice]]:
    """Each window, and the part of it to keep. One that must be larger takes in earlier frames, never padding."""
    done = 0
    while done < frames:
        start = max(0, done - _CONTEXT_FRAMES)
        size = bucket(min(frames - start, _WINDOW_FRAMES), _BUCKET_FRAMES, device)
        if size > frames:
            size -= _BUCKET_FRAMES
        start = min(start, frames - size)
        end = frames if start + size == frames else start + size - _CONTEXT_FRAMES
        yield slice(start, start + size), slice(done - start, end - start)
        done = end


def _render(network: Any, codes: Tensor) -> Tensor:
    """transformers' decoder with the channels last and fewer temporaries, which is quicker and takes less memory."""
    decoder = network.acoustic_decoder
    latents = network.fc2(network.quantizer.decode(codes.T[:, None]).mT)
    x = _convolve(decoder.conv1, latents.mT[:, :, None].contiguous(memory_format=torch.channels_last))
    for block in decoder.block:
        x = _convolve(block.conv_t1, _snake(block.snake1, x))
        for unit in (block.res_unit1, block.res_unit2, block.res_unit3):
            x += _convolve(unit.conv2, _snake(unit.snake2, _convolve(unit.conv1, _snake(unit.snake1, x))))
    return _convolve(decoder.conv2, _snake(decoder.snake1, x)).flatten()


def _convolve(layer: Any, x: Tensor) -> Tensor:
    """Over `[1, channels, 1, time]`, since only two-dimensional convolutions keep the channels last."""
    arguments = x, layer.weight[:, :, None], layer.bias, (1, *layer.stride), (0, *layer.padding)
    if layer.transposed:
        return torch.conv_transpose2d(*arguments, (0, *layer.output_padding))
    return torch.conv2d(*arguments, (1, *layer.dilation))


def _snake(layer: Any, x: Tensor) -> Tensor:
    alpha = layer.alpha[..., None]
    ripple = (x * alpha).sin_().square_()
    return torch.addcdiv(x, ripple, alpha + 1e-9, out=ripple)


def _load(folder: Path) -> Any:
    from transformers import HiggsAudioV2TokenizerConfig, HiggsAudioV2TokenizerModel

    try:
        with torch.device("meta"):
            network = HiggsAudioV2TokenizerModel(HiggsAudioV2TokenizerConfig.from_json_file(folder / "config.json"))
    except Exception as error:  # a bad setting fails in whichever way the layer that uses it does
        raise ModelError(f"{folder / 'config.json'} is missing or damaged ({' '.join(str(error).split())}).") from error
    path = folder / "model.safetensors"
    Weights(path).expect({name: tensor.shape for name, tensor in network.state_dict().items()})
    # Left mapped, so that on the CPU the encoder, nine tenths of the file, takes no memory until it is used.
    network.load_state_dict(load_file(path), assign=True)
    del network.decoder_semantic, network.fc1  # only for training
    # transformers caches this method's results on the class, which would keep the network in memory for good.
    network._get_conv1d_layers = lambda part: [layer for layer in part.modules() if isinstance(layer, nn.Conv1d)]
    return network.eval().requires_grad_(False)
