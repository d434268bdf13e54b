"""Rules for money and measures."""

import re

from dllm_tts.text.dates import Rule
from dllm_tts.text.numerals import NUMBER, fraction, number, words

# The unit, and then one and several of its hundredths. Braces mark the place of a plural's s.
_CURRENCIES = {
    "$": ("dollar{}", "cent", "cents"), "£": ("pound{}", "penny", "pence"), "€": ("euro{}", "cent", "cents"),
    "¥": ("yen", "", ""), "₹": ("rupee{}", "paisa", "paise"), "₩": ("won", "", ""), "₽": ("ruble{}", "", ""),
    "₿": ("bitcoin", "", ""), "CHF": ("Swiss franc{}", "", ""), "CNY": ("yuan", "", ""),
    "USD": ("US dollar{}", "cent", "cents"), "CAD": ("Canadian dollar{}", "cent", "cents"),
    "AUD": ("Australian dollar{}", "cent", "cents"), "NZ$": ("New Zealand dollar{}", "cent", "cents"),
    "HK$": ("Hong Kong dollar{}", "cent", "cents"),
}  # fmt: skip
_ALIASES = {"US$": "USD", "C$": "CAD", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "EUR": "€", "GBP": "£", "JPY": "¥"}
_CURRENCIES |= {alias: _CURRENCIES[sign] for alias, sign in (_ALIASES | {"INR": "₹", "Rs": "₹", "Rs.": "₹"}).items()}
SIGNS = "$£€¥₹₩₽₿"
_SIGN = "(" + "|".join(r"(?<![A-Za-z])" * sign[0].isalpha() + re.escape(sign) for sign in _CURRENCIES) + ")"
_SCALES = {"k": "thousand", "m": "million", "mn": "million", "mm": "million", "b": "billion", "bn": "billion"}
_SCALES |= {"t": "trillion", "tn": "trillion"}
_SCALE = rf"(?: ?((?i:thousand|million|billion|trillion|bn)|(?<! )(?i:{'|'.join(_SCALES)})|[MB](?!\.))\b)?"

_METRIC = {"m": "meter{}", "g": "gram{}", "l": "liter{}", "L": "liter{}", "W": "watt{}", "V": "volt{}", "Hz": "hertz"}
_METRIC |= {"s": "second{}", "B": "byte{}", "Wh": "watt hour{}", "J": "joule{}", "Pa": "pascal{}", "Ω": "ohm{}"}
_PREFIXES = {"n": "nano", "μ": "micro", "m": "milli", "c": "centi", "k": "kilo", "K": "kilo", "M": "mega", "G": "giga"}
_PREFIXES |= {"T": "tera", "h": "hecto"}
_PREFIXED = """nm μm mm cm km Km μg mg kg Kg μl μL ml mL cl mW kW MW GW mV kV kHz KHz MHz GHz ns μs ms kB KB MB GB TB
kWh MWh GWh kJ kPa hPa kΩ""".split()
_UNITS = {unit: _PREFIXES[unit[0]] + _METRIC[unit[1:]] for unit in _PREFIXED} | {
    "m": "meter{}", "g": "gram{}", "l": "liter{}", "L": "liter{}", "W": "watt{}", "V": "volt{}", "Hz": "hertz",
    "Ω": "ohm{}", "mcg": "microgram{}", "mA": "milliamp{}", "mAh": "milliamp hour{}", "dB": "decibel{}",
    "mph": "mile{} per hour", "MPH": "mile{} per hour", "kph": "kilometer{} per hour", "mpg": "mile{} per gallon",
    "rpm": "R.P.M", "psi": "P.S.I", "bpm": "beat{} per minute", "fps": "frame{} per second", "hp": "horsepower",
    "kbps": "kilobit{} per second", "Mbps": "megabit{} per second", "Gbps": "gigabit{} per second", "px": "pixel{}",
    "lb": "pound{}", "lbs": "pound{}", "oz": "ounce{}", "fl oz": "fluid ounce{}", "fl. oz": "fluid ounce{}",
    "gal": "gallon{}", "qt": "quart{}", "tsp": "teaspoon{}", "tbsp": "tablespoon{}", "Tbsp": "tablespoon{}",
    "cal": "calorie{}", "kcal": "kilocalorie{}", "ft": "foot", "yd": "yard{}", "yds": "yard{}", "mi": "mile{}",
    "sec": "second{}", "secs": "second{}", "min": "minute{}", "mins": "minute{}", "h": "hour{}", "hr": "hour{}",
    "hrs": "hour{}", "wk": "week{}", "wks": "week{}", "mo": "month{}", "yr": "year{}", "yrs": "year{}",
    "°C": "degree{} Celsius", "°F": "degree{} Fahrenheit", "° C": "degree{} Celsius", "° F": "degree{} Fahrenheit",
    "°": "degree{}", "¢": "cent{}",
}  # fmt: skip
_PER = _UNITS | {"s": "second"} | {word: word for word in "second minute hour day night week month year".split()}
_PER |= {word: word for word in "person head user seat mile gallon liter pound ton share unit".split()}
_UNIT = "(" + "|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True))) + ")"
_END = r"(?![\w'’]|\.\w)(?:\.(?=,| [a-z\d(]))?"
_RATE = rf"(?: ?/ ?({'|'.join(map(re.escape, _PER))}){_END})"
_ARTICLE = r"((?<=\b[Aa] )|(?<=\b[Aa]n ))?"  # "a five dollar bill" has no plural
_START = r"(?<![\d,])"
_FRACTION = r"[1-9]\d?/(?:[2-9]|10|16|32|64)\b(?!/)"


