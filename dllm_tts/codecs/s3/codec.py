"""S3Gen, Chatterbox's codec: a clip to a reference, and tokens in that reference's voice to sound."""

from pathlib import Path

import numpy as np
import torch

from dllm_tts.codecs.s3.checkpoint import Reader, Sizes
from dllm_tts.codecs.s3.conformer import MELS_PER_TOKEN
from dllm_tts.codecs.s3.decoder import Decoder, released_shapes
from dllm_tts.codecs.s3.decoding import S3Decoding
from dllm_tts.codecs.s3.excitation import HOP, SAMPLE_RATE
from dllm_tts.codecs.s3.reference import Reference, ReferenceEncoder
from dllm_tts.compute.packing import pack
from dllm_tts.compute.weights import Weights

_OPTIONAL = "tokenizer._mel_filters", "tokenizer.window"


class S3Codec:
    sample_rate = SAMPLE_RATE
    frame_rate = SAMPLE_RATE / (MELS_PER_TOKEN * HOP)

    def __init__(self, path: Path, device: torch.device | str) -> None:
        weights = Weights(path)
        sizes = Sizes.of(weights)
        with torch.device("meta"):
            self.encoder = ReferenceEncoder(weights)
        slots = self.encoder.state_dict()
        weights.expect(released_shapes(sizes) | {name: x.shape for name, x in slots.items()}, _OPTIONAL)
        self.decoder = Decoder(Reader(lambda name, _: weights[name].to(device, torch.float32)), sizes)
        pack(self.decoder)
        state = {name: weights[name].to(device, x.dtype) for name, x in slots.items() if name in weights}
        self.encoder.load_state_dict(state, strict=False, assign=True)
        pack(self.encoder.requires_grad_(False))

    def decoding(self, reference: Reference, rng: np.random.Generator, speed: float = 1.0) -> S3Decoding:
        return S3Decoding(self.decoder, reference, rng, speed)

    @torch.inference_mode()
    def warm(self, reference: Reference) -> None:
        """Captures the graphs for sentences of up to 16 s after a reference this long. Without graphs, does nothing."""
        self.decoder.warm(reference)
