"""Our text ids against the makers', and the readings that differ on purpose."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import dllm_tts.compute.torchaudio
from dllm_tts.models.chatterbox_text import TextReader, lines
from tests.tiny_models import write_tokenizer

# isort: split
from chatterbox.models.t3.modules.t3_config import T3Config
from chatterbox.models.tokenizers import EnTokenizer
from chatterbox_flash.text_norm import en_us_cleaner
from chatterbox_flash.tts import ChatterboxFlashTTS

VOICES = json.loads((Path(dllm_tts.__file__).parent / "examples" / "voices.json").read_text("utf-8"))
SAME = [
    *(voice["transcript"] for voice in VOICES.values()),
    "no capitals and no full stop",
    "WAIT! Is that REALLY you?!",
    '"I don\'t know," she said; "it\'s the boys\' turn: ask them."',
    "“It’s José’s café,” said Zoë, ‘naïve’ as ever.",
    "Well… I suppose so... (if you must).",
    "A ﬁne line,\nwrapped  and\u00a0spaced.",
    "A well-known, state-of-the-art e-mail filter.",
    "He paused — then left – for good - alone.",
    "He had one goal—survival.",
    "“But I was—” he began.",
    "Mr. and Mrs. Smith saw Dr. Jones in St. Louis.",
    "Mr Brown met mr. green and dr. white.",
    "Capt. Hook, Lt. Col. Reed, Maj. Tom and Rev. Lee climbed Mt. Hood.",
    "Sam Davis Jr. runs Acme Ltd. on Fifth Ave. now.",
    "J. R. R. Tolkien never saw the U.S. Navy.",
    "It was cats vs. dogs.",
    "The CEO says AI will change TTS for good.",
    "Come on Mon. or Fri. for Vol. 2 of it.",
    "There were 0, 7, 13, 42, 100 and 365 of them.",
    "About 12,345 people and 1,000,000 ants (or 21).",
    "A 5-year-old caught COVID-19.",
    "Pi is 3.14, not 0.05.",
    "Sales rose 50%, then fell.",
    "Born in 1984, she left in 2005 and was back by 2023.",
    "It stood from 1905 until 2010.",
    "It ran from 1990-1995.",
    "The 1st and 2nd came on the 21st or 100th day.",
    "It costs $1, $20 or $1,204.50.",
    "Just $0.99, or $1.01!",
    "They raised $5 million, then $2.5B.",
    "Pay £20 or €1 or ¥500 now.",
    "Come at 7:05 pm, or at 11 AM, or at 3:30.",
    "We open at 9 a.m. and shut at 5:45 p.m. sharp.",
    "Call 555-123-4567 or 555-0123 now.",
    "We are #1, and 3 < 5 too.",
    "It is 6 ft or 2.5m long and weighs 10g.",
    "That is funny [laughter] and/or sad.",
]
# What is typed, our reading, and theirs.
DIFFERENT = [
    # Names and words that look like short forms
    ("Jan is my gal.", "Jan is my gal.", "january is my gallon"),
    ("Do not mar the col.", "Do not mar the col.", "Do not march the colonel"),
    ("On Baker St. now", "On Baker Street now", "On Baker saint now"),
    ("2 amazing cats", "two amazing cats", "two AMazing cats"),
    # Lost spaces and full stops
    ("I like AI. It is fun.", "I like a i. It is fun.", "I like a i It is fun."),
    ("At 7 pm. Bring food.", "At seven PM. Bring food.", "At seven PM Bring food."),
    ("At 3:30 today", "At three thirty today", "At three thirtytoday"),
    ("Room 4B", "Room four B", "Room fourB"),
    # Misread numbers
    ("On March 3rd.", "On March third.", "On March threerd."),
    ("Up 2.5%.", "Up two point five percent.", "Up two.five%."),
    ("Built in 1900.", "Built in nineteen hundred.", "Built in nineteen oh zero."),
    ("May 2, 1984", "May second, nineteen eighty four", "May two, one thousand nine hundred eighty four"),
    ("The 1990s", "The nineteen nineties", "The one thousand nine hundred ninety seconds"),
    ("It was -5°C.", "It was minus five degrees Celsius.", "It was -five°C."),
    ("Pages 10-20", "Pages ten to twenty", "Pages ten - twenty"),
    ("Add 1/2 cup.", "Add one half cup.", "Add one/two cup."),
    ("250000 copies", "two hundred fifty thousand copies", "two five, zero zero zero zero copies"),
    ("Run 5 km.", "Run five kilometers.", "Run five kilometer"),
    # What they leave for the model to guess
    ("Henry VIII", "Henry the eighth", "Henry VIII"),
    ("Ms. Lee met Prof. Hart.", "miz Lee met professor Hart.", "Ms. Lee met Prof. Hart."),
    ("Fruit, e.g. figs, etc.", "Fruit, for example figs, et cetera.", "Fruit, eg figs, etc"),
    ("Q&A at example.com", "Q and A at example dot com", "Q&A at example.com"),
    # Layout, markup, and letters that the vocabulary lacks
    ("Title\n\nIt is **so** good.", "Title. It is so good.", "Title It is **so** good."),
    ("Wait -- what?", "Wait, what?", "Wait, , what?"),
    ("Dvořák 😀", "Dvorák", "Dvořák 😀"),
    # Both are right, and we keep to one reader of numbers for all models
    ("At 3:00.", "At three o'clock.", "At three."),
    ("Pay $1,500.", "Pay one thousand five hundred dollars.", "Pay fifteen hundred dollars."),
    ("Pay £3.50", "Pay three pounds and fifty pence", "Pay three pounds fifty"),
    ("The 4th of July", "the fourth of July", "The fourth of July"),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("text") / "tokenizer.json")


def their_ids(path, text, clean):
    tts = SimpleNamespace(tokenizer=EnTokenizer(str(path)), t3=SimpleNamespace(hp=T3Config()), device="cpu")
    return ChatterboxFlashTTS._encode_text(tts, text, clean)[0].tolist()


@pytest.mark.parametrize("text", SAME)
def test_ordinary_prose_has_the_same_ids(path, text):
    (line,), _ = lines(text)
    ids = TextReader(path).ids(line.text)
    assert line.text == en_us_cleaner(text)
    assert ids == their_ids(path, text, clean=True)
    assert 1 not in ids  # an unknown character would hide a difference


@pytest.mark.parametrize(("text", "ours", "theirs"), DIFFERENT)
def test_deliberate_differences(text, ours, theirs):
    (line,), _ = lines(text)
    assert (line.text, en_us_cleaner(text)) == (ours, theirs)


@pytest.mark.parametrize("reading", ["", " two  spaces ", "Dvořák 😀", "[laughter][STOP]", "the\tthing"])
def test_any_reading_is_tokenized_alike(path, reading):
    assert TextReader(path).ids(reading) == their_ids(path, reading, clean=False)
