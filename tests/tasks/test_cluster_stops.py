"""`task=cluster` answers a stop signal inside its long stages, and resumes inside them too."""

import threading

import numpy as np
import pytest

from mdrl_scale.cluster import partition
from mdrl_scale.cluster.communities import find_communities
from mdrl_scale.config import TrainerSettings
from mdrl_scale.embed import distil
from mdrl_scale.errors import Preempted
from mdrl_scale.graph import knn_graph
from mdrl_scale.runtime.job import Job
from tests.support.labelling import clusters, multiclass

X, _, TRUTH = clusters(apart=8)


@pytest.mark.parametrize(("given", "count"), [(False, None), (False, 3), (True, None)])
def test_a_run_of_leiden_is_not_waited_for(given, count, monkeypatch):
    job, may_end, ended = Job(), threading.Event(), threading.Event()

    def endless(*_, **__):
        job.stop.set()
        may_end.wait(60)
        ended.set()

    monkeypatch.setattr(partition, "leiden", endless)
    with pytest.raises(Preempted):
        find_communities(knn_graph(X, k=10), X, given, count, job)
    assert not ended.is_set()
    may_end.set()


def test_no_finished_resolution_is_searched_again(tmp_path, monkeypatch):
    graph, job = knn_graph(X, k=10), Job(scratch=tmp_path)
    expected = find_communities(graph, X, False, None, job)
    monkeypatch.setattr(partition, "leiden", None)
    found = find_communities(graph, X, False, None, job)
    assert (found.clusters == expected.clusters).all() and found.tried == expected.tried


def test_a_student_stops_between_steps_and_ends_as_if_it_had_not(tmp_path, monkeypatch):
    def train(job):
        teacher, weights = np.eye(3, dtype=np.float32)[TRUTH], np.ones(len(X))
        loss = multiclass(TRUTH).target.link.student_loss
        return distil.distil(X, teacher, weights, loss, TrainerSettings(), job).transform(X)

    def counted(batches, step):
        steps.append(step)
        if len(steps) == 5:
            job.stop.set()
        return batch(batches, step)

    expected, job = train(Job()), Job(scratch=tmp_path)
    steps, batch = [], distil._Batches.batch
    monkeypatch.setattr(distil._Batches, "batch", counted)
    with pytest.raises(Preempted):
        train(job)
    stopped_at = len(steps)
    np.testing.assert_array_equal(train(Job(scratch=tmp_path)), expected)
    assert stopped_at <= 20 < len(steps) and steps == list(range(len(steps)))
