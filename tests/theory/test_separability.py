import itertools

import numpy as np
import pytest

from dogvane.theory.separability import separability


def with_bias(rows):
    return np.c_[np.array(rows, float), np.ones(len(rows))]


def test_fourteen_of_the_sixteen_functions_of_two_bits_are_separable():
    corners = with_bias([[0, 0], [0, 1], [1, 0], [1, 1]])
    verdicts = {
        labels: separability(corners, np.array(labels, bool))
        for labels in itertools.product([0, 1], repeat=4)
    }
    assert verdicts.pop((0, 1, 1, 0)) == verdicts.pop((1, 0, 0, 1)) == (False, [0, 1, 2, 3])
    assert list(verdicts.values()) == [(True, [])] * 14


def test_104_of_the_256_functions_of_three_bits_are_separable():
    corners = with_bias(list(itertools.product([0, 1], repeat=3)))
    labellings = itertools.product([False, True], repeat=8)
    verdicts = [separability(corners, np.array(labels))[0] for labels in labellings]
    assert (verdicts.count(True), verdicts.count(False)) == (104, 152)


@pytest.mark.parametrize("width", [1, 2, 10, 40])
def test_a_thin_margin_on_any_scale_is_found_and_one_wrong_label_spoils_it(width):
    rng = np.random.default_rng(width)
    rows = rng.standard_normal((2000, width))
    scores = rows @ rng.standard_normal(width) - 0.2
    rows = with_bias((rows + 50) * 10.0 ** rng.integers(-8, 8, width))
    positive = scores > 0
    assert separability(rows, positive) == (True, [])

    flipped = np.argsort(scores)[1800]
    positive[flipped] = False
    verdict, witnesses = separability(rows, positive)
    assert verdict is False
    assert flipped in witnesses
    assert len(witnesses) <= width + 2


def test_a_zero_row_is_positive_whatever_the_weights():
    rows = np.array([[1.0, 0], [0, 0]])
    assert separability(rows, np.array([False, True])) == (True, [])
    assert separability(rows, np.array([True, False])) == (False, [1])


def test_positive_rows_on_the_line_are_not_called_inseparable():
    rows = np.array([[1.0, 0], [-1, 0], [0, -1]])
    assert separability(rows, np.array([True, True, False]))[0] is not False
