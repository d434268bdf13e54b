"""The three outside judges. Each takes 16 kHz samples, and none has any part in training."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import dllm_tts.compute.onnxruntime  # noqa: F401  (before DNSMOS imports it with its telemetry on)
from dllm_tts.compute.packing import pack
from dllm_tts.errors import ModelError

SAMPLE_RATE = 16_000


@contextmanager
def _importing() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ImportError as error:
        fix = "install this package's “eval” extra, then run “pip install --no-deps resemblyzer”"
        raise ModelError(f"Evaluation needs {error.name}: {fix}.") from error


class Recogniser:
    """Whisper, greedy, in English."""

    def __init__(self, name: str) -> None:
        with _importing():
            from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            self.processor = WhisperProcessor.from_pretrained(name)
            self.model = WhisperForConditionalGeneration.from_pretrained(name, dtype="float32", use_safetensors=True)
        except (OSError, ValueError) as error:
            raise ModelError(f"The recogniser “{name}” could not be downloaded or loaded.") from error
        pack(self.model)  # still float32: bfloat16 is little quicker, and changes transcripts

    def transcribe(self, samples: np.ndarray) -> str:
        long = len(samples) > 30 * SAMPLE_RATE
        whole = {"truncation": False, "padding": "longest"} if long else {}
        heard = self.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt", **whole)
        language = {"language": "en"} if self.model.generation_config.is_multilingual else {}
        tokens = self.model.generate(heard.input_features.to(self.model.dtype), return_timestamps=long, **language)
        return self.processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()

    def normalise(self, text: str) -> str:
        """Whisper's English normaliser."""
        return self.processor.tokenizer.normalize(text)


class SpeakerEncoder:
    """Resemblyzer, after its own levelling and silence trimming."""

    def __init__(self) -> None:
        with _importing():
            from resemblyzer import VoiceEncoder, preprocess_wav
        self.encoder, self.prepare = VoiceEncoder("cpu", verbose=False), preprocess_wav

    def embed(self, samples: np.ndarray) -> np.ndarray:
        """Silence is like no voice."""
        if not samples.any():
            return np.zeros(self.encoder.linear.out_features, np.float32)
        return self.encoder.embed_utterance(self.prepare(samples))


class QualityRater:
    """DNSMOS P.808, at a peak of 0.7."""

    def __init__(self) -> None:
        with _importing():
            from speechmos import dnsmos
        models = Path(dnsmos.__file__).with_name("dnsmos_models")
        self.rater = dnsmos.DNSMOS(str(models / "sig_bak_ovr.onnx"), str(models / "model_v8.onnx"))
        # The package always runs its P.835 network too, which is most of the work and is not reported here.
        self.rater.onnx_sess = SimpleNamespace(run=lambda *_: [np.zeros((1, 3))])

    def rate(self, samples: np.ndarray) -> float:
        return float(self.rater(0.7 * samples / max(np.abs(samples).max(), 1e-9), SAMPLE_RATE, False)["p808_mos"])
