"""Encodes a corpus into a folder of shards. Running it again does only what is missing or has changed."""

import json
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from dllm_tts.codecs.pretrained import CodecInfo
from dllm_tts.errors import FormatError, ModelError, OutputError
from dllm_tts.storage import replacing
from dllm_tts.training.corpora import find_clips
from dllm_tts.training.encoding import Encoder, Encoding, LeftOut, Outcome, Submit, encoders, worker_devices
from dllm_tts.training.planning import Plan, first_keys, plan_shards
from dllm_tts.training.shards import FORMAT, VERSION, Clip, read_shard, shard_path, write_index, write_shard
from dllm_tts.training.sources import Source, is_hidden

ORIGIN, REPORT = "origin.json", "left-out.tsv"
_QUEUED_A_WORKER = 64  # clips; enough that none waits while a shard is written


@dataclass
class Summary:
    keys: list[int] = field(default_factory=list)
    clips: int = 0
    encoded: int = 0  # by this run
    left_out: list[LeftOut] = field(default_factory=list)


def prepare(
    corpus: Path,
    folder: Path,
    encoding: Encoding,
    *,
    speaker_folders: bool = False,
    device: torch.device | str = "cpu",
    workers: int | None = None,
    progress: Callable[[int], None] = lambda clips: None,
) -> Summary:
    """Makes `folder` hold the corpus as it is now. `progress` is told of clips as they are dealt with."""
    corpus, folder = corpus.expanduser(), folder.expanduser()
    walk = find_clips(corpus, speaker_folders)
    if (first := next(walk, None)) is None:
        raise FormatError(f"{corpus} holds no audio files and no tar files.")
    with _claimed(folder):
        origin, devices = _read_origin(folder), worker_devices(encoding.codec, torch.device(device), workers)
        encoder = Encoder(encoding, devices[0] if len(devices) == 1 else torch.device("cpu"))
        info = encoder.info
        recipe = VERSION, info.name, info.codebooks, info.fingerprint, float(encoding.longest_s)
        found, preview = tee(chain([first], walk))
        if origin is not None and any(map(_has_clips, _shards(folder))):
            _check_origin(folder, origin, corpus, info, first_keys(preview, recipe))
        del preview  # or all that the walk finds would be kept for it
        _write_origin(folder, corpus, info)
        shelf = _Shelf(folder, progress)
        with encoders(encoder, encoding, devices) as submit:
            plans = plan_shards(found, recipe, shelf.find)
            shelf.fill(plans, submit, (len(devices) > 1) * len(devices) * _QUEUED_A_WORKER)
        _finish(folder, corpus, info, shelf.summary)
        return shelf.summary


class _Shelf:
    """The shards of one run, as they are found or written."""

    def __init__(self, folder: Path, progress: Callable[[int], None]) -> None:
        self.folder, self.progress, self.summary = folder, progress, Summary()

    def find(self, key: int) -> dict[str, Any] | None:
        with suppress(FormatError):  # a damaged one is made again
            clips, notes = read_shard(shard_path(self.folder, key))
            self._count(key, clips, notes)
            self.progress(len(clips) + len(notes["left_out"]))
            return notes
        return None

    def fill(self, plans: Iterable[Plan], submit: Submit, ahead_clips: int) -> None:
        """Keeps about `ahead_clips` queued beyond the shard that is written next."""
        queue: deque[tuple[Plan, list[Future[Outcome]]]] = deque()
        try:
            for plan in plans:
                if plan.sources is not None:
                    queue.append((plan, [self._submit(submit, source) for source in plan.sources]))
                while queue and sum(len(futures) for _, futures in islice(queue, 1, None)) >= ahead_clips:
                    self._write(*queue.popleft())
            while queue:
                self._write(*queue.popleft())
        except BrokenExecutor as error:
            raise ModelError(
                "A worker was ended, most likely for lack of memory; go on with fewer --workers."
            ) from error

    def _submit(self, submit: Submit, source: Source) -> Future[Outcome]:
        (future := submit(source)).add_done_callback(lambda _: self.progress(1))
        return future

    def _write(self, plan: Plan, futures: list[Future[Outcome]]) -> None:
        outcomes = [future.result() for future in futures]
        clips = [outcome for outcome in outcomes if isinstance(outcome, Clip)]
        notes = {"left_out": [outcome for outcome in outcomes if isinstance(outcome, LeftOut)], "last": plan.last}
        write_shard(shard_path(self.folder, plan.key), clips, notes)
        self._count(plan.key, clips, notes)
        self.summary.encoded += len(clips)

    def _count(self, key: int, clips: list[Clip], notes: dict[str, Any]) -> None:
        self.summary.keys.append(key)
        self.summary.clips += len(clips)
        self.summary.left_out += map(LeftOut._make, notes["left_out"])


