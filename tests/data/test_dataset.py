import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from mdrl_scale.errors import InputError
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.load import dataset_from_arrays
from tests.support.tables import labels_of, same

X = np.array([[1.5, 0], [0, np.nan], [4, 2], [0, 4]])
FILLED = np.nan_to_num(X, nan=2)
SPARSE = ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
CONTAINERS = {
    "numpy": np.array,
    "read-only": lambda X: np.broadcast_to(X.astype(np.float32), X.shape),
    "list": np.ndarray.tolist,
    "objects": lambda X: np.where(np.isnan(X), None, X),
    "masked": np.ma.masked_invalid,
    "pandas": lambda X: pd.DataFrame(X, columns=["a", "b"]),
    "numbered pandas": pd.DataFrame,
    "nullable pandas": lambda X: pd.DataFrame(X).convert_dtypes(),
    "polars": lambda X: pl.DataFrame(X, schema=["a", "b"]),
    "arrow": lambda X: pa.table({"a": X[:, 0], "b": X[:, 1]}),
    **{name: lambda X, name=name: scipy.sparse.coo_array(X).asformat(name) for name in SPARSE},
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers(name):
    given = CONTAINERS[name](X)
    dataset = dataset_from_arrays(given)
    same(dataset.features, FILLED)
    assert dataset.features[:].dtype == np.float32
    featuriser = pickle.loads(pickle.dumps(dataset.featuriser))  # as an estimator is
    same(featuriser.transform(given), FILLED)
    same(featuriser.transform(X), FILLED)
    assert featuriser.input_width == 2
    if name in SPARSE:
        same(dataset.sparse.toarray(), FILLED)
        assert np.isnan(given.toarray()).any()


def test_torch():
    import torch

    tensor = torch.tensor(FILLED, requires_grad=True)
    for given in (tensor, tensor.bfloat16(), tensor.to_sparse()):
        dataset = dataset_from_arrays(given, torch.tensor([0, 1, -1, 1]))
        same(dataset.features, FILLED)
        assert labels_of(dataset) == [0, 1, None, 1]


def test_frames_are_matched_by_name():
    frame = pd.DataFrame({"a": [1.0, 2, 4], "c": pd.Categorical(["x", "y", "x"]), "k": 1})
    featuriser = dataset_from_arrays(frame).featuriser
    assert featuriser.input_names == ["a", "c", "k"]
    new = pl.DataFrame({"c": ["y", "z"], "more": [1, 2], "a": [None, 3]})
    same(featuriser.transform(new), [[7 / 3, 0, 1], [3, 0, 0]])
    same(featuriser.transform(frame.to_numpy()), [[1, 1, 0], [2, 0, 1], [4, 1, 0]])
    with pytest.raises(InputError, match="lacks the column 'c'"):
        featuriser.transform(frame[["a"]])


@pytest.mark.parametrize(
    ("y", "unlabelled", "expected"),
    [
        ([0, 1, -1, None], -1, [0, 1, None, None]),
        (np.array(["a", "b", -1, np.nan], object), -1, ["a", "b", None, None]),
        (np.array(["a", "b", -1, -1]), -1, ["a", "b", None, None]),
        (np.array([-1, 1, np.nan, 1]), None, [-1.0, 1.0, None, 1.0]),
        (np.array([-1, 1, 0, 0]), 0, [-1, 1, None, None]),
        (np.array([[True], [False], [True], [True]]), -1, [True, False, True, True]),
        (["1", "2", "?", "NA"], "?", ["1", "2", None, "NA"]),
        (pd.Series([1, 2, None, -1], dtype="Int64"), -1, [1, 2, None, None]),
        (pd.Series(["a", "b", None, "a"], dtype="category"), -1, ["a", "b", None, "a"]),
        (pl.Series(["a", "b", None, "a"]), -1, ["a", "b", None, "a"]),
    ],
)
def test_labels(y, unlabelled, expected):
    assert repr(labels_of(dataset_from_arrays(X, y, unlabelled=unlabelled))) == repr(expected)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (X + 1j, None, "Complex data not supported"),
        (X[:, 0], None, "Reshape your data"),
        (X[:0], None, r"0 sample\(s\)"),
        (X[:, :0], None, r"0 feature\(s\) \(shape=\(4, 0\)\) while a minimum of 1 is required"),
        ([[1, 2], [3]], None, "differ in length"),
        ([[1, 2], [3, np.inf]], None, "row 1 .*column 1: the value is infinite"),
        (scipy.sparse.csr_array([[0, 2], [np.inf, 0]]), None, "row 1 .*column 0"),
        (pd.DataFrame({"a": [1, -np.inf]}), None, "row 1 .*column 'a'"),
        (np.array([[{}], [1.0]], object), None, "must be a string or a real number"),
        (X, [0, 1], "lengths differ"),
        (X, [1, 1, -1, -1], "one class"),
        (X, [0.1, 0.2, 0.3, 0.4], "Unknown label type"),
    ],
)
def test_bad_input(X, y, message):
    with pytest.raises(InputError, match=message):
        dataset_from_arrays(X, y)


def test_bad_new_rows():
    featuriser = dataset_from_arrays(X).featuriser
    with pytest.raises(InputError, match="X has 1 features, but MDRLClassifier is expecting 2"):
        featuriser.transform(X[:, :1])
    with pytest.raises(InputError, match="infinite"):
        featuriser.transform([[np.inf, 1]])


def test_the_mean_of_many_values_is_exact():
    values = np.full((5_000_000, 1), 0.1, np.float32)
    values[0] = np.nan
    assert dataset_from_arrays(values).features[0, 0] == np.float32(0.1)


def test_hide_labels():
    truth = np.repeat([0, 1, 2, -1], [100, 20, 3, 5])
    few, more = hide_labels(truth, per_class=2), hide_labels(truth, per_class=5)
    assert np.bincount(more + 1).tolist() == [115, 5, 5, 3]
    assert (more == truth)[more >= 0].all()
    assert (more == few)[few >= 0].all()
    assert (more != hide_labels(truth, per_class=5, seed=1)).any()
    assert np.bincount(hide_labels(truth, share=0.1) + 1).tolist() == [115, 10, 2, 1]
    with pytest.raises(InputError):
        hide_labels(truth)
