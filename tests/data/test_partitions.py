"""Folders such as year=2024 are columns."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.share import Share
from mdrl_scale.load import load_dataset, read_new_rows
from mdrl_scale.load.files import open_data
from mdrl_scale.runtime.job import Job

ROWS = 120


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    cities = ["New York", "a/b=c%", "Zürich", None]
    return pa.table(
        {
            "id": np.arange(ROWS),
            "x": random.normal(size=ROWS),
            "year": random.choice([-5, 9, 2024], ROWS),
            "city": [cities[n] for n in random.integers(4, size=ROWS)],
            "kind": [["cat", "dog", None][n] for n in random.integers(3, size=ROWS)],
        }
    )


def write(rows, folder, by, format="parquet"):
    ds.write_dataset(rows, folder, format=format, partitioning=by, partitioning_flavor="hive")
    return str(folder)


def whole(path, **settings):
    table = open_data(DataSettings(path=str(path), **settings), [])
    return pa.table(table.read(table.names))


def features(data):
    return [column.name for column in data.featuriser.table_columns]


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_the_columns_are_those_of_pyarrow(rows, tmp_path, format):
    path = write(rows, tmp_path / "rows", ["year", "city"], format)
    expected = ds.dataset(path, format=format, partitioning="hive").to_table().sort_by("id")
    assert whole(path).sort_by("id").to_pylist() == expected.to_pylist()
    assert whole(path).column_names == expected.column_names
    assert whole(f"{path}/*/*/*").sort_by("id").to_pylist() == expected.to_pylist()


def test_shares_of_a_partition_alone_join_up(rows, tmp_path):
    path = write(rows, tmp_path / "rows", ["year"], "csv")
    table = open_data(DataSettings(path=path), [])
    shares = [table.shared(Share.of_rank(rank, 4)) for rank in range(4)]
    years = [one for own in shares for b in own.batches(["year"]) for one in b.table[0].to_pylist()]
    assert years == whole(path)["year"].to_pylist()
    assert sorted(map(int, years)) == sorted(rows["year"].to_pylist())


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_partitions_serve_as_label_group_and_feature(rows, tmp_path, format):
    path = write(rows, tmp_path / "rows", ["kind", "city", "year"], format)
    data = load_dataset(DataSettings(path=path, label="kind", group="city", id="id"), Job())
    expected = rows.take(data.ids.cast(pa.int64()))
    assert features(data) == ["x", "year"]
    year = np.asarray(data.features[:])[:, 1]
    assert np.ptp(year - expected["year"].to_numpy()) < 1e-3
    classes = data.labels.target.classes
    labels = [classes[code] if code >= 0 else None for code in data.labels.values]
    assert labels == expected["kind"].to_pylist()
    named = {(c, g) for c, g in zip(expected["city"].to_pylist(), data.labels.groups, strict=True)}
    assert len([pair for pair in named if pair[0]]) == 3


def test_leading_zeros_stay_in_a_label_and_count_as_a_number_in_a_feature(rows, tmp_path):
    for number, (code, month) in enumerate([("007", "01"), ("7", "02"), ("007", "11")]):
        (folder := tmp_path / f"code={code}/month={month}").mkdir(parents=True)
        pq.write_table(rows.select(["x"])[40 * number :][:40], folder / "part.parquet")
    assert whole(tmp_path)["code"].unique().to_pylist() == ["007", "7"]
    data = load_dataset(DataSettings(path=str(tmp_path), ignore="code"), Job(), need_labels=False)
    assert [one.kind for one in data.featuriser.table_columns] == ["number", "number"]


def test_a_column_of_the_files_wins_and_a_lacking_folder_is_a_gap(rows, tmp_path):
    (tmp_path / "Year=1/part=a").mkdir(parents=True)
    pq.write_table(rows[:2], tmp_path / "Year=1/part=a/0.parquet")
    pq.write_table(rows[2:3], tmp_path / "z.parquet")
    assert whole(tmp_path) == rows[:3].append_column("part", [["a", "a", None]])


def test_a_partition_in_the_named_path_counts_only_if_it_is_wanted(rows, tmp_path):
    path = write(rows, tmp_path / "rate=0.1/rows", ["year"])
    assert "rate" not in whole(path).column_names
    assert "year" not in whole(f"{path}/year=9").column_names
    assert set(whole(f"{path}/year=9", keep="year")["year"].to_pylist()) == {9}

    data = load_dataset(DataSettings(path=path, label="kind", id="id"), Job())
    ((ids, new),) = read_new_rows(DataSettings(path=f"{path}/year=9"), data.featuriser)
    places = [data.ids.to_pylist().index(one) for one in ids.to_pylist()]
    np.testing.assert_array_equal(new, data.features[np.array(places)])


def test_a_model_that_never_saw_partitions_ignores_them(rows, tmp_path):
    path = write(rows, tmp_path / "rows", ["year"])
    pq.write_table(whole(path).drop_columns("year"), tmp_path / "flat.parquet")
    data = load_dataset(DataSettings(path=str(tmp_path / "flat.parquet"), label="kind"), Job())
    new = np.concatenate([b for _, b in read_new_rows(DataSettings(path=path), data.featuriser)])
    np.testing.assert_array_equal(new, data.features[:])


def test_partitions_do_not_take_the_place_of_the_texts_in_them(rows, tmp_path):
    texts = [f"My order number {n} has still not arrived, please help me" for n in range(ROWS)]
    table = rows.select(["kind", "year"]).append_column("body", [texts])
    data = load_dataset(DataSettings(path=write(table, tmp_path, ["year"]), label="kind"), Job())
    assert [one.name for one in data.content] == ["body"]
