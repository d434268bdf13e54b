import numpy as np
import pytest
import soundfile
from hypothesis import settings

import dllm_tts
from benchmarks.browser import SPY, chromium
from dllm_tts.cli import main
from dllm_tts.voices import examples

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def _move_folders(patch, root):
    patch.setenv("DLLM_TTS_HOME", str(root / "home"))
    patch.setenv("DLLM_TTS_WHISPER", "openai/whisper-tiny")
    for name in ("DLLM_TTS_KEY", "DLLM_TTS_SHARED"):
        patch.delenv(name, raising=False)


@pytest.fixture(scope="session", autouse=True)
def _spare_the_users_folders(tmp_path_factory):
    """For the servers and other fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        _move_folders(patch, tmp_path_factory.mktemp("user"))
        yield


@pytest.fixture(autouse=True)
def _fresh_folders(monkeypatch, tmp_path_factory):
    _move_folders(monkeypatch, tmp_path_factory.mktemp("user"))


@pytest.fixture(scope="session")
def tts():
    return dllm_tts.load("mini")


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """Each released model's folder, small and with random weights."""
    from tests.tiny_models import write_chatterbox, write_omnivoice

    root = tmp_path_factory.mktemp("models")
    writers = {"chatterbox-flash": write_chatterbox, "omnivoice": write_omnivoice}
    return {name: write(root / name) for name, write in writers.items()}


@pytest.fixture(scope="session")
def released(folders):
    return {name: dllm_tts.load(folder, "cpu") for name, folder in folders.items()}


@pytest.fixture(scope="session")
def voice(tts):
    return tts.voice("alder")


@pytest.fixture(scope="session")
def recording():
    """An example's samples, at 16 kHz."""
    return soundfile.read(examples()["alder"].path, dtype="float32")[0]


@pytest.fixture(scope="session")
def bad_clips(tmp_path_factory, recording):
    """Each bad clip's path, under the words that its refusal must hold."""
    folder = tmp_path_factory.mktemp("bad")
    (folder / "notes.wav").write_text("This is not a sound. " * 200)
    soundfile.write(folder / "zeros.wav", np.zeros(48_000), 16_000)
    soundfile.write(folder / "short.wav", recording[16_000:20_800], 16_000)
    return {"not audio": folder / "notes.wav", "is silent": folder / "zeros.wav", "0.3 s long": folder / "short.wav"}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def browser(tmp_path_factory, recording):
    soundfile.write(microphone := tmp_path_factory.mktemp("microphone") / "voice.wav", recording, 16_000)
    with chromium(f"--use-file-for-fake-audio-capture={microphone}") as browser:
        yield browser


@pytest.fixture
def visit(browser, served):
    pages, faults = [], []

    def visit(url=served.url, **options):
        pages.append(page := browser.new_page(**options))
        page.add_init_script(SPY)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda r: r.url.startswith((url, "blob:", "data:")) or faults.append(r.url))
        page.goto(url)
        page.wait_for_function("window.dllmStudio")
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults
