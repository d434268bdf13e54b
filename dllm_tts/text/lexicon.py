"""Words to phones: the dictionary first, then a word's parts, then a guess."""

import lzma
import re
from collections.abc import Callable
from pathlib import Path

from dllm_tts.text.derivations import compound, derived, suffixed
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
# The dictionary has these words' weak forms, which no one says before a pause.
_STRONG = {
    "to": "T UW1", "into": "IH1 N T UW0", "for": "F AO1 R", "can": "K AE1 N", "will": "W IH1 L", "was": "W AA1 Z",
    "in": "IH1 N", "than": "DH AE1 N", "the": "DH IY1", "an": "AE1 N", "them": "DH EH1 M",
}  # fmt: skip
_BEFORE_NOUNS = frozenset("a the my your his her its our their own free good ill tin".split())
# The dictionary lacks these, or has a slurred or a rare reading, or the wrong stress.
_CORRECTED = {
    "years": "Y IH1 R Z", "hers": "HH ER1 Z", "asked": "AE1 S K T", "we're": "W IY1 R", "we'll": "W IY1 L",
    "shan't": "SH AE1 N T", "d'you": "D Y UW1", "tis": "T IH1 Z", "em": "AH0 M",
    "increased": "IH0 N K R IY1 S T", "recall": "R IH0 K AO1 L", "inside": "IH2 N S AY1 D", "essay": "EH1 S EY2",
    "bowing": "B AW1 IH0 NG", "impact": "IH1 M P AE0 K T", "concrete": "K AA1 N K R IY0 T", "scythe": "S AY1 DH",
    "invalid": "IH0 N V AE1 L AH0 D", "rouse": "R AW1 Z", "waistcoat": "W EY1 S T K OW2 T", "lead": "L IY1 D",
    "read": "R IY1 D",
}  # fmt: skip


class Lexicon:
    def __init__(self, path: Path, guess: Callable[[str], list[str]]) -> None:
        self.entries = dict(line.split(" ", 1) for line in lzma.decompress(path.read_bytes()).decode().splitlines())
        self.entries |= _CORRECTED
        self.guess = guess

    def pronounce(self, sentence: str) -> list[tuple[str, list[str]]]:
        """Each word of a normalised sentence, with the mark after it if it has one, and its phones."""
        words = re.findall(rf"[A-Za-z'-]{{1,{_LONGEST_WORD}}}[,;:.?!]?", sentence)
        shouted = [self._shouted(words, index) for index in range(len(words))]
        spoken = [(word, self._phones(word.rstrip(",;:.?!"), loud)) for word, loud in zip(words, shouted, strict=True)]
        shouted = [loud for loud, (_, phones) in zip(shouted, spoken, strict=True) if phones]
        spoken = [(word, phones) for word, phones in spoken if phones]
        lower = [word.lower() for word, _ in spoken]
        for index, (word, phones) in enumerate(spoken):
            following = spoken[index + 1][1] if index + 1 < len(spoken) else []
            before_vowel = bool(following) and following[0][:2] in VOWELS
            bare = lower[index].rstrip(",;:.?!")
            if lower[index] == "the" and following:
                spoken[index] = word, ["DH", "IY0" if before_vowel else "AH0"]
            elif bare in _STRONG and (bare != lower[index] or _is_stressed(lower, index, before_vowel)):
                spoken[index] = word, _STRONG[bare].split()
            elif re.fullmatch(r"[Aa]\W", word) or (word == "A" and index and not shouted[index]):
                spoken[index] = word, self._letters("a")
            else:
                spoken[index] = word, homograph(lower, index, phones)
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
        if plural:
            return suffixed(self._phones(plural[1] or plural[2], shouted), "s")
        parts = re.split(r"-|(?<=[a-z])(?=[A-Z])", word)
        if lower.replace("-", "") in self.entries and not all(part.lower() in self.entries for part in parts):
            return self.entries[lower.replace("-", "")].split()  # it was broken at the end of a line
        if len(parts) > 1:
            return [phone for part in parts for phone in self._phones(part, shouted)]
        if (word.isupper() and not _SAYABLE.fullmatch(word) and not (shouted and len(word) > 4)) or not re.search(
            "[aeiouy]", lower
        ):
            return self._letters(lower)
        known = derived(lower, self.entries) or (word.islower() and compound(lower, self.entries))
        return known or self.guess(lower) or self._letters(lower)

    def _letters(self, word: str) -> list[str]:
        names = ("EY1" if letter == "a" else self.entries[letter] for letter in word if letter.isalpha())
        return " ".join(names).split()


def _is_stressed(words: list[str], index: int, before_vowel: bool) -> bool:
    """Whether a word that is usually weak has its full vowel inside a clause."""
    if words[index] in ("will", "can"):
        return bool(index) and words[index - 1] in _BEFORE_NOUNS
    return words[index] in ("to", "into") and before_vowel


def _is_lettered(word: str) -> bool:
    pair = len(word) == 2 and word.isalpha() and word.isupper()
    return word in _INITIALISMS or (pair and word not in _SHORT_WORDS | _WORDS_WHEN_SHOUTED)
