"""The `dllm-tts` command. Heavy imports wait inside the commands, so that help is instant."""

import sys
from typing import Annotated

import typer

from dllm_tts.cli import ablating, editing, judging, preparing, projects, speaking, training, voices
from dllm_tts.cli.options import Device, Model, Watermark
from dllm_tts.errors import DllmTtsError

app = typer.Typer(
    help="Clone a voice by block discrete diffusion.", add_completion=False, pretty_exceptions_enable=False
)


def studio(
    model: Model = None,
    device: Device = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on; this machine alone by default.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The first free one from 7860 by default.")] = None,
    key: Annotated[str | None, typer.Option(envvar="DLLM_TTS_KEY", help="Require this key of every caller.")] = None,
    watermark: Watermark = True,
) -> None:
    """Serve the studio's page."""
    from dllm_tts.studio.server import launch

    launch(model, device, watermark, host, port, key)


for command in (
    *(speaking.speak, speaking.read, editing.edit, studio, judging.check),
    *(preparing.prepare, training.train, judging.evaluate, ablating.ablate),
):
    app.command()(command)
app.add_typer(projects.app, name="project")
app.add_typer(voices.app, name="voices")


def main(arguments: list[str] | None = None) -> None:
    try:
        sys.exit(app(arguments, prog_name="dllm-tts", standalone_mode=False))
    except DllmTtsError as error:
        typer.echo(" ".join(str(error).splitlines()), err=True)
        sys.exit(1)
    except typer.TyperException as error:
        typer.echo(f"{error.format_message()} (see --help)", err=True)
        sys.exit(2)
