"""A text as the words that are said, so that two spellings of the same speech compare equal."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file

from dllm_tts.errors import TextError
from dllm_tts.models.speller import Speller
from dllm_tts.text.lexicon import Lexicon
from dllm_tts.text.normalise import check_length, normalise
from dllm_tts.text.split import sentences

ONLY_ENGLISH = "Only English recordings can be edited"
_BUNDLED = Path(__file__).parents[1] / "weights" / "mini"
_MARKS = ",;:.?!"

Respell = Callable[[str], str]


class Word(NamedTuple):
    text: str  # as it is read: a number is spelled out
    phones: tuple[str, ...]
    mark: str = ""  # the punctuation after it

    @property
    def key(self) -> str:
        return self.text.lower()


def read(text: str, respell: Respell = str) -> tuple[list[Word], str]:
    """The words, and the characters that have no reading."""
    check_length(text)
    check_length(respelled := respell(text))
    try:
        reading = normalise(respelled)
    except TextError as error:
        if foreign := re.search("“.+”", str(error)):  # its advice is about speaking
            raise TextError(f"{ONLY_ENGLISH}, and the text has {foreign[0]}.") from error
        return [], ""
    parted = re.sub(r"(?<=[A-Za-z]{2})-(?=[A-Za-z]{2})", " ", reading.text)
    spoken = (pair for sentence in sentences(parted) for pair in lexicon().pronounce(sentence))
    words = [Word(word.rstrip(_MARKS), tuple(phones), word[-1] * (word[-1] in _MARKS)) for word, phones in spoken]
    return words, reading.dropped


def written(words: Sequence[Word]) -> str:
    return " ".join(word.text + word.mark for word in words)


def quoted(words: Sequence[Word], most: int = 12) -> str:
    return f"“{' '.join(word.text for word in words[:most])}{'…' * (len(words) > most)}”"


def sounds(words: Sequence[Word]) -> list[str]:
    """Their phones, stress aside."""
    return [phone[:2] for word in words for phone in word.phones]


@cache
def lexicon() -> Lexicon:
    """The bundled one serves every model, since the aligner needs phones."""
    with torch.random.fork_rng(devices=[]):
        speller = Speller()
    speller.load_state_dict(load_file(_BUNDLED / "speller.safetensors"))
    return Lexicon(_BUNDLED / "lexicon.txt.xz", speller.eval().guess)
