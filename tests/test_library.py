"""The voice format, the library and `dllm-tts voices`."""

import copy
import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dllm_tts import DllmTtsError, Library, Voice, library
from dllm_tts.errors import AudioError, FormatError, OutputError, VoiceError
from dllm_tts.library import safe_file_name
from dllm_tts.voices import LARGEST_VOICE_BYTES, example_voice, examples, open_voice, pack, saved_folder, unpack

STORED = Path(__file__).with_name("voice-v1.voice")
ALDER, HAZEL = example_voice("alder"), example_voice("hazel")


@pytest.fixture(params=["saved", "in memory"])
def voices(request):
    return Library.default() if request.param == "saved" else Library(None)


def assert_same(voice, other):
    np.testing.assert_array_equal(voice.samples, other.samples, strict=True)
    assert vars(voice) | {"samples": None} == vars(other) | {"samples": None}


def altered(**fields):
    line, _, sound = STORED.read_bytes().partition(b"\n")
    return json.dumps(json.loads(line) | fields).encode() + b"\n" + sound


@given(st.none() | st.text(), st.text())
def test_a_voice_is_packed_exactly(transcript, set_aside):
    voice = replace(ALDER, transcript=transcript, set_aside=set_aside)
    assert_same(unpack(pack(voice)), voice)


def test_the_first_version_always_opens():
    voice = open_voice(STORED)
    assert (voice.duration_s, voice.sample_rate, voice.start_s, voice.transcript) == (2, 8000, 1.25, None)
    assert voice.set_aside == "Words of a longer recording."
    assert Library(None).import_file(STORED) == "Zoë"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (altered(version=2, sample_rate="new"), "version 2 voice; upgrade"),
        (bytes(LARGEST_VOICE_BYTES + 1), "larger than 8 MB"),
        *((data, "damaged") for data in (b"", b"[" * 100_000, b"7\n", STORED.read_bytes()[:-4])),
        (STORED.read_bytes()[:-1] + b"\1", "damaged"),
        *((altered(sample_rate=rate), "damaged") for rate in (0, 10**9, "8000", 48_000)),
        (altered(start_s=float("nan")), "damaged"),
        (altered(transcript=["a"]), "damaged"),
        (altered(format="dllm-tts-trace"), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_plain_message(tmp_path, data, cause):
    (tmp_path / "bad.voice").write_bytes(data)
    with pytest.raises(FormatError, match=f"bad.voice.*{cause}"):
        Library(None).import_file(tmp_path / "bad.voice")


@pytest.mark.parametrize("samples", [np.full(16_000, np.nan), np.zeros(16_000), np.ones(16_000 * 31)])
def test_a_voice_that_could_not_be_opened_is_not_saved(samples):
    with pytest.raises(AudioError, match="can be saved only"):
        pack(Voice(samples, 16_000))


def test_a_saved_voice_speaks_like_its_clip_with_every_model(tts, released, tmp_path):
    Library.default().add("Tom", ALDER)
    Library.default().export("tom", tmp_path / "tom.voice")
    renamed = (tmp_path / "tom.voice").rename(tmp_path / "download")
    for model in (tts, *released.values()):
        clean = model.speak("Hello.", "alder", seed=1, steps=2).audio
        np.testing.assert_array_equal(model.speak("Hello.", "TOM", seed=1, steps=2).audio, clean)
    assert_same(open_voice(renamed), ALDER)
    assert open_voice("tom", " Other words. ").transcript == "Other words."


@pytest.mark.parametrize(
    "name", ["Zoë", "../../x", "a/b\\c:*?", "CON", "<b>x</b>", "张伟", "..", "-o", "Straße", "👩‍🎤"]
)
def test_any_reasonable_name_stays_text(voices, tmp_path, name):
    assert voices.add(f"  {name} ", ALDER) == name
    assert voices.names() == [name]
    voices.export(name.upper(), path := tmp_path / f"{safe_file_name(name)}.voice")
    voices.remove(name.lower())
    assert (voices.names(), list(tmp_path.iterdir())) == ([], [path])
    assert voices.import_file(path) == name
    assert_same(voices.get(name), ALDER)


@given(st.text(st.characters()))
def test_a_file_name_is_safe_everywhere(name):
    stem = safe_file_name(name)
    assert 0 < len(stem.encode()) <= 121
    assert not set(stem) & set('/\\:*?"<>|\0\n\u202e;%') and stem[0] not in ".- " and stem[-1] not in ". "


def test_nothing_is_replaced_or_shadowed_silently(voices):
    voices.add("Zoë", ALDER)
    voices.add("Other", ALDER)
    refusals = {"ZOE\u0308": "already", "Alder": "example", "alder\u200b": "example", " ": "needs a name"}
    for name, cause in (refusals | {"x" * 101: "100 characters", "a\x1b[2J": "control", "\ud800": "control"}).items():
        with pytest.raises(VoiceError, match=cause):
            voices.add(name, HAZEL)
        with pytest.raises(VoiceError, match=cause):
            voices.rename("other", name)
    assert voices.get("zoë") is voices.get("ZOË")
    voices.add("zoë", HAZEL, replace=True)
    assert_same(voices.get("Zoë"), HAZEL)
    voices.rename("zoë", "ZOË")
    voices.rename("other", "Ann")
    assert voices.names() == ["Ann", "ZOË"]


def test_a_name_is_never_taken_for_a_path(voices):
    assert voices.find("ALDER") is ALDER
    for name in (str(examples()["alder"].path), str(STORED), "\0", ""):
        with pytest.raises(VoiceError, match="no voice called"):
            voices.find(name)


def test_of_many_who_add_one_name_one_succeeds(voices):
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(voices.add, "Me", ALDER) for _ in range(8)]
    assert sum(attempt.exception() is None for attempt in attempts) == 1


