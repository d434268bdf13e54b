"""The released models in the page, fetched from a stand-in for the Hub, and on an imitation of ZeroGPU."""

import re
import sys

import pytest
import soundfile
from huggingface_hub import snapshot_download
from playwright.sync_api import expect

from benchmarks.browser import studio
from dllm_tts.catalogue import RELEASES
from dllm_tts.voices import examples
from tests.paging import HEARD, assert_same_speech, download, enter, press, upload
from tests.servers import AS_IF_CUDA, hub, scheduler

TEXT = "The kettle is on."
# Everything of ZeroGPU's is real here but the GPU: its scheduler's client, its fork and its pickles.
WITHOUT_THE_GPU = """
import os, spaces.zero.torch, dllm_tts.studio.speaker as speaker
from dllm_tts import cli
spaces.zero.torch.init = spaces.zero.torch.move = lambda *_, **__: None
parent, speak = os.getpid(), speaker._speak
def checked(order, tts):
    assert (os.getpid() != parent) == tts.spec.large
    return speak(order, tts)
speaker._speak, checked.__module__, checked.__qualname__ = checked, speaker.__name__, "_speak"
cli.main(["studio", "--device", "cpu"])
"""


@pytest.fixture(scope="module")
def mirror(folders):
    with hub(folders) as served:
        yield served


@pytest.fixture(scope="module")
def environment(mirror, tmp_path_factory):
    whisper = snapshot_download("openai/whisper-tiny", allow_patterns=["*.json", "*.txt", "*.safetensors"])
    return {"HF_ENDPOINT": mirror.url, "HF_HUB_CACHE": str(tmp_path_factory.mktemp("hub")), "DLLM_TTS_WHISPER": whisper}


@pytest.fixture(scope="module")
def served(environment):
    with studio(**environment) as served:
        yield served


def choose(page, name):
    page.locator("#models").get_by_label(name).check()
    expect(page.locator("#about")).to_contain_text(RELEASES[name].spec.about if name in RELEASES else "Small")


def shown_sliders(page):
    labels = page.get_by_label("number input for").filter(visible=True).evaluate_all("all => all.map(x => x.ariaLabel)")
    return [label.removeprefix("number input for ") for label in labels]


def test_each_model_brings_its_own_controls_and_speech(visit, released, tts):
    page = visit()
    enter(page, TEXT, seed=3)
    sliders = {
        "chatterbox-flash": ["Expressiveness", "Guidance", "Steps", "Block size", "Temperature", "Speed"],
        "omnivoice": ["Guidance", "Steps", "Temperature", "Speed"],
        "mini": ["Steps", "Block size", "Threshold", "Temperature", "Speed"],
    }
    for name, model in (released | {"mini": tts}).items():
        choose(page, name)
        assert shown_sliders(page) == sliders[name]
        assert ("non-commercial" in page.locator("#about").text_content()) == (name == "omnivoice")
        page.evaluate("scheduled.length = 0")
        press(page, "Speak")
        expect(page.locator(".by")).to_have_text(name)
        expect(page.locator(".status")).to_contain_text("s of speech")
        assert_same_speech(samples := download(page), model.speak(TEXT, "willow", seed=3), atol=40)
        assert samples.tolist() == page.evaluate(HEARD)
        assert page.locator(".live.layered").count() == (name == "omnivoice")


def test_a_voice_is_designed_in_another_language(visit, released):
    page = visit()
    choose(page, "omnivoice")
    enter(page, "Bonjour à tous [laughter].", seed=1)
    for label, option in (("Design a voice", "female"), ("Design a voice", "low pitch"), ("Language", "French")):
        page.get_by_role("combobox", name=label).click()
        page.keyboard.press("Control+A")
        page.keyboard.type(option)
        page.get_by_role("option", name=option, exact=True).click()
        page.locator("#text textarea").focus()
        expect(page.get_by_role("option")).to_have_count(0)
    press(page, "Speak")
    expected = released["omnivoice"].speak(
        "Bonjour à tous [laughter].", seed=1, design="female, low pitch", language="fr"
    )
    assert_same_speech(download(page), expected, atol=40)
    expect(page.locator(".status")).to_contain_text("designed")


