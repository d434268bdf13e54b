"""Keeps each finished line of a long job on disk, so that the job can be killed and run again without redoing it."""

import hashlib
import json
import logging
import os
import shutil
import time
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from copy import copy
from functools import partial
from importlib.metadata import distributions
from itertools import count, tee
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_cache_path
from pydantic import TypeAdapter

from dllm_tts.diffusion.events import Audio, Event, Finished
from dllm_tts.diffusion.trace import Recorded, plain
from dllm_tts.errors import OutputError, SettingError
from dllm_tts.storage import replacing
from dllm_tts.voices import Voice

if TYPE_CHECKING:
    from dllm_tts.engine import Request
    from dllm_tts.pipeline import TTS

FORMAT, VERSION = "dllm-tts-journal", 1
KEEP_DAYS = 14

Events = Generator[tuple[int, Event], None, None]
_STORED = TypeAdapter(list[Recorded | tuple[int, int, int, int]])  # the tuple is an `Audio`, with its samples' count
_FINGERPRINTS: WeakKeyDictionary[Voice, str] = WeakKeyDictionary()


def digest(*facts: object) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def fingerprint(voice: Voice | None) -> str:
    """Equal for voices that give the same speech."""
    if voice is not None and voice not in _FINGERPRINTS:
        sound = hashlib.sha256(voice.samples.astype("<f4").tobytes()).hexdigest()
        _FINGERPRINTS[voice] = digest(sound, int(voice.sample_rate), voice.transcript, voice.set_aside)
    return "" if voice is None else _FINGERPRINTS[voice]


def journals_folder() -> Path:
    home = os.environ.get("DLLM_TTS_HOME") or user_cache_path("dllm-tts", appauthor=False)
    return Path(home).expanduser().absolute() / "journals"


class OneByOne:
    """Hands out a stream of many requests' events, a request at a time."""

    def __init__(self, events: Events) -> None:
        self.events = events

    def take(self, keep: Callable[[list[Event]], None]) -> Iterator[Event]:
        """`keep` gets all the events before the last is yielded, since a caller who has that one may stop."""
        taken = []
        for _, event in self.events:
            taken.append(event)
            if last := isinstance(event, Finished) and not event.more:
                keep(taken)
            yield event
            if last:
                return

    def close(self) -> None:
        self.events.close()


class Journal:
    """A private folder with a file for each line. A file's name sums up its request, so none can be out of date."""

    def __init__(self, *job: object) -> None:
        self.folder = journals_folder() / digest(FORMAT, VERSION, *job)
        self.resumed = 0  # lines that were read from it
        self._used: set[str] = set()
        self._failed = False
        self._release = [package.version for package in distributions(name="dllm-tts")]  # another may read differently
        _expire(self.folder.parent)

    @classmethod
    @contextmanager
    def alone(cls, *job: object) -> Iterator["Journal"]:
        """One that no running job has, so that twins keep their own seeds. It is removed if the block succeeds."""
        with ExitStack() as held:
            for twin in count():
                journal = cls(*job, twin)
                with journal._writing(), suppress(Timeout):
                    held.enter_context(FileLock(journal.folder / "lock", timeout=0))
                    break
                if journal._failed:
                    break
            yield journal
        shutil.rmtree(journal.folder, ignore_errors=True)

    def count(self) -> int:
        return len(list(self.folder.glob("[!.]*.line"))) if os.path.isdir(self.folder) else 0

    def around(self, tts: "TTS") -> "TTS":
        """The same model, except that it looks here before it speaks a request, and keeps what it speaks."""
        resuming = copy(tts)
        resuming.stream_each = partial(self._stream_each, tts)  # type: ignore[method-assign]
        return resuming

    def remembered_seed(self, drawn: int) -> int:
        """The seed that the job's first run drew."""
        with suppress(OSError, ValueError):
            return int((self.folder / "seed").read_bytes())
        with self._writing(), replacing(self.folder / "seed") as scratch:
            scratch.write_bytes(b"%d" % drawn)
        return drawn

    def release(self) -> None:
        """Deletes the lines that this process has, now that they are safe elsewhere. A killed one's others stay."""
        with suppress(OSError):
            while self._used:
                (self.folder / self._used.pop()).unlink(missing_ok=True)
            if not self.count():
                shutil.rmtree(self.folder)

    def _stream_each(self, tts: "TTS", requests: Iterable["Request"]) -> Events:
        named = ((request, self._name(tts, request)) for request in requests)
        ahead, in_turn = tee((request, name, os.path.isfile(self.folder / name)) for request, name in named)
        with closing(OneByOne(tts.stream_each(request for request, _, kept in ahead if not kept))) as spoken:
            for index, (request, name, kept) in enumerate(in_turn):
                if not kept:
                    yield from ((index, event) for event in spoken.take(partial(self._keep, name)))
                elif events := _read(self.folder / name):
                    self.resumed += 1
                    self._used.add(name)
                    yield from ((index, event) for event in events)
                else:
                    with closing(OneByOne(tts.stream_each([request]))) as again:
                        yield from ((index, event) for event in again.take(partial(self._keep, name)))

    def _name(self, tts: "TTS", request: "Request") -> str:
        model = tts.name, tts.revision, self._release
        return f"{digest(model, request.text, fingerprint(request.voice), request.seed, vars(request.settings))}.line"

    def _keep(self, name: str, events: list[Event]) -> None:
        listed = [
            (e.segment, e.offset, len(e.samples), e.sample_rate) if isinstance(e, Audio) else plain(e) for e in events
        ]
        sound = b"".join(event.samples.astype("<f4").tobytes() for event in events if isinstance(event, Audio))
        self._used.add(name)
        with (
            self._writing(),
            replacing(self.folder / name, cache=True) as scratch,
            zipfile.ZipFile(scratch, "w") as entry,
        ):
            entry.writestr("events.json", json.dumps(listed))
            entry.writestr("samples.f32", sound)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A full or read-only cache folder must not stop the job itself."""
        with suppress(OSError):  # the block then fails too
            self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.folder.mkdir(0o700, exist_ok=True)
        try:
            yield
        except (OSError, OutputError) as error:
            if not self._failed:
                logging.getLogger(__name__).warning("This job cannot be resumed if it is stopped: %s", error)
            self._failed = True


def _read(path: Path) -> list[Event]:
    """Nothing, if the file is damaged."""
    try:
        with zipfile.ZipFile(path) as entry:
            listed = _STORED.validate_python(json.loads(entry.read("events.json")))
            sound = np.frombuffer(entry.read("samples.f32"), "<f4").astype(np.float32)
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, SettingError):
        return []
    return [Audio(e[0], e[1], sound[e[1] : e[1] + e[2]], e[3]) if isinstance(e, tuple) else e for e in listed]


def _expire(root: Path) -> None:
    with suppress(OSError):
        for folder in root.iterdir():
            if folder.stat().st_mtime < time.time() - KEEP_DAYS * 86_400:
                shutil.rmtree(folder, ignore_errors=True)
