"""Words that are spelled alike and said differently, told apart by their neighbours."""

from collections.abc import Sequence

# The noun or adjective, and then the verb. A star marks the one to take when the neighbours give no hint.
_TABLE = """
abuse: *AH0 B Y UW1 S | AH0 B Y UW1 Z
close: *K L OW1 S | K L OW1 Z
conduct: *K AA1 N D AH0 K T | K AH0 N D AH1 K T
conflict: *K AA1 N F L IH0 K T | K AH0 N F L IH1 K T
contract: *K AA1 N T R AE2 K T | K AH0 N T R AE1 K T
convert: K AA1 N V ER0 T | *K AH0 N V ER1 T
decrease: D IY1 K R IY2 S | *D IH0 K R IY1 S
desert: *D EH1 Z ER0 T | D IH0 Z ER1 T
estimate: *EH1 S T AH0 M AH0 T | EH1 S T AH0 M EY2 T
excuse: IH0 K S K Y UW1 S | *IH0 K S K Y UW1 Z
graduate: *G R AE1 JH AH0 W AH0 T | G R AE1 JH AH0 W EY2 T
import: IH1 M P AO2 R T | *IH2 M P AO1 R T
increase: IH1 N K R IY2 S | *IH2 N K R IY1 S
insult: *IH1 N S AH2 L T | IH2 N S AH1 L T
live: L AY1 V | *L IH1 V
lives: L AY1 V Z | *L IH1 V Z
object: *AA1 B JH EH0 K T | AH0 B JH EH1 K T
perfect: *P ER1 F IH0 K T | P ER0 F EH1 K T
permit: P ER1 M IH2 T | *P ER0 M IH1 T
present: *P R EH1 Z AH0 N T | P R IY0 Z EH1 N T
presents: P R EH1 Z AH0 N T S | *P R IY0 Z EH1 N T S
produce: P R OW1 D UW0 S | *P R AH0 D UW1 S
progress: *P R AA1 G R EH2 S | P R AH0 G R EH1 S
project: *P R AA1 JH EH0 K T | P R AH0 JH EH1 K T
rebel: *R EH1 B AH0 L | R IH0 B EH1 L
record: *R EH1 K ER0 D | R IH0 K AO1 R D
records: *R EH1 K ER0 D Z | R IH0 K AO1 R D Z
refuse: R EH1 F Y UW2 S | *R IH0 F Y UW1 Z
separate: *S EH1 P ER0 IH0 T | S EH1 P ER0 EY2 T
subject: *S AH1 B JH IH0 K T | S AH0 B JH EH1 K T
suspect: S AH1 S P EH2 K T | *S AH0 S P EH1 K T
tear: T IH1 R | *T EH1 R
tears: *T IH1 R Z | T EH1 R Z
use: Y UW1 S | *Y UW1 Z
uses: Y UW1 S IH0 Z | *Y UW1 Z IH0 Z
wind: *W IH1 N D | W AY1 N D
winds: *W IH1 N D Z | W AY1 N D Z
wound: *W UW1 N D | W AW1 N D
"""
_READINGS = {word: ways.split(" | ") for word, ways in (row.split(": ") for row in _TABLE.strip().splitlines())}
_AFTER_NOUN_CUES = frozenset("a an the my your his her its our their no any every of in for on by with very".split())
_AFTER_VERB_CUES = frozenset(
    "to i you we they he she who will would can could shall should may might must please let's do does did don't "
    "doesn't didn't won't can't cannot i'll you'll we'll they'll".split()
)
_OBJECTS = frozenset("the a an my your his her its our their it them me him us this these those".split())
_PAST_CUES = frozenset("have has had having was were is are be been being he she i've you've we've they've".split())


def homograph(words: Sequence[str], index: int) -> list[str] | None:
    """The phones of `words[index]` if it is one. The words are in lower case, each with its mark."""
    word = words[index].rstrip(",;:.?!")
    before = words[index - 1] if index else ""
    after = words[index + 1].rstrip(",;:.?!") if word == words[index] and index + 1 < len(words) else ""
    if word == "read":
        return ["R", "EH1" if before in _PAST_CUES else "IY1", "D"]
    if word == "lead":
        return ["L", "EH1" if before == "of" or after in ("pipe", "pipes", "paint", "poisoning") else "IY1", "D"]
    if word not in _READINGS:
        return None
    noun, verb = _READINGS[word]
    is_verb = before in _AFTER_VERB_CUES or after in _OBJECTS or verb.startswith("*")
    return (verb if is_verb and before not in _AFTER_NOUN_CUES else noun).lstrip("*").split()
