"""Words to phones: the dictionary first, then a word's parts, then a guess."""

import lzma
import re
from collections.abc import Callable
from pathlib import Path

from dllm_tts.text.homographs import homograph
from dllm_tts.text.phones import VOWELS

# Capitals that are said letter by letter although the dictionary knows them as words.
_INITIALISMS = frozenset("USA URL ETA EST IRA MIT CAD COO DUI EDU FAQ GUI IOU ISP OTC SEC SOS UAE".split())
_WORDS_WHEN_SHOUTED = frozenset("US IT AM AD WHO DOE LED SAT UPS".split())
# Other pairs of capitals are letters.
_SHORT_WORDS = frozenset(
    "AH AN AS AT BE BY DO GO HA HE HI IF IN IS ME MY NO OF OH OK ON OR OW SO TO UH UM UP WE".split()
)
_SAID = {"JPEG": "jay-peg", "JSON": "jason", "MPEG": "em-peg"}
_SAYABLE = re.compile(r"[^AEIOU][AEIOU](?:[^AEIOU].|[AEIOU][^AEIOU])|(?!.*[^AEIOUY]{3}).{5,}")  # as FIFA is
_LONGEST_WORD = 30


class Lexicon:
    def __init__(self, path: Path, guess: Callable[[str], list[str]]) -> None:
        self.entries = dict(line.split(" ", 1) for line in lzma.decompress(path.read_bytes()).decode().splitlines())
        self.guess = guess

    def pronounce(self, sentence: str) -> list[tuple[str, list[str]]]:
        """Each word of a normalised sentence, with the mark after it if it has one, and its phones."""
        words = re.findall(rf"[A-Za-z'-]{{1,{_LONGEST_WORD}}}[,;:.?!]?", sentence)
        shouted = [self._shouted(words, index) for index in range(len(words))]
        spoken = [(word, self._phones(word.rstrip(",;:.?!"), loud)) for word, loud in zip(words, shouted, strict=True)]
        shouted = [loud for loud, (_, phones) in zip(shouted, spoken, strict=True) if phones]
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
            elif re.fullmatch(r"[Aa]\W", word) or (word == "A" and index and not shouted[index]):
                spoken[index] = word, self._letters("a")
        return spoken

    def _shouted(self, words: list[str], index: int) -> bool:
        """Whether a word is in capitals only because its neighbours are."""
        if not words[index].isupper() or (index and words[index - 1] == "THE" and len(words[index]) < 4):
            return False
        beside = [word.rstrip(",;:.?!") for word in words[max(0, index - 1) : index + 2]]
        del beside[bool(index)]
        if words[index] == "US":  # as in “the US ARMY”
            beside = beside[: bool(index)]
        return any(map(self._is_word, beside))

    def _is_word(self, capitals: str) -> bool:
        """Whether the dictionary has them as a word, and not as letters or a name made of them."""
        phones = self.entries.get(capitals.lower(), "")
        syllables = sum(map(str.isdigit, phones))
        return capitals.isupper() and (capitals == "I" or 0 < syllables < len(capitals)) and not _is_lettered(capitals)

    def _phones(self, word: str, shouted: bool) -> list[str]:
        word = word.strip("'-")
        word = _SAID.get(word, word)
        lower = word.lower()
        if re.fullmatch(r"[A-Z](-[A-Z])+", word) or _is_lettered(word) or (word in _WORDS_WHEN_SHOUTED and not shouted):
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
        if lower.replace("-", "") in self.entries and not all(part.lower() in self.entries for part in parts):
            return self.entries[lower.replace("-", "")].split()  # it was broken at the end of a line
        if len(parts) > 1:
            return [phone for part in parts for phone in self._phones(part, shouted)]
        if (word.isupper() and not _SAYABLE.fullmatch(word) and not (shouted and len(word) > 4)) or not re.search(
            "[aeiouy]", lower
        ):
            return self._letters(lower)
        return self.guess(lower) or self._letters(lower)

    def _letters(self, word: str) -> list[str]:
        names = ("EY1" if letter == "a" else self.entries[letter] for letter in word if letter.isalpha())
        return " ".join(names).split()


def _is_lettered(word: str) -> bool:
    pair = len(word) == 2 and word.isalpha() and word.isupper()
    return word in _INITIALISMS or (pair and word not in _SHORT_WORDS | _WORDS_WHEN_SHOUTED)
