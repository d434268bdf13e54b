"""`dllm-tts ablate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from dllm_tts.cli.judging import WHISPER, FirstSeed, Meta, Whisper
from dllm_tts.cli.options import Device, Model, load, with_settings
from dllm_tts.errors import SettingError
from dllm_tts.storage import replacing

if TYPE_CHECKING:
    from dllm_tts.evaluation.ablations import Ablation

_BLOCK_SIZES = "8,16,32,64"


@with_settings
def ablate(
    meta: Meta,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")] = Path("ablation"),
    model: Model = None,
    device: Device = None,
    step_counts: Annotated[str, typer.Option(help="The steps to try, at one block size.")] = "8,16,32",
    block_sizes: Annotated[
        str | None,
        typer.Option(
            help=f"The sizes to try, {_BLOCK_SIZES} by default, each with as many steps unless --steps is set."
        ),
    ] = None,
    whisper: Whisper = WHISPER,
    seed: FirstSeed = 0,
    retime: Annotated[bool, typer.Option("--retime", help="Time finished results again, and score nothing.")] = False,
    **settings: Any,
) -> None:
    """Measure WER, similarity and speed against steps and block size. Run it again to go on after a stop."""
    from dllm_tts.evaluation.ablations import Ablation, plan_sweeps
    from dllm_tts.evaluation.pairs import read_pairs

    pairs, tts = read_pairs(meta), load(model, device)
    if block_sizes is None:
        block_sizes = _BLOCK_SIZES if "block_size" in tts.spec.controls else ""
    sweeps = plan_sweeps(
        tts, _numbers(step_counts, "--step-counts"), _numbers(block_sizes, "--block-sizes"), **settings
    )
    if not sweeps:
        raise SettingError("There is nothing to vary: give --step-counts or --block-sizes.")
    ablation = Ablation(tts, pairs, sweeps, output.expanduser(), whisper, seed)
    if not retime:
        ablation.run()
    elif changed := ablation.retime():
        typer.echo(f"{changed} takes now have other codes than those that were scored.", err=True)
    _report(ablation)


def _numbers(listed: str, option: str) -> list[int]:
    try:
        return sorted({int(number) for number in listed.replace(",", " ").split()})
    except ValueError as error:
        raise SettingError(f"{option} takes whole numbers, as in 8,16,32, not “{listed}”.") from error


def _report(ablation: "Ablation") -> None:
    from dllm_tts.evaluation import reports

    results, folder, pairs = ablation.results(), ablation.folder, ablation.pairs
    fixed = (f"{name} {value}" for name, value in results[0].point.items() if name not in ("steps", "block_size"))
    caption = (
        f"{ablation.tts.name}, {len(pairs)} pairs, {len({pair.speaker for pair in pairs})} speakers, 95% intervals"
    )
    caption += f"; {', '.join(fixed).replace('_', ' ')}"
    reports.save_table(folder / "ablation.md", results, caption)
    reports.save_plot(folder / "ablation.png", results, caption)
    report = {"format": "dllm-tts-ablation", "version": 1, "model": ablation.tts.name, "whisper": ablation.whisper}
    listed = [
        {"varied": sweep, "settings": point, "scores": {name: score._asdict() for name, score in scores.items()}}
        for sweep, point, scores, _ in results
    ]
    with replacing(folder / "ablation.json") as scratch:
        scratch.write_text(json.dumps(report | {"seed": ablation.seed, "results": listed}, indent=1), encoding="utf-8")
    headings, *rows = reports.table(results)
    # Headings and intervals take two lines, so that the table fits 80 columns.
    table = Table(*(heading.replace(" ", "\n", 1) for heading in headings), box=None, padding=(0, 1, 0, 0))
    for row in rows:
        table.add_row(*(cell.replace(" (", "\n(") for cell in row))
    Console().print(table)
    saved = f"Saved ablation.md, ablation.png and ablation.json in {folder}."
    typer.echo("\n".join([caption, *reports.notes(results), saved]))
