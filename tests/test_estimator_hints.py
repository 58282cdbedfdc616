"""The classifier with a list of classes or weak labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from mdrl_scale import MDRLClassifier
from mdrl_scale.errors import InputError

TRUTH = np.arange(120) % 2
X = np.random.default_rng(0).normal(size=(120, 2)) + 9 * TRUTH[:, None]
NAMES = np.array(["owl", "wren"])


def test_a_list_outlasts_cloning_and_saving(tmp_path):
    classes = {"wren": "Small and loud", "owl": ""}
    y = np.where(np.arange(120) < 30, np.char.upper(NAMES)[TRUTH], None)
    model = clone(MDRLClassifier(classes=classes, effort="fast")).fit(X, y)
    assert model.transduction_.tolist() == NAMES[TRUTH].tolist()
    model.save(tmp_path)
    assert MDRLClassifier.load(tmp_path).classes == classes


def test_listed_numbers_are_still_numbers_in_a_loaded_model(tmp_path):
    classes = {0: "Hunts at night", 1: ""}
    MDRLClassifier(classes=classes, effort="fast").fit(X, weak=TRUTH).save(tmp_path)
    assert MDRLClassifier.load(tmp_path).classes == classes


def test_columns_of_votes_need_no_y_and_new_rows_need_no_votes():
    rule = np.where(np.arange(120) % 3, None, NAMES[TRUTH])
    rows = pd.DataFrame(X, columns=["a", "b"]).assign(rule=rule)
    model = MDRLClassifier(effort="fast").fit(rows, weak=["rule"])
    for new in rows, rows[["a", "b"]]:
        assert model.predict(new).tolist() == NAMES[TRUTH].tolist()


def test_votes_that_are_lists_are_tags():
    votes = [[[], ["art", "law"]][one] if row % 3 else None for row, one in enumerate(TRUTH)]
    model = MDRLClassifier(effort="fast").fit(X, weak=votes)
    assert model.classes_.tolist() == ["art", "law"]
    assert (model.transduction_ == TRUTH[:, None]).all()


def test_names_alone_cannot_label_numbers():
    with pytest.raises(InputError, match="can label only texts and images"):
        MDRLClassifier(classes=["owl", "wren"]).fit(X)
