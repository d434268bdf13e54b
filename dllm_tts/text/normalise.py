"""Turns text as people type it into the words that a person would say."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from anyascii import anyascii

from dllm_tts.errors import TextError
from dllm_tts.text.abbreviations import expand
from dllm_tts.text.addresses import read_street_addresses, read_web_addresses
from dllm_tts.text.amounts import SIGNS
from dllm_tts.text.numbers import read_numbers
from dllm_tts.text.split import OPENERS
from dllm_tts.text.tags import without_tags

MOST_CHARACTERS = 200_000

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma sigma tau"
_GREEK += " upsilon phi chi psi omega"
_LETTERS = {case(chr(code)): name for code, name in enumerate(_GREEK.split(), ord("α")) for case in (str, str.upper)}
_SYMBOLS = _LETTERS | {
    "&": "and", "%": "percent", "+": "plus", "=": "equals", "@": "at", "×": "times", "°": "degrees", "÷": "divided by",
    "±": "plus or minus", "≈": "approximately", "≠": "is not equal to", "≤": "at most", "≥": "at least",
    "√": "the square root of", "∞": "infinity", "§": "section", "¶": "paragraph", "©": "copyright", "‰": "per mille",
    "→": "to", "¢": "cents", "£": "pounds", "€": "euros", "¥": "yen", "₹": "rupees", "₩": "won", "₽": "rubles",
    "₿": "bitcoin",
}  # fmt: skip
_SYMBOL = re.compile(f"[{''.join(_SYMBOLS)}]")
_COMPARISONS = {"<": "less than", ">": "greater than", "<=": "at most", ">=": "at least"}
_MUTE = "$<>^|~\\"  # ASCII that means something, and has a reading only beside a number
_GREEK_WORD = re.compile("[\u0370-\u03ff\u1f00-\u1fff]{2,}")
_BREAK = re.compile(r"\n\n|\n(?=[-*] |\d\d?[.)] +[A-Z])")
_INITIAL = re.compile(rf"\b([A-HJ-Z]|I(?=\. [A-Z]\.))\.(?= (?!(?:{'|'.join(sorted(OPENERS))})\b(?!\.))[A-Z])")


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
    if any(symbol in plain for symbol in _MUTE):
        dropped += "".join(filter(spell_out(" ".join(plain.split())).__contains__, _MUTE))
    return paragraphs, dropped


def unspoken(text: str) -> str:
    """The symbols to report when a text with no words is skipped. Punctuation has no sound to miss."""
    return "".join(c for c in dict.fromkeys(text) if unicodedata.category(c)[0] in "SLN" or c in "&%@")


def _to_ascii(text: str, keep: str) -> tuple[str, str]:
    text = unicodedata.normalize("NFKC", _before_folding(text) if not text.isascii() else text)
    in_words = set("".join(_GREEK_WORD.findall(text)))  # a Greek letter alone is a symbol
    table, foreign, dropped = {}, [], []
    for character in dict.fromkeys(text):
        kind = unicodedata.category(character)
        if character.isspace() or " " < character <= "~" or character in keep:
            continue
        if character in _SYMBOLS and character not in in_words:
            continue
        if character in "—―":
            table[character] = ", "
        elif kind[0] == "L" and kind != "Lm" and not unicodedata.name(character, "").startswith("LATIN"):
            foreign.append(character)
        elif kind[0] in "LPN" or character in "−⁄":
            table[character] = anyascii(character).replace("`", "'")
        elif kind[0] == "S" or kind in ("Co", "Cn"):
            table[character] = " "
            dropped.append(character)
        else:
            table[character] = ""
    if foreign:
        shown = "".join(foreign[:12])
        raise TextError(f"This model speaks only English and cannot read “{shown}”; the model omnivoice can.")
    return text.translate(str.maketrans(table)), "".join(dropped)


def _before_folding(text: str) -> str:
    """Keeps the meaning of what NFKC would turn into plain digits and letters."""
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text.replace("´", "'").replace("™", "").replace("®", ""))
    text = re.sub(r"(?<=\d) ?[º˚]", "°", text.replace("№", "No."))
    text = re.sub(r"(?<=\d) ?([kcm]?m|ft|mi|yd)([²³])", lambda m: f" {'sq' if m[2] == '²' else 'cu'} {m[1]}", text)
    raised = "⁻?[⁰¹²³⁴-⁹]++"
    text = re.sub(rf"(?:(?<=\d)|(?<=\b[A-Za-z])|(?<=mc)){raised}", r"^\g<0>", text)
    return re.sub(rf"(?<=[a-z.,;”\")]){raised}", "", text)  # a footnote's mark


def spell_out(text: str, respell: Callable[[str], str] = str, insert: Callable[[str], str] = " {} ".format) -> str:
    """Puts words for addresses, short forms (through `respell`), and numbers and symbols (through `insert`)."""
    text = re.sub(r"(?<=\])\((?:https?://|www\.)[^\s()]{1,500}\)", "", text)  # a link's words stand for it
    text = expand(read_street_addresses(read_web_addresses(text)), respell)
    text = re.sub(r"(?<=\b[A-G])#(?!\w)", " sharp", re.sub(r"(?<!\S)#(?=[A-Za-z])", "hashtag ", text))
    text = re.sub(rf"(\d )?([<>]=?) ?(?=[{SIGNS}]?\d)(?<!^> )(?<![-=]> )", _compare, text)
    return _SYMBOL.sub(lambda match: insert(_SYMBOLS[match[0]]), read_numbers(text, insert))


def _compare(match: re.Match[str]) -> str:
    return f"{match[1] + 'is' if match[1] else ''} {_COMPARISONS[match[2]]} "


def _read(text: str) -> str:
    text = spell_out(without_tags(text))
    text = re.sub(r"(?<=\.[A-Z])\.(?='s\b)", "", text)
    text = re.sub(
        r"\b[A-Za-z](?:\.[A-Za-z])+\b(?:\.(?= [a-z]|,))?", lambda m: "-".join(re.findall(r"\w", m[0].upper())), text
    )
    text = _INITIAL.sub(r"\1", text)
    text = re.sub(r" -+ |--+|[()]|(?<!\.)\.{2,}(?=[\"']? ?[a-z])", ", ", text)
    text = re.sub(r"(?<![A-Za-z])['-]|['-](?![A-Za-z])|[^A-Za-z',;:.?!-]", " ", text)
    # Of several marks in a row the strongest counts, and a paragraph ends as a sentence does.
    text = re.sub(
        r"[,;:.?!][ ,;:.?!]*", lambda match: min(match[0].replace(" ", ""), key="?!.;:,".index) + " ", text + "."
    )
    return re.sub(r" (?=[,;:.?!])", "", " ".join(text.split())).lstrip(" ,;:.?!")
