"""`dllm-tts prepare`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

_SHOWN_CAUSES = 10


def prepare(
    corpus: Annotated[
        Path, typer.Argument(help="Clips with same-named .txt files, LJSpeech, LibriSpeech, or WebDataset .tar files.")
    ],
    codec: Annotated[str, typer.Option(help="mini, mimi or xcodec2.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the data.")],
    weights: Annotated[str | None, typer.Option(help="The codec's folder or Hub id, if not its makers' own.")] = None,
    codebooks: Annotated[int | None, typer.Option(help="How many of Mimi's 32 to keep; 8 by default.")] = None,
    speaker_folders: Annotated[
        bool, typer.Option("--speaker-folders", help="Each folder in the corpus is one speaker.")
    ] = False,
    longest: Annotated[float, typer.Option(help="Leave out clips of more seconds than this; 120 at most.")] = 30.0,
    workers: Annotated[int | None, typer.Option(min=1, max=256, help="One for each core or GPU by default.")] = None,
    device: Annotated[str | None, typer.Option(help="cpu, mps, cuda for every GPU, or one such as cuda:1.")] = None,
) -> None:
    """Encode a corpus for training. Run it again to go on after a stop, or after the corpus changes."""
    from dllm_tts.training import preparing
    from dllm_tts.training.encoding import Encoding, choose_device
    from dllm_tts.training.shards import Data

    encoding, place = Encoding(codec, weights, codebooks, longest), choose_device(device)
    with _counter() as advance:
        summary = preparing.prepare(
            corpus, output, encoding, speaker_folders=speaker_folders, device=place, workers=workers, progress=advance
        )
    for name, cause in summary.left_out[:_SHOWN_CAUSES]:
        typer.echo(f"Left out {name}: {cause}".encode(errors="backslashreplace").decode(), err=True)
    if summary.left_out:
        typer.echo(f"Left out {len(summary.left_out):,} in all; see {output / preparing.REPORT}.", err=True)
    data = Data(output)
    minutes = data.total_frames / data.codec.frame_rate / 60
    length = f"{minutes:.1f} minutes" if minutes < 120 else f"{minutes / 60:,.1f} hours"
    speakers = _counted(data.speakers, "speaker") if data.speakers else "no speaker labels"
    typer.echo(f"{output}: {_counted(len(data), 'clip')} ({summary.encoded:,} new), {length}, {speakers}.")


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@contextmanager
def _counter() -> Iterator[Callable[[int], None]]:
    """A corpus is read as it is encoded, so there is no total to draw a bar against."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.completed:,.0f} clips"), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:
        task = display.add_task("", total=None)
        yield lambda clips: display.advance(task, clips)