def _finish(folder: Path, corpus: Path, codec: CodecInfo, summary: Summary) -> None:
    """The old index and its shards serve until the new index is in place."""
    summary.left_out.sort()
    with replacing(folder / REPORT) as scratch:
        lines = ("\t".join(re.sub(r"\s", " ", cell) for cell in row) + "\n" for row in summary.left_out)
        scratch.write_text("".join(lines), "utf-8", "backslashreplace")
    if not summary.clips:
        example = "".join(f" {name}: {cause}" for name, cause in summary.left_out[:1])
        raise FormatError(f"No clip in {corpus} can be used ({folder / REPORT} gives each cause).{example}")
    write_index(folder, codec, summary.keys)
    for stale in set(_shards(folder)) - {shard_path(folder, key) for key in summary.keys}:
        stale.unlink()


def _shards(folder: Path) -> Iterator[Path]:
    """Only files whose names and places are exactly ours."""
    for path in folder.glob("shards/*/shard-*.safetensors"):
        if re.fullmatch(r"shard-[0-9a-f]{15}", path.stem) and path == shard_path(folder, int(path.stem[6:], 16)):
            yield path


def _has_clips(shard: Path) -> bool:
    with suppress(FormatError):
        return bool(read_shard(shard)[0])
    return False


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / ORIGIN).exists() and not all(map(is_hidden, os.listdir(folder))):
            raise OutputError(f"{folder} holds other files; name a new or empty folder for the data.")
        with FileLock(folder / ".lock", timeout=0):
            yield
    except Timeout as error:
        raise OutputError(f"{folder} is being prepared by another process.") from error
    except FileExistsError as error:
        raise OutputError(f"Cannot write the data to {folder}: it is a file, not a folder.") from error
    except OSError as error:
        raise OutputError(f"Cannot write the data to {folder}: {error.strerror or error}.") from error


def _read_origin(folder: Path) -> tuple[str, CodecInfo] | None:
    """The corpus and the codec that the folder was last prepared with."""
    if not (folder / ORIGIN).exists():
        return None
    try:
        origin = json.loads((folder / ORIGIN).read_bytes())
        if origin["format"] != FORMAT:
            raise ValueError(origin["format"])
        if origin["version"] > VERSION:
            raise FormatError(f"{folder} is version {origin['version']} data; upgrade dllm-tts to change it.")
        return origin["corpus"], CodecInfo(**origin["codec"])
    except (ValueError, KeyError, TypeError) as error:
        raise FormatError(f"{folder / ORIGIN} is damaged or is not ours; name another folder for the data.") from error


def _check_origin(
    folder: Path, origin: tuple[str, CodecInfo], corpus: Path, codec: CodecInfo, keys: Iterable[int]
) -> None:
    """Refuses to replace other data. A corpus that has moved is known by a shard that it would make again."""
    old_corpus, old = origin
    if not old.matches(codec):
        made = f"{old.name} (from “{old.source}”, {old.codebooks} codebook{'s' * (old.codebooks > 1)})"
        raise OutputError(f"{folder} was prepared with another codec, {made}; name another folder for the data.")
    if old_corpus != _place(corpus) and not any(shard_path(folder, key).exists() for key in keys):
        raise OutputError(f"{folder} was prepared from another corpus, {old_corpus}; name another folder for the data.")


def _write_origin(folder: Path, corpus: Path, codec: CodecInfo) -> None:
    origin = {"format": FORMAT, "version": VERSION, "corpus": _place(corpus), "codec": asdict(codec)}
    with replacing(folder / ORIGIN) as scratch:
        scratch.write_text(json.dumps(origin, indent=1), encoding="utf-8")


def _place(corpus: Path) -> str:
    return os.path.realpath(corpus)
