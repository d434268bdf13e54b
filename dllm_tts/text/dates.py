"""Rules for dates and times. Each is a pattern, and what to say for its groups."""

import re
from collections.abc import Callable

from dllm_tts.text.numerals import number, ordinal, pairs, words

Rule = tuple[str, Callable[..., str]]

MONTHS = "January February March April May June July August September October November December".split()
_MONTH = "(" + "|".join([*MONTHS, *map(str.upper, MONTHS)]) + ")"
_DAY = r"(3[01]|[12]\d|0?[1-9])"
_NTH = r"(?i:st|nd|rd|th)?"
_DAYS = rf"{_DAY}{_NTH}(?: ?- ?{_DAY}{_NTH})?"
_NTH_MONTH = r"(1[0-2]|0?[1-9])"
_HALF = r" ?([apAP])\.?[mM]\b(?:\.(?= [a-z]|,| ?-| (?:[A-Z][a-z]+day|[A-Z]{2,3}|Eastern|Central|Pacific)\b))?"
_ALONE = r"(?<![\w./-])"


def _date(month: str, day: str, year: str) -> str:
    return f"{MONTHS[int(month) - 1]} {ordinal(day)}, {pairs(year)}"


def _day_first(day: str, month: str, year: str) -> str:
    return _date(month, day, year)


def _time(hour: str, minute: str | None, half: str | None = None) -> str:
    if half:
        return f"{words(int(hour))} {pairs(minute) if minute and int(minute) else ''} {half.upper()}.M"
    if minute == "00":
        return "midnight" if int(hour) in (0, 24) else words(int(hour)) + (" hundred" if int(hour) > 12 else " o'clock")
    return f"{words(int(hour))} {pairs(minute or '')}"


def _exact_time(hour: str, minute: str, second: str, half: str | None) -> str:
    return _time(hour, minute, half) + (f" and {int(second)} second{'s' * (second != '01')}" if int(second) else "")


def _days(first: str, last: str | None) -> str:
    return ordinal(first) + (f" to the {ordinal(last)}" if last else "")


def _decade(digits: str) -> str:
    return re.sub("y$", "ie", pairs(digits)) + "s"


WHOLE_DATES: list[Rule] = [
    (
        rf"{_ALONE}(\d{{4}})[-/](0[1-9]|1[0-2])[-/]{_DAY}(?:(T)(?=\d\d:)|\b)",
        lambda y, m, d, at: _date(m, d, y) + " at" * bool(at),
    ),
    (rf"{_ALONE}{_NTH_MONTH}[/-]{_DAY}[/-](\d{{4}})\b", _date),
    (rf"{_ALONE}{_DAY}[/.-]{_NTH_MONTH}[/.-]([12]\d{{3}})\b", _day_first),
    (rf"{_ALONE}{_NTH_MONTH}/{_DAY}/(\d\d)\b(?!/)", _date),
    (rf"{_ALONE}{_DAY}/{_NTH_MONTH}/(\d\d)\b(?!/)", _day_first),
    (rf"\b{_DAY}-{_MONTH}-(\d{{4}}|\d\d)\b", lambda day, month, year: f"the {ordinal(day)} of {month} {pairs(year)}"),
    (
        rf"(?<![\d:.,$£€])\b(?:[Tt]he )?{_DAYS} (?:of )?{_MONTH}\b(?! \d\d?\b(?![:.]\d))",
        lambda first, last, month: f"the {_days(first, last)} of {month}",
    ),
    (
        rf"\b{_MONTH} {_DAYS}\b(?![.,:]\d\d?\b|,\d{{3}}\b|%)",
        lambda month, first, last: f"{month} {ordinal(first)}" + (f" to {ordinal(last)}" if last else ""),
    ),
    (
        r"(?<=\b[Oo]n )(1[0-2]|0?[1-9])/(3[01]|[12]\d|0[1-9])\b(?!/)(?<!9/11)",
        lambda month, day: f"{MONTHS[int(month) - 1]} {ordinal(day)}",
    ),
]
TIMES: list[Rule] = [
    (rf"\b(\d\d?):([0-5]\d):([0-5]\d)(?:{_HALF}|Z?\b)", _exact_time),
    (rf"(?<![.,:$£€])\b(1[0-2]|0?[1-9])(?:[:.]([0-5]\d))?{_HALF}", _time),
    (r"\b([01]?\d|2[0-4]):([0-5]\d)(?:Z|h| ?hrs)?\b", _time),
    (r"(?<=\d):(?=\d)", lambda: "to"),
]
_YEAR = r"(1[0-9]\d\d|20\d\d)"
_PLURAL = r"(?:people|men|women|children|feet|(?!thus)[a-z]{2,20}[^\Ws]s)"
_DATED = "|".join(rf"(?<=\b{cue} )" for cue in "[Ii]n [Ss]ince [Uu]ntil [Ff]rom [Bb]y [Tt]he of to year".split())
YEARS: list[Rule] = [
    (r"\b(\d\d\d0|\d0)['’]?s\b", _decade),
    (r"\b((?:19|20)\d\d)/(\d\d)\b", lambda year, following: f"{pairs(year)} to {pairs(following)}"),
    (r"\b(\d{3,4})(?= ?(?:BCE?|AD|CE|B\.C|A\.D)\b)|(?<=\bAD )(\d{3,4})\b", lambda one, other: pairs(one or other)),
    (rf"(?:{_DATED}){_YEAR}(?![\d%]|[.,]\d)", pairs),
    # Before a plural it is a count, unless it is in hundreds, which are said alike.
    (
        rf"(?<![\d.,])(1[1-9](?!00)\d\d|20\d\d)(?= {_PLURAL}\b)",
        number,
    ),
    (r"(?<![\d.,])(1[1-9]\d\d|20\d\d)(?![\d%]|[.,]\d)", pairs),
]
