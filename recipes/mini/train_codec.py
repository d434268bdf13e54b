"""Trains the codec to match real features: `python -m recipes.mini.train_codec STEPS`."""

import sys

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dllm_tts.codecs.mini.network import CodecNetwork
from dllm_tts.text.phones import LEVELS
from dllm_tts.training.trainer import Schedule, Trainer
from recipes.mini.codec_data import Batch, CodecData
from recipes.mini.common import WORK

BATCH = 32


def losses(network: CodecNetwork, batch: Batch) -> dict[str, Tensor]:
    logits, timbre = network.listen(*batch.reference)
    rendering = network.render(batch.codes, timbre)
    # Both sides are heard under the room's noise, so the renderer is never asked to make that noise.
    rendered = rendering.envelope.logaddexp(batch.floor + np.log(2.0))
    real = batch.envelope.logaddexp(batch.floor)
    error = rendered - real
    pause = (batch.codes < LEVELS).repeat_interleave(2, 1)[..., None]
    return {
        "envelope": error.abs().mean(),
        # Loudness follows a power law; this term keeps the formants' peaks at their true height.
        "peaks": 2 * ((0.25 * rendered).exp() - (0.25 * real).exp()).square().mean().sqrt(),
        "edges": 0.5 * (error.diff(dim=1).abs().mean() + error.diff(dim=2).abs().mean()),
        "pauses": 0.02 * ((rendering.envelope + 15).relu() * pause).mean(),
        "pitch": 3 * ((rendering.octaves - batch.octaves).abs() * (0.1 + batch.voiced)).mean(),
        "voicing": 0.3 * F.binary_cross_entropy_with_logits(rendering.voicing, batch.voiced),
        "units": 0.15 * F.cross_entropy(logits.flatten(0, 1), batch.reference_units.flatten()),
    }


def main(steps: int) -> None:
    torch.manual_seed(0)
    data, network = CodecData(), CodecNetwork()
    compiled = torch.compile(losses)
    Trainer(network, Schedule(steps, learning_rate=1.5e-3), WORK / "codec").fit(
        lambda rng: compiled(network, data.batch(rng, BATCH))
    )


if __name__ == "__main__":
    main(int(sys.argv[1]))
