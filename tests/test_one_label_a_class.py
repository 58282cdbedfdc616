"""With one labelled row in most classes, no library warns: all that is said is our own advice."""

import warnings

import numpy as np
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.embed.weighted import fit_weighted
from tests.support.labelling import clusters

X, Y, TRUTH = clusters([6] * 25, per_class=1, width=25)
for code in range(3):
    Y[np.flatnonzero(code == TRUTH)[:2]] = code


@pytest.mark.parametrize(
    ("embed", "propagate"),
    [
        ("selected", "logistic"),
        pytest.param("identity", "gradient_boosting", marks=pytest.mark.slow),
        pytest.param("auto", "auto", marks=pytest.mark.slow),
    ],
)
def test_a_fit_passes_on_no_warning_of_scikit_learns(embed, propagate):
    with warnings.catch_warnings(record=True, action="always") as heard:
        MDRLClassifier(embed, propagate=propagate).fit(X, Y)
    assert [str(one.message) for one in heard if "sklearn" in one.filename] == []


@pytest.mark.filterwarnings("error")
def test_nor_does_the_forest_that_weighs_columns():
    assert fit_weighted(X[Y >= 0], Y[Y >= 0], 0).width == 25
