"""`dllm-tts prepare`, on corpora as people have them."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from unittest.mock import patch

import av
import numpy as np
import psutil
import pytest
import soundfile
import soxr
from filelock import FileLock

from dllm_tts.audio.reading import decode_whole
from dllm_tts.errors import AudioError, FormatError, OutputError
from dllm_tts.text.phones import LEVELS
from dllm_tts.training import archives, planning
from dllm_tts.training.corpora import find_clips
from dllm_tts.training.encoding import Encoding
from dllm_tts.training.preparing import prepare
from dllm_tts.training.shards import Data
from dllm_tts.voices import examples
from tests.tiny_codecs import write_mimi


@pytest.fixture(scope="module")
def mimi(tmp_path_factory):
    return Encoding("mimi", str(write_mimi(tmp_path_factory.mktemp("mimi"))))


@pytest.fixture(scope="module")
def sound(recording):
    def sound(seconds=0.8, kind="WAV", rate=16_000, channels=1, start_s=1.0):
        samples = soxr.resample(np.resize(recording[int(start_s * 16_000) :], int(seconds * 16_000)), 16_000, rate)
        soundfile.write(file := io.BytesIO(), np.tile(samples[:, None], channels), rate, format=kind)
        return file.getvalue()

    return sound


@pytest.fixture
def corpus(tmp_path, sound, monkeypatch):
    """Twelve clips, in several shards."""
    monkeypatch.setattr(planning, "SHARD_CLIPS", 3)
    clips = {f"{n:02}.wav": sound(start_s=n / 5) for n in range(12)}
    return write(tmp_path / "corpus", clips | {f"{n:02}.txt": f"Clip {n}." for n in range(12)})


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def tar(files, mode="w"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def emilia(sound, count):
    record, clip = lambda n: json.dumps({"text": f" Clip {n}.", "speaker": f"S{n % 2}"}).encode(), sound(kind="MP3")
    return {name: content for n in range(count) for name, content in ((f"c{n}.json", record(n)), (f"c{n}.mp3", clip))}


def found(corpus, **options):
    return {source.name: source.problem or (source.text, source.speaker) for source in find_clips(corpus, **options)}


def contents(folder):
    return [(clip.name, clip.text, clip.speaker, clip.codes.tolist(), clip.notes) for clip in Data(folder)]


def test_a_messy_folder_gives_its_good_clips_and_a_cause_for_each_other(tmp_path, sound, mimi, run):
    silence = sound()[:44] + bytes(25_600)
    bad = {
        "notes": (b"Not a sound. " * 99, "Words.", "not audio"),
        "cut": (sound()[:15_000], "Words.", "cut short"),
        "long": (sound(31), "Words.", "longer than 30 s"),
        "blip": (sound(0.1), "A.", "0.10 s long"),
        "mute": (silence, "Words.", "silent"),
        "blank": (sound(), "\ufeff \r\n", "transcript is empty"),
        "essay": (sound(), "Many words. " * 30, "too many"),
        "latin": (sound(), "Café".encode("cp1252"), "not UTF-8"),
        "alone": (sound(), None, "no transcript"),
    }
    files = {f"bad/{name}.wav": clip for name, (clip, _, _) in bad.items()}
    files |= {f"bad/{name}.txt": text for name, (_, text, _) in bad.items() if text}
    files |= {"a.wav": sound(), "a.txt": "Café au lait.", "._a.wav": b"\0\5", "__MACOSX/a.wav": b"", "README.txt": "Hi"}
    files |= {"deep/er/b.1.WAV": sound(channels=2), "deep/er/b.1.TXT": "\ufeffCafé au\r\nlait.\r\n"}
    files |= {"deep/e\u0301.flac": sound(kind="FLAC", rate=44_100), "deep/é.txt": "Café au lait.".encode("utf-16")}
    corpus = write(tmp_path / "corpus", files)
    (corpus / "deep/loop").symlink_to(corpus)
    code, out, err = run("prepare", corpus, "--codec", "mimi", "--weights", mimi.weights, "-o", "data", "--workers", 1)
    assert (code, out) == (0, "data: 3 clips (3 new), 0.0 minutes, no speaker labels.\n")
    plain, stereo, resampled = (Data("data")[number] for number in (0, 1, 2))
    assert plain.text == stereo.text == resampled.text == "Café au lait."
    assert (plain.codes == stereo.codes).all() and (plain.codes == resampled.codes).mean() > 0.7
    causes = dict(line.split("\t") for line in (tmp_path / "data/left-out.tsv").read_text("utf-8").splitlines())
    assert len(causes) == len(bad) and "Left out 9 in all" in err
    assert [name for name, (_, _, cause) in bad.items() if cause not in causes[f"bad/{name}.wav"]] == []


@pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, {}) for kind in ("wav", "aiff", "flac", "mp3", "ogg", "matroska")]
    + [("mp3", {"write_xing": "0"}), ("mp4", {"movflags": "faststart"})],
)
def test_a_clip_that_has_lost_its_end_is_refused_in_every_format(kind, options, recording, tmp_path):
    codec = {"wav": "pcm_s16le", "aiff": "pcm_s16be", "ogg": "libopus", "matroska": "libopus", "mp4": "aac"}
    with av.open(tmp_path / "clip", "w", kind, options) as container:
        stream = container.add_stream(codec.get(kind, kind), 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(recording[None, :48_000], "fltp", "mono")
        frame.sample_rate, frame.pts = 16_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    content = (tmp_path / "clip").read_bytes()
    samples, rate = decode_whole(content, "clip", 30)
    assert len(samples) / rate == pytest.approx(3, abs=0.1)
    for share in (0.5, 0.9):
        with pytest.raises(AudioError, match="cut short|damaged"):
            decode_whole(content[: int(share * len(content))], "clip", 30)


def test_a_wav_from_a_pipe_states_no_length_and_is_whole(sound):
    unknown = b"\xff" * 4
    assert len(decode_whole(b"RIFF" + unknown + sound()[8:40] + unknown + sound()[44:], "clip", 30)[0]) == 12_800


def test_ljspeech_keeps_its_quotation_marks_and_prefers_the_normalised_text(tmp_path):
    lines = ['a|"In 1850, he|"In eighteen fifty, he', 'b|left," she said.|', 'c|"He said ""no"" twice."', "d|Gone now."]
    clips = dict.fromkeys(["wavs/a.wav", "wavs/b.WAV", "wavs/c.flac", "wavs/c.mp3", "wavs/old/a.wav"], b"")
    assert found(write(tmp_path, clips | {"metadata.csv": "\ufeff" + "\r\n".join(lines) + "\r\n\r\n"})) == {
        "wavs/a.wav": ('"In eighteen fifty, he', "metadata.csv"),
        "wavs/b.WAV": ('left," she said.', "metadata.csv"),
        "wavs/c.flac": ('He said "no" twice.', "metadata.csv"),
        "wavs/c.mp3": "It repeats wavs/c.flac.",
        "wavs/old/a.wav": "Its line in metadata.csv is taken by wavs/a.wav.",
        "metadata.csv: d": "No clip was found for this line.",
    }


@pytest.mark.parametrize(
    "listing",
    [
        "audio_file|text|speaker_name\nC:\\x\\1.wav|The first of them.|ann\nC:\\y\\1.wav|The second.|bo",
        "y/1|bo|The second.\nx/1|ann|The first of them.",
        '"x/1|The first of them.|ann"\n"y/1|The second.|bo"',
    ],
)
def test_a_column_of_speakers_is_never_taken_for_the_text(tmp_path, listing):
    corpus = write(tmp_path, {"x/1.wav": b"", "y/1.wav": b"", "metadata.csv": listing})
    assert found(corpus) == {"x/1.wav": ("The first of them.", "ann"), "y/1.wav": ("The second.", "bo")}


def test_a_clip_never_takes_the_line_of_another_with_its_name(tmp_path):
    listing = "b/1.wav|Mine.\ngone/2.wav|Lost.\n3|Also mine.\n4|One way.\n4|Another."
    clips = dict.fromkeys(["a/1.wav", "b/1.wav", "a/2.wav", "raw/3.wav", "wavs/3.wav", "wavs/4.wav"], b"")
    sources = found(write(tmp_path, clips | {"metadata.csv": listing}))
    assert {name: said[0] for name, said in sources.items() if isinstance(said, tuple)} == {
        "b/1.wav": "Mine.",
        "wavs/3.wav": "Also mine.",
    }
    assert "more than one transcript" in sources["wavs/4.wav"]


def test_librispeech_and_folders_give_speakers(tmp_path):
    chapter = {"dev/84/7/84-7-0.flac": b"", "dev/84/7/84-7.trans.txt": "84-7-0 SO I SAID I'D GO\r\n"}
    corpus = write(tmp_path, chapter | {"ann/day/1.wav": b"", "ann/day/1.txt": "Hi."})
    assert found(corpus) == {"ann/day/1.wav": ("Hi.", ""), "dev/84/7/84-7-0.flac": ("So I said I'd go.", "84")}
    assert found(corpus, speaker_folders=True)["ann/day/1.wav"] == ("Hi.", "ann")


def test_tar_files_are_read_in_any_order_and_as_far_as_they_go(tmp_path, sound, mimi):
    files = emilia(sound, 4)
    third = tar(files).index(b"c2.json")
    shuffled = {f"./x/{name.replace('mp3', 'MP3')}": files[name] for name in sorted(files, key=lambda n: n[::-1])}
    corpus = {
        "whole.tar": tar(files),
        "apart.TAR.GZ": tar(shuffled | {"x/._c0.mp3": b"\0", "x/odd.mp3": b"", "x/odd.json": b"[1"}, "w:gz"),
        "between.tar": tar(files)[:third],
        "within.tar": tar(files)[: third + 2000],
        "packed.tar": tar({"metadata.csv": b"a|b"}),
        "text.tar": b"Not a tar file.",
    }
    summary = prepare(write(tmp_path / "corpus", corpus), tmp_path / "data", mimi, workers=1)
    causes = {name: cause[:15] for name, cause in summary.left_out}
    assert causes == dict.fromkeys(["between.tar", "within.tar", "text.tar"], "It is cut short") | {
        "apart.TAR.GZ/x/odd.mp3": "Its .json file ",
        "packed.tar": "It is a packed ",
    }
    said = sorted((text, speaker) for _, text, speaker, _, _ in contents(tmp_path / "data"))
    assert said == [(f"Clip {n}.", f"S{n % 2}") for n in range(4) for _ in range(4 if n < 2 else 2)]


def test_a_tar_file_goes_on_from_its_missing_shard_and_is_not_opened_once_done(corpus, tmp_path, sound, mimi):
    shard, data = write(tmp_path, {"one.tar": tar(emilia(sound, 9))}) / "one.tar", tmp_path / "data"
    keys, whole = prepare(shard, data, mimi, workers=1).keys, contents(data)
    next(data.glob(f"shards/*/*{keys[1]:x}.safetensors")).write_bytes(b"half")
    assert (prepare(shard, data, mimi, workers=1).encoded, contents(data)) == (3, whole)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(archives, "_members")
        assert prepare(shard, data, mimi, workers=1).clips == 9


def test_a_changed_corpus_is_encoded_only_where_it_changed_and_no_other_file_is_touched(corpus, sound, mimi):
    data = corpus / "data"
    prepare(corpus, data, mimi, workers=1)
    own = {"notes.txt": "Mine.", "shards/00/shard-mine.safetensors": "Mine too."}
    write(data, own)
    assert prepare(corpus, data, mimi, workers=1).encoded == 0
    for change in ({"03.txt": "Other words."}, {"07.wav": sound(1.1)}, {"055.wav": sound(), "055.txt": "New."}):
        assert 0 < prepare(write(corpus, change), data, mimi, workers=1).encoded < 12
    (corpus / "00.wav").unlink()
    keys = prepare(corpus, data, mimi, workers=1).keys
    prepare(corpus, corpus / "fresh", mimi, workers=1)
    assert contents(data) == contents(corpus / "fresh")
    assert len(list(data.glob("shards/*/*"))) == len(keys) + 1
    assert {name: (data / name).read_text() for name in own} == own


def test_an_output_that_holds_something_else_is_refused_and_left_whole(corpus, tmp_path, sound, mimi):
    data, other = tmp_path / "data", write(tmp_path / "other", {"a.wav": sound(), "a.txt": "Hi."})
    prepare(corpus, data, mimi, workers=1)
    whole = contents(data)
    mistakes = [
        (corpus, data, Encoding("mimi", mimi.weights, 4), "another codec"),
        (corpus, data, Encoding("mimi", str(write_mimi(tmp_path / "mimi", seed=1))), "another codec"),
        (other, data, mimi, "another corpus"),
        (corpus, other, mimi, "holds other files"),
        (corpus, other / "a.txt", mimi, "is a file"),
    ]
    for *arguments, cause in mistakes:
        with pytest.raises(OutputError, match=cause):
            prepare(*arguments, workers=1)
    with FileLock(data / ".lock"), pytest.raises(OutputError, match="another process"):
        prepare(corpus, data, mimi, workers=1)
    with patch("dllm_tts.training.preparing.find_clips", wraps=find_clips) as walks:
        assert prepare(moved := corpus.rename(tmp_path / "moved"), data, mimi, workers=1).encoded == 0
    assert walks.call_count == 1
    for transcript in moved.glob("*.txt"):
        transcript.unlink()
    with pytest.raises(FormatError, match="No clip .* no transcript"):
        prepare(moved, data, mimi, workers=1)
    assert contents(data) == whole and sorted(os.listdir(other)) == ["a.txt", "a.wav"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone", "--codec", "mini"], "does not exist"),
        ([".", "--codec", "mini"], "no audio files"),
        ([".", "--codec", "opus"], "no codec called"),
        ([".", "--codec", "mini", "--codebooks", 4], "one codebook"),
        ([".", "--codec", "mini", "--longest", 999], "from 1 to 120"),
    ],
)
def test_a_mistake_is_one_line_and_makes_no_folder(run, arguments, cause):
    code, _, err = run("prepare", *arguments, "-o", "data")
    assert (code, err.count("\n"), os.path.exists("data")) == (1, 1, False) and cause in err


# One shard a clip, and once two are written the third never is.
STALLED = """
import sys, threading
from dllm_tts.cli import main
from dllm_tts.training import planning, preparing
planning.SHARD_CLIPS, write, turns = 1, preparing.write_shard, threading.Semaphore(2)
preparing.write_shard = lambda *arguments: (turns.acquire(), write(*arguments))
main(sys.argv[1:])
"""


def test_workers_end_with_a_killed_run_which_resumes_to_the_same_data_for_mini(tmp_path, monkeypatch):
    corpus, data = tmp_path / "corpus", tmp_path / "data"
    voices = list(examples().values())
    for name, (clip, words) in enumerate([(0, 0), (1, 1), (2, 2), (3, 0)]):
        shutil.copy(voices[clip].path, write(corpus, {f"{name}.txt": voices[words].transcript}) / f"{name}.flac")
    arguments = "prepare", corpus, "--codec", "mini", "-o", data, "--workers", "2"
    with subprocess.Popen([sys.executable, "-c", STALLED, *arguments]) as process:
        while len(list(data.glob("shards/*/shard-*"))) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
    assert len(workers) >= 2
    psutil.wait_procs(workers, 60)
    assert not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers)
    with pytest.raises(FormatError, match="no finished data"):
        Data(data)

    monkeypatch.setattr(planning, "SHARD_CLIPS", 1)
    summary = prepare(corpus, data, Encoding("mini"), workers=1)
    assert (summary.encoded, summary.left_out) == (1, [("3.flac", "Its transcript does not fit its speech.")])
    prepare(corpus, tmp_path / "unbroken", Encoding("mini"), workers=1)
    assert contents(data) == contents(tmp_path / "unbroken")
    clip = Data(data)[0]
    assert clip.features["envelope"].shape == (len(clip.codes), 2, 64)
    assert (clip.codes[:, 0] // LEVELS == clip.features["units"][:, 0]).all()
    assert len(clip.notes["words"]) == len(clip.text.split())
