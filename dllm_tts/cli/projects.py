"""`dllm-tts project`. Lines and takes are numbered from one here."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dllm_tts
from dllm_tts.cli import options
from dllm_tts.cli.options import (
    Device,
    Narrator,
    Pronunciations,
    Seed,
    Speakers,
    Subtitles,
    Text,
    TextFile,
    Transcript,
    Watermark,
)  # fmt: skip
from dllm_tts.errors import ModelError, OutputError, ProjectError, SettingError

if TYPE_CHECKING:
    from dllm_tts import TTS, Project

app = typer.Typer(help="Keep a script with its voices and takes in one file, and correct it line by line.")

File = Annotated[Path, typer.Argument(metavar="PROJECT", help="A .dllm file.")]
Number = Annotated[int, typer.Argument(metavar="LINE", help="A line's number.")]
AnyNumber = Annotated[int | None, typer.Argument(metavar="[LINE]", help="A line's number.")]
Model = Annotated[str | None, typer.Option(help="A name, a folder or a Hub id. The default is the project's.")]


@app.command()
@options.with_settings
def new(
    path: File,
    text: Text = None,
    file: TextFile = None,
    voice: Narrator = None,
    transcript: Transcript = None,
    speakers: Speakers = None,
    pronunciations: Pronunciations = None,
    seed: Seed = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a project of this name, takes and all.")] = False,
    **settings: Any,
) -> None:
    """Make a project from a text or a script."""
    from dllm_tts.projects.archive import check_project_path

    check_project_path(path)
    options.check_apart([path], [file, pronunciations, voice, *options.given_speakers(speakers).values()])
    if path.expanduser().exists() and not replace:
        raise OutputError(f"{path} exists; “project edit --file” changes its script, and --replace starts again.")
    project = dllm_tts.Project(options.given_text(text, file), seed)
    _configure(project, voice, transcript, speakers, pronunciations, settings)
    project.save(path)
    typer.echo(f"{path}: {_summary(project)}")


@app.command()
def show(
    path: File,
    number: AnyNumber = None,
    script: Annotated[bool, typer.Option("--script", help="Print only the script.")] = False,
) -> None:
    """List the lines, or one line's takes."""
    project = dllm_tts.Project.load(path)
    rows = project.script.splitlines() if script else _overview(project) if number is None else _takes(project, number)
    typer.echo("\n".join(map(_printable, rows)))


@app.command()
def speak(path: File, model: Model = None, device: Device = None, watermark: Watermark = True) -> None:
    """Speak the lines that are new or changed. If it is stopped, the same command resumes it."""
    with _changing(path) as project:
        project.check(tts := _load(project, model, device, watermark))
        waiting = {index for index in range(len(project.lines)) if not project.is_current(index)}
        spoken = sorted(waiting)
        with options.progress(len(waiting)) as advance:
            for index, _ in project.stream(tts):
                advance(index in waiting)
                waiting.discard(index)
        resumed = project.journal.resumed if project.journal else 0
    if resumed:
        typer.echo(f"Resumed an earlier run, which finished {resumed:,} of the lines.", err=True)
    _warn(project, spoken)
    typer.echo(f"{path}: spoke {max(0, len(spoken) - resumed):,}; {_summary(project)}")


