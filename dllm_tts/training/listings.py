"""Files that hold the transcripts of many clips: LJSpeech's `metadata.csv` and LibriSpeech's `*.trans.txt`."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

from dllm_tts.errors import TextError
from dllm_tts.training.sources import Source, decode_text, split_name

_HEADINGS = frozenset("text transcript transcription sentence normalized_text".split())

Key = tuple[tuple[str, ...] | None, str]  # a clip's folders, if the line gives any, and its stem


@dataclass
class Entry:
    clip: str  # a name or a path, with or without its extension
    text: str
    speaker: str
    taken_by: str = ""


class Listing:
    """A path is read from the listing's folder. A bare name may lie anywhere under `wavs`, or else under it."""

    def __init__(self, path: Path, name: str) -> None:
        """`name` is the listing's path within the corpus."""
        self.name, self.depth = name, name.count("/")
        content = decode_text(path.read_bytes(), "It")
        lines = [line.strip() for line in re.split(r"[\r\n]+", content) if line.strip()]
        place = cache(partial(_place, path.parent))
        self.home = place(("wavs",))
        self.entries: dict[Key, list[Entry]] = defaultdict(list)
        for entry in _ljspeech(lines, name) if name.lower().endswith(".csv") else map(_librispeech, lines):
            *folders, stem = _parts(entry.clip)
            self.entries[place(tuple(folders)) if folders else None, stem].append(entry)

    def take(self, name: str) -> Entry | None:
        """The entry for a clip, by its path within the corpus."""
        *folders, stem = _parts(name)[self.depth :]
        entries = self.entries.get((tuple(folders), stem))
        if not entries and tuple(folders[: len(self.home)]) == self.home:
            entries = self.entries.get((None, stem))
        if not entries:
            return None
        if earlier := entries[0].taken_by:
            raise TextError(f"Its line in {self.name} is taken by {earlier}.")
        entries[0].taken_by = name
        if any(entry.text != entries[0].text for entry in entries):
            raise TextError(f"{self.name} gives it more than one transcript.")
        return entries[0]

    def untaken(self) -> Iterator[Source]:
        for entry, *_ in self.entries.values():
            if not entry.taken_by:
                yield Source(f"{self.name}: {entry.clip[:200]}", problem="No clip was found for this line.")


def _parts(path: str) -> list[str]:
    """The folders, and then the stem."""
    *folders, stem = re.split(r"[/\\]", unicodedata.normalize("NFC", split_name(path)[0]))
    return [*(folder for folder in folders if folder not in ("", ".", "..")), stem]


def _place(root: Path, folders: tuple[str, ...]) -> tuple[str, ...]:
    """As much of the end of a path as exists under `root`, since lists often keep another machine's paths."""
    tails = (folders[start:] for start in range(len(folders)))
    return next((tail for tail in tails if os.path.isdir(root.joinpath(*tail))), ())


def _librispeech(line: str) -> Entry:
    """Its texts are bare capitals, which nobody types, so they become sentences."""
    clip, *words = line.split()
    text = " ".join(words)
    if text.isupper():
        text = re.sub(r"\bi\b", "I", text.capitalize()) + "." * text[-1].isalpha()
    return Entry(clip, text, clip.split("-")[0])


def _ljspeech(lines: list[str], name: str) -> list[Entry]:
    """`id|text|normalised text`, where quotation marks are plain text. Its imitators add a column of speakers."""
    if lines and not any("|" in line for line in lines):
        raise TextError("Its lines are not “id|text”, as LJSpeech's are.")
    rows = [[_unquoted(cell) for cell in _unquoted(line, whole_line=True).split("|")] for line in lines]
    if rows and _HEADINGS & {cell.lower() for cell in rows[0][1:]}:
        del rows[0]
    if not rows:
        return []
    clips, *columns = zip_longest(*rows, fillvalue="")
    lengths = [fmean([*map(len, filter(None, column))] or [0]) for column in columns]
    labels = [
        column
        for column, length in zip(columns, lengths, strict=True)
        if length and len(columns) > 1 and _holds_labels(column, length / max(lengths), columns)
    ]
    texts = [column for column in reversed(columns) if column not in labels]
    return [
        Entry(clip, next(filter(None, (column[n] for column in texts)), ""), labels[0][n] if labels else name)
        for n, clip in enumerate(clips)
    ]


def _holds_labels(column: tuple[str, ...], relative_length: float, columns: list[tuple[str, ...]]) -> bool:
    """Whether it is much shorter or much less varied than another. A column that is mostly blank holds corrections."""
    filled = [*filter(None, column)]
    repetitive = 2 * len(set(filled)) <= max(len(set(other)) for other in columns)
    return 2 * len(filled) > len(column) and (repetitive or relative_length < 0.4)


def _unquoted(cell: str, whole_line: bool = False) -> str:
    """Undoes a spreadsheet's quoting, which LJSpeech's own quotation marks never look like."""
    cell = " ".join(cell.split())
    if re.fullmatch(r'"(?:[^"]|"")*"', cell) and (whole_line or '""' in cell or " " not in cell):
        return cell[1:-1].replace('""', '"')
    return cell
