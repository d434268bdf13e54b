"""Checks that a run could have made the events in a file, so that whatever draws them may trust them."""

from collections.abc import Iterable

from dllm_tts.diffusion.events import RUNNERS_UP, UNKNOWN, Committed, Finished, Revealed, Started

_MOST_FRAMES, _MOST_CODEBOOKS, _MOST_CODES, _MOST_S = 2**14, 64, 2**31, 1e9


def require(holds: object) -> None:
    if not holds:
        raise ValueError("not a run's events")


def check_events(events: Iterable[Started | Revealed | Committed | Finished]) -> None:
    """Raises ValueError. The last segment may be unfinished, as it is when a stream is closed early."""
    segment, number, audio_s = None, -1, 0.0
    for event in events:
        if isinstance(event, Started):
            require(segment is None and event.segment == (number := number + 1))
            segment = _Segment(event)
            continue
        if segment is None or event.segment != number:
            raise ValueError("an event outside its segment")
        if isinstance(event, Revealed):
            segment.reveal(event)
        elif isinstance(event, Committed):
            segment.commit(event)
        else:
            times_s = event.first_audio_s, event.elapsed_s, event.audio_s - audio_s, event.sound_s
            require(all(0 <= time_s < _MOST_S for time_s in times_s))
            segment, audio_s = None, event.audio_s
    require(number >= 0)


class _Segment:
    def __init__(self, started: Started) -> None:
        require(0 < started.block_frames <= _MOST_FRAMES and 0 < started.codebooks <= _MOST_CODEBOOKS)
        require(1 <= started.frame_rate <= 1000 and all(UNKNOWN <= code < _MOST_CODES for code in started.given))
        require(
            not started.opening or 0 <= started.opening.after_s < _MOST_S and 0 <= started.opening.start_s < _MOST_S
        )
        require({"steps"} <= set(started.controls) <= vars(started.settings).keys())
        self.started, self.block, self.step, self.known, self.ended = started, 0, 0, set(started.known(0)), False

    def reveal(self, event: Revealed) -> None:
        cells, count, known = self.started.block_cells, len(event.cells), len(self.known)
        require((event.block, event.step) == (self.block, self.step) and self.step < self.started.settings.steps)
        self.known.update(event.cells)
        self.step += 1
        require(len(self.known) == known + count and all(0 <= cell < cells for cell in event.cells))
        require(len(event.codes) == len(event.probabilities) == len(event.forced) == count)
        require(len(event.guesses) == len(event.guess_probabilities) in (0, cells - len(self.known)))
        require(len(event.runners_up) == len(event.runner_up_probabilities) in (0, RUNNERS_UP * count))
        require(all(0 <= code < _MOST_CODES for code in (*event.codes, *event.guesses, *event.runners_up)))
        chances = *event.probabilities, *event.guess_probabilities, *event.runner_up_probabilities
        require(all(0 <= chance <= 1 for chance in chances))

    def commit(self, event: Committed) -> None:
        spoken = len(event.codes) + len(event.skipped)
        require(event.block == self.block and not self.ended and spoken <= self.started.block_cells)
        self.block, self.step, self.ended = self.block + 1, 0, spoken < self.started.block_cells
        self.known = set(self.started.known(self.block))
