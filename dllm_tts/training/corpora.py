"""Finds the clips of a corpus, whatever mixture of the known layouts it is."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dllm_tts.errors import FormatError, TextError
from dllm_tts.training.archives import ARCHIVES
from dllm_tts.training.listings import Listing
from dllm_tts.training.sources import AUDIO, MOST_SIDECAR_BYTES, Source, described, is_hidden, is_listing, split_name


class Archive(NamedTuple):
    path: Path
    name: str
    speaker: str


def find_clips(corpus: Path, speaker_folders: bool = False) -> Iterator[Source | Archive]:
    """In order of name. With `speaker_folders`, a clip's speaker is the top folder that it lies under."""
    if corpus.is_file() and corpus.name.lower().endswith(ARCHIVES):
        return iter([Archive(corpus, corpus.name, corpus.name * speaker_folders)])
    if corpus.is_file() and is_listing(corpus.name):
        corpus = corpus.parent
    if not corpus.is_dir():
        raise FormatError(f"{corpus} {'is neither a folder nor a tar file' if corpus.exists() else 'does not exist'}.")
    return _Walk(speaker_folders).folder(corpus, "", [])


class _Walk:
    def __init__(self, speaker_folders: bool) -> None:
        self.speaker_folders = speaker_folders
        self.visited: set[str] = set()  # links are followed, but to each folder once

    def folder(self, path: Path, prefix: str, outer: Sequence[Listing]) -> Iterator[Source | Archive]:
        if (real := os.path.realpath(path)) in self.visited:
            return
        self.visited.add(real)
        try:
            entries = [entry for entry in sorted(os.scandir(path), key=lambda e: e.name) if not is_hidden(entry.name)]
        except OSError as error:
            yield unreadable(prefix or ".", error)
            return
        files = [Path(entry) for entry in entries if not os.path.isdir(entry)]
        speaker = (prefix.split("/")[0] or ".") if self.speaker_folders else ""
        own = []
        for file in (file for file in files if is_listing(file.name)):
            try:
                own.append(Listing(file, prefix + file.name))
            except (OSError, TextError) as error:
                yield unreadable(prefix + file.name, error)
        listings = [*own, *outer]
        yield from _clips(files, prefix, listings, speaker)
        yield from (
            Archive(file, prefix + file.name, speaker) for file in files if file.name.lower().endswith(ARCHIVES)
        )
        for entry in filter(os.path.isdir, entries):
            yield from self.folder(Path(entry), f"{prefix}{entry.name}/", listings)
        for listing in own:
            yield from listing.untaken()


def unreadable(name: str, error: Exception) -> Source:
    return Source(name, problem=f"It cannot be read: {error.strerror}." if isinstance(error, OSError) else str(error))


def _clips(files: list[Path], prefix: str, listings: Sequence[Listing], speaker: str) -> Iterator[Source]:
    stems: dict[str, dict[str, Path]] = defaultdict(dict)
    for file in files:
        stem, suffix = split_name(unicodedata.normalize("NFC", file.name))
        if suffix:
            stems[stem][suffix] = file
    for kin in stems.values():
        if clips := [file for suffix, file in kin.items() if suffix in AUDIO]:
            clip, *twins = sorted(clips, key=lambda file: file.suffix.lower() not in (".wav", ".flac"))
            yield _source(clip, prefix + clip.name, kin, listings, speaker)
            yield from (Source(prefix + twin.name, problem=f"It repeats {prefix}{clip.name}.") for twin in twins)


def _source(clip: Path, name: str, kin: dict[str, Path], listings: Sequence[Listing], speaker: str) -> Source:
    try:
        if entry := next(filter(None, (listing.take(name) for listing in listings)), None):
            return Source(name, clip, entry.text, speaker or entry.speaker)
        sidecars = {suffix: read_at_most(kin[suffix], MOST_SIDECAR_BYTES) for suffix in kin.keys() - AUDIO}
    except OSError as error:
        return Source(name, problem=f"Its transcript cannot be read: {error.strerror}.")
    except TextError as error:
        return unreadable(name, error)
    return described(name, clip, sidecars, speaker)


def read_at_most(path: Path, most_bytes: int) -> bytes:
    """One byte more if the file is larger. A pipe or a device has no size, and so is never waited for."""
    if not (size := path.stat().st_size):
        return b""
    with path.open("rb") as file:
        return file.read(min(size, most_bytes + 1))
