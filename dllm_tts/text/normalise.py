"""Turns text as people type it into the words that a person would say."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from anyascii import anyascii

from dllm_tts.errors import TextError
from dllm_tts.text.numbers import MONTHS, read_numbers

MOST_CHARACTERS = 200_000

_TITLES = {
    "Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Dr": "Doctor", "Prof": "Professor", "St": "Saint", "Mt": "Mount",
    "Capt": "Captain", "Gen": "General", "Lt": "Lieutenant", "Col": "Colonel", "Sgt": "Sergeant", "Rev": "Reverend",
    "Sen": "Senator", "Gov": "Governor",
}  # fmt: skip
_SHORT_FORMS = {
    "St": "Street", "Dr": "Drive", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard", "Jr": "Junior", "Sr": "Senior",
    "Inc": "Incorporated", "Ltd": "Limited", "Dept": "Department", "etc": "et cetera", "approx": "approximately",
}  # fmt: skip
_LINKS = {"e.g": "for example", "i.e": "that is", "vs": "versus"}
_MONTH_FORMS = {month[:3]: month for month in MONTHS if month != "May"} | {"Sept": "September"}
_SYMBOLS = {"&": "and", "%": "percent", "+": "plus", "=": "equals", "@": "at", "×": "times", "°": "degrees"}
_ADDRESS_MARKS = {".": "dot", "/": "slash", "-": "dash", "_": "underscore", "@": "at"}
_ADDRESS = re.compile(
    r"(?<![\w.@-])(?:https?://)?((?:[\w.+-]{1,64}@)?(?:[\w-]{1,63}\.){1,8}(?:com|org|net|edu|gov|io|ai|co|uk|dev)\b(?:/[\w./-]*\w)?)/?"
)
_BREAK = re.compile(r"\n\n|\n(?=[-*] |\d\d?[.)] +[A-Z])")


class Reading(NamedTuple):
    text: str  # ASCII words, and the marks , ; : . ? !
    dropped: str


def normalise(text: str) -> Reading:
    paragraphs, dropped = read_paragraphs(text, _read)
    return Reading(" ".join(paragraphs), dropped)


def check_length(text: str) -> None:
    if not isinstance(text, str):
        raise TextError(f"The text must be a string, not {type(text).__name__}.")
    if len(text) > MOST_CHARACTERS:
        raise TextError(f"The text has {len(text):,} characters; the most for one request is {MOST_CHARACTERS:,}.")


def read_paragraphs(text: str, read: Callable[[str], str], keep: str = "") -> tuple[list[str], str]:
    """What `read` makes of each paragraph, which it gets in ASCII but for `keep`, and the characters dropped."""
    check_length(text)
    plain, dropped = _to_ascii(text, keep)
    # A blank line or a list's next item ends a sentence; a single line break is only a wrap.
    parts = _BREAK.split("\n".join(map(str.strip, plain.splitlines())))
    paragraphs = [reading for part in parts if (reading := read(" ".join(part.split())))]
    if not paragraphs:
        raise TextError("There is nothing to say: the text has no words.")
    return paragraphs, dropped


def unspoken(text: str) -> str:
    """The symbols to report when a text with no words is skipped. Punctuation has no sound to miss."""
    return "".join(c for c in dict.fromkeys(text) if unicodedata.category(c)[0] in "SLN" or c in "&%@")


def _to_ascii(text: str, keep: str) -> tuple[str, str]:
    text = unicodedata.normalize("NFKC", re.sub("(?<=\\d)(?=[¼-¾⅐-⅞])", " and ", text.replace("´", "'")))
    table, foreign, dropped = {}, [], []
    for character in dict.fromkeys(text):
        kind = unicodedata.category(character)
        if character.isspace() or " " < character <= "~" or character in "£€°×" + keep:
            continue
        if character in "—―":
            table[character] = ", "
        elif kind[0] == "L" and kind != "Lm" and not unicodedata.name(character, "").startswith("LATIN"):
            foreign.append(character)
        elif kind[0] in "LPN" or character in "−⁄":
            table[character] = anyascii(character)
        elif kind[0] == "S":
            table[character] = " "
            dropped.append(character)
        else:
            table[character] = ""
    if foreign:
        raise TextError(f"This model speaks only English and cannot read “{''.join(foreign[:12])}”; use Latin letters.")
    return text.translate(str.maketrans(table)), "".join(dropped)


def spell_out(text: str, respell: Callable[[str], str] = str, insert: Callable[[str], str] = " {} ".format) -> str:
    """Puts words for addresses, short forms (through `respell`), and numbers and symbols (through `insert`)."""
    text = _ADDRESS.sub(lambda match: re.sub(r"[./_@-]", lambda mark: f" {_ADDRESS_MARKS[mark[0]]} ", match[1]), text)
    text = read_numbers(_expand_short_forms(text, respell), insert)
    return re.sub("[&%+=@×°]", lambda match: insert(_SYMBOLS[match[0]]), text)


def _read(text: str) -> str:
    text = spell_out(text)
    text = re.sub(
        r"\b[A-Za-z](?:\.[A-Za-z])+\b(?:\.(?= [a-z]|,))?", lambda m: "-".join(re.findall(r"\w", m[0].upper())), text
    )
    text = re.sub(
        r"\b([B-HJ-Z])\.(?= (?!(?:I|A|It|The|Then|He|She|We|They|You|This|That|But|And)\b(?!\.))[A-Z])", r"\1", text
    )  # an initial
    text = re.sub(r" -+ |--+|[()]|(?<!\.)\.{2,}(?=[\"']? ?[a-z])", ", ", text)
    text = re.sub(r"(?<![A-Za-z])['-]|['-](?![A-Za-z])|[^A-Za-z',;:.?!-]", " ", text)
    # Of several marks in a row the strongest counts, and a paragraph ends as a sentence does.
    text = re.sub(
        r"[,;:.?!][ ,;:.?!]*", lambda match: min(match[0].replace(" ", ""), key="?!.;:,".index) + " ", text + "."
    )
    return re.sub(r" (?=[,;:.?!])", "", " ".join(text.split())).lstrip(" ,;:.?!")


def _expand_short_forms(text: str, respell: Callable[[str], str]) -> str:
    def either(forms: dict[str, str]) -> str:
        return "(" + "|".join(map(re.escape, forms)) + ")"

    text = re.sub(r"\b(MRS?|DR)\b\.?(?= [A-Z])", lambda match: match[1].title(), text)
    text = re.sub(r"\b([A-Z][a-z]+ )(?<!The )(St)\b(?=\.? [a-z]|\.?[,?!]|\.?$)", r"\1Street", text)
    text = re.sub(rf"\b{either(_TITLES)}\b\.?(?= [A-Z])|\b(Mrs?)\b\.?", lambda m: respell(_TITLES[m[1] or m[2]]), text)
    text = re.sub(rf"\b{either(_SHORT_FORMS)}\b(?:\.(?= [a-z\d]|,))?", lambda m: respell(_SHORT_FORMS[m[1]]), text)
    text = re.sub(r"\bStreet\.(?= [a-z]|,)", "Street", text)
    text = re.sub(rf"\b{either(_LINKS)}\b\.?", lambda match: _LINKS[match[1]], text)
    text = re.sub(rf"\b{either(_MONTH_FORMS)}\b\.?(?= \d)", lambda match: _MONTH_FORMS[match[1]], text)
    return re.sub(r"\bNo\. ?(?=\d)|#(?=\d)", "number ", text)
