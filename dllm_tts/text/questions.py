"""Which questions rise at their end: those that yes or no can answer. The others fall, as a statement does."""

import re

_OPEN = re.compile(r"(?:who|whom|whose|what|when|where|why|which|how)(?:ever|fore)?(?:'\w+)?")
_AUXILIARY = re.compile(
    r"(?:am|is|are|was|were|do|does|did|have|has|had|can|could|will|would|shall|should|may|might|must|ought|need)"
    r"(?:n't)?|can't|won't|shan't|ain't|cannot|d'you"
)
_LEADS = frozenset(
    "and but or so then now well oh yet pray just about at by for from in of on since to under until with".split()
)
_SUBJECTS = frozenset("i you he she it we they that this there".split())
_VAGUE = frozenset("so two something anything somebody someone anybody anyone other less more later".split())
_LONGEST_CHOICE = 4  # words


def rises(sentence: str) -> bool:
    """`sentence` is a normalised one."""
    if not sentence.endswith("?"):
        return False
    clauses = [clause.split() for clause in re.split("[,;:]", sentence[:-1].lower()) if clause.strip()]
    asked = [is_open for at, clause in enumerate(clauses) if (is_open := _is_open(clause, at, clauses)) is not None]
    if asked and asked[0]:
        return False
    return not _offers_choice([word for clause in clauses for word in clause])


def _is_open(clause: list[str], at: int, clauses: list[list[str]]) -> bool | None:
    """Whether a clause asks for more than yes or no, or None if it does not ask."""
    first, *rest = next((clause[n:] for n, word in enumerate(clause) if word not in _LEADS), [""])
    if _AUXILIARY.fullmatch(first):
        return False
    if not _OPEN.fullmatch(first):
        return None
    more = at + 1 < len(clauses)
    if more and "'" not in first and (rest[0] in _SUBJECTS if rest else first in ("why", "what")):
        return None  # “When you go, will you write?” and “Why, is it late?”
    if first in ("who", "which") and at and more and not (rest and _AUXILIARY.fullmatch(rest[0])):
        return None  # “Ann, who lives here, is away?”
    return True


def _offers_choice(words: list[str]) -> bool:
    """As “Tea or coffee?” and “Did he walk, or did he run?” do, and “Will you stay a day or two?” does not."""
    if "or" not in words[1:-1] or {"any", "anything", "ever", "either"} & set(words):
        return False
    other = words[words.index("or", 1) + 1 :]
    return other[0] not in _VAGUE and (len(other) <= _LONGEST_CHOICE or bool(_AUXILIARY.fullmatch(other[0])))
