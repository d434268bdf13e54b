"""All of OmniVoice but its transformer and sampler, against the makers' package."""

import random
import shutil
import sys

import numpy as np
import pytest
import soundfile
import soxr
import torch

import dllm_tts.compute.torchaudio  # noqa: F401

# isort: split
from omnivoice.models import omnivoice as makers
from omnivoice.utils import audio, lang_map, voice_design
from omnivoice.utils.duration import RuleDurationEstimator
from omnivoice.utils.text import ABBREVIATIONS, END_PUNCTUATION, add_punctuation, chunk_text_punctuation
from transformers import HiggsAudioV2TokenizerModel

from dllm_tts.audio.silence import trim_silence
from dllm_tts.codecs.higgs import HiggsCodec
from dllm_tts.compute.weights import Weights
from dllm_tts.errors import SettingError
from dllm_tts.models.omnivoice import design, duration, languages
from dllm_tts.models.omnivoice.chunks import chunks
from dllm_tts.models.omnivoice.prompt import TAGS, Prompter, clean, punctuated
from dllm_tts.voices import examples
from tests.tiny_omnivoice import VOCABULARY, write_front

TEXTS = [
    "Hi",
    "  She said,\t“It's 3.14 or  so” (twice) – didn't she? ",
    "[sigh] Well [laughter]. I [R EH1 D] it [laughter][sigh], [unknown] and [Sigh].",
    "你好 world，这是 （一个） 测试 [laughter] 银 HANG2 。",
    "こんにちは みなさん、元気ですか。",
    "안녕하세요 여러분",
    "नमस्ते दुनिया। यह एक परीक्षण है।",
    "مَرْحَبًا بِالْعَالَم، می‌خواهم",
    "Chào thế giới, привет 🌍",
    " and ".join(TAGS),
]
ENGLISH = [voice.transcript for voice in examples().values()] + [
    'He asked, "Is it far?"',
    "Wait... what?!",
    "No; not yet: later.",
    "“Go home,” she said (and meant it).",
    "I,",
    *(f"Ask {form} Smith." for form in sorted(ABBREVIATIONS - {"i.e.", "e.g."})[::6]),
]
CHINESE = [
    "今天天气很好，我们去公园散步吧。",
    "他说：“你来吗？”",
    "好！",
    "苹果、香蕉和梨；都很甜。",
    "《书》（上册）。",
]
SETTINGS = makers.OmniVoiceGenerationConfig()
STEP = 1 / 32768


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("omnivoice")
    write_front(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1, "num_key_value_heads": 1}
    llm = {"model_type": "qwen3", "vocab_size": VOCABULARY, "num_hidden_layers": 1, **sizes}
    makers.OmniVoice(makers.OmniVoiceConfig(llm_config=llm)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def theirs(folder):
    return makers.OmniVoice.from_pretrained(str(folder)).requires_grad_(False)


@pytest.fixture(scope="module")
def codec(folder):
    return HiggsCodec(folder / "audio_tokenizer", "cpu")


def speech(name, rate=16_000):
    samples, own_rate = soundfile.read(examples()[name].path, dtype="float32")
    return soxr.resample(samples, own_rate, rate)


def random_codes(frames):
    return np.random.default_rng(frames).integers(1024, size=(frames, 8))


@pytest.mark.parametrize("text", TEXTS)
def test_prompt(folder, theirs, text):
    prompter = Prompter(folder / "tokenizer.json")
    for transcript, language, style in [
        (None, None, None),
        (None, "zh", "男，河南话"),
        ("A coal fire [sigh].", "en", "female, low pitch"),
        ("你好。", None, None),
    ]:
        reference = torch.zeros(8, 3, dtype=torch.long) if transcript else None
        inputs = theirs._prepare_inference_inputs(text, 2, transcript, reference, language, style)
        expected = inputs["input_ids"][0, 0][~inputs["audio_mask"][0]].tolist()
        assert prompter.ids(clean(text), transcript, language, style, bool(transcript)) == expected


def test_tags_and_closing_marks():
    assert "|".join(tag[1:-1] for tag in TAGS) == makers._NONVERBAL_PATTERN.pattern[3:-3]
    endings = [*END_PUNCTUATION, *map(chr, range(0x3100))]
    for transcript in ["", " ", *TEXTS, *(f"word{ending}" for ending in endings)]:
        assert punctuated(transcript) == add_punctuation(transcript)


def test_the_weight_of_every_character():
    estimator = RuleDurationEstimator()
    characters = map(chr, range(sys.maxunicode + 1))
    assert not [x for x in characters if duration.weight(x) != estimator.calculate_total_weight(x)]


def test_frames(theirs):
    for text in [*TEXTS, *(text * 40 for text in TEXTS)]:
        for reference in [(None, None), ("", 80), *((other, 17 * n + 30) for n, other in enumerate(TEXTS))]:
            for speed in (0.5, 1.0, 1.3):
                expected = theirs._estimate_target_tokens(text, *reference, speed)
                assert duration.frames(text, *reference, speed) == expected


@pytest.mark.parametrize(("sentences", "space"), [(ENGLISH, " "), (CHINESE, "")])
def test_chunks_of_prose(sentences, space):
    rng = random.Random(0)
    for _ in range(150):
        text = space.join(rng.choices(sentences, k=rng.randint(60, 120)))
        frames = duration.frames(text, None, None, rng.uniform(0.5, 1.1))
        assert frames > 750
        assert chunks(text, frames) == chunk_text_punctuation(text, int(375 / (frames / len(text))), 3)


def test_every_short_form_holds_a_clause_together():
    text = " ".join(f"Please go and ask {form} Smith." for form in sorted(ABBREVIATIONS - {"i.e.", "e.g."}))
    assert chunks(text, 15 * len(text)) == chunk_text_punctuation(text, 25, 3)


def test_design():
    rng, valid = random.Random(0), sorted(voice_design._INSTRUCT_ALL_VALID)
    designs = [*valid, *(rng.choice([",", " ，"]).join(rng.sample(valid, rng.randint(2, 4))) for _ in range(1500))]
    for attributes in [*designs, "", " Male , LOW PITCH,", "robot"]:
        for text in ("Hello.", "Hello 你好"):
            try:
                expected = makers._resolve_instruct(attributes, use_zh="你" in text)
            except ValueError:
                if not is_repeated(attributes):
                    with pytest.raises(SettingError):
                        design.resolve(attributes, text)
            else:
                assert design.resolve(attributes, text) == expected


def is_repeated(attributes):
    """We let the same attribute be given twice, once in each language."""
    english = [
        voice_design._INSTRUCT_ZH_TO_EN.get(x.strip(), x.strip()) for x in attributes.replace("，", ",").split(",")
    ]
    return len(set(english)) < len(english)


def test_languages():
    assert languages.LANGUAGES.keys() == lang_map.LANG_IDS
    for name, code in lang_map.LANG_NAME_TO_ID.items():
        assert languages.resolve(languages.LANGUAGES[code]) == languages.resolve(name.upper()) == code
    for language in [*lang_map.LANG_IDS, *lang_map.LANG_NAMES, "None"]:
        assert languages.resolve(language) == makers._resolve_language(language)


@pytest.mark.parametrize("lengths_ms", [(200, 100, 200), (500, 100, 100)])
def test_trimming(lengths_ms):
    rng = np.random.default_rng(0)
    levels = [0, 0, 1e-3, 3.1e-3, 3.17e-3, 3.25e-3, 0.01, 0.6]  # the threshold is 3.17e-3
    for _ in range(300):
        sizes = np.exp(rng.uniform(2, 10.8, rng.integers(1, 8))).astype(int)
        samples = np.concatenate([rng.normal(0, rng.choice(levels), size) for size in sizes]).astype(np.float32)
        expected = audio.remove_silence(samples[None], 24_000, *lengths_ms)[0]
        np.testing.assert_array_equal(trim_silence(samples, 24_000, *lengths_ms), expected)


@pytest.mark.parametrize(
    ("name", "rate", "gain", "length_s"),
    [("alder", 16_000, 1, 15), ("hazel", 24_000, 4, 2), ("maple", 44_100, 0.02, 4.3), ("cedar", 48_000, 1, 9)],
)
def test_reference(codec, theirs, name, rate, gain, length_s):
    samples, pause = gain * speech(name, rate), np.zeros(rate, np.float32)
    samples = np.concatenate([pause, samples, pause, samples])[: int(length_s * rate)]
    expected = theirs.create_voice_clone_prompt((samples, rate), "Words")
    encoding = codec.encode(samples, rate)
    assert encoding.rms == expected.ref_rms
    assert len(np.unique(encoding.codes[:, 0])) > 10
    np.testing.assert_array_equal(encoding.codes, expected.ref_audio_tokens.T)


@pytest.mark.parametrize("rms", [None, 0.03, 0.2])
@pytest.mark.parametrize("lengths", [[1], [4], [40], [400], [30, 3, 170]])
def test_speech(codec, theirs, rms, lengths):
    grids, speaking = [random_codes(frames) for frames in lengths], codec.speaking(rms)
    ours = np.concatenate([speaking.chunk(grid, grid is grids[0], grid is grids[-1]) for grid in grids])
    expected = theirs._decode_and_post_process([torch.from_numpy(grid.T) for grid in grids], rms, SETTINGS)
    if rms is None and len(grids) > 1:  # their gain comes from the loudest chunk, ours from the first
        ours *= np.abs(expected).max() / np.abs(ours).max()
    np.testing.assert_allclose(ours, expected, atol=(4 if rms is None else 1.01) * STEP, rtol=0)


@pytest.mark.parametrize("rms", [None, 0.03])
def test_speech_with_pauses(codec, theirs, monkeypatch, rms):
    pause = np.zeros(40_000, np.float32)
    samples = np.concatenate([pause, speech("alder", 24_000), pause, speech("maple", 24_000), pause])
    monkeypatch.setattr(codec, "decode", lambda codes: samples.copy())
    expected = theirs._post_process_audio(samples[None], rms, SETTINGS)[0]
    assert len(expected) < len(samples) - 80_000
    np.testing.assert_allclose(codec.speaking(rms).chunk(None, True, True), expected, atol=1e-6, rtol=0)


def test_the_codec_at_full_size(tmp_path, theirs, monkeypatch):
    write_front(tmp_path, full_size=True)
    network = HiggsAudioV2TokenizerModel.from_pretrained(tmp_path / "audio_tokenizer").requires_grad_(False)
    network.save_pretrained(tmp_path / "saved")
    assert len(Weights(tmp_path / "saved/model.safetensors")) == 527
    assert (tmp_path / "saved/model.safetensors").stat().st_size == 805_665_628  # the released file's
    codec = HiggsCodec(tmp_path / "saved", "cpu")
    monkeypatch.setattr(theirs, "audio_tokenizer", network)
    samples = speech("alder")[:32_000]
    expected = theirs.create_voice_clone_prompt((samples, 16_000), "Words").ref_audio_tokens
    np.testing.assert_array_equal(codec.encode(samples, 16_000).codes, expected.T)
    codes = random_codes(140)
    whole = network.decode(torch.from_numpy(codes.T)[None]).audio_values[0, 0]
    np.testing.assert_allclose(codec.decode(codes), whole, atol=1e-5, rtol=0)
    shutil.rmtree(tmp_path)
