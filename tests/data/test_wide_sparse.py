import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mdrl_scale import MDRLClassifier
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays
from tests.support.labelling import predictions, task

WIDTH = 1 << 24


def matrix(*cells, rows=None):
    row, column, value = zip(*cells, strict=True)
    return sp.csr_matrix((value, (row, column)), (rows or max(row) + 1, WIDTH))


def hashed_words(rows=120, words=400):
    """Each class draws from its own half of the words."""
    random, truth = np.random.default_rng(0), np.arange(rows) % 2
    places = np.sort(random.choice(WIDTH, words, replace=False))
    drawn = 2 * random.integers(words // 2, size=(rows, 40)) + truth[:, None]
    cells = [(row, word, 1.0) for row in range(rows) for word in places[drawn[row]]]
    return matrix(*cells), np.where(np.arange(rows) < 20, truth, -1), truth


def test_only_the_columns_in_use_are_kept():
    dataset = dataset_from_arrays(matrix((0, 5, 2.0), (1, WIDTH - 1, 3.0), (2, 5, np.nan)))
    assert dataset.features[:].tolist() == [[2, 0, 0], [0, 3, 0], [1, 0, 0]]
    assert "column: 5 " in dataset.notes[0]
    new = matrix((0, 5, np.nan), (0, 0, 3.0), (0, 6, 4.0), (1, WIDTH - 1, 7.0), rows=3)
    assert dataset.featuriser.transform(new).toarray().tolist() == [[1, 0, 5], [0, 7, 0], [0, 0, 0]]
    with pytest.raises(InputError, match=f"expecting {WIDTH}"):
        dataset.featuriser.transform(np.ones((2, 3)))
    with pytest.raises(InputError, match="is a table"):
        dataset.featuriser.transform(pd.DataFrame({"a": [1.0]}))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "boosted"])
def test_nothing_is_as_large_as_one_dense_row(method, tmp_path):
    X, y, truth = hashed_words()
    model = MDRLClassifier("identity", propagate=method, effort="fast")
    model.fit(X, y)  # imports and compiles
    tracemalloc.start()
    try:
        model.fit(X, y).save(tmp_path)
        loaded = MDRLClassifier.load(tmp_path)
        found, far = loaded.predict(X), loaded.is_far(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * WIDTH
    assert np.mean(found == truth) > 0.8 and not far.any()


@pytest.mark.slow
def test_the_tasks_take_such_a_file(tmp_path):
    X, y, truth = hashed_words()
    sp.save_npz(tmp_path / "x.npz", X)
    np.save(tmp_path / "y.npy", y)
    data, model = {"path": str(tmp_path / "x.npz")}, str(tmp_path / "run")
    task(tmp_path / "run", data=data | {"labels": str(tmp_path / "y.npy")})
    task(tmp_path / "new", task="predict", model=model, data=data)
    assert np.mean(predictions(tmp_path / "new")["label"] == truth) > 0.95
    for settings in {}, {"data": data}:
        text = task(tmp_path / "why", task="explain", model=model, ids="31", **settings)["text"]
        assert text[0].startswith("Row 31: 1 ")
