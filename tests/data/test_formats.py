import datetime
import json
import pickle
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import limits, matrices
from mdrl_scale.errors import InputError
from mdrl_scale.load import load_dataset
from mdrl_scale.runtime.job import Job
from tests.support.tables import csv_of, labels_of, load, refusal, same, write

X = np.random.default_rng(0).integers(0, 100, (12, 4)).astype(np.float32)
KINDS = ["a", "b", None] * 4
TABLE = pa.table({**{f"x{n}": X[:, n] + 0.5 for n in range(4)}, "kind": KINDS})
SHARED = Path(__file__).parents[3] / "shared" / "data"


def save_workbook(path, table):
    book = openpyxl.Workbook()
    for row in [table.column_names, *(list(row.values()) for row in table.to_pylist())]:
        book.active.append(row)
    book.save(path)


def save_stream(path, table):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def save_fvecs(path, X):
    np.hstack([np.full((len(X), 1), X.shape[1], "<i4").view("<f4"), X]).tofile(path)


def save_bfloat16(path, X):
    entry = {"dtype": "BF16", "shape": X.shape, "data_offsets": [0, 2 * X.size]}
    header = json.dumps({"x": entry}).encode()
    data = (X.view(np.uint32) >> 16).astype("<u2").tobytes()
    write(path, len(header).to_bytes(8, "little") + header + data)


TABLES = {
    "t.parquet": lambda path, table: pq.write_table(table, path, row_group_size=5),
    "t.arrow": lambda path, table: pyarrow.feather.write_feather(table, path),
    "t.arrows": save_stream,
    "t.jsonl": lambda path, table: write(path, "\n".join(map(json.dumps, table.to_pylist()))),
    "t.json": lambda path, table: write(path, json.dumps(table.to_pylist(), indent=1)),
    "t.xlsx": save_workbook,
}
ARRAYS = {
    "a.npy": np.save,
    "half.npy": lambda path, X: np.save(path, X.astype(np.float16)),
    "bytes.npy": lambda path, X: np.save(path, X.astype(np.uint8)),
    "swapped.npy": lambda path, X: np.save(path, X.astype(">f8")),
    "fortran.npy": lambda path, X: np.save(path, np.asfortranarray(X)),
    "images.npy": lambda path, X: np.save(path, X.reshape(-1, 2, 2)),
    "a.npz": np.savez_compressed,
    "sparse.npz": lambda path, X: scipy.sparse.save_npz(path, scipy.sparse.csc_array(X)),
    "a.safetensors": lambda path, X: safetensors.numpy.save_file({"x": X, "n": X[:, 0] + 0}, path),
    "bfloat.safetensors": save_bfloat16,
    "a.fvecs": save_fvecs,
    "a.fbin": lambda path, X: write(path, np.array(X.shape, "<u4").tobytes() + X.tobytes()),
}


@pytest.mark.parametrize("name", TABLES)
def test_table_formats_whole_and_truncated(tmp_path, name):
    TABLES[name](tmp_path / name, TABLE)
    dataset = load(tmp_path / name, label="kind")
    same(dataset.features, X + 0.5)
    assert labels_of(dataset) == KINDS
    assert dataset.from_text == name.endswith(("jsonl", "json", "xlsx"))
    path = write(tmp_path / name, (tmp_path / name).read_bytes()[:-30])
    assert path in refusal(path, label="kind")
    assert "truncated" in refusal(path, label="kind")


@pytest.mark.parametrize("name", ARRAYS)
def test_array_formats_whole_and_truncated(tmp_path, name, monkeypatch):
    monkeypatch.setattr(matrices, "HELD_BYTES", 0)
    ARRAYS[name](tmp_path / name, X)
    dataset = load(tmp_path / name)
    same(dataset.features, X)
    same(dataset.features[np.array([7, 0, 7, 11])], X[[7, 0, 7, 11]])
    assert dataset.features[2:5].dtype == np.float32
    assert (dataset.sparse is not None) == (name == "sparse.npz")
    path = write(tmp_path / name, (tmp_path / name).read_bytes()[:-6])
    assert f"{path} is truncated" in refusal(path)


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float32(), 4)])
def test_a_list_column_is_the_embedding(tmp_path, kind):
    pq.write_table(pa.table({"v": pa.array(X.tolist(), kind)}), tmp_path / "t.parquet")
    dataset = load(tmp_path / "t.parquet")
    same(dataset.features, X)
    same(dataset.featuriser.transform(X), X)


