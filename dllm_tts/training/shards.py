"""Prepared data: shards of encoded clips, an index over them, and a reader whose memory does not grow with them."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from dllm_tts.codecs.pretrained import CodecInfo
from dllm_tts.errors import FormatError
from dllm_tts.storage import replacing
from dllm_tts.training.shuffling import shuffled

FORMAT, SHARD_FORMAT, VERSION = "dllm-tts-data", "dllm-tts-shard", 1
INDEX = "index.safetensors"
_FRAMES, _FIRST = 2, 3  # the index's columns are shard, row, frames, and the start and stop of the speaker's clips
_NEIGHBOURS = 16


@dataclass(frozen=True)
class Clip:
    name: str
    text: str  # as the corpus has it, on one line
    speaker: str  # empty when it is not known
    codes: np.ndarray  # [frames, codebooks]
    features: Mapping[str, np.ndarray] = field(default_factory=dict)  # each `[frames, ...]`; only `mini` has any
    notes: Mapping[str, Any] = field(default_factory=dict)  # anything that JSON holds


def shard_path(folder: Path, key: int) -> Path:
    """Spread over 256 folders, since a large corpus has tens of thousands of shards."""
    return folder / "shards" / f"{key % 256:02x}" / f"shard-{key:015x}.safetensors"


def write_shard(path: Path, clips: Sequence[Clip], notes: Mapping[str, Any]) -> None:
    """Clips lie end to end in each tensor, so the header stays small and one clip is read without the others."""
    records = [_record(clip) for clip in clips]
    sizes = [(len(clip.codes), len(record)) for clip, record in zip(clips, records, strict=True)]
    tensors: dict[str, np.ndarray] = {
        "offsets": np.cumsum([(0, 0), *sizes], 0, np.int64),
        "records": np.frombuffer(b"".join(records), np.uint8),
        "checks": np.array([*map(_check, clips)], np.uint32),
        "notes": _to_bytes(notes),
    }
    if clips:
        codes = np.concatenate([clip.codes for clip in clips])
        tensors["codes"] = codes.astype(np.uint16 if codes.max() < 2**16 else np.uint32)
        for name in clips[0].features:
            tensors[f"features/{name}"] = np.concatenate([clip.features[name] for clip in clips])
    _save(path, SHARD_FORMAT, tensors)


def read_shard(path: Path) -> tuple[list[Clip], dict[str, Any]]:
    with _opened(path, SHARD_FORMAT) as file:
        clips = [_clip(file, row) for row in range(len(file.get_tensor("checks")))]
        return clips, json.loads(file.get_tensor("notes").tobytes())


def write_index(folder: Path, codec: CodecInfo, keys: Sequence[int]) -> None:
    """Makes the shards with these `keys` the folder's data, in order of speaker and name."""
    entries = sorted(
        (clip.speaker, clip.name, key, row, len(clip.codes))
        for key in keys
        for row, clip in enumerate(read_shard(shard_path(folder, key))[0])
    )
    table = np.array([(key, row, frames, 0, 0) for _, _, key, row, frames in entries], np.int64)
    firsts = [n for n, (speaker, *_) in enumerate(entries) if not (n and speaker and speaker == entries[n - 1][0])]
    bounds = np.column_stack([firsts, [*firsts[1:], len(entries)]])
    table[:, _FIRST:] = bounds.repeat(bounds[:, 1] - bounds[:, 0], 0)
    about = {
        "codec": asdict(codec),
        "speakers": sum(bool(entries[first][0]) for first in firsts),
        "frames": int(table[:, _FRAMES].sum()),
        "identity": f"{sum(keys) % 2**60:015x}",
    }
    _save(folder / INDEX, FORMAT, {"clips": table, "notes": _to_bytes(about)})


