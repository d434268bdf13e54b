"""A whole studio with a key, on an imitation of ZeroGPU, from its start to its end."""

import io
import sys

import pytest
import soundfile
from openai import BadRequestError
from playwright.sync_api import expect

from benchmarks.browser import studio
from tests.servers import AS_IF_CUDA, scheduler
from tests.serving import openai

WITHOUT_THE_GPU = """
import spaces.zero.torch
from dllm_tts import cli
spaces.zero.torch.init = spaces.zero.torch.move = lambda *_, **__: None
cli.main(["studio", "--device", "cpu"])
"""


def test_the_key_opens_the_page_and_the_route_and_stopping_leaves_no_file(browser, folders, released, tmp_path):
    variables = {"DLLM_TTS_MODEL": str(folders["chatterbox-flash"]), "DLLM_TTS_MODELS": "mini"}
    variables |= {"DLLM_TTS_KEY": "sesame", "GRADIO_TEMP_DIR": str(tmp_path), "SPACES_ZERO_GPU": "true"}
    command = [sys.executable, "-c", AS_IF_CUDA + WITHOUT_THE_GPU]
    with scheduler() as device, studio(command, SPACES_ZERO_DEVICE_API_URL=device.url, **variables) as served:
        speech, asked = openai(served.url, "sesame").audio.speech, {"model": "tts-1", "voice": "alder"}
        content = speech.create(**asked, input="Seven.", response_format="wav", extra_body={"seed": 5}).content
        said = released["chatterbox-flash"].speak("Seven.", "alder", seed=5)
        assert soundfile.read(io.BytesIO(content))[0] == pytest.approx(said.audio, abs=2e-3)
        assert any("/schedule" in path for path, _ in device.requests)
        with pytest.raises(BadRequestError, match="nothing to say"):
            speech.create(**asked, input="?!")

        (page := browser.new_page()).goto(served.url)
        page.get_by_label("username").fill("me")
        page.get_by_label("password").fill("sesame")
        page.get_by_role("button", name="Login").click()
        expect(page.get_by_role("button", name="Speak", exact=True)).to_be_visible(timeout=60_000)
        page.close()
        assert list(tmp_path.glob("dllm-tts-studio-*"))
    assert not list(tmp_path.glob("dllm-tts-studio-*"))
