"""From text to a trained model's ids, in one way for training and for speaking."""

import re
import unicodedata
from pathlib import Path

from tokenizers import Tokenizer

from dllm_tts.errors import ModelError, TextError
from dllm_tts.text.normalise import Reading, check_length, normalise
from dllm_tts.text.split import UNSPACED, breaths, clause_ease, is_closed

BYTES = 256
_SENTENCE_EASE = 10  # more than any cut inside a sentence can earn
_LONGEST_WORD = 40


class Reader:
    """Without a tokenizer, the ids are UTF-8 bytes. `english` spells numbers out, and refuses other scripts."""

    def __init__(self, tokenizer: Path | None, english: bool) -> None:
        self.english = english
        try:
            self.tokenizer = Tokenizer.from_file(str(tokenizer)) if tokenizer else None
        except Exception as error:  # the library raises nothing narrower
            raise ModelError(f"{tokenizer} is missing or damaged ({error}).") from error

    @property
    def size(self) -> int:
        return max(self.tokenizer.get_vocab().values()) + 1 if self.tokenizer else BYTES

    def read(self, text: str) -> Reading:
        if self.english:
            return normalise(text)
        check_length(text)
        plain = unicodedata.normalize("NFKC", text.encode(errors="ignore").decode())
        if not any(map(str.isalnum, plain)):
            raise TextError("There is nothing to say: the text has no words.")
        return Reading(" ".join(plain.split()), "")

    def ids(self, reading: str) -> list[int]:
        """Case is dropped, because corpora disagree about it and it is seldom heard."""
        lower = reading.lower()
        return self.tokenizer.encode(lower, add_special_tokens=False).ids if self.tokenizer else list(lower.encode())


def lines(reading: str, most_characters: int) -> list[str]:
    words = re.findall(rf"(?:{UNSPACED}[^\w\s]{{0,4}}|(?:(?!{UNSPACED})\S){{1,{_LONGEST_WORD}}}) ?", reading)
    parts = breaths(words, [len(word) for word in words], most_characters + 1, _ease)
    return [line for part in parts if any(map(str.isalnum, line := "".join(words[part]).strip()))]


def _ease(word: str, following: str) -> float:
    return _SENTENCE_EASE if is_closed(word.strip()) else clause_ease(word.strip(), following.strip())
