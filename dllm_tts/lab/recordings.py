"""The real runs of `mini` that the lab opens on: one for each preset. `recipes/lab/record.py` makes them."""

from pathlib import Path

FOLDER = Path(__file__).parent / "recorded"
TEXT, VOICE, SEED = "Every word begins as a row of masks.", "willow", 0
