import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdrl_scale.data.formats import chunks
from mdrl_scale.data.table import fit, parsing, staged
from mdrl_scale.errors import Preempted
from mdrl_scale.load import features as sources
from mdrl_scale.runtime.job import Job
from tests.support.damage import DAMAGES, flip
from tests.support.ranks import on_ranks
from tests.support.tables import csv_of, labels_of, load, refusal, same, write
from tests.support.threads import on_threads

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
    assert read().labels.target.classes.tolist() == ["q", "r"]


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


def messy(**changes):
    """Each column has something that depends on the order of the rows, or on all of them."""
    rows = np.arange(600)
    return {
        "name": [f"r{row}" for row in rows],
        "step": rows + 1,
        "x": [None if row % 7 == 0 else 1e9 + np.sin(row) for row in rows],
        "shop": [None if row % 11 == 0 else f"s{row * row % (2 + row // 100)}" for row in rows],
        "note": [f"text {row}" for row in rows],
        "day": ["25/01/2020", *["03/04/2020", "05/04/2020"] * 299, None],
        "kind": [None] * 400 + ["p", "q"] * 100,
        **changes,
    }


@pytest.fixture
def sharded(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SHARED_SPILL_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(fit, "_FREE_TEXT", 270)  # which `note` passes in the second rank's shards

    def save(columns, kind="parquet"):
        (tmp_path / "rows").mkdir()
        for start in range(0, 600, 100):
            part, path = pa.table(columns)[start : start + 100], tmp_path / f"rows/{start}.{kind}"
            if kind == "csv":
                write(path, csv_of(**part.to_pydict()).replace("None", ""))
            else:
                pq.write_table(part, path)
        return tmp_path / "rows"

    return save


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("changes", "runs_taken"),
    [
        ({}, 2),
        ({"late": [None] * 450 + [1.5, 2.5] * 75}, 1),
        ({"late": [None] * 150 + [1.5, 2.5] * 225}, 0),
        ({"day": ["25/01/2020"] * 100 + ["01/25/2020"] * 100 + ["03/04/2020"] * 400}, 0),
    ],
)
def test_ranks_parse_their_own_shards_to_the_result_of_one_process(
    sharded, tmp_path, monkeypatch, kind, changes, runs_taken
):
    path, named = sharded(messy(**changes), kind), {"label": "kind", "id": "name"}
    alone, files, original = load(path, **named), set(), parsing.Parsed.load
    monkeypatch.setattr(parsing.Parsed, "load", lambda file: files.add(file.name) or original(file))
    cache = tmp_path / "cache"
    for shared in on_threads(3, lambda ranks: load(path, Job(ranks=ranks, cache=cache), **named)):
        assert (shared.stage_key, shared.notes) == (alone.stage_key, alone.notes)
        assert (shared.warnings, shared.ids) == (alone.warnings, alone.ids)
        np.testing.assert_equal(shared.featuriser.state(), alone.featuriser.state())
        np.testing.assert_equal(
            (shared.features[:], shared.labels.values), (alone.features[:], alone.labels.values)
        )
    assert "row number: 'step'" in str(alone.notes) and "identifier: 'note'" in str(alone.notes)
    assert len(files) == runs_taken
    assert not list(cache.rglob(".partial-*"))


def test_a_fault_or_a_signal_on_one_rank_ends_all_alike(sharded, tmp_path):
    path, cache = sharded(messy(x=[1.0, 2] * 299 + [3, np.inf])), tmp_path / "cache"
    found = on_threads(8, lambda ranks: refusal(path, job=Job(ranks=ranks, cache=cache)))
    assert found == [refusal(path)] * 8

    def signalled(ranks):
        job = Job(ranks=ranks, cache=cache)
        if ranks.rank == 1:
            job.stop.set()
        load(path, job)

    assert [type(end) for end in on_threads(2, signalled)] == [Preempted] * 2
    assert {file.name for file in cache.glob("*/*")} <= {"lock"}
