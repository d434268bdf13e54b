"""A pronunciation list: words or phrases, each with a spelling that is read in its place."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from dllm_tts.errors import TextError

MOST_ENTRIES = 20_000
MOST_ENTRY_CHARACTERS = 200  # on each side
# Digits are a word with their separators, so that an entry for 5 leaves 5.25 alone. In Chinese and Japanese each
# character is a word. A bracketed tag is never looked into.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\u0e00-\u0eff"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # letters to a reader, but not to `\w`
_WORD = rf"(?:[^\W_{_UNSPACED}]|[{_MARKS}]|(?<=\d)[.,:](?=\d)|(?<=[^\W\d_])['’](?![sS]\b)(?=[^\W\d_]))++"
_TOKEN = re.compile(
    rf"\[[a-z]+(?:[-_][a-z]+)*\]|\[[A-Z]{{1,2}}[0-2]?(?: [A-Z]{{1,2}}[0-2]?)+\]|['’][sS]\b|{_WORD}|\s+|."
)
_TOUCHING = re.compile(rf"[^\W{_UNSPACED}]{{2}}")
_SAID = ""  # no token is empty


def parse(text: str) -> dict[str, str]:
    """From lines such as `Nguyen = win`. Blank lines, and lines that begin with “# ”, are skipped."""
    entries: dict[str, str] = {}
    seen: dict[tuple[str, ...], tuple[int, str]] = {}
    for number, row in enumerate(text.replace("\ufeff", "").splitlines(), 1):
        row = " ".join(row.split())
        if not row or re.match(r"#(?:$| (?!=))", row):
            continue
        where = f"Line {number} of the pronunciations"
        typed, _, said = (part.strip() for part in row.rpartition(" = " if " = " in row else "="))
        if not (typed and said):
            raise TextError(f"{where}, “{row[:40]}”, must be a word, “=” and how to say it, as in “Nguyen = win”.")
        _check(typed, said, where)
        earlier, first_said = seen.setdefault(_key(typed), (number, said))
        if first_said != said:
            raise TextError(f"{where} gives “{typed}” another reading than line {earlier} does; keep one of them.")
        if earlier == number:
            entries[typed] = said
        _check_count(entries)
    return entries


def write(entries: Mapping[str, str]) -> str:
    return "".join(f"{' '.join(typed.split())} = {' '.join(said.split())}\n" for typed, said in entries.items())


def respeller(entries: Mapping[str, str] | None) -> Callable[[str], str]:
    """Replaces whole words and phrases in any letter case, the longest first. What it puts in is not replaced again."""
    if not isinstance(entries, Mapping | None):
        raise TextError(f"The pronunciations must map words to their readings, not be a {type(entries).__name__}.")
    if not entries:
        return str
    _check_count(entries)
    tree: dict[str, Any] = {}
    for typed, said in entries.items():
        _check(typed, said, f"The pronunciation of “{str(typed)[:40]}”")
        node = tree
        for token in _key(typed):
            node = node.setdefault(token, {})
        node[_SAID] = " ".join(said.split())
    return lambda text: _respell(text, tree)


def _respell(text: str, tree: dict[str, Any]) -> str:
    tokens = _TOKEN.findall(unicodedata.normalize("NFC", text))
    keys, start = list(map(_fold, tokens)), 0
    parts: list[str] = []
    while start < len(tokens):
        node, end, said = tree, start + 1, None
        for index in range(start, len(tokens)):
            if not (node := node.get(keys[index], {})):
                break
            if _SAID in node:
                end, said = index + 1, node[_SAID]
        parts.append(tokens[start] if said is None else _apart(said, parts[-1:], tokens[end : end + 1]))
        start = end
    return "".join(parts)


def _apart(said: str, before: list[str], after: list[str]) -> str:
    """A symbol may touch its neighbours, as in “R&D”, but the word for it must not."""
    lead = " " if before and _TOUCHING.fullmatch(before[0][-1] + said[0]) else ""
    return lead + said + (" " if after and _TOUCHING.fullmatch(said[-1] + after[0][0]) else "")


def _key(typed: str) -> tuple[str, ...]:
    return tuple(map(_fold, _TOKEN.findall(unicodedata.normalize("NFC", typed.strip()))))


def _fold(token: str) -> str:
    return " " if token.isspace() and token.count("\n") < 2 else token.casefold().replace("’", "'")


def _check(typed: object, said: object, where: str) -> None:
    if not all(isinstance(side, str) and side.strip() and len(side) <= MOST_ENTRY_CHARACTERS for side in (typed, said)):
        raise TextError(f"{where} must have text of 1 to {MOST_ENTRY_CHARACTERS} characters on each side.")


def _check_count(entries: Mapping[str, str]) -> None:
    if len(entries) > MOST_ENTRIES:
        raise TextError(f"There are too many pronunciations; the most is {MOST_ENTRIES:,}.")
