"""Fills a gap with `mini`. A block sees all of itself, so one with real codes at both ends is an edit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from dllm_tts.codecs.mini.analysis import HOP
from dllm_tts.codecs.mini.codec import MiniDecoding
from dllm_tts.diffusion.loop import Job, Plan
from dllm_tts.diffusion.rules import Threshold
from dllm_tts.diffusion.settings import Settings
from dllm_tts.editing.bridge import Bridge, Route
from dllm_tts.editing.gaps import Gap, Phrase
from dllm_tts.editing.pace import PAUSE_S, usual_s
from dllm_tts.editing.timeline import Said
from dllm_tts.editing.words import written
from dllm_tts.family import Segment
from dllm_tts.models.mini import EOS, LONGEST_PAUSE_FRAMES, MASK, Layout
from dllm_tts.models.tokens import tokenize
from dllm_tts.text.phones import LEVELS, PARTS
from dllm_tts.voices import Voice

if TYPE_CHECKING:
    from dllm_tts.families.mini import Mini, Prompt

_FRAME_S = 0.02
_PAUSE = LEVELS // 2  # the code of silence
_CONTEXT_S = 1.5
_KNOWN_FRAMES = 14  # on each side of the gap within its blocks, or half as many if that saves a block
_LARGEST_BLOCK, _PAST_BLOCK = 64, 32
_LEAD_FRAMES, _TAIL_FRAMES = 2, 6  # of silence around a line, as in training
_MARKS = {".": ".", "!": ".", "?": "?"}  # any other pause is a comma

Items = list[Sequence[str] | str]


class MiniEditor:
    keeps_noise = False

    def __init__(self, family: "Mini") -> None:
        self.family = family

    def segments(self, gap: Gap, settings: Settings, seed: int, first: int) -> Iterator[Segment]:
        prompt = self.family.prompt(Voice(gap.samples, gap.sample_rate))
        for index, phrase in enumerate(gap.phrases, first):
            yield self._segment(gap, phrase, prompt, settings, np.random.default_rng([seed, index]), index)

    @torch.inference_mode()
    def _segment(
        self, gap: Gap, phrase: Phrase, prompt: "Prompt", settings: Settings, rng: np.random.Generator, index: int
    ) -> Segment:
        family, route = self.family, _route(phrase)
        tokens, before, after = _line(gap, phrase, prompt.encoding.codes)
        size, lead, given = _canvas(before, route.frames, after)
        past = before[: len(before) - lead]
        layout = _continuing(Layout(prompt.transcript, prompt.codes, tokens), past, len(given))
        blocks = family.denoiser(layout, size, prompt.past)
        for_codes, for_sound = rng.spawn(2)
        rule = Threshold(settings, for_codes, Bridge(route, lead))
        job = Job(blocks, rule, Plan(size, len(given), MASK, EOS if EOS in given else None), index, given)
        # These codes continue the speaker's own, so their pitch is already in range.
        encoding = replace(prompt.encoding, pitch_shifts=0 * prompt.encoding.pitch_shifts)
        sound = partial(_sound, family.codec.decoding(encoding, for_sound), past.tolist(), len(past))
        return Segment(written(phrase.words), job, sound)


def _route(phrase: Phrase) -> Route:
    phones, lengths_s = ["SIL"], [phrase.pauses_s[0]]
    for word, lengths, pause_s in zip(phrase.words, phrase.lengths_s, phrase.pauses_s[1:], strict=True):
        phones += [*word.phones, "SIL"]
        lengths_s += [*lengths, pause_s]
    return Route(phones, np.array(lengths_s) / _FRAME_S, int(np.ceil(phrase.duration_s / _FRAME_S)))


def _line(gap: Gap, phrase: Phrase, heard: np.ndarray) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The tokens of a line that holds the phrase, and its real codes before and after the phrase."""
    earlier = [said for said in gap.before if said.end_s > gap.start_s - _CONTEXT_S]
    later = [said for said in gap.after if said.start_s < gap.end_s + _CONTEXT_S]
    opening, before = _real(earlier, gap.start_s, heard)
    closing, after = _real(later, later[-1].end_s if later else 0, heard)
    items = [*opening, ","] if phrase.pauses_s[0] and opening and not isinstance(opening[-1], str) else opening
    for word in phrase.words:
        items += [word.phones, _MARKS.get(word.mark, ",")] if word.mark else [word.phones]
    items += closing
    if not isinstance(items[-1], str):
        items.append(_MARKS.get(later[-1].word.mark, ",") if later else ",")
    pause = _silence(later[0].start_s - gap.end_s if later and phrase.pauses_s[-1] else 0)
    return tokenize(items), np.r_[[_PAUSE] * _LEAD_FRAMES, before], np.r_[pause, after, [_PAUSE] * _TAIL_FRAMES]


def _real(words: list[Said], until_s: float, heard: np.ndarray) -> tuple[Items, np.ndarray]:
    """The codec's listener mishears some phones, so it settles only the timing and pitch of the transcript's."""
    items: Items = []
    codes = [np.zeros(0, int)]
    for said, next_s in zip(words, [*(said.start_s for said in words[1:]), until_s], strict=False):
        own = heard[round(said.start_s / _FRAME_S) : round(said.end_s / _FRAME_S)]
        pauses = next_s - said.end_s >= PAUSE_S
        items += [said.word.phones, _MARKS.get(said.word.mark, ",")] if pauses else [said.word.phones]
        route = Route(said.word.phones, usual_s(said.word, pauses), len(own))
        agreement = np.sum([own[:, None] // (LEVELS * size) == route.units // size for size in (1, PARTS)], 0)
        codes += [route.follow(2.0 * agreement, whole=False) * LEVELS + own % LEVELS]
        codes += [_silence(next_s - said.end_s)] if pauses else []
    return items, np.concatenate(codes)


def _silence(seconds: float) -> np.ndarray:
    return np.full(min(round(seconds / _FRAME_S), LONGEST_PAUSE_FRAMES), _PAUSE)


def _canvas(before: np.ndarray, frames: int, after: np.ndarray) -> tuple[int, int, np.ndarray]:
    """A block's size, the frame at which the gap starts, and the whole blocks that hold it."""
    wanted = frames + 2 * _KNOWN_FRAMES
    blocks = -(-(wanted - _KNOWN_FRAMES) // _LARGEST_BLOCK)
    size = min(_LARGEST_BLOCK, -(-wanted // blocks))
    known = blocks * size - frames
    lead = min(len(before), known - min(_KNOWN_FRAMES, known // 2))
    cells = np.r_[before[len(before) - lead :], [MASK] * frames, after, [EOS] * wanted]
    return size, lead, cells[: blocks * size]


def _continuing(layout: Layout, past: np.ndarray, frames: int) -> Layout:
    """Finished blocks are causal, as the prompt is, so the line's earlier codes can be read with it."""
    for at in range(0, len(past), _PAST_BLOCK):
        block = past[at : at + _PAST_BLOCK]
        layout.ids = np.r_[layout.ids, block]
        layout.positions = np.r_[layout.positions, layout.next_positions(len(block))]
        layout.commit(block)
    layout.most_frames = frames
    return layout


def _sound(decoding: MiniDecoding, line: list[int], past_frames: int, codes: Sequence[int], last: bool) -> np.ndarray:
    line += codes
    if not last:
        return np.zeros(0, np.float32)
    return decoding.decode(np.array(line), slice(0, len(line)))[2 * HOP * past_frames + HOP // 2 :]  # the vocoder lags
