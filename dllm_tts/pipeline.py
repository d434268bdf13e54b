"""Text and voices in, events and speech out."""

import os
import re
import secrets
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice, tee
from typing import TYPE_CHECKING, Any

from dllm_tts.diffusion.events import Event
from dllm_tts.diffusion.settings import Settings, check
from dllm_tts.engine import Engine, Request
from dllm_tts.errors import SettingError, TextError
from dllm_tts.narration import Part, arrange, designed_voice, join, line_seed, speak_each, timed
from dllm_tts.speech import Speech
from dllm_tts.text.normalise import MOST_CHARACTERS
from dllm_tts.text.pronunciations import respeller
from dllm_tts.text.script import cut
from dllm_tts.text.tags import only_tags, refuse_phones
from dllm_tts.voices import Voice, examples, open_voice

if TYPE_CHECKING:
    from dllm_tts.editing.result import Edit

VoiceSource = Voice | str | os.PathLike[str]
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")  # not `+`, which is searched for five times more slowly


class TTS(Engine):
    """A loaded model."""

    revision = ""  # tells apart weights that have had one name

    def voice(self, source: str | os.PathLike[str], transcript: str | None = None) -> Voice:
        """Prepares a voice from a recording or an example's name. The transcript is optional."""
        voice = self.transcribed(open_voice(source, transcript))
        self._prompt(voice)
        return voice

    def speak(
        self,
        text: str,
        voice: VoiceSource | None = None,
        *,
        seed: int | None = None,
        speakers: Mapping[str, VoiceSource] | None = None,
        pronunciations: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> Speech:
        """The whole speech at once. `settings` are those in `spec.controls`; None leaves the model's default.

        `speakers` gives a voice to each name in the script, and `voice` reads the rest.
        """
        events = self.stream(text, voice, seed=seed, speakers=speakers, pronunciations=pronunciations, **settings)
        return Speech.collect(events)

    def stream(
        self,
        text: str,
        voice: VoiceSource | None = None,
        *,
        seed: int | None = None,
        speakers: Mapping[str, VoiceSource] | None = None,
        pronunciations: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> Generator[Event, None, None]:
        """Events as they happen. Mistakes are raised by this call; work is done only as events are taken."""
        start = time.perf_counter()
        chosen, seed = self.spec.settings(self.name, **settings), choose_seed(seed)
        if not isinstance(speakers, Mapping | None):
            raise SettingError(f"The speakers must map names to voices, not be a {type(speakers).__name__}.")
        parts = self._parts(text, list(speakers or ()), pronunciations, chosen)
        first = next(parts)
        if chosen.duration and (first.before_s or first.after_s or next(parts, None)):
            raise SettingError("A duration cannot be set for a text with pauses or several speakers; set the speed.")
        if voice is None and not chosen.design.strip():
            voice = next(iter(examples()))
        voices = {name: self._ready(source) for name, source in (speakers or {}).items()}
        voices = voices if voice is None else {"": self._ready(voice)} | voices
        self.check(Request(first.text, voices.get(first.line.speaker), seed, chosen))
        return timed(self._narrate(chain([first], parts), voices, seed, chosen), time.perf_counter() - start)

    def edit(
        self,
        clip: str | os.PathLike[str],
        to: str,
        transcript: str | None = None,
        *,
        seed: int | None = None,
        pronunciations: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> "Edit":
        """The recording as if it said `to`, with only the words that differ changed. The file is left as it is."""
        from dllm_tts.editing.edit import edit
        from dllm_tts.editing.filling import edit_settings

        chosen = edit_settings(self, **settings)
        return edit(self, clip, to, transcript, respeller(pronunciations), choose_seed(seed), chosen)

    def reading(self, text: str, pronunciations: Mapping[str, str] | None = None) -> str:
        """The words that `speak` would say."""
        return " ".join(self.family.reading(part.text) for part in self._parts(text, (), pronunciations, self.defaults))

    def warm(self) -> None:
        """Does now what would otherwise slow the first requests."""
        voice = self.voice(next(iter(examples())))
        self.family.warm(self._prompt(voice))
        if self.watermark is not None:
            self.watermark.warm(self.sample_rate)
        self.speak("Ready.", voice, seed=0)

    def _ready(self, source: VoiceSource) -> Voice:
        voice = source if isinstance(source, Voice) else self.voice(source)
        self._prompt(voice)
        return voice

    def _parts(
        self, text: str, names: Collection[str], pronunciations: Mapping[str, str] | None, settings: Settings
    ) -> Iterator[Part]:
        # Only the model can share a duration out, so it gets the text whole.
        lines = cut(text, names, MOST_CHARACTERS if settings.duration else self.spec.line_characters)
        respell = respeller(pronunciations)
        if "language" not in self.spec.controls:
            self._check_letters(text, names, pronunciations or {}, respell)
            refuse_phones(text)
        return arrange(self, lines, settings.speed, lambda text: self._audible(respell(text)))

    def _audible(self, text: str) -> str:
        """Nothing, for a line such as “[laughter]” that this model has no sound for."""
        return "" if only_tags(text) and self.family.reading(f"a {text}").strip(" ,;:.?!") == "a" else text

    def _check_letters(
        self, text: str, names: Collection[str], pronunciations: Mapping[str, str], respell: Callable[[str], str]
    ) -> None:
        """Refuses letters that the model cannot read, without reading the whole text."""
        try:
            self._read_letters(" ".join([text, *pronunciations.values()]))
        except TextError:
            if not (names or pronunciations):
                raise
            # They may be only in a speaker's name, or in words that are respelled.
            self._read_letters(" ".join(respell(line.text) for line in cut(text, names, MOST_CHARACTERS)))

    def _read_letters(self, text: str) -> None:
        if not text.isascii():
            self.family.reading(" ".join(["a", *dict.fromkeys(_BEYOND_ASCII.findall(text))])[:MOST_CHARACTERS])

    def _narrate(
        self, parts: Iterator[Part], voices: dict[str, Voice], seed: int, settings: Settings
    ) -> Generator[Event, None, None]:
        named = settings
        if "" not in voices:  # the design is the narrator's alone
            parts, ahead = tee(parts)
            texts = list(islice((part.text for part in ahead if not part.line.speaker), 30))
            if len(texts) > 1:
                voices = voices | {"": designed_voice(self, texts, seed, settings)}
            named = replace(settings, design="")
        # The engine takes requests ahead of the events that it gives.
        waiting: deque[Part] = deque()

        def request(part: Part) -> Request:
            waiting.append(part)
            speaker = part.line.speaker
            return Request(part.text, voices.get(speaker), line_seed(seed, part.number), named if speaker else settings)

        with closing(speak_each(self, map(request, parts))) as events:
            yield from join(iter(waiting.popleft, None), events, seed, self.sample_rate)


def choose_seed(seed: Any) -> int:
    return secrets.randbelow(10**6) if seed is None else int(check("seed", seed))
