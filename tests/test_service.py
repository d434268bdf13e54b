"""Gradio's API, who may reach what, and what a server keeps."""

import gc
import http.client
import os
import shutil
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
import soundfile
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from openai import AuthenticationError, BadRequestError

from dllm_tts import Library
from dllm_tts.audio.writing import to_pcm16
from dllm_tts.errors import SettingError
from dllm_tts.studio import housekeeping
from dllm_tts.studio.access import Access
from dllm_tts.studio.admission import ADMISSION, Admission
from dllm_tts.studio.housekeeping import HOUSEKEEPER
from dllm_tts.studio.speaker import Speaker
from dllm_tts.voices import example_voice, examples
from tests.servers import serve
from tests.serving import openai, serving, shelf, wait_until

ASKED = {"model": "mini", "input": "Seven.", "voice": "alder"}
CLIP = examples()["cedar"].path


@pytest.fixture(scope="class")
def url(request, tmp_path_factory):
    with serving(request.cls.access, tmp_path_factory.mktemp("served")) as url:
        Library.default().add("Owner", example_voice("hazel"))
        yield url


@pytest.fixture
def connect(url, tmp_path):
    clients = []

    def connect(**options):
        clients.append(Client(url, verbose=False, analytics_enabled=False, download_files=tmp_path, **options))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


def upload(url, content, name="me.flac"):
    return httpx.post(f"{url}/gradio_api/upload", files={"files": (name, content)})


def call_with_file(url, path, meta=True):
    """Returns all that the server says."""
    clip = {"path": str(path)} | ({"meta": {"_type": "gradio.FileData"}} if meta else {})
    answer = httpx.post(f"{url}/gradio_api/call/speak", json={"data": ["Seven.", None, clip, None, None, 1, 1]})
    return (
        httpx.get(f"{url}/gradio_api/call/speak/{answer.json()['event_id']}").text if answer.is_success else answer.text
    )


@pytest.mark.parametrize(
    ("host", "variables", "shared"),
    [
        *((host, {}, False) for host in ("127.0.0.1", "localhost", "::1", "[::1]")),
        ("127.0.0.1", {"DLLM_TTS_SHARED": "0"}, False),
        *((host, {}, True) for host in ("0.0.0.0", "::", "", "studio.example")),
        *(("127.0.0.1", {name: "true"}, True) for name in ("SPACE_ID", "DLLM_TTS_SHARED", "GRADIO_SHARE")),
    ],
)
def test_when_a_server_is_shared(monkeypatch, host, variables, shared):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Access.of(host).shared is shared


def test_settings_that_would_leave_a_server_open_or_shut_are_refused(monkeypatch):
    monkeypatch.setenv("DLLM_TTS_KEY", "")
    monkeypatch.setenv("DLLM_TTS_MOST_CALLERS", "0")
    for make in (lambda: Access.of("localhost"), Admission):
        with pytest.raises(SettingError):
            make()


def test_a_visitor_to_a_shared_page_never_has_the_owners_voices():
    Library.default().add("Owner", example_voice("hazel"))
    assert Access(False).page_library().names() == ["Owner"]
    assert Access(True).page_library().names() == Access(True, "key").page_library().names() == []