def test_lists_of_unequal_length_are_refused(tmp_path):
    path = write(tmp_path / "t.jsonl", '{"v": [1, 2]}\n\n{"v": [3]}\n{"v": [4, 5]}\n')
    assert "line 3, column 'v' has 1 values" in refusal(path)


def test_json_keeps_ids_exact_and_takes_late_and_nested_keys(tmp_path):
    rows = [
        {"id": 10**20 + 1, "m": {"a": 1}},
        {"id": 10**20 + 2, "m": {"a": "2.5"}, "kind": "2024-01-01"},
        {"id": 3, "m": {"a": 4}, "kind": "2024-01-02"},
    ]
    path = write(tmp_path / "t.jsonl", "\n".join(map(json.dumps, rows)))
    dataset = load(path, label="kind", id="id")
    assert dataset.ids.to_pylist() == [str(row["id"]) for row in rows]
    assert labels_of(dataset) == [None, "2024-01-01", "2024-01-02"]
    same(dataset.features, [[1], [2.5], [4]])


def test_a_workbook_with_a_cover_sheet_a_title_and_formats(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Rows")
    for row in (
        [None, "Survey"],
        [],
        [None, "id", "day", "size", "ok"],
        [None, 7, datetime.date(1970, 1, 3), 1.125, True],
        [None, 12, datetime.datetime(1970, 1, 5, 12), "#N/A", False],
        [None, 13, datetime.date(1970, 1, 9), "2.5", True],
    ):
        sheet.append(row)
    for row in (4, 5, 6):
        sheet.cell(row, 2).number_format = "000"
    book.save(tmp_path / "t.xlsx")
    dataset = load(tmp_path / "t.xlsx", id="id", label="ok")
    same(dataset.features, [[2, 1.125], [4.5, 1.8125], [8, 2.5]])
    assert dataset.ids.to_pylist() == ["007", "012", "013"]
    assert labels_of(dataset) == [True, False, True]
    assert "'Sheet', 'Rows'" in refusal(tmp_path / "t.xlsx", sheet="Other")


@pytest.mark.parametrize("ending", ["npy", "parquet", "csv"])
def test_shards_come_in_natural_order(tmp_path, ending):
    for number in range(12):
        path = tmp_path / f"part-{number}.{ending}"
        columns = {f"x{n}": X[number : number + 1, n] + 0.5 for n in range(4)[:: (-1) ** number]}
        if ending == "parquet":
            pq.write_table(pa.table(columns), path)
        else:
            write(path, X[number : number + 1] + 0.5 if ending == "npy" else csv_of(**columns))
    write(tmp_path / "README.txt", "notes")
    write(tmp_path / "_SUCCESS", "")
    labels = write(tmp_path / "labels.npy", np.arange(12) % 3 - 1)
    same(load(tmp_path, labels=labels).features, X + 0.5)
    same(load(tmp_path / f"part-*.{ending}").features, X + 0.5)


def test_shards_that_disagree_are_refused(tmp_path):
    write(tmp_path / "1.npy", X)
    write(tmp_path / "2.npy", X[:, :3])
    assert "2.npy has 3 columns" in refusal(tmp_path)
    write(tmp_path / "1.csv", "a,b\n1,2\n")
    write(tmp_path / "2.csv", "a,c\n1,2\n")
    assert "different formats" in refusal(tmp_path)
    assert "differ in the columns 'b', 'c'" in refusal(tmp_path / "*.csv")


def test_paths_and_columns_may_hold_any_character(tmp_path):
    path = write(tmp_path / "données [1], a=b.csv", 'x,"espèce (a=b), [c]"\n1,a\n2,b\n')
    assert labels_of(load(path, label="espèce (a=b), [c]")) == ["a", "b"]
    assert f"Did you mean {path}?" in refusal(path[:-1])


def test_named_arrays_hold_labels_ids_and_truth(tmp_path):
    truth = np.arange(12) % 3
    y, names = np.where(np.arange(12) < 2, truth, -1), np.array(list("abcdefghijkl"))
    np.savez(tmp_path / "a.npz", features=X, other=2 * X, y=y, truth=truth, name=names)
    assert "data.features=NAME" in refusal(tmp_path / "a.npz", label="y")
    dataset = load(tmp_path / "a.npz", label="y", truth="truth", id="name", features="features")
    same(dataset.features, X)
    assert dataset.labels.values.tolist() == y.tolist()
    assert dataset.truth.tolist() == truth.tolist()
    assert dataset.rows_of(["c", "a"]).tolist() == [2, 0]


def test_pickles_are_never_loaded(tmp_path):
    objects = np.array([[{}, 1]], object)
    np.savez(tmp_path / "a.npz", objects)
    for path in (
        write(tmp_path / "a.npy", objects),
        tmp_path / "a.npz",
        write(tmp_path / "a.pkl", pickle.dumps(X)),
        write(tmp_path / "b.npy", pickle.dumps(X)),
    ):
        assert "pickle" in refusal(path).removeprefix(str(path))
    features = write(tmp_path / "x.npy", X)
    assert "pickled" in refusal(features, labels=str(tmp_path / "a.npy"))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (X[:0], "is empty"),
        (X[:, :0], "is empty"),
        (X[:, 0], "no array that could hold features"),
        (X + 1j, "Complex"),
        (X.astype(str), "Give numbers"),
        (np.where(X[5, 2] == X, np.inf, 0), "row 5 (counting from 0), column 2"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, array, message):
    assert message in refusal(write(tmp_path / "a.npy", array))


def test_archives_that_expand_too_far_or_point_outside_are_refused(tmp_path, monkeypatch):
    parts = {"data": [1.0], "indices": [9], "indptr": [0, 1], "shape": [1, 2], "format": "csr"}
    np.savez(tmp_path / "sparse.npz", **parts)
    assert "damaged" in refusal(tmp_path / "sparse.npz")
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 1 << 20)
    np.savez_compressed(tmp_path / "a.npz", np.zeros((1 << 18, 2)))
    assert "500 times its size" in refusal(tmp_path / "a.npz")
    monkeypatch.setattr(limits, "LARGEST_WORKBOOK", 100)
    save_workbook(tmp_path / "t.xlsx", TABLE)
    assert "limit for a workbook" in refusal(tmp_path / "t.xlsx")


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    cuts=st.lists(st.integers(0, 3000), max_size=3),
    rows=st.lists(st.integers(0, 2999), max_size=30),
    span=st.slices(3000),
    order=st.sampled_from("CF"),
)
def test_rows_on_disk_index_like_an_array(tmp_path_factory, cuts, rows, span, order):
    folder = tmp_path_factory.mktemp("shards")
    values = np.arange(24_000, dtype=np.float32).reshape(3000, 8)
    for number, part in enumerate(np.split(values, sorted(cuts))):
        write(folder / f"{number}.npy", np.asarray(part, order=order))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matrices, "HELD_BYTES", 0)
        features = load(folder).features
    np.testing.assert_array_equal(features[np.array(rows, int)], values[rows])
    np.testing.assert_array_equal(features[span], values[span])