def _counted(name: str, one: bool) -> str:
    return name.format("") if one else name.format("s").replace("foot", "feet")


def _per(unit: str | None) -> str:
    return f" per {_counted(_PER[unit], True)}" if unit else ""


def _scaled(amount: str, scale: str | None) -> str:
    return f"{number(amount)} {_SCALES.get(scale.lower(), scale)}" if scale else number(amount)


def _money(article: str | None, sign: str, amount: str, scale: str | None = None, per: str | None = None) -> str:
    unit, part, parts = _CURRENCIES[sign]
    whole, _, cents = amount.partition(".")
    one = article is not None
    if scale or len(cents) > 2 or not part:
        return f"{_scaled(amount, scale)} {_counted(unit, one or (amount == '1' and not scale))}{_per(per)}"
    count = int(cents.ljust(2, "0"))
    large = f"{number(whole)} {_counted(unit, one or whole == '1')}"
    small = f"{words(count)} {part if one or count == 1 else parts}"
    return (large if not count else small if whole == "0" else f"{large} and {small}") + _per(per)


def _money_range(sign: str, low: str, low_scale: str | None, high: str, scale: str | None, per: str | None) -> str:
    first = _money(None, sign, low) if "." in low and not (scale or low_scale) else _scaled(low, low_scale)
    return f"{first} to {_money(None, sign, high, scale, per)}"


def _continental(whole: str, cents: str) -> str:
    return _money(None, "€", f"{whole.replace('.', '')}.{cents}")


def _fraction(typed: str) -> str:
    """Alone, or after a whole number: one and a half."""
    *whole, top, bottom = re.findall(r"\d+", typed)
    if int(top) >= int(bottom):
        return " ".join(map(number, [*whole, top, bottom]))
    part = fraction(top, bottom)
    return (
        f"{number(whole[0])} and {re.sub('^one e', 'an e', part).replace('one ', 'a ', top == '1')}" if whole else part
    )


def _measure(article: str | None, amount: str, joint: str, power: str | None, unit: str, per: str | None) -> str:
    one = article is not None or joint == "-" or amount == "1" or bool(re.fullmatch(_FRACTION, amount))
    shape = {"sq": "square ", "cu": "cubic "}.get(power or "", "")
    return f"{_fraction(amount) if '/' in amount else number(amount)} {shape}{_counted(_UNITS[unit], one)}{_per(per)}"


_MIXED = rf"(?:\d{{1,3}}(?: and |[ -]))?{_FRACTION}"
MONEY: list[Rule] = [
    (rf"(?<=[{SIGNS}])\.(\d+)", lambda cents: f"0.{cents}"),
    (r"(?:€ ?|(?<![\d.,])(?=[\d.,]{4,16} ?€))(\d{1,3}(?:\.\d{3}){0,3}),(\d\d)\b(?: ?€)?", _continental),
    (rf"{_SIGN}\s?({NUMBER}){_SCALE}(?:-| - | to (?=[{SIGNS}]))[{SIGNS}]?({NUMBER}){_SCALE}{_RATE}?", _money_range),
    (rf"{_ARTICLE}{_SIGN}\s{{0,2}}({NUMBER}){_SCALE}{_RATE}?", _money),
    (
        rf"{_START}({NUMBER}){_SCALE} ?(?!Rs){_SIGN}(?![A-Za-z])",
        lambda amount, scale, sign: _money(None, sign, amount, scale),
    ),
    (r"(?<![\w.,])(\d\d?)p\b", lambda pence: _money(None, "£", f"0.{pence:0>2}")),
]
MEASURES: list[Rule] = [
    (r"\b(\d)['’] ?(\d\d?)(?:[\"”]|''|\b)", lambda feet, inches: f"{feet} foot {inches}"),
    (r"\b(\d) ?ft\.? (\d\d?) ?in\b(?:\.(?=,| [a-z]))?", lambda feet, inches: f"{feet} foot {inches}"),
    (r"\b(\d\d?) ?h ?(\d\d?) ?m\b", lambda hours, minutes: f"{hours} h {minutes} min"),
    (
        rf"(?<![\w.,])({NUMBER})(k|M|bn|B(?= [a-z]+s\b)|K(?= (?:views|followers|users|people|subscribers))"
        r"|m(?= (?:people|users|copies|views|viewers|years)))\b",
        _scaled,
    ),
    (
        rf"{_ARTICLE}{_START}(?<![A-Za-z.])({_MIXED}|{NUMBER})(\s{{0,2}}|-)(?:(sq|cu)\.? ?)?{_UNIT}(?:{_RATE}|{_END})",
        _measure,
    ),
    (rf"{_START}({NUMBER})(?:in\b| in\.(?= [a-z]|,))", lambda n: f"{number(n)} inch{'es' * (n != '1')}"),
    (rf"(?<![\w/.,])({_MIXED})", _fraction),
]
