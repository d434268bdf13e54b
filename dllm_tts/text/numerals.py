"""The words for a number, as an American would say them."""

import re

from num2words import num2words

NUMBER = r"(?:\d{1,3}(?:,\d{3})++(?!\d)|\d++)(?:\.\d++)?"
_ROMAN_UNITS = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
_ROMAN_TENS = ["", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX", "XC"]
ROMAN = {"C" * (n // 100) + _ROMAN_TENS[n // 10 % 10] + _ROMAN_UNITS[n % 10]: n for n in range(1, 200)}


def words(count: int, form: str = "cardinal") -> str:
    return re.sub(r",| and(?= )", "", num2words(count, to=form))


def digits(text: str) -> str:
    return " ".join(words(int(digit)) for digit in text if digit.isdigit())


def groups(text: str) -> str:
    """Digit by digit, with a breath between groups, as for a phone number."""
    return ", ".join(map(digits, re.findall(r"\d+", text)))


def number(text: str) -> str:
    whole, _, decimals = text.replace(",", "").partition(".")
    one_by_one = len(whole) > (15 if "," in text else 9) or (len(whole) > 1 and whole[0] == "0")
    spoken = digits(whole) if one_by_one else words(int(whole))
    return f"{spoken} point {digits(decimals)}" if decimals else spoken


def ordinal(text: str) -> str:
    return words(int(text.replace(",", "")), "ordinal")


def pairs(text: str) -> str:
    """As a year or a room is said: nineteen eighty-four, one oh one."""
    if len(text) > 4 or len(text) < 2:
        return digits(text)
    if text[-2:] == "00" or len(text) == 2 and text[0] != "0" or re.fullmatch(r"[2-9]00\d", text):
        return words(int(text), "year")
    last = f"oh {words(int(text[-1]))}" if text[-2] == "0" else words(int(text[-2:]))
    return f"{number(text[:-2])} {last}" if text[:-2] else last


def fraction(top: str, bottom: str) -> str:
    name = {"2": "half", "4": "quarter"}.get(bottom) or ordinal(bottom)
    return f"{number(top)} {name if top == '1' else name.replace('half', 'halve') + 's'}"
