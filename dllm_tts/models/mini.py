"""The `mini` family: the paper's model over phones and pitch levels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dllm_tts.diffusion.chain import Chain
from dllm_tts.models.backbone import Backbone, BackboneConfig
from dllm_tts.models.tokens import MARK_IDS, TOKENS, Cursor, token_units
from dllm_tts.text.phones import LEVELS, PARTS, UNITS

CODES = UNITS * LEVELS
EOS, MASK = CODES, CODES + 1
FRAMES_PER_TOKEN = 4
LONGEST_PAUSE_FRAMES = 18  # in training lines, and so in prompts and in speech
_FIRST_TOKEN = MASK + 1
_PROMPT = _FIRST_TOKEN + TOKENS  # added to an id in the reference's part of the prompt
_FAR = -600
_PART_FRAMES = 7  # about the longest that a reader holds a third of a phone
_BRIEFEST_LINE_FRAMES = 15  # the model never heard a lone “Ah”, and would say it as briefly as in a sentence
_FADE_FRAMES = 6  # of silence after such a line, since the model expects to have ended by then
_PROMPT_FRAMES = 200


def shorten_prompt(transcript: list[int], codes: np.ndarray) -> tuple[list[int], np.ndarray]:
    """The first four seconds of a reference, without its long pauses, and their share of its transcript."""
    frames = np.arange(len(codes))
    last_sound = np.maximum.accumulate(np.where(codes >= PARTS * LEVELS, frames, 1 - LONGEST_PAUSE_FRAMES))
    spoken = codes[frames - last_sound <= LONGEST_PAUSE_FRAMES]
    share = min(1, _PROMPT_FRAMES / len(spoken))
    return transcript[: min(round(share * len(transcript)), _PROMPT_FRAMES // 3)], spoken[:_PROMPT_FRAMES]


def chain(text: Sequence[int]) -> Chain:
    """The units that say `text`, and then EOS. A frame is longer than the briefest part of a phone, so may pass one."""
    units = np.array([unit for token in text for unit in token_units(token)] + [EOS // LEVELS])
    in_phone = units % UNITS > 0
    most_frames = np.where(in_phone, _PART_FRAMES, LONGEST_PAUSE_FRAMES)
    most_frames[-1] = 10**6  # EOS fills its block
    least_frames = in_phone * (_BRIEFEST_LINE_FRAMES // max(1, in_phone.sum()))
    least_frames[-2] = _FADE_FRAMES * least_frames.any()
    return Chain(units, in_phone, most_frames, LEVELS, least_frames)


class Layout:
    """One line's prompt, and the positions of the frames that follow it.

    The order is the paper's: the reference's transcript and codes, then the new text. Positions have two axes.
    One counts tokens. The other puts each block beside the text that it has reached, which lets a model this
    small keep its place; the paper has the first alone.
    """

    def __init__(self, transcript: Sequence[int], reference: np.ndarray, text: Sequence[int]) -> None:
        voice = np.r_[np.array(transcript, int) + _FIRST_TOKEN, reference] + _PROMPT
        line = np.array([*text, MARK_IDS["<eos>"]]) + _FIRST_TOKEN
        self.ids = np.r_[voice, line]
        self.read_first = len(voice)  # it is causal, so no text changes its keys and values
        reading = np.r_[np.full(len(voice), _FAR), np.arange(len(line)) * FRAMES_PER_TOKEN]
        self.positions = np.column_stack([reading, np.arange(len(self.ids))])
        self.most_frames = 50 + 10 * len(text)
        self._cursor = Cursor(text)
        self._length = len(self.ids)

    def next_positions(self, frames: int) -> np.ndarray:
        """`[frames, axes]` for the block after those that are committed."""
        return np.arange(frames)[:, None] + [self._cursor.place * FRAMES_PER_TOKEN, self._length]

    def commit(self, codes: np.ndarray) -> None:
        self._cursor.advance(codes)
        self._length += len(codes)


class MiniModel(nn.Module):
    """Embeddings and heads are factorised: a code's probability is its unit's times its pitch level's."""

    eos_id, mask_id = EOS, MASK
    causal_blocks, shifted = True, False
    rows: Tensor

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.backbone = Backbone(config)
        self.embedding = nn.Embedding(UNITS // PARTS + UNITS + LEVELS + 2 + TOKENS + 2, config.width)
        self.code_head = nn.Linear(config.width, UNITS + 1 + LEVELS)
        nn.init.normal_(self.embedding.weight, std=0.3)
        self.register_buffer("rows", _embedding_rows(), persistent=False)

    def embed(self, ids: Tensor) -> Tensor:
        """`[..., width]` for codes and for a layout's ids."""
        return self.embedding(self.rows[ids]).sum(-2)

    def head(self, hidden: Tensor) -> Tensor:
        """Log-probabilities of each code and then EOS, `[..., CODES + 1]`."""
        logits = self.code_head(hidden).float()
        units, levels = logits[..., : UNITS + 1].log_softmax(-1), logits[..., UNITS + 1 :].log_softmax(-1)
        return torch.cat([(units[..., :UNITS, None] + levels[..., None, :]).flatten(-2), units[..., UNITS:]], -1)


def _embedding_rows() -> Tensor:
    """The four rows that are summed for each id: phone, unit, level and part of the prompt."""
    codes = torch.arange(CODES)
    first_unit = UNITS // PARTS
    factors = [codes // (LEVELS * PARTS), first_unit + codes // LEVELS, first_unit + UNITS + codes % LEVELS]
    first_other = first_unit + UNITS + LEVELS
    others = first_other + torch.arange(2 + TOKENS)
    rows = torch.cat([torch.stack(factors, 1), others[:, None].expand(-1, 3)])
    parts = [torch.full((len(rows), 1), first_other + len(others) + part) for part in range(2)]
    return torch.cat([torch.cat([rows, part], 1) for part in parts])
