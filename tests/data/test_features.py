import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdrl_scale.data import load_featuriser
from mdrl_scale.errors import InputError
from mdrl_scale.store import load_bundle, save_bundle
from tests.support.tables import csv_of, load, new_rows, refusal, same, write

N = 60
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=N).round(3)
MIXED = csv_of(
    name=["n1", "n2", "n3", "n4"],
    size=[1, "NA", 4, "?"],
    colour=["red", " Red", "blue", ""],
    fresh=["yes", "No", "TRUE", "false"],
    day=["1970-01-02", "1970-01-03", "", "1970-01-07"],
    site=[5, 5, 5, 5],
    notes=["", "", "", ""],
    kind=["a", "b", "", ""],
)


def test_mixed_columns_are_encoded_and_reported(tmp_path):
    dataset = load(write(tmp_path / "t.csv", MIXED), label="kind")
    assert dataset.featuriser.feature_names == ["size", "colour=blue", "colour=red", "fresh", "day"]
    same(dataset.features, [[1, 0, 1, 1, 1], [2.5, 0, 1, 0, 2], [4, 1, 0, 1, 3], [2.5, 0, 0, 0, 6]])
    notes = " ".join(dataset.notes)
    for part in ("identifier: 'name'", "constant: 'site'", "empty: 'notes'", "'size' (2)"):
        assert part in notes


def test_the_saved_encoding_reads_new_rows_by_name(tmp_path):
    fitted = load(write(tmp_path / "t.csv", MIXED), label="kind", id="name").featuriser
    save_bundle(tmp_path / "state", fitted.state())
    featuriser = load_featuriser(load_bundle(tmp_path / "state"))
    text = "kind;Day;fresh;extra;colour;size;name\n"
    text += "z;02.01.1970;no;x;green;;=q\n;13.01.1970;yes;y;RED;1,5;r\n"
    ids, features = new_rows(write(tmp_path / "new.csv", text), featuriser)
    assert ids == ["=q", "r"]
    same(features, [[2.5, 0, 0, 0, 1], [1.5, 0, 1, 1, 12]])
    path = write(tmp_path / "new.csv", "size,colour,fresh,day\n1,red,no,\n")
    assert new_rows(path, featuriser)[0] == [0]
    with pytest.raises(InputError, match="lacks the columns 'colour', 'day'"):
        new_rows(write(tmp_path / "new.csv", "size,fresh\n1,no\n"), featuriser)


def test_an_array_model_reads_arrays_and_tables_of_its_width(tmp_path):
    X = np.array([[1, 7, np.nan], [2, 7, 4], [6, 7, 8]])
    dataset = load(write(tmp_path / "x.npy", X))
    expected = np.nan_to_num(X, nan=6)
    same(dataset.features, expected)  # the constant column stays
    same(new_rows(tmp_path / "x.npy", dataset.featuriser)[1], expected)
    same(new_rows(write(tmp_path / "x.csv", "a,b,c\n1,7,\n"), dataset.featuriser)[1], expected[:1])
    with pytest.raises(InputError, match="has 2 features"):
        new_rows(write(tmp_path / "x.npy", X[:, :2]), dataset.featuriser)


def test_labels_and_truth_change_neither_features_nor_key(tmp_path):
    first = load(write(tmp_path / "a.csv", csv_of(x=NOISE, k=[0, 1] * 30)), label="k")
    text = csv_of(t=[1, 2] * 30, k=[1, 2, ""] * 20, x=NOISE)
    assert load(write(tmp_path / "b.csv", text), label="k", truth="t").key == first.key
    assert load(write(tmp_path / "c.csv", csv_of(x=NOISE[::-1]))).key != first.key


@pytest.mark.parametrize("name", ["t.csv", "t.npy"])
def test_huge_offsets_are_removed_before_float32(tmp_path, name):
    X = np.c_[1e12 + NOISE, 1e-9 * NOISE, 1e9 * NOISE + 0.5]
    content = X if name == "t.npy" else csv_of(a=X[:, 0], b=X[:, 1], c=X[:, 2])
    dataset = load(write(tmp_path / name, content))
    np.testing.assert_allclose(dataset.features[:, 0], NOISE - NOISE.min(), atol=2e-4)
    same(dataset.features[:, 1:], X[:, 1:])
    same(new_rows(tmp_path / name, dataset.featuriser)[1], dataset.features)


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("n", np.arange(N), False),
        ("n", np.arange(N) + 1001, False),
        ("n", np.arange(N)[::-1], False),
        ("n", RANDOM.permutation(N), False),
        ("n", np.delete(np.arange(N + 2), [9, 30]), False),
        ("Unnamed: 0", 3 * np.arange(N), False),
        ("customer_id", RANDOM.integers(0, 10**9, N), False),
        ("PatientID", np.arange(N) // 2 * 7, False),
        ("Sample code number", RANDOM.integers(10**5, 10**7, N), False),
        ("subject_id", np.arange(N) // 4, False),
        ("subject_id", [f"s{n // 4}" for n in range(N)], False),
        ("code", [f"u{n}" for n in range(N)], False),
        ("income", RANDOM.integers(0, 10**6, N), True),
        ("income", np.sort(RANDOM.integers(0, 10**6, N)), True),
        ("age", np.sort(RANDOM.integers(20, 50, N)), True),
        ("acid", RANDOM.permutation(1000)[:N], True),
        ("price index", RANDOM.permutation(1000)[:N], True),
        ("store_id", np.arange(N) % 3, True),
    ],
)
def test_identifiers_are_dropped_and_whole_number_features_kept(tmp_path, name, values, kept):
    path = write(tmp_path / "t.csv", csv_of(x=NOISE, **{name: values}))
    dataset = load(path)
    assert dataset.featuriser.feature_names == ["x", name][: 1 + kept]
    assert kept or repr(name) in dataset.notes[0]
    assert load(path, features=["x", name]).features.shape[1] > 1


