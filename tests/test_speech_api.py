"""`/v1`, through OpenAI's own client."""

import base64
import io
import json
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import av
import httpx
import numpy as np
import pytest
import soundfile
import soxr
from openai import APIConnectionError, BadRequestError, NotFoundError, RateLimitError

import dllm_tts
from dllm_tts import Audio, Library
from dllm_tts.audio.encoding import MEDIA_TYPES, encoder
from dllm_tts.audio.reading import read_audio, read_comments
from dllm_tts.audio.writing import SYNTHETIC_TAG, to_pcm16
from dllm_tts.errors import TextError
from dllm_tts.studio import speech_response
from dllm_tts.studio.access import Access
from dllm_tts.studio.admission import ADMISSION
from dllm_tts.studio.speaker import Speaker
from dllm_tts.studio.speech_api import OPENAI_VOICES
from dllm_tts.voices import example_voice, examples
from tests.serving import LONG_TEXT, openai, serving, wait_until

TEXT = "Good morning, and welcome aboard."
ASKED = {"model": "tts-1", "input": TEXT, "voice": "alder"}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(Access(), tmp_path_factory.mktemp("served")) as url:
        Library.default().add("Zoë", example_voice("hazel"))
        yield url


@pytest.fixture(scope="module")
def speech(url):
    return openai(url).audio.speech


@pytest.fixture(scope="module")
def expected(tts):
    return tts.speak(TEXT, "alder", seed=7)


@pytest.fixture
def intercept(monkeypatch):
    """Passes each request's events through a generator function."""

    def intercept(through):
        start = Speaker.start
        monkeypatch.setattr(Speaker, "start", lambda *arguments: ("", through(start(*arguments)[1])))

    return intercept


def samples(speech, seed=7, **fields):
    content = speech.create(**ASKED | fields, response_format="wav", extra_body={"seed": seed}).content
    return soundfile.read(io.BytesIO(content), dtype="int16")[0]


def assert_sounds_like(content, kind, expected, path):
    path.write_bytes(content)
    heard, rate = (np.frombuffer(content, "<i2") / 32768, 24_000) if kind == "pcm" else read_audio(path)
    heard, said = soxr.resample(heard, rate, expected.sample_rate), expected.audio
    assert 0 <= len(heard) - len(said) + 1 < 0.15 * expected.sample_rate
    assert np.correlate(np.pad(heard, (0, 1)), said).max() > 0.9 * np.linalg.norm(heard) * np.linalg.norm(said)
    assert kind == "pcm" or f"{SYNTHETIC_TAG}, seed 7" in read_comments(path)


@pytest.mark.parametrize("kind", MEDIA_TYPES)
def test_each_format_holds_the_speech(speech, expected, tmp_path, kind):
    answer = speech.create(**ASKED, response_format=kind, extra_body={"seed": 7})
    assert (answer.response.headers["content-type"], answer.response.headers["x-seed"]) == (MEDIA_TYPES[kind], "7")
    assert_sounds_like(answer.content, kind, expected, tmp_path / "speech")


@pytest.mark.parametrize("kind", MEDIA_TYPES)
def test_each_format_arrives_before_the_speech_is_finished(speech, expected, intercept, tmp_path, kind):
    pieces = []

    def hold_the_end(events):
        yield from events
        wait_until(lambda: sum(map(len, pieces)) > 2000)

    intercept(hold_the_end)
    with speech.with_streaming_response.create(**ASKED, response_format=kind, extra_body={"seed": 7}) as answer:
        for piece in answer.iter_bytes():
            pieces.append(piece)
    assert_sounds_like(b"".join(pieces), kind, expected, tmp_path / "speech")


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_a_kept_file_is_exact_and_states_its_length(url, speech, expected, kind):
    kept = speech.create(**ASKED, response_format=kind, extra_body={"seed": 7}).content
    fields = ASKED | {"response_format": kind, "seed": 7}
    assert httpx.post(f"{url}/v1/audio/speech", json=fields | {"stream": False}).content == kept
    for content in (kept, httpx.post(f"{url}/v1/audio/speech", json=fields).content):
        np.testing.assert_array_equal(soundfile.read(io.BytesIO(content), dtype="int16")[0], to_pcm16(expected.audio))
    assert av.open(io.BytesIO(kept)).duration / av.time_base == pytest.approx(expected.duration_s)
    assert kind != "wav" or wave.open(io.BytesIO(kept)).getnframes() == len(expected.audio)


@pytest.mark.parametrize("rate", [16_000, 24_000, 44_100])
def test_pcm_is_at_24_khz_whatever_the_models_rate(rate):
    pcm, second = encoder("pcm", rate, ""), np.zeros(rate, np.float32)
    assert len(pcm.push(second[:999]) + pcm.push(second[999:]) + pcm.finish()) == 2 * 24_000


def sse(speech, **fields):
    with speech.with_streaming_response.create(**ASKED | fields, stream_format="sse", extra_body={"seed": 7}) as answer:
        assert answer.headers["content-type"] == "text/event-stream"
        return [json.loads(line.removeprefix("data: ")) for line in answer.iter_lines() if line]


