"""A run's folder: the checkpoint at its top, and under `training/` what is needed only to go on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dllm_tts.errors import FormatError, OutputError, SettingError
from dllm_tts.training.config import FREE
from dllm_tts.training.task import write_files

FORMAT, VERSION = "dllm-tts-run", 1
STATE, RECORD, _LOCK = Path("training/state.safetensors"), Path("training/run.json"), Path("training/run.lock")
_UNSAVED = Path("training/unsaved")  # there until the first save, so that a run killed before it may start again
_DRAFTS = ".tmp??????"  # what safetensors leaves when it is killed, which can be many gigabytes
_LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


def recorded(folder: Path) -> dict[str, Any] | None:
    """The preset, start, data and settings of the run that is saved in `folder`, if one is."""
    if not (folder / STATE).exists():
        return None
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] == FORMAT and record["version"] > VERSION:
            raise FormatError(f"{folder} is a version {record['version']} run; upgrade dllm-tts to go on with it.")
        return {key: record[key] for key in ("preset", "init", "data")} | {"config": dict(record["config"])}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise FormatError(f"{folder / RECORD} is missing or damaged.") from error


def check_same(folder: Path, earlier: dict[str, Any], record: dict[str, Any]) -> None:
    advice = "repeat its command to go on with it, or name another folder"
    if earlier["data"] != record["data"]:
        raise SettingError(
            f"{folder} holds a run on other data; name another folder, with --init {folder} if you like."
        )
    old, new = ({"--preset": each["preset"], "--init": each["init"], **each["config"]} for each in (earlier, record))
    for key, value in new.items():
        if key not in FREE and old.get(key) != value:
            raise SettingError(f"{folder} holds a run whose {key} is {old.get(key)}, not {value}; {advice}.")


def check_free(folder: Path) -> None:
    """Refuses a folder with anything in it that a new run would replace, such as a finished run without its state."""
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"Cannot write {folder}: it is a file.")
    held = {path.name for path in folder.glob("*")} - _LEFT_BY_FILE_MANAGERS - {"training"}
    if held and not (folder / _UNSAVED).exists():
        raise OutputError(f"{folder} is not empty, and holds no run to go on with; name another folder.")


@contextmanager
def claimed(folder: Path, record: dict[str, Any]) -> Iterator[None]:
    """Keeps other runs out of the folder."""
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        (folder / _LOCK).parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise OutputError(f"Another process is training in {folder}.") from error
    except OSError as error:
        raise OutputError(f"Cannot write {folder}: {error.strerror}.") from error
    try:
        for draft in [*folder.glob(_DRAFTS), *(folder / STATE.parent).glob(_DRAFTS)]:
            draft.unlink()
        if not (folder / STATE).exists():
            (folder / _UNSAVED).touch()
        write_files(
            folder, {str(RECORD): json.dumps({"format": FORMAT, "version": VERSION} | record, indent=2).encode()}
        )
        yield
    finally:
        lock.release()


def mark_saved(folder: Path) -> None:
    (folder / _UNSAVED).unlink(missing_ok=True)
