import numpy as np
import pytest

from benchmarks import clusters as benchmark
from tests.support.content import write_table
from tests.support.labelling import clusters

X, _, TRUTH = clusters((40,) * 4, apart=9)


def test_a_table_is_read_by_rows_without_its_truth(tmp_path):
    write_table(tmp_path / "t.parquet", a=X[:, 0], truth=np.array(list("pqrs"))[TRUTH], b=X[:, 1])
    features, truth, is_table = benchmark.load(tmp_path / "t.parquet")
    assert (features == X[:, :2]).all() and (truth == TRUTH).all() and is_table


def test_the_other_half_is_the_classes_that_got_no_label(monkeypatch):
    calls = []

    def right_only_where_labelled(X, y, seed, count=None):
        calls.append((y, count))
        return TRUTH if y is None else np.where(np.isin(TRUTH, y), TRUTH, 9)

    monkeypatch.setattr(benchmark, "ours", right_only_where_labelled)
    found = benchmark.one_draw(X, TRUTH, False, seed=0)
    (y,) = (y for y, _ in calls if y is not None)
    assert sorted(np.bincount(y[y >= 0], minlength=4)) == [0, 0, 5, 5]
    assert [count for _, count in calls] == [None, None, 4]
    assert found["other half: labels"] == 0 and found["other half: k-means"] == pytest.approx(1)


def test_the_task_is_run_on_the_features_alone():
    assert benchmark.nmi(TRUTH, benchmark.ours(X, None, seed=0)) == pytest.approx(1)
