"""Reads every number in a text. The rules run in order, from the most particular to the most general."""

import re
from collections.abc import Callable

from dllm_tts.text.amounts import MEASURES, MONEY, SIGNS
from dllm_tts.text.dates import TIMES, WHOLE_DATES, YEARS, Rule
from dllm_tts.text.numerals import NUMBER, ROMAN, digits, groups, number, ordinal, pairs, words
from dllm_tts.text.split import OPENERS

_AFTER_PRONOUN = re.compile("['’]| [a-z]")
_AFTER_INITIAL = re.compile(r"\. [A-Z]")
_LETTERS_TOO = frozenset("XL XX XXX LX LI LV CV CC CI CL CLI CIV XC".split())
_BARE_ROMAN = re.compile(
    r"^(?:[IVX]{2,7}(?=\.? ?$|[.)] [A-Z]))|\b[IVX]{2,5}(?= [Cc]entury)|\b(?:XVIII|XVII|XIII|VIII|VII|XII|III)\b"
    r"|(?<=[Cc]hapter )[ivx]{2,7}\b"
)
_COUNTED = frozenset(
    "act appendix article book bowl chapter class episode level part phase rocky scene section stage title type "
    "volume war".split()
)
_RANKED = frozenset(
    "Alexander Benedict Catherine Charles Edward Elizabeth Frederick George Henry James John Leo Louis Mary Napoleon "
    "Nicholas Paul Peter Philip Pius Richard William Alfonso Clement Constantine Darius Ferdinand Francis Gregory "
    "Gustav Innocent Ivan Joseph Leopold Ludwig Otto Ptolemy Ramesses Ramses Urban Victor Wilhelm".split()
)


def _after(cues: str) -> str:
    return "(?i:" + "|".join(rf"(?<=\b{cue.replace('_', ' ')} )" for cue in cues.split()) + ")"


def _phone(plus: str, typed: str) -> str:
    return "plus " * bool(plus) + re.sub("^(one, )?eight zero zero,", r"\1eight hundred,", groups(typed))


_CODES: list[Rule] = [
    (
        r"(?<![\w+])(\+)(\d{1,3}(?:[ .-]{0,1}\(?\d{1,5}\)?){2,6}+)(?<=\d{2})(?<![+ ]\d\d)(?<!\+\d{3})(?<!\+\d{4})",
        _phone,
    ),
    (r"(?<![\w.,-])()((?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4})\b(?![.-]\d)", _phone),
    (r"(?<![\w.,-])()(\(?0\d{1,4}\)?(?:[ -]\d{2,6}){1,4})(?<=[\d -]{6})\b(?![:./]\d)", _phone),
    (
        r"(?<![\w.,-])(\d{4}(?: \d{4}){3}|\d{1,9}(?:-\d{1,9}){3,9}|\d{3}-\d\d-\d{4}|\d{3}-\d(?!\d00|\d50)\d{3})\b",
        groups,
    ),
    (_after("call called dial ring") + r"(911|999|112|[2-8]11|\d{7,})\b", digits),
    (_after("pin code zip extension isbn pin_is code_is") + r"(\d{3,})\b(?![.,]\d)", digits),
    (r"(?<![\d.,-])\b(9/11)\b(?!/)", lambda _: "nine eleven"),
]
_SIGNS: list[Rule] = [
    (r"(?<=\d) ?- ?(?=[\d.]{1,12} ?=)", lambda: "minus"),
    (r"(?:(?<=[\d%°])|(?<=\d[apAP][mM])|(?<=\d [apAP][mM])|(?<=\.m\.)|(?<=\d[a-z]{2}))(?:-| - )(?=\d)", lambda: "to"),
    (r"(?<![\w.,%)-])-(?=\.?\d)", lambda: "minus"),
    (r"(?<=\d) ?[x×*] ?(?=\d)(?<![\d ]\d[x×])(?<!\b0x)", lambda: "times"),
    (r"(?<=\d)[x×](?=\d)(?<!\b0x)", lambda: "by"),
    (r"(?<=\d)x\b", lambda: "times"),
    (r"(?<=\w)\^(-?)(\d{1,3})\b", lambda minus, n: {"2": "squared", "3": "cubed"}.get(minus + n) or _power(minus, n)),
    (r"(?<=\d)[eE](?<!\w\w\w\w\w\w\w)([-+]?)(\d\d?)\b", lambda sign, n: "times ten " + _power(sign.strip("+"), n)),
]
_PLAIN: list[Rule] = [
    (r"\b(\d{1,3}(?:,\d{3}){1,3}|\d{1,9})(?i:st|nd|rd|th)\b", ordinal),
    (_after("room flight suite apartment route highway boeing box") + r"(\d{3,4})\b(?![.,]\d)", pairs),
    (r"\b(\d{3,4})(?=p\b)", pairs),
]
_REST: list[Rule] = [
    (r"(?<![\w.])\.(\d+)", lambda decimals: f"point {digits(decimals)}"),
    (rf"({NUMBER})", number),
]
_EARLY: list[Rule] = [
    (
        r"(?<!\d )(?<![\d.,+])\b([1-9]\d{0,2}(?: \d{3})* 000)\b(?! \d)",
        lambda spaced: number(spaced.replace(" ", ",")),
    ),
    (rf"(?<![\w.,-])-(?=[{SIGNS}]\.?\d)", lambda: "minus"),
    (rf"~ ?(?=[{SIGNS}]?\d)", lambda: "about"),
    (
        r"(?<![\w.])(\d{1,3}(?:\.\d{1,3}){3})\b(?!\.\d| ?€)",
        lambda address: " dot ".join(map(pairs, address.split("."))),
    ),
]
_VERSIONS: list[Rule] = [
    (r"(?<!\d)(\d{1,4}(?:\.\d{1,4}){2,})\b", lambda version: " point ".join(map(number, version.split("."))))
]
_RULES = [
    (re.compile(pattern), read)
    for pattern, read in (
        *WHOLE_DATES, *_EARLY, *MONEY, *_CODES, *_SIGNS, *TIMES, *_VERSIONS, *_PLAIN, *MEASURES, *YEARS, *_REST
    )
]  # fmt: skip