class Data(Sequence[Clip]):
    """A folder from `dllm-tts prepare`. It keeps no file open, so threads and processes may share it.

    `held_out` clips, the same ones for every seed, are never drawn or offered as a prompt.
    """

    def __init__(self, folder: str | os.PathLike[str], held_out: int = 0) -> None:
        self.folder = Path(folder).expanduser()
        if not (self.folder / INDEX).is_file():
            raise FormatError(f"{folder} holds no finished data; run “dllm-tts prepare” to make or finish it.")
        with _opened(self.folder / INDEX, FORMAT) as file:
            self._about = file.get_tensor("notes").tobytes()
            about = json.loads(self._about)
            self.codec = CodecInfo(**about["codec"])
            self.speakers: int = about["speakers"]
            self.total_frames: int = about["frames"]
            self.identity: str = about["identity"]  # it changes whenever the clips or the codec do
            self._count: int = file.get_slice("clips").get_shape()[0]
        self.held_out: list[int] = shuffled(np.arange(min(held_out, self._count - 1)), self._count, [0]).tolist()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Clip:  # type: ignore[override]
        key, row = self._entry(number)[:2]
        with _opened(shard_path(self.folder, key), SHARD_FORMAT) as file:
            return _clip(file, row)

    def same_speaker(self, number: int) -> range:
        """The speaker's clips in order of name, or this one alone if it has no label."""
        return range(*self._entry(number)[_FIRST:])

    def other(self, number: int, rng: np.random.Generator) -> int | None:
        """Another clip of the speaker's, near in name and so most likely from the same sitting."""
        own = self.same_speaker(number)
        near = range(max(own.start, number - _NEIGHBOURS), min(own.stop, number + _NEIGHBOURS + 1))
        choices = sorted(set(near) - {number, *self.held_out})
        return int(rng.choice(choices)) if choices else None

    def draw(self, seed: int, start: int, count: int) -> list[int]:
        """Part of an endless order, in which each epoch has every training clip once."""
        total = self._count - len(self.held_out)
        epochs, places = np.divmod(np.arange(start, start + count), total)
        for epoch in np.unique(epochs).tolist():
            places[epochs == epoch] = shuffled(places[epochs == epoch], total, [1, seed, epoch])
        return shuffled(places + len(self.held_out), self._count, [0]).tolist()

    def _entry(self, number: int) -> list[int]:
        number = range(self._count)[number]
        with _opened(self.folder / INDEX, FORMAT) as file:
            if file.get_tensor("notes").tobytes() != self._about:
                raise FormatError(f"{self.folder} was prepared anew while it was being read.")
            return file.get_slice("clips")[number : number + 1][0].tolist()


def _clip(file: Any, row: int) -> Clip:
    frames, record = (slice(*span) for span in file.get_slice("offsets")[row : row + 2].T.tolist())
    name, text, speaker, notes = json.loads(file.get_slice("records")[record].tobytes())
    stored = (key for key in file.keys() if key.startswith("features/"))
    features = {key.removeprefix("features/"): file.get_slice(key)[frames] for key in stored}
    clip = Clip(name, text, speaker, file.get_slice("codes")[frames].astype(np.int64), features, notes)
    if _check(clip) != file.get_slice("checks")[row : row + 1].item():
        raise ValueError(f"the checksum of {name} is wrong")
    return clip


def _check(clip: Clip) -> int:
    arrays = [clip.codes.astype("<i8"), *(clip.features[name] for name in sorted(clip.features))]
    return zlib.crc32(b"".join([_record(clip), *(array.tobytes() for array in arrays)]))


def _record(clip: Clip) -> bytes:
    return json.dumps([clip.name, clip.text, clip.speaker, clip.notes]).encode()


def _to_bytes(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _save(path: Path, kind: str, tensors: Mapping[str, np.ndarray]) -> None:
    whole = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(save(whole, {"format": kind, "version": str(VERSION)}))


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[Any]:
    """Mapped only for the block, so that pages which were read do not pile up in the process."""
    try:
        with safe_open(path, "np") as file:
            stated = file.metadata() or {}
            if stated["format"] != kind:
                raise ValueError(stated["format"])
            if int(stated["version"]) > VERSION:
                raise FormatError(f"{path} is version {stated['version']} data; upgrade dllm-tts to read it.")
            yield file
    except (OSError, SafetensorError, ValueError, LookupError, TypeError) as error:
        raise FormatError(f"{path} is missing or damaged; run “dllm-tts prepare” again to mend it.") from error
