"""Writes short forms out. A full stop stays only where it may also end the sentence."""

import re
from collections.abc import Callable, Mapping

from dllm_tts.text.dates import MONTHS

_TITLES = {
    "Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Dr": "Doctor", "Prof": "Professor", "St": "Saint", "Mt": "Mount",
    "Capt": "Captain", "Gen": "General", "Lt": "Lieutenant", "Col": "Colonel", "Sgt": "Sergeant", "Rev": "Reverend",
    "Sen": "Senator", "Gov": "Governor", "Mx": "Mix", "Drs": "Doctors", "Maj": "Major", "Hon": "Honorable",
    "Rep": "Representative", "Pres": "President", "Fr": "Father", "Ft": "Fort", "Cpl": "Corporal", "Adm": "Admiral",
    "Cmdr": "Commander", "Mme": "Madame", "Mlle": "Mademoiselle", "Messrs": "Messers",
}  # fmt: skip
_WORDS_TOO = ("Gen", "Hon", "Rep")  # titles only with their full stop
_SHORT_FORMS = {
    "St": "Street", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard", "Hwy": "Highway", "Jr": "Junior",
    "Sr": "Senior", "Inc": "Incorporated", "Ltd": "Limited", "Corp": "Corporation", "Bros": "Brothers",
    "Dept": "Department", "dept": "department", "Govt": "Government", "govt": "government", "Univ": "University",
    "Assn": "Association", "Esq": "Esquire", "etc": "et cetera", "Etc": "et cetera", "et al": "and others",
    "misc": "miscellaneous", "Ph.D": "PhD", "Dr": "Doctor",
}  # fmt: skip
_LINKS = {
    "e.g": "for example", "E.g": "For example", "i.e": "that is", "I.e": "That is", "vs": "versus", "Vs": "versus",
    "cf": "compare", "viz": "namely", "approx": "approximately", "Approx": "Approximately",
}  # fmt: skip
_SLASHED = {"w/o": "without", "w/": "with", "c/o": "care of", "N/A": "not applicable", "n/a": "not applicable"}
_BEFORE_NUMBERS = {
    "no": "number", "nos": "numbers", "fig": "figure", "vol": "volume", "ch": "chapter", "chap": "chapter",
    "sec": "section", "p": "page", "pp": "pages", "ext": "extension", "apt": "apartment", "ste": "suite",
    "tel": "telephone", "ca": "circa", "c": "circa", "est": "established",
}  # fmt: skip
_MONTHS = {month[:3]: month for month in MONTHS if month != "May"} | {"Sept": "September"}
_DAYS = {day[:3]: day for day in "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()}
_DAYS |= {"Tues": "Tuesday", "Thur": "Thursday", "Thurs": "Thursday"}
_GOES_ON = r"\.(?= [a-z\d(&]|[,;:?!)'’])"


def _any(forms: Mapping[str, str]) -> str:
    return "(" + "|".join(map(re.escape, sorted(forms, key=len, reverse=True))) + ")"


_MONTH, _DAY = _any(_MONTHS), _any(_DAYS)
_DATE = rf"(?:\d|(?:{'|'.join(month[:3] for month in MONTHS)})[a-z]*\.? \d)"
# Each is a pattern whose one group is in the table, and whether the model has its own spelling for such words.
_RULES = [
    (re.compile(pattern), table, respelled)
    for pattern, table, respelled in [
        (rf"\b{_any(_TITLES)}(?:\.|(?<!{')(?<!'.join(_WORDS_TOO)})) ?(?<=[. ])(?=[A-Z])", _TITLES, True),
        (r"\b(Mrs?)\b\.?", _TITLES, True),
        (rf"\b{_any(_SHORT_FORMS)}\b(?:{_GOES_ON})?", _SHORT_FORMS, True),
        (rf"(?:(?<=[a-z] )|(?<=& ))(Co)(?:{_GOES_ON}|(?=\.))", {"Co": "Company"}, True),
        (rf"\b{_any(_LINKS)}\b\.?", _LINKS, False),
        (r"(?<=[a-z] )(v)\.?(?= [A-Z])", {"v": "versus"}, False),
        (rf"(?<![\w/]){_any(_SLASHED)}(?![\w/])", _SLASHED, False),
        (rf"\b{_DAY}(?:\.?(?=,? {_DATE}| ?- ?{_DAY}\b)|(?<!Sat|Sun){_GOES_ON})", _DAYS, True),
        (rf"(?:(?<=day-)|(?<=day - )){_DAY}\b(?:{_GOES_ON})?", _DAYS, True),
        (rf"\b{_MONTH}\b\.?(?= \d|-\d)", _MONTHS, False),
        (rf"(?:(?<=\d[ -])|(?<=\d(?:st|nd|rd|th) )){_MONTH}\b(?:{_GOES_ON})?", _MONTHS, False),
    ]
]
_NUMBERED = re.compile(rf"(?<![\w.])(?<!\d )(?<!said )(?i:{_any(_BEFORE_NUMBERS)})(?:\.|(?<=Apt|Ste)) ?(?=[+(#]?\d)#?")


def expand(text: str, respell: Callable[[str], str]) -> str:
    text = re.sub(r"\b(MRS?|DR|mrs?|dr|prof|Drs)\b(?:\.(?= \w)|(?= [A-Z]))", lambda match: match[1].title() + ".", text)
    text = re.sub(r"\b(Dr|Prof)\.(?= [a-z])(?<!the Dr\.)", lambda match: respell(_TITLES[match[1]]), text)
    for pattern, table, respelled in _RULES:
        spell = respell if respelled else str
        text = pattern.sub(lambda m: spell(table[m[1]]) + " " * m.string[m.end() : m.end() + 1].isalpha(), text)  # noqa: B023
    text = re.sub(r"(?<=day) ?- ?(?=[A-Za-z]{3,6}day\b)", " to ", text)
    text = _NUMBERED.sub(lambda match: _BEFORE_NUMBERS[match[1].lower()] + " ", text)
    return re.sub(r"(?<!\w)#(?=\d)", "number ", text)
