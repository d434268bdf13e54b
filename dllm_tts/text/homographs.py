"""Words that are spelled alike and said differently, told apart by their neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

from dllm_tts.text.derivations import suffixed

# The noun or adjective, and then the verb. A star marks the one to take when the neighbours give no hint.
_TABLE = """
abstract: *AE1 B S T R AE2 K T | AE0 B S T R AE1 K T
abuse: *AH0 B Y UW1 S | AH0 B Y UW1 Z
close: *K L OW1 S | K L OW1 Z
combat: *K AA1 M B AE0 T | K AH0 M B AE1 T
conduct: *K AA1 N D AH0 K T | K AH0 N D AH1 K T
conflict: *K AA1 N F L IH0 K T | K AH0 N F L IH1 K T
console: *K AA1 N S OW0 L | K AH0 N S OW1 L
contest: *K AA1 N T EH0 S T | K AH0 N T EH1 S T
contract: *K AA1 N T R AE2 K T | K AH0 N T R AE1 K T
contrast: *K AA1 N T R AE0 S T | K AH0 N T R AE1 S T
convert: K AA1 N V ER0 T | *K AH0 N V ER1 T
convict: *K AA1 N V IH0 K T | K AH0 N V IH1 K T
decrease: D IY1 K R IY2 S | *D IH0 K R IY1 S
desert: *D EH1 Z ER0 T | D IH0 Z ER1 T
dove: *D AH1 V | D OW1 V
excuse: IH0 K S K Y UW1 S | *IH0 K S K Y UW1 Z
export: *EH1 K S P AO0 R T | IH0 K S P AO1 R T
extract: *EH1 K S T R AE2 K T | IH0 K S T R AE1 K T
import: IH1 M P AO2 R T | *IH2 M P AO1 R T
increase: IH1 N K R IY2 S | *IH2 N K R IY1 S
insult: *IH1 N S AH2 L T | IH2 N S AH1 L T
live: L AY1 V | *L IH1 V
object: *AA1 B JH EH0 K T | AH0 B JH EH1 K T
perfect: *P ER1 F IH0 K T | P ER0 F EH1 K T
permit: P ER1 M IH2 T | *P ER0 M IH1 T
present: *P R EH1 Z AH0 N T | P R IY0 Z EH1 N T
produce: P R OW1 D UW0 S | *P R AH0 D UW1 S
progress: *P R AA1 G R EH2 S | P R AH0 G R EH1 S
project: *P R AA1 JH EH0 K T | P R AH0 JH EH1 K T
protest: *P R OW1 T EH2 S T | P R AH0 T EH1 S T
rebel: *R EH1 B AH0 L | R IH0 B EH1 L
record: *R EH1 K ER0 D | R IH0 K AO1 R D
refuse: R EH1 F Y UW2 S | *R IH0 F Y UW1 Z
resume: R EH1 Z AH0 M EY2 | *R IH0 Z UW1 M
sow: S AW1 | *S OW1
subject: *S AH1 B JH IH0 K T | S AH0 B JH EH1 K T
survey: *S ER1 V EY2 | S ER0 V EY1
suspect: S AH1 S P EH2 K T | *S AH0 S P EH1 K T
tear: *T IH1 R | T EH1 R
torment: *T AO1 R M EH2 N T | T AO0 R M EH1 N T
transport: *T R AE1 N S P AO0 R T | T R AE0 N S P AO1 R T
use: Y UW1 S | *Y UW1 Z
wind: *W IH1 N D | W AY1 N D
wound: *W UW1 N D | W AW1 N D
"""
_READINGS = {word: ways.split(" | ") for word, ways in (row.split(": ") for row in _TABLE.strip().splitlines())}
# These end in “-it” as a noun or an adjective, and in “-eight” as a verb.
_ATE = frozenset(
    "advocate alternate appropriate approximate articulate associate coordinate delegate deliberate duplicate "
    "elaborate estimate graduate intimate moderate separate subordinate".split()
)
_DETERMINERS = frozenset("a an the my your his her its our their no any every whose some".split())
_NOUN_CUES = _DETERMINERS | frozenset(
    "of in for on by with at from into very much many little good own make two three nine human private".split()
)
_MODALS = frozenset(
    "to will would can could shall should may might must please let's do does did don't doesn't didn't won't can't "
    "cannot couldn't wouldn't shouldn't mustn't i'll you'll he'll she'll we'll they'll".split()
)
_SUBJECTS = frozenset("i you we they he she who".split())
_OBJECTS = frozenset("the a an my your his her its our their it them me him us this these those".split())
_ADVERBS = frozenset("not never ever just also still even always often already only then really first".split())
_PERFECTS = frozenset("have has had having i've you've we've they've he'd she'd hadn't haven't hasn't".split())
_COPULAS = frozenset("am is are was were be been being i'm it's isn't wasn't".split())
_PASTS = frozenset("was were had did said sat took went came opened asked when after once yesterday last ago".split())
# A reading that some neighbours call for: the words before, the words after, and the phones.
_SENSES = {
    "bass": [("sea striped", "fishing", "B AE1 S"), ("", "", "B EY1 S")],
    "bow": [("violin ribbon", "tie ties arrow string", "B OW1"), ("", "", "B AW1")],
    "content": [("am is are was were be been i'm not quite", "with to myself himself herself", "K AH0 N T EH1 N T"),
                ("", "", "K AA1 N T EH0 N T")],
    "lead": [("of", "pipe pipes paint poisoning pencil weight", "L EH1 D"), ("", "", "L IY1 D")],
    "minute": [("most very", "detail details particles traces amounts quantities", "M AY0 N UW1 T")],
}  # fmt: skip


class _Place(NamedTuple):
    """A word's neighbours in its clause. Adverbs before it are passed over."""

    earlier: str
    before: str
    after: str

    @classmethod
    def of(cls, words: Sequence[str], index: int) -> "_Place":
        passed = ["", "", *(word for word in words[max(0, index - 4) : index] if not _is_adverb(word))]
        after = words[index + 1] if words[index][-1].isalpha() and index + 1 < len(words) else ""
        before = passed[-1] if passed[-1][-1:].isalpha() else ""
        return cls(passed[-2], before, after.rstrip(",;:.?!"))


