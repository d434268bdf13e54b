"""An ablation's results as a table and a plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dllm_tts.evaluation.ablations import Result
from dllm_tts.storage import replacing


class Measure(NamedTuple):
    label: str
    scale: float
    digits: int


MEASURES = {
    "wer": Measure("WER %", 100, 1),
    "similarity": Measure("Similarity", 1, 3),
    "rtf": Measure("RTF", 1, 3),
    "cpu_rtf": Measure("CPU RTF", 1, 3),
    "passes": Measure("Passes a block", 1, 1),
}
_SETTINGS = {"steps": "Steps", "block_size": "Block size"}
_WITH_INTERVALS = ("wer", "similarity", "rtf")


def table(results: Sequence[Result]) -> list[list[str]]:
    """The headings, and then a row for each result."""
    rows = [["Varied", *_SETTINGS.values(), *(measure.label for measure in MEASURES.values())]]
    for sweep, point, scores, _ in results:
        cells = [_SETTINGS[sweep].lower(), *(str(point.get(name, "")) for name in _SETTINGS)]
        for name, (_, scale, digits) in MEASURES.items():
            value, low, high = (f"{x * scale:.{digits}f}" for x in scores[name])
            cells.append(f"{value} ({low}–{high})" if name in _WITH_INTERVALS else value)
        rows.append(cells)
    return rows


def notes(results: Sequence[Result]) -> list[str]:
    """One take on which the model or Whisper repeats itself can outweigh all the others."""
    return [
        f"At {_SETTINGS[sweep].lower()} {point[sweep]}, WER includes more errors than words for {len(names)} "
        f"pair{'s' * (len(names) > 1)}: {', '.join(names[:5])}{', …' * (len(names) > 5)}."
        for sweep, point, _, names in results
        if names
    ]


def save_table(path: Path, results: Sequence[Result], caption: str) -> None:
    headings, *rows = table(results)
    lines = (f"| {' | '.join(cells)} |\n" for cells in (headings, ["---"] * len(headings), *rows))
    with replacing(path) as scratch:
        parts = f"{caption}\n", "".join(lines), *(f"{note}\n" for note in notes(results))
        scratch.write_text("\n".join(parts), encoding="utf-8")


def save_plot(path: Path, results: Sequence[Result], caption: str) -> None:
    """A row for each sweep and a column for each measure, with 95% intervals."""
    from matplotlib.figure import Figure

    sweeps = list(dict.fromkeys(result.sweep for result in results))
    figure = Figure(figsize=(10, 0.6 + 2.6 * len(sweeps)), layout="constrained")
    figure.suptitle(caption, fontsize=10, wrap=True, parse_math=False)
    for sweep, row in zip(sweeps, figure.subplots(len(sweeps), len(_WITH_INTERVALS), squeeze=False), strict=True):
        own = [result for result in results if result.sweep == sweep]
        places = [result.point[sweep] for result in own]
        for name, axes in zip(_WITH_INTERVALS, row, strict=True):
            label, scale, _ = MEASURES[name]
            values, lows, highs = zip(*([x * scale for x in result.scores[name]] for result in own), strict=True)
            axes.vlines(places, lows, highs, alpha=0.45, linewidth=3)
            axes.plot(places, values, marker="o")
            axes.set_xscale("log", base=2)
            axes.set_xticks(places, list(map(str, places)))
            axes.set(xlabel=_SETTINGS[sweep], ylabel=label, ylim=(None if name == "similarity" else 0, None))
            axes.minorticks_off()
            axes.grid(alpha=0.25)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=120)
