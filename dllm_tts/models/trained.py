"""The paper's model over a published codec. With several codebooks, a frame is the sum of its codes, as in Luna-TTS."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dllm_tts.models.backbone import Backbone, BackboneConfig

MOST_POSITIONS = 2048
NEVER = -1e4  # a logit; guidance subtracts one row from another, so it has to be finite
MARKS = 2  # <text> and <EOS> have the text table's first rows
_TEXT, _END = -2, -1


def shorten_prompt(transcript: Sequence[int], codes: np.ndarray, most_frames: int) -> tuple[Sequence[int], np.ndarray]:
    """The start of a reference, and its share of the transcript."""
    share = min(1, most_frames / len(codes))
    return transcript[: min(round(share * len(transcript)), MOST_POSITIONS // 8)], codes[:most_frames]


class Layout:
    """The paper's prompt: the reference's transcript and codes, then `<text>`, the new text and `<EOS>`.

    `ids` is `[tokens, codebooks]`, where row n of the text table is written as -1 - n.
    """

    def __init__(
        self, transcript: Sequence[int], reference: np.ndarray, text: Sequence[int], most_frames: int = 0
    ) -> None:
        before, after = (
            np.tile(-1 - MARKS - np.array(tokens, np.int64)[:, None], reference.shape[1])
            for tokens in (transcript, [_TEXT, *text, _END])
        )
        self.ids = np.concatenate([before, reference, after])
        self.positions = np.arange(len(self.ids))[:, None]
        self.read_first = len(self.ids) - 1  # an unguided row sees only the <EOS>
        self.most_frames, self._length = most_frames, len(self.ids)

    def next_positions(self, frames: int) -> np.ndarray:
        return self._length + np.arange(frames)[:, None]

    def commit(self, codes: np.ndarray) -> None:
        self._length += len(codes)


class TrainedModel(nn.Module):
    """Text and codes have separate tables. Only the first codebook can say EOS, so speech ends on a whole frame."""

    causal_blocks, shifted = True, False

    def __init__(self, config: BackboneConfig, text_ids: int, codebooks: int, vocabulary: int) -> None:
        super().__init__()
        self.codebooks, self.eos_id, self.mask_id = codebooks, vocabulary, vocabulary + 1
        self.backbone = Backbone(config)
        self.text_embedding = nn.Embedding(MARKS + text_ids, config.width)
        self.code_embedding = nn.Embedding(codebooks * (vocabulary + 2), config.width)
        self.heads = nn.ModuleList(nn.Linear(config.width, vocabulary + (not n), False) for n in range(codebooks))

    def embed(self, ids: Tensor) -> Tensor:
        """`[tokens, width]` for a layout's ids, or for cells in their order."""
        ids = ids.view(-1, self.codebooks)
        offsets = torch.arange(self.codebooks, device=ids.device) * (self.mask_id + 1)
        frames = self.code_embedding(ids.clamp_min(0) + offsets).sum(1)
        return torch.where(ids[:, :1] < 0, self.text_embedding((-1 - ids[:, 0]).clamp_min(0)), frames)

    def head(self, hidden: Tensor) -> Tensor:
        """Logits of each code and then EOS, `[..., codebooks, vocabulary + 1]`."""
        first, *others = (head(hidden).float() for head in self.heads)
        return torch.stack([first, *(F.pad(logits, (0, 1), value=NEVER) for logits in others)], -2)
