"""The worker that steps all of a model's jobs together. A caller that must wait does the work."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from weakref import WeakSet

from dllm_tts.compute.threads import one_thread
from dllm_tts.diffusion.events import Committed, Revealed
from dllm_tts.diffusion.loop import Job, step
from dllm_tts.errors import ModelError

MOST_JOBS = 8  # in one pass
_UNREAD_BLOCKS = 2  # a job rests when it is this far ahead of its caller


@dataclass(eq=False)
class Ticket:
    """A job, and the events that its caller has yet to take."""

    job: Job
    early: bool = True  # its caller has not asked for an event yet
    unread: deque[Revealed | Committed] = field(default_factory=deque)
    blocks_read: int = 0
    last_pass: int = -1

    @property
    def wants_a_step(self) -> bool:
        ended = self.job.reason or self.job.error
        return not ended and (self.early or self.job.block - self.blocks_read < _UNREAD_BLOCKS)

    @property
    def opening(self) -> bool:
        """Whether its caller is waiting for its first sound."""
        return not self.early and self.job.block == 0

    def spoil(self) -> None:
        self.job.error = ModelError("The speech was interrupted; ask for it again.")


class Batcher:
    def __init__(self, lanes: int = 1, helped: bool = False) -> None:
        """`lanes` passes may run at once, each in a caller's thread. With `helped`, a thread fills a spare lane."""
        self.helped, self.helping = helped, False
        self.lanes, self.running, self.numbers = lanes, 0, count()
        self.tickets: set[Ticket] = set()
        self.busy: set[Ticket] = set()
        self.changed = threading.Condition()
        _BATCHERS.add(self)

    @contextmanager
    def serving(self, job: Job) -> Iterator[Ticket]:
        """It takes no lock, because the garbage collector may close a stream at any moment."""
        self.tickets.add(ticket := Ticket(job))
        try:
            yield ticket
        finally:
            self.tickets.discard(ticket)

    def has_room(self) -> bool:
        return len(self._active()) < MOST_JOBS

    def take(self, ticket: Ticket) -> Revealed | Committed | None:
        """A job's next event, or None after its last."""
        ticket.early = False
        while not ticket.unread and (ticket.wants_a_step or ticket in self.busy):
            self._step(lambda: self._callers_batch(ticket))
        with self.changed:
            event = ticket.unread.popleft() if ticket.unread else None
        if event is None and ticket.job.error:
            raise ticket.job.error
        if isinstance(event, Committed):
            ticket.blocks_read += 1
            self._call_helper()
        return event

    def _call_helper(self) -> None:
        with self.changed:
            if self.helped and not self.helping and self._spare():
                threading.Thread(target=self._help, name="dllm-tts helper", daemon=False).start()
                self.helping = True

    def _help(self) -> None:
        """Denoises while a caller makes sound, or works on an earlier line. It ends as soon as there is no work."""
        with one_thread():
            while self._step(self._helpers_batch):
                pass

    def _helpers_batch(self) -> list[Ticket]:
        self.helping = bool(batch := self._spare())
        return batch

    def _spare(self) -> list[Ticket]:
        """A job for a lane that no caller needs. Early ones come first, since their callers will not step them."""
        active = self._active()
        if max(self.running, sum(not ticket.early for ticket in active)) >= self.lanes:
            return []
        return sorted(set(active) - self.busy, key=lambda ticket: (not ticket.early, ticket.last_pass))[:1]

    def _callers_batch(self, own: Ticket) -> list[Ticket]:
        self.changed.wait_for(lambda: own.unread or own not in self.busy and not self._blocked(own))
        return [] if own.unread or not own.wants_a_step else self._gather(own)

    def _step(self, choose: Callable[[], list[Ticket]]) -> bool:
        batch: list[Ticket] = []
        made = None
        try:
            with self.changed:
                if not (batch := choose()):
                    return False
                self.busy.update(batch)
                self.running += 1
            made = step([ticket.job for ticket in batch])
            return True
        finally:
            if batch:
                self._deliver(batch, made)

    def _blocked(self, ticket: Ticket) -> bool:
        return ticket.wants_a_step and self.running >= self.lanes

    def _active(self) -> list[Ticket]:
        return [ticket for ticket in list(self.tickets) if ticket.wants_a_step]

    def _gather(self, own: Ticket) -> list[Ticket]:
        """The caller's own job, and others up to a lane's share. Early work never delays a first sound."""
        active = self._active()
        heard = [ticket for ticket in active if not ticket.early]
        if any(ticket.opening for ticket in heard):
            active = heard
        share = -(-len(active) // max(1, min(self.lanes, len(heard) + self.helping)))
        others = [ticket for ticket in active if ticket not in self.busy and ticket is not own]
        others.sort(key=lambda ticket: (ticket.early, not ticket.opening, ticket.last_pass))
        return [own, *others[: max(0, min(share, MOST_JOBS) - 1)]]

    def _deliver(self, batch: list[Ticket], made: list[list[Revealed | Committed]] | None) -> None:
        with self.changed:
            for index, ticket in enumerate(batch):
                ticket.last_pass = next(self.numbers)
                if made is None:  # Ctrl-C, in the middle of a step
                    ticket.spoil()
                else:
                    ticket.unread += made[index]
            self.busy.difference_update(batch)
            self.running -= 1
            self.changed.notify_all()

    def forget_other_threads(self) -> None:
        for ticket in self.busy:
            ticket.spoil()
        self.running, self.tickets, self.busy, self.changed = 0, set(), set(), threading.Condition()
        self.helping = False


def _after_fork() -> None:
    for batcher in _BATCHERS:
        batcher.forget_other_threads()


_BATCHERS: WeakSet[Batcher] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
