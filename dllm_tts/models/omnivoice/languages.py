"""The languages that OmniVoice was trained on."""

import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path

from dllm_tts.errors import SettingError

_ROWS = Path(__file__).with_suffix(".tsv").read_text("utf-8").splitlines()
LANGUAGES: dict[str, str] = dict(row.split("\t") for row in _ROWS if not row.startswith("#"))

# Everyday names and ids of languages that the table lists under narrower ones.
_ALIASES = {"ar": "arb", "arabic": "arb", "ne": "npi", "or": "ory", "tl": "fil", "tagalog": "fil", "mandarin": "zh"}
_IDS = _ALIASES | {code: code for code in LANGUAGES}
_NAMES = {name.lower(): code for code, name in LANGUAGES.items()}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_][a-z]{4})?(?:[-_](?:[a-z]{2}|\d{3}))?")  # language, script, region


def resolve(language: str) -> str | None:
    """The id for an id, a name or a tag such as en-US. None leaves the model to tell from the text."""
    typed = unicodedata.normalize("NFC", " ".join(language.split()))
    if typed in LANGUAGES:
        return typed
    key = typed.lower()
    if key in ("", "none", "auto"):
        return None
    tag = _TAG.fullmatch(key)
    if code := _NAMES.get(key) or _IDS.get(tag[1] if tag else key):
        return code
    near = get_close_matches(key, _NAMES, n=1)
    advice = (
        f"the nearest is {LANGUAGES[_NAMES[near[0]]]}" if near else "give a name such as French or an id such as fr"
    )
    raise SettingError(f"“{typed}” is not one of this model's languages; {advice}.")
