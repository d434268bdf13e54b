import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dllm_tts import Project
from dllm_tts.errors import TextError
from dllm_tts.models.frontend import MOST_TOKENS, lines
from dllm_tts.models.tokens import MARK_IDS
from dllm_tts.text.normalise import MOST_CHARACTERS, normalise

READINGS = {
    "It costs $1,204.50.": "It costs one thousand two hundred four dollars and fifty cents.",
    "Just $.50 or £1, not €5m": "Just fifty cents or one pound, not five million euros.",
    "Due 3 March 2031 at 7:05 pm.": "Due the third of March twenty thirty-one at seven oh five P-M.",
    "It was -5°C on May 2": "It was minus five degrees Celsius on May second.",
    "50% off in the 1990s": "fifty percent off in the nineteen nineties.",
    "Get v1.2.3, or call 555-0123": "Get v one point two point three, or call five five five, zero one two three.",
    "At 10:30:15 she was 5'11\"": "At ten thirty and fifteen seconds she was five foot eleven.",
    "Henry VIII missed World War I and Chapter IV.": "Henry the eighth missed World War one and Chapter four.",
    "The Book I read": "The Book I read.",
    "Dr. Smith met Mrs. Jones on Baker St. at noon.": "Doctor Smith met Missus Jones on Baker Street at noon.",
    "J. R. Hart lives in the U.S. now": "J R Hart lives in the U-S now.",
    "Try Plan B. It works.": "Try Plan B. It works.",
    "“Well—I don’t know…” she said.": "Well, I don't know, she said.",
    "See https://example.com/a-b": "See example dot com slash a dash b.",
    "José Müller’s café": "Jose Muller's cafe.",
    "hard\r\nwrapped\r\n \r\nnext": "hard wrapped. next.",
    "Buy:\n- eggs\n- milk": "Buy. eggs. milk.",
    "1. Wash\n2. Dry": "one. Wash. two. Dry.",
    "$20-$30, 50¢, ¥500, 20 USD": "twenty to thirty dollars, fifty cents, five hundred yen, twenty US dollars.",
    "a $5 bill, $15/hr, 3,50 €": "a five dollar bill, fifteen dollars per hour, three euros and fifty cents.",
    "Mon, 5 Jan or May 3-5": "Monday, the fifth of January or May third to fifth.",
    "31.12.2024, 9am-5pm": "December thirty-first, twenty twenty-four, nine A-M to five P-M.",
    "In 1066, 1234 ships": "In ten sixty-six, one thousand two hundred thirty-four ships.",
    "1 000 000, 10k, 2³, 1½, 16:9": "one million, ten thousand, two cubed, one and a half, sixteen to nine.",
    "5 - 3 = 2, 10%-20%, ±3": "five minus three equals two, ten percent to twenty percent, plus or minus three.",
    "Call 911 or +44 20 7946": "Call nine one one or plus four four, two zero, seven nine four six.",
    "221B N. Elm Dr. Apt. 4": "two twenty-one B North Elm Drive apartment four.",
    "Springfield, IL 62704": "Springfield, Illinois, six two seven zero four.",
    "St. John lives on Baker St. He is old.": "Saint John lives on Baker Street. He is old.",
    "Mail bob.lee@example.de a file.txt": "Mail bob dot lee at example dot DE a file dot txt.",
    "a 5 km run at 2 m/s": "a five kilometer run at two meters per second.",
    "50 m², 5 µm and π": "fifty square meters, five micrometers and pi.",
    "Lee et al., Fig. 3, pp. 10–12": "Lee and others, figure three, pages ten to twelve.",
    "Ivan IV saw Apollo XI in size XL": "Ivan the fourth saw Apollo eleven in size XL.",
    "XIV\n\nChapter CXX, the XIX century": "fourteen. Chapter one hundred twenty, the nineteenth century.",
    "Henry V. An IV drip": "Henry V. An IV drip.",
    "I. M. Pei is the U.S.A.'s": "I M Pei is the U-S-A's.",
    "Well [laughs], it fell.[12] [sic]": "Well, it fell. sic.",
    "Queen Elizabeth I saw Acme™": "Queen Elizabeth the first saw Acme.",
}


@pytest.mark.parametrize(("typed", "read"), READINGS.items())
def test_text_is_read_as_a_person_would(typed, read):
    assert normalise(typed).text == read


