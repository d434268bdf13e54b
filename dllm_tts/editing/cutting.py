"""Decides what to cut from a recording for each difference, and which pauses stay."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dllm_tts.editing.aligning import Place
from dllm_tts.editing.comparing import Difference
from dllm_tts.editing.pace import PAUSE_S
from dllm_tts.editing.timeline import Timeline, spoken_s
from dllm_tts.editing.words import Word, quoted
from dllm_tts.errors import TextError

_MARGIN_S = 0.04  # of a pause goes with the word beside it, whose onset or decay it may hold
_SCRAP_S = 0.15  # speech that the transcript lacks, but too brief to be more than part of a word
_STRAY_WORD_S = 0.8
_MOST_MISSING = 2


class Cut(NamedTuple):
    old: Sequence[Word]
    new: Sequence[Word]  # the last has a mark only if a pause follows, whether made or real
    start_s: float
    end_s: float
    opening: str = ""  # the mark before the new words, if a pause must be made for it
    open_before: bool = False  # whether the recording already pauses there
    open_after: bool = False


class _Site(NamedTuple):
    """The old words' extent, and the nearest speech that stays."""

    start_s: float
    end_s: float
    earlier_s: float | None
    later_s: float | None


def cuts(timeline: Timeline, new: Sequence[Word], differences: list[Difference], total_s: float) -> Iterator[Cut]:
    for difference in _apart(timeline, differences):
        old, words = [timeline.words[at] for at in difference.old], [new[at] for at in difference.new]
        site = _site(timeline, difference.old, total_s)
        opening = new[difference.new.start - 1].mark if difference.new.start else ""
        if not words:
            yield Cut(old, words, *_deletion(site, total_s))
        elif site.end_s > site.start_s:
            # Where the speaker ran through a mark, the new words do too.
            opening *= opening != timeline.words[difference.old.start - 1].mark
            yield _replacement(old, words, site, opening, total_s)
        else:
            yield _insertion(old, words, site, opening, total_s)


def _apart(timeline: Timeline, differences: list[Difference]) -> list[Difference]:
    """Joins those that have no found word between them."""
    kept: list[Difference] = []
    for difference in differences:
        if kept and timeline.between(kept[-1].old).stop >= timeline.between(difference.old).start:
            difference = kept.pop().through(difference)
        kept.append(difference)
    return kept


def _site(timeline: Timeline, old: range, total_s: float) -> _Site:
    places, around = timeline.places, timeline.between(old)
    found = [number for number in around if places[number].index >= 0]
    if found:
        first, stop = found[0], found[-1] + 1
        if _goes_too(places[around.start : first], places[first], old[0]):
            first = around.start
        if _goes_too(places[stop : around.stop], places[stop - 1], old[-1]):
            stop = around.stop
    else:  # what is said in the place of words that were not found goes for them
        first, stop = around.start, around.stop
        if not old:  # an insertion cuts nothing, and keeps beside a word of the transcript
            first = stop = first or stop
    _check(timeline, old, around, places[first:stop])
    earlier_s, later_s = places[first - 1].end_s if first else None, places[stop].start_s if places[stop:] else None
    if first == stop:
        return _Site(earlier_s or 0.0, earlier_s or 0.0, earlier_s, later_s)
    return _Site(places[first].start_s, min(places[stop - 1].end_s, total_s), earlier_s, later_s)


def _goes_too(stray: list[Place], beside: Place, index: int) -> bool:
    """Whether speech that the transcript lacks is part of the word `index`, which is being cut."""
    extent_s = stray[-1].end_s - stray[0].start_s if stray else 0.0
    apart_s = max(stray[0].start_s - beside.end_s, beside.start_s - stray[-1].end_s) if stray else 0.0
    return apart_s < PAUSE_S and extent_s <= (_SCRAP_S if beside.sure and beside.index == index else _STRAY_WORD_S)


def _check(timeline: Timeline, old: range, around: range, going: list[Place]) -> None:
    """Refuses to guess where the transcript is too wrong."""
    places, words = timeline.places, timeline.words
    first = places[around.start - 1].index + 1 if around.start else 0
    stop = places[around.stop].index if around.stop < len(places) else len(words)
    unsure = len(old) - sum(place.sure for place in going)
    lost = min(old.start - first, stop - old.stop) > _MOST_MISSING or unsure > max(_MOST_MISSING, len(old) / 2)
    if lost or spoken_s([place for place in going if place.index < 0]) > _STRAY_WORD_S * (unsure + 1):
        near = quoted(words[max(0, old.start - 2) : old.stop + 2])
        raise TextError(f"The transcript does not match the recording at {near}; correct it there.")


def _pauses(site: _Site, total_s: float) -> tuple[float, float]:
    return site.start_s - (site.earlier_s or 0.0), (total_s if site.later_s is None else site.later_s) - site.end_s


def _margin(pause_s: float, most_s: float = _MARGIN_S) -> float:
    return min(pause_s / 2, most_s)


def _deletion(site: _Site, total_s: float) -> tuple[float, float]:
    """Of the pauses on either side, the longer stays."""
    before_s, after_s = _pauses(site, total_s)
    if site.start_s == site.end_s:
        return site.start_s, site.end_s
    if site.later_s is not None and (site.earlier_s is None or before_s >= after_s):
        return site.start_s - _margin(before_s), site.later_s - _margin(after_s)
    return site.start_s - before_s + _margin(before_s), site.end_s + _margin(after_s)


def _replacement(old: list[Word], new: list[Word], site: _Site, opening: str, total_s: float) -> Cut:
    before_s, after_s = _pauses(site, total_s)
    open_before, open_after = site.earlier_s is None or before_s >= PAUSE_S, site.later_s is None or after_s >= PAUSE_S
    if not open_after and new[-1].mark == old[-1].mark:
        new = [*new[:-1], new[-1]._replace(mark="")]
    start_s, end_s = site.start_s - _margin(before_s), site.end_s + _margin(after_s)
    return Cut(old, new, start_s, end_s, "" if open_before else opening, open_before, open_after)


def _insertion(old: list[Word], new: list[Word], site: _Site, opening: str, total_s: float) -> Cut:
    """In a pause, the words join the phrase that their punctuation says they belong to."""
    pause_s = _pauses(site, total_s)[1]
    is_open = pause_s >= PAUSE_S or site.earlier_s is None or site.later_s is None
    if site.later_s is None or (site.earlier_s is not None and new[-1].mark and not opening):
        at_s = site.start_s + _margin(pause_s, PAUSE_S if opening else _MARGIN_S / 2)
        return Cut(old, new, at_s, at_s, opening, False, is_open)
    at_s = site.later_s - _margin(pause_s, PAUSE_S if new[-1].mark else _MARGIN_S / 2)
    return Cut(old, new, at_s, at_s, "" if is_open else opening, is_open, False)
