"""Deals a corpus into shards, each named for what goes into it, so that one on disk is known to be up to date."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

from dllm_tts.training.archives import read_archive
from dllm_tts.training.corpora import Archive, unreadable
from dllm_tts.training.sources import Source

SHARD_CLIPS = 128  # on average, from a folder; exactly, from a tar file


class Plan(NamedTuple):
    key: int
    sources: list[Source] | None  # None if the shard is written already
    last: bool = True  # of those from one tar file


Written = Callable[[int], dict[str, Any] | None]  # a shard's notes, if it is on disk and whole


def plan_shards(found: Iterable[Source | Archive], recipe: Any, written: Written) -> Iterator[Plan]:
    """`recipe` is whatever else decides a shard's content."""
    for group in _groups(found):
        if isinstance(group, Archive):
            yield from _from_archive(group, recipe, written)
        else:
            key = _group_key(group, recipe)
            yield Plan(key, None if written(key) else group)


def first_keys(found: Iterable[Source | Archive], recipe: Any) -> Iterator[int]:
    """Of every shard from loose files and of each tar file's first, without opening any clip."""
    for group in _groups(found):
        yield _archive_key(group, recipe, 0) if isinstance(group, Archive) else _group_key(group, recipe)


def _groups(found: Iterable[Source | Archive]) -> Iterator[list[Source] | Archive]:
    """Names decide where a group ends, so a clip that is added or removed changes its own group and no other."""
    group: list[Source] = []
    for item in found:
        if isinstance(item, Archive):
            yield item
            continue
        group.append(item)
        if len(group) == 4 * SHARD_CLIPS or not zlib.crc32(os.fsencode(item.name)) % SHARD_CLIPS:
            yield group
            group = []
    if group:
        yield group


def _from_archive(archive: Archive, recipe: Any, written: Written) -> Iterator[Plan]:
    """A tar file is opened only if one of its shards is missing."""
    sources, read = _listed(archive), 0
    for number in count():
        key = _archive_key(archive, recipe, number)
        if notes := written(key):
            plan = Plan(key, None, notes["last"])
        else:
            part = list(islice(sources, (number - read) * SHARD_CLIPS, (number - read + 1) * SHARD_CLIPS))
            plan, read = Plan(key, part, len(part) < SHARD_CLIPS), number + 1
        yield plan
        if plan.last:
            return


def _listed(archive: Archive) -> Iterator[Source]:
    try:
        yield from read_archive(*archive)
    except OSError as error:
        yield unreadable(archive.name, error)


def _group_key(group: list[Source], recipe: Any) -> int:
    return _key(recipe, [(s.name, s.text, s.speaker, s.problem, _stamp(s.audio)) for s in group])


def _archive_key(archive: Archive, recipe: Any, number: int) -> int:
    return _key(recipe, archive.name, archive.speaker, _stamp(archive.path), number, SHARD_CLIPS)


def _stamp(file: Path | bytes) -> tuple[int, int] | None:
    if isinstance(file, Path) and os.access(file, os.R_OK):
        return (status := file.stat()).st_size, status.st_mtime_ns
    return None


def _key(*parts: Any) -> int:
    return int(hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:15], 16)
