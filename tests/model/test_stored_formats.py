"""Models as each format stored them. Never rewrite these folders: add one for a new format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mdrl_scale import MDRLClassifier
from mdrl_scale.store import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", ["blend", "boosted"])
def test_a_stored_model_predicts_as_it_did(version, name):
    folder = Path(__file__).parent / f"format_{version}"
    rows, model = pd.read_csv(folder / "expected.csv"), MDRLClassifier.load(folder / name)
    assert model.classes_.tolist() == ["ash", "elm", "oak"]
    np.testing.assert_allclose(model.predict_proba(rows)[:, 0], rows[name], atol=1e-3)


def test_a_stored_model_keeps_its_coverage():
    folder = Path(__file__).parent / "format_3"
    rows, model = pd.read_csv(folder / "expected.csv"), MDRLClassifier.load(folder / "blend")
    assert model.is_covered(rows).tolist() == rows["covered"].tolist()
    assert 0 < rows["covered"].mean() < 1


def test_a_stored_model_of_wide_sparse_rows_predicts_as_it_did():
    folder = Path(__file__).parent / "format_2"
    found = MDRLClassifier.load(folder / "sparse").predict_proba(sp.load_npz(folder / "rows.npz"))
    np.testing.assert_allclose(found, np.load(folder / "sparse.npy"), atol=1e-3)


def test_a_stored_model_with_a_student_predicts_as_it_did():
    folder = Path(__file__).parent / "format_2"
    rows, expected = np.hsplit(np.load(folder / "student.npy"), 2)
    model = MDRLClassifier.load(folder / "student")
    assert model.model_.student is not None
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-3)
