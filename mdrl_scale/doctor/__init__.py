"""`task=doctor`: list what is installed and visible, and check this machine's results."""

import importlib.metadata
import math
import os
import platform
import shutil
from collections.abc import Callable, Iterable, Iterator

from mdrl_scale import __version__
from mdrl_scale.backend.device import DeviceChoice, by_device, gpu_properties, take_gpu, why_no_cuda
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.doctor.checks import (
    Check,
    check_embedding,
    check_ranks,
    check_search,
    check_solvers,
)
from mdrl_scale.runtime.limits import cgroup_cpus, memory_limit, usable_cpus

Show = Callable[[str, str], None]

_LIBRARIES = (
    *("torch", "pytorch-lightning", "numpy", "scipy", "numba", "scikit-learn", "xgboost"),
    *("pyarrow", "faiss", "cupy", "hydra-core", "hydra-submitit-launcher", "hydra-optuna-sweeper"),
    *("wandb", "transformers", "sentence-transformers", "graspologic-native"),
)
_BUILDS = ("-cpu", "-gpu", "-cuda")  # what may follow a library's name, as in cupy-cuda13x
_BACKENDS = by_device(cpu="gloo", gpu="NCCL")


def examine(ranks: Ranks, join_on_device: Callable[[], DeviceChoice]) -> bool:
    """A collective: print the findings, and return whether every rank is ready for a job.

    What is installed is listed before the ranks join on a device, because joining may fail.
    """

    def show(heading: str, text: str) -> None:
        rank = f"rank {ranks.rank}: " if ranks.size > 1 else ""
        print(f"{rank}{heading:<25}{text}\n", end="", flush=True)

    installed = _installed()
    for heading, text in (*_machine(), *installed.items(), *_gpus()):
        show(heading, text)
    healthy = "," not in installed["faiss"]
    if not healthy:
        show("FAILED", "Two faiss packages overwrite each other. Uninstall both, and install one.")

    choice = join_on_device()
    if choice.warning and ranks.first:
        show("WARNING", " ".join(choice.warning))
    if choice.device == "cpu":
        show("Checks", "the CPU against dense formulas (relative differences)")
        healthy &= _check_alone("cpu", show)
    for gpu in reversed(choice.gpus):  # so that it ends on its own
        show("Checks", f"GPU {gpu} against the CPU (relative differences)")
        healthy &= _check_alone("cuda", show, gpu)
    # An error in what follows would leave the others waiting, so it ends the job.
    if ranks.size > 1 and not ranks.any(not healthy):
        show("Checks", f"{ranks.size} ranks together, by {_BACKENDS[choice.device]}")
        healthy = _all_pass(check_ranks(choice.device, ranks), show)

    failed = [str(rank) for rank, well in enumerate(ranks.gather(healthy)) if not well]
    if ranks.first and failed:
        where = f", on rank {', '.join(failed)}" if ranks.size > 1 else ""
        show("Result", f"NOT ready: see FAILED above{where}")
    elif ranks.first:
        together = f", with {ranks.size} ranks" if ranks.size > 1 else ""
        idle = ", but see WARNING above" if choice.warning else ""
        show("Result", f"ready, on {choice.device}{together}{idle}")
    ranks.barrier()  # the first rank to exit with 1 may end the others
    return not failed


def _check_alone(device: str, show: Show, gpu: int | None = None) -> bool:
    """Run the checks that need no other rank, and return whether all passed."""
    parts = [check_solvers, check_search]
    if gpu is not None:
        parts.append(check_embedding)
    healthy = True
    for part in parts:
        try:
            if gpu is not None:
                take_gpu(gpu)
            healthy &= _all_pass(part(device), show)
        except Exception as error:  # a broken install is what this task is there to find
            show("  FAILED", f"{part.__name__}: {type(error).__name__}: {error}")
            healthy = False
    return healthy


def _all_pass(checks: Iterable[Check], show: Show) -> bool:
    """Print each check's result, and return whether all passed."""
    healthy = True
    for name, difference, passed in checks:
        show(f"  {name}", f"{difference:.1e}  {'ok' if passed else 'FAILED'}")
        healthy &= passed
    return healthy


def _installed() -> dict[str, str]:
    """Return each library's version without importing it, since the import is what may fail."""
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

    obstacle = why_no_cuda()
    # With too old a driver, torch counts GPUs that it cannot describe.
    for gpu, about in enumerate(gpu_properties() if torch.cuda.is_available() else []):
        memory = f"{about.total_memory / 1e9:.0f} GB"
        yield f"GPU {gpu}", f"{about.name}, {memory}, sm_{about.major}{about.minor}"
    if obstacle:
        yield "GPU", f"not in use, as {obstacle}"