def test_a_library_is_bounded(voices, monkeypatch):
    monkeypatch.setattr(library, "MOST_SAVED", 1)
    monkeypatch.setattr(library, "MOST_IN_MEMORY", 1)
    voices.add("One", ALDER)
    voices.add("One", HAZEL, replace=True)
    voices.rename("One", "First")
    with pytest.raises(VoiceError, match="delete one first"):
        voices.add("Two", ALDER)


def test_the_folder_is_private_and_made_only_when_needed():
    visitor, owner = Library(None), Library.default()
    copy.deepcopy(visitor).add("Mine", ALDER)
    with pytest.raises(VoiceError, match="no saved voice"):
        owner.remove("Mine")
    assert visitor.names() == owner.names() == [] and not saved_folder().parent.exists()
    owner.add("Mine", ALDER)
    if os.name == "posix":
        assert [stat.S_IMODE(x.stat().st_mode) for x in (owner.folder, *owner.folder.glob("*.voice"))] == [0o700, 0o600]


def test_one_damaged_voice_spoils_no_other():
    (voices := Library.default()).add("Bad", ALDER)
    (path,) = voices.folder.glob("*.voice")
    voices.add("Good", HAZEL)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(DllmTtsError, match="“Bad”.*damaged"):
        voices.get("bad")
    voices.remove("bad")
    assert voices.names() == ["Good"]


def test_an_export_cannot_replace_another_kind_of_file(voices, tmp_path):
    voices.add("Me", ALDER)
    with pytest.raises(OutputError, match="must end in .voice"):
        voices.export("Me", tmp_path / "me.wav")


def test_the_commands(run):
    code, out, err = run("voices", "add", "[b]Tom", examples()["alder"].path, "--transcript", "Words.")
    assert (code, err) == (0, library.CONSENT + "\n") and "[b]Tom" in out
    code, _, err = run("voices", "add", "[B]TOM", examples()["hazel"].path)
    assert code == 1 and "already" in err and err.count("\n") == 1
    assert run("voices", "rename", "[b]tom", "Tom: A/B")[0] == run("voices", "export", "tom: a/b")[0] == 0
    assert "exists" in run("voices", "export", "tom: a/b")[2]
    assert run("voices", "remove", "Tom: A/B")[0] == 0
    assert "Tom" not in run("voices", "list")[1]
    assert run("voices", "import", "tom_ a_b.voice")[0] == 0
    assert run("voices", "list")[1].startswith("Tom: A/B  saved\nwillow")
    assert open_voice("Tom: A/B").transcript == "Words."
