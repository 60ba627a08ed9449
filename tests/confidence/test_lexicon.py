import pytest

from callrouter.confidence.lexicon import ConceptLexicon
from callrouter.confidence.trees import parse_tree

TERMS = {"CITY": [["york"], ["new", "york"], ["new", "york", "city"], []], "NAME": [["april"]]}


@pytest.mark.parametrize(
    "expected",
    [
        "i paid [AMOUNT twenty dollars and five cents] [DATE yesterday]",
        "[AMOUNT a hundred and ten pounds] or [AMOUNT a euro]",
        "card [NUMBER #] and [NUMBER three] more",
        "code [NUMBER one oh five] for the new one",
        "on [DATE the twenty first of march] at [TIME eight thirty] please",
        "[DATE may third twenty twenty four] may work",
        "[DATE next friday] at [TIME half past two in the afternoon]",
        "[DATE two weeks ago] at [TIME five p m] or [TIME six o'clock]",
        "the first time was [DATE the twelfth]",
        "[CITY new york] is not new to [CITY york]",
        "[NAME april] comes on [DATE april fifth]",
        "often someone attends",
    ],
)
def test_annotate_brackets_concepts(expected):
    tree = parse_tree(f"[R {expected}]", str.split)
    assert ConceptLexicon.from_terms(TERMS).annotate("R", tree.words) == tree
