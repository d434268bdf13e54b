"""Finds where sentences end, and cuts a long one into parts that a model can say in one breath."""

import re
from collections.abc import Callable, Iterator, Sequence

_JOINERS = frozenset("and but or because which who that when while where if so as although with for in to".split())

UNSPACED = "[\u3001-\u312f\u3400-\u9fff\uf900-\ufaff\uff01-\uff9f\U00020000-\U0003ffff]"  # Chinese and Japanese
UNSPACED_STOPS = "。！？｡"
# Latin, Devanagari, Arabic, Armenian, Ethiopic, Myanmar, Khmer, Tibetan, Mongolian, Ol Chiki, Meetei.
_STOPS = ".?!…‽．" + "।॥" + "؟۔" + "։" + "።፧" + "။" + "។៕" + "།༎" + "᠃" + "᱾᱿" + "꯫" + UNSPACED_STOPS
_ENDING = re.compile(rf"[{_STOPS}](?:[^\w,;:—–-]|_)*+$")
OPENERS = frozenset(
    """A After All Also An And Are As At But Can Did Do Don't Everyone For He Her Here His How However I If In Is It Its
    Later Let My No Nobody Now On Our Please She So Some That The Their Then There These They This Those Was We What
    When Where Why Yes Yet You Your""".split()
)
_TITLES = frozenset(
    """Mr Mrs Ms Mx Messrs Mme Mlle Drs Prof Mt Ft Capt Gen Lt Col Maj Sgt Cpl Cmdr Adm Rev Fr Hon Sen Rep Gov
    Pres""".split()
)
_NEVER_LAST = frozenset("mr mrs prof e.g i.e vs v cf viz approx".split())
_BEFORE_NUMBERS = frozenset(
    """no nos fig vol ch chap sec p pp ext apt ste tel est ca jan feb mar apr jun jul aug sep sept oct nov
    dec""".split()
)
_SHORT_FORMS = frozenset(
    """etc al inc ltd co corp bros dept govt univ assn jr sr esq ave rd blvd ln ct pl sq hwy pkwy a.m p.m ph.d misc min
    mins hr hrs lb lbs oz ft yd gal tsp tbsp tue tues thu thur thurs fri mon""".split()
)
_AFTER_SHORT_FORMS = re.compile(
    r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|[ECMP][SD]?T|GMT|UTC|Eastern|Central|Pacific|Apt|Suite|[NS][EW]|Inc|Ltd"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec"
)


def is_closed(text: str) -> bool:
    """Whether a text ends with a mark that can end a sentence."""
    return bool(_ENDING.search(text[-40:]))


def ends_sentence(word: str, following: str) -> bool:
    """Whether a sentence of typed text ends between two words, each with the marks around it."""
    if word[-1].isalnum() or not (ending := _ENDING.search(word)):
        return False
    after = next(iter(re.findall(r"[^\W_]+", following)), "")
    if ending[0] != ".":  # a sentence may go on after a quotation or an ellipsis
        return not after[:1].islower() or not ending[0].strip(_STOPS.replace(".", "").replace("…", ""))
    stem = re.split(r"[^\w.]", word[: ending.start()])[-1]
    lower, initial_follows = stem.lower(), bool(re.match(r"\W*[A-Z]\.", following))
    if stem in _TITLES or lower in _NEVER_LAST or stem in ("dr", "DR") or (stem == "MS" and following.isupper()):
        return False
    if lower in _BEFORE_NUMBERS and (after[:1].isdigit() or (after.islower() and lower != "no")):
        return False
    if lower in _SHORT_FORMS:
        return after[:1].isupper() and not _AFTER_SHORT_FORMS.fullmatch(after)
    if (
        stem in ("St", "Dr", "ST")
        or re.fullmatch(r"(?:[^\W\d]\.)+[^\W\d]", stem)
        or (len(stem) == 1 and stem.isupper())
    ):
        return not initial_follows and (after in OPENERS or stem == "I")
    return True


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
