"""Finds when each word of a transcript is said, with PocketSphinx, a window at a time.

Its grammar is the transcript, but a word may be missing, and loose phones stand for speech that the transcript lacks.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pocketsphinx import Decoder, get_model_path

from dllm_tts.editing.words import Word

SAMPLE_RATE = 16_000
_FRAME_S = 0.01
_LAG_S = 0.013  # from the start of a frame's window to its centre
_WINDOW_S, _UNSETTLED_S, _SHORTEST_S = 15.0, 2.0, 0.1
_LONGEST_SEARCH_S = 300  # for the transcript, among speech that it lacks
_FILLERS = Path(__file__).with_name("fillers.dict")
_NEAR_WORDS, _FAR_WORDS = 100, 400
_LOOSE_PHONE, _LOOSE_PHONE_IF_LOST, _MISSING_WORD, _RIVAL = 1e-5, 1e-3, 1e-12, 1e-9  # chances
_WORST_FIT = -60.0  # PocketSphinx's score for a frame, beside that of the best sound
_ANCHOR_PHONES, _ANCHOR_PHONES_IF_LOST = 12, 18
_SILENT_SHARE, _MARGIN_S = 0.02, 0.6
_PEAK, _DITHER = 24_000, 8.0  # in steps of 16 bits; the model never met digital silence or an empty band

Arc = tuple[int, int, float] | tuple[int, int, float, str]


class Place(NamedTuple):
    """Where a word was found."""

    index: int  # type: ignore[assignment]  # in the transcript; -1 for speech that is not in it
    start_s: float
    end_s: float
    phones: tuple[str, ...]  # of the pronunciation that was used
    fit: float

    @property
    def sure(self) -> bool:
        return self.index >= 0 and self.fit > _WORST_FIT


def align(samples: np.ndarray, words: Sequence[Word]) -> Iterator[Place]:
    """All the speech of a 16 kHz recording, in order."""
    at_s, first, total_s = 0.0, 0, len(samples) / SAMPLE_RATE
    while True:
        end_s, settled_s = _window(at_s, total_s)
        found = _follow(samples, at_s, end_s, words, range(first, first + _NEAR_WORDS))
        good = _before_trouble(found, settled_s)
        if end_s == total_s and _phones(found[len(good) :]) < _ANCHOR_PHONES:
            yield from found
            return
        if not good:
            strays, anchor = _pick_up(samples, at_s, words, first)
            until_s, stop = (anchor[0].start_s - _LAG_S, anchor[0].index) if anchor else (total_s, len(words))
            yield from _hole(samples, at_s, until_s, words, range(first, stop), strays)
            if not (good := anchor):
                return
        yield from good
        at_s, first = good[-1].end_s - _LAG_S, good[-1].index + 1


def prefers(samples: np.ndarray, start_s: float, end_s: float, rival: Sequence[Word], usual: Sequence[Word]) -> bool:
    """Whether the `rival` words are clearly likelier than the `usual` ones to be what is said between two times."""
    words, arcs = [*rival, *usual], list[Arc]()
    for index in range(len(words)):
        source = 0 if index == len(rival) else index
        target = len(words) if index + 1 == len(rival) else index + 1
        arcs.append((source, target, 1.0 if index else _RIVAL, str(index)))
    found = _search(samples, start_s, end_s, words, arcs, len(words), _LOOSE_PHONE)
    return any(0 <= place.index < len(rival) for place in found)


def _window(at_s: float, total_s: float) -> tuple[float, float]:
    """Where it ends, and how much of it is settled. A word near its end may be cut short."""
    end_s = at_s + _WINDOW_S
    return (total_s, np.inf) if end_s + _UNSETTLED_S >= total_s else (end_s, end_s - _UNSETTLED_S)


def _follow(
    samples: np.ndarray, start_s: float, end_s: float, words: Sequence[Word], ahead: range, lost: bool = False
) -> list[Place]:
    """Follows some of the transcript from its first word, or if `lost`, from any word at any time."""
    words = words[ahead.start : ahead.stop]
    final = len(words) + 1
    arcs: list[Arc] = [(index, final, 1.0) for index in range(final)]
    for index in range(len(words)):
        arcs.append((index, index + 1, 1.0, str(index)))
        if index:
            arcs.append((index - 1, index + 1, _MISSING_WORD, str(index)))
        if index > 1 and lost:
            arcs += [(0, index + 1, _MISSING_WORD / index, str(index)), (index, 0, 1.0)]
    found = _search(samples, start_s, end_s, words, arcs, final, _LOOSE_PHONE_IF_LOST if lost else _LOOSE_PHONE)
    return [place._replace(index=place.index + ahead.start) if place.index >= 0 else place for place in found]


def _pick_up(samples: np.ndarray, at_s: float, words: Sequence[Word], first: int) -> tuple[list[Place], list[Place]]:
    """The speech until the transcript is heard again, and then the anchor that shows it, if there is one."""
    strays: list[Place] = []
    total_s, hopeless_s = len(samples) / SAMPLE_RATE, at_s + _LONGEST_SEARCH_S
    while at_s < min(total_s, hopeless_s):
        end_s, settled_s = _window(at_s, total_s)
        found = _follow(samples, at_s, end_s, words, range(first, first + _FAR_WORDS), lost=True)
        if anchor := next(_anchors(found, settled_s, _ANCHOR_PHONES_IF_LOST), None):
            return strays + [place._replace(index=-1) for place in found[: anchor.start]], found[anchor]
        at_s = settled_s - _UNSETTLED_S
        strays += [place._replace(index=-1) for place in found if place.end_s <= at_s]
    return strays + [Place(-1, at_s + _LAG_S, total_s, (), 0.0)] * (at_s < total_s), []


def _hole(
    samples: np.ndarray, start_s: float, end_s: float, words: Sequence[Word], left: range, strays: list[Place]
) -> list[Place]:
    """The speech between two anchors. If they are far apart, the words `left` are looked for beside each."""
    opening = _follow(samples, start_s, min(end_s, start_s + _WINDOW_S + _UNSETTLED_S), words, left[:_NEAR_WORDS])
    if end_s <= start_s + _WINDOW_S + _UNSETTLED_S:
        return opening
    if opening := list(takewhile(lambda place: place.sure, opening)):
        start_s, left = opening[-1].end_s - _LAG_S, range(opening[-1].index + 1, left.stop)
    closing_s = max(start_s, end_s - _WINDOW_S) if len(left) <= _NEAR_WORDS else end_s
    middle = [place for place in strays if start_s + _LAG_S <= place.start_s and place.end_s <= closing_s + _LAG_S]
    return opening + middle + _follow(samples, closing_s, end_s, words, left)


def _anchors(found: list[Place], settled_s: float, least_phones: int = _ANCHOR_PHONES) -> Iterator[slice]:
    """Runs of words that are too long, and fit too well, to be chance. A run comes again as it grows."""
    start = 0
    for number, place in enumerate(found):
        if not place.sure:
            start = number + 1
        elif found[number - 1].index != place.index - 1:
            start = number
        if _phones(found[start : number + 1]) >= least_phones and place.end_s <= settled_s:
            yield slice(start, number + 1)


def _before_trouble(found: list[Place], settled_s: float) -> list[Place]:
    """As far as anchors follow each other closely."""
    done = 0
    for anchor in _anchors(found, settled_s):
        if _phones([place for place in found[done : anchor.start] if not place.sure]) >= _ANCHOR_PHONES:
            break
        done = anchor.stop
    return found[:done]


def _phones(places: list[Place]) -> int:
    return sum(len(place.phones) for place in places)


def _search(
    samples: np.ndarray, start_s: float, end_s: float, words: Sequence[Word], arcs: list[Arc], final: int, loose: float
) -> list[Place]:
    """The best path. An arc names a word by its index. A decoder has state, so each search makes its own."""
    sound, start_s = _trimmed(samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)], start_s)
    if len(sound) < _SHORTEST_S * SAMPLE_RATE:
        return []
    decoder = Decoder(lm=None, dict=None, fdict=str(_FILLERS), fillprob=loose, bestpath=False, topn=2, loglevel="FATAL")
    said = {}
    for index, word in enumerate(words):
        for number, phones in enumerate(_pronunciations(word), 1):
            said[name := f"{index}({number})" if number > 1 else str(index)] = index, phones
            decoder.add_word(name, " ".join(phone[:2] for phone in phones), False)
    decoder.add_fsg("words", decoder.create_fsg("words", 0, final, arcs))
    decoder.activate_search("words")
    decoder.start_utt()
    decoder.process_raw(_pcm(sound), full_utt=True)
    decoder.end_utt()
    places = _places(decoder.seg() or (), said, decoder.logmath, start_s + _LAG_S)
    return [place._replace(end_s=min(place.end_s, len(samples) / SAMPLE_RATE)) for place in places]


def _places(
    segments: Any, said: dict[str, tuple[int, tuple[str, ...]]], logmath: Any, from_s: float
) -> Iterator[Place]:
    for segment in segments:
        if segment.word in said or segment.word.startswith("+"):
            index, phones = said.get(segment.word, (-1, (segment.word.strip("+"),)))
            start, end = segment.start_frame, segment.end_frame + 1
            fit = logmath.log(segment.ascore) / (end - start)
            yield Place(index, from_s + start * _FRAME_S, from_s + end * _FRAME_S, phones, fit)


def _trimmed(samples: np.ndarray, start_s: float) -> tuple[np.ndarray, float]:
    """Without long silence at either end, which would skew the mean spectrum that the model takes as its zero."""
    sizes, margin = np.abs(samples), round(_MARGIN_S * SAMPLE_RATE)
    if not len(loud := np.flatnonzero(sizes > _SILENT_SHARE * sizes.max(initial=0))):
        return samples[:0], start_s
    start = max(0, int(loud[0]) - margin)
    return samples[start : loud[-1] + margin], start_s + start / SAMPLE_RATE


def _pcm(samples: np.ndarray) -> bytes:
    level = _PEAK / float(np.abs(samples).max())
    return (level * samples + np.random.default_rng(0).normal(0, _DITHER, len(samples))).astype("<i2").tobytes()


def _pronunciations(word: Word) -> list[tuple[str, ...]]:
    """Ours, and then PocketSphinx's others, which have no stress and so borrow ours."""
    stresses = {phone[:2]: phone for phone in word.phones}
    others = (
        tuple(stresses.get(x, x + ("0" if x in ("AH", "IH", "ER") else "1" if x[0] in "AEIOU" else "")) for x in other)
        for other in _variants().get(word.key, ())
    )
    return list({tuple(phone[:2] for phone in phones): phones for phones in (*others, word.phones)}.values())


@cache
def _variants() -> dict[str, list[list[str]]]:
    """Every pronunciation of each word that has several."""
    entries = Path(get_model_path("en-us/cmudict-en-us.dict")).read_text(encoding="utf-8")
    variants = {}
    for word, first, others in re.findall(r"^([^ (]++) (.++)((?:\n\1\(.++)++)", entries, re.MULTILINE):
        variants[word] = [first.split(), *(line.split()[1:] for line in others.strip().splitlines())]
    return variants
