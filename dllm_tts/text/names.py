"""What two spellings of one name share."""

import re
import unicodedata


def name_key(name: str) -> str:
    """Letter case, spacing and invisible characters do not count. Saved voices' files are named by this."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    visible = folded if folded.isascii() else "".join(x for x in folded if unicodedata.category(x) != "Cf")
    return " ".join(visible.split())


def speaker_key(name: str) -> str:
    """A script is looser still: “Dr. O’Neil” is “dr_o'neil”."""
    return re.sub(r"[ ._]", "", name_key(name).replace("’", "'"))