def test_whisper_fills_in_a_transcript_that_can_be_corrected_and_goes_with_its_clip(visit, released, tmp_path):
    page, example = visit(), examples()["hazel"]
    (clip := tmp_path / "me.flac").write_bytes(example.path.read_bytes())
    choose(page, "omnivoice")
    upload(page, clip)
    enter(page, TEXT, seed=2)
    press(page, "Speak")
    expect(page.locator(".status")).to_contain_text("Whisper filled in")
    box = page.get_by_label("What the recording says")
    expect(box).to_have_value(re.compile(example.transcript.split()[2].strip(",."), re.IGNORECASE))
    box.fill(corrected := example.transcript + " Truly.")
    press(page, "Speak")
    expect(page.locator(".status")).to_have_text(re.compile(r"of the recording\.$"))
    tts = released["omnivoice"]
    assert_same_speech(download(page), tts.speak(TEXT, tts.voice(clip, corrected), seed=2), atol=40)
    page.locator("#clip").get_by_label("Clear").click()
    expect(box).to_have_value("")


def test_without_the_hub_the_page_says_so_and_offers_mini_and_swaps_nothing(visit, tmp_path):
    with hub({}) as empty, studio(HF_ENDPOINT=empty.url, HF_HUB_CACHE=str(tmp_path)) as served:
        page = visit(served.url)
        page.locator("#models").get_by_label("chatterbox-flash").check()
        expect(page.get_by_role("alert").filter(has_text="could not be downloaded")).to_contain_text("“mini” works")
        press(page, "Speak")
        expect(page.locator(".toast-body")).to_contain_text("could not be downloaded")
        assert page.evaluate("scheduled.length") == 0
        choose(page, "mini")
        press(page, "Speak")
        assert len(download(page)) > 16_000


def test_on_zero_gpu_a_forked_worker_speaks_and_its_refusals_keep_their_words(visit, environment, released, tmp_path):
    with scheduler() as device:
        zero = {"SPACES_ZERO_GPU": "true", "SPACES_ZERO_DEVICE_API_URL": device.url}
        with studio([sys.executable, "-c", AS_IF_CUDA + WITHOUT_THE_GPU], **environment, **zero) as served:
            page = visit(served.url)

            def asked_s():
                return [int(re.search(r"durationSeconds=(\d+)", p)[1]) for p, _ in device.requests if "/schedule" in p]

            enter(page, TEXT, seed=5)
            press(page, "Speak")
            expect(page.locator(".status")).to_contain_text("s of speech")
            assert not asked_s()  # mini spends nobody's quota
            choose(page, "chatterbox-flash")
            press(page, "Speak")
            expect(page.locator(".by")).to_have_text("chatterbox-flash")
            expect(page.locator(".status")).to_contain_text("s of speech")
            assert_same_speech(download(page), released["chatterbox-flash"].speak(TEXT, seed=5), atol=40)
            enter(page, "Привет, мир. " * 100)
            press(page, "Speak")
            expect(page.locator(".toast-body").filter(has_text="speaks only English")).to_be_visible()
            assert 10 < asked_s()[0] < 30 < asked_s()[1]

            choose(page, "omnivoice")
            soundfile.write(tmp_path / "me.wav", *soundfile.read(examples()["cedar"].path))
            upload(page, tmp_path / "me.wav")
            seeds = set()
            for text in ("One.", "Two."):
                enter(page, text, seed="")
                press(page, "Speak")
                expect(page.locator(".reading")).to_have_text(text)
                expect(page.locator(".status")).to_contain_text("s of speech")
                seeds.add(page.locator("[data-figure=seed]").text_content())
            assert len(seeds) == 2
            assert len(page.get_by_label("What the recording says").input_value()) > 20
