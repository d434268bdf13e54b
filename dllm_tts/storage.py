"""Writing files so that a crash never leaves half of one in place of a good one."""

import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from dllm_tts.errors import OutputError

_THIS_RUN = uuid.uuid4().hex[:8]  # in a container, every run may have the same process id


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Refuses a destination that cannot work, so that callers can ask before they do long work."""
    target = Path(path).expanduser().resolve()
    if os.path.isdir(target):
        raise OutputError(f"Cannot write {path}: it is a folder.")
    if not os.path.isdir(target.parent):
        raise OutputError(f"Cannot write {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise OutputError(f"Cannot write {path}: it is not an ordinary file.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str], cache: bool = False) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` if the block succeeds.

    It is flushed to disk, and what a killed process left of the same file is removed, unless it is part of a `cache`.
    """
    try:
        target = check_writable(path)
        prefix = f".dllm-draft-{zlib.crc32(os.fsencode(target.name)):08x}-"
        if not cache:
            _sweep(target.parent, prefix)
        scratch = target.with_name(f"{prefix}{os.getpid()}-{_THIS_RUN}-{uuid.uuid4().hex[:8]}{Path(path).suffix}")
        scratch.touch()
        try:
            mode = (target if target.exists() else scratch).stat().st_mode
            scratch.chmod(mode | 0o600)
            yield scratch
            if not cache:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            scratch.chmod(mode)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _sweep(folder: Path, prefix: str) -> None:
    for draft in folder.glob(f"{prefix}*"):
        with suppress(OSError, ValueError):
            process, run, _ = draft.name.removeprefix(prefix).split("-", 2)
            if run != _THIS_RUN and (int(process) == os.getpid() or not psutil.pid_exists(int(process))):
                draft.unlink()
