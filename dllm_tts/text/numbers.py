"""Reads numbers, money, dates and times as an American would."""

import re
from collections.abc import Callable

from num2words import num2words

MONTHS = "January February March April May June July August September October November December".split()
_MONTH = "(" + "|".join(MONTHS) + ")"
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?"
_DAY = r"(3[01]|[12]\d|0?[1-9])"
_CURRENCIES = {"$": ("dollar", "cent", "cents"), "£": ("pound", "penny", "pence"), "€": ("euro", "cent", "cents")}
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_UNITS = {
    "km/h": "kilometer{} per hour", "mph": "mile{} per hour", "km": "kilometer{}", "cm": "centimeter{}",
    "mm": "millimeter{}", "kg": "kilogram{}", "mg": "milligram{}", "ml": "milliliter{}", "lb": "pound{}",
    "lbs": "pound{}", "oz": "ounce{}", "ms": "millisecond{}", "min": "minute{}", "MB": "megabyte{}",
    "GB": "gigabyte{}", "TB": "terabyte{}", "Hz": "hertz", "kHz": "kilohertz", "°C": "degree{} Celsius",
    "°F": "degree{} Fahrenheit", "°": "degree{}",
}  # fmt: skip


_ROMAN = {
    "X" * (number // 10) + ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"][number % 10]: number
    for number in range(1, 40)
}
_AFTER_PRONOUN = re.compile("['’]| [a-z]")
_COUNTED = frozenset("act appendix article book chapter part phase scene section stage type volume war".split())
_RANKED = frozenset(
    "Alexander Benedict Charles Edward Elizabeth Frederick George Henry James John Leo Louis Napoleon Nicholas Paul "
    "Peter Philip Pius Richard William".split()
)


def _words(number: int, form: str = "cardinal") -> str:
    return re.sub(r",| and(?= )", "", num2words(number, to=form))


def _digits(digits: str) -> str:
    return " ".join(_words(int(digit)) for digit in digits if digit.isdigit())


def _number(text: str) -> str:
    whole, _, fraction = text.replace(",", "").partition(".")
    one_by_one = len(whole) > (15 if "," in text else 9) or (len(whole) > 1 and whole[0] == "0")
    spoken = _digits(whole) if one_by_one else _words(int(whole))
    return f"{spoken} point {_digits(fraction)}" if fraction else spoken


def _money(sign: str, amount: str, scale: str | None) -> str:
    unit, part, parts = _CURRENCIES[sign]
    whole, _, cents = amount.partition(".")
    if scale or len(cents) > 2:
        return f"{_number(amount)} {_SCALES.get((scale or '').lower(), scale or '')} {unit}s"
    count = int(cents.ljust(2, "0"))
    large = f"{_number(whole)} {unit}{'' if whole == '1' else 's'}"
    small = f"{_words(count)} {part if count == 1 else parts}"
    return large if not count else small if whole == "0" else f"{large} and {small}"


def _time(hour: str, minute: str | None, half: str | None = None) -> str:
    past = int(minute or 0)
    minutes = f"oh {_words(past)}" if 0 < past < 10 else _words(past) if past else "" if half else "o'clock"
    return f"{_words(int(hour))} {minutes} {half.upper() + '.M' if half else ''}"


def _ordinal(digits: str) -> str:
    return _words(int(digits.replace(",", "")), "ordinal")


def _year(digits: str) -> str:
    return _words(int(digits), "year")


def _date(month: str, day: str, year: str) -> str:
    return f"{MONTHS[int(month) - 1]} {_ordinal(day)}, {_year(year)}"


def _fraction(top: str, bottom: str) -> str:
    name = {"2": "half", "4": "quarter"}.get(bottom) or _ordinal(bottom)
    return f"{_number(top)} {name if top == '1' else name.replace('half', 'halve') + 's'}"


_RULES: list[tuple[str, Callable[..., str]]] = [
    (rf"\b(\d{{4}})-(0[1-9]|1[0-2])-{_DAY}\b", lambda year, month, day: _date(month, day, year)),
    (rf"\b(0?[1-9]|1[0-2])/{_DAY}/(\d{{4}})\b", _date),
    (rf"\b{_DAY}/(0?[1-9]|1[0-2])/(\d{{4}})\b", lambda day, month, year: _date(month, day, year)),
    (r"\(?\b((?:\d{3}\)?[- ])?\d{3}-\d{4})\b", lambda phone: ", ".join(map(_digits, re.findall(r"\d+", phone)))),
    (r"(?<=[$£€])\.(\d+)", lambda cents: f"0.{cents}"),
    (r"(?<![\w.,-])-(?=[$£€]?\.?\d)", lambda: "minus"),
    (rf"([$£€])\s?({_NUMBER})(?: ?((?i:thousand|million|billion|trillion|bn|[kmb]))\b)?", _money),
    (rf"(?<![\d,])({_NUMBER}) ?([$£€])", lambda amount, sign: _money(sign, amount, None)),
    (r"\b(1[0-2]|0?[1-9])(?:[:.]([0-5]\d))? ?([apAP])\.?[mM]\b(?:\.(?= [a-z]|,))?", _time),
    (
        r"\b(\d\d?):([0-5]\d):([0-5]\d)\b",
        lambda hour, minute, second: f"{_time(hour, minute)} and {int(second)} seconds",
    ),
    (r"\b([01]?\d|2[0-3]):([0-5]\d)\b", _time),
    (r"\b(\d)['’] ?(\d\d?)(?:[\"”]|'')", lambda feet, inches: f"{feet} foot {inches}"),
    (rf"\b(?:[Tt]he )?{_DAY}(?:st|nd|rd|th)? (?:of )?{_MONTH}\b", lambda day, month: f"the {_ordinal(day)} of {month}"),
    (rf"\b{_MONTH} {_DAY}\b(?![.,]\d)", lambda month, day: f"{month} {_ordinal(day)}"),
    (r"\b(\d{1,3}(?:,\d{3}){1,3}|\d{1,9})(?i:st|nd|rd|th)\b", _ordinal),
    (
        r"\b(\d\d\d0|\d0)['’]?s\b",
        lambda decade: re.sub("y$", "ie", _year(decade) if len(decade) > 2 else _number(decade)) + "s",
    ),
    (r"\b([1-9])/([2-9]|10)\b", _fraction),
    (r"(?<=\d)-(?=\d)", lambda: "to"),
    (r"(?<!\d)(\d{1,4}(?:\.\d{1,4}){2,})\b", lambda version: " point ".join(map(_number, version.split(".")))),
    (
        rf"(?<![\d,])({_NUMBER}) ?({'|'.join(_UNITS)})(?!\w)",
        lambda n, unit: f"{_number(n)} {_UNITS[unit].format('s' * (n != '1'))}",
    ),
    (r"(?<![\d.,])(1[1-9]\d\d|20\d\d)(?![\d%]|[.,]\d)", _year),
    (r"(?<![\w.])\.(\d+)", lambda digits: f"point {_digits(digits)}"),
    (rf"({_NUMBER})", _number),
]


def _roman(match: re.Match[str]) -> str:
    """After a heading word a numeral counts; after a name it ranks. A lone letter after a name is left alone."""
    name, numeral = match.groups()
    number = _ROMAN[numeral]
    pronoun = numeral == "I" and name != "War" and _AFTER_PRONOUN.match(match.string, match.end())
    if name.lower() in _COUNTED and not pronoun:
        return f"{name} {_words(number)}"
    return f"{name} the {_words(number, 'ordinal')}" if len(numeral) > 1 and name in _RANKED else match[0]


def read_numbers(text: str, insert: Callable[[str], str]) -> str:
    """`text` with no digit left in it. `insert` sets each reading apart from its neighbours with white space."""
    text = re.sub(rf"\b([A-Z][A-Za-z]+) ({'|'.join(_ROMAN)})\b", _roman, text)
    if re.search(r"\d", text):
        for pattern, read in _RULES:
            text = re.sub(pattern, lambda match: insert(read(*match.groups())), text)  # noqa: B023
    return text
