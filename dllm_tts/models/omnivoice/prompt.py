"""The tokens that come before OmniVoice's audio frames, and the tidying of the text that they stand for."""

import re
import unicodedata
from pathlib import Path

from tokenizers import Tokenizer

from dllm_tts.errors import ModelError, TextError
from dllm_tts.text.normalise import check_length
from dllm_tts.text.split import UNSPACED

TAGS = (
    "[laughter]", "[sigh]", "[confirmation-en]", "[question-en]", "[question-ah]", "[question-oh]", "[question-ei]",
    "[question-yi]", "[surprise-ah]", "[surprise-oh]", "[surprise-wa]", "[surprise-yo]", "[dissatisfaction-hnn]",
)  # fmt: skip
HAN = "[\u4e00-\u9fff]"  # the characters that make a text Chinese for this model

_MARKERS = ("denoise", "lang_start", "lang_end", "instruct_start", "instruct_end", "text_start", "text_end")
_TAG = re.compile(f"({'|'.join(map(re.escape, TAGS))})")
_ENDINGS = tuple(".,;:!?…)]}\"'“”‘’。，；：！？、）】")
_JOINERS = "\u200c\u200d\u180e"  # invisible, but part of the spelling in Persian, Mongolian and India's scripts


class Prompter:
    def __init__(self, path: Path) -> None:
        try:
            released = Tokenizer.from_file(str(path))
        except Exception as error:  # the library raises nothing narrower
            raise ModelError(f"{path} is missing or damaged ({error}).") from error
        self.markers = {name: token for name in _MARKERS if (token := released.token_to_id(f"<|{name}|>")) is not None}
        if absent := [name for name in _MARKERS if name not in self.markers]:
            raise ModelError(f"{path} lacks the token <|{absent[0]}|>.")
        # Rebuilt without the added tokens, so that nothing a user types can become one.
        self.tokenizer = Tokenizer(released.model)
        self.tokenizer.normalizer, self.tokenizer.pre_tokenizer = released.normalizer, released.pre_tokenizer

    def ids(
        self, text: str, transcript: str | None, language: str | None, design: str | None, has_reference: bool
    ) -> list[int]:
        """`language` and `design` are already resolved, and `transcript` is already punctuated."""
        words = f"{_tidy(transcript or '')} {_tidy(text)}".strip().replace("（", "(").replace("）", ")")
        fields = {
            "lang": language or "None",
            "instruct": design or "None",
            "text": re.sub(f"(?<={HAN}) | (?={HAN})", "", words),
        }
        ids = [self.markers["denoise"]] if has_reference else []
        for name, value in fields.items():
            tokens = (token for part in _TAG.split(value) for token in self.tokenizer.encode(part).ids)
            ids += [self.markers[f"{name}_start"], *tokens, self.markers[f"{name}_end"]]
        return ids


def clean(text: str) -> str:
    """One line with single spaces, however the text was wrapped, pasted or saved."""
    check_length(text)
    text = _tidy(text)
    if not any(map(str.isalnum, text)):
        raise TextError("There is nothing to say: the text has no words.")
    return text


def punctuated(transcript: str) -> str:
    """With a closing mark, without which the model runs the transcript into the text."""
    transcript = transcript.strip()
    if not transcript or transcript.endswith(_ENDINGS):
        return transcript
    return transcript + ("。" if re.search(HAN, transcript) else ".")


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text.translate({ord(x): None for x in set(text) if _is_invisible(x)}))
    lines = "\n".join(" ".join(line.split()) for line in text.splitlines()).strip()
    # A blank line ends a sentence, as after a heading; a single line break is only a wrap.
    *earlier, last = re.split("\n{2,}", lines)
    ended = (part if unicodedata.category(part[-1])[0] == "P" else punctuated(part) for part in earlier)
    text = "\n".join([*ended, last])
    return re.sub(f"(?<={UNSPACED})\n(?={UNSPACED})|(?<={HAN}) (?={HAN})", "", text).replace("\n", " ")


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Cs") and not (character.isspace() or character in _JOINERS)
