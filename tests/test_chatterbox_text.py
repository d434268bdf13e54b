import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dllm_tts.errors import ModelError, TextError
from dllm_tts.models.chatterbox_text import MOST_LINE_CHARACTERS, TEXT_IDS, Line, TextReader, lines
from dllm_tts.text.normalise import MOST_CHARACTERS
from tests.tiny_models import write_tokenizer

READINGS = {
    "Mr. and Mrs. Müller’s well-known café": "mister and misess Müller’s well known café",
    "“It costs $4.50 (or 10%),” she said.": "“It costs four dollars, fifty cents (or ten percent),” she said.",
    'Say "21" at 7:05 p.m., or $.50': 'Say "twenty one" at seven oh five PM, or fifty cents',
    "In the 1990’s he was 5’11” tall.": "In the nineteen nineties he was five foot eleven tall.",
    "Jan, my gal, won't mar it.": "Jan, my gal, won't mar it.",
    "Take 1 gal. of water and 6 ft of rope.": "Take one gallon of water and six feet of rope.",
    "# Title\n\nBuy **these**:\n- eggs\n- milk": "Title. Buy these: eggs. milk",
    "Well [clear_throat] my_file says [STOP].": "Well [clear_throat] my file says [stop].",
    "Dvořák in Łódź": "Dvorák in Lódz",
}


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    return TextReader(write_tokenizer(tmp_path_factory.mktemp("text") / "tokenizer.json"))


def texts(text):
    return [line.text for line in lines(text)[0]]


@pytest.mark.parametrize(("typed", "read"), READINGS.items())
def test_text_is_written_as_the_model_knows_it(typed, read):
    assert texts(typed) == [read]


def test_what_is_dropped_is_reported():
    assert lines("Nice work 😀!") == ([Line("Nice work!", 0.25)], "😀")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "nothing to say"),
        ("“?!…” *", "nothing to say"),
        ("明天会下雨。", "明天会下雨"),
        (None, "string"),
        pytest.param("a" * (MOST_CHARACTERS + 1), "200,000", id="long"),
    ],
)
def test_unspeakable_text_is_refused_by_cause(text, cause):
    with pytest.raises(TextError, match=cause):
        lines(text)


def test_a_text_is_cut_only_when_it_does_not_fit():
    text = "Yes. " * 49 + "Fine."
    assert texts(text) == [text]
    assert [len(line) > 100 for line in texts("A" + text)] == [True, True]


@pytest.mark.parametrize(
    "sentence",
    [
        "It was written, so they say, by J. R. Hart of the U.S. Navy, who had sailed for many years on the cold seas "
        "of the north before he ever held a pen.",
        "“Will you really be sailing all the way to the cold seas of the north this year?” she asked him... and then "
        "she said, “I will not wait for you.”",
    ],
)
def test_long_text_is_cut_between_sentences(sentence):
    assert lines(" ".join([sentence] * 3))[0] == [Line(sentence, 0.25)] * 3


def test_a_long_sentence_is_cut_between_clauses():
    spoken, _ = lines("the river ran under the old stone bridge and on to the sea, " * 9 + "and that was all.")
    assert [(line.text[-1], line.pause_s) for line in spoken] == [(",", 0.1), (",", 0.1), (".", 0.25)]


@given(st.lists(st.sampled_from("and river J. end. “Why?” light, stone".split()), min_size=1, max_size=300))
def test_every_word_is_kept_once_and_in_order(words):
    assert " ".join(texts(" ".join(words))).split() == words


@given(st.text() | st.text("0123456789 ,.:/-—$¥%'\"’[]_*apmftIVXs\n"))
def test_any_text_is_refused_or_becomes_lines_in_the_vocabulary(reader, text):
    try:
        spoken = texts(text)
    except TextError:
        return
    assert spoken
    for line in spoken:
        assert len(line) <= MOST_LINE_CHARACTERS
        assert not re.search(r"\d|\s\s|^\s|\s$", line)
        assert not {0, 1, 255} & set(reader.ids(line)[1:-1])


@pytest.mark.parametrize("piece", ["a", "Go. ", "-", "*_", "[a", "a.", " - "])
def test_the_longest_text_is_cut_quickly(piece):
    started_s = time.process_time()
    spoken = texts("So " + piece * ((MOST_CHARACTERS - 3) // len(piece)))
    assert time.process_time() - started_s < 10
    assert max(map(len, spoken)) <= MOST_LINE_CHARACTERS


def test_ids_mark_the_ends_and_the_spaces(reader):
    tokens = map(reader.tokenizer.id_to_token, reader.ids("the king [laughter]"))
    assert list(tokens) == ["[START]", "the", "[SPACE]", "k", "ing", "[SPACE]", "[laughter]", "[STOP]"]


def test_a_missing_damaged_or_foreign_tokenizer_is_refused(tmp_path):
    path = tmp_path / "tokenizer.json"
    with pytest.raises(ModelError, match="missing or damaged"):
        TextReader(path)
    path.write_text(write_tokenizer(path).read_text("utf-8")[:500], "utf-8")
    with pytest.raises(ModelError, match="missing or damaged"):
        TextReader(path)
    with pytest.raises(ModelError, match="not the English tokenizer"):
        TextReader(write_tokenizer(path, TEXT_IDS + 1))
