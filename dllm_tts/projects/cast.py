"""Who has which voice."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from dllm_tts.errors import TextError
from dllm_tts.projects.journal import fingerprint
from dllm_tts.text.names import speaker_key
from dllm_tts.voices import Voice, example_voice, examples

MOST_SPEAKERS = 500


@dataclass
class Cast:
    voices: dict[str, Voice] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    stand_ins: set[str] = field(default_factory=set)  # speakers who were given an example because they had no voice
    designed: dict[str, Voice] = field(default_factory=dict)  # the narrator's, by model and design
    heard: dict[Voice, Voice] = field(default_factory=dict)  # with the transcripts that a recogniser gave them

    def spelt(self, speaker: str) -> str:
        """A name as the project spells it."""
        known = {"narrator": ""} | {speaker_key(name): name for name in self.voices}
        return known.get(speaker_key(speaker), " ".join(speaker.split()))

    def check_room(self, speakers: Iterable[str]) -> None:
        if len({*speakers, *(self.voices.keys() - self.stand_ins)}) > MOST_SPEAKERS:
            raise TextError(f"There are too many speakers; the most for one project is {MOST_SPEAKERS}.")

    def give(self, speaker: str, voice: Voice, label: str, recorded: Collection[str]) -> None:
        """A stand-in with the same voice gives it up, unless it is among those who have been `recorded` in it."""
        self.voices[speaker], self.labels[speaker] = voice, label
        self.stand_ins.discard(speaker)
        self.heard = {known: as_heard for known, as_heard in self.heard.items() if known in self.voices.values()}
        self._dismiss(
            [n for n in self.stand_ins if n not in recorded and fingerprint(self.voices[n]) == fingerprint(voice)]
        )

    def fill(self, speakers: list[str]) -> None:
        """Gives each speaker without a voice the example that is used least. The narrator chooses first."""
        self._dismiss(self.stand_ins.difference(speakers))
        uses = Counter(map(fingerprint, self.voices.values()))
        for speaker in sorted((name for name in speakers if name not in self.voices), key=bool):
            unused = (name for name in examples() if not uses[fingerprint(example_voice(name))])
            name = next(unused, None) or min(examples(), key=lambda name: uses[fingerprint(example_voice(name))])
            self.voices[speaker], self.labels[speaker] = example_voice(name), name
            self.stand_ins.add(speaker)
            uses[fingerprint(example_voice(name))] += 1

    def _dismiss(self, speakers: Iterable[str]) -> None:
        for speaker in speakers:
            del self.voices[speaker], self.labels[speaker]
            self.stand_ins.remove(speaker)
