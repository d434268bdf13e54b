"""What the studio keeps for each person between clicks: their voices, and the project that they are working on."""

import logging
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

from dllm_tts import DllmTtsError, Project
from dllm_tts.errors import BusyError, FormatError, SettingError
from dllm_tts.library import Library
from dllm_tts.projects.lines import Take
from dllm_tts.studio import housekeeping
from dllm_tts.studio.access import Access
from dllm_tts.studio.lab_runs import KeptRuns
from dllm_tts.voices import saved_folder

Item = TypeVar("Item")
MOST_BYTES = 3 * 10**9  # of all the visitors to a shared server
_SAVE_AFTER_S = 2
# The browser makes up its own secret, which is all that leads to its visitor. Storage may be barred inside a frame.
TOKEN_SCRIPT = """() => {
  const fresh = Array.from(crypto.getRandomValues(new Uint32Array(4)), (x) => x.toString(16).padStart(8, "0")).join("");
  try { return localStorage.dllmVisitor ??= fresh } catch { return fresh }
}"""


class Visitor:
    def __init__(self, library: Library, draft: Path | None = None) -> None:
        """With a `draft`, the project is kept in that file."""
        self.library, self.draft, self.project = library, draft, _reopened(draft)
        self.turn, self.seen_at = threading.RLock(), time.monotonic()
        self.running: Generator[object, None, None] | None = None
        self.dropped: dict[tuple[str, str], tuple[list[Take], int | None]] = {}
        self.runs = KeptRuns()
        self._saver: threading.Timer | None = None

    @property
    def size_bytes(self) -> int:
        takes = [*(line.takes for line in self.project.lines), *(takes for takes, _ in list(self.dropped.values()))]
        voices = [*self.project.voices.values(), *map(self.library.get, self.library.names())]
        sound = sum(take.pcm.nbytes for some in takes for take in some) + sum(v.samples.nbytes for v in voices)
        return 10_000 + sound + self.runs.size_bytes

    @contextmanager
    def changing(self) -> Iterator[Project]:
        """Stops any speech in progress, whose finished lines are kept."""
        with self.turn:
            if self.running is not None:
                self.running.close()
                self.running = None
            yield self.project
            self._save_soon()

    def replace(self, project: Project) -> None:
        with self.changing():
            self.project, self.dropped = project, {}

    def rewrite(self, text: str) -> None:
        """A line that is deleted and then put back has its takes back."""
        with self.changing() as project:
            before = [((line.speaker, line.text), line) for line in project.lines if line.takes]
            project.script = text
            kept = set(project.lines)
            self.dropped |= {key: (line.takes, line.chosen) for key, line in before if line not in kept}
            for line in project.lines:
                if not line.takes and (line.speaker, line.text) in self.dropped:
                    line.takes, line.chosen = self.dropped.pop((line.speaker, line.text))

    def run(self, events: Generator[Item, None, None]) -> Generator[Item, None, None]:
        """The events, until the project is changed."""
        with self.changing():
            self.running = events
        try:
            while True:
                with self.turn:
                    event = next(events, None)
                if event is None:
                    return
                self.seen_at = time.monotonic()
                yield event
        finally:
            with self.turn, closing(events):
                self._save_soon()

    def _save_soon(self) -> None:
        if self.draft is not None and self._saver is None:
            self._saver = threading.Timer(_SAVE_AFTER_S, self._save, [self.draft])
            self._saver.daemon = False  # so that Ctrl-C waits for it
            self._saver.start()

    def _save(self, draft: Path) -> None:
        with self.turn:
            self._saver = None
            try:
                draft.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.project.resumable = True
                self.project.save(draft)
            except (DllmTtsError, OSError) as error:
                logging.getLogger(__name__).warning("The script in the page is not being kept: %s", error)


class Visitors:
    """On one's own machine every tab is the same person, whose work is on disk."""

    def __init__(self, access: Access) -> None:
        self.access, self.turn = access, threading.Lock()
        self.known: dict[str, Visitor] = {}
        self.promise = "They are kept on this computer."
        if access.shared:
            self.promise = "Only this browser has them, and they are deleted an hour after you last use the studio."
            threading.Thread(target=self._patrol, name="visitors", daemon=True).start()

    def get(self, token: str | None) -> Visitor:
        if self.access.shared and len(token or "") != 32:
            raise SettingError("The page has not finished loading; try again.")
        key, draft = (str(token), None) if self.access.shared else ("", saved_folder().with_name("studio.dllm"))
        with self.turn:
            if key not in self.known:
                self.known[key] = Visitor(self.access.page_library(), draft)
            self.known[key].seen_at = time.monotonic()
            return self.known[key]

    def check_room(self) -> None:
        """Nobody's work is deleted early to make room for another's."""
        if self.access.shared and sum(visitor.size_bytes for visitor in list(self.known.values())) > MOST_BYTES:
            raise BusyError("The studio has no room for more voices or takes just now; try again later.")

    def _patrol(self) -> None:
        while True:
            time.sleep(housekeeping.KEEP_S / 60)
            with self.turn:
                oldest = time.monotonic() - housekeeping.KEEP_S
                self.known = {key: visitor for key, visitor in self.known.items() if visitor.seen_at > oldest}


def _reopened(draft: Path | None) -> Project:
    if draft is not None and draft.is_file():
        try:
            return Project.load(draft)
        except FormatError as error:
            aside = draft.rename(draft.with_stem(f"{draft.stem}-{time.time_ns()}"))
            logging.getLogger(__name__).warning("%s It has been moved to %s.", error, aside)
    return Project(resumable=False)
