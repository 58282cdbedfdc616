"""The real pipeline through the command: sweeps share stages, and a killed job resumes."""

import random
import signal

import pytest

from tests.support.command import metrics, run
from tests.support.whole_job import (
    NAMED,
    ROWS,
    TRAINED,
    agreement,
    interrupt,
    predictions,
    trace,
    write_rows,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return [*write_rows(tmp_path_factory.mktemp("input")), *NAMED, *TRAINED, "wandb.mode=disabled"]


@pytest.fixture(scope="module")
def solvers(job, tmp_path_factory):
    """The folder of a sweep over two solvers. Its trial 0 is the undisturbed job."""
    folder = tmp_path_factory.mktemp("solvers")
    run(folder, "-m", *job, "propagate=harmonic,poisson", "output=s", **interrupt(folder))
    return folder


def test_a_sweep_over_solvers_trains_once(solvers):
    done = trace(solvers)
    assert [done[f"finished {stage}"] for stage in ("train", "graph", "propagate")] == [1, 1, 2]
    assert [metrics(solvers / "s" / t)["solver"]["name"] for t in "01"] == ["harmonic", "poisson"]


def test_a_sweep_over_devices_trains_each_trial_on_all_the_data(job, solvers, tmp_path):
    shared = f"cache={solvers}/s/stages"
    run(tmp_path, "-m", *job, "propagate=harmonic", "trainer.devices=1,2", shared, "output=s")
    one, two = (metrics(tmp_path / "s" / trial) for trial in "01")
    # Each step takes one global batch, so with all the data the loss follows the same curve.
    curves = [[point["loss"] for point in m["training"][0]["history"]] for m in (one, two)]
    assert curves[1] == pytest.approx(curves[0], rel=0.05)
    assert len(list(solvers.glob("s/stages/train-*/rank-1"))) == 1
    assert len(predictions(tmp_path / "s/1")) == ROWS
    assert agreement(tmp_path / "s/0", tmp_path / "s/1") > 0.97


def test_a_job_killed_at_seeded_moments_ends_as_if_undisturbed(job, solvers, tmp_path):
    moments, checks = random.Random(0), trace(solvers)
    points = [
        ("train", moments.randint(2, checks["check train"]), "kill"),
        ("propagate", moments.randint(1, 3), "kill"),
        ("write", moments.randint(1, 8), "kill"),
    ]
    arguments = *job, "propagate=harmonic", "trainer.checkpoint_seconds=0", "output=run"
    for _ in points:
        run(tmp_path, *arguments, expect=-signal.SIGKILL, **interrupt(tmp_path, *points))
    assert list(tmp_path.rglob(".partial-*"))
    run(tmp_path, *arguments, **interrupt(tmp_path, *points))
    assert predictions(tmp_path / "run").equals(predictions(solvers / "s/0"))
    done = trace(tmp_path)
    assert (done["finished train"], done["finished graph"]) == (1, 1)
    assert done["check train"] <= checks["check train"] + 1
    assert not list(tmp_path.rglob(".partial-*"))
