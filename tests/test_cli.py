import signal
import subprocess
import sys

import pytest
import soundfile
from matplotlib.image import imread

from dllm_tts import Project, Trace
from dllm_tts.engine import Engine
from dllm_tts.projects.journal import journals_folder
from dllm_tts.voices import examples

LONG = " ".join(f"The ferry to island {number} leaves after dawn." for number in range(1, 7))
# Runs the command, and is killed when a function of the product has returned so many times.
DOOMED = """
import os, pkgutil, signal, sys
from dllm_tts.cli import main
owner, name, calls = pkgutil.resolve_name(sys.argv[1]), sys.argv[2], iter(range(int(sys.argv[3]) - 1, -1, -1))
real = getattr(owner, name)
def doomed(*arguments):
    result = real(*arguments)
    return result if next(calls) else os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, doomed)
main(sys.argv[4:])
"""


def killed(owner, name, calls, *command):
    finished = subprocess.run([sys.executable, "-c", DOOMED, owner, name, str(calls), *command], capture_output=True)
    assert finished.returncode == -signal.SIGKILL, finished.stderr
    return finished.stderr.decode()


@pytest.fixture
def spoken(monkeypatch):
    """The texts that reach a model."""
    texts, real = [], Engine.stream_each
    monkeypatch.setattr(
        Engine, "stream_each", lambda tts, requests: real(tts, (texts.append(r.text) or r for r in requests))
    )
    return texts


def test_a_seed_repeats_across_processes(tts, tmp_path):
    text = "Same seed, same sound."
    command = ["speak", text, "--voice", "hazel", "--seed", "5", "-o", "there.wav", "--trace", "run.json"]
    subprocess.run([sys.executable, "-m", "dllm_tts", *command], cwd=tmp_path, check=True)
    here = tts.speak(text, "hazel", seed=5)
    here.save(tmp_path / "here.wav")
    assert (tmp_path / "there.wav").read_bytes() == (tmp_path / "here.wav").read_bytes()
    assert Trace.load(tmp_path / "run.json").blocks() == here.trace.blocks()


def test_a_text_file_becomes_speech_and_a_figure(run, tmp_path):
    (tmp_path / "text.txt").write_bytes("\ufeffIt costs $5 or $6,\r\nso pay 😀".encode())
    code, out, err = run("speak", "--file", "text.txt", "-o", "out.mp3", "--figure", "run.png", "--trace", "run.json")
    assert (code, err) == (0, "Not spoken: 😀\n")
    assert "seed" in out
    assert Trace.load("run.json").reading == "It costs five dollars or six dollars, so pay."
    assert soundfile.info("out.mp3").duration > 1
    assert imread("run.png")[..., :3].std(-1).max() > 0.2  # there is colour in it


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["speak", " ", "-o", "a.wav"], "nothing to say"),
        (["speak", "-o", "a.wav"], "either a text or --file"),
        (["speak", "--file", "none.txt", "-o", "a.wav"], "none.txt"),
        (["speak", "Hi"], "--output"),
        (["speak", "Hi", "-o", "a.xyz"], ".wav"),
        (["speak", "Hi", "-o", "missing/a.wav"], "folder does not exist"),
        (["speak", "Hi", "-o", "a.wav", "--trace", "a.wav"], "two different"),
        (["speak", "Hi", "-o", "a.wav", "--steps", "0"], "steps"),
        (["speak", "Hi", "-o", "a.wav", "--steps", "many"], "steps"),
        (["speak", "Hi", "-o", "a.wav", "--model", "maxi"], "maxi"),
        (["speak", "Hi", "-o", "a.wav", "--loudness", "0"], "loudness"),
        (["speak", "Hi", "-o", "a.wav", "--subtitles", "a.txt"], ".srt"),
        (["speak", "Hi", "-o", "a.wav", "--speaker", "Ann"], "Ann=hazel"),
        (["speak", "Hi", "-o", "a.wav", "--speaker", "Ann=hazel", "--speaker", "ANN=alder"], "two voices"),
        (["read", "Hi", "--pronunciations", "words.txt"], "words.txt"),
        (["project", "new", "a.txt", "Hi"], ".dllm"),
        (["project", "new", "a.dllm", "Hi", "--speed", "9"], "speed"),
        (["project", "show", "none.dllm"], "none.dllm"),
        (["project", "edit", "a.dllm", "--text", "Hi"], "number"),
        (["project", "export", "a.dllm"], "--output"),
        (["evaluate", "none.lst"], "none.lst"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, tmp_path, arguments, cause):
    code, out, err = run(*arguments)
    assert code != 0
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert not list(tmp_path.iterdir())


def test_a_bad_clip_gets_one_line(run, bad_clips):
    for cause, path in bad_clips.items():
        code, _, err = run("speak", "Hi", "--voice", path, "-o", "a.wav")
        assert (code, err.count("\n")) == (1, 1)
        assert cause in err


