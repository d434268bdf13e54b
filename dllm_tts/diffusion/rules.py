"""DLLM-TTS's rule. A step makes two choices: a code for each masked cell, and which cells to reveal."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from dllm_tts.diffusion.chain import Chain
from dllm_tts.diffusion.loop import Choice, Considered, runners_up
from dllm_tts.diffusion.settings import GREEDY_BELOW, Settings

# In standard deviations: how far a step's timing strays at a temperature of one, and how far it hangs back for clarity.
_TIMING_SPREAD, _CARE = 0.25, 0.2


@dataclass
class Threshold:
    """How many cells go depends on the model's confidence, so the host looks at every step."""

    settings: Settings
    rng: np.random.Generator
    chain: Chain | None = None  # if given, the codes keep to it
    stops_at_eos: bool = False

    def choose(self, logits: Tensor, canvas: Tensor, masked: Tensor, step: int) -> tuple[Choice, Tensor]:
        cells, temperature = masked.cpu().numpy(), self.settings.temperature
        if self.chain is None:
            codes, confidence = propose(logits[0], temperature, self.rng)
        else:
            codes, confidence = propose_along(self.chain, logits[0], canvas.cpu().numpy(), cells, temperature, self.rng)
        chosen, forced = select(confidence, step, self.settings)
        return reveal(logits[0], cells, codes, confidence, chosen, forced)

    def commit(self, codes: np.ndarray) -> None:
        if self.chain is not None:
            self.chain.commit(codes)


def reveal(
    logits: Tensor, cells: np.ndarray, codes: np.ndarray, confidence: np.ndarray, chosen: np.ndarray, forced: np.ndarray
) -> tuple[Choice, Tensor]:
    """A rule's result, from a proposal for each of the masked `cells` and the indices of those that are `chosen`."""
    left = np.ones(len(cells), bool)
    left[chosen] = False
    columns = chosen, cells[chosen], codes[chosen], cells[left]
    rows, places, taken, rest = (torch.from_numpy(column).to(logits.device) for column in columns)
    chances, hurried, guesses, doubts = map(
        torch.from_numpy, (confidence[chosen], forced, codes[left], confidence[left])
    )
    others = runners_up(logits.index_select(0, rows).softmax(-1), taken)
    return Choice(places, taken, chances, hurried, Considered(rest, guesses, doubts, *others)), rest


def propose(logits: Tensor, temperature: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A code for each row of `logits`, and the probability that the model gives it."""
    probabilities = logits.softmax(-1)
    if temperature < GREEDY_BELOW:
        codes = logits.argmax(-1, keepdim=True)
    else:
        cumulative = (probabilities if temperature == 1 else (logits / temperature).softmax(-1)).cumsum(-1)
        # The draws come from NumPy, so a seed means the same on every device.
        draws = torch.from_numpy(1 - rng.random((len(logits), 1), np.float32)).to(logits.device)
        codes = torch.searchsorted(cumulative, draws * cumulative[:, -1:])
    return codes[:, 0].cpu().numpy(), probabilities.gather(1, codes)[:, 0].cpu().numpy()


def propose_along(
    chain: Chain, logits: Tensor, canvas: np.ndarray, cells: np.ndarray, temperature: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `propose`, but the codes say the chain's sounds in order, and all cells share their draws.

    Cells that draw apart disagree about where a sound ends, and make its variants flutter.
    """
    probabilities = logits.softmax(-1).cpu().numpy()
    grouped = np.zeros((len(cells), -(-logits.shape[1] // chain.variants), chain.variants), np.float32)
    grouped.reshape(len(cells), -1)[:, : logits.shape[1]] = probabilities
    timing, variant = map(NormalDist().cdf, temperature * rng.normal(0, [_TIMING_SPREAD, 1]) - [_CARE, 0])
    rows, sounds = np.arange(len(cells)), chain.propose(np.einsum("csv->cs", grouped), canvas, cells, timing)
    cumulative = grouped[rows, sounds].cumsum(1)
    codes = sounds * chain.variants + (cumulative < variant * cumulative[:, -1:]).sum(1)
    return codes, probabilities[rows, codes]


def select(confidence: np.ndarray, step: int, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Which of the masked cells to reveal, in rising order, and which of those are forced.

    Every cell above the threshold goes. The paper does not say what happens when none is; here the next in
    line make up an even share of the steps that are left, so a block always ends in time.
    """
    sure = confidence > settings.threshold
    share = -(-len(confidence) // (settings.steps - step))
    line = np.argsort(-confidence, kind="stable") if settings.order == "confidence" else np.arange(len(confidence))
    chosen = sure.copy()
    chosen[line[~sure[line]][: max(0, share - sure.sum())]] = True
    return np.flatnonzero(chosen), ~sure[chosen]
