"""Finds when each word of a transcript is said, with PocketSphinx, a window at a time.

Its grammar is the transcript, but a word may be missing, and loose phones stand for speech that the transcript lacks.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pocketsphinx import Decoder, get_model_path

from dllm_tts.editing.words import Word

SAMPLE_RATE = 16_000
_FRAME_S = 0.01
_LAG_S = 0.008  # from the start of a frame's window to the start of the hop at its centre
_WINDOW_S, _UNSETTLED_S = 15.0, 2.0
_NEAR_WORDS, _FAR_WORDS = 100, 400
_LOOSE_PHONE, _MISSING_WORD, _RIVAL = 1e-5, 1e-12, 1e-3  # chances
_WORST_FIT = -60.0  # PocketSphinx's score for a frame, beside that of the best sound
_ANCHOR_PHONES = 12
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
    while at_s < total_s:
        last = at_s + _WINDOW_S + _UNSETTLED_S >= total_s
        end_s = total_s if last else at_s + _WINDOW_S
        found = _follow(samples, at_s, end_s, words, first)
        settled_s = end_s if last else end_s - _UNSETTLED_S
        if not _anchored(found, settled_s) and len(words) - first > 3:
            further = _follow(samples, at_s, end_s, words, first, lost=True)
            found = further if _anchored(further, settled_s) else found
        anchored = _anchored(found, settled_s)
        if last and (not anchored or _accounts_for_all(found, len(words))):
            yield from found
            return
        if anchored:
            yield from anchored
            at_s, first = anchored[-1].end_s - _LAG_S, anchored[-1].index + 1
        else:
            at_s = settled_s - _UNSETTLED_S
            yield from (place._replace(index=-1) for place in found if place.end_s <= at_s)
    return places


def prefers(samples: np.ndarray, start_s: float, end_s: float, rival: Sequence[Word], usual: Sequence[Word]) -> bool:
    """Whether the `rival` words are clearly likelier than the `usual` ones to be what is said between two times."""
    words, arcs = [*rival, *usual], list[Arc]()
    for index in range(len(words)):
        source = 0 if index == len(rival) else index
        target = len(words) if index + 1 == len(rival) else index + 1
        arcs.append((source, target, 1.0 if index else _RIVAL, str(index)))
    return any(0 <= place.index < len(rival) for place in _search(samples, start_s, end_s, words, arcs, len(words)))


def _follow(
    samples: np.ndarray, start_s: float, end_s: float, words: Sequence[Word], first: int, lost: bool = False
) -> list[Place]:
    """Follows the transcript from its word `first`, or if `lost`, from any later one."""
    ahead = words[first : first + (_FAR_WORDS if lost else _NEAR_WORDS)]
    final = len(ahead) + 1
    arcs: list[Arc] = [(len(ahead), final, 1.0)]
    for index in range(len(ahead)):
        arcs += [(index, index + 1, 1.0, str(index)), (index, final, 1.0)]
        if index:
            arcs.append((index - 1, index + 1, _MISSING_WORD, str(index)))
        if index > 1 and lost:
            arcs.append((0, index + 1, _MISSING_WORD, str(index)))
    found = _search(samples, start_s, end_s, ahead, arcs, final)
    return [place._replace(index=place.index + first) if place.index >= 0 else place for place in found]


def _anchored(found: list[Place], settled_s: float) -> list[Place]:
    """As far as the last run of words that is too long and fits too well to be chance."""
    phones, count = 0, 0
    for number, place in enumerate(found):
        follows = number and found[number - 1].index == place.index - 1
        phones = (phones if follows else 0) + len(place.phones) if place.sure else 0
        if phones >= _ANCHOR_PHONES and place.end_s <= settled_s:
            count = number + 1
    return found[:count]


def _accounts_for_all(found: list[Place], words: int) -> bool:
    rest = found[len(_anchored(found, np.inf)) :]
    return sum(len(place.phones) for place in rest) < _ANCHOR_PHONES or words - 1 in (x.index for x in rest if x.sure)


def _search(
    samples: np.ndarray, start_s: float, end_s: float, words: Sequence[Word], arcs: list[Arc], final: int
) -> list[Place]:
    """The best path. An arc names a word by its index. A decoder has state, so each search makes its own."""
    fillers = str(Path(__file__).with_name("fillers.dict"))
    decoder = Decoder(
        lm=None, dict=None, fdict=fillers, fillprob=_LOOSE_PHONE, bestpath=False, topn=2, loglevel="FATAL"
    )
    said = {}
    for index, word in enumerate(words):
        for number, phones in enumerate(_pronunciations(word), 1):
            said[name := f"{index}({number})" if number > 1 else str(index)] = index, phones
            decoder.add_word(name, " ".join(phone[:2] for phone in phones), False)
    decoder.add_fsg("words", decoder.create_fsg("words", 0, final, arcs))
    decoder.activate_search("words")
    decoder.start_utt()
    decoder.process_raw(_pcm(samples[round(start_s * SAMPLE_RATE) : round(end_s * SAMPLE_RATE)]), full_utt=True)
    decoder.end_utt()
    return list(_places(decoder.seg() or (), said, decoder.logmath, start_s + _LAG_S))


def _places(
    segments: Any, said: dict[str, tuple[int, tuple[str, ...]]], logmath: Any, from_s: float
) -> Iterator[Place]:
    for segment in segments:
        if segment.word in said or segment.word.startswith("+"):
            index, phones = said.get(segment.word, (-1, (segment.word.strip("+"),)))
            start, end = segment.start_frame, segment.end_frame + 1
            fit = logmath.log(segment.ascore) / (end - start)
            yield Place(index, from_s + start * _FRAME_S, from_s + end * _FRAME_S, phones, fit)


def _pcm(samples: np.ndarray) -> bytes:
    level = _PEAK / max(float(np.abs(samples).max(initial=0)), 1e-6)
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
    variants = defaultdict(list)
    for word, first, others in re.findall(r"^([^ (]++) (.++)((?:\n\1\(.++)++)", entries, re.MULTILINE):
        variants[word] += [first.split(), *(line.split()[1:] for line in others.strip().splitlines())]
    return dict(variants)
