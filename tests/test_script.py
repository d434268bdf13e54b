"""Cutting scripts into lines, and pronunciation lists."""

import textwrap
from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dllm_tts.errors import TextError
from dllm_tts.text import pronunciations, script
from dllm_tts.text.pronunciations import respeller
from dllm_tts.text.script import MOST_SENTENCE_CHARACTERS, ScriptLine, cut, speakers, write

NAMES = ["Anna", "Dr. Lee", "Speaker 2"]
SENTENCES = [
    "Dr. Hart met Mrs. Jones and J. R. Lee in St. Louis.",
    "It costs $3.50, or about 2.9 euros.",
    "“Will you come?” she asked.",
    "The U.S. Navy left at 9 a.m. Monday, e.g. by boat.",
    "See Fig. 3 and No. 5 on example.com today!",
    "She turned round and said: go home, it is a well-known rule.",
    "Well... maybe I [R EH1 D] it [laughter] twice?",
    "He said, “Stop.”",
    "We live on Baker St.",
    "They sell figs, pears, etc.",
]
sentences = st.lists(st.sampled_from(SENTENCES[:-2]), min_size=1, max_size=4)
turns = st.lists(st.tuples(st.sampled_from(NAMES), sentences, st.sampled_from([None, 0.5, 2])), min_size=2, max_size=6)
pieces = [*SENTENCES, *"[pause] [narrator] Note: 1. - 😀 … to and hello ANNA: 明天。".split(), "[pause 200s]"]
pieces += ["\n", "\n\n", "\nAnna:", "\n**dr lee:**", "\n* * *\n", "and on " * 100]
muddles = st.lists(st.sampled_from(pieces), max_size=14).map(" ".join)


def texts(text, names=None, most_characters=0):
    return [line.text for line in cut(text, names, most_characters)]


def typed(turns):
    return [f"{name}: {f'[pause {pause}s] ' if pause else ''}{' '.join(said)}" for name, said, pause in turns]


@pytest.mark.parametrize(
    ("gap", "parts"),
    [
        (" ", SENTENCES),
        (" ", ["hello there.", "how are you?", "fine"]),
        (" ", ["So did I.", "Anna left.", "1. Wash the figs. 😀", "Oui ! »"]),
        ("", ["明天会下雨。", "“真的吗？”", "好！"]),
        (" ", ["यह घर है।", "هل أنت هنا؟", "Да."]),
    ],
)
def test_each_sentence_is_a_line(gap, parts):
    assert texts(gap.join(parts)) == parts


def test_markup_gives_speakers_pauses_and_paragraphs():
    text = """# The Storm
Rain fell.
**Anna:** Hello. [pause 1.5s] Is it you?
ben (softly): Yes [Pause 500 ms] [pause] it is.

Still me.
* * *
[pause 1,5 seconds] ANNA :
Good. [narrator] She left.
---
"""
    assert list(map(astuple, cut(text))) == [
        ("", "# The Storm", None, True),
        ("", "Rain fell.", None, True),
        ("Anna", "Hello.", None, False),
        ("Anna", "Is it you?", 1.5, False),
        ("ben", "Yes", None, False),
        ("ben", "it is.", 1.5, False),
        ("ben", "Still me.", None, True),
        ("Anna", "Good.", 3.0, True),
        ("", "She left.", None, False),
        ("", "", 1.5, True),
    ]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Anna: Hello.", ["Anna"]),
        ("anna: hi\nben: hello", ["anna", "ben"]),
        ("ANNA:Hi.\nDr. Lee: Hello.\nAnna: Bye.", ["ANNA", "Dr. Lee"]),
        ("Anna: hi\nBen: 42", ["Anna", "Ben"]),
        ("Anna: I tried.\nOne snag: it was shut.\nBen: Oh.", ["Anna", "Ben"]),
        ("Q: Why?\nA: Because.", ["Q", "A"]),
        ("SPEAKER_01: Hello.\nSPEAKER_02: Hi.", ["SPEAKER_01", "SPEAKER_02"]),
        ("Anna: Hi.\nOld man: Go away.\nAnna: No.", ["Anna", "Old man"]),
        ("Moonlight: A Play\n\nAnna: Hi.\nNote: she waves.\nBen: Hello.", ["Anna", "Ben"]),
        ("Anna: The sign over the door just\nsaid: closed.\nBen: Oh.", ["Anna", "Ben"]),
        ("李明：你好。\n王芳：你好。", ["李明", "王芳"]),
    ],
)
def test_speakers_are_detected(text, found):
    assert speakers(text) == found


@pytest.mark.parametrize("names", [None, ["Anna"]])
@pytest.mark.parametrize(
    "text",
    [
        "Note: bring a coat.",
        "Chapter 1: Dawn\n\nIt was cold.\n\nChapter 2: Noon\n\nIt was not.",
        "Warning: Hot.\nWarning: Sharp.",
        "She turned to him and\nsaid: Go home.",
        "He waited.\nShe said: Go home.",
        "That summer they flew on\nParis: It was lovely.",
        "In the end he gave the letter to\nAnna: she would know.",
        "Bring these.\nApples: 3\nPears: 4",
        "10:30 is late.\nhttps://example.com is down.",
        "Dear Ben:\nThanks for the figs.",
        "One snag: the door was shut.",
    ],
)
def test_prose_with_colons_loses_no_word(text, names):
    lines = list(cut(text, names))
    assert {line.speaker for line in lines} == {""}
    assert " ".join(line.text for line in lines).split() == text.split()


def test_given_names_are_the_speakers():
    text = "Narrator: Dusk.\nanna: Hi.\nNOTE: Yes?"
    assert [line.speaker for line in cut(text, ["Anna", "Note"])] == ["", "Anna", "Note"]
    assert texts(text, []) == text.splitlines()


