"""`task=doctor`: what is installed and visible, and whether this machine computes rightly."""

import importlib.metadata
import math
import os
import platform
import shutil
from collections.abc import Callable, Iterator

from mdrl_scale import __version__
from mdrl_scale.config import Config, EmbedSettings, TrainerSettings
from mdrl_scale.launch import failure
from mdrl_scale.launch.threads import usable_cpus
from mdrl_scale.launch.topology import Topology
from mdrl_scale.runtime.limits import cgroup_cpus, memory_limit

Check = tuple[str, float, bool]  # its name, the relative difference, and whether it passed

_LIBRARIES = (
    *("torch", "pytorch-lightning", "numpy", "scipy", "numba", "scikit-learn", "xgboost"),
    *("pyarrow", "faiss", "cupy", "hydra-core", "hydra-submitit-launcher", "hydra-optuna-sweeper"),
    "wandb",
)
_BUILDS = ("-cpu", "-gpu", "-cuda")  # what may follow a library's name, as in cupy-cuda13x


def examine(config: Config, topology: Topology) -> int:
    """Print the findings, and return the exit status. Under srun, each task examines its node."""
    from mdrl_scale.backend import resolve_device

    def show(heading: str, text: str) -> None:
        rank = f"rank {topology.rank}: " if topology.size > 1 else ""
        print(f"{rank}{heading:<25}{text}\n", end="", flush=True)

    installed = _installed()
    for heading, text in (*_machine(), *installed.items(), *_gpus()):
        show(heading, text)
    healthy = "," not in installed["faiss"]
    if not healthy:
        show("FAILED", "Two faiss packages overwrite each other. Uninstall both, and install one.")

    device = resolve_device(config.device)
    reference = "the GPU against the CPU" if device == "cuda" else "the CPU against dense formulas"
    show("Checks", f"{reference} (relative differences)")
    parts: list[Callable[[str], Iterator[Check]]] = [check_solvers, check_search]
    for part in [*parts, check_embedding] if device == "cuda" else parts:
        try:
            for name, difference, passed in part(device):
                show(f"  {name}", f"{difference:.1e}  {'ok' if passed else 'FAILED'}")
                healthy &= passed
        except Exception as error:  # a broken install is what this task is there to find
            show("  FAILED", f"{part.__name__}: {type(error).__name__}: {error}")
            healthy = False
    show("Result", f"ready, on {device}" if healthy else "NOT ready: see FAILED above")
    return 0 if healthy else failure.FAILED


def check_solvers(device: str) -> Iterator[Check]:
    from mdrl_scale.propagate.selfcheck import compare_devices

    for check in compare_devices(device):
        yield check["name"], check["difference"], check["passed"]


def check_search(device: str) -> Iterator[Check]:
    import numpy as np
    from scipy.spatial.distance import cdist

    from mdrl_scale.graph import knn_graph, nearest_neighbours

    points = np.random.default_rng(0).normal(size=(2000, 16)).astype(np.float32)
    found, _ = nearest_neighbours(points, 10, recall=1, device=device)
    expected = np.sort(cdist(points, points), axis=1)[:, 1:11]
    gap = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    yield "neighbours", gap, gap <= 1e-3
    if device == "cuda":  # enough rows for the approximate search, which stays on the GPU
        points = np.random.default_rng(0).normal(size=(12_000, 8)).astype(np.float32)
        graph, exact = knn_graph(points, device=device), knn_graph(points, recall=1, device="cpu")
        gap = float(abs(graph - exact).sum() / exact.sum())
        yield "graph", gap, gap <= 0.15


def check_embedding(device: str) -> Iterator[Check]:
    """Train briefly on `device`, then embed the same rows there and on the CPU."""
    import numpy as np

    from mdrl_scale.embed import fit_embedding
    from mdrl_scale.runtime.job import Job

    y = np.arange(300, dtype=np.int32) % 3
    rows = (np.random.default_rng(0).normal(size=(300, 8)) + 2 * np.eye(3, 8)[y]).astype(np.float32)
    settings = EmbedSettings(name="mdrl", steps=20)
    network = fit_embedding(rows, y, settings, TrainerSettings(), Job(device=device))
    found, expected = network.transform(rows, device), network.transform(rows, "cpu")
    gap = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    yield "embedding", gap, gap <= 2e-2  # a GPU may multiply in reduced precision


def _installed() -> dict[str, str]:
    """Versions, read without importing: an import is what may fail."""
    found: dict[str, dict[str, str]] = {library: {} for library in _LIBRARIES}
    for package in importlib.metadata.distributions():
        name = (package.name or "").lower().replace("_", "-")
        for library in _LIBRARIES:
            if name == library:
                found[library][name] = package.version
            elif name.startswith(tuple(library + build for build in _BUILDS)):
                found[library][name] = f"{package.version} ({name})"
    return {library: ", ".join(builds.values()) or "absent" for library, builds in found.items()}


def _machine() -> Iterator[tuple[str, str]]:
    yield "mdrl_scale", __version__
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    quota = "" if math.isinf(cgroup_cpus()) else f", a quota of {cgroup_cpus():.0f}"
    threads = os.environ["OMP_NUM_THREADS"]
    yield "CPUs", f"{usable_cpus()} visible{quota}; threads for this process: {threads}"
    yield "Memory", f"{memory_limit() / 1e9:.1f} GB"
    if "SLURM_JOB_ID" in os.environ:
        yield "SLURM", f"job {os.environ['SLURM_JOB_ID']}, on {platform.node()}"
    else:
        yield "SLURM", "installed; this is not a job" if shutil.which("sbatch") else "absent"


def _gpus() -> Iterator[tuple[str, str]]:
    import torch

    from mdrl_scale.backend.device import why_no_cuda

    for gpu in range(torch.cuda.device_count()):
        about = torch.cuda.get_device_properties(gpu)
        memory = f"{about.total_memory / 1e9:.0f} GB"
        yield f"GPU {gpu}", f"{about.name}, {memory}, sm_{about.major}{about.minor}"
    if obstacle := why_no_cuda():
        yield "GPU", f"not in use, as {obstacle}"
