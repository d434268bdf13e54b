"""How far `mini`'s 8-bit graphs are from torch in float32: `python -m benchmarks.rounding [CHECKPOINT]`."""

import copy
import sys
from collections.abc import Iterator

import numpy as np
import torch

import dllm_tts
from benchmarks.common import SENTENCES
from dllm_tts.families.mini import denoiser
from dllm_tts.models.frontend import lines
from dllm_tts.models.mini import MASK, Layout
from dllm_tts.runtime.cache import Caches
from dllm_tts.voices import examples


@torch.inference_mode()
def divergences(tts: dllm_tts.TTS, text: str, voice: dllm_tts.Voice, size: int) -> Iterator[float]:
    """KL divergence in nats for masked cells, as the model's own speech is uncovered block by block."""
    family, prompt, rng = tts.family, tts.prompt(voice), np.random.default_rng(0)
    (line,) = lines(family.reading(text), family.lexicon)
    layout = Layout(prompt.transcript, prompt.codes, line.tokens)
    pair = (
        denoiser(family.model, Caches(family.model.backbone), copy.deepcopy(layout), size),
        family.denoiser(layout, size),
    )
    (codes,) = tts.speak(text, voice, seed=0).trace.replay()
    for block in np.reshape(codes[: len(codes) // size * size], (-1, size)):
        for masked in (size, size // 2, 1):
            cells = torch.from_numpy(np.sort(rng.permutation(size)[:masked]))
            canvas = torch.from_numpy(block).index_fill(0, cells, MASK)
            exact, rough = (blocks.logits(blocks.forward([blocks], [canvas])[0], cells)[0] for blocks in pair)
            yield from (exact.exp() * (exact - rough)).sum(-1).tolist()
        for blocks in pair:
            blocks.commit(block)


def renderings(tts: dllm_tts.TTS, voice: dllm_tts.Voice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The envelope, octaves and voicing of the voice's own codes, each from torch and from the graph."""
    encoding, plain = tts.prompt(voice).encoding, copy.copy(tts.family.codec)
    plain.graph = None
    return zip(*(codec.render(encoding.codes, encoding.timbre) for codec in (plain, tts.family.codec)), strict=True)


def main() -> None:
    tts = dllm_tts.load(sys.argv[1] if sys.argv[1:] else "mini", "cpu")
    voices = [tts.voice(name) for name in examples()]
    nats = [
        x for pair in zip(SENTENCES, voices, strict=False) for x in divergences(tts, *pair, tts.defaults.block_size)
    ]
    print(f"A masked cell's probabilities: KL divergence {np.mean(nats):.4f} nats, at most {max(nats):.3f}")
    envelope, octaves, _ = np.mean([[np.std(a - b) for a, b in renderings(tts, voice)] for voice in voices], 0)
    print(f"The renderer: {10 / np.log(10) * envelope:.2f} dB in the envelope, {1200 * octaves:.1f} cents in pitch")


if __name__ == "__main__":
    main()
