"""Refuse at once what would fail after long work."""

from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.catalogue import COMPONENTS
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.select.scores import DENSE_UP_TO, KEPT_CLASSES

_IDLE_BYTES = 0.6e9  # the interpreter and its libraries
_LEARNED_WIDTH = 32
_OTHERWISE = {
    "memory": "If there is more memory, say so with memory_gb.",
    "GPU memory": "Or use device=cpu.",
}


def preflight(data: Dataset, config: Config, job: Job) -> None:
    if config.graph.name == "given" and data.edges is None:
        raise InputError("graph=given needs data.edges=FILE, a table of source and target.")
    if config.propagate.name in ("boosted", "mincut") and job.ranks.size > 1:
        raise InputError(
            f"propagate={config.propagate.name} runs in one process. "
            "Set trainer.devices=1 trainer.num_nodes=1."
        )
    if config.propagate.name == "auto" and config.propagate.alpha is not None:
        raise InputError(
            "propagate.alpha means something else to each method. Name one: "
            "propagate=spreading, centred or boosted."
        )
    if len(data.y) < 2 * job.ranks.size:
        raise InputError(f"{len(data.y)} rows are too few for {job.ranks.size} processes.")
    _check_memory(data, config, job)


def peak_bytes(rows: int, width: int, classes: int, config: Config, ranks: int) -> dict[str, float]:
    """One process's memory at its fullest, by what takes it."""
    stages = _stage_bytes(rows, width, classes, config, ranks)
    fullest = max(stages, key=lambda parts: sum(parts.values()))
    return {**fullest, "labels": 16.0 * rows, "libraries": _IDLE_BYTES}


def _stage_bytes(
    rows: int, width: int, classes: int, config: Config, ranks: int
) -> tuple[dict[str, float], dict[str, float]]:
    """What a process holds while it searches, and while it solves."""
    embed, graph, share = config.embed, config.graph, rows / ranks
    raw = width if embed.name in ("identity", "selected") else min(width, COMPONENTS)
    learned = embed.width or _LEARNED_WIDTH
    joins = embed.join or (embed.join is None and embed.name in ("auto", "mdrl"))
    space = raw if embed.name in ("identity", "selected") else learned + raw * bool(joins)
    degree = graph.degree or 1.5 * (graph.k or 10)
    kept = classes if classes <= DENSE_UP_TO else 2 * KEPT_CLASSES
    members = EFFORTS[config.effort].members if config.propagate.name == "auto" else 1
    edges = 8 * degree * share
    if graph.name == "complete":
        edges = min(4.0 * rows * share, max(4 * graph.landmarks * share, graph.dense_gb * 1e9))
    searching = {"embedding": 2 * 4 * space * share, "graph": 2 * edges}
    solving = {"graph": 1.5 * edges, "scores": 4 * share * (6 * max(16, kept) + members * kept)}
    return searching, solving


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


def _check_memory(data: Dataset, config: Config, job: Job) -> None:
    rows, width = data.features.shape
    sizes = rows, width, len(data.classes), config, job.ranks.size
    on_node = max(1, job.ranks.size // config.trainer.num_nodes)
    limit = config.memory_gb * 1e9 if config.memory_gb else memory_limit() / on_node
    needs = [("memory", peak_bytes(*sizes), limit)]
    if job.device == "cuda":
        import torch

        solving = _stage_bytes(*sizes)[1]
        if config.graph.name != "complete":  # search is tiled, and sparse weights can stream
            del solving["graph"]
        needs.append(("GPU memory", solving, torch.cuda.mem_get_info()[1]))
    remedies = {
        "embedding": "embed=mdrl embed.join=false with a smaller embed.width",
        "graph": "graph=knn with a smaller graph.k",
        "scores": "effort=fast or a named solver such as propagate=poisson",
    }
    for kind, parts, has in needs:
        need = sum(parts.values())
        largest = max((part for part in parts if part in remedies), key=parts.__getitem__)
        if job.ranks.any(need > has):
            raise InputError(
                f"{rows:,} rows need about {need / 1e9:.1f} GB of {kind} in a process that may "
                f"use {has / 1e9:.1f} GB. The {largest} takes most: try {remedies[largest]}, or "
                f"more nodes (trainer.num_nodes). {_OTHERWISE[kind]}"
            )
