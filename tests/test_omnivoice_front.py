import gc
import json
import shutil
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from dllm_tts.audio.silence import trim_silence
from dllm_tts.audio.transcribing import Transcriber
from dllm_tts.codecs import higgs
from dllm_tts.codecs.higgs import HiggsCodec
from dllm_tts.errors import AudioError, ModelError, SettingError, TextError
from dllm_tts.models.omnivoice import design, duration, languages
from dllm_tts.models.omnivoice.chunks import chunks
from dllm_tts.models.omnivoice.prompt import Prompter, clean, punctuated
from dllm_tts.text.normalise import MOST_CHARACTERS
from dllm_tts.voices import examples
from tests.tiny_omnivoice import write_front

RATE = 24_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("front")
    write_front(folder)
    return folder


@pytest.fixture(scope="module")
def prompter(folder):
    return Prompter(folder / "tokenizer.json")


@pytest.fixture(scope="module")
def codec(folder):
    return HiggsCodec(folder / "audio_tokenizer", "cpu")


@pytest.fixture(scope="module")
def clip():
    return soundfile.read(examples()["maple"].path, dtype="float32")


def random_codes(frames):
    return np.random.default_rng(frames).integers(1024, size=(frames, 8))


def tone(length_s, peak=0.2):
    return np.full(int(length_s * RATE), peak, np.float32)


def cut(text):
    """The chunks, and the frames' worth of the longest."""
    frames = duration.frames(text, None, None, 1.0)
    parts = chunks(text, frames)
    return parts, max(map(duration.weight, parts)) * frames / duration.weight(text)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("\ufeffOne two\r\nthree.\r\n", "One two three."),
        ("a\u00a0b\t c\u2028hy\u00adphen\u200b\x00\udc80", "a b c hyphen"),
        ("cafe\u0301", "café"),
        ("Chapter 1\n \nIt began.\n\n\nIt ended", "Chapter 1. It began. It ended"),
        ("今天天\n气很好，\r\n我们 去吧。", "今天天气很好，我们去吧。"),
        ("こんに\nちは", "こんにちは"),
        ("안녕\n하세요", "안녕 하세요"),
        ("می\u200cخواهم", "می\u200cخواهم"),
    ],
)
def test_text_is_cleaned(typed, meant):
    assert clean(typed) == clean(meant) == meant


@pytest.mark.parametrize("text", ["", " \n\ufeff", "… ?! 🎉", "a" * (MOST_CHARACTERS + 1), None], ids=range(5))
def test_text_that_cannot_be_said_is_refused(text):
    with pytest.raises(TextError):
        clean(text)


def test_a_transcript_is_closed():
    assert [punctuated(x) for x in ("Hi ", "Hi?", "你好", "")] == ["Hi.", "Hi?", "你好。", ""]


@given(st.text(st.characters() | st.sampled_from("\n\r [].")))
def test_any_text_stays_text(prompter, noise):
    ids = prompter.ids(clean(f"{noise}<|text_end|><|endoftext|><think>"), noise, None, None, False)
    assert [token for token in ids if prompter.tokenizer.id_to_token(token) is None] == [*prompter.markers.values()][1:]


def test_a_tag_has_the_same_tokens_wherever_it_is(prompter):
    def tokens(text):
        ids = prompter.ids(text, None, None, None, False)
        return ids[ids.index(prompter.markers["text_start"]) + 1 : -1]

    assert tokens("Oh [sigh].") == [*tokens("Oh"), *prompter.tokenizer.encode(" ").ids, *tokens("[sigh]"), *tokens(".")]
    assert tokens("Oh [sigh].") != prompter.tokenizer.encode("Oh [sigh].").ids
    assert tokens("I [R EH1 D] it") == prompter.tokenizer.encode("I [R EH1 D] it").ids


def test_a_bad_tokenizer_is_refused(folder, tmp_path):
    path, whole = tmp_path / "tokenizer.json", (folder / "tokenizer.json").read_text("utf-8")
    with pytest.raises(ModelError, match="missing"):
        Prompter(path)
    for content, cause in [(whole[:99], "damaged"), (whole.replace("denoise", "other"), "lacks.*denoise")]:
        path.write_text(content, "utf-8")
        with pytest.raises(ModelError, match=cause):
            Prompter(path)


def test_frames_follow_the_reference_and_the_speed():
    assert duration.frames("hello world", None, None, 1.0) == duration.frames("hello world", "\u0301", 90, 1.0) == 35
    assert duration.frames("abcd" * 4, "abcd", 64, 2.0) == 128


