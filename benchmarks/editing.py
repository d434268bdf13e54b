"""Edits each target recording of FOLDER/meta.lst once, and judges the results: python -m benchmarks.editing FOLDER

The edits follow from the texts and the lists below alone. `--timing` measures time and memory instead.
"""

import argparse
import re
import resource
import tempfile
import time
from collections import Counter
from itertools import cycle, product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import jiwer
import numpy as np
import soundfile
from pyloudnorm import Meter

import dllm_tts
from benchmarks.common import machine
from dllm_tts.editing.aligning import align
from dllm_tts.editing.recording import Recording
from dllm_tts.editing.splicing import FADE_S
from dllm_tts.evaluation.pairs import read_pairs
from dllm_tts.evaluation.scorers import Recogniser

# Ordinary words and less common ones take turns.
OPENERS = "Perhaps, Nevertheless, Yesterday, Reluctantly, Of course, Meanwhile, Sometimes, Inevitably, Last night"
NOUNS = """garden, lantern, window, cathedral, money, pelican, old house, marmalade, children, telescope, river,
    compass, morning, avalanche, table, silver trumpet, doctor, porcupine"""
ADJECTIVES = "little, peculiar, very good, crimson, happy, formidable, strange, meticulous, seven"
CLOSERS = "today, indefinitely, again, in November, at home, thereafter, for a while, somewhat abruptly, tomorrow"


class Case(NamedTuple):
    clip: Path
    text: str
    kind: str
    place: str
    to: str
    words: str  # those that are added, or else those that are deleted


def cases(listing: Path) -> list[Case]:
    lists = (OPENERS, NOUNS, ADJECTIVES, CLOSERS)
    openers, nouns, adjectives, closers = (cycle(re.split(r",\s+", words)) for words in lists)
    sources = {"replace": (openers, nouns, nouns), "insert": (openers, adjectives, closers)}
    found, turns = [], cycle(product(("replace", "insert", "delete"), enumerate(("start", "middle", "end"))))
    for pair, (kind, (number, place)) in zip(read_pairs(listing), turns, strict=False):
        text = pair.text
        words = list(re.finditer(r"[\w'’-]+", text))
        third = len(words) // 3
        word = (words[0], max(words[third:-third], key=lambda match: len(match[0])), words[-1])[number]
        (start, end), new = word.span(), next(sources[kind][number]) if kind in sources else ""
        kept = {"start": f"{new} {word[0]}", "middle": f"{new} {word[0]}", "end": f"{word[0]} {new}"}
        to = text[:start] + (kept[place] if kind == "insert" else new) + text[end:]
        found.append(Case(pair.recording, text, kind, place, to, new or word[0]))
    return found


def is_untouched(before: np.ndarray, after: np.ndarray, changes: list) -> bool:
    kept_before = np.delete(before, np.r_[tuple(change.source for change in changes)], 0)
    return np.array_equal(kept_before, np.delete(after, np.r_[tuple(change.span for change in changes)], 0))


def sharpness(samples: np.ndarray, span: slice, rate: int) -> float:
    """The largest second difference in either cross-fade, over the largest in the 0.1 s on each side of it."""
    bends, fade, reach = np.pad(np.abs(np.diff(samples, 2)), rate), round(2 * FADE_S * rate) + 4, rate // 10
    starts = (span.start + rate - 3, span.stop + rate - fade + 1)
    around = (np.r_[bends[at - reach : at], bends[at + fade : at + fade + reach]].max() for at in starts)
    return max(bends[at : at + fade].max() / usual for at, usual in zip(starts, around, strict=True))


def level_lu(samples: np.ndarray, span: slice, rate: int, reach_s: float = 1.0) -> float:
    """The span's loudness, looped if it is too short to measure, less that of the second on each side."""
    meter, reach, new = Meter(rate), round(reach_s * rate), samples[span]
    around = np.r_[samples[max(0, span.start - reach) : span.start], samples[span.stop : span.stop + reach]]
    return meter.integrated_loudness(np.resize(new, max(len(new), rate))) - meter.integrated_loudness(around)


