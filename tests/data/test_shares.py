"""Ranks that each read their own share get, between them, what one process does."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import chunks, tables
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays, read_new_rows
from tests.support.tables import csv_of, load, new_rows, refusal, write
from tests.support.threads import on_threads

X = np.random.default_rng(0).normal(size=(301, 2)).round(3)
NAMES = [f"r{n}" for n in range(301)]
PLAIN = dataset_from_arrays(X).featuriser
BY_NAME = dataset_from_arrays(pa.table({"a": X[:, 0], "b": X[:, 1]})).featuriser


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 400)


def save(path, X, names=NAMES):
    path.parent.mkdir(exist_ok=True)
    table, kind = pa.table({"name": names, "a": X[:, 0], "b": X[:, 1]}), path.suffix
    if kind in (".csv", ".gz"):
        text = csv_of(**table.to_pydict()).encode()
        write(path, gzip.compress(text) if kind == ".gz" else text)
    elif kind == ".jsonl":
        write(path, "".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    elif kind == ".parquet":
        pq.write_table(table, path, row_group_size=70)
    elif kind == ".arrow":
        pyarrow.feather.write_feather(table, path, chunksize=70)
    elif kind == ".npz":
        sp.save_npz(path, sp.csr_matrix(X))
    else:
        np.save(path, X)


def laid_out(folder, kind, cuts, X=X, names=NAMES):
    for number, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(X)], strict=True)):
        save(folder / f"rows/{number}.{kind}", X[start:stop], names[start:stop])
    return folder / "rows", PLAIN if kind.startswith("np") else BY_NAME


def shares(size, path, featuriser, **settings):
    def read(ranks):
        found = list(read_new_rows(DataSettings(str(path), **settings), featuriser, ranks))
        ids = [name for part, _ in found for name in part.to_pylist()]
        return ids, [row for _, block in found for row in block.tolist()]

    return on_threads(size, read)


def together(found):
    return [[item for share in found for item in share[part]] for part in (0, 1)]


@pytest.mark.parametrize("cuts", [[], [10, 11, 200]])
@pytest.mark.parametrize("kind", ["csv", "csv.gz", "jsonl", "parquet", "arrow", "npy", "npz"])
def test_every_row_is_read_once_and_in_order(tmp_path, kind, cuts):
    path, featuriser = laid_out(tmp_path, kind, cuts)
    for named in ({}, {"id": "name"})[: 1 if featuriser is PLAIN else 2]:
        found = shares(3, path, featuriser, **named)
        assert together(found) == [NAMES if named else list(range(301)), X.astype("f4").tolist()]
        assert all(50 < len(ids) < 150 for ids, _ in found)


@pytest.mark.parametrize("kind", ["csv", "parquet", "npy"])
def test_there_may_be_more_ranks_than_rows(tmp_path, kind):
    found = shares(4, *laid_out(tmp_path, kind, [], X[:2], NAMES[:2]))
    assert together(found) == [[0, 1], X[:2].astype("f4").tolist()]


def test_a_rank_reads_only_its_own_shards_and_row_groups(tmp_path, monkeypatch):
    path, featuriser = laid_out(tmp_path, "parquet", [150], np.tile(X[:150], (2, 1)), ["r"] * 300)
    read, original = [], pq.ParquetFile.iter_batches

    def spy(file, size, groups, columns):
        read.append(groups)
        return original(file, size, groups, columns)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", spy)
    shares(2, path, featuriser)
    assert read == [None, None]  # each one whole shard
    read.clear()
    share = tables.Share(start=0.5)
    table = tables.Table([path / "0.parquet"], DataSettings()).shared(share)
    assert sum(len(batch.table) for batch in table.batches(["a"], ["a"])) == 75
    assert read == [[1, 2]]


@pytest.mark.parametrize("cuts", [[], [100]])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "arrow", "npy"])
def test_a_fault_is_placed_as_one_process_would(tmp_path, kind, cuts):
    bad = X.copy()
    bad[280, 1] = 1e300
    path, featuriser = laid_out(tmp_path, kind, cuts, bad)
    with pytest.raises(InputError, match="infinite") as alone:
        new_rows(path, featuriser)
    assert str(shares(3, path, featuriser)[-1]) == str(alone.value)


@pytest.mark.parametrize(
    "text",
    [
        csv_of(name=[*NAMES[:-1], "r0"], a=X[:, 0], b=X[:, 1]),
        csv_of(name=NAMES, a=X[:, 0], b=X[:, 1]).replace("r280,", ""),
        "name,a,b\n",
    ],
    ids=["repeated id", "ragged", "empty"],
)
def test_all_ranks_refuse_in_the_words_of_one_process(tmp_path, text):
    path = write(tmp_path / "rows.csv", text)
    found = shares(3, path, BY_NAME, id="name")
    assert [str(error) for error in found] == [refusal(path, id="name")] * 3


def test_the_type_of_the_ids_depends_on_all_shares(tmp_path):
    names = [*map(str, range(300)), "007"]
    path = write(tmp_path / "rows.csv", csv_of(name=names, a=X[:, 0], b=X[:, 1]))
    assert together(shares(2, path, BY_NAME, id="name"))[0] == names


def test_a_later_share_reads_dates_and_decimals_as_the_start_shows_them(tmp_path):
    def table(name, days, prices):
        pq.write_table(pa.table({"day": days, "price": prices}), tmp_path / name, row_group_size=4)
        return tmp_path / name

    old = table("old.parquet", ["25/01/2020", "03/04/2020"] * 4, ["1,5", "2,5"] * 4)
    new = table("new.parquet", ["01/25/2020", *["03/04/2020"] * 7], ["1,5", *["1,250"] * 7])
    featuriser = load(old).featuriser
    assert together(shares(2, new, featuriser))[1] == new_rows(new, featuriser)[1].tolist()
