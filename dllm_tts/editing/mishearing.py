"""Tells a correction of the transcript from an edit of the recording."""

from collections.abc import Sequence

from dllm_tts.editing.aligning import prefers
from dllm_tts.editing.comparing import Difference
from dllm_tts.editing.recording import Recording
from dllm_tts.editing.timeline import Timeline
from dllm_tts.editing.words import Word

_MOST_WORDS = 4


def is_already_said(
    recording: Recording, timeline: Timeline, new: Sequence[Word], difference: Difference, trusted: bool
) -> bool:
    """Whether the new words fit the sound better than the transcript's do.

    A `trusted` transcript is doubted only where words are inserted into speech that it lacks, lest they be said twice.
    """
    places, words, around = timeline.places, timeline.words, timeline.between(difference.old)
    lacks_speech = not difference.old and len(around) > 0
    if max(map(len, difference)) > _MOST_WORDS or (trusted and not lacks_speech):
        return False
    earlier, later = places[max(0, around.start - 1) : around.start], places[around.stop : around.stop + 1]
    before, after = ([words[place.index] for place in side] for side in (earlier, later))
    start_s, end_s = earlier[0].start_s if earlier else 0.0, later[0].end_s if later else recording.duration_s
    written, typed = [words[at] for at in difference.old], [new[at] for at in difference.new]
    return prefers(recording.speech, start_s, end_s, [*before, *typed, *after], [*before, *written, *after])
