"""Kyutai's Mimi: several codebooks at 12.5 Hz, and a causal decoder that streams exactly."""

from typing import Any

import numpy as np
import soxr
import torch
from torch import Tensor

from dllm_tts.codecs.pretrained import CodecInfo, fingerprint
from dllm_tts.compute.packing import pack
from dllm_tts.errors import SettingError

CODEBOOKS = 8
_HISTORY_STEPS = 8  # how far back the convolutions after the transformer reach


class Mimi:
    def __init__(self, network: Any, source: str, codebooks: int | None) -> None:
        config, self.network = network.config, network
        codebooks = min(CODEBOOKS, config.num_quantizers) if codebooks is None else codebooks
        if not config.num_semantic_quantizers <= codebooks <= config.num_quantizers:
            raise SettingError(f"Mimi has from 1 to {config.num_quantizers} codebooks, not {codebooks}.")
        mark = fingerprint(network.quantizer.state_dict().values())
        self.info = CodecInfo(
            "mimi", source, config.sampling_rate, config.frame_rate, codebooks, config.codebook_size, mark
        )
        for transformer in (network.encoder.encoder_transformer, network.decoder.decoder_transformer):
            pack(transformer, row_step=16)

    @torch.inference_mode()
    def encode(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        clip = torch.tensor(soxr.resample(samples, sample_rate, self.info.sample_rate), dtype=torch.float32)
        codes = self.network.encode(clip[None, None].to(self.network.device), num_quantizers=self.info.codebooks)
        return codes.audio_codes[0].T.contiguous().cpu().numpy()

    @torch.inference_mode()
    def decode(self, codes: np.ndarray) -> np.ndarray:
        return self.network.decode(_grid(codes, self.network)).audio_values.flatten().cpu().numpy()

    def decoding(self) -> "MimiDecoding":
        return MimiDecoding(self.network)


class MimiDecoding:
    """Each of the decoder's three stages gets the past that it needs; transformers carries only the second's."""

    context_frames, lookahead_frames = 1, 0

    def __init__(self, network: Any) -> None:
        self.network = network
        self.cache: Any = None
        self.history = torch.zeros(1, network.config.hidden_size, 0, device=network.device)

    @torch.inference_mode()
    def decode(self, codes: np.ndarray, keep: slice) -> np.ndarray:
        decoder = self.network.decoder
        steps = decoder.upsample(self.network.quantizer.decode(_grid(codes, self.network)))
        steps = steps[..., keep.start * steps.shape[-1] // len(codes) :]
        attended = decoder.decoder_transformer(steps.mT, cache=self.cache, use_cache=True)
        hidden = torch.cat([self.history, attended.last_hidden_state.mT], -1)
        samples = decoder.decoder_seanet(hidden).flatten()
        heard = self.history.shape[-1] * len(samples) // hidden.shape[-1]
        self.cache, self.history = attended.cache, hidden[..., -_HISTORY_STEPS:]
        return samples[heard:].cpu().numpy()


def _grid(codes: np.ndarray, network: Any) -> Tensor:
    """`[1, codebooks, frames]`."""
    return torch.tensor(codes.reshape(len(codes), -1).T[None], dtype=torch.long, device=network.device)
