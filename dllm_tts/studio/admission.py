"""Bounds how many callers are served at once, so that one too many is told at once and does not wait."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from dllm_tts.errors import BusyError, SettingError

MOST_CALLERS = 32


class Admission:
    def __init__(self, most: int | None = None) -> None:
        self.most, self.callers, self._turn = most or _most_callers(), 0, threading.Lock()

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Any thread may leave it."""
        with self._turn:
            if self.callers >= self.most:
                raise BusyError(f"The studio is busy, and serves {self.most} at a time; try again in a moment.")
            self.callers += 1
        try:
            yield
        finally:
            with self._turn:
                self.callers -= 1


def _most_callers() -> int:
    given = os.environ.get("DLLM_TTS_MOST_CALLERS", "").strip() or str(MOST_CALLERS)
    if not given.isdecimal() or not int(given):
        raise SettingError(f"DLLM_TTS_MOST_CALLERS must be a whole number above zero, not {given!r}.")
    return int(given)


ADMISSION = Admission()
