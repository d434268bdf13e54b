"""Deletes what callers leave behind, on disk and in memory, so that a server that runs for long stays level."""

import atexit
import os
import shutil
import signal
import stat
import tempfile
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import gradio as gr

from dllm_tts.errors import BusyError

KEEP_S = 3600
MOST_BYTES, MOST_FILES = 4 * 10**9, 10_000
MOST_SPENT = 64  # uploads that the API has read, and results that it has delivered
MOST_API_SESSIONS = 16
_IN_USE_S = 300  # a younger file may be on its way to someone, so it is never deleted to make room
_SWEEP_EVERY_S = 60
_PREFIX = "dllm-tts-studio-"


class Housekeeper:
    def __init__(self) -> None:
        self.folder = Path(tempfile.gettempdir(), _PREFIX + "unused")  # until it moves in
        self.page: gr.Blocks | None = None
        self.turn = threading.Lock()
        self.undelivered: set[str] = set()
        self.spent: OrderedDict[str, int] = OrderedDict()  # each path, and when it had been written
        self.api_sessions: OrderedDict[str, None] = OrderedDict()
        self.present: Counter[str] = Counter()  # the sessions of open tabs

    def move_in(self) -> None:
        """Gives Gradio a private folder. It serves all that its folder holds, and by default shares one among apps."""
        parent = Path(os.environ.get("GRADIO_TEMP_DIR") or tempfile.gettempdir()).resolve()
        parent.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        os.environ["GRADIO_TEMP_DIR"] = str(self.folder)
        atexit.register(shutil.rmtree, self.folder, ignore_errors=True)
        owner = os.getpid()

        def leave(number: int, _: object) -> None:
            if os.getpid() == owner:  # and not a fork on ZeroGPU
                shutil.rmtree(self.folder, ignore_errors=True)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, leave)

    def watch(self, page: gr.Blocks) -> None:
        self.page = page
        threading.Thread(target=self._patrol, name="housekeeper", daemon=True).start()

    def make_room(self, size_bytes: int) -> None:
        if not self.sweep(size_bytes):
            raise BusyError("The studio has no room for more files just now; try again in a few minutes.")

    def await_delivery(self, path: str) -> None:
        self.undelivered.add(path)

    def delivered(self, path: str) -> None:
        if path in self.undelivered:
            self.undelivered.discard(path)
            self.spend(path)

    def spend(self, path: str) -> None:
        """Marks a file as no longer needed. The newest of those are kept, for callers who ask for one again."""
        with self.turn, suppress(OSError):
            if Path(path).is_relative_to(self.folder):
                self.spent[path] = os.stat(path).st_mtime_ns
                self.spent.move_to_end(path)
            while len(self.spent) > MOST_SPENT:
                oldest, written = self.spent.popitem(last=False)
                if os.stat(oldest).st_mtime_ns == written:  # or else it has been uploaded again
                    self._delete(oldest)

    def called(self, session: str | None) -> None:
        """Gradio keeps a copy of the page's layout and the last inputs for each session, which the API never needs."""
        if session is None or self.page is None:
            return
        with self.turn:
            self.api_sessions[session] = None
            self.api_sessions.move_to_end(session)
            while len(self.api_sessions) > MOST_API_SESSIONS:
                oldest, _ = self.api_sessions.popitem(last=False)
                if (state := self.page.state_holder.session_data.get(oldest)) and not state.state_data:
                    self._forget(oldest)

    @contextmanager
    def visiting(self, session: str) -> Iterator[None]:
        """A session's hour starts when its tab closes."""
        self.present += Counter([session])
        try:
            yield
        finally:
            self.present -= Counter([session])
            if self.page and session in (used := self.page.state_holder.time_last_used):
                used[session] = datetime.now()

    def sweep(self, wanted_bytes: int = 0) -> bool:
        """Deletes what is old, and then the oldest until there is room. Returns whether there is."""
        with self.turn:
            self.folder.mkdir(0o700, exist_ok=True)
            files = sorted(self._files(), reverse=True)
            size_bytes, count = wanted_bytes + sum(size for _, size, _ in files), len(files)
            for age_s, size, path in files:
                if age_s > (_IN_USE_S if size_bytes > MOST_BYTES or count >= MOST_FILES else KEEP_S):
                    self._delete(path)
                    size_bytes, count = size_bytes - size, count - 1
            return size_bytes <= MOST_BYTES and count < MOST_FILES

    def tidy(self) -> None:
        self.sweep()
        self.folder.touch()  # which shows other studios that this one is alive
        for folder in (*self.folder.parent.glob(f"{_PREFIX}*"), *self.folder.iterdir()):
            with suppress(OSError):
                if time.time() - folder.stat().st_mtime > KEEP_S:
                    # A killed studio's folder goes whole, and one of ours only if it is empty.
                    folder.rmdir() if folder.parent == self.folder else shutil.rmtree(folder)
        if holder := getattr(self.page, "state_holder", None):
            for session, used in list(holder.time_last_used.items()):
                if (datetime.now() - used).total_seconds() > KEEP_S and session not in self.present:
                    self._forget(session)

    def _patrol(self) -> None:
        while True:
            with suppress(OSError):
                self.tidy()
            time.sleep(min(_SWEEP_EVERY_S, KEEP_S / 4))

    def _files(self) -> Iterator[tuple[float, int, str]]:
        """Each one's age in seconds, size and path, without those that are part of the page itself."""
        blocks = self.page.blocks.values() if self.page else ()
        permanent, now = {path for block in blocks for path in block.keep_in_cache}, time.time()
        for path in map(str, self.folder.rglob("*")):
            with suppress(OSError):
                if stat.S_ISREG((status := os.lstat(path)).st_mode) and path not in permanent:
                    yield now - status.st_mtime, status.st_size, path

    def _delete(self, path: str) -> None:
        self.undelivered.discard(path)
        for listed in self.page.temp_file_sets if self.page else ():
            listed.discard(path)
        with suppress(OSError):
            os.remove(path)
            if (parent := Path(path).parent) != self.folder:
                parent.rmdir()

    def _forget(self, session: str) -> None:
        assert self.page is not None
        holder = self.page.state_holder
        holder.delete_state(session)
        with holder.lock:
            holder.session_data.pop(session, None)
            holder.time_last_used.pop(session, None)


HOUSEKEEPER = Housekeeper()
