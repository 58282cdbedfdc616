"""How much memory this process may use."""

from pathlib import Path


def memory_limit() -> float:
    """The least of the machine's memory and the limits of this process's control groups."""
    import psutil

    limits = [float(psutil.virtual_memory().total)]
    groups = Path("/proc/self/cgroup")
    for line in groups.read_text().splitlines() if groups.exists() else []:
        limits += cgroup_limits(line, Path("/sys/fs/cgroup"))
    return min(limits)


def cgroup_limits(line: str, root: Path) -> list[float]:
    """The limits on one line of /proc/self/cgroup, its parents' too, in version 1 or 2."""
    _, controllers, group = line.split(":", 2)
    if controllers and "memory" not in controllers.split(","):
        return []
    top, name = (root / "memory", "memory.limit_in_bytes") if controllers else (root, "memory.max")
    own = Path(group.lstrip("/"))
    files = (top / folder / name for folder in (own, *own.parents))
    values = (file.read_text().strip() for file in files if file.is_file())
    return [float(value) for value in values if value.isdigit()]
