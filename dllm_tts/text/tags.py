"""Notes in square brackets, such as `[laughter]`, which stand for a sound or a source and are not words to say."""

import re

from dllm_tts.errors import TextError
from dllm_tts.text.phones import VOWELS

_SOUNDS = (
    "laugh laughs laughing laughter chuckle chuckles giggle giggles sigh sighs sighing gasp gasps cough coughs "
    "coughing sniff sniffs groan groans sobs sobbing crying whispers whispering breath inhales exhales throat applause "
    "cheering music noise silence inaudible unintelligible crosstalk"
).split()
_TAG = re.compile(
    rf"\[ ?(?:(?:\w{{1,15}} )?(?:{'|'.join(_SOUNDS)})(?: (?:\w{{1,15}}ly|playing|plays))?|citation needed"
    r"|(?:confirmation|question|surprise|dissatisfaction)-[a-z]{2,3}) ?\](?!\()"
    r"|(?:(?<=[a-z][.,;])|(?<=\d\]))\[\d{1,3}\]",  # a footnote's mark
    re.IGNORECASE,
)
_PHONES = re.compile(rf"\[(?:[A-Z]{{1,2}} ){{0,4}}(?:{'|'.join(VOWELS)})[012](?: [A-Z]{{1,2}}[012]?){{0,40}}\]")


def without_tags(text: str) -> str:
    return _TAG.sub(" ", text) if "[" in text else text


def only_tags(text: str) -> bool:
    return (rest := without_tags(text)) != text and not any(map(str.isalnum, rest))


def refuse_phones(text: str) -> None:
    if found := _PHONES.search(text):
        raise TextError(f"Only omnivoice reads “{found[0]}”; for this model, respell the word as it sounds.")
