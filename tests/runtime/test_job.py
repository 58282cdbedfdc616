import json
import threading
import time

import numpy as np
import pytest

from mdrl_scale.errors import Preempted
from mdrl_scale.runtime.job import Job
from tests.support.damage import DAMAGES, zero
from tests.support.ranks import on_ranks


def test_a_stage_is_computed_once_for_each_key(tmp_path):
    job, calls = Job(cache=tmp_path), []

    def compute(_):
        calls.append(1)
        return {"call": len(calls), "values": np.arange(3)}

    assert [job.stage("s", key, compute)["call"] for key in ("a", "b", "a")] == [1, 2, 1]


def test_unfinished_work_outlives_a_signal(tmp_path):
    def interrupted(job):
        job.stop.set()
        job.stop_if_asked(lambda: (job.scratch / "step").write_text("7"))

    with pytest.raises(Preempted):
        Job(cache=tmp_path).stage("s", 0, interrupted)
    resumed = Job(cache=tmp_path).stage(
        "s", 0, lambda job: {"at": (job.scratch / "step").read_text()}
    )
    assert resumed == {"at": "7"}


def test_jobs_that_want_one_stage_at_once_compute_it_once(tmp_path):
    calls = []

    def compute(_):
        calls.append(1)
        time.sleep(0.3)
        return {}

    threads = [
        threading.Thread(target=Job(cache=tmp_path).stage, args=("s", 0, compute)) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(calls) == 1


def move_rows(ranks):
    everything = np.arange(22, dtype=np.float32).reshape(11, 2)
    mine = np.random.default_rng(0).permutation(11)[ranks.rank :: ranks.size]
    taken = ranks.take(everything[ranks.local_rows(11)], mine, 11)
    nothing = ranks.take(everything[ranks.local_rows(11)], mine[:0], 11)
    whole = ranks.concatenate(ranks.send_to_owners(taken, mine, 11))
    return np.array_equal(taken, everything[mine]), nothing.shape, whole, ranks.sum(ranks.rank + 1)


def test_rows_move_between_ranks_and_back():
    for taken_rightly, empty_shape, whole, total in on_ranks(3, move_rows):
        assert taken_rightly
        assert empty_shape == (0, 2)
        assert whole.ravel().tolist() == list(range(22))
        assert total == 6


def recompute_after_damage(ranks, folder):
    job, calls = Job(ranks=ranks, cache=folder), []

    def compute(_):
        calls.append(1)
        return {"values": np.ones(2000)}

    job.stage("s", 0, compute)
    if ranks.rank == 1:
        zero(next(folder.glob("s-*/rank-1/*.npy")))
    sums = [job.stage("s", 0, compute)["values"].sum() for _ in range(2)]
    return len(calls), sums


def test_all_ranks_compute_a_stage_again_if_one_part_is_damaged(tmp_path):
    assert on_ranks(2, recompute_after_damage, tmp_path) == [(2, [2000, 2000])] * 2


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_piece_of_unfinished_work_is_computed_again(damage, tmp_path):
    job = Job(scratch=tmp_path)
    job.resumable("piece", lambda: {"values": np.ones(2000)})
    assert job.resumable("piece", dict)["values"].sum() == 2000
    damage(tmp_path / "piece/values.npy")
    assert job.resumable("piece", lambda: {"again": True}) == {"again": True}


@pytest.mark.parametrize(("checksums", "zeros", "reused"), [(0, 0, 1), (0, 1, 0), (1, 1, 1)])
def test_zeros_are_suspect_only_with_no_checksums(checksums, zeros, reused, tmp_path):
    job, values = Job(cache=tmp_path), np.ones(2000)
    values[700:1213] = not zeros
    job.stage("s", 0, lambda _: {"values": values})
    if not checksums:
        (index,) = tmp_path.glob("s-*/rank-0/index.json")
        content = json.loads(index.read_text())["content"]
        index.write_text(json.dumps({"format": 1, "content": content}))
    assert ("values" in job.stage("s", 0, lambda _: {})) == reused


def test_an_error_is_left_alone_if_every_stage_was_checked(tmp_path):
    job = Job(cache=tmp_path)
    job.stage("s", 0, lambda _: {})
    with pytest.raises(KeyError), job.suspecting_unchecked():
        job.stage("s", 0, lambda _: {})["absent"]