def test_help_does_not_wait_for_torch():
    check = "import sys, dllm_tts.cli; assert not {'torch', 'numpy', 'gradio'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_script_gives_what_python_gives(run, tts, tmp_path):
    script = "Ann: Call Nguyen. [pause 1s]\nBob: At 7."
    (tmp_path / "script.txt").write_bytes(("\ufeff" + script.replace("\n", "\r\n")).encode())
    (tmp_path / "words.txt").write_bytes("\ufeffNguyen = win\r\n".encode())
    voices = ["--speaker", "Ann=hazel", "--speaker", "bob = alder", "--pronunciations", "words.txt"]
    results = ["-o", "cli.flac", "--loudness", -18, "--subtitles", "cli.vtt"]
    assert run("speak", "--file", "script.txt", "--seed", 3, *voices, *results)[0] == 0
    speech = tts.speak(script, seed=3, speakers={"Ann": "hazel", "bob": "alder"}, pronunciations={"Nguyen": "win"})
    speech.save("python.flac", loudness=-18)
    speech.save_subtitles("python.vtt")
    for suffix in ("flac", "vtt"):
        assert (tmp_path / f"cli.{suffix}").read_bytes() == (tmp_path / f"python.{suffix}").read_bytes()
    assert run("read", "Pay Nguyen $5.", "--pronunciations", "words.txt")[1] == "Pay win five dollars.\n"


def test_an_input_is_never_replaced(run, tmp_path):
    (tmp_path / "me.flac").write_bytes(clip := examples()["alder"].path.read_bytes())
    (tmp_path / "link.flac").symlink_to("me.flac")
    (tmp_path / "text.srt").write_text("Hello.")
    for arguments in (
        ["Hi", "--voice", "me.flac", "-o", "link.flac"],
        ["Ann: Hi", "--speaker", "Ann=me.flac", "-o", tmp_path / "me.flac"],
        ["--file", "text.srt", "-o", "a.wav", "--subtitles", "text.srt"],
        ["--file", "text.srt", "-o", "a.wav", "--trace", "text.srt"],
    ):
        assert "also an input" in run("speak", *arguments)[2]
    assert ((tmp_path / "me.flac").read_bytes(), (tmp_path / "text.srt").read_text()) == (clip, "Hello.")


def test_a_job_that_is_killed_while_speaking_and_while_writing_resumes(run, tts, spoken, tmp_path):
    (tmp_path / "out.wav").write_bytes(b"a good file")
    command = ["speak", LONG, "-o", "out.wav", "--trace", "run.json"]
    killed("dllm_tts.projects.journal:Journal", "_keep", 2, *command)
    assert "finished 2 of the lines" in killed("soundfile:SoundFile", "write", 2, *command)
    assert (tmp_path / "out.wav").read_bytes() == b"a good file"
    code, _, err = run(*command)
    assert (code, spoken, "finished 6 of the lines" in err) == (0, [], True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.wav", "run.json"]
    assert not list(journals_folder().iterdir())
    speech = tts.speak(LONG, seed=Trace.load("run.json").seed)
    speech.save("whole.wav")
    assert (tmp_path / "out.wav").read_bytes() == (tmp_path / "whole.wav").read_bytes()
    assert Trace.load("run.json").blocks() == speech.trace.blocks()


def test_a_project_is_made_killed_corrected_and_exported(run, spoken, tmp_path):
    def project(*arguments):
        code, out, err = run("project", arguments[0], "a.dllm", *arguments[1:])
        assert code == 0, err
        return out + err

    project("new", "Ann: Hello there.\nBob: Good day. Sit down.", "--speaker", "bob=spruce", "--speed", 1.1)
    assert "exists" in run("project", "new", "a.dllm", "Another.")[2]
    killed("os", "fsync", 1, "project", "speak", "a.dllm")
    assert "3 to speak" in project("show")
    assert "finished 3 of the lines" in project("speak")
    assert ([path.name for path in tmp_path.iterdir()], spoken) == (["a.dllm"], [])

    project("edit", 3, "--text", "Stand up.", "--by", "ann", "--pause", "1.5")
    assert "Line 3 has not been spoken" in run("project", "export", "a.dllm", "-o", "a.opus")[2]
    assert "spoke 1;" in project("speak")
    assert "* take 2" in project("redo", 1)
    assert "* take 1" in project("choose", 1, 1)
    assert spoken == ["Stand up.", "Hello there."]
    assert "Ann: [pause 1.5s] Stand up." in project("show", "--script")
    project("export", "-o", "a.opus", "--subtitles", "a.srt")
    project("export", "--line", 1, "--take", 2, "-o", "take.wav")
    assert "Ann: Stand up." in (tmp_path / "a.srt").read_text()
    assert soundfile.read("take.wav", dtype="int16")[0].tobytes() == Project.load("a.dllm").take(0, 1).pcm.tobytes()


def test_the_model_that_a_project_names_is_not_loaded_unasked(run):
    project = Project("Hello.")
    project.model = "models/mine\x1b[2J"
    project.save("a.dllm")
    assert "as --model" in run("project", "speak", "a.dllm")[2]
    assert "\x1b" not in run("project", "show", "a.dllm")[1]
