"""The real pipeline under a real SLURM."""

import pytest

from mdrl_scale.graph.neighbours import EXACT_ROWS
from tests.support.cluster import needs_cluster, sbatch, wait
from tests.support.command import metrics, run
from tests.support.whole_job import (
    NAMED,
    TRAINED,
    agreement,
    interrupt,
    predictions,
    trace,
    write_rows,
)

pytestmark = needs_cluster
SOLVERS = ["harmonic", "centred", "spreading", "poisson"]


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    """With no training, every job has the same embeddings."""
    job = *write_rows(tmp_path_factory.mktemp("input")), *NAMED
    return [*job, "embed=identity", "embed.scaling=standard", "wandb.mode=disabled"]


@pytest.fixture(scope="module")
def one_process(untrained, tmp_path_factory):
    """The folder of a submitit sweep over the solvers, whose trials run at the same time."""
    folder = tmp_path_factory.mktemp("sweep")
    launcher = "hydra/launcher=submitit_slurm", "hydra.launcher.array_parallelism=2"
    solvers = f"propagate={','.join(SOLVERS)}"
    run(folder, "-m", *untrained, solvers, *launcher, "output=s", **interrupt(folder))
    return folder


def test_a_submitit_sweep_completes_and_builds_its_graph_once(one_process):
    names = [metrics(one_process / "s" / trial)["solver"]["name"] for trial in "0123"]
    assert names == SOLVERS
    assert (one_process / "s/sweep.csv").read_text().count("done") == 4
    assert trace(one_process)["finished graph"] == 1


@pytest.mark.parametrize("solver", SOLVERS)
def test_two_nodes_agree_with_one_process(solver, untrained, one_process, tmp_path):
    arguments = *untrained, f"propagate={solver}", "output=run"
    wait(tmp_path, sbatch(tmp_path, "many_nodes.sbatch", *arguments))
    assert list(tmp_path.glob("run/stages/propagate-*/rank-1"))
    assert agreement(tmp_path / "run", one_process / "s" / str(SOLVERS.index(solver))) >= 0.995


def test_a_job_signalled_in_training_search_and_solve_ends_as_if_undisturbed(tmp_path):
    job = *write_rows(tmp_path, EXACT_ROWS + 1000), *NAMED  # enough to be searched in pieces

    def submit(name, *points):
        arguments = *job, *TRAINED, "propagate=harmonic", f"output={name}"
        hook = interrupt(tmp_path / f"{name}-notes", *points)
        _, (task,) = wait(tmp_path, sbatch(tmp_path, "many_nodes.sbatch", *arguments, **hook))
        assert int(task["Restarts"]) == len(points)
        return trace(tmp_path / f"{name}-notes")

    calm = submit("calm")
    # The search's third piece is its first block: the regions and the effort are already kept.
    points = ("train", 3, "scancel"), ("graph", 3, "scancel"), ("propagate", 2, "scancel")
    disturbed = submit("disturbed", *points)
    assert predictions(tmp_path / "disturbed").equals(predictions(tmp_path / "calm"))
    for line, count in calm.items():
        # Nothing finished is done again: only the check that found the signal may be repeated.
        assert count <= disturbed[line] <= count + line.startswith("check"), line
    runs = list(tmp_path.glob("disturbed/wandb/offline-run-*"))
    assert (len(runs), len({path.name.split("-")[-1] for path in runs})) == (4, 1)
