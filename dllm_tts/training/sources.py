"""A corpus's clips before they are encoded, and the files that say what is in them."""

import codecs
import json
from dataclasses import dataclass
from pathlib import Path

from dllm_tts.errors import TextError

AUDIO = frozenset(".wav .flac .mp3 .ogg .oga .opus .m4a .mp4 .aac .webm .aif .aiff .aifc .wma .caf .au .sph".split())
SIDECARS = (".normalized.txt", ".txt", ".lab", ".json")  # the first that has words is the transcript
MOST_CLIP_BYTES, MOST_SIDECAR_BYTES = 2**26, 2**20
TOO_LARGE = f"It is over {MOST_CLIP_BYTES // 2**20} MB; cut it into sentences."


@dataclass(frozen=True)
class Source:
    name: str  # its path within the corpus
    audio: Path | bytes = b""
    text: str = ""
    speaker: str = ""
    problem: str = ""  # why it is left out, if that is known without listening


def split_name(name: str) -> tuple[str, str]:
    """A file's stem, and its extension in lower case if it is a clip's or a transcript's."""
    lower = name.lower()
    suffix = next((suffix for suffix in (*SIDECARS, *AUDIO) if lower.endswith(suffix)), "")
    return name[: len(name) - len(suffix)], suffix


def is_hidden(name: str) -> bool:
    """This takes in the `._` twins that macOS leaves on other systems' disks and in archives."""
    return name.startswith(".") or name in ("__MACOSX", "lost+found")


def is_listing(name: str) -> bool:
    return name.lower() == "metadata.csv" or name.lower().endswith(".trans.txt")


def decode_text(content: bytes, name: str) -> str:
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8")
        if "\0" in text:
            raise ValueError("UTF-16 without its mark")
    except ValueError as error:
        raise TextError(f"{name} is not UTF-8 text; save it as UTF-8.") from error
    return text.replace("\ufeff", "")  # files that were joined have marks in the middle too


def described(name: str, audio: Path | bytes, sidecars: dict[str, bytes], speaker: str) -> Source:
    """A clip with what its same-named files say, by their extensions. `speaker` overrules their label."""
    if isinstance(audio, bytes) and len(audio) > MOST_CLIP_BYTES:
        return Source(name, problem=TOO_LARGE)
    text, label = "", ""
    try:
        for suffix in filter(sidecars.__contains__, SIDECARS):
            if len(sidecars[suffix]) > MOST_SIDECAR_BYTES:
                raise TextError(f"Its {suffix} file is over {MOST_SIDECAR_BYTES // 2**20} MB.")
            words = decode_text(sidecars[suffix], f"Its {suffix} file")
            if suffix == ".json":
                words, label = _from_json(words)
            text = text or " ".join(words.split())
    except TextError as error:
        return Source(name, problem=str(error))
    if not sidecars:
        return Source(name, problem="It has no transcript: no .txt or .json file has its name, and no list names it.")
    return Source(name, audio, text, speaker or label)


def _from_json(content: str) -> tuple[str, str]:
    """Emilia's `text` and `speaker`."""
    try:
        record = json.loads(content)
        text, speaker = record.get("text"), record.get("speaker", record.get("speaker_id"))
    except (ValueError, AttributeError, RecursionError) as error:
        raise TextError("Its .json file is not a JSON object.") from error
    return text if isinstance(text, str) else "", "" if speaker is None else str(speaker)
