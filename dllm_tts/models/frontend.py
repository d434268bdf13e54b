"""From a reading to the lines of tokens that `mini` speaks."""

from collections.abc import Iterator
from typing import NamedTuple

from dllm_tts.models.tokens import tokenize
from dllm_tts.text.lexicon import Lexicon
from dllm_tts.text.questions import rises
from dllm_tts.text.split import breaths, sentences

MOST_TOKENS = 104
_PAUSES_S = {".": 0.3, "?": 0.3, "!": 0.3, ";": 0.2, ":": 0.2, ",": 0.1}  # besides a line's own 0.16 s of silence


class Line(NamedTuple):
    text: str
    tokens: list[int]
    pause_s: float  # before the next line


def lines(reading: str, lexicon: Lexicon) -> Iterator[Line]:
    for sentence in sentences(reading):
        spoken = lexicon.pronounce(sentence)
        words = [word for word, _ in spoken]
        ending = "?" if rises(sentence) else "."
        for part in breaths(words, [len(phones) + (not word[-1].isalpha()) for word, phones in spoken], MOST_TOKENS):
            items: list[list[str] | str] = []
            for word, phones in spoken[part]:
                items += [phones, ","] if word[-1] in _PAUSES_S else [phones]
            if items[-1] == ",":
                items.pop()
            items.append("," if part.stop < len(words) else ending)
            yield Line(" ".join(words[part]), tokenize(items), _PAUSES_S.get(words[part][-1][-1], 0.0))
