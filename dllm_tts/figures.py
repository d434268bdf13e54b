"""Draws a trace for print, or as an animation: its heatmap, words and waveform on one time axis."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from anyascii import anyascii

from dllm_tts.diffusion.trace import Trace
from dllm_tts.errors import OutputError
from dllm_tts.lab.timeline import Block, Word, place_blocks, place_words
from dllm_tts.storage import check_writable, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUFFIXES = (".png", ".svg", ".pdf", ".gif")
MOST_BLOCKS, MOST_ROWS, MOST_ANIMATED_ROWS = 48, 12, 2
_ROW_FRAMES = 200  # a row of the figure takes whole blocks up to about this
_WIDTH, _LEFT, _RIGHT, _HEAD, _FOOT = 10.0, 0.62, 0.2, 0.72, 0.5  # in inches, as are the lanes of a row
_RULER, _HEAT, _BAND, _WORDS, _WAVE, _TICKS = 0.26, 1.2, 0.34, 0.27, 0.42, 0.36
_INK, _FAINT, _SETTLED_ALPHA = "#0f172a", "#55637a", 0.48
_MASKED, _KNOWN = (0.886, 0.91, 0.941), (0.878, 0.788, 0.651)
_DPI, _ANIMATED_DPI, _MOST_PICTURES, _PICTURE_MS, _LAST_PICTURE_MS = 300, 100, 100, 140, 2000
_MOST_PIXELS = 4800  # down a PNG
_MOST_CELLS = 500_000  # in one block's picture; a larger one passes over frames
_PEAK_S = 0.008  # about a period of a low voice, so that the waveform shows no ripple


class Sound(NamedTuple):
    samples: np.ndarray
    sample_rate: int


def check_figure_path(path: str | os.PathLike[str]) -> None:
    check_writable(path)
    if Path(path).suffix.lower() not in SUFFIXES:
        raise OutputError(f"Cannot write {path}: the name must end in one of {', '.join(SUFFIXES)}.")


def save_figure(trace: Trace, path: str | os.PathLike[str], sound: Sound | None = None) -> None:
    from matplotlib import rc_context

    check_figure_path(path)
    animated = Path(path).suffix.lower() == ".gif"
    sheet = Sheet(trace, sound, MOST_ANIMATED_ROWS if animated else MOST_ROWS)
    with replacing(path) as scratch, rc_context({"pdf.fonttype": 42}):  # journals refuse the default, Type 3
        if animated:
            _save_animation(sheet, scratch)
        else:
            sheet.figure.savefig(scratch, dpi=min(_DPI, _MOST_PIXELS // sheet.height))


class Sheet:
    """The figure of a run's first blocks. Its title says so if there are more."""

    def __init__(self, trace: Trace, sound: Sound | None = None, most_rows: int = MOST_ROWS) -> None:
        from matplotlib.figure import Figure

        blocks = place_blocks(trace)
        self.first, self.sound = blocks[0].segment, sound if sound and len(sound.samples) else None
        rows = _rows([block for block in blocks[:MOST_BLOCKS] if block.frames] or blocks[:1])[:most_rows]
        heat = _HEAT if self.first.codebooks == 1 else max(_HEAT, _BAND * min(self.first.codebooks, 8))
        lanes = [heat, _WORDS, _WAVE if self.sound else 0.01]
        self.height = _HEAD + _FOOT + len(rows) * (row_height := _RULER + sum(lanes) + _TICKS)
        self.figure = Figure(figsize=(_WIDTH, self.height))
        self.panels: list[_Panel] = []
        span_s, words = max(max(row[-1].end_s - row[0].start_s for row in rows), 0.02), place_words(blocks)
        for index, row in enumerate(rows):
            tops = _HEAD + index * row_height + _RULER + np.cumsum([0, *lanes[:-1]])
            axes = [self._lane(top, lane, row[0].start_s, span_s) for top, lane in zip(tops, lanes, strict=True)]
            self._draw_row(row, blocks, words, *axes)
        cut = rows[-1][-1].end_s < blocks[-1].end_s
        self._draw_title(trace, f"; the first {len(self.panels)} of {len(blocks)} blocks" * cut)
        self._draw_legend(any(block.known(0) for row in rows for block in row))

    def _lane(self, top: float, height: float, start_s: float, span_s: float) -> "Axes":
        box = _LEFT / _WIDTH, 1 - (top + height) / self.height, 1 - (_LEFT + _RIGHT) / _WIDTH, height / self.height
        axes = self.figure.add_axes(box, xlim=(start_s, start_s + span_s), ylim=(-1, 1), yticks=[], facecolor="none")
        axes.spines[:].set_visible(False)
        axes.tick_params(labelsize=8, length=0, labelbottom=False, colors=_FAINT)
        return axes

    def _draw_row(
        self, row: list[Block], blocks: list[Block], words: list[Word], heat: "Axes", text: "Axes", wave: "Axes"
    ) -> None:
        steps, codebooks = max(map(_steps, row)), self.first.codebooks
        last = codebooks if codebooks > 1 else steps
        heat.set(ylim=(last + 0.5, 0.5), yticks=range(last, 0, -max(1, last // (8 if codebooks > 1 else 4))))
        heat.set_ylabel("Codebook, and steps within it" if codebooks > 1 else "Step", fontsize=8, color=_FAINT)
        span_s = np.ptp(heat.get_xlim())
        for block in row:
            self.panels.append(_Panel(heat, block, steps, span_s))
            number, share = blocks.index(block) + 1, (block.end_s - block.start_s) / span_s
            title = f"Block {number}" if share > 0.065 else str(number) if share > 0.015 else ""
            heat.annotate(title, (block.start_s, 0.5), (0, 4), textcoords="offset points", fontsize=8, color=_FAINT)
        _draw_words(text, words, row[0].start_s, row[-1].end_s)
        if self.sound:
            _draw_wave(wave, self.sound, row[0].start_s, row[-1].end_s)
        wave.tick_params(labelbottom=True, length=2)
        wave.xaxis.set_major_formatter("{x:g} s")

    def _draw_title(self, trace: Trace, part: str) -> None:
        first, reading = self.first, _drawable(" ".join(trace.reading[:200].split()))
        reading = reading if len(reading) <= 100 else reading[:100].rsplit(" ", 1)[0] + " …"
        threshold = f"threshold {first.settings.threshold:g}, " * ("threshold" in first.controls)
        about = _drawable(f"{first.model[:60]}, seed {first.seed}, {threshold}{first.rule[:120]}{part}")
        for down, words, size, colour in ((0.34, f"“{reading}”", 11, _INK), (0.56, about, 8, _FAINT)):
            self.figure.text(_LEFT / _WIDTH, 1 - down / self.height, words, size=size, color=colour, parse_math=False)

    def _draw_legend(self, given: bool) -> None:
        from matplotlib.lines import Line2D

        teal = tuple(_colours([0.2])[0])
        keys = {"Masked": _MASKED, "Newly revealed": teal, "Settled": (*teal, _SETTLED_ALPHA)}
        keys |= {"Known": _KNOWN} if given else {}
        handles = [Line2D([], [], ls="", marker="s", mfc=fill, mec="none", label=key) for key, fill in keys.items()]
        if "threshold" in self.first.controls:
            handles.append(Line2D([], [], ls="", marker="o", ms=5, mfc="w", mec=teal, mew=2, label="Forced"))
        corner = (_LEFT - 0.1) / _WIDTH, 0.16 / self.height
        self.figure.legend(handles=handles, loc=corner, ncols=5, frameon=False, fontsize=8, handletextpad=0.1)
        bar = self.figure.add_axes((0.78, 0.27 / self.height, 0.19, 0.08 / self.height), yticks=[], xticks=[0, 0.5, 1])
        bar.imshow(_colours(np.linspace(0, 1, 256))[None], aspect="auto", extent=(0, 1, 0, 1))
        bar.tick_params(labelsize=8, length=0, colors=_FAINT)
        bar.spines[:].set_visible(False)
        self.figure.text(0.77, 0.27 / self.height, "Confidence", fontsize=8, ha="right")


class _Panel:
    """One block's cells, which can be set back to any step."""

    def __init__(self, axes: "Axes", block: Block, rows: int, span_s: float) -> None:
        self.block, self.rows, codebooks = block, rows, block.segment.codebooks
        (bottom, top), frames = axes.get_ylim(), max(1, block.frames)
        edges_s = block.start_s + block.frame_s * np.arange(frames + 1)
        extent = edges_s[0], edges_s[-1], bottom, top
        self.taken_at, self.colours = _cells(block, rows)
        self.image = axes.imshow(self._picture(len(block.steps)), aspect="auto", interpolation="none", extent=extent)
        wide, tall = block.frame_s / span_s > 1 / 300, codebooks == 1 and rows <= 32
        lines = [
            axes.vlines(edges_s[1:-1] if wide else [], top, bottom, "white", linewidth=0.35),
            axes.vlines(edges_s[[0, -1]], top, bottom, "white", linewidth=2.5 * wide + 0.5),
            axes.hlines(np.arange(1.5, bottom), *extent[:2], "white", linewidth=0.35 * tall + 1.5 * (codebooks > 1)),
        ]
        forced = [(c, s.step) for s in block.steps for c, was in zip(s.cells, s.forced, strict=True) if was]
        cells, self.forced_at = np.array(forced if wide and tall else [], int).reshape(-1, 2).T
        self.spots = np.c_[block.start_s + (cells + 0.5) * block.frame_s, self.forced_at + 1]
        self.spots[cells >= frames] = np.nan
        self.dots = axes.scatter(self.spots[:, 0], self.spots[:, 1], s=2, c="white", linewidths=0, zorder=3)
        self.artists = [self.image, *lines, self.dots]

    def show(self, steps: int) -> None:
        self.image.set_data(self._picture(steps))
        self.dots.set_offsets(self.spots[self.forced_at < steps])

    def _picture(self, shown: int) -> np.ndarray:
        """`[codebooks × steps, frames, RGB]`, on white."""
        row, taken_at = np.arange(self.rows)[:, None, None], self.taken_at
        untaken = 0.25 if shown == len(self.block.steps) else 0.6
        opacity = np.where(row < shown, np.where(taken_at < row, _SETTLED_ALPHA, 1), untaken)[..., None]
        colour = np.where(((taken_at <= row) & (row < shown))[..., None], self.colours, _MASKED)
        picture = np.where((taken_at < 0)[..., None], _KNOWN, 1 - (1 - colour) * opacity)
        return np.concatenate(picture.transpose(2, 0, 1, 3), dtype=np.float32)


def _cells(block: Block, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The step that revealed each of `[frames, codebooks]`, below zero if it was given, and its colour."""
    segment, frames = block.segment, max(1, block.frames)
    taken_at, confidence = np.full(segment.block_cells, rows), np.zeros(segment.block_cells)
    taken_at[list(block.known(0))] = -1
    for step in block.steps:
        taken_at[list(step.cells)], confidence[list(step.cells)] = step.step, step.probabilities
    drawn = slice(0, frames, rows * frames * segment.codebooks // _MOST_CELLS + 1)
    return taken_at.reshape(-1, segment.codebooks)[drawn], _colours(confidence.reshape(-1, segment.codebooks)[drawn])


def _rows(blocks: list[Block]) -> list[list[Block]]:
    """Rows of about the same length."""
    whole_s = blocks[-1].end_s - blocks[0].start_s
    count = max(1, round(whole_s / max(_ROW_FRAMES * blocks[0].frame_s, 1e-6) + 0.3))
    rows: dict[int, list[Block]] = {}
    for block in blocks:
        middle_s = (block.start_s + block.end_s) / 2 - blocks[0].start_s
        rows.setdefault(int(middle_s / max(whole_s, 1e-6) * count), []).append(block)
    return list(rows.values())


def _steps(block: Block) -> int:
    return max(len(block.steps), min(block.segment.settings.steps, block.segment.block_cells))


def _colours(confidence: object) -> np.ndarray:
    """As the page's script has them."""
    from matplotlib import colormaps

    return colormaps["viridis"](np.sqrt(np.asarray(confidence, float)))[..., :3]


def _draw_words(axes: "Axes", words: list[Word], start_s: float, end_s: float) -> None:
    """A word that would run into the one before it is left out. One whose place is estimated is in italics."""
    letter_s, free_s = np.ptp(axes.get_xlim()) * 0.07 / (_WIDTH - _LEFT - _RIGHT), start_s
    for word in (word for word in words if word.end_s > start_s and word.start_s < end_s):
        middle_s, text = (word.start_s + word.end_s) / 2, _drawable(word.text[:120])
        if word.aligned:
            rule_s = max(word.start_s + letter_s / 4, start_s), min(word.end_s - letter_s / 4, end_s)
            axes.plot(rule_s, (0.65, 0.65), color=_FAINT, linewidth=0.4)
        left_s = max(free_s, middle_s - letter_s * len(text) / 2)
        if start_s <= middle_s < end_s and left_s < word.end_s:
            style = "normal" if word.aligned else "italic"
            axes.text(left_s, -0.6, text, size=8.5, color=_INK, style=style, parse_math=False, clip_on=True)
            free_s = left_s + letter_s * (len(text) + 0.5)


def _draw_wave(axes: "Axes", sound: Sound, start_s: float, end_s: float) -> None:
    samples = np.abs(sound.samples[round(start_s * sound.sample_rate) : round(end_s * sound.sample_rate)])
    if len(samples):
        edges = np.arange(0, len(samples), max(len(samples) // 900, round(_PEAK_S * sound.sample_rate)))
        peaks = np.maximum.reduceat(samples, edges) / max(sound.samples.max(), -sound.samples.min(), 1e-3) + 0.01
        axes.fill_between(start_s + edges / sound.sample_rate, -peaks, peaks, color=_FAINT, linewidth=0)


def _drawable(text: str) -> str:
    """Spells in Latin letters what the font lacks."""
    return "".join(character if ord(character) in _glyphs() else anyascii(character) for character in text)


@cache
def _glyphs() -> frozenset[int]:
    from matplotlib.font_manager import findfont, get_font

    return frozenset(get_font(findfont("DejaVu Sans")).get_charmap())


def _save_animation(sheet: Sheet, path: Path) -> None:
    from PIL import Image

    pictures = [Image.fromarray(picture).convert("RGB") for picture in _pictures(sheet)]
    palette = pictures[-1].quantize()
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    first.save(path, save_all=True, append_images=rest, loop=0, duration=[_PICTURE_MS] * len(rest) + [_LAST_PICTURE_MS])


def _pictures(sheet: Sheet) -> Iterator[np.ndarray]:
    """Only the block that changes is drawn again. Each block ends on a picture, however many steps are passed over."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    sheet.figure.set_dpi(_ANIMATED_DPI)
    canvas, stride = FigureCanvasAgg(sheet.figure), sum(len(p.block.steps) for p in sheet.panels) // _MOST_PICTURES + 1
    for panel in sheet.panels:
        panel.show(0)
    canvas.draw()
    yield np.array(canvas.buffer_rgba())
    for panel in sheet.panels:
        for steps in reversed(range(len(panel.block.steps), 0, -stride)):
            panel.show(steps)
            for artist in panel.artists:
                sheet.figure.draw_artist(artist)
            yield np.array(canvas.buffer_rgba())
