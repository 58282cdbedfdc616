"""Read how much memory and how many CPUs this process may use.

Thread counts are set from these before numpy loads. So this must not import numpy, which rules out
joblib's `cpu_count`.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Where a controller keeps its limit, in version 1 of control groups and in version 2.
_FILES = {
    "memory": (["memory.limit_in_bytes"], ["memory.max"]),
    "cpu": (["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"]),
}


def memory_limit(root: Path = _ROOT, membership: Path = _MEMBERSHIP) -> float:
    """Return the bytes that the machine and this process's control groups allow."""
    import psutil

    limits = [limit for (limit,) in _cgroup_limits("memory", root, membership)]
    return float(min([psutil.virtual_memory().total, *limits]))


def usable_cpus() -> int:
    """Count the CPUs on which this process may be scheduled."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cgroup_cpus(root: Path = _ROOT, membership: Path = _MEMBERSHIP) -> float:
    """Return the tightest CPU quota of this process's control groups, or infinity."""
    quotas = _cgroup_limits("cpu", root, membership)
    return min((math.ceil(time / period) for time, period in quotas if time > 0), default=math.inf)


def _cgroup_limits(controller: str, root: Path, membership: Path) -> Iterator[list[int]]:
    """Yield the numbers in a controller's files, for this process's group and each above it."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and controller not in controllers.split(","):
            continue
        files, inner = _FILES[controller][0 if controllers else 1], Path(group.lstrip("/"))
        for level in (inner, *inner.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                text = " ".join((root / controllers / level / name).read_text() for name in files)
                yield [int(number) for number in text.split()]
