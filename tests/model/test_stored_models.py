"""Models of every kind that the release wrote, with what it made of twelve new rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mdrl_scale import MDRLClassifier
from mdrl_scale.trust.acceptance import Threshold

FOLDER = Path(__file__).parent / "format_1"
MODELS = [
    "lmnn",
    "selected",
    "thesis",
    "own_encoder",
    "table",  # dates, a vector, a category, a unit and missing cells
    "many_classes",  # only each row's 16 best scores are stored
    "sparse",  # with principal components
    "given_graph",  # with members on features smoothed over it
]


def load(folder, name):
    return MDRLClassifier.load(folder, trust_code=name == "own_encoder")


def check(model, name):
    expected = np.load(FOLDER / f"{name}.npz")
    rows = pd.read_parquet(FOLDER / "table.parquet") if name == "table" else expected["rows"]
    rows = sp.csr_matrix(rows) if name == "sparse" else rows
    # For a far row, the release's `task=predict` gave this, and its `predict_proba` did not.
    released, far = expected["predict_proba"], expected["is_far"][:, None]
    unsure = 0.1 * released + 0.9 / released.shape[1]
    found = model.predict_proba(rows)
    np.testing.assert_allclose(found, np.where(far, unsure, released), atol=1e-3)
    np.testing.assert_allclose(model.transform(rows), expected["transform"], rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(model.is_far(rows), expected["is_far"])


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_predicts_as_it_did(name):
    check(load(FOLDER / name, name), name)


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_can_be_saved_again(name, tmp_path):
    load(FOLDER / name, name).save(tmp_path / "model")
    check(load(tmp_path / "model", name), name)


def test_a_released_model_finds_unknown_rows_by_distance_and_can_decide_anew():
    model, rows = MDRLClassifier.load(FOLDER / "lmnn"), np.load(FOLDER / "lmnn.npz")["rows"]
    assert model.is_unknown(rows + 100).all() and model.is_unknown(rows).mean() < 0.5
    assert (model.novelty(rows + 100) > model.novelty(rows)).all()
    assert model.model_.deciding(None, None, 0.9).threshold == Threshold(0.9, 0.9, guaranteed=False)
    model.model_ = model.model_.deciding("balanced", {str(model.classes_[0]): 1e9}, None)
    assert (model.predict(rows) == model.classes_[0]).all()
