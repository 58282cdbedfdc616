import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdrl_scale.data import rows
from mdrl_scale.data.formats import matrices
from mdrl_scale.data.table import parsing
from mdrl_scale.errors import Preempted
from mdrl_scale.load import features as sources
from mdrl_scale.runtime.job import Job
from tests.support.tables import labels_of, load, refusal, same, write

X = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)


@pytest.fixture
def shards(tmp_path):
    (tmp_path / "shards").mkdir()
    for number, part in enumerate(np.split(X, 3)):
        labels = [None] * 100 if number == 0 else [1, 2] * 50
        gappy = [None, *part[1:, 0].tolist()]
        columns = {"v": part.tolist(), "g": gappy, "c": ["p", "q"] * 50, "kind": labels}
        pq.write_table(pa.table(columns), tmp_path / "shards" / f"{number}.parquet")
    return tmp_path / "shards"


def test_a_large_table_is_parsed_once_on_disk(tmp_path, shards, monkeypatch):
    held = load(shards, label="kind")
    monkeypatch.setattr(sources, "SPILL_BYTES", 0)
    monkeypatch.setattr(matrices, "HELD_BYTES", 0)
    job = Job(cache=tmp_path / "cache")
    job.stop.set()
    with pytest.raises(Preempted):
        load(shards, job, label="kind")
    assert not list(job.cache.rglob("*.f32"))
    job.stop.clear()
    load(shards, job, label="kind")
    with monkeypatch.context() as patch:
        patch.setattr(parsing, "TableFit", None)  # a second reading would fail
        streamed = load(shards, job, label="kind")
    assert not isinstance(streamed.features, np.ndarray)
    same(streamed.features, held.features)
    same(streamed.features[np.array([250, 3])], held.features[[250, 3]])
    assert (streamed.key, streamed.notes) == (held.key, held.notes)
    assert labels_of(streamed) == [None] * 100 + [1, 2] * 100
    (shards / "0.parquet").unlink()
    assert load(shards, job, label="kind").features.shape[0] == 200


def test_a_large_array_never_becomes_resident(tmp_path):
    shape = (1_500_000, 64)  # 384 MB, though the file is one hole
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, shape)
    before = psutil.Process().memory_info().rss
    features = load(tmp_path / "x.npy").features
    for span in rows.blocks(slice(0, shape[0]), shape[1]):
        assert not features[span].any()
    assert features[np.arange(0, shape[0], 500)].shape == (3000, 64)
    assert psutil.Process().memory_info().rss - before < 150e6


def read_on_a_rank(ranks, folder):
    rows.BLOCK_BYTES, sources.SPILL_BYTES, sources.SHARED_SPILL_BYTES = 160, 0, 0
    job = Job(ranks=ranks, cache=folder / "cache")
    datasets = load(folder / "gaps.npy", job), load(folder / "shards", job, label="kind")
    read = [
        (dataset.key, dataset.features[:].tolist(), dataset.labels.values.tolist())
        for dataset in datasets
    ]
    return read, refusal(folder / "infinite.npy", job=job)


def test_ranks_share_the_scan_and_agree_with_one_process(tmp_path, shards, monkeypatch):
    from tests.support.ranks import on_ranks

    write(tmp_path / "gaps.npy", np.where(X > 2, np.nan, X))
    write(tmp_path / "infinite.npy", np.where(X[215, 1] == X, np.inf, X))
    first, second = on_ranks(2, read_on_a_rank, tmp_path)
    for module, name in (
        (rows, "BLOCK_BYTES"),
        (sources, "SPILL_BYTES"),
        (sources, "SHARED_SPILL_BYTES"),
    ):
        monkeypatch.setattr(module, name, getattr(module, name))  # restores it afterwards
    assert first == second == read_on_a_rank(Job().ranks, tmp_path)
    assert "row 215" in first[1]
    assert len(list((tmp_path / "cache").rglob("*.f32"))) == 1
