"""Looks for skipped, repeated and endless speech, and for questions that do not rise.

`python -m benchmarks.robustness SENTENCES`, where the file has a sentence on each line and may be compressed with xz.
The sound is heard by wav2vec2, which has no language model to put back a word that was not said.
"""

import argparse
import lzma
import random
import re
import time
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, groupby, islice
from pathlib import Path
from typing import NamedTuple

import jiwer
import numpy as np
import soxr
import torch
from rapidfuzz.distance import Levenshtein
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor, logging

import dllm_tts
from benchmarks.common import machine
from dllm_tts import TTS, Finished, Speech, Voice
from dllm_tts.codecs.mini.analysis import SAMPLE_RATE, analyse
from dllm_tts.compute.packing import pack
from dllm_tts.voices import examples

RECOGNISER = "facebook/wav2vec2-base-960h"
MOST_WORDS = 60
LOST_WORDS, LOST_LETTERS = 2, 8  # a run of errors that is this much too short or too long is no mere mishearing
PHONE_S = 0.04, 0.3  # the least and the most for a phone on average, with the pauses
LONGEST_SILENCE_S = 1.5
RISE_SEMITONES = 1.0
THINGS = "apples bread candles paper string coffee buttons oranges pencils soap matches ribbons cheese nails".split()
LONE_WORDS = "Yes. No. Hello! Why? Stop! Tomorrow. Really? I. Oh. Seven. Absolutely. Goodbye. Who? Wait.".split()
REPEATED = "no very ha go never far round again knock la".split()
NUMBERED = (
    "It costs ${0}.{1}.",
    "Call 555-0{0} after {1} minutes.",
    "In 19{1} there were {0},{0} of them.",
    "{0}, {1}, {0}.",
)


class Heard(NamedTuple):
    faults: set[str]
    errors: int
    words: int
    text: str


class Listener:
    def __init__(self) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self.processor = Wav2Vec2Processor.from_pretrained(RECOGNISER)
        self.model = Wav2Vec2ForCTC.from_pretrained(RECOGNISER).eval()
        pack(self.model.wav2vec2.encoder, 32)

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray) -> str:
        padded = np.pad((samples - samples.mean()) / samples.std(), (1600, 1600 + -len(samples) % 8000))
        return self.processor.decode(self.model(torch.from_numpy(padded)[None]).logits[0].argmax(-1))


def texts(corpus: list[str], count: int, rng: random.Random) -> Iterator[tuple[str, str]]:
    """Each text's kind, and the text. One in twenty is long, and the first of those has sixty words."""
    questions, long_words = [text for text in corpus if text.endswith("?")], cycle(range(MOST_WORDS, 30, -3))
    short = [text for text in corpus if text.count(" ") < 7]
    makers = {
        "one word": lambda: rng.choice(LONE_WORDS if rng.random() < 0.5 else [f"{x.title()}." for x in THINGS]),
        "repeated": lambda: rng.choice([", ", " "]).join([rng.choice(REPEATED)] * rng.randint(3, 7)) + ".",
        "list": lambda: f"Bring {', '.join(rng.sample(THINGS, rng.randint(3, 8)))} and tea.",
        "numbers": lambda: rng.choice(NUMBERED).format(rng.randint(100, 999), rng.randint(10, 99)),
        "question": lambda: rng.choice(questions),
        "long": lambda: run_on(corpus, next(long_words), rng),
        "short": lambda: rng.choice(short),
        "ordinary": lambda: rng.choice(corpus),
    }
    kinds = [*makers, "one word", "question", *["short", "ordinary"] * 5]
    for kind in islice(cycle(kinds), count):
        yield kind, makers[kind]()


def run_on(corpus: list[str], length: int, rng: random.Random) -> str:
    clauses = (re.sub(r"[.?!]", "", text) for text in rng.choices(corpus, k=length))
    return " ".join(rng.choice([", and ", " and ", "; "]).join(clauses).split()[:length]).rstrip(",;:") + "."


def code_faults(tts: TTS, speech: Speech) -> Iterator[str]:
    """Where a model's codes name their sounds, they must be the text's, in order."""
    if any(isinstance(event, Finished) and event.reason == "length" for event in speech.trace.events):
        yield "endless: cut off at the limit"
    for segment, codes in zip(speech.trace.segments, speech.trace.replay(), strict=True):
        if segment.sounds:
            wanted = [name for name, _ in groupby(" ".join(segment.sounds).split())]
            made = [name for name, _ in groupby(name for name in map(tts.family.label, codes) if name != "pause")]
            edits = {edit.tag for edit in Levenshtein.editops(wanted, made)}
            yield from ["skipped: a phone in the codes"] * bool(edits & {"delete", "replace"})
            yield from ["repeated: a phone in the codes"] * ("insert" in edits)


