"""Keep every thread pool within this process's share of the job's CPUs."""

import os
from collections.abc import Mapping

from mdrl_scale.launch.topology import Topology
from mdrl_scale.runtime.limits import cgroup_cpus, usable_cpus

_POOLS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


def limit_threads(topology: Topology) -> None:
    """Export the thread counts that the user has not. Call it before numpy is imported."""
    # OpenMP's long spin starves a job beside one busy process. But with no spin at all, a virtual
    # machine spends as long waking threads for a small network's steps as taking them.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    threads = thread_count(topology, os.environ, usable_cpus(), cgroup_cpus())
    for pool in _POOLS:
        os.environ[pool] = os.environ.get(pool) or str(threads)


def thread_count(
    topology: Topology, environment: Mapping[str, str], usable: int, quota: float
) -> int:
    """Return this process's share of the `usable` CPUs, the cgroup's `quota` and SLURM's grant."""
    asked = environment.get("OMP_NUM_THREADS", "")
    if asked.isdigit() and int(asked) > 0:
        return int(asked)
    shared = min(quota, float(environment.get("SLURM_CPUS_ON_NODE", "inf")))
    per_task = float(environment.get("SLURM_CPUS_PER_TASK", "inf"))
    if topology.starter == "srun":  # which may have bound each task to CPUs of its own
        return max(1, int(min(usable, per_task, shared / topology.local_size)))
    if topology.starter == "torchrun" or "SLURM_STEP_ID" in environment:
        shared = min(shared, per_task)
    return max(1, int(min(usable, shared) / topology.local_size))