@pytest.mark.parametrize(
    ("text", "names", "cause"),
    [
        ("Anna: Hi.\nBen: Hello.", ["Anna"], "“Ben” has no voice"),
        ("Anna: hi\nAna: bye", ["Anna"], "“Ana” has no voice"),
        ("Hi.", ["Anna", "ANNA"], "same speaker"),
        ("Hi.", ["a: b"], "cannot be a speaker's name"),
        ("Hi. [pause 301s]", None, "most for one pause is 300 s"),
        ("Hi. [pause 5 min]" * 13, None, "most for one text is 3,600 s"),
        ("a" * 200_001, None, "200,000"),
    ],
    ids=range(7),
)
def test_a_mistake_is_raised_by_the_call(text, names, cause):
    with pytest.raises(TextError, match=cause):
        cut(text, names)


@pytest.mark.parametrize(
    "tag",
    ["[pause 2]", "[pause -1s]", "[pause two seconds]", "[pause 1s", "pause 1s]", "[puase 1s]", "[long pause]"]
    + ["(pause 2s)", "[wait 2s]", '<break time="1s"/>', "[pause 1e9s]", "[pause1.5]"],
)
def test_a_mistyped_pause_is_never_spoken(tag):
    with pytest.raises(TextError, match="not a pause that can be read"):
        cut(f"Go on. {tag} And on.")


def test_cutting_is_lazy(monkeypatch):
    looked = []
    monkeypatch.setattr(script, "ends_sentence", lambda *words: looked.append(words))
    assert len(next(cut("word " * 30_000)).text) <= MOST_SENTENCE_CHARACTERS
    assert 0 < len(looked) < 300


@given(turns, st.integers(30, 90), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from([None, NAMES]))
def test_a_script_as_people_save_it_gives_the_same_lines(turns, width, newline, names):
    clean = list(cut("\n".join(typed(turns)), names))
    assert [(line.speaker, line.text) for line in clean] == [(name, s) for name, said, _ in turns for s in said]
    rows = [row + " " for turn in typed(turns) for row in textwrap.wrap(turn, width)]
    assert list(cut("\ufeff" + newline.join(rows).replace("s ", "s\xa0"), names)) == clean


@given(muddles)
def test_writing_is_the_inverse_of_cutting(text):
    lines = list(cut(text, NAMES))
    assert list(cut(write(lines), NAMES)) == lines


@given(turns)
def test_a_written_script_needs_no_list_of_names(turns):
    lines = list(cut("\n".join(typed(turns))))
    assert list(cut(write(lines))) == lines


@given(muddles, st.sampled_from([0, 300, 2000]))
def test_every_word_is_kept_once_and_in_order_within_the_size(text, size):
    text = text.replace("[", "").replace("]", "").replace("* * *", "")
    lines = texts(text, [], size)
    assert "".join("".join(lines).split()) == "".join(text.split())
    assert all(len(line) <= (size or MOST_SENTENCE_CHARACTERS) for line in lines)


@given(st.text() | st.text("[]pause 1s.:*-\nAb。"))
def test_any_text_is_cut_or_refused(text):
    try:
        lines = list(cut(text))
    except TextError:
        return
    assert all(line.text for line in lines[:-1])


def test_packing_stops_at_speakers_and_pauses_and_keeps_paragraphs():
    assert list(cut("Anna: One.\nTwo.\n\nThree. [pause] Four.\nBen: Five.", None, 2000)) == [
        ScriptLine("Anna", "One. Two.\n\nThree.", None, True),
        ScriptLine("Anna", "Four.", 1.0, False),
        ScriptLine("Ben", "Five.", None, False),
    ]


def test_a_pronunciation_list_is_read_as_people_save_it():
    entries = pronunciations.parse("\ufeff# Names\r\nNguyen=win\r\n\r\n New  York =\xa0noo york \r\n= = is\r\n# = hash")
    assert entries == {"Nguyen": "win", "New York": "noo york", "=": "is", "#": "hash"}
    assert pronunciations.parse(pronunciations.write(entries)) == entries


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = b\nNguyen win", "Line 2"),
        ("a =", "Line 1"),
        ("a = b\n\nA = c", "Line 3.*line 1"),
        ("a=" + "b" * 201, "200"),
    ],
)
def test_a_bad_pronunciation_is_refused_by_line(text, cause):
    with pytest.raises(TextError, match=cause):
        pronunciations.parse(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("NGUYEN, nguyen’s, Nguyens", "win, win’s, Nguyens"),
        ("New York City, new\nyork, York", "the city, noo york, yawk"),
        ("win", "lose"),
        ("C++ and C, R&D", "see plus plus and C, R n D"),
        ("5, 5.25, 15 and 1,005", "fife, 5.25, 15 and 1,005"),
        ("Don, don't", "Dawn, don't"),
        ("a sigh [sigh]", "a sy [sigh]"),
        ("去银行吧", "去银HANG2吧"),
    ],
)
def test_whole_words_and_phrases_are_respelled_once(text, said):
    entries = {"Nguyen": "win", "win": "lose", "York": "yawk", "New York": "noo york", "new york city": "the city"}
    entries |= {"C++": "see plus plus", "&": "n", "5": "fife", "don": "Dawn", "sigh": "sy", "银行": "银HANG2"}
    assert respeller(entries)(text) == said


@pytest.mark.parametrize("text", ["Anna: Hi.\nBen: yes, ok\nANNA: Good.", "Anna: I am well.\nBen: …and your mother?"])
def test_a_turn_may_begin_in_lower_case(text):
    assert speakers(text) == ["Anna", "Ben"]
