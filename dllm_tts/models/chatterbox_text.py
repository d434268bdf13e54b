"""From text to the lines that Chatterbox-Flash speaks, and from a line to its ids."""

import re
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer

from dllm_tts.errors import ModelError
from dllm_tts.models.chatterbox_spelling import CLOSERS, spell
from dllm_tts.text.split import breaths, clause_ease

MOST_LINE_CHARACTERS = 250
TEXT_IDS = 704
_START, _STOP = 255, 0
_SPACE = "[SPACE]"
_PAUSES_S = {".": 0.25, "?": 0.25, "!": 0.25, ";": 0.15, ":": 0.15, ",": 0.1}
_SENTENCE_EASE = 10  # more than any cut inside a sentence can earn
_INITIALS = re.compile(r"\W*(?:[A-HJ-Z]\.|(?:[A-Za-z]\.){2,})")


class Line(NamedTuple):
    text: str
    pause_s: float  # before the next line


class TextReader:
    def __init__(self, path: Path) -> None:
        try:
            self.tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise ModelError(f"{path} is missing or damaged ({error}).") from error
        vocabulary = self.tokenizer.get_vocab()
        if not vocabulary.keys() >= {"[START]", "[STOP]", _SPACE} or max(vocabulary.values()) >= TEXT_IDS:
            raise ModelError(f"{path} is not the English tokenizer of Chatterbox.")

    def ids(self, reading: str) -> list[int]:
        return [_START, *self.tokenizer.encode(reading.replace(" ", _SPACE)).ids, _STOP]


def lines(text: str) -> tuple[list[Line], str]:
    """What each generation says, and the characters that were dropped as unspeakable."""
    reading, dropped = spell(text)
    words = re.findall(rf"\S{{1,{MOST_LINE_CHARACTERS}}}", reading)
    parts = breaths(words, [len(word) + 1 for word in words], MOST_LINE_CHARACTERS + 1, _ease)
    spoken = filter(lambda line: any(map(str.isalpha, line)), (" ".join(words[part]) for part in parts))
    return [Line(line, _PAUSES_S.get(line.rstrip(CLOSERS)[-1], 0.0)) for line in spoken], dropped


def _ease(word: str, following: str) -> float:
    bare = word.rstrip(CLOSERS) or word
    if bare[-1] not in ".?!" or _INITIALS.fullmatch(word):
        return clause_ease(bare, following)
    # A sentence may go on after a quotation or an ellipsis. Otherwise case says nothing: numbers and titles have none.
    goes_on = (bare != word or bare.endswith("..")) and following[0].islower()
    return clause_ease(",", following) if goes_on else _SENTENCE_EASE
