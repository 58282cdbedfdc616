"""The same solves split between real processes, and interrupted."""

import itertools
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from shutil import which

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from mdrl_scale.backend import LowRank, make_operator
from mdrl_scale.backend.dense import DenseOperator
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config.propagate import PropagateSettings
from mdrl_scale.errors import InputError, Preempted
from mdrl_scale.propagate import solve_ratios
from mdrl_scale.propagate.dispatch import SOLVERS
from mdrl_scale.runtime.job import Job, Watcher
from tests.support.cupy_double import pretend_gpu
from tests.support.damage import zero
from tests.support.graphs import blobs, error, islands, path, run

MAIN = ["centred", "harmonic", "poisson", "spreading"]


class Interrupter(Watcher):
    """Counts iterations, and signals the job at one of them."""

    def __init__(self, stop, at):
        self.stop, self.at, self.ticks = stop, at, 0

    @contextmanager
    def progress(self, title, total):
        yield self.tick

    def tick(self, units):
        self.ticks += units
        if self.ticks == self.at:
            self.stop.set()


def watched(job, at):
    job.stop.clear()
    return replace(job, watcher=Interrupter(job.stop, at))


def stop_and_resume(name, operator, y, job):
    """Only the last rank is signalled."""
    undisturbed = run(name, operator, y)
    last = job.ranks.rank == job.ranks.size - 1
    with pytest.raises(Preempted):
        run(name, operator, y, job=watched(job, 9 if last else None))
    job = watched(job, None)
    fresh = make_operator(operator.weights, ranks=operator.ranks, device=operator.device)
    resumed = run(name, fresh, y, job=job)
    assert np.array_equal(resumed.scores, undisturbed.scores)
    assert resumed.residuals == undisturbed.residuals
    assert job.watcher.ticks <= undisturbed.iterations - 9
    assert not list(job.scratch.iterdir())


@pytest.mark.parametrize("name", MAIN)
def test_a_stopped_solve_resumes_from_its_iteration(name, tmp_path):
    W, y, _ = blobs()
    stop_and_resume(name, make_operator(W), y, Job(scratch=tmp_path))


def test_another_solve_does_not_take_up_the_saved_one(tmp_path):
    W, y, _ = blobs()
    with pytest.raises(Preempted):
        run("harmonic", W, y, job=watched(Job(scratch=tmp_path), 5))
    y = np.where(y < 0, y, 2 - y)
    found = run("harmonic", W, y, job=Job(scratch=tmp_path))
    assert np.array_equal(found.scores, run("harmonic", W, y).scores)


def test_a_solve_with_a_damaged_checkpoint_starts_again(tmp_path):
    W, y, _ = blobs()
    with pytest.raises(Preempted):
        run("harmonic", W, y, job=watched(Job(scratch=tmp_path), 5))
    zero(next(tmp_path.glob("solve-*/vectors.0.npy")))
    found = run("harmonic", W, y, job=Job(scratch=tmp_path))
    assert np.array_equal(found.scores, run("harmonic", W, y).scores)


def everything(ranks, folder):
    """Each case's result for this rank's rows."""
    results = {}

    def own(values):
        return values[ranks.local_rows(values.shape[0])]

    W, y, _ = blobs(1500)
    order = reverse_cuthill_mckee(sparse.csr_matrix(W > 2e-3))
    graphs = {"scattered": (W, y), "ordered": (W[order][:, order], y[order]), "islands": islands()}
    for (kind, (W, y)), name in itertools.product(graphs.items(), SOLVERS):
        if name != "mincut" and (kind == "ordered" or name in ("poisson", "spreading")):
            operator, prior = make_operator(own(W), ranks=ranks), own(np.eye(3)[y])
            results[kind, name] = run(name, operator, own(y), prior=prior)
    operator = make_operator(own(W), ranks=ranks)
    results["e"] = run("centred", operator, own(y), e=0.1)
    results["ratios"] = solve_ratios(operator, own(y), 3, [1.1], PropagateSettings(), Job())[0]
    factor = np.random.default_rng(0).random((len(y), 5), np.float32) ** 4
    low_rank = LowRank(own(factor), own((factor**2).sum(axis=1)))
    for device in ["cpu", "cuda"] if which("g++") else ["cpu"]:
        with pretend_gpu() if device == "cuda" else nullcontext():
            operators = {
                "sparse": make_operator(own(W), ranks=ranks, device=device),
                "dense": DenseOperator(own(W.toarray()), ranks, device),
                "low rank": make_operator(low_rank, ranks=ranks, device=device),
            }
            for (kind, operator), name in itertools.product(
                operators.items(), ["centred", "thesis"]
            ):
                results[device, kind, name] = run(name, operator, own(y))
    for name in MAIN:  # on three ranks, one has no row
        results["tiny", name] = run(
            name, make_operator(own(path(2)), ranks=ranks), own(np.r_[0, 1])
        )
    ends = np.r_[0, np.full(1498, -1), 1]
    results["path"] = run("harmonic", make_operator(own(path(1500)), ranks=ranks), own(ends))
    if ranks.size > 1:
        operator, scratch = make_operator(own(W), ranks=ranks), folder / str(ranks.rank)
        scratch.mkdir()
        stop_and_resume("centred", operator, own(y), Job(ranks=ranks, scratch=scratch))
        with pytest.raises(InputError, match="one process"):
            run("mincut", operator, own(y))
    return results


@pytest.mark.slow
def test_three_ranks_agree_with_one(tmp_path):
    from tests.support.ranks import on_ranks

    alone = everything(Ranks(), tmp_path)
    split = on_ranks(3, everything, tmp_path)
    for case, expected in alone.items():
        parts = [results[case] for results in split]
        assert all(part.converged for part in parts), case
        assert error(np.vstack([part.scores for part in parts]), expected.scores) < 3e-3, case
        assert np.array_equal(np.hstack([part.reached for part in parts]), expected.reached), case
        assert expected.details["bytes_per_iteration"] == 0
    # A path's ranks trade a row or two and the top level, far less than their 500 rows.
    assert 0 < split[0]["path"].details["bytes_per_iteration"] < 500 * 2 * 4 / 2
    for name in MAIN:
        assert split[0]["ordered", name].iterations < 1.5 * alone["ordered", name].iterations
