"""Models of every kind that the release wrote, with what it made of twelve new rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mdrl_scale import MDRLClassifier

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


def check(model, name):
    expected = np.load(FOLDER / f"{name}.npz")
    rows = pd.read_parquet(FOLDER / "table.parquet") if name == "table" else expected["rows"]
    rows = sp.csr_matrix(rows) if name == "sparse" else rows
    np.testing.assert_allclose(model.predict_proba(rows), expected["predict_proba"], atol=1e-3)
    np.testing.assert_allclose(model.transform(rows), expected["transform"], rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(model.is_far(rows), expected["is_far"])


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_predicts_as_it_did(name):
    check(MDRLClassifier.load(FOLDER / name), name)


@pytest.mark.parametrize("name", MODELS)
def test_a_released_model_can_be_saved_again(name, tmp_path):
    MDRLClassifier.load(FOLDER / name).save(tmp_path / "model")
    check(MDRLClassifier.load(tmp_path / "model"), name)
