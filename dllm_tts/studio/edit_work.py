"""One visitor's edit. Only hearing and filling go to where the model is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from dllm_tts import TTS, Audio, Event, Settings
from dllm_tts.audio.writing import SYNTHETIC_TAG, write_pieces
from dllm_tts.editing.draft import Draft, new_words
from dllm_tts.editing.filling import CONTROLS, edit_settings, editor, fill, hear
from dllm_tts.editing.gaps import NEARBY_S
from dllm_tts.editing.recording import Recording
from dllm_tts.editing.result import Edit
from dllm_tts.editing.timeline import Timeline
from dllm_tts.editing.words import Respell
from dllm_tts.errors import TextError
from dllm_tts.pipeline import choose_seed
from dllm_tts.studio.admission import ADMISSION, Admission
from dllm_tts.studio.controls import chosen_settings, typed_seed
from dllm_tts.studio.feed import messages
from dllm_tts.studio.housekeeping import HOUSEKEEPER
from dllm_tts.studio.runs import Run
from dllm_tts.studio.speaker import Speaker
from dllm_tts.text.pronunciations import parse, respeller

MOST_NEW_WORDS, MOST_PLACES = 1000, 100
_EDITORS = Admission(4)  # each holds a whole recording in memory
_HEARING_S, _HEARING_S_PER_S, _PHRASE_S_PER_STEP = 5, 0.05, 0.07  # generous guesses for a slice of a GPU
_WHOLE_S = 60  # of a longer recording, the players hold only the part that has changed


@contextmanager
def admitted() -> Iterator[None]:
    with ADMISSION.slot(), _EDITORS.slot():
        yield


def chosen(tts: TTS, seed: str | None, values: Sequence[Any]) -> tuple[int, Settings]:
    """The seed, and those of the page's settings that an edit has."""
    changes = {name: value for name, value in chosen_settings(tts.spec, values).items() if name in CONTROLS}
    return choose_seed(typed_seed(seed)), edit_settings(tts, **changes)


class Work:
    def __init__(self, tts: TTS, speaker: Speaker, run: Run, clip: Path, transcript: str = "") -> None:
        self.tts, self.speaker, self.run = tts, speaker, run
        self.recording, self.transcript = Recording.open(clip), transcript
        self.result: Edit | None = None

    def hear(self) -> Iterator[None]:
        """Fills in the transcript, and yields after each passage."""
        seconds = _HEARING_S + _HEARING_S_PER_S * self.recording.duration_s
        with closing(self.speaker.run(self.tts, partial(hear, self.recording.speech), seconds)) as passages:
            for passage in self.run.until_over(passages):
                self.transcript = f"{self.transcript} {passage}".strip()
                yield

    def edit(self, text: str, listed: str, trusted: bool, seed: int, settings: Settings) -> Iterator[str]:
        """Messages for the live view. Unless the run is ended, there is a result after the last."""
        if (draft := self._draft(text, respeller(parse(listed)), trusted, settings)) is None:
            return
        tts, seen = self.tts, list[Event]()
        seconds = _PHRASE_S_PER_STEP * settings.steps * sum(len(gap.phrases) for gap in draft.gaps)
        if draft.gaps:
            with closing(self.speaker.run(tts, partial(fill, draft.gaps, seed, settings), seconds)) as events:
                # The model's own sound is not yet at the recording's level, so it is not played.
                steps = (event for event in self.run.recorded(events, seen) if not isinstance(event, Audio))
                yield from messages(self.run.number, steps)
        if not self.run.over:
            HOUSEKEEPER.make_room(self.recording.samples.nbytes)
            self.result = draft.finish(seen, seed, editor(tts.spec, tts.name).keeps_noise)

    def _draft(self, text: str, respell: Respell, trusted: bool, settings: Settings) -> Draft | None:
        new_words(text, respell)
        try:
            timeline = Timeline.of(self.recording, self.transcript, respell, self.run.until_over)
        except TextError:
            if self.run.over:  # what was aligned until then does not match the whole
                return None
            raise
        draft = Draft(timeline, self.recording, text, settings.speed, trusted)
        if sum(len(cut.new) for cut in draft.cuts) > MOST_NEW_WORDS or len(draft.gaps) > MOST_PLACES:
            raise TextError(f"The page adds up to {MOST_NEW_WORDS:,} words in {MOST_PLACES} places at a time.")
        return None if self.run.over else draft


def excerpts(edit: Edit) -> Iterator[tuple[str, Callable[[Path], None]]]:
    """For the players of the original and the result, a label and a way to write the file."""
    rate, original = edit.sample_rate, edit.original
    start, tail = 0, 0
    if original.duration_s > _WHOLE_S and edit.changes:
        start = original.index(edit.changes[0].source.start / rate - NEARBY_S)
        tail = len(original.samples) - original.index(edit.changes[-1].source.stop / rate + NEARBY_S)
    for name, samples, tag in ("Before", original.samples, ""), ("After", edit.audio, f"{SYNTHETIC_TAG}, in part"):
        end = len(samples) - tail
        label = f"{name}, {start / rate:.0f}–{end / rate:.0f} s" if start or tail else name
        channels = original.samples.shape[1]
        yield (
            label,
            partial(write_pieces, pieces=[samples[start:end]], sample_rate=rate, comment=tag, channels=channels),
        )
