"""Voice design: the attributes that OmniVoice was trained to follow, in English and in Chinese."""

import re
from difflib import get_close_matches

from dllm_tts.errors import SettingError

_ACCENTS = "american australian british canadian chinese indian japanese korean portuguese russian"
ATTRIBUTES: dict[str, tuple[str, ...]] = {
    "gender": ("male", "female"),
    "age": ("child", "teenager", "young adult", "middle-aged", "elderly"),
    "pitch": tuple(f"{level} pitch" for level in ("very low", "low", "moderate", "high", "very high")),
    "style": ("whisper",),
    "accent": tuple(f"{place} accent" for place in _ACCENTS.split()),
    "dialect": tuple(f"{place}话" for place in "河南 陕西 四川 贵州 云南 桂林 济南 石家庄 甘肃 宁夏 青岛 东北".split()),
}
_TRANSLATIONS = {
    "gender": "男 女",
    "age": "儿童 少年 青年 中年 老年",
    "pitch": "极低音调 低音调 中音调 高音调 极高音调",
    "style": "耳语",
}
_CHINESE = {
    english: chinese
    for group, words in _TRANSLATIONS.items()
    for english, chinese in zip(ATTRIBUTES[group], words.split(), strict=True)
}
_ENGLISH = {chinese: english for english, chinese in _CHINESE.items()}
_GROUPS = {choice: group for group, choices in ATTRIBUTES.items() for choice in choices}


def resolve(design: str, text: str) -> str | None:
    """The attributes as the model expects them: in Chinese for a dialect, or for Chinese text without an accent."""
    chosen: dict[str, str] = {}
    for attribute in map(_known, filter(str.strip, re.split("[,，]", design))):
        group = _GROUPS[attribute]
        if chosen.setdefault(group, attribute) != attribute:
            raise SettingError(f"A voice has one {group}, so it cannot be both “{chosen[group]}” and “{attribute}”.")
    if "accent" in chosen and "dialect" in chosen:
        raise SettingError(f"“{chosen['accent']}” is for English and “{chosen['dialect']}” is for Chinese; choose one.")
    if "dialect" in chosen or ("accent" not in chosen and re.search("[\u4e00-\u9fff]", text)):
        return "，".join(_CHINESE.get(attribute, attribute) for attribute in chosen.values()) or None
    return ", ".join(chosen.values()) or None


def _known(typed: str) -> str:
    attribute = " ".join(typed.lower().split())
    if attribute in _GROUPS or attribute in _ENGLISH:
        return _ENGLISH.get(attribute, attribute)
    nearest = get_close_matches(attribute, [*_GROUPS, *_ENGLISH], n=1, cutoff=0)[0]
    raise SettingError(f"“{attribute}” is not one of this model's voice attributes; the nearest is “{nearest}”.")
