"""The paper's two ablations: the steps for a block, and the size of a block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dllm_tts.errors import OutputError
from dllm_tts.evaluation.pairs import Pair
from dllm_tts.evaluation.scores import Estimate, Judge, intervals, naming, summarise, tracked
from dllm_tts.evaluation.takes import Point, Take, Timing, digest, read_takes, speak, write_takes

if TYPE_CHECKING:
    from dllm_tts import TTS

Sweeps = dict[str, list[Point]]  # under the setting that varies


class Result(NamedTuple):
    sweep: str
    point: Point
    scores: dict[str, Estimate]
    runaways: list[str]  # pairs with more errors than words


def plan_sweeps(tts: "TTS", step_counts: Sequence[int], block_sizes: Sequence[int], **settings: Any) -> Sweeps:
    """Unless the steps are given, a block has as many as it has frames while its size varies, as in the paper."""

    def point(**changes: Any) -> Point:
        every = vars(tts.spec.settings(tts.name, **settings | changes))
        return {name: every[name] for name in tts.spec.controls}

    sweeps = {
        "steps": [point(steps=steps) for steps in step_counts],
        "block_size": [point(block_size=size, steps=settings.get("steps") or size) for size in block_sizes],
    }
    return {name: points for name, points in sweeps.items() if points}


@dataclass
class Ablation:
    """Each pair has the same voice and seed at every point, and its takes are saved in `folder` once it is done."""

    tts: "TTS"
    pairs: Sequence[Pair]
    sweeps: Sweeps
    folder: Path
    whisper: str
    seed: int = 0

    def __post_init__(self) -> None:
        every = [point for points in self.sweeps.values() for point in points]
        self.points = [point for number, point in enumerate(every) if point not in every[:number]]
        self.paths = [self._path(number) for number in range(len(self.pairs))]
        try:
            (self.folder / "takes").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OutputError(f"Cannot write the results to {self.folder}: {error.strerror}.") from error

    def run(self) -> None:
        """Speaks and scores whatever the folder lacks."""
        self._check_model()
        for number in self._turns([n for n, path in enumerate(self.paths) if self._missing(read_takes(path))]):
            takes, pair = read_takes(self.paths[number]), self.pairs[number]
            points = self._missing(takes)
            sounds, timings = zip(*self._speak(number, points), strict=True)
            # Once the steps are more than a block needs, more change nothing, so like takes are scored once.
            marks = [digest(sound.tobytes()) for sound in sounds]
            distinct = dict(zip(marks, sounds, strict=True))
            rows = {mark: self._judge.row(pair, sound, self.tts.sample_rate) for mark, sound in distinct.items()}
            write_takes(self.paths[number], [*takes, *map(Take, points, timings, (rows[mark] for mark in marks))])

    def retime(self) -> int:
        """Speaks everything again and keeps the scores. Returns how many takes now have other codes."""
        if any(self._missing(read_takes(path)) for path in self.paths):
            raise OutputError(f"{self.folder} lacks some of these scores; run the ablation before retiming it.")
        changed = 0
        for number in self._turns(range(len(self.pairs))):
            takes = read_takes(self.paths[number])
            places = [place for place, take in enumerate(takes) if take.point in self.points]
            for place, (_, timing) in zip(places, self._speak(number, [takes[n].point for n in places]), strict=True):
                scored = takes[place].timing.codes
                changed += timing.codes != scored
                takes[place] = replace(takes[place], timing=replace(timing, codes=scored))
            write_takes(self.paths[number], takes)
        return changed

    def results(self) -> list[Result]:
        takes = [take for path in self.paths for take in read_takes(path)]
        return [
            _result(name, point, [take for take in takes if take.point == point])
            for name, points in self.sweeps.items()
            for point in points
        ]

    @cached_property
    def _judge(self) -> Judge:
        return Judge(self.pairs, self.whisper)

    def _path(self, number: int) -> Path:
        """Named for all that its takes depend on but the model, so that an edited list is never mistaken."""
        pair = self.pairs[number]
        facts = pair.name, pair.prompt.name, pair.transcript, pair.text, digest(pair.prompt.read_bytes())
        return self.folder / "takes" / f"{digest([*facts, self.seed + number, self.whisper, self.tts.name])}.json"

    def _missing(self, takes: list[Take]) -> list[Point]:
        return [point for point in self.points if all(take.point != point for take in takes)]

    def _speak(self, number: int, points: list[Point]) -> list[tuple[np.ndarray, Timing]]:
        with naming(pair := self.pairs[number]):
            voice = self.tts.voice(pair.prompt, pair.transcript)
            return [speak(self.tts, pair.text, voice, self.seed + number, point) for point in points]

    def _turns(self, numbers: Sequence[int]) -> Iterator[int]:
        """The first is also spoken beforehand, so that no point pays for warming up."""
        for number in numbers[:1]:
            self._speak(number, self.points)
        yield from tracked(numbers)

    def _check_model(self) -> None:
        """A model is known by what it says, which notices new weights and new decoding alike."""
        for number, path in enumerate(self.paths):
            if takes := read_takes(path):
                if self._speak(number, [takes[0].point])[0][1].codes != takes[0].timing.codes:
                    raise OutputError(
                        f"{self.folder} holds scores from another {self.tts.name} or device; name another folder."
                    )
                return


def _result(sweep: str, point: Point, takes: list[Take]) -> Result:
    rows, timings = [take.row for take in takes], [take.timing for take in takes]
    speeds: dict[str, list[tuple[float, float]]] = {
        "rtf": [(timing.wall_s, timing.audio_s) for timing in timings],
        "cpu_rtf": [(timing.cpu_s, timing.audio_s) for timing in timings],
        "passes": [(timing.passes, timing.blocks) for timing in timings],
    }
    quality = {name: estimate for name, estimate in summarise(rows).items() if name != "top1"}
    runaways = [row.name for row in rows if row.word_errors > row.words]
    return Result(sweep, point, quality | intervals([row.speaker for row in rows], speeds), runaways)
