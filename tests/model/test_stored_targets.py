"""Stored models of several labels a row, and of numbers, predict as when they were written."""

from pathlib import Path

import numpy as np

from mdrl_scale import MDRLClassifier, MDRLRegressor

FOLDER = Path(__file__).with_name("targets")
EXPECTED = dict(np.load(FOLDER / "expected.npz"))


def test_several_labels():
    model, rows = MDRLClassifier.load(FOLDER / "multilabel"), EXPECTED["rows"]
    np.testing.assert_allclose(model.predict_proba(rows), EXPECTED["probabilities"], atol=1e-4)
    np.testing.assert_array_equal(model.predict(rows), EXPECTED["tags"])


def test_numbers():
    model, rows = MDRLRegressor.load(FOLDER / "regression"), EXPECTED["rows"]
    np.testing.assert_allclose(model.predict(rows), EXPECTED["values"], 1e-3)
    np.testing.assert_allclose(model.predict_interval(rows), EXPECTED["intervals"], 1e-3, 1e-3)