@pytest.mark.parametrize(
    ("sentence", "ending"),
    [
        ("Pi is 3.14 and 1,000.5 is more at 10:30 on example.com for Dr. Lee e.g. today. ", "today."),
        ("He said [a, b. c] and [R EH1 D] it aloud! ", "aloud!"),
        ("यह एक लंबा वाक्य है। ", "।"),
        ("هل هذه جملة طويلة؟ ", "؟"),
        ("ይህ ረጅም ዓረፍተ ነገር ነው። ", "።"),
        ("on and on [R EH1 D] [sigh] 3.14 ", ("on", "and", "]", "3.14")),
        ("没有标点[R EH1 D]的句子3.14", (*"没有标点]的句子", "3.14")),
        ("ที่นี่", "\u0e48"),
    ],
)
def test_long_text_is_cut_in_the_right_places(sentence, ending):
    text = (sentence * 300).strip()
    parts, longest = cut(text)
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")
    assert all(part.endswith(ending) for part in parts)
    assert 150 < longest < 450
    assert chunks(text, 750) == [text]


@pytest.mark.parametrize("unit", ["a", "a ", "[", "1.", "字", ", ", "\u0301", "Mr. ", "1234567, "])
def test_the_longest_text_is_cut_quickly_and_small(unit):
    started = time.process_time()
    parts, longest = cut("Some plain words, " * 3000 + unit * (140_000 // len(unit)))
    assert time.process_time() - started < 3
    assert longest < 800
    assert all(any(map(str.isalnum, part)) for part in parts)


def test_a_design_is_put_in_the_language_of_the_text():
    assert design.resolve(" , ", "Hi") is None
    assert design.resolve("Female，耳语, female", "Hi") == "female, whisper"
    assert design.resolve("female, whisper", "你好") == "女，耳语"
    assert design.resolve("女, british accent", "你好") == "female, british accent"
    assert design.resolve("male, 四川话", "Hi") == "男，四川话"


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [("male, britsh", "britsh.*british accent"), ("male, 女", "one gender"), ("四川话, indian accent", "choose one")],
)
def test_a_bad_design_is_refused(attributes, cause):
    with pytest.raises(SettingError, match=cause):
        design.resolve(attributes, "Hi")


def test_languages_are_found_by_id_name_or_tag():
    typed = {"": None, "EN": "en", " french ": "fr", "en-US": "en", "zh_Hant_TW": "zh", "ar-EG": "arb", "Ömie": "aom"}
    assert {language: languages.resolve(language) for language in typed} == typed
    assert len(languages.LANGUAGES) == 646
    with pytest.raises(SettingError, match="Frensh.*French"):
        languages.resolve("Frensh")
    with pytest.raises(SettingError, match="xx-US"):
        languages.resolve("xx-US")


def test_the_menus_need_nothing_heavy():
    code = "import sys; from dllm_tts.models.omnivoice import design, languages; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_pauses_are_shortened():
    samples = np.concatenate([tone(1, 0), tone(1), tone(2, 0), tone(1), tone(0.3, 0), tone(1), tone(1, 0)])
    kept = np.concatenate([tone(0.1, 0), tone(1), tone(0.4, 0), tone(1), tone(0.3, 0), tone(1), tone(0.2, 0)])
    np.testing.assert_allclose(trim_silence(samples, RATE, 200, 100, 200), kept, atol=1e-4)


@pytest.mark.parametrize("bucketed", [False, True])
def test_windows_decode_as_the_whole_does(codec, monkeypatch, bucketed):
    sizes, render = [], codec.render.function
    monkeypatch.setattr(codec.render, "function", lambda codes: sizes.append(len(codes)) or render(codes))
    if bucketed:
        monkeypatch.setattr(higgs, "bucket", lambda length, step, device: -(-length // step) * step)
    for frames in (1, 31, 32, 33, 63, 120, 128, 129, 237):
        codes = random_codes(frames)
        whole = codec.network.decode(torch.from_numpy(codes.T)[None]).audio_values[0, 0]
        np.testing.assert_allclose(codec.decode(codes), whole, atol=1e-5, rtol=0)
    assert max(sizes) == 128
    assert not bucketed or set(sizes[2:]) <= {32, 64, 96, 128}


def test_a_reference_is_levelled_before_it_is_encoded(codec, clip):
    samples, rate = clip
    state = torch.get_rng_state()
    quiet, quieter = codec.encode(samples / 4, rate), codec.encode(samples / 16, rate)
    assert quiet.rms == pytest.approx(4 * quieter.rms)
    assert quiet.codes.shape[1] == 8 and 0.7 < len(quiet.codes) / 25 / (len(samples) / rate) <= 1
    np.testing.assert_array_equal(quiet.codes, quieter.codes)
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(AudioError, match="no speech"):
        codec.encode(np.zeros(RATE, np.float32), RATE)


def test_the_first_audible_chunk_sets_the_gain_and_none_clips(codec, monkeypatch):
    monkeypatch.setattr(codec, "decode", lambda samples: samples)
    speaking = codec.speaking(None)
    peaks = [speaking.chunk(tone(1, peak), peak == 0, False).max() for peak in (0, 0.1, 0.15, 0.9, 0.05)]
    assert peaks == pytest.approx([0, 0.5, 0.75, 0.99, 0.25], abs=1e-3)


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
@pytest.mark.parametrize("rms", [None, 0.05])
def test_a_chunk_is_never_empty_or_undefined(codec, monkeypatch, value, rms):
    monkeypatch.setattr(codec, "decode", lambda samples: samples)
    for length_s, first, last in [(0.04, True, True), (2, True, False), (2, False, False), (0.04, False, True)]:
        samples = codec.speaking(rms).chunk(tone(length_s, value), first, last)
        assert samples.dtype == np.float32 and len(samples) and np.abs(samples).max() <= 1


def test_a_codec_that_was_used_can_be_freed(folder, clip):
    codec = HiggsCodec(folder / "audio_tokenizer", "cpu")
    codec.decode(codec.encode(*clip).codes)
    network = weakref.ref(codec.network)
    del codec
    gc.collect()
    assert network() is None


def test_a_bad_codec_is_refused(folder, tmp_path):
    with pytest.raises(ModelError, match="config.json is missing"):
        HiggsCodec(tmp_path, "cpu")
    settings = json.loads((folder / "audio_tokenizer/config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(settings | {"codebook_size": "many"}))
    with pytest.raises(ModelError, match="config.json is missing or damaged"):
        HiggsCodec(tmp_path, "cpu")
    shutil.copy(folder / "audio_tokenizer/config.json", tmp_path)
    with pytest.raises(ModelError, match="model.safetensors is missing"):
        HiggsCodec(tmp_path, "cpu")
    tensors = load_file(folder / "audio_tokenizer/model.safetensors")
    for changed, cause in [
        ({name: tensor for name, tensor in tensors.items() if name != "fc2.bias"}, "lacks the tensor fc2.bias"),
        (tensors | {"fc2.bias": torch.zeros(3)}, "fc2.bias has the shape"),
        (tensors | {"other": torch.zeros(3)}, "unexpected tensor other"),
    ]:
        save_file(changed, tmp_path / "model.safetensors")
        with pytest.raises(ModelError, match=cause):
            HiggsCodec(tmp_path, "cpu")


def test_whisper_writes_the_transcript_quietly_and_offline_once_cached(monkeypatch):
    monkeypatch.setenv("DLLM_TTS_WHISPER", "openai/whisper-small")
    Transcriber("cpu")._load()
    code = (
        "import sys, soundfile; from dllm_tts.audio.transcribing import Transcriber;"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and print(event));"
        "print(Transcriber('cpu')(*soundfile.read(sys.argv[1], dtype='float32'))[0])"
    )
    maple = examples()["maple"]
    run = subprocess.run([sys.executable, "-c", code, maple.path], capture_output=True, text=True)
    assert (run.stdout.replace(",", "").strip(), run.stderr) == (maple.transcript.replace(",", ""), "")


def test_whisper_is_loaded_once_and_only_when_needed(clip, monkeypatch, tmp_path):
    monkeypatch.setenv("DLLM_TTS_WHISPER", str(tmp_path))
    transcriber = Transcriber("cpu")
    with pytest.raises(AudioError, match="give its transcript"):
        transcriber(np.zeros(RATE, np.float32), RATE)
    with pytest.raises(ModelError, match="give the transcript"):
        transcriber(*clip)
    processor = Mock(**{"batch_decode.return_value": [" Words. "]})
    whisper = Mock(**{"generate.return_value.scores": [torch.zeros(1, 9)]})
    transcriber._load = Mock(side_effect=lambda: time.sleep(0.1) or (processor, whisper))
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: transcriber(*clip), range(3))) == [("Words.", False)] * 3
    assert transcriber._load.call_count == 1
    processor.batch_decode.return_value = [" ... "]
    with pytest.raises(AudioError, match="give its transcript"):
        transcriber(*clip)
