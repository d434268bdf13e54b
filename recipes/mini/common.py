"""Where the recipe keeps its files, and the speakers that it keeps apart."""

import os
from pathlib import Path

WORK = Path(os.environ.get("MINI_WORK", "work"))
# Twelve speakers of dev-clean and four of dev-other. They choose checkpoints and defaults, and never train.
HELD_OUT = set("84 174 251 652 1272 1462 1988 2035 2412 2803 3000 5895 116 1255 4153 7601".split())