class TestOnOnesOwnMachine:
    access = Access()

    def test_the_endpoints_are_named_and_documented(self, connect):
        client = connect()
        named = client.view_api(return_format="dict")["named_endpoints"]
        assert set(named) == {"/speak", "/voices", "/models"}
        optional = {x["parameter_name"]: x["parameter_has_default"] for x in named["/speak"]["parameters"]}
        assert optional == {"text": False} | dict.fromkeys(
            ["voice", "clip", "transcript", "model", "seed", "speed"], True
        )
        assert [voice["id"] for voice in client.predict(api_name="/voices")] == [*examples(), "Owner"]
        assert [model["id"] for model in client.predict(api_name="/models") if model["default"]] == ["mini"]

    def test_speak_gives_what_python_does(self, connect, tts):
        client, text = connect(), "Good morning. " * 3
        for given, voice in [
            ({}, "willow"),
            ({"voice": "owner"}, "hazel"),
            ({"clip": handle_file(CLIP), "transcript": examples()["cedar"].transcript}, "cedar"),
        ]:
            path = client.predict(text, seed=3, speed=1.5, api_name="/speak", **given)
            said = tts.speak(text, voice, seed=3, speed=1.5).audio
            assert Path(path).name == "speech-3.wav"
            np.testing.assert_array_equal(soundfile.read(path, dtype="int16")[0], to_pcm16(said))

    def test_a_mistake_gets_one_sentence(self, connect, bad_clips):
        client = connect()
        mistakes = {cause: {"clip": handle_file(path)} for cause, path in bad_clips.items()}
        mistakes |= {"no voice called": {"voice": str(CLIP)}, "no model": {"model": "../mini"}, "seed": {"seed": 0.5}}
        mistakes |= {"4,096": {"text": "x" * 4097}, "either": {"voice": "alder", "clip": handle_file(CLIP)}}
        for cause, given in mistakes.items():
            with pytest.raises(AppError, match=cause):
                client.predict(**{"text": "Seven."} | given, api_name="/speak")
        assert not ADMISSION.callers

    def test_it_shares_the_slots_and_cancelling_frees_one(self, connect, url, monkeypatch):
        monkeypatch.setattr(ADMISSION, "most", 1)
        monkeypatch.setattr(Speaker, "start", lambda *_: ("", (time.sleep(0.01) for _ in iter(int, 1))))
        job = connect().submit("Seven.", api_name="/speak")
        wait_until(job.outputs)
        assert httpx.post(f"{url}/v1/audio/speech", json=ASKED).status_code == 429
        with pytest.raises(AppError, match="busy"):
            connect().predict("Seven.", api_name="/speak")
        job.cancel()
        wait_until(lambda: not ADMISSION.callers)

    def test_a_dropped_connection_frees_its_slot(self, url, monkeypatch):
        monkeypatch.setattr(Speaker, "start", lambda *_: ("", (time.sleep(0.01) for _ in iter(int, 1))))
        event = httpx.post(f"{url}/gradio_api/call/speak", json={"data": ["Seven.", *[None] * 6]}).json()["event_id"]
        with httpx.stream("GET", f"{url}/gradio_api/call/speak/{event}") as answer:
            next(answer.iter_lines())
            assert ADMISSION.callers == 1
        wait_until(lambda: not ADMISSION.callers)

    @pytest.mark.parametrize(
        "headers",
        [
            {"Host": "studio.example"},
            {"Origin": "https://site.example"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
            {"X-Forwarded-For": "192.0.2.1"},
        ],
    )
    def test_other_sites_cannot_use_it(self, url, headers):
        for path in ("/", "/config", "/v1/audio/voices"):
            assert httpx.get(url + path, headers=headers).status_code == 403
        for path in ("/v1/audio/speech", "/gradio_api/call/voices", "/gradio_api/upload"):
            assert httpx.post(url + path, json=ASKED, headers=headers).status_code == 403

    def test_other_sites_may_link_to_it_but_not_frame_it(self, url):
        answer = httpx.get(url, headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"})
        assert (answer.status_code, answer.headers["content-security-policy"]) == (200, "frame-ancestors 'self'")


class TestShared:
    access = Access(shared=True)

    def test_the_owners_voices_cannot_be_listed_or_used(self, url, connect):
        assert [voice["id"] for voice in connect().predict(api_name="/voices")] == list(examples())
        assert "Owner" not in httpx.get(f"{url}/v1/audio/voices").text + httpx.get(f"{url}/config").text
        with pytest.raises(BadRequestError, match="no voice called"):
            openai(url).audio.speech.create(**ASKED | {"voice": "Owner"})
        with pytest.raises(AppError, match="no voice called"):
            connect().predict("Seven.", "Owner", api_name="/speak")

    def test_only_an_upload_can_be_named_as_a_file(self, url, tmp_path):
        (saved,) = (HOUSEKEEPER.folder.parent / "home").rglob("*.voice")
        (mine,) = upload(url, CLIP.read_bytes()).json()
        assert "event: complete" in call_with_file(url, mine)
        for path in (saved, shutil.copy(CLIP, tmp_path), "Owner", Path(mine).parent, HOUSEKEEPER.folder):
            assert httpx.get(f"{url}/gradio_api/file={path}").status_code == 403
            assert all("event: error" in call_with_file(url, path, meta) for meta in (True, False))

    def test_it_fetches_no_address(self, url):
        with serve(lambda *_: (200, {}, CLIP.read_bytes())) as other:
            assert "does not fetch" in call_with_file(url, f"{other.url}/me.flac")
            assert httpx.get(f"{url}/gradio_api/file={other.url}/me.flac").status_code == 404
        assert not other.requests

    def test_visitors_files_of_one_name_stay_apart(self, url):
        (first,), (second,) = (upload(url, content).json() for content in (b"first", b"second"))
        assert [httpx.get(f"{url}/gradio_api/file={path}").content for path in (first, second)] == [b"first", b"second"]

    def test_a_sessions_values_cannot_be_asked_for(self, url, connect):
        (client := connect()).predict("My private words.", api_name="/speak")
        assert httpx.get(f"{url}/gradio_api/deep_link", params={"session_hash": client.session_hash}).status_code == 404
        assert "private words" not in httpx.get(f"{url}/config").text

    def test_a_large_upload_is_refused_before_it_is_sent(self, url):
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
        connection.request("POST", "/gradio_api/upload", headers={"Content-Length": str(401 * 2**20)})
        answer = connection.getresponse()
        assert answer.status == 413 and b"400 MB" in answer.read()
        connection.close()

    def test_files_and_sessions_level_off_and_spare_what_is_in_use(
        self, url, connect, monkeypatch, recording, tmp_path
    ):
        monkeypatch.setattr(housekeeping, "MOST_SPENT", 4)
        monkeypatch.setattr(housekeeping, "MOST_API_SESSIONS", 2)
        gc.collect()
        voices = len(shelf().get("mini")._prompts)
        (waiting,), client, counts = upload(url, CLIP.read_bytes(), "waiting.flac").json(), connect(), []
        for index in range(7):
            soundfile.write(tmp_path / "new.wav", recording[index:40_000], 16_000)
            client.reset_session()
            client.predict("Seven.", clip=handle_file(tmp_path / "new.wav"), api_name="/speak")
            counts.append((len(list(HOUSEKEEPER.folder.rglob("*"))), len(HOUSEKEEPER.page.state_holder.session_data)))
        assert counts[-1][0] <= counts[3][0] + 2 and counts[-1][1] <= counts[3][1]
        gc.collect()
        assert len(shelf().get("mini")._prompts) <= voices + 1
        assert "event: complete" in call_with_file(url, waiting)

    def test_a_full_server_deletes_the_oldest_and_otherwise_refuses(self, url, monkeypatch):
        paths = [upload(url, bytes([index]) * 10**6).json()[0] for index in range(3)]
        for minutes, path in zip((20, 10), paths, strict=False):
            os.utime(path, (time.time() - 60 * minutes,) * 2)
        held = sum(path.stat().st_size for path in HOUSEKEEPER.folder.rglob("*") if path.is_file())
        monkeypatch.setattr(housekeeping, "MOST_BYTES", held)
        assert upload(url, b"more").is_success
        assert [os.path.exists(path) for path in paths] == [False, True, True]
        assert upload(url, bytes(3 * 10**6)).status_code == 429
        assert os.path.exists(paths[-1])

    def test_after_an_hour_only_an_open_tabs_session_is_left(self, url, connect, monkeypatch):
        sessions = HOUSEKEEPER.page.state_holder
        sessions["open"], sessions["closed"]
        (abandoned := HOUSEKEEPER.folder.with_name("dllm-tts-studio-killed") / "upload").mkdir(parents=True)
        upload(url, b"sound")
        with httpx.stream("GET", f"{url}/gradio_api/heartbeat/open"):
            monkeypatch.setattr(housekeeping, "KEEP_S", 0.5)
            wait_until(lambda: HOUSEKEEPER.tidy() or not (abandoned.exists() or any(HOUSEKEEPER.folder.iterdir())))
            assert "open" in sessions and "closed" not in sessions


class TestWithAKey:
    access = Access(shared=True, key="sesame")

    def test_the_speech_route_needs_it(self, url):
        assert openai(url, "sesame").audio.speech.create(**ASKED | {"voice": "Owner"}).content
        with pytest.raises(AuthenticationError) as caught:
            openai(url, "sesam").audio.speech.create(**ASKED)
        assert caught.value.code == "invalid_api_key"
        assert {httpx.get(f"{url}/v1/{path}").status_code for path in ("models", "audio/voices")} == {401}

    def test_the_page_and_gradios_api_need_it(self, url, connect):
        assert '"auth_required":true' in httpx.get(url).text.replace(" ", "")
        refused = [httpx.get(f"{url}/config"), upload(url, b"sound"), httpx.get(f"{url}/gradio_api/file={CLIP}")]
        refused.append(httpx.post(f"{url}/gradio_api/call/voices", json={"data": []}))
        assert {answer.status_code for answer in refused} == {401}
        with pytest.raises(ValueError, match="Could not login"):
            connect(auth=("me", "sesam"))
        assert connect(auth=("me", "sesame")).predict("Seven.", clip=handle_file(CLIP), api_name="/speak")