def timing_faults(speech: Speech) -> Iterator[str]:
    phones = sum(len(word.split()) for segment in speech.trace.segments for word in segment.sounds)
    phones = phones or 0.8 * sum(map(str.isalpha, speech.trace.reading))
    yield from ["skipped: too brief for its phones"] * (speech.duration_s < PHONE_S[0] * phones)
    yield from ["endless: too long for its phones"] * (speech.duration_s > 0.5 + PHONE_S[1] * phones)
    hop = speech.sample_rate // 50
    powers = np.square(speech.audio[: len(speech.audio) // hop * hop]).reshape(-1, hop).mean(1)
    silences = [len(list(run)) for quiet, run in groupby(powers < powers.max() / 1000) if quiet]
    yield from ["endless: a long silence"] * (max(silences, default=0) / 50 > LONGEST_SILENCE_S)


def listen(listener: Listener, speech: Speech) -> Heard:
    said = " ".join(re.sub(r"[^A-Z']", " ", speech.trace.reading.upper()).split())
    heard = listener(soxr.resample(speech.audio, speech.sample_rate, SAMPLE_RATE))
    result, faults = jiwer.process_words(said, heard), set()
    for equal, run in groupby(result.alignments[0], lambda chunk: chunk.type == "equal"):
        chunks = list(run)
        wanted = result.references[0][chunks[0].ref_start_idx : chunks[-1].ref_end_idx]
        got = result.hypotheses[0][chunks[0].hyp_start_idx : chunks[-1].hyp_end_idx]
        words, letters = len(wanted) - len(got), len("".join(wanted)) - len("".join(got))
        if not equal and (words >= LOST_WORDS and letters >= LOST_LETTERS or not heard):
            faults.add("skipped: words in the sound")
        if not equal and -words >= LOST_WORDS and -letters >= LOST_LETTERS:
            faults.add("repeated: words in the sound")
    return Heard(faults, result.substitutions + result.deletions + result.insertions, len(said.split()), heard)


def final_semitones(speech: Speech) -> float:
    """The pitch of the last 150 ms of voiced sound."""
    pitch_hz = analyse(soxr.resample(speech.audio, speech.sample_rate, SAMPLE_RATE)).pitch_hz
    return float(12 * np.log2(np.median(pitch_hz[pitch_hz > 0][-15:]))) if pitch_hz.any() else float("nan")


def check_sentences(tts: TTS, voices: list[Voice], chosen: list[tuple[str, str]]) -> None:
    listener, faults, errors, words, faulty = Listener(), Counter(), Counter(), Counter(), 0
    for seed, (kind, text) in enumerate(chosen):
        speech = tts.speak(text, voices[seed % len(voices)], seed=seed)
        heard = listen(listener, speech)
        found = {*code_faults(tts, speech), *timing_faults(speech), *heard.faults}
        faults.update(found)
        errors[kind], words[kind], faulty = errors[kind] + heard.errors, words[kind] + heard.words, faulty + bool(found)
        if found:
            print(f"{seed}: {'; '.join(sorted(found))}\n  said  {text}\n  heard {heard.text.lower()}")
    lengths = [len(text.split()) for _, text in chosen]
    print(f"{faulty} of {len(chosen)} texts of {min(lengths)} to {max(lengths)} words have a fault: {dict(faults)}")
    rates = ", ".join(f"{kind} {errors[kind] / words[kind]:.1%}" for kind in words)
    print(f"WER by wav2vec2: {errors.total() / words.total():.1%} of {words.total():,} words ({rates})")


def check_questions(tts: TTS, voices: list[Voice], questions: list[str]) -> None:
    gaps = []
    for seed, text in enumerate(questions):
        asked, stated = (tts.speak(text[:-1] + mark, voices[seed % len(voices)], seed=seed) for mark in "?.")
        gaps.append(final_semitones(asked) - final_semitones(stated))
    print(
        f"{sum(gap > RISE_SEMITONES for gap in gaps)} of {len(gaps)} yes/no questions end over {RISE_SEMITONES:g} "
        f"semitone above the same words as a statement; the median gap is {np.nanmedian(gaps):+.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--model", default="mini")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--voices", nargs="+", default=list(examples()), help="names or clips")
    options = parser.parse_args()
    with (lzma.open if options.sentences.suffix == ".xz" else open)(options.sentences, "rt", encoding="utf-8") as file:
        corpus = [line.strip() for line in file if line.strip()]
    rng, tts = random.Random(options.seed), dllm_tts.load(options.model)
    voices = list(map(tts.voice, options.voices))
    check_sentences(tts, voices, list(texts(corpus, options.count, rng)))
    # Only those that open with their verb, so that the rule under test does not choose its own cases.
    questions = [text for text in corpus if re.fullmatch(r"(?:Is|Are|Do|Did|Can|Will|Have) [a-z' ]{6,50}\?", text)]
    questions = [text for text in questions if " or " not in text]
    check_questions(tts, voices, rng.choices(questions, k=max(1, options.count // 5)))
    print(f"{tts.name}, {len(voices)} voices; {machine()}; {time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
