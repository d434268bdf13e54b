"""Places a trace's blocks and words on the time axis of its sound."""

from bisect import bisect_right
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate, groupby
from operator import itemgetter
from typing import NamedTuple

from dllm_tts.diffusion.events import Committed, Finished, Revealed, Started
from dllm_tts.diffusion.trace import Trace, known_after
from dllm_tts.errors import FormatError

_MOST_ALIGNED = 400  # sounds or frames' runs in a segment; matching them is quadratic


@dataclass(frozen=True)
class Block:
    segment: Started
    committed: Committed
    steps: list[Revealed]
    start_s: float
    frame_s: float

    @property
    def frames(self) -> int:
        """Those before EOS."""
        return _frames(self.segment, self.committed)

    @property
    def end_s(self) -> float:
        return self.start_s + self.frames * self.frame_s

    def known(self, steps: int | None = None) -> dict[int, int]:
        """Its cells and their codes, after so many steps or after all."""
        return known_after(self.segment, self.committed.block, self.steps[:steps])


class Word(NamedTuple):
    text: str
    start_s: float
    end_s: float
    aligned: bool  # by the sounds that its codes name; otherwise its place is estimated from its letters


def place_blocks(trace: Trace) -> list[Block]:
    """A segment's frames share its sound evenly."""
    segments, ends = trace.segments, {event.segment: event for event in trace.events if isinstance(event, Finished)}
    closing_s = next((each.opening.after_s for each in reversed(segments) if each.opening), 0.0)
    blocks: list[Block] = []
    for number, group in groupby(trace.blocks(), lambda pair: pair[0].segment):
        segment, own, earliest_s = segments[number], list(group), blocks[-1].end_s if blocks else 0.0
        frames = max(1, sum(_frames(segment, committed) for committed, _ in own))
        start_s, sound_s = earliest_s, frames / segment.frame_rate / segment.settings.speed
        if finished := ends.get(number):
            sound_s = finished.sound_s or sound_s
            start_s = max(earliest_s, finished.audio_s - closing_s * (segment is segments[-1]) - sound_s)
        block_s = segment.block_frames * (frame_s := sound_s / frames)
        blocks += [Block(segment, done, steps, start_s + done.block * block_s, frame_s) for done, steps in own]
    if not blocks:
        raise FormatError("The trace has no finished block to show.")
    return blocks


def place_words(blocks: list[Block]) -> list[Word]:
    segments = (list(group) for _, group in groupby(blocks, lambda block: block.committed.segment))
    return [word for own in segments for word in _aligned(own) or _estimated(own)]


def name_of(segment: Started, code: int) -> str:
    """The sound that a code stands for, if it has a name."""
    after = bisect_right(segment.names, code, key=itemgetter(0))
    return segment.names[after - 1][1] if after else ""


def _frames(segment: Started, committed: Committed) -> int:
    return (len(committed.codes) + len(committed.skipped)) // segment.codebooks


def _aligned(blocks: list[Block]) -> list[Word]:
    """Matches the sounds that were made with those that the text asked for. A word with no match was not said."""
    first, texts = blocks[0], blocks[0].segment.text.split()
    wanted = [(word, sound) for word, sounds in enumerate(first.segment.sounds) for sound in sounds.split()]
    if len(texts) != len(first.segment.sounds):
        return []
    names = (name_of(first.segment, code) for block in blocks for code in block.committed.codes)
    made = [(name, len(list(frames))) for name, frames in groupby(names)]
    if max(len(wanted), len(made)) > _MOST_ALIGNED:
        return []
    edges_s = list(accumulate((frames * first.frame_s for _, frames in made), initial=first.start_s))
    matcher = SequenceMatcher(None, [sound for _, sound in wanted], [name for name, _ in made], autojunk=False)
    pairs = [(wanted[a + at][0], b + at) for a, b, size in matcher.get_matching_blocks() for at in range(size)]
    found = ((word, [run for _, run in group]) for word, group in groupby(pairs, itemgetter(0)))
    return [Word(texts[word], edges_s[runs[0]], edges_s[runs[-1] + 1], True) for word, runs in found]


def _estimated(blocks: list[Block]) -> list[Word]:
    texts, start_s = blocks[0].segment.text.split(), blocks[0].start_s
    edges = list(accumulate((len(text) + 1 for text in texts), initial=0))
    edges_s = [start_s + (blocks[-1].end_s - start_s) * edge / max(1, edges[-1]) for edge in edges]
    return [Word(text, edges_s[index], edges_s[index + 1], False) for index, text in enumerate(texts)]
