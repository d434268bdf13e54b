"""`dllm-tts speak` and `dllm-tts read`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import dllm_tts
from dllm_tts.cli import options
from dllm_tts.cli.options import (
    Device,
    Model,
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
from dllm_tts.storage import check_writable

_LONG_CHARACTERS = 200  # a shorter text is not worth resuming


@options.with_settings
def speak(
    text: Text = None,
    file: TextFile = None,
    output: Annotated[Path, typer.Option("--output", "-o", help=options.AUDIO_HELP)] = ...,  # type: ignore[assignment]
    voice: Narrator = None,
    transcript: Transcript = None,
    speakers: Speakers = None,
    pronunciations: Pronunciations = None,
    model: Model = None,
    device: Device = None,
    seed: Seed = None,
    loudness: Annotated[float | None, typer.Option(help=options.LOUDNESS_HELP)] = None,
    subtitles: Subtitles = None,
    trace: Annotated[Path | None, typer.Option(help="Save every step as JSON.")] = None,
    figure: Annotated[
        Path | None, typer.Option(help="Save the heatmap as .png, .svg, .pdf or an animated .gif.")
    ] = None,
    html: Annotated[Path | None, typer.Option(help="Save the lab's replay, with sound, as one offline page.")] = None,
    watermark: Watermark = True,
    **settings: Any,
) -> None:
    """Say a text or a script. If a long one is stopped, the same command resumes it."""
    from dllm_tts.projects.journal import fingerprint
    from dllm_tts.voices import open_voice

    # Every mistake that does not depend on the model is reported before the model loads.
    words, sources = options.given_text(text, file), options.given_speakers(speakers)
    entries = options.given_pronunciations(pronunciations)
    results = [output, subtitles, trace, figure, html]
    _check_results(results, loudness)
    options.check_apart(results, [file, pronunciations, voice, *sources.values()])
    voices = {name: open_voice(source) for name, source in sources.items()}
    narrator = None if voice is None else open_voice(voice, transcript)

    tts = options.load(model, device, watermark)
    if narrator is not None and (heard := tts.transcribed(narrator)) is not narrator:
        typer.echo(f"The transcript, which --transcript corrects: {(narrator := heard).transcript}", err=True)
    cast = {name: fingerprint(known) for name, known in (voices | {"": narrator}).items()}
    job = [words, cast, entries, seed, settings, tts.name, tts.revision, device, watermark]
    with _resuming(tts, seed, job if len(words) > _LONG_CHARACTERS else None) as (tts, seed):
        stream = tts.stream(words, narrator, seed=seed, speakers=voices, pronunciations=entries, **settings)
        _mention_speakers("" if voices else words)
        speech = dllm_tts.Speech.collect(_shown(stream, len(words)))
        speech.save(output, loudness)
        if subtitles is not None:
            speech.save_subtitles(subtitles)
        if trace is not None:
            speech.trace.save(trace)
        if figure is not None:
            speech.save_figure(figure)
        if html is not None:  # guesses are heard in one voice, so a cast's are left out
            speech.save_html(html, None if voices else tts, narrator)
    _report(speech, output)


def read(text: Text = None, file: TextFile = None, pronunciations: Pronunciations = None, model: Model = None) -> None:
    """Print the words that a text is read as."""
    words, entries = options.given_text(text, file), options.given_pronunciations(pronunciations)
    typer.echo(options.load(model, None, watermark=False).reading(words, entries))


def _check_results(results: list[Path | None], loudness: float | None) -> None:
    from dllm_tts.audio.loudness import check_loudness
    from dllm_tts.audio.subtitles import check_subtitle_path
    from dllm_tts.audio.writing import check_audio_path
    from dllm_tts.figures import check_figure_path
    from dllm_tts.lab.pages import check_page_path

    checks = check_audio_path, check_subtitle_path, check_writable, check_figure_path, check_page_path
    for path, check in zip(results, checks, strict=True):
        if path is not None:
            check(path)
    if loudness is not None:
        check_loudness(loudness)


@contextmanager
def _resuming(
    tts: "dllm_tts.TTS", seed: int | None, job: list[Any] | None
) -> Iterator[tuple["dllm_tts.TTS", int | None]]:
    """The model and the seed to speak with."""
    from dllm_tts.pipeline import choose_seed
    from dllm_tts.projects.journal import Journal

    if job is None:
        yield tts, seed
        return
    with Journal.alone("speak", *job) as journal:
        if finished := journal.count():
            typer.echo(f"Resumed an earlier run, which finished {finished:,} of the lines.", err=True)
        yield journal.around(tts), journal.remembered_seed(choose_seed(None)) if seed is None else seed


def _mention_speakers(text: str) -> None:
    from dllm_tts.text.script import speakers

    if names := speakers(text):
        typer.echo(f"One voice reads it all, names included; --speaker “{names[0]}=VOICE” gives out parts.", err=True)


def _shown(events: Iterable["dllm_tts.Event"], characters: int) -> Iterator["dllm_tts.Event"]:
    with options.progress(characters) as advance:
        for event in events:
            if isinstance(event, dllm_tts.Started):
                advance(len(event.text) + 1)
            yield event


def _report(speech: "dllm_tts.Speech", output: Path) -> None:
    for warning in speech.trace.warnings:
        typer.echo(warning, err=True)
    totals = speech.trace.totals
    typer.echo(
        f"{output}: {speech.duration_s:.1f} s, seed {speech.seed}, first audio {totals.first_audio_s * 1000:.0f} ms, "
        f"RTF {totals.rtf:.3f}, {totals.passes} forward passes"
    )