def test_server_sent_events(speech, expected, tmp_path):
    *deltas, done = sse(speech)
    assert len(deltas) > 1 and {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert_sounds_like(b"".join(base64.b64decode(x["audio"]) for x in deltas), "mp3", expected, tmp_path / "speech")
    usage = done["usage"]
    assert done["type"] == "speech.audio.done"
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"] > usage["input_tokens"] > 0


def test_speed_seed_and_what_was_dropped(speech, tts):
    answer = speech.create(**ASKED | {"input": "Hello 🙂"}, speed=2, response_format="wav", instructions="Sing. " * 999)
    same = tts.speak("Hello 🙂", "alder", seed=int(answer.response.headers["x-seed"]), speed=2)
    np.testing.assert_array_equal(soundfile.read(io.BytesIO(answer.content), dtype="int16")[0], to_pcm16(same.audio))
    assert unquote(answer.response.headers["x-warnings"]) == "Not spoken: 🙂"


def test_names_of_voices_and_models(url, speech):
    assert set(OPENAI_VOICES.values()) == set(examples())
    hazel = samples(speech, voice="hazel", model="mini")
    for fields in ({"voice": "nova"}, {"voice": {"id": "ZOË"}, "model": "gpt-4o-mini-tts-2025-12-15"}):
        np.testing.assert_array_equal(samples(speech, **fields), hazel)
    assert "mini" in [model.id for model in openai(url).models.list()]
    assert [voice["id"] for voice in httpx.get(f"{url}/v1/audio/voices").json()["data"]] == [*examples(), "Zoë"]


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("input", "x" * 4097, "4,096"),
        ("input", "?!…", "nothing to say"),
        ("input", "明天会下雨。", "明天会下雨"),
        ("input", None, "required"),
        ("model", 3, "string"),
        ("voice", str(examples()["alder"].path), "no voice called"),
        ("voice", {"id": ["alder"]}, "string"),
        ("speed", 4.5, "0.25 to 4"),
        ("speed", True, "0.25 to 4"),
        ("seed", -1, "whole number"),
        ("response_format", ["ogg"], "mp3, opus"),
        ("stream_format", "json", "audio, sse"),
        ("stream", "yes", "true or false"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_mistake_is_named_before_anything_is_sent(speech, name, value, cause):
    with pytest.raises(BadRequestError, match=cause) as caught:
        speech.create(**ASKED, extra_body={name: value})
    assert (caught.value.param, caught.value.type) == (name, "invalid_request_error")


def test_a_model_is_a_name_on_the_shelf(speech):
    with pytest.raises(NotFoundError) as caught:
        speech.create(**ASKED | {"model": str(Path(dllm_tts.__file__).parent / "weights" / "mini")})
    assert caught.value.code == "model_not_found"


def test_every_other_failure_has_the_same_shape(url):
    def post(content, kind="application/json", path="audio/speech"):
        return httpx.post(f"{url}/v1/{path}", content=content, headers={"Content-Type": kind})

    halves = json.dumps(ASKED | {"voice": "\ud800"})
    answers = [
        *((400, post(content)) for content in (b"{", b"[]", b"\xff", b"[" * 10**5, halves)),
        (400, post(json.dumps(ASKED), "text/plain")),
        (404, post(b"{}", path="chat/completions")),
        (404, httpx.get(f"{url}/v1/audio/speech")),
        (413, post(bytes(2**20 + 1))),
        (413, post(iter([bytes(2**20), b" "]))),
    ]
    for status, answer in answers:
        assert (answer.status_code, list(answer.json()["error"])) == (status, ["message", "type", "param", "code"])


def test_a_failure_midway_is_not_taken_for_the_end(speech, intercept):
    def fail(events):
        yield next(event for event in events if isinstance(event, Audio))
        raise TextError("It broke.")

    intercept(fail)
    assert sse(speech)[-1]["error"]["message"] == "It broke."
    with pytest.raises(APIConnectionError):
        speech.create(**ASKED)
    wait_until(lambda: not ADMISSION.callers)


def test_callers_together_get_what_they_would_alone(speech, tts):
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda name: samples(speech, voice=name), examples()))
    for name, heard in zip(examples(), together, strict=True):
        np.testing.assert_array_equal(heard, to_pcm16(tts.speak(TEXT, name, seed=7).audio))


def test_one_caller_too_many_is_refused_and_leaving_frees_the_slot(speech, intercept, monkeypatch):
    monkeypatch.setattr(ADMISSION, "most", 1)
    responses, after_leaving = [], []
    notice = speech_response.SpeechResponse._notice_leaving
    monkeypatch.setattr(
        speech_response.SpeechResponse, "_notice_leaving", lambda *given: responses.append(given[0]) or notice(*given)
    )

    def hold_after_a_block(events):
        yield next(event for event in events if isinstance(event, Audio))
        wait_until(responses[0].gone.is_set)
        for event in events:
            after_leaving.append(event)
            yield event

    intercept(hold_after_a_block)
    with speech.with_streaming_response.create(**ASKED | {"input": LONG_TEXT}):
        with pytest.raises(RateLimitError) as caught:
            speech.create(**ASKED)
        assert caught.value.response.headers["retry-after"] == "1"
    wait_until(lambda: not ADMISSION.callers)
    assert len(after_leaving) == 1


def test_a_caller_who_stops_reading_loses_the_slot(speech, intercept, monkeypatch):
    def endless(events):
        while True:
            yield Audio(0, 0, np.zeros(10**6, np.float32), 16_000)

    monkeypatch.setattr(speech_response, "STALLED_S", 0.2)
    intercept(endless)
    with speech.with_streaming_response.create(**ASKED, response_format="pcm"):
        wait_until(lambda: not ADMISSION.callers)