def test_a_row_number_that_restarts_in_each_shard_is_dropped(tmp_path):
    for shard in range(3):
        write(tmp_path / f"{shard}.csv", csv_of(n=range(N), x=NOISE + shard))
    assert load(tmp_path).featuriser.feature_names == ["x"]


def test_settings_choose_columns_and_their_kinds(tmp_path):
    text = csv_of(a=[1, -999, 3, "lost"], zip=[10, 20, 10, 20.0], b=[1, 2, 3, 5])
    path = write(tmp_path / "t.csv", text)
    dataset = load(path, missing=[-999, "lost"], categorical="zip", ignore=["B"])
    same(dataset.features, [[1, 1, 0], [2, 0, 1], [3, 1, 0], [2, 0, 1]])
    assert "data.ignore" in refusal(path, ignore="bb")
    assert "Did you mean 'zip'?" in refusal(path, label="zipp")
    assert "no column to learn from" in refusal(path, features="b", ignore="b")


def test_one_unit_is_stripped_and_a_second_refused(tmp_path):
    path = write(tmp_path / "t.csv", "w;t\n1,5 kg;20°C\n2kg;-3 °C\n4 KG;7°C\n")
    same(load(path).features, [[1.5, 20], [2, -3], [4, 7]])
    path = write(tmp_path / "t.csv", "x,w\n1,1.5 kg\n2,2 kg\n3,400 g\n")
    assert "line 4, column 'w': '400 g'" in refusal(path)


def test_a_rare_third_answer_makes_yes_and_no_categories(tmp_path):
    dataset = load(write(tmp_path / "t.csv", csv_of(a=["yes", "no"] * 50 + ["unsure"])))
    assert dataset.featuriser.feature_names == ["a=no", "a=unsure", "a=yes"]


def test_a_column_never_stands_in_for_its_twin_in_another_case(tmp_path):
    featuriser = load(write(tmp_path / "t.csv", "r,R\n1,2\n3,5\n")).featuriser
    with pytest.raises(InputError, match="lacks the column 'R'"):
        new_rows(write(tmp_path / "new.csv", "r,z\n1,2\n"), featuriser)


def test_few_numbers_among_words_are_categories_and_rare_ones_share_zero(tmp_path):
    doors = load(write(tmp_path / "t.csv", csv_of(d=["2", "4", "5+"] * 4)))
    assert doors.featuriser.feature_names == ["d=2", "d=4", "d=5+"]
    towns = [f"t{n}" for n in range(64)] * 3 + ["rare"]
    features = load(write(tmp_path / "t.csv", csv_of(town=towns))).features
    assert features.shape == (193, 64)
    assert features.sum(axis=1).tolist() == [1] * 192 + [0]


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01T00:00:00", "2024-03-15 18:00"],
        ["2024-02-01T02:00:00+02:00", "2024-03-15T18:00:00.000Z"],
        ["01/02/2024", "15/03/2024 18:00:00"],
        ["2/1/24", "3/15/24 6:00 PM"],
        ["01.02.2024", "15.03.2024 18:00"],
        ["1-Feb-24", "15 March 2024 18:00"],
        ["February 1 2024", "Mar 15 2024 18:00"],
        [datetime.datetime(2024, 2, 1), datetime.datetime(2024, 3, 15, 18)],
    ],
)
def test_dates_become_days(tmp_path, cells):
    pq.write_table(pa.table({"day": cells}), tmp_path / "t.parquet")
    dataset = load(tmp_path / "t.parquet")
    same(dataset.features + dataset.featuriser.offsets, [[19754], [19797.75]])


def test_dates_that_read_two_ways_are_refused_until_settled(tmp_path):
    path = write(tmp_path / "t.csv", "x,day\n1,01/01/1970\n2,01/02/1970\n")
    assert "line 3, column 'day'" in refusal(path)
    assert "data.day_first" in refusal(path)
    same(load(path, day_first=True).features[:, 1], [0, 31])
    same(load(path, day_first=False).features[:, 1], [0, 1])