@pytest.mark.parametrize(
    ("sentence", "word", "phones"),
    [
        ("KEEP THE GATE SHUT", "GATE", "G EY T"),
        ("The GPT called NASA", "GPT", "JH IY P IY T IY"),
        ("The GPT called NASA", "NASA", "N AE S AH"),
        ("Tell US officials", "US", "Y UW EH S"),
        ("STOP IT", "IT", "IH T"),
        ("HELP US", "US", "AH S"),
        ("the US ARMY", "US", "Y UW EH S"),
        ("THE UK IS COLD", "UK", "Y UW K EY"),
        ("the BBC IT team", "IT", "AY T IY"),
        ("I said NO", "NO", "N OW"),
        ("the UNHCR", "UNHCR", "Y UW EH N EY CH S IY AA R"),
        ("an exam-ple", "exam-ple", "IH G Z AE M P AH L"),
        ("the apple", "the", "DH IY"),
        ("The wind blew", "wind", "W IH N D"),
        ("Wind the clock", "Wind", "W AY N D"),
        ("Please close it", "close", "K L OW Z"),
        ("a close call", "close", "K L OW S"),
        ("We live here", "live", "L IH V"),
        ("a live show", "live", "L AY V"),
        ("I have read it", "read", "R EH D"),
        ("I will read it", "read", "R IY D"),
        ("Did he read it?", "read", "R IY D"),
        ("He never read it", "read", "R EH D"),
        ("Sandra read aloud", "read", "R EH D"),
        ("Have you read it?", "read", "R EH D"),
        ("She sat and read", "read", "R EH D"),
        ("Let her read it", "read", "R IY D"),
        ("We used to sing", "used", "Y UW S T"),
        ("It is used to cut", "used", "Y UW Z D"),
        ("making use of it", "use", "Y UW S"),
        ("It may wound you", "wound", "W UW N D"),
        ("He wound the clock", "wound", "W AW N D"),
        ("She tears it up", "tears", "T EH R Z"),
        ("other people's lives", "lives", "L AY V Z"),
        ("Please separate them", "separate", "S EH P ER EY T"),
        ("What is it for?", "for?", "F AO R"),
        ("Yes, I can", "can", "K AE N"),
        ("I can go", "can", "K AH N"),
        ("his will to win", "will", "W IH L"),
        ("It quivered", "quivered", "K W IH V ER D"),
        ("She spoke dreamily", "dreamily", "D R IY M AH L IY"),
        ("white vapour", "vapour", "V EY P ER"),
        ("It will reecho", "reecho", "R IY EH K OW"),
        ("a stonemason", "stonemason", "S T OW N M EY S AH N"),
        ("Roger'd go", "Roger'd", "R AA JH ER D"),
        ("a blorfing noise", "blorfing", "B L AO R F IH NG"),
    ],
)
def test_words_get_the_right_sounds(tts, sentence, word, phones):
    spoken = {text.rstrip("."): sounds for text, sounds in tts.family.lexicon.pronounce(normalise(sentence).text)}
    assert " ".join(sound.rstrip("012") for sound in spoken[word]) == phones


def test_what_is_dropped_is_reported():
    assert normalise("Nice 😀 work") == ("Nice work.", "😀")
    assert normalise("a | b costs $5") == ("a b costs five dollars.", "|")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "nothing to say"), ("?!…", "nothing to say"), ("明天会下雨。", "明天会下雨"), (None, "string")],
)
def test_unspeakable_text_is_refused_by_cause(text, cause):
    with pytest.raises(TextError, match=cause):
        normalise(text)


def test_text_past_the_limit_is_refused():
    with pytest.raises(TextError, match="200,000"):
        normalise("a" * (MOST_CHARACTERS + 1))


@given(st.text() | st.text("0123456789 ,.:/-$€+^%'\"apmIVXst\n"))
def test_any_text_is_refused_or_becomes_lines_that_fit(tts, text):
    try:
        reading = normalise(text).text
    except TextError:
        return
    assert re.fullmatch(r"[A-Za-z][A-Za-z' ,;:.?!-]*[.?!]", reading)
    spoken = list(lines(reading, tts.family.lexicon))
    assert spoken
    assert all(len(line.tokens) > 2 for line in spoken)


@given(st.lists(st.sampled_from("and river because extraordinary of light, stone".split()), min_size=1, max_size=300))
def test_an_endless_sentence_keeps_every_word_once_and_in_order(tts, words):
    reading = normalise(" ".join(words)).text
    spoken = list(lines(reading, tts.family.lexicon))
    assert " ".join(line.text for line in spoken) == reading
    assert max(len(line.tokens) for line in spoken) <= MOST_TOKENS + 2


RISING = [
    "Is it far?", "So, are you coming?", "You did?", "When you go, will you write?", "Why, is it late?",
    "Do you know where it is?", "Will you stay a day or two?", "Or is it the fourth?", "Ann, who lives here, is away?",
]  # fmt: skip
FALLING = [
    "It is far.", "Where is it?", "Well, what is it?", "And to whom?", "If so, how?", "What's this, then?",
    "Tea or coffee?", "Did he walk, or did he run all the way home?",
]  # fmt: skip


@pytest.mark.parametrize("sentence", RISING + FALLING)
def test_only_a_yes_or_no_question_is_marked_to_rise(tts, sentence):
    (line,) = lines(sentence, tts.family.lexicon)
    assert line.tokens[-1] == MARK_IDS["?" if sentence in RISING else "."]


def test_a_tag_is_never_read_out(tts, tmp_path):
    script = "Yes. [applause]\n\n[Music]\n\nNo [sigh]."
    assert tts.reading(script) == "Yes. No."
    (project := Project(script, 0)).speak(tts)
    project.export(tmp_path / "out.wav")
    assert [line.take.reading for line in project.lines if line.take] == ["Yes.", "No."]
    with pytest.raises(TextError, match="Only omnivoice reads"):
        tts.reading("I [R EH1 D] it.")
