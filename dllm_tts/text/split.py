"""Cuts a reading into segments that a model can say in one breath."""

import re
from collections.abc import Iterator, Sequence

_JOINERS = frozenset("and but or because which who that when while where if so as although with for in to".split())


def sentences(reading: str) -> Iterator[str]:
    """In a normalised reading, every full stop ends a sentence."""
    return (match[0].strip() for match in re.finditer(r"[^.?!]+[.?!]", reading))


def breaths(words: Sequence[str], sizes: Sequence[int], room: int) -> Iterator[slice]:
    """Runs of words whose sizes fit `room`, cut at a mark if there is one, or else before a joining word."""
    start, left = 0, sum(sizes)
    while left > room:
        used = 0
        cuts: list[tuple[float, int, int]] = []
        for end in range(start + 1, len(words)):
            used += sizes[end - 1]
            if used > room and cuts:
                break
            ease = 3 if words[end - 1][-1] in ",;:" else 1 if words[end].lower() in _JOINERS else 0
            balance = min(used, left - used, 0.6 * room) / room
            cuts.append((ease + 6 * balance, end, used))
        if not cuts:
            break
        _, end, used = max(cuts)
        yield slice(start, end)
        start, left = end, left - used
    if start < len(words):
        yield slice(start, len(words))
