"""Cuts a reading into segments that a model can say in one breath."""

import re
from collections.abc import Callable, Iterator, Sequence

_JOINERS = frozenset("and but or because which who that when while where if so as although with for in to".split())


def sentences(reading: str) -> Iterator[str]:
    """In a normalised reading, every full stop ends a sentence."""
    return (match[0].strip() for match in re.finditer(r"[^.?!]+[.?!]", reading))


def clause_ease(word: str, following: str) -> float:
    """How natural a cut between two words is: most at a mark, and then before a joining word."""
    return 3 if word[-1] in ",;:" else 1 if following.lower() in _JOINERS else 0


def breaths(
    words: Sequence[str], sizes: Sequence[int], room: int, ease: Callable[[str, str], float] = clause_ease
) -> Iterator[slice]:
    """Runs of words whose sizes fit `room`. A cut earns its `ease`, and up to 3.6 for leaving no short run."""
    start, left = 0, sum(sizes)
    while left > room:
        used = 0
        cuts: list[tuple[float, int, int]] = []
        for end in range(start + 1, len(words)):
            used += sizes[end - 1]
            if used > room and cuts:
                break
            balance = min(used, left - used, 0.6 * room) / room
            cuts.append((ease(words[end - 1], words[end]) + 6 * balance, end, used))
        if not cuts:
            break
        _, end, used = max(cuts)
        yield slice(start, end)
        start, left = end, left - used
    if start < len(words):
        yield slice(start, len(words))
