"""Says a word that the dictionary lacks from those that it has: another spelling, a stem and an affix, or two words."""

import re
from collections.abc import Iterator, Mapping

_AMERICAN = [
    (re.compile(british), american)
    for british, american in [
        (r"(?<=\w\w)our(?=$|s$|ed|ing|abl|it|ful|less|hood|ly)", "or"),
        (r"(?<=\w\w\w)is(?=e$|e[sdr]|ing|ation)", "iz"),
        (r"ys(?=e$|e[sd]|ing)", "yz"),
        (r"(?<=[bt])re(?=s?$)", "er"),
        (r"(?<=\w\w[eaoi])ll(?=ed|ing|er|ous)", "l"),
        (r"(?<=[ft])ence", "ense"),
        (r"^enq", "inq"),
        (r"(?<=\w)[ao]e(?=\w\w)", "e"),
        (r"(?<=\w\w\w)in$", "ing"),  # as in “goin'”
    ]
]
_SUFFIXES = {
    "'ll": "AH0 L", "'ve": "AH0 V", "'re": "ER0", "ness": "N AH0 S", "less": "L AH0 S", "ment": "M AH0 N T",
    "ship": "SH IH2 P", "like": "L AY2 K", "able": "AH0 B AH0 L", "ably": "AH0 B L IY0", "ful": "F AH0 L",
    "ing": "IH0 NG", "est": "AH0 S T", "eth": "AH0 TH", "ish": "IH0 SH", "man": "M AH0 N", "men": "M AH0 N",
    "ward": "W ER0 D", "ly": "L IY0", "er": "ER0", "ed": "D", "'d": "D", "es": "Z", "s": "Z", "y": "IY0",
}  # fmt: skip
_PREFIXES = {
    "under": "AH2 N D ER0", "over": "OW2 V ER0", "non": "N AA2 N", "mis": "M IH0 S", "dis": "D IH0 S",
    "out": "AW2 T", "un": "AH0 N", "re": "R IY0",
}  # fmt: skip
_HISSES, _VOICELESS = {"S", "Z", "SH", "ZH", "CH", "JH"}, {"P", "T", "K", "F", "TH", "S", "SH", "CH"}
_ENDINGS = ("ling", "ations", "ries", "rine", "nial", "ingham", "lier")  # words too, but rarely meant as such
_SHORTEST_STEM, _SHORTEST_HALF = 3, 4  # letters; shorter ones are found in too many words by chance


def derived(word: str, entries: Mapping[str, str], affixes: int = 2) -> list[str] | None:
    """The phones of a word in lower case, with at most so many `affixes`."""
    for spelling in (word, *(british.sub(american, word) for british, american in _AMERICAN)):
        if spelling in entries:
            return entries[spelling].split()
    for depth in range(affixes):
        for suffix in filter(word.endswith, _SUFFIXES):
            for stem in _stems(word.removesuffix(suffix), suffix):
                if len(stem) >= _SHORTEST_STEM and (phones := derived(stem, entries, depth)):
                    glides = stem.endswith("le") and suffix in ("ing", "y") and phones[-2:] == ["AH0", "L"]
                    return suffixed([*phones[:-2], "L"] if glides else phones, suffix)  # “trundling”
        for prefix in filter(word.startswith, _PREFIXES):
            if len(rest := word.removeprefix(prefix)) >= _SHORTEST_HALF and (phones := derived(rest, entries, depth)):
                return _PREFIXES[prefix].split() + phones
    return None


def compound(word: str, entries: Mapping[str, str]) -> list[str] | None:
    """Two words of about one length, with the stress on the first."""
    if word.endswith(_ENDINGS):
        return None
    for cut in sorted(range(_SHORTEST_HALF, len(word) - _SHORTEST_HALF + 1), key=lambda at: abs(2 * at - len(word))):
        if word[:cut] in entries and word[cut:] in entries:
            return f"{entries[word[:cut]]} {entries[word[cut:]].replace('1', '2')}".split()
    return None


def suffixed(stem: list[str], suffix: str) -> list[str]:
    ending, last = _SUFFIXES[suffix].split(), "".join(stem[-1:])
    if ending == ["Z"]:
        ending = ["IH0", "Z"] if last in _HISSES else ["S"] if last in _VOICELESS else ending
    elif ending == ["D"]:
        ending = ["IH0", "D"] if last in ("T", "D") else ["T"] if last in _VOICELESS else ending
    elif suffix == "ly" and last in ("L", "IY0"):
        stem = stem[:-1] + ["AH0"] * (last == "IY0")  # “fearfully” and “dreamily”
    elif suffix[0] == "'" and last[-1:].isdigit():
        ending = ["R"] if suffix == "'re" else ending[1:]
    return stem + ending


def _stems(rest: str, suffix: str) -> Iterator[str]:
    """How the stem may be spelled by itself, the likeliest first."""
    if rest.endswith("i"):
        yield rest[:-1] + "y"
    if suffix[0] not in "aeiy":
        yield from [] if rest[-1:] == suffix == "s" else [rest]
        return
    if re.search(r"([bdgmnprt])\1$|\w{3}[aeio]ll$", rest):
        yield rest[:-1]  # “hummed”
    yield from [rest, rest + "e"] if re.search(r"(?:[^aeiou][^aeiouscgl]|ss|ll|[wxy])$", rest) else [rest + "e", rest]
