"""Refuse at once what would fail after long work."""

from mdrl_scale.backend.cuda import SOLVED_COLUMNS, solve_bytes, streamed_bytes
from mdrl_scale.config import Config
from mdrl_scale.config.methods import METHODS
from mdrl_scale.embed.feature_set import COMPONENTS, FeatureSet
from mdrl_scale.errors import InputError
from mdrl_scale.methods import get_method
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.limits import memory_limit
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.select.graph_rows import least_graph_rows
from mdrl_scale.targets import Target
from mdrl_scale.targets.scores import DENSE_UP_TO, KEPT_CLASSES

_IDLE_BYTES = 0.6e9  # the interpreter and its libraries
_LEARNED_WIDTH = 32
_OTHERWISE = {
    "memory": "If there is more memory, say so with memory_gb.",
    "GPU memory": "Or use device=cpu.",
}


def preflight(features: FeatureSet, target: Target, config: Config, job: Job) -> None:
    name = config.propagate.name
    method = None if name == "auto" else get_method(name)
    if config.graph.name == "given" and features.edges is None:
        raise InputError("graph=given needs data.edges=FILE, a table of source and target.")
    if method and target.name not in method.targets:
        able = ", ".join(one for one in METHODS if target.name in get_method(one).targets)
        raise InputError(
            f"propagate={name} cannot serve {target.name} labels. Use propagate=auto, or one of "
            f"{able}."
        )
    if method and not method.runs_on_several_ranks and job.ranks.size > 1:
        raise InputError(
            f"propagate={name} runs in one process. Set trainer.devices=1 trainer.num_nodes=1."
        )
    if method is None and config.propagate.alpha is not None:
        raise InputError(
            "propagate.alpha means something else to each method. Name one: "
            "propagate=spreading, centred or boosted."
        )
    if len(target) < 2 * job.ranks.size:
        raise InputError(f"{len(target)} rows are too few for {job.ranks.size} processes.")
    if config.graph_rows and features.edges is not None and config.graph.name in ("auto", "given"):
        raise InputError("A given graph runs whole, as a sample tears it. Leave graph_rows out.")
    check_memory(features, target, least_graph_rows(features, target, config), config, job)


def peak_bytes(
    rows: int,
    in_graphs: int,
    width: int,
    classes: int,
    config: Config,
    ranks: int,
    whole: bool = False,
) -> dict[str, float]:
    """One process's memory at its fullest, by what takes it. `whole` keeps every column."""
    kept = classes if whole or classes <= DENSE_UP_TO else 2 * KEPT_CLASSES
    predicted = {"output": 4 * (kept + 4) * rows / ranks}
    stages = *_stage_bytes(in_graphs, width, kept, config, ranks), predicted
    fullest = max(stages, key=lambda parts: sum(parts.values()))
    return {**fullest, "labels": (16.0 + 5 * classes * whole) * rows, "libraries": _IDLE_BYTES}


def gpu_bytes(rows: int, classes: int, config: Config, ranks: int) -> dict[str, float]:
    """The least that a solve needs of a GPU. Scores are kept on the host, and search is tiled."""
    share, columns = rows / ranks, min(classes, SOLVED_COLUMNS)
    edges = _edge_bytes(rows, share, config)
    if config.graph.name != "complete":
        edges = streamed_bytes(edges)
    # Spreading takes a fifth table, to judge each row against its own size.
    more = 4 / 3 if config.propagate.name == "spreading" else 1
    return {"graph": edges, "scores": more * solve_bytes(share, columns)}


def _edge_bytes(rows: int, share: float, config: Config) -> float:
    graph = config.graph
    if graph.name == "complete":
        return min(4.0 * rows * share, max(4 * graph.landmarks * share, graph.dense_gb * 1e9))
    return 8 * (graph.degree or 1.5 * (graph.k or 10)) * share


def _stage_bytes(
    rows: int, width: int, kept: int, config: Config, ranks: int
) -> tuple[dict[str, float], dict[str, float]]:
    """What a process holds while it searches, and while it solves."""
    embed, share = config.embed, rows / ranks
    raw = width if embed.name in ("identity", "selected") else min(width, COMPONENTS)
    learned = embed.width or _LEARNED_WIDTH
    joins = embed.join or (embed.join is None and embed.name in ("auto", "mdrl"))
    space = raw if embed.name in ("identity", "selected") else learned + raw * bool(joins)
    members = EFFORTS[config.effort].members if config.propagate.name == "auto" else 1
    edges = _edge_bytes(rows, share, config)
    searching = {"embedding": 2 * 4 * space * share, "graph": 2 * edges}
    solving = {"graph": 1.5 * edges, "scores": 4 * share * (6 * max(16, kept) + members * kept)}
    return searching, solving


def check_memory(
    features: FeatureSet, target: Target, graph_rows: int | None, config: Config, job: Job
) -> None:
    """A collective. `graph_rows` counts the unlabelled rows in the graphs, or is None for all."""
    rows, classes, name = len(features), target.width, config.propagate.name
    in_graphs = rows if graph_rows is None else graph_rows + int(target.labelled.sum())
    sizes = rows, in_graphs, features.rows.shape[1], classes, config, job.ranks.size
    on_node = max(1, job.ranks.size // config.trainer.num_nodes)
    limit = config.memory_gb * 1e9 if config.memory_gb else memory_limit() / on_node
    needs = [("memory", peak_bytes(*sizes, not target.has_classes), limit)]
    method = None if name == "auto" else get_method(name)
    if job.device == "cuda" and (method is None or (method.runs_on_gpu and method.needs_graph)):
        import torch

        solving = gpu_bytes(in_graphs, classes, config, job.ranks.size)
        needs.append(("GPU memory", solving, torch.cuda.mem_get_info()[1]))
    remedies = {
        "embedding": "embed=mdrl embed.join=false with a smaller embed.width",
        "graph": "graph=knn with a smaller graph.k",
        "scores": "effort=fast or a named solver such as propagate=poisson",
        "output": "a part of the rows, with task=predict for the others",
    }
    for kind, parts, has in needs:
        if kind == "GPU memory":  # which holds one solve at a time, whatever the effort
            remedies["scores"] = "more GPUs (trainer.devices)"
        need = sum(parts.values())
        largest = max((part for part in parts if part in remedies), key=parts.__getitem__)
        if job.ranks.any(need > has):
            remedy = remedies[largest]
            if largest != "output" and features.edges is None:
                remedy += ", a smaller graph_rows"
            raise InputError(
                f"{rows:,} rows need about {need / 1e9:.1f} GB of {kind} in a process that may "
                f"use {has / 1e9:.1f} GB. The {largest} takes most: try {remedy}, or "
                f"more nodes (trainer.num_nodes). {_OTHERWISE[kind]}"
            )
