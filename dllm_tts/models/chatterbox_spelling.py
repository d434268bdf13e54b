"""Writes text the way Chatterbox's training transcripts were written.

Case, accents, quotes and marks stay as typed, titles are words in lower case, and no word has a hyphen. The makers
expand a short form wherever its letters appear, so that Jan becomes january; here that takes a telling context.
"""

import re

from dllm_tts.text.normalise import read_paragraphs, spell_out

CLOSERS = "\"'”’)]"
# The vocabulary has all of ASCII and Latin-1, and these.
_KEPT = "‘’“”—―āō" + "".join(filter(str.isalpha, map(chr, range(0xC0, 0x100))))
_SEAM = "\t"  # beside inserted words; it becomes a space only where two words would touch


def spell(text: str) -> tuple[str, str]:
    """The reading, and the characters that were dropped from it."""
    (*paragraphs, last), dropped = read_paragraphs(text, _read, _KEPT)
    ended = [part if part.rstrip(CLOSERS)[-1] in ",;:.?!" else part + "." for part in paragraphs]
    return " ".join([*ended, last]), dropped


def _read(text: str) -> str:
    text = re.sub(r"(\W)\1{3,}", r"\1\1\1", text)
    text = spell_out(text, _respell, _insert)
    text = re.sub(r"\b(?:AI|CDN|CEO|CMS|TTS)\b", lambda match: " ".join(match[0].lower()), text)
    text = _punctuate(text)
    return text if any(map(str.isalpha, text)) else ""


def _respell(word: str) -> str:
    return "misess" if word == "Missus" else word.lower()


def _insert(words: str) -> str:
    return _SEAM + re.sub(r"(?<=dollar)(s?) and", r"\1,", words.strip().replace(".M", "M")) + _SEAM


def _punctuate(text: str) -> str:
    # Markup has no sound, but the vocabulary has tags like [clear_throat].
    text = re.sub(r"(\[[a-z_]+\])|[#$*<>\\^_`{|}~]", lambda match: match[1] or _SEAM, text)
    text = re.sub(rf"(?<=\w){_SEAM}+(?=\w)", " ", text).replace(_SEAM, "")
    text = re.sub(r"(?<=\[)(?:START|STOP|SPACE|UNK)(?=\])", lambda match: match[0].lower(), text)  # not control tokens
    text = re.sub("[—―]", "-", " ".join(text.split()))
    text = re.sub(r"(?<=\w)-(?=\w)", " ", re.sub(r" ?--+ ?| ?- | -", ", ", text))
    return re.sub(r" (?=[,;:.?!](?!\w))", "", " ".join(text.split())).lstrip(" ,;:")