@app.command()
@options.with_settings
def edit(
    path: File,
    number: AnyNumber = None,
    text: Annotated[str | None, typer.Option(help="The line's new text.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="The line's new speaker, or “narrator”.")] = None,
    pause: Annotated[str | None, typer.Option(help="Seconds of silence before the line, or “usual”.")] = None,
    file: Annotated[Path | None, typer.Option(help="A new script. Unchanged lines keep their takes.")] = None,
    voice: Narrator = None,
    transcript: Transcript = None,
    speakers: Speakers = None,
    pronunciations: Pronunciations = None,
    defaults: Annotated[bool, typer.Option("--defaults", help="Forget the settings that were given before.")] = False,
    **settings: Any,
) -> None:
    """Change a line; or the script, voices, pronunciations or settings of the whole."""
    if (number is None) != ((text, by, pause) == (None, None, None)):
        raise ProjectError("A line's number goes with --text, --by or --pause; the other options change every line.")
    with _changing(path) as project:
        if file is not None:
            project.script = options.given_text(None, file)
        if number is not None:
            project.edit(number - 1, text, by, project.line(number - 1).pause_s if pause is None else _seconds(pause))
        if defaults:
            project.settings = {}
        _configure(project, voice, transcript, speakers, pronunciations, settings)
    typer.echo(f"{path}: {_summary(project)}")


@app.command()
def redo(path: File, number: Number, model: Model = None, device: Device = None, watermark: Watermark = True) -> None:
    """Speak one line again with a new seed, and choose that take."""
    with _changing(path) as project:
        project.line(number - 1)
        list(project.redo(_load(project, model, device, watermark), number - 1))
    typer.echo("\n".join(map(_printable, _takes(project, number))))


@app.command()
def choose(path: File, number: Number, take: Annotated[int, typer.Argument(help="The take's number.")]) -> None:
    """Choose one of a line's takes."""
    with _changing(path) as project:
        project.choose(number - 1, take - 1)
    typer.echo("\n".join(map(_printable, _takes(project, number))))


@app.command()
def export(
    path: File,
    output: Annotated[Path | None, typer.Option("--output", "-o", help=options.AUDIO_HELP)] = None,
    subtitles: Subtitles = None,
    loudness: Annotated[float, typer.Option(help=options.LOUDNESS_HELP)] = -16.0,
    as_is: Annotated[bool, typer.Option("--as-is", help="Leave each take's level as it is.")] = False,
    number: Annotated[int | None, typer.Option("--line", help="Write only this line, as it is, to listen to.")] = None,
    take: Annotated[int | None, typer.Option(help="With --line, this take and not the chosen one.")] = None,
) -> None:
    """Write the chosen takes as sound, subtitles or both."""
    from dllm_tts.audio.subtitles import check_subtitle_path
    from dllm_tts.projects.exporting import export_take

    if not (output or subtitles):
        raise OutputError("Give --output, --subtitles or both.")
    if (take is not None and number is None) or (number is not None and subtitles):
        raise OutputError("--take goes with --line, and --line with --output alone.")
    options.check_apart([output, subtitles], [path])
    if subtitles is not None:
        check_subtitle_path(subtitles)
    project = dllm_tts.Project.load(path)
    if output is not None and number is not None:
        export_take(project.take(number - 1, None if take is None else take - 1), output)
    elif output is not None:
        project.export(output, None if as_is else loudness)
    if subtitles is not None:
        project.export_subtitles(subtitles)
    if number is None and (stale := _waiting(project)):
        typer.echo(f"{stale:,} of the lines have takes by another model, or with other settings.", err=True)
    typer.echo(f"Wrote {' and '.join(map(str, filter(None, (output, subtitles))))}.")


@contextmanager
def _changing(path: Path) -> Iterator["Project"]:
    """Saves the project afterwards. Lines that were spoken before a failure wait in its journal."""

    def stamp() -> tuple[int, int] | None:
        file = path.expanduser()
        return (file.stat().st_ino, file.stat().st_mtime_ns) if os.path.exists(file) else None

    opened, project = stamp(), dllm_tts.Project.load(path)
    yield project
    if stamp() != opened:
        raise OutputError(f"{path} was changed meanwhile; run this again, which will not redo finished lines.")
    project.save(path)


def _load(project: "Project", model: str | None, device: str | None, watermark: bool) -> "TTS":
    """A file may come from anyone, so the name in it is never taken for a folder or a Hub id."""
    from dllm_tts.catalogue import SPECS

    if model is None and project.model and project.model not in SPECS:
        raise ModelError(
            f"This project was spoken with “{_printable(project.model)}”; give its folder or id as --model."
        )
    return options.load(model or project.model or os.environ.get("DLLM_TTS_MODEL") or None, device, watermark)


def _configure(
    project: "Project",
    voice: str | None,
    transcript: str | None,
    speakers: list[str] | None,
    pronunciations: Path | None,
    settings: dict[str, Any],
) -> None:
    from dllm_tts.voices import open_voice

    if voice is not None:
        project.cast("", open_voice(voice, transcript), Path(voice).name)
    elif transcript is not None:
        raise SettingError("--transcript goes with --voice.")
    for name, source in options.given_speakers(speakers).items():
        project.cast(name, source)
    if pronunciations is not None:
        project.pronunciations = options.given_pronunciations(pronunciations)
    project.settings |= {name: value for name, value in settings.items() if value is not None}
    dllm_tts.Settings(**project.settings)


def _seconds(pause: str) -> float | None:
    try:
        return None if pause.lower() == "usual" else float(pause.removesuffix("s"))
    except ValueError:
        raise SettingError(f"--pause takes seconds or “usual”, not “{pause}”.") from None


def _waiting(project: "Project") -> int:
    return sum(not project.is_current(index) for index in range(len(project.lines)))


def _summary(project: "Project") -> str:
    lines, speech_s = len(project.lines), sum(line.take.duration_s for line in project.lines if line.take)
    return f"{lines:,} line{'s' * (lines != 1)}, {_waiting(project):,} to speak, {speech_s:.1f} s of speech"


def _overview(project: "Project") -> Iterator[str]:
    settings = "".join(f", {name} {value}" for name, value in project.settings.items())
    yield f"{_summary(project)}; {project.model or 'no model yet'}, seed {project.seed}{settings}"
    yield from (f"{speaker or 'narrator'} = {project.labels[speaker]}" for speaker in project.speakers)
    for index, line in enumerate(project.lines):
        chosen = f"take {(line.chosen or 0) + 1} of {len(line.takes)}" if line.take else ""
        pause = "" if line.pause_s is None else f"[pause {line.pause_s:g}s] "
        said = f"{line.speaker}{': ' * bool(line.speaker)}{pause}{line.text}"
        yield f"{index + 1:4}  {chosen if project.is_current(index) else 'to speak':12}  {said}"


def _takes(project: "Project", number: int) -> Iterator[str]:
    line = project.line(number - 1)
    yield f"{number}  {line.speaker}{': ' * bool(line.speaker)}{line.text}"
    for index, take in enumerate(line.takes):
        mark = "*" if index == line.chosen else " "
        yield f"{mark} take {index + 1}  {take.duration_s:.1f} s, {take.model}, seed {take.seed}  {take.reading}"
        yield from (f"    {warning}" for warning in take.warnings)


def _warn(project: "Project", indices: Iterable[int]) -> None:
    for index in indices:
        for warning in project.take(index).warnings:
            typer.echo(_printable(f"Line {index + 1}: {warning}"), err=True)


def _printable(text: str) -> str:
    """A terminal would obey control characters."""
    return re.sub(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", " ", text)
