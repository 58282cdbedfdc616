import csv
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdrl_scale.data.formats import batch, chunks
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays
from tests.support.tables import load, new_rows, refusal, same, write

RANDOM = np.random.default_rng(0)
# Eighths are exact in every type and every way of printing.
V = (RANDOM.integers(-40, 40, (30, 24)) * (RANDOM.random((30, 24)) < 0.6) / 8).astype(np.float32)
LISTS = V.tolist()
WEIGHT = RANDOM.normal(size=30).round(2).tolist()
SPARK = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def joined(row, form="{}", gap=", "):
    return gap.join(form.format(value) for value in row.tolist())


def spark(row, sparse):
    if not sparse:
        return {"type": 1, "values": row.tolist()}
    places = np.flatnonzero(row)
    return {"type": 0, "size": len(row), "indices": places.tolist(), "values": row[places].tolist()}


def spark_text(row):
    places = np.flatnonzero(row)
    if len(places) % 2:
        return f"[{joined(row, gap=',')}]"
    return f"({len(row)},[{joined(places, gap=',')}],[{joined(row[places], gap=',')}])"


PRINTED = {
    "numpy str": str,
    "numpy repr": repr,
    "numpy scalars": lambda row: str(list(row)),
    "batch of one": lambda row: str(row[None]),
    "scientific": lambda row: f"[{joined(row, '{:.6e}', ' ')}]",
    "tensor": lambda row: f"tensor([{joined(row)}])",
    "gpu tensor": lambda row: f"tensor([[{joined(row)}]], device='cuda:0',\n  grad_fn=<Tanh0>)",
    "tensor scalars": lambda row: "[" + joined(row, "tensor({}, device='cuda:0')") + "]",
    "tensorflow": lambda row: f"tf.Tensor(\n{row}, shape=(24,), dtype=float32)",
    "tuple": lambda row: str(tuple(row.tolist())),
    "tuple of scalars": lambda row: str(tuple(row)),
    "postgres": lambda row: "{" + joined(row, gap=",") + "}",
    "spark": spark_text,
    "array in a list": lambda row: str([row]),
    "tensor in a list": lambda row: f"[tensor([{joined(row)}])]",
    "r": lambda row: f"c({joined(row)})",
}


def save(path, cells):
    rows = list(zip(cells, WEIGHT, strict=True))
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("v", "w"), *rows])
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in [("v", "w"), *rows]:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".jsonl":
        write(path, "".join(json.dumps({"v": v, "w": w}) + "\n" for v, w in rows))
    else:
        pq.write_table(pa.table({"v": cells, "w": WEIGHT}), path)
    return path


def frame(cells):
    return pd.DataFrame({"v": pd.Series(list(cells), dtype=object), "w": WEIGHT})


def expected(*missing):
    values = V.astype(np.float64)
    values[list(missing)] = np.delete(values, list(missing), axis=0).mean(axis=0)
    return np.c_[values, WEIGHT]


def replaced(cells, row, cell):
    return [*cells[:row], cell, *cells[row + 1 :]]


@pytest.mark.parametrize("name", PRINTED)
def test_printed_vectors_are_read_for_fitting_and_predicting(tmp_path, name):
    cells = replaced([PRINTED[name](row) for row in V], 4, "NA")
    path = save(tmp_path / "t.csv", cells)
    same(load(path).features, expected(4))
    same(dataset_from_arrays(frame(cells)).features, expected(4))
    featuriser = load(save(tmp_path / "t.parquet", replaced(LISTS, 4, None))).featuriser
    same(new_rows(path, featuriser)[1], expected(4))
    same(featuriser.transform(frame(cells)), expected(4))


@pytest.mark.parametrize("odd", ["NA", "None", "null", "nan", "[]", "[nan]", "", " ", "lost"])
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.jsonl", "t.parquet"])
def test_an_odd_cell_is_a_missing_row(tmp_path, monkeypatch, name, odd):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1000)
    for row in (0, 29):
        cells = replaced(LISTS if "json" in name else list(map(str, LISTS)), row, odd)
        same(load(save(tmp_path / name, cells), missing="lost").features, expected(row))


@pytest.mark.parametrize("odd", ["NA", None, np.nan, pd.NA, [], np.array([]), np.array(np.nan)])
@pytest.mark.parametrize("row", [0, 29])
def test_an_odd_cell_in_a_frame_is_a_missing_row(odd, row):
    for cells in (LISTS, list(V), list(V[:, None]), list(map(tuple, LISTS))):
        same(dataset_from_arrays(frame(replaced(cells, row, odd))).features, expected(row))


def test_other_containers_of_vectors(tmp_path):
    import torch

    same(dataset_from_arrays(frame(torch.tensor(V, requires_grad=True))).features, expected())
    same(dataset_from_arrays(pl.DataFrame({"v": V, "w": WEIGHT})).features, expected())
    for cells in (pa.FixedShapeTensorArray.from_numpy_ndarray(V), V[:, None].tolist()):
        same(load(save(tmp_path / "t.parquet", cells)).features, expected())
    same(load(save(tmp_path / "t.parquet", replaced(LISTS, 0, []))).features, expected(0))


