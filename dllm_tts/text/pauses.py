"""The markup for silence: `[pause 1.5s]`, `[pause]`, and a rule such as `* * *` alone on a line."""

import re
from collections import Counter

from dllm_tts.errors import TextError

PLAIN_PAUSE_S = 1.0
RULE_PAUSE_S = 1.5
MOST_PAUSE_S = 300
MOST_PAUSES_S = 3600  # in one text

PAUSE = r"\[\s*+(?i:pause)\b[^\[\]]{0,40}+\]"
RULE = re.compile(r"[^\S\n]*+(?:(?:[-*_=~#—–•][^\S\n]*+){3,}+|⁂[^\S\n]*+)(?![^\n])")
_LATER_RULE = re.compile(rf"\n{RULE.pattern}")
_UNITS_S = {"ms": 0.001, "msec": 0.001, "millisecond": 0.001, "s": 1, "sec": 1, "second": 1, "min": 60, "minute": 60}
_TAG = re.compile(
    rf"\[\s*pause(?:[\s:=]*(?:for\s+)?(\d+(?:\.\d+|,\d\d?)?|\.\d+)\s*({'|'.join(_UNITS_S)})s?)?\s*\]", re.I | re.A
)
_TIME = r"[\s:=]*+[\d.,]++\s*+(?:ms|s|secs?|seconds?)\b"
_REST = r"[^\[\]]{0,40}+\]|[^\[\]\n]{0,12}"
# Each pattern begins with one fixed character, which makes searching a long text many times quicker.
_ATTEMPTS = [
    re.compile(rf"\[\s*+(?i:(?:\w++\s++)?pause|p(?:uase|asue|aues|aus|ase|use|auze)\b|(?:p\w*+|wait|break|silence){_TIME})(?:{_REST})"),
    re.compile(rf"\(\s*+(?i:pause{_TIME})\s*+[)\]]"),
    re.compile(rf"\{{\s*+(?i:pause(?:{_TIME})?)\s*+[}}\]]"),
    re.compile(r"<(?i:pause|break)\b[^<>]{0,40}+>"),
]  # fmt: skip
_UNOPENED = re.compile(rf"\b(?i:pause{_TIME})\s*+\]")


def pause_s(tag: str) -> float:
    shown = " ".join(tag.split())
    if not (match := _TAG.fullmatch(shown)):
        raise TextError(f"“{shown}” is not a pause that can be read; write [pause], [pause 1.5s] or [pause 500ms].")
    seconds = float(match[1].replace(",", ".")) * _UNITS_S[match[2].casefold()] if match[1] else PLAIN_PAUSE_S
    if seconds > MOST_PAUSE_S:
        raise TextError(f"“{shown}” is too long; the most for one pause is {MOST_PAUSE_S} s.")
    return round(seconds, 3)


def write_pause(seconds: float) -> str:
    whole, rest = divmod(seconds, MOST_PAUSE_S) if seconds > MOST_PAUSE_S else (0, seconds)
    return f"[pause {MOST_PAUSE_S}s] " * int(whole) + f"[pause {round(rest, 3):g}s]"


def check_pauses(text: str) -> None:
    tags = Counter(tag for attempt in _ATTEMPTS for tag in attempt.findall(text))
    if text.count("]") > text.count("["):
        tags.update(_UNOPENED.findall(re.sub(PAUSE, "", text)))
    total_s = sum(pause_s(tag) * count for tag, count in tags.items()) + RULE_PAUSE_S * len(_LATER_RULE.findall(text))
    if total_s > MOST_PAUSES_S:
        raise TextError(f"The pauses add up to {total_s:,.0f} s; the most for one text is {MOST_PAUSES_S:,} s.")
