import numpy as np
import pytest

from distrep.learning.evidence import evidence_box

GRID = 4, 4, 8


def test_even_evidence_gives_exactly_its_cells_and_contrary_evidence_is_left_out():
    heat = np.zeros(GRID)
    heat[1:3, 3, 2:5], heat[0, 0, 6:] = 1, -2
    assert evidence_box(heat.ravel(order="F"), GRID) == pytest.approx(
        np.array([[0.25, 0.75], [0.75, 1], [0.25, 0.625]])
    )


def test_no_evidence_gives_the_whole_item():
    assert evidence_box(-np.ones(128), GRID).tolist() == [[0, 1]] * 3
