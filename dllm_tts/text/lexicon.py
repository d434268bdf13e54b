"""Words to phones: the dictionary first, then a word's parts, then a guess."""

import lzma
import re
from collections.abc import Callable
from pathlib import Path

from dllm_tts.text.homographs import homograph
from dllm_tts.text.phones import VOWELS

# Capitals that are said letter by letter although the dictionary knows them as words.
_INITIALISMS = frozenset("US IT AI ID WHO LA UN IP OS AM EU UK USA URL ETA DOE".split())
_LONGEST_WORD = 30


class Lexicon:
    def __init__(self, path: Path, guess: Callable[[str], list[str]]) -> None:
        self.entries = dict(line.split(" ", 1) for line in lzma.decompress(path.read_bytes()).decode().splitlines())
        self.guess = guess

    def pronounce(self, sentence: str) -> list[tuple[str, list[str]]]:
        """Each word of a normalised sentence, with the mark after it if it has one, and its phones."""
        words = re.findall(rf"[A-Za-z'-]{{1,{_LONGEST_WORD}}}[,;:.?!]?", sentence)
        shouted = len(words) > 2 and sentence.isupper()
        spoken = [(word, self._phones(word.rstrip(",;:.?!"), shouted)) for word in words]
        spoken = [(word, phones) for word, phones in spoken if phones]
        lower = [word.lower() for word, _ in spoken]
        for index, (word, _) in enumerate(spoken):
            following = spoken[index + 1][1] if index + 1 < len(spoken) else []
            before_vowel = bool(following) and following[0][:2] in VOWELS
            if phones := homograph(lower, index):
                spoken[index] = word, phones
            elif lower[index] == "the" and following:
                spoken[index] = word, ["DH", "IY0" if before_vowel else "AH0"]
            elif re.fullmatch(r"to\W", lower[index]) or (lower[index] == "to" and before_vowel):
                spoken[index] = word, ["T", "UW1"]
            elif re.fullmatch(r"[Aa]\W", word) or (word == "A" and index and not shouted):
                spoken[index] = word, self._letters("a")
        return spoken

    def _phones(self, word: str, shouted: bool) -> list[str]:
        word = word.strip("'-")
        lower = word.lower()
        if re.fullmatch(r"[A-Z](-[A-Z])+", word) or (word in _INITIALISMS and not shouted):
            return self._letters(lower)
        if lower in self.entries:
            return self.entries[lower].split()
        plural = re.fullmatch(r"(.+)'[sS]|([A-Z]{2,})s", word)
        if plural or (lower.endswith("s") and len(lower) > 4 and lower[:-1] in self.entries):
            stem = self._phones(plural[1] or plural[2] if plural else word[:-1], shouted)
            hisses, voiceless = (
                {"S", "Z", "SH", "ZH", "CH", "JH"} & set(stem[-1:]),
                {"P", "T", "K", "F", "TH"} & set(stem[-1:]),
            )
            return stem + (["IH0", "Z"] if hisses else ["S"] if voiceless else ["Z"])
        parts = re.split(r"-|(?<=[a-z])(?=[A-Z])", word)
        if len(parts) > 1:
            return [phone for part in parts for phone in self._phones(part, shouted)]
        if (word.isupper() and len(word) <= 4) or not re.search("[aeiouy]", lower):
            return self._letters(lower)
        return self.guess(lower) or self._letters(lower)

    def _letters(self, word: str) -> list[str]:
        names = ("EY1" if letter == "a" else self.entries[letter] for letter in word if letter.isalpha())
        return " ".join(names).split()
