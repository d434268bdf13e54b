"""Lines for `mini`'s language model. Their punctuation comes from the readers' pauses, and some are made questions."""

from typing import NamedTuple

import numpy as np

from dllm_tts.codecs.mini.analysis import contour
from dllm_tts.codecs.mini.network import LEVEL_EDGES
from dllm_tts.models.mini import LONGEST_PAUSE_FRAMES, Layout
from dllm_tts.models.tokens import tokenize
from dllm_tts.text.phones import LEVELS, PARTS, PHONE_IDS, PHONES, UNITS
from dllm_tts.training.shards import Clip

PAUSE = LEVELS // 2  # the code of silence
SHORTEST_PAUSE_FRAMES, FULL_STOP_FRAMES = 6, 27
LEAD_FRAMES, TAIL_FRAMES = 2, 6
# A line's frames, and how often it is drawn. Short lines are cheap; long ones teach the far positions.
_LENGTHS = {24: 0.01, 48: 0.06, 80: 0.12, 112: 0.16, 144: 0.16, 176: 0.14, 235: 0.14, 295: 0.1, 380: 0.07, 500: 0.04}
_LENGTH_SLACK = 0.4
_QUESTION_SHARE, _LAST_WORDS_SHARE = 0.15, 0.08
_VOICED = [PHONE_IDS[name] for name in PHONES if name[-1].isdigit() or name in "L M N NG R W Y".split()]
_STRESSED = [PHONE_IDS[name] for name in PHONES if name.endswith("1")]


class Phrase(NamedTuple):
    """Speech between two pauses."""

    words: list[list[str]]
    codes: np.ndarray
    phones: np.ndarray  # which of the phrase's phones each frame speaks
    mark: str
    pause_frames: int


class Line(NamedTuple):
    tokens: list[int]
    codes: np.ndarray
    spoken: np.ndarray  # which token each frame speaks


def _phrases(clip: Clip) -> list[Phrase]:
    codes, pitch_hz, units = clip.codes[:, 0], clip.features["pitch_hz"].ravel(), clip.features["units"].ravel()
    (octaves, median), aligned = contour(pitch_hz), clip.notes["words"]
    phone_counts = np.cumsum((units > 0) & (units % PARTS == 0) & (np.diff(units, prepend=0) != 0))[::2]
    phrases, words = [], []
    for word, following in zip(aligned, [*aligned[1:], None], strict=True):
        words.append(word)
        pause = (following[2] - word[3]) // 2 if following else FULL_STOP_FRAMES
        if pause >= SHORTEST_PAUSE_FRAMES:
            frames = np.arange((words[0][2] + 1) // 2, min((word[3] + 1) // 2, len(codes)))
            frames = frames[codes[frames] != PAUSE]
            tune = octaves[: word[3]][pitch_hz[: word[3]] > 0][-30:] - median
            rises = len(tune) == 30 and np.median(tune[-8:]) > max(2 / 12, np.median(tune[:15]) + 2 / 12)
            mark = "," if pause < FULL_STOP_FRAMES or rises else "."
            spoken = phone_counts[frames] - phone_counts[frames[:1]]
            phrases.append(Phrase([w[1] for w in words], codes[frames], spoken, mark, min(pause, LONGEST_PAUSE_FRAMES)))
            words = []
    return [phrase for phrase in phrases if len(phrase.codes)]


def _last_words(phrase: Phrase, count: int) -> Phrase:
    """Readers seldom say a word alone, but the last of a phrase is drawn out and falls as a lone one does."""
    skipped = sum(map(len, phrase.words[:-count]))
    kept = phrase.phones >= skipped
    ending = phrase._replace(
        words=phrase.words[-count:], codes=phrase.codes[kept], phones=phrase.phones[kept] - skipped
    )
    return ending if kept.any() else phrase


def _asked(phrase: Phrase, rng: np.random.Generator) -> Phrase:
    """With the tune of a question, which readers seldom give: low on the last stressed vowel, and then a steep rise."""
    phones, frames = phrase.codes // (PARTS * LEVELS), np.arange(len(phrase.codes))
    stressed, voiced = (np.flatnonzero(np.isin(phones, kind)) for kind in (_STRESSED, _VOICED))
    if not len(stressed):
        return phrase
    start = np.searchsorted(phrase.phones, phrase.phones[stressed[-1]])
    rise = np.interp(frames, [start, start + 0.8 * (voiced[-1] - start) + 1], [0, 1]) ** 1.5
    low, high = rng.uniform(-2, 0.5) / 12, rng.uniform(6, 10) / 12
    levels = np.digitize(low + (high - low) * rise, LEVEL_EDGES)
    own = phrase.codes % LEVELS
    levels = np.rint(own + (levels - own) * np.interp(frames, [start - 6, start], [0, 1])).astype(int)
    return phrase._replace(codes=phrase.codes - own + levels, mark="?")


def _join(phrases: list[Phrase]) -> Line:
    items: list[list[str] | str] = []
    codes, spoken, tokens = [np.full(LEAD_FRAMES, PAUSE)], [np.zeros(LEAD_FRAMES, int)], 1
    for phrase in phrases:
        pause = TAIL_FRAMES if phrase is phrases[-1] else phrase.pause_frames
        phones = sum(map(len, phrase.words))
        items += [*phrase.words, phrase.mark]
        codes += [phrase.codes, np.full(pause, PAUSE)]
        spoken += [tokens + phrase.phones, np.full(pause, tokens + phones)]
        tokens += phones + 1
    return Line(tokenize(items), np.concatenate(codes), np.concatenate(spoken))


def draw_line(clip: Clip, other: Clip | None, rng: np.random.Generator) -> tuple[Layout, Line]:
    """A run of the clip's phrases, prompted by the `other` clip or else by the rest of this one."""
    phrases, wanted = _phrases(clip), rng.choice(list(_LENGTHS), p=list(_LENGTHS.values()))
    ends = np.cumsum([0, *(len(phrase.codes) + phrase.pause_frames for phrase in phrases)])
    firsts, lasts = np.triu_indices(len(ends), 1)
    misses = np.abs(np.log((ends[lasts] - ends[firsts]) / wanted)) + _LENGTH_SLACK * rng.random(len(firsts))
    first, last = firsts[misses.argmin()], lasts[misses.argmin()]
    others = _phrases(other) if other else phrases[:first] + phrases[last:]
    prompt = _join(others[rng.integers(max(1, len(others) - 3)) :][:5])
    prompt_frames = rng.integers(40, 100) if rng.random() < 0.6 else rng.integers(100, 201)
    reference = _misheard(prompt.codes[:prompt_frames], rng)
    transcript = prompt.tokens[: prompt.spoken[len(reference) - 1] + 1] if rng.random() < 0.5 else []
    *opening, ending = phrases[first:last]
    if rng.random() < _LAST_WORDS_SHARE:
        opening, ending = [], _last_words(ending, int(rng.integers(1, 3)))
    line = _join([*opening, _asked(ending, rng) if rng.random() < _QUESTION_SHARE else ending])
    return Layout(transcript, reference, line.tokens), line


def _misheard(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Swaps some phones for others, as the codec's listener does on a real reference."""
    phones = UNITS // PARTS
    swap = np.where(rng.random(phones) < 0.2, rng.integers(1, phones, phones), np.arange(phones))
    swap[0] = 0
    return swap[codes // (PARTS * LEVELS)] * PARTS * LEVELS + codes % (PARTS * LEVELS)
