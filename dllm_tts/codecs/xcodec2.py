"""X-Codec2, the paper's codec: one codebook at 50 Hz, and a decoder in which every sample depends on every frame."""

import math
from typing import Any

import numpy as np
import soxr
import torch
from transformers import Xcodec2FeatureExtractor

from dllm_tts.codecs.pretrained import CodecInfo, fingerprint
from dllm_tts.codecs.streaming import CrossFading
from dllm_tts.compute.packing import pack
from dllm_tts.errors import SettingError

CONTEXT_FRAMES, LOOKAHEAD_FRAMES, FADE_FRAMES = 50, 10, 2


class Xcodec2:
    def __init__(self, network: Any, source: str, codebooks: int | None) -> None:
        if codebooks not in (None, 1):
            raise SettingError(f"X-Codec2 has one codebook, not {codebooks}.")
        config, self.network = network.config, network
        rate, hop = config.sampling_rate, config.hop_length
        mark = fingerprint(network.quantizer.state_dict().values())
        self.info = CodecInfo("xcodec2", source, rate, rate / hop, 1, math.prod(config.quantization_levels), mark)
        self.features = Xcodec2FeatureExtractor(sampling_rate=rate, hop_length=hop)
        pack(network.acoustic_decoder.layers, row_step=16)

    @torch.inference_mode()
    def encode(self, samples: np.ndarray, sample_rate: int) -> np.ndarray:
        clip = soxr.resample(samples, sample_rate, self.info.sample_rate).astype(np.float32)
        inputs = self.features(audio=clip, sampling_rate=self.info.sample_rate, return_tensors="pt")
        return self.network.encode(**inputs.to(self.network.device)).audio_codes[0].T.long().cpu().numpy()

    @torch.inference_mode()
    def decode(self, codes: np.ndarray) -> np.ndarray:
        grid = torch.tensor(codes.reshape(1, 1, -1), dtype=torch.long, device=self.network.device)
        return self.network.decode(grid).audio_values.flatten().cpu().numpy()

    def decoding(self) -> CrossFading:
        return CrossFading(self.decode, CONTEXT_FRAMES, LOOKAHEAD_FRAMES, FADE_FRAMES)