def quality(tts: dllm_tts.TTS, chosen: list[Case], whisper: Recogniser, scratch: Path) -> None:
    right, tried, texts, levels, joins, untouched = Counter(), Counter(), [], [], [], 0
    edits = [tts.edit(case.clip, case.to, case.text, seed=seed) for seed, case in enumerate(chosen)]
    for case, edit in zip(chosen, edits, strict=True):
        edit.save(scratch)
        (before, rate), (after, saved_rate) = soundfile.read(case.clip), soundfile.read(scratch)
        untouched += saved_rate == rate and is_untouched(before, after, edit.changes)
        joins += [sharpness(after, change.span, rate) for change in edit.changes]
        levels += [level_lu(after, change.span, rate) for change in edit.changes if change.new]
        heard = whisper.transcribe(Recording.open(scratch).speech)
        wanted, got, words = (whisper.normalise(text).split() for text in (case.to, heard, case.words))
        meant, said = (sum(x[at : at + len(words)] == words for at in range(len(x))) for x in (wanted, got))
        done = said <= meant if case.kind == "delete" else said >= max(1, meant)
        tried[case.kind, case.place] += 1
        right[case.kind, case.place] += done
        texts.append((" ".join(wanted), " ".join(got)))
        if not done:
            print(f"missed: {case.kind} “{case.words}” in {case.clip.name}: {heard}")
    for kind, place in tried:
        print(f"{kind} at the {place}: {right[kind, place]} of {tried[kind, place]}")
    heard_count, added = (sum(n for (kind, _), n in counts.items() if kind != "delete") for counts in (right, tried))
    print(f"New words heard: {heard_count} of {added} ({heard_count / added:.1%})")
    print(f"WER of {len(texts)} edited sentences: {jiwer.wer(*map(list, zip(*texts, strict=True))):.1%}")
    print(f"Every other sample is the original's in {untouched} of {len(chosen)} saved files")
    print(f"Sharpness of a join beside its surroundings: median {median(joins):.2f}, greatest {max(joins):.2f}")
    print(f"Level beside the neighbours: {min(levels):+.1f} to {max(levels):+.1f} LU")


def timing(tts: dllm_tts.TTS, chosen: list[Case], scratch: Path) -> None:
    """Aligning is timed inside the edit. The first edit also reads the aligner's dictionary."""
    chosen, spent_s = sorted(chosen, key=lambda case: abs(soundfile.info(case.clip).duration - 5)), []
    clips, rate = [soundfile.read(case.clip)[0] for case in chosen], soundfile.info(chosen[0].clip).samplerate

    def timed_align(*arguments: Any) -> list:
        start = time.perf_counter()
        places = list(align(*arguments))
        spent_s.append(time.perf_counter() - start)
        return places

    for seconds in 10, 10, 10, 60, 600:
        parts, texts, turns = [], [], cycle(zip(clips, chosen, strict=True))
        while sum(map(len, parts)) < (seconds - 1) * rate:
            clip, case = next(turns)
            parts.append(clip)
            texts.append(case.text)
        soundfile.write(scratch, np.concatenate(parts), rate)
        words = (text := " ".join(texts)).split()
        to = " ".join([*words[: len(words) // 2], "lantern", *words[len(words) // 2 + 1 :]])
        with patch("dllm_tts.editing.timeline.align", timed_align):
            start = time.perf_counter()
            length_s = tts.edit(scratch, to, text, seed=0).original.duration_s
        edit_s, peak_mb = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{length_s:.0f} s: edited in {edit_s:.2f} s, of which aligning {spent_s[-1]:.2f} s; peak {peak_mb:.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="It holds meta.lst; or name another list.")
    parser.add_argument("--whisper", default="openai/whisper-small")
    parser.add_argument("--timing", action="store_true")
    given = parser.parse_args()
    tts, chosen = dllm_tts.load("mini"), cases(given.folder / "meta.lst" if given.folder.is_dir() else given.folder)
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        if given.timing:
            timing(tts, chosen, Path(folder, "long.wav"))
        else:
            quality(tts, chosen, Recogniser(given.whisper), Path(folder, "edited.wav"))


if __name__ == "__main__":
    main()
