"""Checks a released model on its real weights: both we and its makers speak, and Whisper writes down both.

It fails unless our codes equal theirs for most sentences, our WER is low and near theirs, and the watermark is found.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch

import dllm_tts
from benchmarks.common import SENTENCES
from dllm_tts.audio.provenance import inspect
from dllm_tts.evaluation.scorers import SAMPLE_RATE, Recogniser
from dllm_tts.evaluation.scores import count_errors
from dllm_tts.loading import fetch
from dllm_tts.voices import examples
from parity.makers import their_speaker, whole_voice

MOST_WER, MOST_WER_GAP = 0.10, 0.04


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="chatterbox-flash, omnivoice, or a folder with a copy of one")
    parser.add_argument("--whisper", default="openai/whisper-small")
    parser.add_argument("--out", type=Path, default=Path("build/verify"), help="where the speech is left, to listen to")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False  # codes can match only in full precision
    ours = dllm_tts.load(options.model, device, "float32")
    theirs, whisper = their_speaker(fetch(options.model), device), Recogniser(options.whisper)

    def errors(text: str, samples: np.ndarray) -> tuple[int, ...]:
        heard = whisper.transcribe(soxr.resample(samples, ours.sample_rate, SAMPLE_RATE))
        return count_errors(whisper.normalise(text), whisper.normalise(heard))[:2]

    rows = []
    for seed, (name, text) in enumerate(zip(examples(), SENTENCES, strict=False)):
        speech = ours.speak(text, whole_voice(name), seed=seed)
        speech.save(path := options.out / f"{ours.name}-{name}-ours.wav")
        codes, samples = theirs(name)(text, seed)
        soundfile.write(options.out / f"{ours.name}-{name}-makers.wav", samples, ours.sample_rate)
        same, marked = speech.trace.replay() == codes, inspect(path).marked
        rows.append((same, marked, *errors(text, speech.audio), errors(text, samples)[1]))
        print("{}: same codes {}, watermark {}, {} words, errors: ours {}, theirs {}".format(name, *rows[-1]))
    same, marked, words, our_errors, their_errors = np.sum(rows, 0)
    checks = {
        f"the same codes in {same} of {len(rows)}": same > len(rows) / 2,  # rounding can tip a near tie
        f"watermark found in {marked} of {len(rows)}": marked == len(rows),
        f"our WER {our_errors / words:.1%}": our_errors / words <= MOST_WER,
        f"their WER {their_errors / words:.1%}": (our_errors - their_errors) / words <= MOST_WER_GAP,
    }
    for finding, passed in checks.items():
        print("ok    " if passed else "FAILED", finding)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    try:
        main()
    except dllm_tts.DllmTtsError as error:
        sys.exit(str(error))