def test_the_demo_draws_its_labels_by_seed():
    first, second = (load_dataset(DataSettings(), Job(seed=seed)) for seed in (0, 1))
    assert np.bincount(first.labels.values + 1).tolist() == [1697] + [10] * 10
    assert (first.labels.values == first.truth)[first.labels.values >= 0].all()
    assert first.key == second.key
    assert (first.labels.values != second.labels.values).any()
    with pytest.raises(InputError, match=r"data\.path"):
        load_dataset(DataSettings(label="kind"), Job())


@pytest.mark.skipif(not SHARED.exists(), reason="the public data sets are not beside the checkout")
def test_public_sets():
    assert load(SHARED / "vehicle.csv", label="class").features.shape == (846, 18)
    assert load(SHARED / "mnist_5k.npz", truth="truth").features.shape == (5000, 784)
    nodes, edges = (str(SHARED / "cora" / name) for name in ("nodes.csv", "edges.csv"))
    cora = load(SHARED / "cora/features.npz", labels=nodes, label="truth", edges=edges)
    assert (cora.sparse.shape, cora.edges.nnz, len(cora.labels.target.classes)) == (
        (2708, 1433),
        2 * 5278,
        7,
    )


@pytest.mark.parametrize("ending", [".csv", ""])
def test_a_glob_skips_what_a_folder_skips(tmp_path, ending):
    folder = tmp_path / "_out"
    for number in range(2):
        write(folder / f"part-{number}{ending}", csv_of(x=X[6 * number : 6 * number + 6, 0] + 0.5))
    for name in ("_SUCCESS", ".part-0.crc", "part-0.md5", "~$part.csv", "_temporary/0/part-0.csv"):
        write(folder / name, "")
    if ending:
        write(folder / "README.md", "notes")
        write(folder / "schema.json", "{}")
    for pattern in ("*", "**/*", "part-*", *[""] * bool(ending)):
        same(load(folder / pattern).features, X[:, :1] + 0.5)


def test_a_glob_may_ask_for_files_that_a_folder_skips(tmp_path):
    write(tmp_path / "_part-0.npy", X)
    same(load(tmp_path / "_part-*").features, X)
