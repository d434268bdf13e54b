"""Reads a WebDataset shard, such as Emilia's: a tar file in which a clip and its `.json` or `.txt` share a name."""

import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from dllm_tts.errors import FormatError
from dllm_tts.training.sources import AUDIO, MOST_CLIP_BYTES, Source, described, is_hidden, is_listing, split_name

ARCHIVES = (".tar", ".tar.gz", ".tgz")
_MOST_WAITING_BYTES = 2**29  # of files whose partners have not come yet, in a tar that is not in order

Files = dict[str, bytes]  # those with one stem, by extension


def read_archive(path: Path, name: str, speaker: str) -> Iterator[Source]:
    """In one pass, and with nothing unpacked to disk. The clips before any damage are kept."""
    waiting: dict[str, Files] = {}
    held, last, problem = 0, "", ""
    try:
        for stem, suffix, content in _members(path):
            while waiting and (leaving := _leaving(waiting, last, stem, held)) is not None:
                held -= sum(map(len, waiting[leaving].values()))
                yield from _source(f"{name}/{leaving}", waiting.pop(leaving), speaker)
            waiting.setdefault(stem, {})[suffix] = content
            held, last = held + len(content), stem
    except FormatError as error:
        problem = str(error)
    except (tarfile.TarError, EOFError, zlib.error):
        problem = "It is cut short, damaged or not a tar file; any clips before the damage were kept."
    for stem, files in waiting.items():
        yield from _source(f"{name}/{stem}", files, speaker)
    if problem:
        yield Source(name, problem=problem)


def _leaving(waiting: dict[str, Files], last: str, stem: str, held_bytes: int) -> str | None:
    """The stem whose files are all in, or else the oldest if too much is held."""
    if last != stem and (suffixes := waiting.get(last, {}).keys()) & AUDIO and suffixes - AUDIO:
        return last
    return next(iter(waiting)) if held_bytes > _MOST_WAITING_BYTES else None


def _source(stem: str, files: Files, speaker: str) -> Iterator[Source]:
    if suffix := min(files.keys() & AUDIO, default=""):
        yield described(stem + suffix, files[suffix], {key: files[key] for key in files.keys() - AUDIO}, speaker)


def _members(path: Path) -> Iterator[tuple[str, str, bytes]]:
    with tarfile.open(path, "r|*", bufsize=2**16) as tar:
        for member in tar:
            name = PurePosixPath(member.name)
            if not member.isfile() or any(map(is_hidden, name.parts)):
                continue
            if is_listing(name.name):
                raise FormatError("It is a packed corpus, not a WebDataset shard; unpack it.")
            stem, suffix = split_name(str(name))
            if suffix and (file := tar.extractfile(member)):
                yield stem, suffix, file.read(MOST_CLIP_BYTES + 1)
        # `tarfile` takes a broken header for the end. A true end is two blocks of zeros, of which it has read one.
        if tar.fileobj is None or tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError
