"""The `dllm-tts` command. Heavy imports wait inside the commands, so that help is instant."""

import inspect
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

import dllm_tts
from dllm_tts.diffusion.settings import MEANINGS, Settings
from dllm_tts.errors import DllmTtsError, OutputError, TextError
from dllm_tts.storage import check_writable, replacing

app = typer.Typer(
    help="Clone a voice by block discrete diffusion.", add_completion=False, pretty_exceptions_enable=False
)

Model = Annotated[
    str | None,
    typer.Option(
        envvar="DLLM_TTS_MODEL",
        help="mini, chatterbox-flash, omnivoice (non-commercial), a folder or a Hub id. "
        "The default is chatterbox-flash on a GPU, and otherwise mini.",
    ),
]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or mps.")]
Watermark = Annotated[bool, typer.Option(help="Mark the released models' speech, inaudibly, as synthetic.")]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Turns a command's `**settings` into an option for each setting."""
    kinds, signature = get_type_hints(Settings), inspect.signature(command)
    parameters = list(signature.parameters.values())[:-1]
    for name, meaning in MEANINGS.items():
        option = Annotated[kinds[name] | None, typer.Option(help=meaning, rich_help_panel="Settings")]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option))
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _load(model: str | None, device: str | None, watermark: bool = True) -> "dllm_tts.TTS":
    tts = dllm_tts.load(model, device, watermark=watermark, warm=False)
    if tts.spec.restriction:
        typer.echo(tts.spec.restriction, err=True)
    return tts


@app.command()
@with_settings
def speak(
    text: Annotated[str | None, typer.Argument(help="What to say.")] = None,
    file: Annotated[Path | None, typer.Option(help="Read the text from this UTF-8 file.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .wav, .flac or .mp3 file.")] = ...,  # type: ignore[assignment]
    voice: Annotated[str | None, typer.Option(help="A recording, or an example voice's name.")] = None,
    transcript: Annotated[str | None, typer.Option(help="What the recording says.")] = None,
    model: Model = None,
    device: Device = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same speech.")] = None,
    trace: Annotated[Path | None, typer.Option(help="Save every step as JSON.")] = None,
    figure: Annotated[Path | None, typer.Option(help="Save the heatmaps as .png, .svg or .pdf.")] = None,
    watermark: Watermark = True,
    **settings: Any,
) -> None:
    """Say a text in a voice."""
    from dllm_tts.audio.writing import check_audio_path
    from dllm_tts.figures import check_figure_path, save_figure
    from dllm_tts.voices import open_voice

    # Every mistake that does not depend on the model is reported before the model loads.
    words = _text(text, file)
    for path, check in ((output, check_audio_path), (trace, check_writable), (figure, check_figure_path)):
        if path is not None:
            check(path)
    if trace is not None and trace.resolve() in (output.resolve(), figure and figure.resolve()):
        raise OutputError(f"Cannot write {trace}: it is named for two different results.")
    chosen = None if voice is None else open_voice(voice, transcript)

    tts = _load(model, device, watermark)
    if chosen is not None and (heard := tts.transcribed(chosen)) is not chosen:
        typer.echo(f"The transcript, which --transcript corrects: {(chosen := heard).transcript}", err=True)
    stream = tts.stream(words, chosen, seed=seed, **settings)
    events, console = [], Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Speaking", total=len(words))
        for event in stream:
            events.append(event)
            if isinstance(event, dllm_tts.Started):
                progress.advance(bar, len(event.text) + 1)
    speech = dllm_tts.Speech.collect(events)
    speech.save(output)
    if trace is not None:
        speech.trace.save(trace)
    if figure is not None:
        save_figure(speech.trace, figure)
    for warning in speech.trace.warnings:
        typer.echo(warning, err=True)
    totals = speech.trace.totals
    typer.echo(
        f"{output}: {speech.duration_s:.1f} s, seed {speech.seed}, first audio {totals.first_audio_s * 1000:.0f} ms, "
        f"RTF {totals.rtf:.3f}, {totals.passes} forward passes"
    )


def _text(text: str | None, file: Path | None) -> str:
    from dllm_tts.text.normalise import MOST_CHARACTERS

    if file is None and text is not None:
        return text
    if file is None or text is not None:
        raise TextError("Give either a text or --file.")
    try:
        with file.open(encoding="utf-8-sig") as opened:
            content = opened.read(MOST_CHARACTERS + 1)
    except OSError as error:
        raise TextError(f"Cannot read {file}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise TextError(f"{file} is not UTF-8 text; save it as UTF-8.") from error
    if len(content) > MOST_CHARACTERS:
        raise TextError(f"{file} has more than {MOST_CHARACTERS:,} characters, the most for one request.")
    return content


@app.command()
def studio(
    model: Model = None,
    device: Device = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on; this machine alone by default.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The first free one from 7860 by default.")] = None,
    watermark: Watermark = True,
) -> None:
    """Serve the studio's page."""
    from dllm_tts.studio.server import launch

    launch(model, device, watermark, host, port)


@app.command()
def check(file: Annotated[Path, typer.Argument(help="Any audio or video file.")]) -> None:
    """Look in a file for the tag and the watermark of synthetic speech."""
    from dllm_tts.audio.provenance import inspect

    found = inspect(file)
    typer.echo(f"Tag: {found.tag!r}" if found.tag else "Tag: none")
    if not found.judged_s:
        typer.echo("Watermark: too little speech to tell")
    elif found.marked or not found.marked_share:
        typer.echo(f"Watermark: {'found' if found.marked else 'not found'} (score {found.watermark:.2f})")
    else:
        typer.echo(f"Watermark: found in {found.marked_share:.0%} of the speech")
    if not (found.tag or found.marked_share):
        typer.echo("That does not prove that a person spoke: a tag is easily removed, and mini adds no watermark.")


@app.command()
@with_settings
def evaluate(
    meta: Annotated[Path, typer.Argument(help="A list in the format of Seed-TTS-eval's meta.lst.")],
    model: Model = None,
    device: Device = None,
    json_path: Annotated[Path | None, typer.Option("--json", help="Save the scores and every row.")] = None,
    whisper: Annotated[str, typer.Option(help="The recogniser's Hub id or folder.")] = "openai/whisper-small",
    seed: Annotated[int, typer.Option(help="The first pair's seed; each next pair adds one.")] = 0,
    transcripts: Annotated[bool, typer.Option(help="Give the model the prompts' transcripts.")] = True,
    recordings: Annotated[bool, typer.Option("--recordings", help="Score the real target recordings instead.")] = False,
    **settings: Any,
) -> None:
    """Measure intelligibility, likeness and quality."""
    import numpy as np

    from dllm_tts.evaluation.pairs import Pair, read_pairs
    from dllm_tts.evaluation.scores import recording, score, summarise

    pairs = read_pairs(meta)
    if json_path is not None:
        check_writable(json_path)
    tts, seeds = _load("mini" if recordings else model, device), iter(range(seed, seed + len(pairs)))
    every = vars(tts.spec.settings(tts.name, **settings))
    chosen = {name: every[name] for name in tts.spec.controls}

    def clone(pair: Pair) -> tuple[np.ndarray, int]:
        voice = tts.voice(pair.prompt, pair.transcript if transcripts else None)
        return tts.speak(pair.text, voice, seed=next(seeds), **chosen).audio, tts.sample_rate

    rows = score(pairs, recording if recordings else clone, whisper)
    scores, speakers = summarise(rows), len({row.speaker for row in rows})
    table = Table("Measure", "Score", "95% interval", caption=f"{len(rows)} pairs, {speakers} speakers")
    labels = {"wer": "WER", "cer": "CER", "similarity": "Similarity", "top1": "Top-1 speaker", "dnsmos": "DNSMOS P.808"}
    for name, estimate in scores.items():
        value, low, high = (format(x, {"similarity": ".3f", "dnsmos": ".2f"}.get(name, ".1%")) for x in estimate)
        table.add_row(labels[name], value, f"{low} to {high}")
    Console().print(table)
    if json_path is not None:
        source = (
            {"model": None}
            if recordings
            else {"model": tts.name, "seed": seed, "transcripts": transcripts, "settings": chosen}
        )
        report = {"format": "dllm-tts-scores", "version": 1, "whisper": whisper, **source}
        report |= {
            "scores": {name: estimate._asdict() for name, estimate in scores.items()},
            "rows": [asdict(row) for row in rows],
        }
        with replacing(json_path) as scratch:
            scratch.write_text(json.dumps(report, indent=1), encoding="utf-8")


def main(arguments: list[str] | None = None) -> None:
    try:
        sys.exit(app(arguments, prog_name="dllm-tts", standalone_mode=False))
    except DllmTtsError as error:
        typer.echo(" ".join(str(error).splitlines()), err=True)
        sys.exit(1)
    except typer.TyperException as error:
        typer.echo(f"{error.format_message()} (see --help)", err=True)
        sys.exit(2)
