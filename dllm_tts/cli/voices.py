"""`dllm-tts voices`. Heavy imports wait inside the commands, and none of them loads a model."""

from pathlib import Path
from typing import Annotated

import typer

import dllm_tts

app = typer.Typer(help="Keep voices by name, to use with any model.")

Name = Annotated[str, typer.Argument(help="The voice's name, in any letter case.")]


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="What to call the voice.")],
    clip: Annotated[str, typer.Argument(help="A recording in any audio or video format.")],
    transcript: Annotated[str | None, typer.Option(help="What the recording says.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a saved voice of this name.")] = False,
) -> None:
    """Save a voice from a recording."""
    from dllm_tts.library import CONSENT
    from dllm_tts.voices import open_voice

    library = dllm_tts.Library.default()
    name = library.add(library.check_name(name, replace), voice := open_voice(clip, transcript), replace)
    typer.echo(f"Saved “{name}”, from {voice.start_s:.1f}–{voice.start_s + voice.duration_s:.1f} s of the recording.")
    if voice.set_aside:
        typer.echo("The transcript was set aside, because it does not fit that part.", err=True)
    typer.echo(CONSENT, err=True)


@app.command("list")
def list_() -> None:
    """Show the saved voices and the examples."""
    from dllm_tts.voices import examples

    rows = [(name, "saved") for name in dllm_tts.Library.default().names()]
    rows += [(name, f"example: {example.description}") for name, example in examples().items()]
    width = max(len(name) for name, _ in rows)
    for name, kind in rows:
        typer.echo(f"{name:{width}}  {kind}")


@app.command()
def remove(name: Name) -> None:
    """Delete a saved voice."""
    dllm_tts.Library.default().remove(name)
    typer.echo(f"Deleted “{name}”.")


@app.command()
def rename(name: Name, new_name: Annotated[str, typer.Argument(help="What to call it instead.")]) -> None:
    """Give a saved voice another name."""
    typer.echo(f"“{name}” is now “{dllm_tts.Library.default().rename(name, new_name)}”.")


@app.command()
def export(
    name: Name,
    file: Annotated[Path | None, typer.Argument(help="A .voice file; by default, named after the voice.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The same as FILE.")] = None,
) -> None:
    """Write a saved voice to a file."""
    from dllm_tts.errors import OutputError
    from dllm_tts.library import safe_file_name

    path = output or file or Path(f"{safe_file_name(name)}.voice")
    if not (output or file) and path.exists():
        raise OutputError(f"{path} exists; name the file to write.")
    dllm_tts.Library.default().export(name, path)
    typer.echo(f"Wrote {path}.")


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="A .voice file.")],
    name: Annotated[str | None, typer.Option(help="What to call it; by default, the name in the file.")] = None,
) -> None:
    """Save a voice from a file that was exported."""
    typer.echo(f"Saved “{dllm_tts.Library.default().import_file(file, name)}”.")