def homograph(words: Sequence[str], index: int, usual: list[str]) -> list[str]:
    """The phones of `words[index]`, which are the `usual` ones for most. Words are in lower case, with their marks."""
    word, place = words[index].rstrip(",;:.?!"), _Place.of(words, index)
    if word == "read":
        return ["R", "EH1" if _has_read(place, words[max(0, index - 20) : index + 20]) else "IY1", "D"]
    if word == "used":
        return ["Y", "UW1", "S", "T"] if place.after == "to" and not _is_tool(place) else ["Y", "UW1", "Z", "D"]
    for before, after, phones in _SENSES.get(word, ()):
        if not before or place.before in before.split() or place.after in after.split():
            return phones.split()
    if word in _ATE:
        return [*usual[:-2], "EY2" if _is_verb(word, place, False) else "AH0", "T"]
    if (stem := word if word in _READINGS else word.removesuffix("s")) not in _READINGS:
        return usual
    noun, verb = _READINGS[stem]
    phones = verb if _is_verb(word, place, verb.startswith("*")) else noun
    return phones.lstrip("*").split() if word == stem else suffixed(phones.lstrip("*").split(), "s")


def _is_adverb(word: str) -> bool:
    return word in _ADVERBS or word.endswith(("ally", "fully", "ously", "ntly", "edly", "ckly", "owly", "ely"))


def _is_verb(word: str, place: _Place, usually: bool) -> bool:
    _, before, after = place
    if word == "wound" and (before in _MODALS or after in ("up", "round", "around") or before in _PERFECTS):
        return before not in _MODALS  # “to wound” is said as the noun is
    if before in _NOUN_CUES or before.endswith("'s") and before != "let's" or before in _COPULAS:
        return False
    if before in _MODALS or (before in _SUBJECTS and (word, after) != ("close", "to")):
        return True
    return after != "of" and (after in _OBJECTS or usually)


def _has_read(place: _Place, nearby: Sequence[str]) -> bool:
    """Whether “read” is in the past."""
    earlier, before, _ = place
    cue = earlier if before in _SUBJECTS and earlier in _MODALS | _PERFECTS else before  # as in a question
    if not before or cue in _MODALS or before in _OBJECTS - {"it"}:
        return False
    if cue in _PERFECTS | _COPULAS or before not in ("i", "you", "we", "they", "and", "or", "who", "people"):
        return True
    return any(word.rstrip(",;:.?!") in _PASTS or word.endswith("ed") for word in nearby)


def _is_tool(place: _Place) -> bool:
    """As in “it is used to cut”, and unlike “I am used to it”."""
    return place.before in _COPULAS - {"am", "i'm"} and place.earlier not in _SUBJECTS and place.after == "to"
