"""The cluster guide's jobs and sweeps. Those that need SLURM run on the tests' own cluster.

Installing and uploading to W&B are left out, since they need a network.
"""

import re
import shlex

import pytest
import yaml

from tests.docs.manual import column, commands, is_right, read_csv, run_commands, write_trees
from tests.support.cluster import needs_cluster, wait
from tests.support.command import ROOT, metrics, run

GUIDE = "docs/guides/cluster.md"
FETCH, SWEEP, SWEEP_ON_SLURM, SEARCH = commands(GUIDE, "mdrl-scale")


def on_slurm(test):
    for mark in needs_cluster:
        test = mark(test)
    return test


def run_shrunk(folder, line):
    """Run a line with one task, GPU and CPU on each node, which the tests' cluster can give."""
    line = re.sub(r"(per[-_](?:node|task))=\d+", r"\1=1", line)
    return run(folder, command=shlex.split(line))


@pytest.mark.slow
def test_fetching_and_a_sweep(tmp_path, tiny):
    truth, _ = write_trees(tmp_path)
    run_commands(tmp_path, [FETCH], f"backbone.text={tiny['text']}")
    run(tmp_path, command=shlex.split(SWEEP))
    estimates = [row["estimated_accuracy"] for row in read_csv(tmp_path / "sweep1/sweep.csv")]
    assert len(estimates) == 4 and estimates == sorted(estimates, key=float, reverse=True)
    assert is_right(column(tmp_path / "sweep1/0", "label"), truth)


@pytest.mark.slow
def test_a_search_with_optuna(tmp_path):
    pytest.importorskip("optuna")
    write_trees(tmp_path)
    run(tmp_path, command=shlex.split(SEARCH.replace("n_trials=30", "n_trials=1")))
    results = yaml.safe_load((tmp_path / "sweep3/optimization_results.yaml").read_text())
    assert set(results["best_params"]) == {"graph.k", "propagate.alpha"}


@on_slurm
def test_checking_the_nodes(tmp_path):
    (doctor,) = commands(GUIDE, "srun")
    assert "with 2 ranks" in run_shrunk(tmp_path, doctor)


@on_slurm
@pytest.mark.parametrize("page", [GUIDE, "README.md"])
def test_a_batch_job(page, tmp_path):
    truth, _ = write_trees(tmp_path)
    (tmp_path / "slurm").symlink_to(ROOT / "slurm")
    (submit,) = commands(page, "sbatch")
    wait(tmp_path, run_shrunk(tmp_path, submit).split()[-1])

    output = tmp_path / submit.rpartition("output=")[-1]
    assert metrics(output)["ranks"] == 2 and is_right(column(output, "label"), truth)
    for upload in commands(page, "wandb sync"):
        assert list(tmp_path.glob(upload.split()[-1]))


@on_slurm
def test_a_sweep_on_slurm(tmp_path):
    write_trees(tmp_path)
    run_shrunk(tmp_path, SWEEP_ON_SLURM)
    assert len(read_csv(tmp_path / "sweep2/sweep.csv")) == 2
