"""`dllm-tts train`."""

from pathlib import Path
from typing import Annotated

import typer

from dllm_tts.errors import ModelError

_STOPPED = 130


def train(
    data: Annotated[Path, typer.Argument(help="A folder from “dllm-tts prepare”.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder, which then loads as a model.")],
    preset: Annotated[
        str | None, typer.Option(help="tiny, mini, paper or realtime. The default is tiny, or mini with --init mini.")
    ] = None,
    init: Annotated[str | None, typer.Option(help="Fine-tune this: mini, a checkpoint's folder or a Hub id.")] = None,
    max_steps: Annotated[int | None, typer.Option(min=1, help="Stop at this step; the run can go on later.")] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings that replace the preset's.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; repeat it for each.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="cpu or cuda.")] = None,
) -> None:
    """Train or fine-tune a model. The same command goes on with a run that was stopped."""
    from dllm_tts.training.config import given_keys

    settings = given_keys(config, assignments or ())
    try:
        import accelerate
        import tensorboard  # noqa: F401
    except ImportError as error:
        raise ModelError(f"Training needs {error.name}: install this package's “train” extra.") from error
    from dllm_tts.catalogue import SPECS
    from dllm_tts.training import run

    finished = run.train(data, output, preset, init=init, max_steps=max_steps, device=device, settings=settings)
    processes = accelerate.PartialState()
    processes.destroy_process_group()
    if processes.is_main_process:
        model = f"./{output}" if str(output) in SPECS else output
        done = f"Saved in {model}, which --model and dllm_tts.load now take."
        typer.echo(done if finished else f"Stopped, and saved in {output}; the same command goes on from there.")
    if not finished:
        raise typer.Exit(_STOPPED)
