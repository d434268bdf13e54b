"""Lines for the language model. The corpora have no punctuation, so the readers' pauses and pitch supply it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from dllm_tts.codecs.mini.analysis import contour
from dllm_tts.codecs.mini.network import to_codes
from dllm_tts.models.mini import LONGEST_PAUSE_FRAMES, Layout
from dllm_tts.models.tokens import tokenize
from dllm_tts.text.phones import LEVELS, PARTS, UNITS
from recipes.mini.corpus import Clip, clips

PAUSE = LEVELS // 2  # the code of silence
SHORTEST_PAUSE_FRAMES, FULL_STOP_FRAMES = 6, 27
LEAD_FRAMES, TAIL_FRAMES = 2, 6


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
    octaves, median = contour(clip.pitch_hz)
    codes = to_codes(clip.units[::2], octaves - median)
    units = clip.units.astype(int)
    phone_counts = np.cumsum((units > 0) & (units % PARTS == 0) & (np.diff(units, prepend=0) != 0))[::2]
    phrases, words = [], []
    for word, following in zip(clip.words, [*clip.words[1:], None], strict=True):
        words.append(word)
        pause = (following[2] - word[3]) // 2 if following else FULL_STOP_FRAMES
        if pause >= SHORTEST_PAUSE_FRAMES:
            frames = np.arange((words[0][2] + 1) // 2, min((word[3] + 1) // 2, len(codes)))
            frames = frames[codes[frames] != PAUSE]
            tune = octaves[: word[3]][clip.pitch_hz[: word[3]] > 0][-30:] - median
            rises = len(tune) == 30 and np.median(tune[-8:]) > max(2 / 12, np.median(tune[:15]) + 2 / 12)
            mark = "," if pause < FULL_STOP_FRAMES else "?" if rises else "."
            spoken = phone_counts[frames] - phone_counts[frames[0]]
            phrases.append(Phrase([w[1] for w in words], codes[frames], spoken, mark, min(pause, LONGEST_PAUSE_FRAMES)))
            words = []
    return phrases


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


class LineData:
    def __init__(self) -> None:
        sessions = defaultdict(list)
        for clip in clips():
            sessions[clip.session] += _phrases(clip)
        self.sessions = [phrases for phrases in sessions.values() if len(phrases) > 1]
        # Every run of phrases that leaves one over for the prompt, as (frames, session, first, last).
        spans = []
        for index, phrases in enumerate(self.sessions):
            for first in range(len(phrases)):
                frames = LEAD_FRAMES + TAIL_FRAMES
                for last in range(first, min(first + 8, len(phrases) - (first == 0))):
                    frames += len(phrases[last].codes)
                    spans.append((frames, index, first, last))
                    frames += phrases[last].pause_frames
        self.spans = np.array(sorted(spans))

    def draw(self, rng: np.random.Generator, frames: tuple[int, int], prompt_frames: int) -> tuple[Layout, Line]:
        """A line whose length is within `frames`, prompted by other speech from the same sitting."""
        _, index, first, last = self.spans[rng.integers(*np.searchsorted(self.spans[:, 0], frames))]
        phrases = self.sessions[index]
        others = phrases[max(0, first - 8) : first] + phrases[last + 1 : last + 9]
        prompt = _join(others[rng.integers(max(1, len(others) - 3)) :][:5])
        reference = _misheard(prompt.codes[:prompt_frames], rng)
        transcript = prompt.tokens[: prompt.spoken[len(reference) - 1] + 1] if rng.random() < 0.5 else []
        line = _join(phrases[first : last + 1])
        return Layout(transcript, reference, line.tokens), line


def _misheard(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Swaps some phones for others, as the codec's listener does on a real reference."""
    phones = UNITS // PARTS
    swap = np.where(rng.random(phones) < 0.2, rng.integers(1, phones, phones), np.arange(phones))
    swap[0] = 0
    return swap[codes // (PARTS * LEVELS)] * PARTS * LEVELS + codes % (PARTS * LEVELS)