def test_a_missing_item_is_filled_alone(tmp_path):
    path = write(tmp_path / "t.csv", 'v\n"[1, None]"\n"[2, 4]"\n"[nan, 6]"\n')
    same(load(path).features, [[1, 5], [2, 4], [1.5, 6]])


@pytest.mark.parametrize("sparse", [[False], [True], [True, False, False]])
def test_spark_vectors(tmp_path, monkeypatch, sparse):
    monkeypatch.setattr(batch, "_MOST_VALUES", 200)
    cells = replaced([spark(row, sparse[n % len(sparse)]) for n, row in enumerate(V)], 3, None)
    paths = save(tmp_path / "t.parquet", pa.array(cells, SPARK)), save(tmp_path / "t.jsonl", cells)
    for path, other in (paths, paths[::-1]):
        dataset = load(path)
        same(dataset.features, expected(3))
        same(new_rows(other, dataset.featuriser)[1], expected(3))
    for rows in (pd.read_parquet(paths[0]), frame(cells), frame(replaced(cells, 3, "NA"))):
        same(dataset_from_arrays(rows).features, expected(3))
    same(load(paths[1], features="v.values").features, expected(3)[:, :-1])


@pytest.mark.parametrize("indices", [[24], [-1], [0, 1]])
def test_a_sparse_vector_with_wrong_indices_is_refused(tmp_path, monkeypatch, indices):
    monkeypatch.setattr(batch, "_MOST_VALUES", 200)
    wrong = {"type": 0, "size": 24, "indices": indices, "values": [1.0]}
    cells = replaced([spark(row, True) for row in V], 20, wrong)
    assert "row 20 " in refusal(save(tmp_path / "t.parquet", pa.array(cells, SPARK)))
    assert "line 21," in refusal(save(tmp_path / "t.jsonl", cells))


@pytest.mark.parametrize("row", [0, 29])
@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("timeout", ": 'timeout' is not a vector of 24"),
        ("[1.5, 2]", " has 2 values, and other rows have 24"),
        ("7", " has 1 values"),
        (str(LISTS[0]).replace("0.0", "x", 1), ": '["),
        ("[1. 2. 3. ... 4. 5. 6.]", ": the vector was printed with '...'"),
        (str(LISTS[0])[:-2], ": the vector is cut off"),
    ],
)
def test_a_wrong_cell_is_refused_by_row(tmp_path, row, cell, message):
    cells = replaced(list(map(str, LISTS)), row, cell)
    path = save(tmp_path / "t.csv", cells)
    assert f"line {row + 2}, column 'v'{message}" in refusal(path)
    with pytest.raises(InputError, match=f"line {row + 2}, column 'v'"):
        new_rows(path, dataset_from_arrays(frame(V)).featuriser)
    with pytest.raises(InputError, match=f"row {row} .*column 'v'"):
        dataset_from_arrays(frame(replaced(list(V), row, cell)))


@pytest.mark.parametrize(
    "printed",
    [
        str,
        repr,
        lambda row: str([row]),
        lambda row: str(row.tolist())[:46] + "...",
        lambda row: str(list(row))[:46] + "...",
    ],
)
def test_vectors_printed_with_dots_are_refused(tmp_path, printed):
    path = save(tmp_path / "t.csv", [printed(row) for row in RANDOM.normal(size=(30, 1001))])
    assert "column 'v': the vector was printed with '...'" in refusal(path)
    assert "tolist()" in refusal(path)


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["[0, 5]", "[0, 5]", "(5, 9]"] * 10, ["v=(5, 9]", "v=[0, 5]"]),
        (["(1, 2)", "(3, 4)"] * 15, ["v=(1, 2)", "v=(3, 4)"]),
        (["[a]", "[]"] * 15, ["v=[]", "v=[a]"]),
        ([f"({n * n + 1},200)" for n in range(30)], ["v"]),
        ([str(list(range(n, n + n % 4))) for n in range(30)], []),
        ([str(list(range(n, n + 1 + n % 2))) for n in range(30)], []),
        ([f"[{n}] the parcel was late ..." for n in range(30)], []),
        ([f"(555) 123 {4000 + n}" for n in range(30)], []),
    ],
    ids=["bins", "few pairs", "tags", "debts", "sets of ids", "one or two ids", "dots", "phones"],
)
def test_brackets_alone_make_no_vector(tmp_path, cells, names):
    assert load(save(tmp_path / "t.csv", cells)).featuriser.feature_names == [*names, "w"]


@pytest.mark.parametrize("odd", ["timeout", "0"])
def test_vectors_among_many_odd_cells_are_no_categories(tmp_path, odd):
    path = save(tmp_path / "t.csv", [*map(str, LISTS[:8]), *[odd] * 22])
    assert "line 10, column 'v'" in refusal(path)
    same(load(path, missing=odd).features, expected(*range(8, 30)))


def test_vectors_that_are_all_cut_off_are_refused(tmp_path):
    path = save(
        tmp_path / "t.csv", [f"[{joined(row, '{:+.3f}')}]".replace("+", " ")[:85] for row in V]
    )
    assert "line 2, column 'v': the vector is cut off after 85 characters" in refusal(path)


def test_a_list_of_several_arrays_is_not_read_as_their_first_numbers(tmp_path):
    assert "not read" in refusal(save(tmp_path / "t.csv", [str([row, row]) for row in V]))
