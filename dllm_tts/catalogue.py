"""The models that have names, and what each offers. Reading this loads none of them."""

from dataclasses import dataclass

from dllm_tts.diffusion.settings import Settings
from dllm_tts.family import Spec
from dllm_tts.models.omnivoice.design import ATTRIBUTES
from dllm_tts.models.omnivoice.languages import LANGUAGES

MINI = Spec(
    Settings(steps=4, temperature=0.9, follow_text=True),
    about="Small, offline and quick on any computer. English.",
    editor="dllm_tts.editing.mini:MiniEditor",
)


@dataclass(frozen=True)
class Release:
    repository: str
    revision: str
    files: tuple[str, ...]  # the first marks a folder as this model's
    family: str  # a class, which is imported only when it is needed
    spec: Spec


RELEASES = {
    "chatterbox-flash": Release(
        "ResembleAI/chatterbox-flash",
        "4385507288b8197e6dab8b4e6b1603328d549d9d",
        ("t3_flash.safetensors", "s3gen.safetensors", "ve.safetensors", "tokenizer.json"),
        "dllm_tts.families.chatterbox:Chatterbox",
        Spec(
            Settings(steps=10, block_size=16, temperature=0.6, guidance=1.0),
            ("expressiveness", "guidance", "temperature", "steps", "block_size", "speed"),
            about="Block diffusion by Resemble AI. English. A 3.2 GB download, and slow without a GPU.",
            rule="Chatterbox-Flash's rule: sampled codes, the most telling first",
            large=True,
            line_characters=2000,
        ),
    ),
    "omnivoice": Release(
        "k2-fsa/OmniVoice",
        "c5fdb5ccb189668d56333f77ba2629f4cd7535f4",
        (
            "audio_tokenizer/config.json",
            "audio_tokenizer/model.safetensors",
            "config.json",
            "model.safetensors",
            "tokenizer.json",
        ),
        "dllm_tts.families.omnivoice:OmniVoice",
        Spec(
            Settings(steps=32, guidance=2.0),
            ("language", "design", "guidance", "temperature", "steps", "speed", "duration"),
            about="Masked diffusion by k2-fsa. Over 600 languages, and designed voices. "
            "A 3.3 GB download, and slow without a GPU.",
            restriction="OmniVoice's weights are for non-commercial use only (CC BY-NC).",
            rule="OmniVoice's rule: the surest codes and the coarsest codebooks first",
            hint="It takes tags such as [laughter] and [sigh], and pronunciations such as [R EH1 D] or HANG2.",
            choices={
                "language": [("Tell from the text", ""), *sorted((name, code) for code, name in LANGUAGES.items())],
                "design": [(attribute, attribute) for group in ATTRIBUTES.values() for attribute in group],
            },
            needs_transcript=True,
            editor="dllm_tts.editing.omnivoice:OmniVoiceEditor",
            large=True,
            line_characters=2000,
        ),
    ),
}
SPECS = {"mini": MINI} | {name: release.spec for name, release in RELEASES.items()}
ON_A_GPU = "chatterbox-flash"
