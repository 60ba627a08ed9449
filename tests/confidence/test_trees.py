import pytest
from hypothesis import given
from hypothesis import strategies as st

from callrouter.confidence.tagger import steps_to_tree, tree_to_steps
from callrouter.confidence.trees import MAX_DEPTH, SemanticTree, TreeError, parse_tree

words = st.text("ab#'[]\\é", min_size=1, max_size=3)
labels = st.text("AB ]\\\n", min_size=1, max_size=2)


def build_tree_strategy(children):
    return st.builds(SemanticTree, labels, st.lists(children, min_size=1, max_size=4).map(tuple))


trees = build_tree_strategy(st.recursive(words, build_tree_strategy, max_leaves=12))


def test_parse_tree_returns_normalised_words_and_constituent_ranges():
    tree = parse_tree("[BOOK From [ORIGIN [CITY New York]] now]", lambda t: t.lower().split())
    assert tree.words == ("from", "new", "york", "now")
    ranges = [(part.label, first, end) for part, first, end in tree.iter_constituents()]
    assert ranges == [("ORIGIN", 1, 3), ("CITY", 1, 3)]


@given(trees)
def test_tree_round_trips_through_text(tree):
    assert parse_tree(str(tree), str.split) == tree


@given(trees)
def test_tree_round_trips_through_steps(tree):
    assert steps_to_tree(tree.label, tree.words, list(tree_to_steps(tree))) == tree


@pytest.mark.parametrize(
    ("text", "line", "column", "reason"),
    [
        ("", 1, 1, "to open the tree"),
        ("  hello [A b]", 1, 3, "to open the tree"),
        ("[A b\n  [C d", 2, 3, r"\[C is never closed"),
        ("[A b]]", 1, 6, "nothing after"),
        ("[A b]\n [A b]", 2, 2, "nothing after"),
        ("[A [ b]]", 1, 4, "a label"),
        ("[A b [C ]]", 1, 6, "holds no words"),
        ("[A b\\", 1, 5, "after the backslash"),
        ("[A " * 10_000, 1, 3 * MAX_DEPTH + 1, "nest more than"),
    ],
    ids=range(9),
)
def test_parse_tree_reports_error_location(text, line, column, reason):
    with pytest.raises(TreeError, match=f"line {line}, column {column}: .*{reason}") as caught:
        parse_tree(text, str.split)
    assert (caught.value.line, caught.value.column) == (line, column)
