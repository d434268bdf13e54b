"""Editing a recording by its words, in Python and from the command line."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.editing import is_untouched, level_lu, sharpness
from dllm_tts import Trace
from dllm_tts.audio.provenance import inspect
from dllm_tts.audio.transcribing import Transcriber
from dllm_tts.diffusion.events import UNKNOWN
from dllm_tts.editing.comparing import differences
from dllm_tts.editing.draft import Draft
from dllm_tts.editing.filling import fill
from dllm_tts.editing.recording import Recording
from dllm_tts.editing.timeline import Timeline
from dllm_tts.editing.words import Word, read, sounds
from dllm_tts.errors import AudioError, ModelError, SettingError, TextError
from dllm_tts.voices import examples
from tests.test_reference import encode

CLIP, TEXT = examples()["alder"].path, examples()["alder"].transcript
BRICKS = TEXT.replace("rubble", "bricks")
RATE = 16_000


@pytest.fixture(scope="module")
def draft():
    """Drafts an edit of the example, which is aligned once."""
    recording = Recording.open(CLIP)
    timeline = Timeline.of(recording, TEXT)
    return lambda to, speed=1.0: Draft(timeline, recording, to, speed)


@pytest.fixture
def edit(tts, draft):
    def edit(to, seed=1, speed=1.0):
        made = draft(to, speed)
        return made.finish(fill(made.gaps, seed, tts.defaults, tts), seed, keeps_noise=False)

    return edit


def changed(edit):
    return [(change.old, change.new) for change in edit.changes]


def different(old, new):
    before, after = read(old)[0], read(new)[0]
    return [
        (" ".join(before[at].text for at in x.old), " ".join(after[at].text for at in x.new))
        for x in differences(before, after)
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("It's 21 miles, they said.", "“it’s twenty-one miles” — THEY SAID!", []),
        ("Their colour is grey.", "There color is gray.", []),
        ("A well-known\nplace.", "A well known place", []),
        ("It costs $5.", "It costs $25.", [("", "twenty")]),
        ("It is very very very good.", "It is very very good.", [("very", "")]),
        ("Go. The cat ate the fish. The dog ran.", "Go. The dog ran.", [("The cat ate the fish", "")]),
        ("Go. The dog ran.", "Go. The cat sat. The dog ran.", [("", "The cat sat")]),
        ("One red hen ran.", "One big dog ran far.", [("red hen", "big dog"), ("", "far")]),
    ],
)
def test_only_words_that_sound_different_are_changes(old, new, expected):
    assert different(old, new) == expected


@given(*[st.lists(st.sampled_from("BDG").map(lambda x: Word(x, (x,))), max_size=12)] * 2)
def test_the_differences_turn_one_text_into_the_other(old, new):
    words = list(old)
    for difference in reversed(differences(old, new)):
        words[difference.old.start : difference.old.stop] = [new[at] for at in difference.new]
    assert words == new


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Within", "After", ("Within", "After")),
        ("rubble", "Zorblatt's quoins", ("rubble", "Zorblatt's quoins")),
        ("buildings", "12 houses", ("buildings", "twelve houses")),
        ("Within", "Yes. Within", ("", "Yes")),
        ("rubble", "heavy rubble", ("", "heavy")),
        ("buildings", "buildings today", ("", "today")),
        ("Within minutes, ", "", ("Within minutes", "")),
        ("away ", "", ("away", "")),
        (" inside the buildings", "", ("inside the buildings", "")),
    ],
)
def test_each_kind_of_edit_changes_its_own_span_alone(edit, recording, old, new, expected):
    result = edit(TEXT.replace(old, new))
    assert changed(result) == [expected] and is_untouched(recording, result.audio, result.changes)
    span = result.changes[0].span
    assert sharpness(result.audio, span, RATE) < 2
    assert abs(level_lu(result.audio, span, RATE)) < 2 if expected[1] else len(result.audio) < len(recording) - 2000


def test_the_gap_says_the_new_words_between_known_cells(edit, tts):
    result = edit(BRICKS)
    given, codes = np.array(result.trace.segments[0].given), np.array(result.trace.replay()[0])
    assert given[0] != UNKNOWN != given[-1] and np.array_equal(codes[given != UNKNOWN], given[given != UNKNOWN])
    labels = dict.fromkeys(tts.family.label(code) for code in codes[given == UNKNOWN])
    assert [label.upper() for label in labels if label != "pause"] == sounds(read("bricks")[0])


def test_several_edits_and_a_long_insertion_are_found_in_the_result(edit, recording, tmp_path):
    more = "Then he went home and told his mother all that had happened, and she made him a very, very large breakfast."
    to = f"{BRICKS.replace('Tom was', 'Mary was now').replace('away ', '')} {more}"
    result = edit(to)
    assert len(result.changes) == 4 and is_untouched(recording, result.audio, result.changes)
    assert len(result.trace.segments) == 5
    result.save(tmp_path / "out.wav")
    timeline = Timeline.of(Recording.open(tmp_path / "out.wav"), to)
    assert sum(place.sure for place in timeline.places) > 0.85 * len(timeline.words)


def test_every_word_can_be_replaced(edit):
    result = edit("Quite another sentence.")
    assert len(result.changes) == 1 and 1 < result.duration_s < 3


def test_the_seed_and_the_speed_count(edit):
    first, again, other, slow = edit(BRICKS), edit(BRICKS), edit(BRICKS, seed=2), edit(BRICKS, speed=0.5)
    assert np.array_equal(first.audio, again.audio) and not np.array_equal(first.audio, other.audio)
    assert slow.duration_s > first.duration_s + 0.2
    assert changed(edit(BRICKS, speed=4)) == changed(first)


@pytest.mark.parametrize("to", [TEXT, TEXT.upper(), TEXT.replace(",", " —").replace(".", "!")])
def test_the_same_words_give_the_original(edit, recording, to, tmp_path):
    (result := edit(to)).save(tmp_path / "out.flac")
    assert not result.changes and np.array_equal(soundfile.read(tmp_path / "out.flac", dtype="f4")[0], recording)
    assert inspect(tmp_path / "out.flac").tag is None


@pytest.mark.parametrize(
    ("name", "rate", "depth"),
    [("a.wav", 8_000, "PCM_16"), ("a.flac", 96_000, "PCM_24"), ("a.wav", 22_050, "PCM_32"), ("a.wav", 44_100, "FLOAT")],
)
def test_a_stereo_file_keeps_its_samples_image_and_tags(tts, recording, tmp_path, name, rate, depth):
    speech = soxr.resample(recording.astype(float), RATE, rate)
    with soundfile.SoundFile(source := tmp_path / name, "w", rate, 2, depth) as file:
        file.title = "Rescue"
        file.write(np.column_stack([0.9 * speech, -0.3 * speech]))
    (result := tts.edit(source, BRICKS, TEXT)).save(output := source.with_stem("out"))
    with soundfile.SoundFile(output) as file:
        assert (file.samplerate, file.subtype, file.title) == (rate, depth, "Rescue") and "in part" in file.comment
        after = file.read()
    assert is_untouched(soundfile.read(source)[0], after, result.changes)
    result.save(tmp_path / "out.mp3")
    for left, right in after[result.changes[0].span].T, soundfile.read(tmp_path / "out.mp3")[0].T:
        assert np.std(left + 3 * right) < 0.1 * np.std(left)


def test_a_lossy_file_is_edited_as_it_decodes_and_the_tag_is_found(tts, recording, tmp_path):
    encode(source := tmp_path / "a.m4a", recording, "aac")
    result = tts.edit(source, BRICKS, TEXT)
    for suffix in (".wav", ".mp3"):
        result.save(source.with_suffix(suffix))
        assert "in part" in inspect(source.with_suffix(suffix)).tag
    assert is_untouched(result.original.samples[:, 0], soundfile.read(source.with_suffix(".wav"))[0], result.changes)


def test_words_are_added_beside_the_speech_however_long_the_silence_and_whatever_its_offset(tts, recording, tmp_path):
    soundfile.write(source := tmp_path / "late.wav", np.pad(recording, 20 * RATE) + 0.002, RATE)
    result = tts.edit(source, f"Yes. {TEXT} No.", TEXT)
    assert [change.source.start / RATE for change in result.changes] == pytest.approx([20.35, 27.15], abs=0.15)
    assert np.median(result.audio[result.changes[0].span]) == pytest.approx(0.002, abs=5e-4)


def test_a_recording_that_is_cut_close_to_its_words_is_edited_at_both_ends(tts, recording, tmp_path):
    soundfile.write(source := tmp_path / "tight.wav", tight := recording[6_800:113_600], RATE)
    result = tts.edit(source, f"Well, {TEXT.replace('buildings', 'car')}", TEXT)
    assert Timeline.of(result.original, TEXT).places[-1].end_s <= result.original.duration_s
    assert is_untouched(tight, result.audio, result.changes)
    assert [(x.span.stop - x.span.start) / RATE for x in result.changes] == pytest.approx([0.55, 0.5], abs=0.25)


def test_a_new_pause_has_the_rooms_noise(tts, recording, tmp_path):
    noise = np.random.default_rng(0).normal(0, recording.std() / 10, len(recording) + RATE)
    soundfile.write(source := tmp_path / "noisy.wav", np.pad(recording, RATE // 2) + noise, RATE)
    result = tts.edit(source, f"{TEXT} Yes. No.", TEXT, seed=1)
    new = result.audio[result.changes[0].span]
    quietest = np.sort(new[: len(new) // 800 * 800].reshape(-1, 800).std(1))[:3]
    np.testing.assert_allclose(quietest, noise.std(), rtol=0.3)


def test_a_long_recording_is_followed_past_what_its_transcript_lacks_or_adds(tts, recording, tmp_path):
    other = soundfile.read(examples()["hazel"].path)[0]
    soundfile.write(source := tmp_path / "long.wav", np.r_[recording, other, recording, recording], RATE)
    extra = examples()["maple"].transcript
    result = tts.edit(source, f"{TEXT} {TEXT} {extra} {BRICKS}", f"{TEXT} {TEXT} {extra} {TEXT}")
    alone = tts.edit(CLIP, BRICKS, TEXT).changes[0].source.start
    assert abs(result.changes[0].source.start - (alone + 2 * len(recording) + len(other))) < 0.05 * RATE


@pytest.mark.parametrize(("old", "new"), [("Tom", "Don"), ("anyone who", "anyone"), ("inside", "deep inside")])
def test_a_slightly_wrong_transcript_is_enough(tts, draft, old, new):
    result = tts.edit(CLIP, BRICKS.replace(old, new), TEXT.replace(old, new))
    assert changed(result) == [("rubble", "bricks")]
    assert result.changes[0].source.start / RATE == pytest.approx(draft(BRICKS).cuts[0].start_s, abs=0.05)


def test_a_pronunciation_applies_to_new_words_and_changes_no_old_ones(tts):
    result = tts.edit(CLIP, TEXT.replace("Tom", "Nguyen"), TEXT, pronunciations={"Nguyen": "win", "rubble": "rubbel"})
    assert changed(result) == [("Tom", "win")]


def test_whispers_mishearings_are_not_edits(tts, monkeypatch):
    heard = TEXT.replace("Tom", "Thom").replace("charge", "church").replace("anyone who", "anyone")
    monkeypatch.setattr(Transcriber, "passages", lambda *_: iter([heard]))
    result = tts.edit(CLIP, BRICKS)
    assert changed(result) == [("rubble", "bricks")] and result.transcript == heard and "charge" in result.notes[0]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"transcript": examples()["hazel"].transcript}, TextError, "does not match"),
        ({"transcript": "Within minutes"}, TextError, "leaves out much"),
        ({"transcript": "Quelques minutes plus tard, il déblayait déjà les décombres."}, TextError, "Only English"),
        ({"to": "明天会下雨。"}, TextError, "Only English"),
        ({"to": " … "}, TextError, "no words"),
        ({"to": None}, TextError, "must be a string"),
        ({"clip": "absent.wav"}, AudioError, "Cannot read"),
        ({"duration": 3}, SettingError, "no setting called 'duration'"),
    ],
)
def test_mistakes_are_named(tts, arguments, error, words):
    with pytest.raises(error, match=words):
        tts.edit(**{"clip": CLIP, "to": BRICKS, "transcript": TEXT} | arguments)


def test_bad_clips_are_refused(tts, bad_clips):
    for words, path in bad_clips.items():
        with pytest.raises(AudioError, match=words):
            tts.edit(path, BRICKS, TEXT)


def test_omnivoice_fills_a_watermarked_gap_between_known_frames(released, draft, recording, monkeypatch):
    tts = released["omnivoice"]
    marked = tts.edit(CLIP, BRICKS, TEXT, seed=1, steps=2)
    assert changed(marked) == [("rubble", "bricks")] and is_untouched(recording, marked.audio, marked.changes)
    given, codes = np.array(marked.trace.segments[0].given), np.array(marked.trace.replay()[0])
    assert given[0] != UNKNOWN != given[-1] and np.array_equal(codes[given != UNKNOWN], given[given != UNKNOWN])
    monkeypatch.setattr(tts, "watermark", None)
    plain = tts.edit(CLIP, BRICKS, TEXT, seed=1, steps=2)
    assert plain.trace.replay() == marked.trace.replay() and not np.array_equal(plain.audio, marked.audio)
    gaps = pickle.loads(pickle.dumps(draft("Something else.").gaps))  # as they cross to a ZeroGPU worker
    assert list(fill(gaps, 1, replace(tts.defaults, steps=2), tts))[-1].audio_s > 0.5


def test_a_model_that_cannot_edit_says_so(released, run):
    with pytest.raises(ModelError, match="chatterbox-flash cannot edit"):
        released["chatterbox-flash"].edit(CLIP, BRICKS, TEXT)
    code, _, error = run("edit", CLIP, "--to", BRICKS, "--model", "chatterbox-flash", "-o", "out.wav")
    assert code == 1 and "cannot edit" in error


def test_the_command_replaces_its_input_only_if_that_is_the_output(run, tmp_path):
    (clip := tmp_path / "me.flac").write_bytes(CLIP.read_bytes())
    (tmp_path / "new.txt").write_text(BRICKS, encoding="utf-8-sig")
    command = "edit", clip, "--transcript", TEXT, "--to-file", "new.txt", "--seed", 3
    code, said, _ = run(*command, "--trace", "run.json", "-o", "out.flac")
    assert code == 0 and "Replaced “rubble” with “bricks”" in said and Trace.load("run.json").reading == "bricks"
    assert run(*command, "--trace", clip, "-o", "out.flac")[0] == 1 and clip.read_bytes() == CLIP.read_bytes()
    assert run(*command, "-o", clip)[0] == 0 and clip.read_bytes() == (tmp_path / "out.flac").read_bytes()


def test_the_command_shows_what_whisper_heard(run, monkeypatch):
    monkeypatch.setattr(Transcriber, "passages", lambda *_: iter([TEXT]))
    code, said, error = run("edit", CLIP, "--to", BRICKS, "-o", "out.wav")
    assert code == 0 and "with “bricks”" in said and "in charge of clearing" in error
