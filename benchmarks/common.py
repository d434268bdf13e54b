"""The sentences and the machine's description that the benchmarks share."""

import os
import platform
import re
from pathlib import Path

SENTENCES = [
    "The ferry left the harbour a little after dawn, and by noon the islands had sunk below the grey horizon.",
    "Nobody in the village could remember who had planted the orchard, but everyone agreed that its apples were the best.",
    "If you turn left at the second bridge and follow the canal, you will reach the market in ten minutes.",
    "She folded the letter twice, slipped it into her coat pocket, and walked back to the station through the rain.",
    "Our new kitchen has plenty of light in the morning, although it gets rather cold once the sun goes down.",
    "The committee will meet again next week to decide whether the old library should be repaired or finally pulled down.",
    "When the power came back on, every clock in the house was blinking and the bread was only half baked.",
    "A good map shows you not only where the roads go, but also which of them are worth the trouble.",
    "He practised the same eight bars all winter until even the neighbours could have played them from memory without trying.",
    "Please keep your ticket until the end of the journey, because you will need it to open the exit gates.",
]


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores, Python {platform.python_version()}"
