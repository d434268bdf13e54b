"""Voices that are kept by name."""

import os
import re
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from dllm_tts.errors import OutputError, VoiceError
from dllm_tts.storage import replacing
from dllm_tts.text.names import name_key
from dllm_tts.voices import (
    SUFFIX,
    Voice,
    example_voice,
    examples,
    open_voice,
    pack,
    read_voice,
    saved_folder,
    saved_path,
    stored_name,
    unpack,
)

CONSENT = "Clone a voice only with the speaker's consent."
LONGEST_NAME = 100  # characters
MOST_SAVED, MOST_IN_MEMORY = 1000, 32
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)  # Windows keeps these names for itself
_TURN = threading.RLock()  # not the library's own, so that one can be copied


class Library:
    """Saved in `folder`, or with None in memory alone. Names are matched without regard to letter case."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder = None if folder is None else Path(folder).expanduser().absolute()
        self._held: dict[str, tuple[str, Voice]] = {}

    @staticmethod
    def default() -> "Library":
        """The user's own, in their data folder or under DLLM_TTS_HOME."""
        return Library(saved_folder())

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._held if self.folder is None else os.path.isfile(saved_path(self.folder, name))

    def names(self) -> list[str]:
        if self.folder is None:
            return sorted((name for name, _ in list(self._held.values())), key=name_key)
        named = ((stored_name(path), path) for path in self.folder.glob(f"*{SUFFIX}"))
        return sorted((name for name, path in named if path == saved_path(self.folder, name)), key=name_key)

    def get(self, name: str) -> Voice:
        """The same object for as long as the voice is unchanged, so that a model encodes it once."""
        try:
            if self.folder is None:
                return self._held[name_key(name)][1]
            status = (path := saved_path(self.folder, name)).stat()
        except (KeyError, OSError):
            raise _unknown(name) from None
        return _cached(path, status.st_ino, status.st_mtime_ns, status.st_size)

    def find(self, name: str) -> Voice:
        """An example or a saved voice. A name is never taken for a path, so this is safe for a server's callers."""
        if name_key(name) in examples():
            return example_voice(name_key(name))
        if name not in self:
            raise VoiceError(f"There is no voice called “{name[:LONGEST_NAME]}”; examples are {', '.join(examples())}.")
        return self.get(name)

    def add(self, name: str, voice: Voice, replace: bool = False) -> str:
        """Returns the name as it was saved."""
        name = self.check_name(name, replace)
        data = pack(voice, name)
        with self._changing():
            most = MOST_IN_MEMORY if self.folder is None else MOST_SAVED
            if self.check_name(name, replace) not in self and self._count() >= most:
                raise VoiceError(f"The library holds {most:,} voices, which is the most; delete one first.")
            self._write(name, data)
        return name

    def remove(self, name: str) -> None:
        if name not in self:
            raise _unknown(name)
        with self._changing():
            self._delete(name)

    def rename(self, name: str, new_name: str) -> str:
        """Returns the new name as it was saved."""
        if name not in self:
            raise _unknown(name)
        with self._changing():
            respelt = name_key(name) == name_key(new_name)
            new_name = self.check_name(new_name, replace=respelt)
            self._write(new_name, pack(self.get(name), new_name))
            if not respelt:
                self._delete(name)
        return new_name

    def export(self, name: str, path: str | os.PathLike[str]) -> None:
        """Writes a `.voice` file, which holds the name too."""
        if Path(path).suffix.lower() != SUFFIX:
            raise OutputError(f"Cannot write {path}: the name must end in {SUFFIX}.")
        voice = self.get(name)
        spelt = self._held[name_key(name)][0] if self.folder is None else stored_name(saved_path(self.folder, name))
        with replacing(path) as scratch:
            scratch.write_bytes(pack(voice, spelt))

    def import_file(self, path: str | os.PathLike[str], name: str | None = None) -> str:
        """Adds a `.voice` file or a recording under `name`, the name inside it or the file's, and returns that."""
        file = Path(os.path.expanduser(path))
        if not os.path.isfile(file):
            raise VoiceError(f"There is no file called “{path}”.")
        return self.add(name or stored_name(file) or file.stem, open_voice(file))

    def check_name(self, name: str, replace: bool = False) -> str:
        """The name as it would be saved. It refuses one that cannot be, so that callers can ask before long work."""
        name = unicodedata.normalize("NFC", " ".join(name.split()))
        if not name_key(name) or len(name) > LONGEST_NAME:
            raise VoiceError(f"A voice needs a name of 1 to {LONGEST_NAME} characters.")
        if any(unicodedata.category(x) in ("Cc", "Cs") or x in "\u202d\u202e" for x in name):
            raise VoiceError("A voice's name cannot hold control characters.")
        if name_key(name) in examples():
            raise VoiceError(f"“{name}” is an example voice; choose another name.")
        if name in self and not replace:
            raise VoiceError(f"There is already a voice called “{name}”; choose another name, or delete it first.")
        return name

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """One change at a time, among threads and processes."""
        with _TURN:
            if self.folder is None:
                yield
                return
            try:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                with FileLock(self.folder / ".lock"):
                    yield
            except OSError as error:
                raise OutputError(f"Cannot change the voices in {self.folder}: {error.strerror}.") from error

    def _count(self) -> int:
        return len(self._held) if self.folder is None else len(list(self.folder.glob(f"[!.]*{SUFFIX}")))

    def _write(self, name: str, data: bytes) -> None:
        if self.folder is None:
            self._held[name_key(name)] = name, unpack(data)
            return
        with replacing(path := saved_path(self.folder, name)) as scratch:
            scratch.write_bytes(data)
        path.chmod(0o600)

    def _delete(self, name: str) -> None:
        if self.folder is None:
            self._held.pop(name_key(name), None)
        else:
            saved_path(self.folder, name).unlink(missing_ok=True)


def safe_file_name(name: str) -> str:
    """A file's name without a suffix, which is as like `name` as every system and download header allows."""
    kept = (x if x in " -_.,()" or unicodedata.category(x)[0] in "LMN" else "_" for x in " ".join(name.split()))
    stem = "".join(kept).encode()[:120].decode(errors="ignore").strip(" .-_") or "voice"
    return f"_{stem}" if _DEVICES.match(stem) else stem


@lru_cache(32)
def _cached(path: Path, *signature: int) -> Voice:
    return read_voice(path, stored_name(path))


def _unknown(name: str) -> VoiceError:
    if name_key(name) in examples():
        return VoiceError(f"“{name}” is an example, not a saved voice.")
    return VoiceError(f"There is no saved voice called “{name[:LONGEST_NAME]}”.")
