"""`dllm-tts edit`."""

from pathlib import Path
from typing import Annotated

import typer

from dllm_tts.cli import options
from dllm_tts.cli.options import Device, Pronunciations, Seed, Watermark
from dllm_tts.diffusion.settings import MEANINGS
from dllm_tts.errors import TextError
from dllm_tts.storage import check_writable


def edit(
    clip: Annotated[Path, typer.Argument(help="A recording of English speech.")],
    to: Annotated[str | None, typer.Option(help="All that it should say, changed or not.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help=options.AUDIO_HELP)] = ...,  # type: ignore[assignment]
    transcript: Annotated[str | None, typer.Option(help="What it says now; Whisper listens if this is absent.")] = None,
    to_file: Annotated[Path | None, typer.Option(help="Read the new text from this UTF-8 file.")] = None,
    transcript_file: Annotated[Path | None, typer.Option(help="Read the transcript from this UTF-8 file.")] = None,
    pronunciations: Pronunciations = None,
    model: Annotated[
        str, typer.Option(envvar="DLLM_TTS_MODEL", help="mini, omnivoice (non-commercial), a folder or a Hub id.")
    ] = "mini",
    device: Device = None,
    seed: Seed = None,
    speed: Annotated[float | None, typer.Option(help="Of the new words; one is the speaker's own pace.")] = None,
    steps: Annotated[int | None, typer.Option(help=MEANINGS["steps"])] = None,
    trace: Annotated[Path | None, typer.Option(help="Save every step as JSON.")] = None,
    watermark: Watermark = True,
) -> None:
    """Replace, insert or delete words in a recording, and leave the rest of it as it is."""
    from dllm_tts.audio.writing import check_audio_path
    from dllm_tts.catalogue import SPECS
    from dllm_tts.editing.filling import editor

    if (text := _text("--to", to, to_file)) is None:
        raise TextError("Give the new text with --to or --to-file.")
    transcript = _text("--transcript", transcript, transcript_file)
    entries = options.given_pronunciations(pronunciations)
    check_audio_path(output)
    if trace is not None:
        check_writable(trace)
    options.check_apart([output, trace], [to_file, transcript_file, pronunciations])
    options.check_apart([trace], [clip])
    if model in SPECS:  # before gigabytes are downloaded
        editor(SPECS[model], model)

    tts = options.load(model, device, watermark)
    result = tts.edit(clip, text, transcript, seed=seed, pronunciations=entries, speed=speed, steps=steps)
    if not (transcript or "").strip():
        typer.echo(f"The transcript, which --transcript corrects: {result.transcript}", err=True)
    result.save(output)
    if trace is not None and result.trace.events:
        result.trace.save(trace)
    elif trace is not None:
        typer.echo("No words were added, so there is no trace to save.", err=True)
    typer.echo("\n".join([*result.report, f"{output}: {result.duration_s:.1f} s, seed {result.seed}"]))


def _text(option: str, text: str | None, file: Path | None) -> str | None:
    if text is not None and file is not None:
        raise TextError(f"Give either {option} or {option}-file.")
    return text if file is None else options.given_text(None, file)
