"""`data.keep` copies columns into the predictions."""

import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats import chunks
from mdrl_scale.data.formats.kept import KeptColumns
from mdrl_scale.errors import InputError
from mdrl_scale.load.files import open_data
from tests.support.labelling import clusters, task
from tests.support.ranks import on_ranks

X, Y, _ = clusters()
NAMED = {"graph": {"name": "knn", "k": 10}, "propagate": {"name": "harmonic"}, "rounds": 1}
OURS = ["id", "label", "confidence", "source", "accept", "unknown", "novelty", "covered"]


def copied(path, keep, count, **settings):
    settings = DataSettings(path=str(path), keep=keep, **settings)
    kept = KeptColumns.open(open_data(settings, []), settings, 0, Ranks())
    return kept.beside(pa.table({"id": range(count)})).drop_columns("id")


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    path = tmp_path_factory.mktemp("keep") / "rows.csv"
    frame = pd.DataFrame(X, columns=list("abcde"))
    frame["label"] = [f"c{y}" if y >= 0 else None for y in Y]
    frame["note"] = [f"=cell {row}, {'x' * (row // 3)}" for row in range(len(X))]
    frame["order"] = np.arange(len(X))[::-1]
    frame.to_csv(path, index=False)
    return path, frame


def label_and_predict(ranks, path, folder):
    usual, chunks.CHUNK_BYTES = chunks.CHUNK_BYTES, 2000  # shares then differ from local rows
    try:
        keep = {"path": str(path), "keep": ["ORDER", "no*", "label"]}
        data = keep | {"label": "label", "features": list("abcde")}
        task(folder / "run", ranks, data=data, **NAMED)
        ranks.barrier()
        task(folder / "new", ranks, task="predict", model=str(folder / "run"), data=keep)
    finally:
        chunks.CHUNK_BYTES = usual


@pytest.mark.parametrize("size", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_each_prediction_has_its_own_rows_cells_on_any_ranks(rows, tmp_path, size):
    path, frame = rows
    if size == 1:
        label_and_predict(Ranks(), path, tmp_path)
    else:
        on_ranks(size, label_and_predict, path, tmp_path)

    for folder in "run", "new":
        found = pd.read_parquet(tmp_path / folder / "predictions.parquet")
        assert [name for name in found if name != "far"] == [*OURS, "order", "note", "label (data)"]
        assert found["order"].tolist() == frame["order"].tolist()
        assert found["note"].tolist() == frame["note"].tolist()
        assert found["label (data)"].fillna("").tolist() == frame["label"].fillna("").tolist()
        written = pd.read_csv(tmp_path / folder / "predictions.csv")
        assert written["note"].tolist() == [f"'{note}" for note in frame["note"]]


def test_a_wrong_name_is_refused_before_any_work(rows, tmp_path):
    with pytest.raises(InputError, match=r"data\.keep: .* Did you mean 'order'"):
        task(tmp_path, data={"path": str(rows[0]), "label": "label", "keep": "ordr"})
    assert not list(tmp_path.glob("stages/*/*"))


def test_text_becomes_numbers_only_if_the_whole_column_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 500)
    last = "5,007,0.5,12345678901234567890,,1.10"
    (path := tmp_path / "rows.csv").write_text(
        "n,zip,x,long,gap,v\n" + "1,2,3,4,,1.1\n" * 200 + last
    )
    table = copied(path, "*", 201, categorical="v")
    assert list(table.to_pylist()[0].values()) == [1, "2", 3.0, "4", None, "1.1"]
    assert list(table.to_pylist()[-1].values()) == [5, "007", 0.5, last[10:30], None, "1.10"]


def test_shards_keep_their_types(tmp_path):
    day = datetime.date(2024, 2, 29)
    shards = [
        {"day": [day], "n": pa.array([1], pa.int8()), "late": [None], "tags": [["a"]]},
        {"day": [day], "n": [1000], "late": [b"\xff"], "tags": [[]]},
    ]
    for number, shard in enumerate(shards):
        pq.write_table(pa.table(shard), tmp_path / f"{number}.parquet")
    expected = {"day": [day] * 2, "n": [1, 1000], "late": [None, b"\xff"], "tags": [["a"], []]}
    assert copied(tmp_path, "*", 2).to_pydict() == expected


def test_nested_json_is_kept_as_json(tmp_path):
    values = [[{"é": 1}], None, [{"é": 2}]]
    (path := tmp_path / "rows.jsonl").write_text("\n".join(json.dumps({"v": v}) for v in values))
    assert [one and json.loads(one) for one in copied(path, "v", 3)["v"].to_pylist()] == values


def test_arrays_of_one_value_a_row_are_kept(tmp_path):
    np.savez(path := tmp_path / "rows.npz", X=X[:3], shop=np.array(["a", "b", "c"]))
    assert copied(path, "shop", 3).to_pydict() == {"shop": ["a", "b", "c"]}
    with pytest.raises(InputError, match="several values a row"):
        copied(path, "X", 3)
    np.save(path := tmp_path / "rows.npy", X)
    with pytest.raises(InputError, match="plain array"):
        copied(path, "shop", 3)
