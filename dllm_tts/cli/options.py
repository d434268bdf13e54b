"""The options, inputs and checks that several commands share."""

import gc
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import combinations
from pathlib import Path
from typing import Annotated, get_type_hints

import typer
from rich.console import Console
from rich.progress import Progress

import dllm_tts
from dllm_tts.diffusion.settings import MEANINGS, Settings
from dllm_tts.errors import OutputError, SettingError, TextError
from dllm_tts.text.files import read_text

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
Text = Annotated[str | None, typer.Argument(help="Plain text, or a script with “Name:” and “[pause 1s]”.")]
TextFile = Annotated[Path | None, typer.Option("--file", help="Read the text from this UTF-8 file.")]
Narrator = Annotated[str | None, typer.Option("--voice", help="A recording, or a saved or example voice's name.")]
Transcript = Annotated[str | None, typer.Option(help="What the recording says.")]
Speakers = Annotated[
    list[str] | None, typer.Option("--speaker", metavar="NAME=VOICE", help="A speaker's voice; repeat it for each.")
]
Pronunciations = Annotated[Path | None, typer.Option(help="A UTF-8 file of lines such as “Nguyen = win”.")]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same speech.")]
Subtitles = Annotated[Path | None, typer.Option(help="Save subtitles as .srt or .vtt.")]
AUDIO_HELP, LOUDNESS_HELP = "A .wav, .flac, .mp3 or .opus file.", "A target in LUFS, from -40 to -12."
_MOST_LIST_CHARACTERS = 2_000_000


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


def load(model: str | None, device: str | None, watermark: bool = True) -> "dllm_tts.TTS":
    _import_quickly()
    tts = dllm_tts.load(model, device, watermark=watermark, warm=False)
    if tts.spec.restriction:
        typer.echo(tts.spec.restriction, err=True)
    return tts


def _import_quickly() -> None:
    """Collecting garbage among torch's objects, as they are made and again at exit, finds none and takes a second."""
    if "torch" not in sys.modules:
        gc.disable()
        import_module("dllm_tts.loading")
        gc.freeze()
        gc.enable()


def given_text(text: str | None, file: Path | None) -> str:
    from dllm_tts.text.normalise import MOST_CHARACTERS

    if file is None and text is not None:
        return text
    if file is None or text is not None:
        raise TextError("Give either a text or --file.")
    return read_text(file, MOST_CHARACTERS)


def given_pronunciations(file: Path | None) -> dict[str, str]:
    from dllm_tts.text.pronunciations import parse

    return {} if file is None else parse(read_text(file, _MOST_LIST_CHARACTERS))


def given_speakers(pairs: list[str] | None) -> dict[str, str]:
    """Each speaker's name, and the file or name of their voice."""
    from dllm_tts.text.names import speaker_key

    sources: dict[str, str] = {}
    for pair in pairs or ():
        name, _, source = (part.strip() for part in pair.partition("="))
        if not (name and source):
            raise SettingError(f"--speaker takes a name, “=” and a voice, as in Ann=hazel, not “{pair}”.")
        if speaker_key(name) in map(speaker_key, sources):
            raise SettingError(f"The speaker “{name}” is given two voices.")
        sources[name] = source
    return sources


def check_apart(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuses a result that would replace an input or another result, under any of its names."""
    named = [path for path in outputs if path is not None]
    for first, second in combinations(named, 2):
        if _same(first, second):
            raise OutputError(f"Cannot write {second}: it is named for two different results.")
    for source in filter(None, inputs):
        for path in named:
            if os.path.isfile(os.path.expanduser(source)) and _same(path, Path(source)):
                raise OutputError(f"Cannot write {path}: it is also an input, which would be lost.")


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Draws a bar on a terminal. What it yields adds to the work that is done."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = bars.add_task("Speaking", total=total)
        yield lambda amount: bars.advance(bar, amount)


def _same(first: Path, second: Path) -> bool:
    first, second = (Path(os.path.realpath(os.path.expanduser(path))) for path in (first, second))
    return first.samefile(second) if os.path.exists(first) and os.path.exists(second) else first == second
