"""Fills a gap with OmniVoice, whose one canvas holds the real frames on both sides."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import soxr

from dllm_tts.diffusion.loop import Job, Plan
from dllm_tts.diffusion.scheduled import Layered, generator
from dllm_tts.diffusion.settings import Settings
from dllm_tts.editing.gaps import Gap
from dllm_tts.editing.timeline import Said
from dllm_tts.editing.words import written
from dllm_tts.family import Segment
from dllm_tts.models.omnivoice.prompt import punctuated
from dllm_tts.runtime.canvas import FullCanvas

if TYPE_CHECKING:
    from dllm_tts.families.omnivoice import OmniVoice

_LEAST_CONTEXT_S = 2.0  # with less, the words that are cut are also given, as a reference


class OmniVoiceEditor:
    keeps_noise = True

    def __init__(self, family: "OmniVoice") -> None:
        self.family = family

    def segments(self, gap: Gap, settings: Settings, seed: int, first: int) -> Iterator[Segment]:
        family, model = self.family, self.family.model
        samples = soxr.resample(gap.samples, gap.sample_rate, family.sample_rate)
        before = self._codes(samples, gap.start_s, gap.before[0].start_s if gap.before else gap.start_s)
        after = self._codes(samples, gap.end_s, gap.after[-1].end_s if gap.after else gap.end_s)
        transcript, reference = None, None
        if gap.old and len(before) + len(after) < _LEAST_CONTEXT_S * family.frame_rate:
            transcript = punctuated(_text(gap.old))
            reference = self._codes(samples, gap.old[0].start_s, gap.old[-1].end_s)
        for index, phrase in enumerate(gap.phrases, first):
            masks = np.full((max(1, round(phrase.duration_s * family.frame_rate)), model.codebooks), model.mask_id)
            given = np.concatenate([before, masks, after])
            text = " ".join(filter(None, [_text(gap.before), written(phrase.words), _text(gap.after)]))
            # Without the token that asks for clean speech, the new words keep the sound of the room.
            prompt = model.prompt(family.prompter.ids(text, transcript, "en", None, False), reference)
            canvas = FullCanvas(model, family.run, prompt, len(given), settings.guidance)
            rule = Layered(settings, model.codebooks, model.mask_id, generator(seed, index, family.device))
            plan = Plan(len(given), len(given), model.mask_id, codebooks=model.codebooks)
            yield Segment(written(phrase.words), Job(canvas, rule, plan, index, given), self._sound)

    def _codes(self, samples: np.ndarray, edge_s: float, far_s: float) -> np.ndarray:
        """`[frames, codebooks]` from one time to another, before or after it. A frame ends exactly at the first."""
        codec = self.family.codec
        edge, frames = round(edge_s * codec.sample_rate), int(np.ceil(abs(far_s - edge_s) * codec.frame_rate))
        if not frames:
            return np.zeros((0, codec.codebooks), int)
        # The encoder also hears a second on each side, so the frames at the edges are as they are in the whole.
        spare = codec.frame_rate
        start = edge - (frames * (far_s < edge_s) + spare) * codec.hop
        padding = (frames + spare + 1) * codec.hop
        heard = np.pad(samples, padding)[start + padding :][: (frames + 2 * spare) * codec.hop]
        return codec.codes(heard)[spare:-spare]

    def _sound(self, codes: Sequence[int], _: bool) -> np.ndarray:
        codec = self.family.codec
        return np.nan_to_num(codec.decode(np.reshape(codes, (-1, codec.codebooks))), posinf=1, neginf=-1)


def _text(words: list[Said]) -> str:
    return written([said.word for said in words])
