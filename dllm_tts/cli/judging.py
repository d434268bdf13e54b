"""`dllm-tts check` and `dllm-tts evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from dllm_tts.cli.options import Device, Model, check_apart, load, with_settings
from dllm_tts.storage import check_writable, replacing

WHISPER = "openai/whisper-small"
Meta = Annotated[Path, typer.Argument(help="A list in the format of Seed-TTS-eval's meta.lst.")]
Whisper = Annotated[str, typer.Option(help="The recogniser's Hub id or folder.")]
FirstSeed = Annotated[int, typer.Option(help="The first pair's seed; each next pair adds one.")]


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
    if found.marked_share:
        typer.echo(
            "That is strong evidence of synthetic speech, not proof: 4 of 154 real recordings gave a false alarm."
        )
    elif not found.tag:
        typer.echo("That does not prove that a person spoke: a tag is easily removed, and mini adds no watermark.")


@with_settings
def evaluate(
    meta: Meta,
    model: Model = None,
    device: Device = None,
    json_path: Annotated[Path | None, typer.Option("--json", help="Save the scores and every row.")] = None,
    whisper: Whisper = WHISPER,
    seed: FirstSeed = 0,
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
        check_apart([json_path], [meta, *(path for pair in pairs for path in (pair.prompt, pair.recording))])
    tts, seeds = load("mini" if recordings else model, device), iter(range(seed, seed + len(pairs)))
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
