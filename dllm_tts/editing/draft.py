"""An edit, from two texts to the cuts that they call for, and from a model's events to the finished recording."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
import soxr

from dllm_tts.diffusion.events import UNKNOWN, Audio, Event, Started
from dllm_tts.diffusion.trace import Trace
from dllm_tts.editing.blending import blended, room_tone
from dllm_tts.editing.comparing import differences
from dllm_tts.editing.cutting import Cut, cuts
from dllm_tts.editing.gaps import NEARBY_S, gap
from dllm_tts.editing.mishearing import is_already_said
from dllm_tts.editing.recording import Recording
from dllm_tts.editing.result import Change, Edit
from dllm_tts.editing.splicing import SPARE_S, Patch, patch, spliced
from dllm_tts.editing.timeline import Timeline
from dllm_tts.editing.words import Respell, Word, quoted, read
from dllm_tts.errors import TextError

_NEAR_S, _FAR_S = 1.0, 2.0  # of speech on each side, which set the level


def new_words(text: str, respell: Respell) -> tuple[list[Word], str]:
    words, dropped = read(text, respell)
    if not words:
        raise TextError("The new text has no words, so nothing would be left of the recording.")
    return words, dropped


class Draft:
    """Raises every mistake when it is made. A transcript that is not `trusted` is a recogniser's."""

    def __init__(self, timeline: Timeline, recording: Recording, to: str, speed: float, trusted: bool = True) -> None:
        self.timeline, self.recording = timeline, recording
        new, dropped = new_words(to, timeline.respell)
        dropped = " ".join(character for character in dropped if character not in timeline.text)
        self.notes = [f"Not spoken: {dropped}"] if dropped else []
        wanted = []
        only_case = to.casefold() == timeline.text.casefold()  # capitals can change how a word is read
        for difference in [] if only_case else differences(timeline.words, new):
            if is_already_said(recording, timeline, new, difference, trusted):
                stays = quoted(new[max(0, difference.new.start - 1) : difference.new.stop + 1])
                self.notes.append(f"The recording seems to say {stays} already, so it was left alone there.")
            else:
                wanted.append(difference)
        self.cuts = []
        for cut in cuts(timeline, new, wanted, recording.duration_s):
            if cut.new or cut.end_s > cut.start_s:
                self.cuts.append(cut)
            else:
                self.notes.append(f"{quoted(cut.old)} was not heard in the recording, so nothing was cut for it.")
        self.gaps = [gap(recording, timeline, cut, speed) for cut in self.cuts if cut.new]

    def finish(self, events: Iterable[Event], seed: int, keeps_noise: bool) -> Edit:
        """`events` are those of filling the gaps."""
        trace, sounds = Trace(), defaultdict(list)
        for event in events:
            trace.add(event)
            if isinstance(event, Audio):
                sounds[event.segment].append(event)
        recording, rng = self.recording, np.random.default_rng(seed)
        phrases = (_phrase(started, sounds[started.segment], recording.sample_rate) for started in trace.segments)
        counts = (len(each.phrases) for each in self.gaps)
        patches = [
            self._patch(cut, list(islice(phrases, next(counts) if cut.new else 0)), None if keeps_noise else rng)
            for cut in self.cuts
        ]
        samples = np.concatenate(list(spliced(recording, patches)))
        audio = samples if samples.shape[1] > 1 else samples[:, 0]
        return Edit(audio, recording, self.timeline.text, _changes(self.cuts, patches), self.notes, seed, trace)

    def _patch(self, cut: Cut, phrases: list[np.ndarray], rng: np.random.Generator | None) -> Patch:
        recording, rate = self.recording, self.recording.sample_rate
        start, end = recording.index(cut.start_s), recording.index(cut.end_s)
        if not phrases:
            return patch(recording, start, end, None)
        spare = round(SPARE_S * rate)
        made = _joined(phrases, spare)
        nearby = np.nan_to_num(recording.part(cut.start_s - NEARBY_S, cut.start_s + NEARBY_S), posinf=0, neginf=0)
        noise = room_tone(nearby, len(made), rate, rng) if rng else np.zeros(1)
        near, far = self._neighbours(cut, _NEAR_S), self._neighbours(cut, _FAR_S)
        return patch(recording, start, end, blended(made, slice(spare, -spare), near, far, rate, noise))

    def _neighbours(self, cut: Cut, reach_s: float) -> np.ndarray:
        """The sound on each side; across long pauses, the nearest speech; or if none stays, what is cut."""
        before = self.timeline.said(cut.start_s - NEARBY_S, cut.start_s)[-1:]
        after = self.timeline.said(cut.end_s, cut.end_s + NEARBY_S)[:1]
        pauses_s = [cut.start_s - said.end_s for said in before] + [said.start_s - cut.end_s for said in after]
        if not pauses_s:
            spans = [(cut.start_s - reach_s, cut.start_s + NEARBY_S)]
        elif min(pauses_s) < _NEAR_S / 2:
            spans = [(cut.start_s - reach_s, cut.start_s), (cut.end_s, cut.end_s + reach_s)]
        else:
            spans = [(x.end_s - reach_s, x.end_s) for x in before] + [(x.start_s, x.start_s + reach_s) for x in after]
        return np.nan_to_num(np.concatenate([self.recording.part(*span) for span in spans]), posinf=0, neginf=0)


def _phrase(started: Started, sound: Sequence[Audio], rate: int) -> np.ndarray:
    """The sound of a canvas's masked frames at `rate`, with `SPARE_S` more at each end."""
    frames = np.flatnonzero(np.array(started.given) == UNKNOWN)[[0, -1]] // started.codebooks + [0, 1]
    (start, end), spare = (frames * rate / started.frame_rate).round().astype(int), round(SPARE_S * rate)
    samples = soxr.resample(np.concatenate([piece.samples for piece in sound]), sound[0].sample_rate, rate)
    return np.pad(samples, (spare, 2 * spare))[start : end + 2 * spare]


def _joined(phrases: list[np.ndarray], spare: int) -> np.ndarray:
    """Phrases meet in a pause, where each fades to nothing."""
    rise = np.linspace(0, 1, 2 * spare)
    for earlier, later in zip(phrases, phrases[1:], strict=False):
        earlier[-len(rise) :] *= rise[::-1]
        later[: len(rise)] *= rise
    return np.concatenate(phrases)


def _changes(made: Sequence[Cut], patches: Sequence[Patch]) -> list[Change]:
    changes, growth = [], 0
    for cut, (start, end, samples) in zip(made, patches, strict=True):
        old, new = (" ".join(word.text for word in words) for words in (cut.old, cut.new))
        changes.append(Change(old, new, slice(start, end), slice(start + growth, start + growth + len(samples))))
        growth += len(samples) - (end - start)
    return changes
