"""Text and a voice in, events and speech out."""

import os
import secrets
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from torch import Tensor

from dllm_tts.audio.writing import write_audio
from dllm_tts.codecs.mini.codec import Encoding, MiniCodec
from dllm_tts.codecs.streaming import StreamingDecoder
from dllm_tts.diffusion.events import Audio, Committed, Event, Finished, Started
from dllm_tts.diffusion.loop import Job
from dllm_tts.diffusion.settings import Settings, check
from dllm_tts.diffusion.trace import Trace
from dllm_tts.errors import TextError
from dllm_tts.models.frontend import Line, lines
from dllm_tts.models.mini import Layout, MiniModel, chain, shorten_prompt
from dllm_tts.runtime.cached import CachedBlocks, read_voice
from dllm_tts.text.lexicon import Lexicon
from dllm_tts.text.normalise import Reading, normalise
from dllm_tts.voices import Voice, examples, open_voice

VoiceSource = Voice | str | os.PathLike[str]
_LONGEST_TRANSCRIPT = 2000  # characters; no window of speech holds more


@dataclass(frozen=True, eq=False)
class Speech:
    audio: np.ndarray  # float32, mono
    sample_rate: int
    trace: Trace

    @classmethod
    def collect(cls, events: Iterable[Event]) -> "Speech":
        """Folds a stream into the speech that `speak` would have returned."""
        trace, pieces, sample_rate = Trace(), [np.zeros(0, np.float32)], 0
        for event in events:
            trace.add(event)
            if isinstance(event, Audio):
                pieces.append(event.samples)
                sample_rate = event.sample_rate
        return cls(np.concatenate(pieces), sample_rate, trace)

    @property
    def seed(self) -> int:
        return self.trace.seed

    @property
    def duration_s(self) -> float:
        return len(self.audio) / self.sample_rate

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes WAV, FLAC or MP3, as the name says."""
        write_audio(path, self.audio, self.sample_rate, f"Synthetic speech from DLLM-TTS Studio, seed {self.seed}")


class _Prompt(NamedTuple):
    encoding: Encoding
    transcript: list[int]
    codes: np.ndarray
    past: Tensor


class TTS:
    """A loaded model. It keeps no request's state, so threads may share it."""

    def __init__(self, name: str, model: MiniModel, codec: MiniCodec, lexicon: Lexicon, defaults: Settings) -> None:
        self.name, self.model, self.codec, self.lexicon, self.defaults = name, model, codec, lexicon, defaults
        self.sample_rate = codec.sample_rate
        self._prompts: WeakKeyDictionary[Voice, _Prompt] = WeakKeyDictionary()

    def voice(self, source: str | os.PathLike[str], transcript: str | None = None) -> Voice:
        """Prepares a voice from a recording or an example's name. The transcript is optional."""
        voice = open_voice(source, transcript)
        self._prompt(voice)
        return voice

    def speak(self, text: str, voice: VoiceSource | None = None, *, seed: int | None = None, **settings: Any) -> Speech:
        """The whole speech at once. `settings` are the fields of `Settings`; None leaves the model's default."""
        return Speech.collect(self.stream(text, voice, seed=seed, **settings))

    def stream(
        self, text: str, voice: VoiceSource | None = None, *, seed: int | None = None, **settings: Any
    ) -> Generator[Event, None, None]:
        """Events as they happen. Mistakes are raised by this call; work is done only as events are taken."""
        clock = _Clock()
        chosen = self.defaults.changed(**settings)
        seed = secrets.randbelow(10**6) if seed is None else int(check("seed", seed))
        reading = normalise(text)
        if not isinstance(voice, Voice):
            voice = self.voice(next(iter(examples())) if voice is None else voice)
        return clock.timing(self._events(reading, self._prompt(voice), seed, chosen, clock))

    def _prompt(self, voice: Voice) -> _Prompt:
        if voice not in self._prompts:
            encoding = self.codec.encode(voice.samples, voice.sample_rate)
            tokens = []
            with suppress(TextError):  # a transcript that cannot be read is as good as none
                reading = normalise((voice.transcript or "")[:_LONGEST_TRANSCRIPT])
                tokens = [token for line in lines(reading.text, self.lexicon) for token in line.tokens]
            tokens, codes = shorten_prompt(tokens, encoding.codes)
            self._prompts[voice] = _Prompt(encoding, tokens, codes, read_voice(self.model, tokens, codes))
        return self._prompts[voice]

    def _events(
        self, reading: Reading, prompt: _Prompt, seed: int, settings: Settings, clock: "_Clock"
    ) -> Iterator[Event]:
        offset, passes, first_audio_s, pause_s = 0, 0, 0.0, 0.0
        for segment, line in enumerate(lines(reading.text, self.lexicon)):
            dropped = "" if segment else reading.dropped
            yield Started(segment, line.text, seed, settings, self.name, self.codec.frame_rate, dropped)
            job, decoder = self._begin(line, prompt, np.random.default_rng([seed, segment]), settings, segment)
            silence = np.zeros(round(pause_s / settings.speed * self.sample_rate), np.float32)
            while job.reason is None:
                passes += 1
                for event in job.advance():
                    yield event
                    if isinstance(event, Committed) and len(samples := decoder.push(event.codes, bool(job.reason))):
                        samples, silence = np.r_[silence, samples], silence[:0]
                        first_audio_s = first_audio_s or clock.elapsed_s
                        yield Audio(segment, offset, samples, self.sample_rate)
                        offset += len(samples)
            yield Finished(segment, job.reason, passes, first_audio_s, clock.elapsed_s, offset / self.sample_rate)
            pause_s = line.pause_s

    def _begin(
        self, line: Line, prompt: _Prompt, rng: np.random.Generator, settings: Settings, segment: int
    ) -> tuple[Job, StreamingDecoder]:
        for_codes, for_sound = rng.spawn(2)
        layout = Layout(prompt.transcript, prompt.codes, line.tokens)
        denoiser = CachedBlocks(self.model, layout, settings.block_size, prompt.past)
        job = Job(denoiser, settings, for_codes, segment, chain(line.tokens) if settings.follow_text else None)
        decoding = self.codec.decoding(prompt.encoding, for_sound, settings.speed)
        return job, StreamingDecoder(decoding)


class _Clock:
    """Runs from a request's start, and stands still while the caller holds an event."""

    def __init__(self) -> None:
        self.zero = time.perf_counter()

    @property
    def elapsed_s(self) -> float:
        return time.perf_counter() - self.zero

    def timing(self, events: Iterator[Event]) -> Generator[Event, None, None]:
        def run(held_at_s: float) -> Generator[Event, None, None]:
            self.zero = time.perf_counter() - held_at_s
            for event in events:
                held_at_s = self.elapsed_s
                yield event
                self.zero = time.perf_counter() - held_at_s

        return run(self.elapsed_s)