def _power(minus: str, exponent: str) -> str:
    return f"to the power of {'minus ' * bool(minus)}{number(exponent)}"


def _roman(match: re.Match[str]) -> str:
    """After a heading word a numeral counts; after a name it ranks. A lone letter does so only after a title."""
    title, name, numeral = match.groups()
    if numeral not in ROMAN:
        return match[0]
    pronoun = numeral == "I" and name.lower() != "war" and _AFTER_PRONOUN.match(match.string, match.end())
    if name.lower() in _COUNTED and not pronoun and numeral not in ("L", "XL", "C"):
        return f"{title or ''}{name} {words(ROMAN[numeral])}"
    lone = numeral == "V" and not _AFTER_INITIAL.match(match.string, match.end())
    known = name in _RANKED and (len(numeral) > 1 or lone)
    heir = title and title.strip() in _RANKED and numeral in ("II", "III", "IV")
    ruler = title in ("King ", "Queen ", "Pope ", "Emperor ", "Tsar ")
    if known or heir or ruler:
        return f"{title or ''}{name} the {words(ROMAN[numeral], 'ordinal')}"
    plain = len(numeral) > 1 and numeral not in _LETTERS_TOO and not (numeral == "IV" and name in OPENERS)
    return f"{title or ''}{name} {words(ROMAN[numeral])}" if plain else match[0]


def _bare_roman(match: re.Match[str]) -> str:
    """A heading, a list's number or a century."""
    count = ROMAN.get(match[0].upper())
    century = match.string.startswith((" century", " Century"), match.end())
    return match[0] if count is None else words(count, "ordinal" if century else "cardinal")


def read_numbers(text: str, insert: Callable[[str], str]) -> str:
    """`text` with no digit left in it. `insert` sets each reading apart from its neighbours with white space."""
    text = re.sub(r"\b([A-Z][a-z]{1,20} )?([A-Z][A-Za-z]{1,20}) ([IVXLC]{1,9})\b", _roman, text)
    text = _BARE_ROMAN.sub(_bare_roman, text)
    for pattern, read in _RULES:
        if not re.search(r"\d", text):
            break
        text = pattern.sub(lambda match: insert(read(*match.groups())), text)  # noqa: B023
    return text
