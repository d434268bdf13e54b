"""`mini`, and checkpoints in its format."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from lzma import LZMAError
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from dllm_tts.codecs.mini.codec import Encoding, MiniCodec
from dllm_tts.codecs.mini.network import CodecNetwork
from dllm_tts.codecs.streaming import StreamingDecoder
from dllm_tts.compute.packing import pack
from dllm_tts.diffusion.loop import Job, Plan
from dllm_tts.diffusion.rules import Threshold
from dllm_tts.diffusion.settings import Settings
from dllm_tts.errors import ModelError, TextError
from dllm_tts.family import Pace, Segment
from dllm_tts.models.backbone import BackboneConfig
from dllm_tts.models.frontend import Line, lines
from dllm_tts.models.mini import CODES, EOS, MASK, Layout, MiniModel, chain, shorten_prompt
from dllm_tts.models.speller import Speller
from dllm_tts.models.tokens import MARK_IDS
from dllm_tts.runtime.cache import Caches
from dllm_tts.runtime.cached import CachedBlocks
from dllm_tts.runtime.exported import ExportedBlocks, pass_graph
from dllm_tts.text.lexicon import Lexicon
from dllm_tts.text.normalise import normalise
from dllm_tts.text.phones import LEVELS, PARTS, PHONES
from dllm_tts.voices import Voice

FORMAT, VERSION = "dllm-tts-checkpoint", 1
_LONGEST_TRANSCRIPT = 2000  # characters; no window of speech holds more
_ROW_STEP, _GATHER_FRAMES = 32, 128
_STRIDE = 4  # steps are so brief that handing over to another caller's thread after each would cost a tenth more

Network = TypeVar("Network", bound=nn.Module)


class Prompt(NamedTuple):
    encoding: Encoding
    transcript: list[int]
    codes: np.ndarray
    past: Tensor


class Mini:
    sample_rate, frame_rate = MiniCodec.sample_rate, MiniCodec.frame_rate
    vocabulary = CODES

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype) -> None:
        try:
            config = json.loads((folder / "config.json").read_bytes())
            if config["format"] != FORMAT:
                raise ValueError("config.json is not a dllm-tts checkpoint's")
            if config["version"] > VERSION:
                raise ModelError(f"{folder} is a version {config['version']} checkpoint; upgrade dllm-tts to load it.")
            model = _fill(MiniModel(BackboneConfig(**config["backbone"])), folder / "model.safetensors")
            codec = _fill(CodecNetwork(), folder / "codec.safetensors")
            self.lexicon = Lexicon(folder / "lexicon.txt.xz", _fill(Speller(), folder / "speller.safetensors").guess)
            self.defaults = Settings(**config["defaults"])
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError, LZMAError) as error:
            cause = " ".join(str(error).split())[:200]
            raise ModelError(f"{folder} is not a whole dllm-tts checkpoint ({cause}).") from error
        self.model, self.codec = model.to(device, dtype), MiniCodec(codec.to(device))
        self.graph = pass_graph(model)
        if not self.graph:
            pack(model.backbone, _ROW_STEP)
        self.caches = Caches(self.model.backbone)
        # Its operations are too brief for a team of threads, which waits at each for whichever was displaced.
        # Two passes at once use two cores better, and more would only queue for the interpreter's lock.
        self.pace = Pace(lanes=2, one_thread=True) if device.type == "cpu" else Pace()
        if self.graph:  # its passes are not shared, so early work pays only on another core
            helped = torch.get_num_threads() > 1
            self.pace = replace(self.pace, look_ahead=int(helped), helped=helped)

    def prompt(self, voice: Voice) -> Prompt:
        encoding = self.codec.encode(voice.samples, voice.sample_rate)
        tokens = []
        with suppress(TextError):  # a transcript that cannot be read is as good as none
            reading = normalise((voice.transcript or "")[:_LONGEST_TRANSCRIPT])
            tokens = [token for line in lines(reading.text, self.lexicon) for token in line.tokens]
        tokens, codes = shorten_prompt(tokens, encoding.codes)
        return Prompt(encoding, tokens, codes, self.denoiser(Layout(tokens, codes, [0]), 1).past.clone())

    def denoiser(self, layout: Layout, block_size: int, past: Tensor | None = None) -> CachedBlocks | ExportedBlocks:
        if self.graph:
            return ExportedBlocks(self.graph, layout, block_size, past)
        return denoiser(self.model, self.caches, layout, block_size, past)

    def segments(self, text: str, prompt: Prompt | None, settings: Settings, seed: int) -> Iterator[Segment]:
        assert prompt is not None
        reading = normalise(text)
        return (
            self._segment(line, prompt, settings, seed, index, "" if index else reading.dropped)
            for index, line in enumerate(lines(reading.text, self.lexicon))
        )

    def reading(self, text: str) -> str:
        return normalise(text).text

    def label(self, code: int) -> str:
        return self.codec.label(code)

    def decode(self, codes: np.ndarray, prompt: Prompt, speed: float) -> np.ndarray:
        decoding = self.codec.decoding(prompt.encoding, np.random.default_rng(0), speed)
        return decoding.decode(codes[:, 0], slice(0, len(codes)))

    def warm(self, prompt: Prompt) -> None:
        """Each text's first pass has its own length, so no shape is common."""

    def _segment(self, line: Line, prompt: Prompt, settings: Settings, seed: int, index: int, dropped: str) -> Segment:
        for_codes, for_sound = np.random.default_rng([seed, index]).spawn(2)
        layout = Layout(prompt.transcript, prompt.codes, line.tokens)
        blocks = self.denoiser(layout, settings.block_size, prompt.past)
        rule = Threshold(settings, for_codes, chain(line.tokens) if settings.follow_text else None)
        job = Job(blocks, rule, Plan(settings.block_size, layout.most_frames, MASK, EOS), index)
        job.stride = _STRIDE
        decoder = StreamingDecoder(self.codec.decoding(prompt.encoding, for_sound, settings.speed), _GATHER_FRAMES)
        return Segment(line.text, job, decoder.push, line.pause_s, dropped, self._sounds(line.tokens))

    def _sounds(self, tokens: list[int]) -> tuple[str, ...]:
        words: list[list[str]] = []
        for token in tokens:
            starts_word, phone = divmod(token, len(PHONES))
            if token not in MARK_IDS.values():
                words += [[]] * starts_word
                words[-1].append(self.label(phone * PARTS * LEVELS))
        return tuple(map(" ".join, words))


@torch.inference_mode()
def denoiser(
    model: MiniModel, caches: Caches, layout: Layout, block_size: int, past: Tensor | None = None
) -> CachedBlocks:
    prompt = model.embed(torch.from_numpy(layout.ids).to(model.rows.device))
    return CachedBlocks(model, caches, layout, prompt, block_size, past=past)


def _fill(network: Network, path: Path) -> Network:
    network.load_state_dict(load_file(path))
    return network.eval().requires_grad_(False)
