"""Each engine behind one call: a text in, the length in seconds of each piece of sound out, as it is ready."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest.mock import patch

import dllm_tts.compute.onnxruntime  # Piper's, too, sends no telemetry
from dllm_tts.voices import open_voice

VOICE = "willow"
PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


class Engine(NamedTuple):
    speak: Callable[[str, float], Iterator[float]]  # the float is how long `mini` spoke the same text
    note: str = ""


def mini() -> Engine:
    tts = dllm_tts.load("mini")
    voice = tts.voice(VOICE)

    def speak(text: str, _: float) -> Iterator[float]:
        events = tts.stream(text, voice, seed=0)
        return (len(event.samples) / event.sample_rate for event in events if isinstance(event, dllm_tts.Audio))

    return Engine(speak)


def piper() -> Engine:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", name) for name in (PIPER, PIPER + ".json")))
    return Engine(lambda text, _: (len(part.audio_float_array) / part.sample_rate for part in voice.synthesize(text)))


def pocket(variant: str) -> Engine:
    import torch
    from pocket_tts import TTSModel

    logging.disable(logging.WARNING)
    try:
        model, note = TTSModel.load_model(variant), ""
    except Exception:  # its weights are gated, and its downloader's errors share no base class
        model, note = _untrained_pocket(variant), "random weights, as many frames as mini's speech"
    import soxr

    clip = open_voice(VOICE)
    samples = soxr.resample(clip.samples, clip.sample_rate, model.sample_rate)
    state = model.get_state_for_audio_prompt(torch.from_numpy(samples)[None])

    def speak(text: str, seconds: float) -> Iterator[float]:
        if note:
            model._estimate_max_gen_len = lambda _: round(seconds * model.config.mimi.frame_rate)
        return (len(piece) / model.sample_rate for piece in model.generate_audio_stream(state, text))

    return Engine(speak, note)


class _WordTokenizer:
    """One token a word. The real tokenizer gives more, so this favours the peer."""

    def __init__(self, *_: Any, **__: Any) -> None:
        self.words: list[str] = []

    def encode(self, text: str) -> list[int]:
        self.words += [word for word in dict.fromkeys(text.split()) if word not in self.words]
        return [self.words.index(word) for word in text.split()]

    def __call__(self, text: str) -> Any:
        import torch

        return torch.tensor([self.encode(text)])


def _untrained_pocket(variant: str) -> Any:
    from pocket_tts.models import tts_model

    config = tts_model.load_config(str(tts_model.CONFIGS_DIR / f"{variant}.yaml"))
    config.weights_path = None
    with patch("pocket_tts.modules.text_conditioner.build_tokenizer", _WordTokenizer):
        with patch.object(tts_model, "load_config", return_value=config):
            model = tts_model.TTSModel.load_model(variant, eos_threshold=float("inf"))
    tts_model.split_into_best_sentences = lambda _, text, *__, **___: [text]
    return model


ENGINES: dict[str, Callable[[], Engine]] = {
    "mini": mini,
    "Piper medium": piper,
    "Pocket TTS": lambda: pocket("english"),
    "Pocket TTS 2M": lambda: pocket("english_2m_2026-10"),
}
