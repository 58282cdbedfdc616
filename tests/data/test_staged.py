import os

import numpy as np
import pytest

from mdrl_scale.data import sources, staged
from mdrl_scale.runtime.job import Job
from tests.support.damage import DAMAGES, flip
from tests.support.ranks import on_ranks
from tests.support.tables import csv_of, labels_of, load, same, write

X = np.random.default_rng(0).integers(100, 999, (300, 2))
TABLE = csv_of(a=X[:, 0], b=X[:, 1], kind=["p", "q"] * 150)


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SPILL_BYTES", 0)
    write(tmp_path / "rows.csv", TABLE)
    return lambda: load(tmp_path / "rows.csv", Job(cache=tmp_path / "cache"), label="kind")


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["values.f32", "aside.arrow", "facts/index.json"])
def test_a_damaged_table_is_read_again(name, damage, read, tmp_path, caplog):
    read()
    damage(next(tmp_path.glob(f"cache/table-*/staged/{name}")))
    dataset = read()
    same(dataset.features, X)
    assert labels_of(dataset) == ["p", "q"] * 150
    assert "is damaged" in caplog.text


def test_an_edit_is_seen_though_size_and_time_are_kept(read, tmp_path):
    path = tmp_path / "rows.csv"
    read()
    before = path.stat()
    write(path, TABLE.replace(",p\n", ",r\n"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert read().classes.tolist() == ["q", "r"]


def read_twice(ranks, folder):
    sources.SHARED_SPILL_BYTES, staged._PIECE_BYTES = 0, 700  # the last piece is the second rank's
    job = Job(ranks=ranks, cache=folder / "cache")
    load(folder / "rows.csv", job, label="kind")
    ranks.barrier()
    if ranks.first:
        flip(next(folder.rglob("values.f32")))
    return load(folder / "rows.csv", job, label="kind").features[:].tolist()


def test_ranks_share_the_checking(tmp_path):
    write(tmp_path / "rows.csv", TABLE)
    assert on_ranks(2, read_twice, tmp_path) == [X.tolist()] * 2
