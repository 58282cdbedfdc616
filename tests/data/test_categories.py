from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from mdrl_scale.data import load_featuriser
from mdrl_scale.data.table.columns import Column
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays
from tests.support.tables import csv_of, load, new_rows, same, write

SHOPS = [7, 12345678901, 7, 30]
WEIGHT = [0.5, 1.5, 2.5, 4]
TEXTS = list(map(str, SHOPS))
X = np.c_[WEIGHT, SHOPS]
ONE_HOT = np.c_[WEIGHT, [[0, 0, 1], [1, 0, 0], [0, 0, 1], [0, 1, 0]]]
FRAME = pd.DataFrame({"w": WEIGHT, "shop": SHOPS})
DECLARED = {
    "pandas": FRAME.astype({"shop": "category"}),
    "pandas floats": FRAME.astype(float).astype({"shop": "category"}),
    "pandas text": FRAME.astype({"shop": str}).astype({"shop": "category"}),
    "polars": pl.DataFrame({"w": WEIGHT, "shop": pl.Series(TEXTS, dtype=pl.Categorical)}),
    "enum": pl.DataFrame({"w": WEIGHT, "shop": pl.Series(TEXTS, dtype=pl.Enum(TEXTS[1:]))}),
    "arrow": pa.table({"w": WEIGHT, "shop": pa.array(SHOPS).dictionary_encode()}),
}


@pytest.mark.parametrize("name", DECLARED)
def test_a_declared_category_of_numbers_is_a_category(tmp_path, name):
    dataset = dataset_from_arrays(DECLARED[name])
    same(dataset.features, ONE_HOT)
    path = write(tmp_path / "t.csv", csv_of(w=WEIGHT, shop=SHOPS))
    assert dataset.key == load(path, categorical="shop").key
    for new in (X, FRAME, FRAME.astype(float), FRAME.astype(str), *DECLARED.values()):
        same(dataset.featuriser.transform(new), ONE_HOT)


@pytest.mark.parametrize("ending", ["parquet", "feather"])
def test_a_saved_frame_keeps_its_categories(tmp_path, ending):
    frame = DECLARED["pandas"].assign(kind=pd.Categorical([1, 2, None, 1]))
    getattr(frame, f"to_{ending}")(tmp_path / f"t.{ending}")
    dataset = load(tmp_path / f"t.{ending}", label="kind")
    same(dataset.features, ONE_HOT)
    assert dataset.labels.values.tolist() == [0, 1, -1, 0]


def test_a_declared_category_is_never_taken_for_an_id_and_truth_stays_one_feature():
    frame = pd.DataFrame({"shop_id": np.arange(60) % 20, "ok": ["yes", "no"] * 30})
    assert dataset_from_arrays(frame.astype("category")).features.shape == (60, 21)


def test_measurements_packed_as_a_dictionary_stay_numbers():
    values = np.arange(100) / 8
    table = pa.table({"x": pa.array(values).dictionary_encode()})
    same(dataset_from_arrays(table).features[:, 0], values)


@pytest.mark.parametrize(
    "categorical",
    ["shop", ["Shop"], 1, [-1], np.array([1]), [False, True], FRAME.dtypes == "int64"],
)
def test_categorical_takes_names_positions_or_a_mask(categorical):
    same(dataset_from_arrays(FRAME, categorical=categorical).features, ONE_HOT)


def test_a_matrix_with_categories_still_matches_new_rows_by_position(tmp_path):
    dataset = dataset_from_arrays(np.c_[np.ones(4), X], categorical=[2])
    same(dataset.features, ONE_HOT)
    featuriser = load_featuriser(dataset.featuriser.state())
    assert (featuriser.input_names, featuriser.input_width) == (None, 3)
    named = FRAME.assign(one=1)[["one", "w", "shop"]]
    for new in (named, named.to_numpy(), named.astype(str).to_numpy(), named.to_numpy().tolist()):
        same(featuriser.transform(new), ONE_HOT)
    np.savetxt(tmp_path / "new.csv", named, delimiter=",")
    same(new_rows(tmp_path / "new.csv", featuriser)[1], ONE_HOT)
    same(featuriser.transform([[1, 2, 99], [1, 3, np.nan]]), [[2, 0, 0, 0], [3, 0, 0, 0]])
    with pytest.raises(InputError, match="expecting 3"):
        featuriser.transform(FRAME)


def test_a_code_stored_in_scientific_notation_still_matches():
    featuriser = dataset_from_arrays(FRAME, categorical="shop").featuriser
    weight, shop = featuriser.columns
    stored = replace(shop, categories=["1.2345678901e+10", "30", "7"])
    same(replace(featuriser, columns=[weight, stored]).transform(FRAME.astype(float)), ONE_HOT)


@pytest.mark.parametrize(
    ("X", "categorical", "message"),
    [
        (FRAME, "shpo", "Did you mean 'shop'"),
        (X, "shop", "no column 'shop'"),
        (X, [2], "positions from 0 to 1"),
        (X, [0.5], "0.5 is no column"),
        (X, [True], "1 flags"),
        (scipy.sparse.csr_array(X), [1], "dense X"),
    ],
)
def test_a_wrong_choice_of_categories_is_refused(X, categorical, message):
    with pytest.raises(InputError, match=message):
        dataset_from_arrays(X, categorical=categorical)


def test_the_bins_of_pandas_cut_are_categories():
    frame = FRAME.assign(shop=pd.cut([1, 7, np.nan, 2], [0, 5, 10]))
    dataset = dataset_from_arrays(frame)
    assert dataset.featuriser.feature_names == ["w", "shop=(0, 5]", "shop=(5, 10]"]
    same(dataset.featuriser.transform(frame[1:]), np.c_[WEIGHT, [1, 0, 0, 1], [0, 1, 0, 0]][1:])


def test_a_stored_category_with_a_full_stop_keeps_its_own_code():
    column = Column("city", "category", categories=["lyon", "lyon.", "bern"], codes=[0, 1, 2])
    cells = pa.array(["Lyon.", "Lyon", "Bern."])
    assert column.values(cells, None)[:, 0].tolist() == [1, 0, 2]
