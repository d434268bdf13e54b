"""Draws a trace as one heatmap for each block: steps against positions."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from anyascii import anyascii

from dllm_tts.diffusion.events import Revealed, Started
from dllm_tts.diffusion.trace import Trace
from dllm_tts.errors import OutputError
from dllm_tts.storage import check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
MOST_BLOCKS = 48
_COLUMNS = 4
_MASKED, _SETTLED_ALPHA = (0.886, 0.91, 0.941, 1.0), 0.45


def check_figure_path(path: str | os.PathLike[str]) -> None:
    check_writable(path)
    if Path(path).suffix.lower() not in SUFFIXES:
        raise OutputError(f"Cannot write {path}: the name must end in one of {', '.join(SUFFIXES)}.")


def save_figure(trace: Trace, path: str | os.PathLike[str]) -> None:
    check_figure_path(path)
    with replacing(path) as scratch:
        heatmaps(trace).savefig(scratch, dpi=150)


def heatmaps(trace: Trace) -> "Figure":
    """The first `MOST_BLOCKS` blocks, or as many codebooks of blocks; the title says so if there are more."""
    from matplotlib import colormaps
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    blocks, segments = trace.blocks(), trace.segments
    first, layered = segments[0], segments[0].codebooks > 1
    shown, columns = (blocks[: MOST_BLOCKS // first.codebooks], 1) if layered else (blocks[:MOST_BLOCKS], _COLUMNS)
    rows = -(-len(shown) // columns)
    height = 1.5 + (4.5 if layered else 1.7) * rows
    figure = Figure(figsize=(11, height))
    margins = {"left": 0.055, "right": 0.985, "top": 1 - 0.9 / height, "bottom": 0.95 / height}
    grid = figure.add_gridspec(rows, columns, wspace=0.1, hspace=0.12 if layered else 0.3, **margins)
    for index, (block, steps) in enumerate(shown):
        axes = figure.add_subplot(grid[index])
        _draw(axes, steps, segments[block.segment])
        axes.set_title(f"Block {index + 1}: {len(steps)} steps", fontsize=9, loc="left", pad=3)
        lowest, leftmost = index + columns >= len(shown), index % columns == 0
        axes.tick_params(labelsize=8, length=0, labelbottom=lowest or layered, labelleft=leftmost)
        axes.set_xlabel("Position" * lowest, fontsize=9)
        axes.set_ylabel("Codebook, and steps within it" if layered else "Step" * leftmost, fontsize=9)

    reading = _drawable(trace.reading[:200])
    reading = reading if len(reading) <= 110 else reading[:110].rsplit(" ", 1)[0] + " …"
    by_threshold = "threshold" in first.controls
    about = (
        f"{first.model}, seed {first.seed}, {f'threshold {first.settings.threshold:g}, ' * by_threshold}{first.rule}"
    )
    part = f"; the first {len(shown)} of {len(blocks)} blocks" if len(shown) < len(blocks) else ""
    figure.text(0.055, 1 - 0.3 / height, f"“{reading}”", fontsize=11, parse_math=False)
    figure.text(0.055, 1 - 0.53 / height, about + part, fontsize=9, color="0.3", parse_math=False)
    teal = colormaps["viridis"](0.45)
    keys = {
        "Masked": ("s", _MASKED),
        "Newly revealed": ("s", teal),
        "Settled": ("s", (*teal[:3], _SETTLED_ALPHA)),
    } | ({"Forced": (".", "white")} if by_threshold else {})
    handles = [Line2D([], [], ls="", marker=m, mfc=c, mec="k" if m == "." else "none", ms=9) for m, c in keys.values()]
    figure.legend(
        handles, list(keys), loc="lower left", ncols=4, frameon=False, fontsize=9, bbox_to_anchor=(0.04, 0.1 / height)
    )
    bar = figure.add_axes((0.785, 0.28 / height, 0.19, 0.11 / height))
    figure.colorbar(ScalarMappable(cmap="viridis"), bar, orientation="horizontal").ax.tick_params(labelsize=8)
    figure.text(0.775, 0.28 / height, "Confidence", fontsize=9, ha="right")
    return figure


def _drawable(text: str) -> str:
    """Spells in Latin letters what the font lacks."""
    from matplotlib.font_manager import findfont, get_font

    known = get_font(findfont("DejaVu Sans")).get_charmap()
    return "".join(character if ord(character) in known else anyascii(character) for character in text)


def _draw(axes: "Axes", steps: list[Revealed], segment: Started) -> None:
    from matplotlib import colormaps

    size, codebooks = segment.block_frames, segment.codebooks
    rows = min(segment.settings.steps, size * codebooks)
    image = np.zeros((rows, size * codebooks, 4))
    image[: len(steps)] = _MASKED
    for step in steps:
        colours = colormaps["viridis"](np.array(step.probabilities))
        image[step.step : len(steps), step.cells] = colours * [1, 1, 1, _SETTLED_ALPHA]
        image[step.step, step.cells] = colours
    bands = image.reshape(rows, size, codebooks, 4).transpose(2, 0, 1, 3).reshape(-1, size, 4)
    extent = 0.5, size + 0.5, (codebooks if codebooks > 1 else rows) + 0.5, 0.5
    axes.imshow(bands, aspect="auto", interpolation="nearest", extent=extent)
    forced = np.array([(cell, s.step) for s in steps for cell, was in zip(s.cells, s.forced, strict=True) if was])
    cells, rows_at = forced.reshape(-1, 2).T + 1
    axes.scatter(cells, rows_at, s=4, c="white", linewidths=0)
    axes.locator_params(integer=True, nbins=4)
    if codebooks > 1:
        axes.set_yticks(range(1, codebooks + 1))
        axes.hlines(np.arange(1.5, codebooks), 0.5, size + 0.5, "white", linewidth=2)
    axes.spines[:].set_visible(False)
