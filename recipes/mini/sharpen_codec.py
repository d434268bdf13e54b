"""Goes on training the codec against two critics: `python -m recipes.mini.sharpen_codec STEPS`.

Matching features alone gives their average, which sounds muffled and like nobody in particular.
"""

import sys

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.func import functional_call

from dllm_tts.codecs.mini.analysis import BANDS
from dllm_tts.codecs.mini.network import NOISE, CodecNetwork
from dllm_tts.layers import ContextBlock
from dllm_tts.text.phones import LEVELS, UNITS
from dllm_tts.training.trainer import Schedule, Trainer
from recipes.mini.codec_data import Batch, CodecData
from recipes.mini.common import WORK
from recipes.mini.train_codec import BATCH, reconstruct

JUDGED = 16  # of a batch's examples, counted from its end, where the references are clean


class Critics(nn.Module):
    """One judges small patches of the spectrogram. The other judges whole frames, knowing what they should say."""

    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.ModuleList(
            [nn.Conv2d(2, 32, 5, 2, 2), nn.Conv2d(32, 48, 3, 2, 1), nn.Conv2d(48, 64, 3, 2, 1)]
        )
        self.patch_head = nn.Conv2d(64, 1, 3, 1, 1)
        self.embed_frame = nn.Linear(4 * BANDS, 128)
        self.embed_unit = nn.Embedding(UNITS, 128)
        self.blocks = nn.ModuleList(ContextBlock(128, 192, dilation) for dilation in (1, 2, 1))
        self.frame_head = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, 1))
        nn.init.normal_(self.embed_unit.weight, std=0.2)

    def forward(self, envelope: Tensor, units: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each critic's verdicts, and the activations behind them."""
        detail = envelope - F.avg_pool2d(envelope, 5, 1, 2, count_include_pad=False)
        both = torch.stack([(envelope + 7) / 3, 2 * detail], -1)
        patch, frame = (
            both.permute(0, 3, 1, 2),
            self.embed_frame(both.reshape(len(both), -1, 4 * BANDS)) + self.embed_unit(units),
        )
        activations = []
        for convolution, block in zip(self.patches, self.blocks, strict=True):
            patch, frame = F.leaky_relu(convolution(patch), 0.2), block(frame)
            activations += [patch, frame]
        return [self.patch_head(patch).float(), self.frame_head(frame).float()], activations


def contest(codec: CodecNetwork, critics: Critics, batch: Batch, noise: Tensor) -> dict[str, Tensor]:
    """Both sides' losses (least-squares GAN). Each reaches only its own side's weights, so one step serves both."""
    losses, rendered, real = reconstruct(codec, batch, noise)
    del losses["edges"]  # it rewards smoothness wherever detail cannot be predicted
    rendered, real, units = rendered[-JUDGED:], real[-JUDGED:], batch.codes[-JUDGED:] // LEVELS
    verdicts, activations = critics(torch.cat([real, rendered.detach()]), units.repeat(2, 1))
    frozen = {name: weight.detach() for name, weight in critics.named_parameters()}
    fooled, imitations = functional_call(critics, frozen, (rendered, units))
    truths = [activation[:JUDGED].detach().float() for activation in activations]
    return losses | {
        "critics": 0.5 * sum((v[:JUDGED] - 1).square().mean() + v[JUDGED:].square().mean() for v in verdicts),
        "fooling": 0.15 * sum((verdict - 1).square().mean() for verdict in fooled),
        "matching": 0.1
        * sum((x - truth).abs().mean() / truth.abs().mean() for x, truth in zip(imitations, truths, strict=True)),
    }


def main(steps: int) -> None:
    torch.manual_seed(0)
    data, codec, critics = CodecData(), CodecNetwork(), Critics()
    codec.load_state_dict(load_file(WORK / "codec/weights.safetensors"))
    compiled = torch.compile(contest)

    def objective(rng: np.random.Generator) -> dict[str, Tensor]:
        batch = data.batch(rng, BATCH)
        return compiled(codec, critics, batch, torch.randn(*batch.codes.shape, NOISE))

    schedule = Schedule(steps, learning_rate=1e-3, decay_share=0.5, seed=1)
    Trainer(nn.ModuleDict({"codec": codec, "critics": critics}), schedule, WORK / "sharpened").fit(objective)


if __name__ == "__main__":
    main(int(sys.argv[1]))
