import contextlib
from pathlib import Path

import numpy as np
import pytest
import torch.distributed as dist

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.embed.module import Siamese
from mdrl_scale.errors import Preempted
from mdrl_scale.runtime.job import Job
from tests.support.embedding import blobs, fit, own
from tests.support.ranks import on_ranks

pytestmark = pytest.mark.slow
X, Y = blobs()
MINERS = ["all", "semi_hard", "batch_hard", "local", "random"]
OPTIONS = {"held_out": np.arange(len(Y)) < 30, "patience": 99, "steps": 14}


def first_gradients(ranks):
    """What the optimiser is handed at the first step, for each miner, from an uneven batch."""
    seen = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Siamese,
            "on_before_optimizer_step",
            lambda self, _: seen.append(
                np.concatenate([p.grad.ravel() for p in self.parameters()])
            ),
        )
        for mining in MINERS:
            fit(X, Y, Job(ranks=ranks), mining=mining, steps=1, batch_size=35)
    return seen


def everything(ranks, folder):
    results = {"gradients": first_gradients(ranks)}
    results["plain"] = fit(X, Y, Job(ranks=ranks), **OPTIONS).transform(X)

    job = Job(ranks=ranks, scratch=Path(folder, str(ranks.rank)))
    job.scratch.mkdir()
    if ranks.rank == 1:
        job.stop.set()
    with contextlib.suppress(Preempted):
        results["not stopped"] = fit(X, Y, job, **OPTIONS)
    results["saved"] = len(list(job.scratch.glob("training-*")))
    job.stop.clear()
    results["resumed"] = fit(X, Y, job, **OPTIONS).transform(X)

    if ranks.rank == 1:  # any collective here would hang
        results["alone"] = fit(X, Y, job.alone()).transform(X)
    results["own"] = fit(X, Y, Job(ranks=ranks), encoder=own("WithDropout"), steps=2).transform(X)
    results["lmnn"] = fit(X, Y, Job(ranks=ranks), name="lmnn").transform(X)
    results["group"] = dist.is_initialized()
    return results


@pytest.fixture(scope="module", params=[2, 3])
def results(request, tmp_path_factory):
    return on_ranks(request.param, everything, tmp_path_factory.mktemp("scratch"))


def test_several_ranks_give_the_gradients_of_one(results):
    expected = np.array(first_gradients(Ranks()))
    assert (np.abs(expected).max(axis=1) > 0.01).all()
    for result in results:
        np.testing.assert_allclose(result["gradients"], expected, atol=2e-5)


def test_every_rank_ends_with_the_same_map_and_its_group(results):
    for result in results:
        assert result["group"]
        for name in ("plain", "own", "lmnn"):
            np.testing.assert_array_equal(result[name], results[0][name])


def test_a_signal_to_one_rank_stops_all_and_they_resume_bit_for_bit(results):
    assert results[0]["saved"] == 1
    for result in results:
        assert "not stopped" not in result
        np.testing.assert_array_equal(result["resumed"], result["plain"])


def test_one_rank_can_train_alone(results):
    np.testing.assert_allclose(results[1]["alone"], fit(X, Y).transform(X), atol=1e-5)
