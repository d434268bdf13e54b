"""An inaudible watermark from Resemble's Perth networks, added piece by piece with nothing held back.

Perth scales the magnitudes below 2 kHz of a spectrogram made at 32 kHz. Windows of the same duration give the same bins
at any rate, so nothing is resampled here, and only the change is turned back into sound and added to the speech.
"""

import importlib
import pickle
import sys
from functools import cache, partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dllm_tts.compute.graphs import Graphed, bucket, graphs_run_on
from dllm_tts.errors import ModelError

FRAME_RATE = 100
_WINDOW_S, _TRAINED_WINDOW = 0.064, 2048
_WIDTH, _BINS = 256, 128
_FLOOR_DB, _RANGE_DB = -180, 195
_CONTEXT_FRAMES = 22  # 15 for the convolutions, and half a window each for analysis and synthesis
_BUCKET_FRAMES, _MOST_FRAMES = 256, 1024
_FADE_S = 0.005
_PACKAGE = "_perth_networks"


class Watermark:
    """Perth's encoder on a device. It holds no request state."""

    def __init__(self, device: torch.device | str) -> None:
        self.device = torch.device(device)
        # A bound method would make a cycle, which keeps the device's memory after the model is dropped.
        self._residual = Graphed(partial(_residual, load_network("encoder").to(self.device)))

    def marker(self, sample_rate: int) -> "Marker":
        return Marker(self, sample_rate)

    def warm(self, sample_rate: int) -> None:
        """Captures every graph that a request can need."""
        most_frames = _MOST_FRAMES if graphs_run_on(self.device) else _BUCKET_FRAMES
        for frames in range(_BUCKET_FRAMES, most_frames + 1, _BUCKET_FRAMES):
            self.residual(np.zeros((frames - _CONTEXT_FRAMES) * _hop(sample_rate), np.float32), sample_rate)

    @torch.inference_mode()
    def residual(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        """What marks `samples` when it is added to them, supposing that silence follows."""
        hop = _hop(sample_rate)
        frames = bucket(-(-len(samples) // hop) + _CONTEXT_FRAMES, _BUCKET_FRAMES, self.device)
        padded = torch.from_numpy(np.pad(samples, (0, frames * hop - len(samples)))).to(self.device)
        return self._residual(padded, _window(sample_rate, self.device))[: len(samples)].cpu().numpy()


class Marker:
    """Marks one request's speech."""

    def __init__(self, watermark: Watermark, sample_rate: int) -> None:
        self.watermark, self.sample_rate = watermark, sample_rate
        self.past = np.zeros(_CONTEXT_FRAMES * _hop(sample_rate), np.float32)

    def push(self, samples: np.ndarray, last: bool) -> np.ndarray:
        """The same samples, marked and within [-1, 1]. After the `last` of a sentence, the next starts afresh."""
        marked = samples.clip(-1, 1).astype(np.float32, copy=False)
        most = (_MOST_FRAMES - 2 * _CONTEXT_FRAMES) * _hop(self.sample_rate)
        for start in range(0, len(marked), most):
            piece = marked[start : start + most]
            heard = np.concatenate([self.past, piece])
            self.past = heard[len(piece) :].copy()
            residual = self.watermark.residual(heard, self.sample_rate)[len(self.past) :]
            piece += _faded(residual, round(_FADE_S * self.sample_rate))
        if last:
            self.past.fill(0)
        return marked.clip(-1, 1, out=marked)


def spectrogram(samples: Tensor, sample_rate: int) -> Tensor:
    """The magnitudes that carry the mark, `[bins, frames]`, on the scale that Perth was trained on."""
    return _magnitudes(_stft(samples, _window(sample_rate, samples.device)))


def levels(magnitudes: Tensor) -> Tensor:
    """Decibels, scaled as both networks take them."""
    return ((20 * magnitudes.log10()).clamp(min=_FLOOR_DB) - _FLOOR_DB) / _RANGE_DB


def load_network(name: str) -> nn.Module:
    """Perth's "encoder" or "decoder", with the weights that its package ships."""
    try:
        folder = _mount_networks()
        module = importlib.import_module(f"{_PACKAGE}.model.{name}")
        path = folder / "pretrained" / "implicit" / "perth_net_250000.pth.tar"
        state = torch.load(path, "cpu", weights_only=True)["model"]
        with torch.device("meta"):
            network = getattr(module, name.title())(_WIDTH, _BINS)
        network.load_state_dict({key: state[f"{name}.{key}"] for key in network.state_dict()}, assign=True)
    except (ImportError, OSError, EOFError, KeyError, RuntimeError, pickle.UnpicklingError) as error:
        raise ModelError("The watermark's library is missing or damaged; reinstall resemble-perth.") from error
    return network.eval().requires_grad_(False)


def _mount_networks() -> Path:
    """Makes the networks importable without the package around them, which needs the withdrawn pkg_resources."""
    library = find_spec("perth")
    if library is None or library.origin is None:
        raise ModuleNotFoundError("No module named 'perth'")
    folder = Path(library.origin).with_name("perth_net")
    package = ModuleSpec(_PACKAGE, None)
    package.submodule_search_locations = [str(folder / "perth_net_implicit")]
    sys.modules.setdefault(_PACKAGE, module_from_spec(package))
    return folder


def _hop(sample_rate: int) -> int:
    return _hop_of(round(_WINDOW_S * sample_rate))


def _hop_of(window_length: int) -> int:
    return round(window_length / _WINDOW_S / FRAME_RATE)


@cache
def _window(sample_rate: int, device: torch.device) -> Tensor:
    return torch.hann_window(round(_WINDOW_S * sample_rate), device=device)


def _stft(samples: Tensor, window: Tensor) -> Tensor:
    size = len(window)
    return torch.stft(samples, size, _hop_of(size), window=window, pad_mode="constant", return_complex=True)


def _magnitudes(spectrum: Tensor) -> Tensor:
    return spectrum[:_BINS].abs() * (_TRAINED_WINDOW / 2 / (len(spectrum) - 1))


def _residual(encoder: nn.Module, samples: Tensor, window: Tensor) -> Tensor:
    spectrum = _stft(samples, window)  # [bins, frames]
    before = levels(_magnitudes(spectrum))
    after, _ = encoder(before[None])
    change = spectrum[:_BINS] * (10 ** ((after[0] - before) * (_RANGE_DB / 20)) - 1)
    residual = _overlap_add(change, window)[: len(samples)]
    return residual * _headroom(samples, residual, _hop_of(len(window)))


def _overlap_add(spectrum: Tensor, window: Tensor) -> Tensor:
    """`torch.istft` waits for the device, so it cannot be captured. These windows' squares add up to a constant."""
    size, hop = len(window), _hop_of(len(window))
    frames = torch.fft.irfft(spectrum.T, size) * (window * hop / window.square().sum())  # [frames, size]
    length = size + hop * (len(frames) - 1)
    return F.fold(frames.T, (length, 1), (size, 1), stride=(hop, 1)).flatten()[size // 2 :]


def _headroom(samples: Tensor, residual: Tensor, hop: int) -> Tensor:
    """A smooth gain for the residual, below 1 only around peaks that it would otherwise clip."""
    need = residual.abs() / (1 - samples * residual.sign()).clamp(min=1e-6)
    worst = F.max_pool1d(need.view(1, -1, hop).amax(2), 3, stride=1, padding=1).clamp(min=1)  # [1, frames]
    return F.interpolate(1 / worst[None], len(samples), mode="linear").flatten()


def _faded(residual: np.ndarray, length: int) -> np.ndarray:
    """A piece's end is marked without knowing what follows, so two residuals meet smoothly only if both are zero."""
    length = min(length, len(residual))
    ramp = np.sin(np.arange(length) * (np.pi / 2 / length)) ** 2
    residual[:length] *= ramp
    residual[-length:] *= ramp[::-1]
    return residual
