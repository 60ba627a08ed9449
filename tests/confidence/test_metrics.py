import numpy as np
import pytest

from callrouter.confidence.metrics import RocCurve, compute_calibration_error, label_correct_words


@pytest.mark.parametrize(
    ("hypothesis", "reference", "expected"),
    [
        ("i lost my car", "i lost my card", [1, 1, 1, 0]),
        ("i have lost card", "i lost my card", [1, 0, 1, 1]),
        ("card", "my card please", [1]),
        ("a b", "", [0, 0]),
        ("", "a", []),
    ],
)
def test_alignment_labels_hypothesis_words(hypothesis, reference, expected):
    assert label_correct_words(hypothesis.split(), reference.split()).tolist() == expected


def test_alignment_matches_repeated_word_once():
    assert label_correct_words(["no", "no", "no"], ["no"]).sum() == 1


def test_roc_interpolates_across_ties():
    scores = np.array([1.0] * 8 + [0.5] * 2 + [1.0] * 2 + [0.1] * 8)
    roc = RocCurve.from_scores(scores, np.arange(20) < 10)
    assert roc.interpolate_correct_acceptance(0.05) == pytest.approx(0.2)
    assert roc.interpolate_correct_acceptance(0.5) == 1
    assert roc.equal_error_rate == pytest.approx(0.2)


def test_roc_of_constant_score_is_diagonal():
    roc = RocCurve.from_scores(np.ones(10), np.arange(10) < 7)
    assert (roc.interpolate_correct_acceptance(0.1), roc.equal_error_rate) == pytest.approx(
        (0.1, 0.5)
    )


def test_roc_requires_both_classes():
    with pytest.raises(ValueError, match="3 of 3 words"):
        RocCurve.from_scores(np.ones(3), np.ones(3, dtype=bool))


def test_calibration_errors_of_opposite_sign_do_not_cancel():
    confidences = np.array([1.0, 1.0, 0.0, 0.0, 0.5, 0.5])
    assert compute_calibration_error(confidences, np.array([True, False] * 3)) == pytest.approx(
        1 / 3
    )
