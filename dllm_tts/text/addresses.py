"""Reads addresses on the web and in the street."""

import re

from dllm_tts.text.numerals import groups, pairs
from dllm_tts.text.split import OPENERS

_MARKS = {
    ".": "dot", "/": "slash", "-": "dash", "_": "underscore", "@": "at", ":": "colon", "?": "question mark",
    "#": "hash", "=": "equals", "&": "and", "~": "tilde", "+": "plus", "%": "percent",
}  # fmt: skip
_ENDINGS = (
    "com org net edu gov io ai co uk dev info app biz tv fm xyz ly de fr ca au eu nl jp cn ch ru "
    "txt md pdf doc docx xls xlsx csv json html js py png jpg gif wav mp3 mp4 zip exe"
).split()
_HOST = r"(?:[\w-]{1,63}+\.){1,8}"
_WEB = re.compile(
    r"(?<![\w.@-])(?:(?i:https?://)(?=\w)([\w.-]{0,200}\w)"
    rf"|((?:[\w.+-]{{1,64}}+@|(?i:www\.)){_HOST}[A-Za-z]{{2,12}}|{_HOST}(?:{'|'.join(_ENDINGS)}|COM|ORG|NET))\b)"
    r"((?::\d{1,5})?(?:[/?#][\w./?#=&%~+-]{0,500}\w|/\w)?)/?"
)
_LETTERED = frozenset("io ai uk tv fm xyz de fr ca au eu nl jp cn ch ru md js py edu".split())

_STATES = dict(
    state.split(" ", 1)
    for state in """AL Alabama,AK Alaska,AZ Arizona,AR Arkansas,CA California,CO Colorado,CT Connecticut,DE Delaware,\
FL Florida,GA Georgia,HI Hawaii,ID Idaho,IL Illinois,IN Indiana,IA Iowa,KS Kansas,KY Kentucky,LA Louisiana,ME Maine,\
MD Maryland,MA Massachusetts,MI Michigan,MN Minnesota,MS Mississippi,MO Missouri,MT Montana,NE Nebraska,NV Nevada,\
NH New Hampshire,NJ New Jersey,NM New Mexico,NY New York,NC North Carolina,ND North Dakota,OH Ohio,OK Oklahoma,\
OR Oregon,PA Pennsylvania,RI Rhode Island,SC South Carolina,SD South Dakota,TN Tennessee,TX Texas,UT Utah,VT Vermont,\
VA Virginia,WA Washington,WV West Virginia,WI Wisconsin,WY Wyoming,DC DC""".split(",")
)
_ONLY_BEFORE_ZIP = frozenset("AL AR CO CT DE HI ID IN LA MA MD ME MS MT NE OH OK OR PA VA".split())  # or words, degrees
_STATE = re.compile(rf"(?<=[a-z])(,?) ({'|'.join(_STATES)})\b(?:,? (\d{{5}}(?:-\d{{4}})?)\b)?")
_WAYS = {
    "St": "Street", "Dr": "Drive", "Ave": "Avenue", "Rd": "Road", "Blvd": "Boulevard", "Ln": "Lane", "Ct": "Court",
    "Pl": "Place", "Sq": "Square", "Pkwy": "Parkway", "Hwy": "Highway", "Ter": "Terrace", "Cir": "Circle",
}  # fmt: skip
_POINTS = {"N": "North", "S": "South", "E": "East", "W": "West"}
_POINT = "[NS][EW]?|[EW]"
_NAME = r"(?:[A-Z][a-z'’]{1,20}|\d{1,3}(?:st|nd|rd|th))"
_STREET = re.compile(
    rf"(?<![\w$£€.,:-])(?:(\d{{1,5}})([A-Za-z])? )?(?:({_POINT})\.? )?((?:{_NAME} ){{1,3}}?)"
    rf"({'|'.join([*_WAYS, *_WAYS.values(), 'Way'])})\b(\.?)(?:,? ([NS][EW])\b)?"
)
_AFTER_STREET = OPENERS | {"Apt", "Suite", "Ste", "Unit", "Dr", "Mr", "Mrs", "Ms"}


def read_web_addresses(text: str) -> str:
    return _WEB.sub(_web, text)


def read_street_addresses(text: str) -> str:
    return _STATE.sub(_state, _STREET.sub(_street, text))


def _web(match: re.Match[str]) -> str:
    parts = re.split(f"([{re.escape(''.join(_MARKS))}])", (match[1] or match[2]) + match[3])
    after_dot = [False, *(part == "." for part in parts)]
    spelled = (part.upper() if dot and part in _LETTERED else part for part, dot in zip(parts, after_dot, strict=False))
    return " ".join(_MARKS.get(part, part) for part in spelled if part)


def _point(letters: str | None) -> str:
    return "".join(_POINTS[letter] for letter in letters or "").capitalize()


def _street(match: re.Match[str]) -> str:
    house, letter, before, name, way, stop, after = match.groups()
    following = next(iter(re.findall(r"^ ([A-Z][A-Za-z']*)", match.string[match.end() : match.end() + 30])), "")
    dated = house and re.search(
        r"\b(?:[Ii]n|[Ss]ince|[Bb]y) $", match.string[max(0, match.start() - 7) : match.start()]
    )
    titled = way in ("St", "Dr") and following and following not in _AFTER_STREET and not after
    if name.split()[-1] in OPENERS or (titled and (not house or dated)):  # a saint or a doctor
        return match[0]
    if way in ("Ave", "Rd", "Blvd") and not (house or before or after):  # only a short form, and never anything else
        return match[0]
    ends = stop and not after and (way not in _WAYS or match.end() == len(match.string) or following in OPENERS)
    number = house and pairs(house) + (f" {letter.upper()}" if letter else "") + ("," if name[0].isdigit() else "")
    said = number, _point(before), name + _WAYS.get(way, way), _point(after)
    return " ".join(filter(None, said)) + ("." if ends else "")


def _state(match: re.Match[str]) -> str:
    comma, code, zip_code = match.groups()
    if zip_code:
        return f"{comma} {_STATES[code]}, {groups(zip_code)}"
    after_name = re.search(r"\b[A-Z][a-z]+$", match.string[max(0, match.start() - 20) : match.start()])
    return f", {_STATES[code]}" if comma and after_name and code not in _ONLY_BEFORE_ZIP else match[0]
