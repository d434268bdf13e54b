"""A script with its voices and takes: the unit that is corrected, saved and exported."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from dllm_tts.diffusion.events import Event
from dllm_tts.errors import ProjectError, SettingError, TextError
from dllm_tts.pipeline import TTS, VoiceSource, choose_seed
from dllm_tts.projects import archive, exporting
from dllm_tts.projects.cast import Cast
from dllm_tts.projects.journal import Journal, fingerprint
from dllm_tts.projects.lines import Line, Take, carry_over
from dllm_tts.projects.recording import Recording
from dllm_tts.text import script
from dllm_tts.text.names import speaker_key
from dllm_tts.text.normalise import MOST_CHARACTERS
from dllm_tts.text.pauses import MOST_PAUSE_S, MOST_PAUSES_S
from dllm_tts.text.pronunciations import respeller
from dllm_tts.text.tags import only_tags
from dllm_tts.voices import Voice, open_voice

LineEvents = Generator[tuple[int, Event], None, None]
_AS_IT_IS: Any = object()


class Project:
    """Once it has a path, finished lines are kept in the user's cache folder until it is saved, so that a killed job
    resumes. A server passes `resumable=False`, to keep visitors' speech out of that folder.
    """

    def __init__(self, text: str = "", seed: int | None = None, *, resumable: bool = True) -> None:
        self.seed, self.resumable = choose_seed(seed), resumable
        self.model = ""  # the name of the one that spoke last
        self.settings: dict[str, Any] = {}
        self.pronunciations: dict[str, str] = {}
        self.lines: list[Line] = []
        self.path: Path | None = None
        self.journal: Journal | None = None
        self.casting = Cast()
        self.typed: str | None = None  # the script as it was given, until a line is edited
        self._respeller: tuple[dict[str, str], Callable[[str], str]] = {}, str
        self.script = text

    @property
    def speakers(self) -> list[str]:
        """In order of appearance. The narrator is ""."""
        return list(dict.fromkeys(line.speaker for line in self.lines if line.text))

    @property
    def voices(self) -> dict[str, Voice]:
        return self.casting.voices

    @property
    def labels(self) -> dict[str, str]:
        return self.casting.labels

    @property
    def script(self) -> str:
        """Setting it keeps the takes of every line that is still there, and of each line that was edited."""
        return script.write(line.written for line in self.lines) if self.typed is None else self.typed

    @script.setter
    def script(self, text: str) -> None:
        if text != self.script:
            self._cut(text)

    def cast(self, speaker: str, voice: VoiceSource, label: str = "") -> None:
        """`voice` is a `Voice`, a file or a name. Naming a speaker also finds one who was taken for a heading."""
        name = self.casting.spelt(speaker)
        if not isinstance(voice, Voice):
            source, voice = voice, open_voice(voice)
            label = label or Path(source).name
        self.casting.check_room([*self.speakers, name])
        if name and name not in self.voices:
            named = script.cut(self.script, self._names(self.script, name))
            if self.lines and all(line.speaker != name for line in named):
                known = ", ".join(name or "narrator" for name in self.speakers)
                raise ProjectError(f"No line is spoken by “{name}”; the speakers are {known}.")
            self._cut(self.script, name)
        heard = {line.speaker for line in self.lines if line.takes}
        self.casting.give(name, voice, label[: archive.LONGEST_NAME], heard)
        self.casting.fill(self.speakers)

    def edit(
        self, index: int, text: str | None = None, speaker: str | None = None, pause_s: float | None = _AS_IT_IS
    ) -> None:
        """Changes what is given; a `pause_s` of None restores the usual pause. A pause tag in `text` starts a line."""
        written = (line := self.line(index)).written
        if speaker is not None:
            written = replace(written, speaker=self.casting.spelt(speaker))
            script.cut("", [written.speaker])  # which refuses a name that a script cannot hold
        if pause_s is not _AS_IT_IS and pause_s != line.pause_s:
            written = replace(written, pause_s=_checked_pause(pause_s))
        first, *more = [written] if text in (None, line.text) else _retyped(written, text)
        others = [other for other in self.lines if other is not line]
        _check_size([*others, first, *more])
        self.casting.check_room([first.speaker, *(other.speaker for other in others)])
        self.lines[index : index + 1] = [line.becomes(first), *(Line("", "").becomes(part) for part in more)]
        self.typed = None
        self._settle([line])

    def choose(self, index: int, take: int) -> None:
        """Makes one of a line's takes the one that is played and exported. The line gets that take's text back."""
        line, text = self.line(index), self.take(index, take).text
        if text != line.text:
            line.text, self.typed = text, None
        line.chosen = int(take)

    def line(self, index: int) -> Line:
        if not (isinstance(index, Integral) and 0 <= index < len(self.lines)):
            raise ProjectError(f"There is no such line: the project has {len(self.lines):,}.")
        return self.lines[index]

    def take(self, index: int, take: int | None = None) -> Take:
        """One of a line's takes; by default, the chosen one."""
        line = self.line(index)
        number = line.chosen if take is None else take
        if number is None or not (isinstance(number, Integral) and 0 <= number < len(line.takes)):
            raise ProjectError(f"There is no such take: line {index + 1} has {len(line.takes) or 'none'}.")
        return line.takes[number]

    def is_current(self, index: int) -> bool:
        """Whether its chosen take fits its text, pronunciation, voice, settings and model, or it has no words."""
        line = self.line(index)
        return self.fits(line, line.take) or not any(map(str.isalnum, self.respell(line.text)))

    def fits(self, line: Line, take: Take | None) -> bool:
        return take is not None and self.says(line, take) and take.made_with(self.model, self.asked(line.speaker))

    def says(self, line: Line, take: Take) -> bool:
        """Whether a take has the line's present words and voice."""
        words = take.text == line.text and take.respelt == self.respell(line.text)
        return words and take.voice == fingerprint(self.voice_of(line.speaker))

    def respell(self, text: str) -> str:
        """What the model is given. `mini` has no sound for a line such as “[laughter]”."""
        if self._respeller[0] != self.pronunciations:
            respell = respeller(self.pronunciations)
            self._respeller = dict(self.pronunciations or {}), respell
        return "" if only_tags(text := self._respeller[1](text)) and self.model == "mini" else text

    def asked(self, speaker: str) -> dict[str, Any]:
        """The settings for a speaker's lines. A design is the narrator's alone."""
        given = {name: value for name, value in self.settings.items() if value is not None}
        return {name: value for name, value in given.items() if not (speaker and name == "design")}

    def voice_of(self, speaker: str) -> Voice | None:
        """None for a narrator whose voice is designed."""
        designed = speaker in self.casting.stand_ins and str(self.asked(speaker).get("design", "")).strip()
        return None if designed else self.voices.get(speaker)

    def check(self, tts: TTS) -> None:
        """Raises the first mistake in any line that is still to be spoken, and speaks nothing."""
        Recording(self, tts).check()

    def stream(self, tts: TTS) -> LineEvents:
        """Each line's index and events, in order and with the pauses. A current line is not spoken, only played."""
        return Recording(self, tts).whole()

    def speak(self, tts: TTS) -> None:
        """Gives a take to each line that is not current."""
        self.check(tts)
        deque(self.stream(tts), 0)

    def redo(self, tts: TTS, index: int) -> LineEvents:
        """Streams one line with a new seed. When the events have all been taken, the new take is the chosen one."""
        self.line(index)
        return Recording(self, tts).again(index)

    def export(self, path: str | os.PathLike[str], loudness: float | None = -16.0) -> None:
        """Writes the chosen takes as WAV, FLAC, MP3 or Opus. With None for `loudness`, no sample is changed."""
        exporting.export_audio(self, path, loudness)

    def export_subtitles(self, path: str | os.PathLike[str]) -> None:
        """Writes SRT or WebVTT, in time with `export`."""
        exporting.export_subtitles(self, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        archive.write(self, path)
        if self.journal is not None:
            self.journal.release()
        self._lives_at(path)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, resumable: bool = True, most_bytes: int = archive.LARGEST_BYTES
    ) -> "Project":
        """Trusts nothing in the file, and opens nothing that it names."""
        project = cls(resumable=resumable)
        archive.read(project, path, most_bytes)
        project._lives_at(path)
        return project

    def _lives_at(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.journal = Journal("project", str(self.path)) if self.resumable else None

    def _names(self, text: str, *more: str) -> list[str]:
        known = [*self.voices, *more]
        keys = set(map(speaker_key, known))
        return [name for name in known if name] + [n for n in script.speakers(text) if speaker_key(n) not in keys]

    def _cut(self, text: str, *more: str) -> None:
        written = list(script.cut(text, self._names(text, *more)))
        _check_size(written)
        self.casting.check_room(line.speaker for line in written)
        self.lines, self.typed = carry_over(self.lines, written), text
        self._settle(self.lines)

    def _settle(self, lines: Iterable[Line]) -> None:
        """After an edit: everyone has a voice, and a line that is changed back has its take back."""
        self.casting.fill(self.speakers)
        for line in lines:
            if line.take is not None and not self.says(line, line.take):
                line.chosen = self.fitting(line, line.chosen)

    def fitting(self, line: Line, otherwise: int | None = None) -> int | None:
        """The chosen take if it fits, or else the latest that does."""
        choices = [] if line.chosen is None else [line.chosen]
        return next(
            (n for n in [*choices, *reversed(range(len(line.takes)))] if self.fits(line, line.takes[n])), otherwise
        )


def _checked_pause(pause_s: Any) -> float | None:
    if pause_s is not None and not (isinstance(pause_s, Real) and 0 <= float(pause_s) <= MOST_PAUSE_S):
        raise SettingError(f"A pause must be from 0 to {MOST_PAUSE_S} s, not {pause_s!r}.")
    return pause_s if pause_s is None else round(float(pause_s), 3)


def _retyped(line: script.ScriptLine, text: Any) -> list[script.ScriptLine]:
    parts = list(script.cut(text, (), archive.LONGEST_LINE))
    if all(part.wordless for part in parts):
        raise TextError("A line needs words; to remove one, take it out of the script.")
    first, *more = (script.ScriptLine(line.speaker, " ".join(part.text.split()), part.pause_s) for part in parts)
    return [replace(line, text=first.text, pause_s=line.pause_s if first.pause_s is None else first.pause_s), *more]


def _check_size(lines: Iterable[Line | script.ScriptLine]) -> None:
    sizes = [(len(line.text), line.pause_s or 0) for line in lines]
    if sum(size for size, _ in sizes) > MOST_CHARACTERS:
        raise TextError(f"The lines would have more than {MOST_CHARACTERS:,} characters, the most for one project.")
    if sum(pause_s for _, pause_s in sizes) > archive.MOST_SILENCE_S:
        raise TextError(f"The pauses would add up to more than {MOST_PAUSES_S:,} s, the most for one project.")
