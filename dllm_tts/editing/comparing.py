"""Finds the fewest changes that turn one text into another."""

from collections.abc import Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel

from dllm_tts.editing.words import Word, sounds


class Difference(NamedTuple):
    """The words that go, and those that take their place. Either may be none."""

    old: range
    new: range

    def moved(self, words: int) -> "Difference":
        return Difference(*(range(side.start + words, side.stop + words) for side in self))

    def through(self, later: "Difference") -> "Difference":
        return Difference(range(self.old.start, later.old.stop), range(self.new.start, later.new.stop))


def differences(old: Sequence[Word], new: Sequence[Word]) -> list[Difference]:
    """In order, and without those that sound the same."""
    found: list[Difference] = []
    for step in Indel.opcodes([word.key for word in old], [word.key for word in new]):
        if step.tag != "equal":
            found.append(Difference(range(step.src_start, step.src_end), range(step.dest_start, step.dest_end)))
            while len(found) > 1 and (joined := _joined(found[-2], found[-1], old, new)):
                found[-2:] = [joined]
    for index, difference in enumerate(found):
        earliest = found[index - 1].old.stop + 1 if index else 0
        latest = found[index + 1].old.start - 1 if index + 1 < len(found) else len(old)
        options = [x for x in _equivalents(difference, old, new) if earliest <= x.old.start and x.old.stop <= latest]
        found[index] = max(options, key=lambda option: _neatness(option, old, new))
    return [x for x in found if sounds([old[at] for at in x.old]) != sounds([new[at] for at in x.new])]


def _joined(first: Difference, second: Difference, old: Sequence[Word], new: Sequence[Word]) -> Difference | None:
    """One difference for the two, if they touch, or if only a repeated word keeps them apart."""
    between = second.old.start - first.old.stop
    if second.moved(-between) in _equivalents(second, old, new):
        return first.through(second.moved(-between))
    return first.moved(between).through(second) if first.moved(between) in _equivalents(first, old, new) else None


def _equivalents(difference: Difference, old: Sequence[Word], new: Sequence[Word]) -> list[Difference]:
    """Among repeated words, an insertion or a deletion gives the same text at several places."""
    if difference.old and difference.new:
        return [difference]
    words, side = (old, difference.old) if difference.old else (new, difference.new)
    shifts = [0]
    for way, edge in ((1, side.start), (-1, side.start - 1)):
        at = edge
        while 0 <= at < len(words) - len(side) and words[at].key == words[at + len(side)].key:
            at += way
            shifts.append(at - edge)
    return [difference.moved(shift) for shift in shifts]


def _neatness(difference: Difference, old: Sequence[Word], new: Sequence[Word]) -> int:
    """How many of its edges are at punctuation, where a cut is least heard."""
    words, side = (old, difference.old) if difference.old else (new, difference.new)
    return sum(not edge or bool(words[edge - 1].mark) for edge in (side.start, side.stop))
