import subprocess
import sys

import pytest
import soundfile
from matplotlib.image import imread

from dllm_tts import Trace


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
