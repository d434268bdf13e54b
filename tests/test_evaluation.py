"""The evaluation, and what it says of the bundled model."""

import json

import numpy as np
import pytest

from dllm_tts.cli import main
from dllm_tts.errors import FormatError
from dllm_tts.evaluation.pairs import Pair, read_pairs
from dllm_tts.evaluation.scores import Row, count_errors, score, summarise
from dllm_tts.voices import examples

SENTENCES = [
    "The children walked home along the river after school, talking about the summer holidays.",
    "Please leave the key under the mat when you go, and remember to close the kitchen window.",
    "Her grandmother had lived in the same small house for more than fifty years.",
    "We waited at the station for an hour, but the morning train never came.",
    "Would you like to come with us to the market on Saturday afternoon?",
    "The doctor told him to drink plenty of water and stay in bed until the fever had passed.",
]


def test_the_bundled_model_is_understood_by_whisper_and_sounds_like_each_voice(tmp_path):
    voices = examples().items()
    rows = [f"{name}|{v.transcript}|{v.path}|{text}" for (name, v), text in zip(voices, SENTENCES, strict=True)]
    (tmp_path / "meta.lst").write_text("\n".join(rows))
    with pytest.raises(SystemExit) as stop:
        main(["evaluate", str(tmp_path / "meta.lst"), "--json", str(tmp_path / "scores.json")])
    assert not stop.value.code
    scores = json.loads((tmp_path / "scores.json").read_text())["scores"]
    assert scores["wer"]["value"] <= 0.08
    assert scores["similarity"]["value"] >= 0.76
    assert scores["top1"]["value"] >= 0.85
    assert scores["dnsmos"]["value"] >= 3.2


def test_a_model_that_says_nothing_gets_every_word_wrong():
    pair = Pair("mute", "", examples()["alder"].path, "Three short words.", None)
    (row,) = score([pair], lambda _: (np.zeros(0, np.float32), 24_000), "openai/whisper-tiny")
    assert (row.heard, row.words, row.word_errors, row.similarity) == ("", 3, 3, 0)


def test_errors_are_counted_in_words_and_characters():
    assert count_errors("the cat sat", "the bat sat down") == (3, 2, 11, 6)
    assert count_errors("the cat", "") == (2, 2, 7, 7)


def test_error_rates_are_pooled_and_intervals_resample_whole_speakers():
    short, long = (
        Row("a", "1", "", "", 2, 1, 8, 2, 0.7, True, 3.0),
        Row("b", "2", "", "", 18, 0, 92, 0, 0.9, False, 4.0),
    )
    scores = summarise([short] * 50 + [long] * 50)
    assert scores["wer"] == pytest.approx((0.05, 0, 0.5))
    assert scores["cer"].value == pytest.approx(0.02)
    assert scores["similarity"] == pytest.approx((0.8, 0.7, 0.9))


def test_a_list_as_windows_saves_it_is_read(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/61-70-0001.flac").touch()
    (tmp_path / "meta.lst").write_bytes("\ufeffone|Hello.|clips\\61-70-0001.flac|Goodbye.\r\n\r\n".encode())
    (pair,) = read_pairs(tmp_path / "meta.lst")
    assert (pair.name, pair.text, pair.speaker, pair.recording) == ("one", "Goodbye.", "61", None)


@pytest.mark.parametrize(("content", "cause"), [("", "no pairs"), ("\na|b", "Line 2"), ("a|b|gone.wav|c", "gone.wav")])
def test_a_bad_list_is_refused_by_cause(tmp_path, content, cause):
    (tmp_path / "meta.lst").write_text(content)
    with pytest.raises(FormatError, match=cause):
        read_pairs(tmp_path / "meta.lst")
