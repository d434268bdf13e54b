"""Files that hold the transcripts of many clips: LJSpeech's `metadata.csv` and LibriSpeech's `*.trans.txt`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from pathlib import Path
from statistics import fmean

from dllm_tts.errors import TextError
from dllm_tts.training.sources import Source, decode_text, split_name

_HEADINGS = frozenset("text transcript transcription sentence normalized_text".split())


@dataclass
class Entry:
    clip: str  # a name or a path, with or without its extension
    text: str
    speaker: str
    taken_by: str = ""


class Listing:
    """Entries are matched with the clips in the listing's folder and under it."""

    def __init__(self, path: Path, name: str) -> None:
        """`name` is the listing's path within the corpus."""
        self.name = name
        content = decode_text(path.read_bytes(), "It")
        lines = [line.strip() for line in re.split(r"[\r\n]+", content) if line.strip()]
        self.entries: dict[str, list[Entry]] = defaultdict(list)
        for entry in _ljspeech(lines, name) if name.lower().endswith(".csv") else map(_librispeech, lines):
            self.entries[_parts(entry.clip)[0]].append(entry)

    def find(self, name: str) -> Entry | None:
        """Of the entries with this clip's stem, the one whose folders agree furthest with its own."""
        parts = _parts(name)

        def agreement(entry: Entry) -> tuple[int, bool]:
            pairs = zip(parts, _parts(entry.clip), strict=False)
            return len([*takewhile(lambda pair: pair[0] == pair[1], pairs)]), not entry.taken_by

        return max(self.entries.get(parts[0], ()), key=agreement, default=None)

    def untaken(self) -> Iterator[Source]:
        for entries in self.entries.values():
            for entry in entries:
                if not entry.taken_by:
                    yield Source(f"{self.name}: {entry.clip[:200]}", problem="No clip was found for this line.")


def _parts(path: str) -> list[str]:
    """The stem, and then the folders from the inside out."""
    return re.split(r"[/\\]", unicodedata.normalize("NFC", split_name(path)[0]))[::-1]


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
