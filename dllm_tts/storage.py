"""Writing files so that a crash never leaves half of one in place of a good one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dllm_tts.errors import OutputError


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
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    try:
        target = check_writable(path)
        scratch = target.with_name(f".{uuid.uuid4().hex}{Path(path).suffix}")
        scratch.touch()
        try:
            mode = (target if target.exists() else scratch).stat().st_mode
            yield scratch
            scratch.chmod(mode)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
