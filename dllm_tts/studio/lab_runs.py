"""The runs that a visitor has open in the lab."""

import threading
import uuid
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

from dllm_tts import Revealed, Speech, Voice
from dllm_tts.errors import SettingError
from dllm_tts.lab.timeline import Block, place_blocks
from dllm_tts.studio.speaker import Order

MOST_RUNS, MOST_BYTES = 12, 200 * 10**6
_SHOWN_AT_ONCE = 3  # one in the replay, and two side by side
_STEP_BYTES, _CELL_BYTES, _GUESS_BYTES = 1200, 130, 8
_SPOKEN: "WeakKeyDictionary[KeptRuns, Specimen]" = WeakKeyDictionary()
_SPOKEN_TURN = threading.Lock()


@dataclass(eq=False)
class Specimen:
    """A run, and what it takes to run it again."""

    speech: Speech
    order: Order
    origin: str = "live"  # or "recorded", or "reopened" from a trace
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @cached_property
    def blocks(self) -> list[Block]:
        return place_blocks(self.speech.trace)

    @cached_property
    def size_bytes(self) -> int:
        steps = (event for event in self.speech.trace.events if isinstance(event, Revealed))
        trace = sum(_STEP_BYTES + _CELL_BYTES * len(step.cells) + _GUESS_BYTES * len(step.guesses) for step in steps)
        return trace + self.speech.audio.nbytes + _voice_bytes(self.order.voice)


class KeptRuns:
    """The least recently used go first."""

    def __init__(self) -> None:
        self._kept: OrderedDict[str, Specimen] = OrderedDict()
        self._turn = threading.RLock()

    @property
    def size_bytes(self) -> int:
        with self._turn:
            return sum(each.size_bytes for each in self._kept.values())

    @property
    def spoken(self) -> Specimen | None:
        """The last that the studio's own Speak made."""
        return _SPOKEN.get(self)

    def spoke(self, speech: Speech, order: Order) -> None:
        """Nobody has asked for these to be kept, so all visitors' share one allowance, and the oldest go."""
        with _SPOKEN_TURN:
            _SPOKEN.pop(self, None)
            _SPOKEN[self], total_bytes = Specimen(speech, order), 0
            for runs, each in reversed(list(_SPOKEN.items())):
                total_bytes += 2 * each.speech.audio.nbytes + _voice_bytes(each.order.voice)  # a trace is smaller
                if total_bytes > MOST_BYTES and runs is not self:
                    del _SPOKEN[runs]

    def keep(self, specimen: Specimen) -> Specimen:
        with self._turn:
            self._kept[specimen.name] = specimen
            while len(self._kept) > MOST_RUNS or len(self._kept) > _SHOWN_AT_ONCE and self.size_bytes > MOST_BYTES:
                self._kept.popitem(last=False)
        return specimen

    def get(self, name: str) -> Specimen:
        with self._turn:
            if name not in self._kept:
                raise SettingError("The server no longer has this run; make it or open it again.")
            self._kept.move_to_end(name)
            return self._kept[name]


def _voice_bytes(voice: Voice | None) -> int:
    return voice.samples.nbytes if voice else 0
