"""Long writes, which may be killed: the next write to the same name removes what a dead process left."""

import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from dllm_tts.errors import OutputError
from dllm_tts.storage import check_writable

_THIS_RUN = uuid.uuid4().hex[:8]  # in a container, every run may have the same process id


@contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    try:
        target = check_writable(path)
        prefix = f".dllm-draft-{zlib.crc32(os.fsencode(target.name)):08x}-"
        _sweep(target.parent, prefix)
        scratch = target.with_name(f"{prefix}{os.getpid()}-{_THIS_RUN}-{uuid.uuid4().hex[:8]}{Path(path).suffix}")
        scratch.touch()
        try:
            mode = (target if target.exists() else scratch).stat().st_mode
            scratch.chmod(mode | 0o600)
            yield scratch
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
