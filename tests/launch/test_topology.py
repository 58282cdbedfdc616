"""Ranks, GPUs and threads, as read from the environments that launchers make."""

import math
import os
import re
import subprocess
import sys

import pytest

from mdrl_scale.config import TrainerSettings
from mdrl_scale.errors import InputError
from mdrl_scale.launch.devices import assign_gpus
from mdrl_scale.launch.threads import thread_count
from mdrl_scale.launch.topology import Topology, find_topology
from mdrl_scale.runtime.limits import cgroup_cpus
from tests.support.command import ROOT


def srun(tasks, per_node):
    return {
        "SLURM_STEP_NUM_TASKS": str(tasks),
        "SLURM_STEP_TASKS_PER_NODE": per_node,
        "SLURM_PROCID": "3",
        "SLURM_LOCALID": "1",
    }


def test_each_task_of_srun_is_a_rank():
    topology = find_topology(srun(6, "2(x3)"))
    assert topology == Topology("srun", 3, 6, 1, (2, 2, 2))
    topology.check(TrainerSettings(devices=2, num_nodes=3))


def test_a_batch_script_with_no_srun_is_one_process():
    assert find_topology({"SLURM_NTASKS": "8", "SLURM_PROCID": "0"}) == Topology()


def test_torchrun_inside_srun_decides():
    torchrun = {"RANK": "5", "WORLD_SIZE": "8", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "4"}
    assert find_topology(srun(2, "1(x2)") | torchrun) == Topology("torchrun", 5, 8, 1, (4, 4))


def test_a_mismatch_gives_both_ways_out():
    with pytest.raises(InputError) as refusal:
        find_topology(srun(4, "2(x2)")).check(TrainerSettings(devices=4, num_nodes=2))
    assert "srun --kill-on-bad-exit --nodes=2 --ntasks-per-node=4 mdrl-scale" in str(refusal.value)
    assert "set trainer.num_nodes=2 trainer.devices=2" in str(refusal.value)


def test_uneven_nodes_are_refused():
    with pytest.raises(InputError, match="--ntasks-per-node=2"):
        find_topology(srun(4, "3,1")).check(TrainerSettings(devices=2, num_nodes=2))


def test_every_srun_line_that_we_show_ends_the_job_with_its_first_failure():
    files = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("slurm/*")]
    lines = [line for file in files for line in re.findall(r"\bsrun -.*", file.read_text())]
    assert len(lines) >= 6
    assert [line for line in lines if "--kill-on-bad-exit" not in line] == []


def on_nodes(*ranks):
    """ "n1:ab" is a rank on the node n1 that sees the GPUs a and b."""
    return [[(rank[:2], gpu) for gpu in rank[3:]] for rank in ranks]


@pytest.mark.parametrize(
    ("ranks", "gpus"),
    [
        (["n1:ab", "n1:ab", "n2:ab", "n2:ab"], [[0], [1], [0], [1]]),
        (["n1:a", "n1:b", "n1:c"], [[0], [0], [0]]),  # one is bound to each task
        (["n1:ab", "n1:cd", "n1:ab", "n1:cd"], [[0], [0], [1], [1]]),  # the closest are
        (["n1:ab", "n1:a"], [[1], [0]]),
        (["n1:abcd", "n1:abcd"], [[0, 2, 3], [1]]),  # the doctor tests the spare ones too
    ],
)
def test_each_rank_gets_a_gpu_of_its_own(ranks, gpus):
    assert assign_gpus(on_nodes(*ranks)) == gpus


def test_ranks_that_would_share_a_gpu_are_refused():
    with pytest.raises(InputError, match=r"2 ranks on n2 see 1 .*rank 3.*trainer\.devices=1"):
        assign_gpus(on_nodes("n1:a", "n1:b", "n2:c", "n2:c"))


FOUR_WORKERS, FOUR_TASKS = Topology("parent", 0, 4, 0, (4,)), Topology("srun", 0, 8, 0, (4, 4))


@pytest.mark.parametrize(
    ("topology", "variables", "usable", "quota", "threads"),
    [
        (Topology(), {}, 64, math.inf, 64),
        (Topology(), {}, 64, 3, 3),
        (Topology(), {"OMP_NUM_THREADS": "5"}, 64, 3, 5),
        (Topology(), {"SLURM_CPUS_ON_NODE": "8"}, 64, math.inf, 8),
        (FOUR_WORKERS, {}, 16, math.inf, 4),
        (FOUR_WORKERS, {}, 2, math.inf, 1),
        (FOUR_WORKERS, {"SLURM_STEP_ID": "0", "SLURM_CPUS_PER_TASK": "8"}, 64, math.inf, 2),
        (FOUR_TASKS, {"SLURM_CPUS_ON_NODE": "32"}, 8, math.inf, 8),  # bound already
        (FOUR_TASKS, {"SLURM_CPUS_ON_NODE": "32"}, 64, math.inf, 8),
        (FOUR_TASKS, {"SLURM_CPUS_ON_NODE": "64", "SLURM_CPUS_PER_TASK": "6"}, 64, math.inf, 6),
    ],
)
def test_threads_are_this_ranks_share(topology, variables, usable, quota, threads):
    assert thread_count(topology, variables, usable, quota) == threads


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("2:cpu,cpuacct:/a", {"cpu,cpuacct/cpu.cfs_quota_us": "200000"}, 2),
        ("2:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, math.inf),
    ],
)
def test_both_kinds_of_control_group_are_read(membership, files, cpus, tmp_path):
    files = files | {"self": membership, "cpu,cpuacct/cpu.cfs_period_us": "100000"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_cpus(tmp_path, tmp_path / "self") == cpus


@pytest.mark.parametrize(
    ("exported", "spins"),
    [({}, 3000), ({"OMP_WAIT_POLICY": "PASSIVE"}, 0), ({"GOMP_SPINCOUNT": "7"}, 7)],
)
def test_openmp_spins_briefly_unless_the_user_says_otherwise(exported, spins):
    script = (
        "from mdrl_scale.launch import threads, topology;"
        "threads.limit_threads(topology.Topology()); import faiss"
    )
    clean = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment = clean | exported | {"OMP_DISPLAY_ENV": "verbose"}
    shown = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown.stderr.decode()
