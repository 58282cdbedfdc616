"""Refuse at once what would fail after long work."""

import math
from collections.abc import Sequence

from mdrl_scale.backend.cuda import SOLVED_COLUMNS, solve_bytes, streamed_bytes
from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.config.methods import METHODS
from mdrl_scale.data.rows import stored_width
from mdrl_scale.embed.feature_set import COMPONENTS, FeatureSet
from mdrl_scale.errors import InputError
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods import get_method
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.memory import (
    LIBRARY_BYTES,
    NETWORK_BYTES,
    Parts,
    allowed_bytes,
    loaded_bytes,
    refuse_over,
)
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.effort import EFFORTS, effort_for, with_folds_for
from mdrl_scale.select.graph_rows import least_graph_rows
from mdrl_scale.targets.scores import DENSE_UP_TO, KEPT_CLASSES

_LEARNED_WIDTH = 32
_SMOOTHING_TABLES = 5  # of the features, at once
# Blocks, and the samples for scalings and novelty. They stop growing with the rows.
_WORK_BYTES, _WORK_BYTES_A_ROW = 0.3e9, 15_000


def check_settings(labels: Labels, config: Config) -> None:
    """Refuse shares and costs that do not fit the labels, such as those of a misspelt class."""
    labels.target.shares.as_set(config.class_shares, labels)
    labels.target.decision.as_set(config.objective, config.costs)


def preflight(features: FeatureSet, labels: Labels, config: Config, job: Job) -> None:
    name = config.propagate.name
    method = None if name == "auto" else get_method(name)
    if config.graph.name == "given" and features.edges is None:
        raise InputError("graph=given needs data.edges=FILE, a table of source and target.")
    if method and labels.target.name not in method.targets:
        able = ", ".join(one for one in METHODS if labels.target.name in get_method(one).targets)
        raise InputError(
            f"propagate={name} cannot serve {labels.target.name} labels. Use propagate=auto, or "
            f"one of {able}."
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
    if len(labels) < 2 * job.ranks.size:
        raise InputError(f"{len(labels)} rows are too few for {job.ranks.size} processes.")
    if config.graph_rows and features.edges is not None and config.graph.name in ("auto", "given"):
        raise InputError("A given graph runs whole, as a sample tears it. Leave graph_rows out.")
    search = SearchSpace(config, features, labels, job.ranks.size)
    candidates = search.candidates(1) if labels.labelled.any() else []  # clustering has none
    graph_rows = least_graph_rows(features, labels, config)
    check_memory(features, labels, graph_rows, config, job, candidates, loaded_bytes())


def check_memory(
    features: FeatureSet,
    labels: Labels,
    graph_rows: int | None,
    config: Config,
    job: Job,
    candidates: Sequence[Candidate] = (),
    loaded: float = 0,
) -> None:
    """A collective. `graph_rows` counts the unlabelled rows in the graphs, or is None for all.

    `candidates` are those that may run, and `loaded` is the bytes that the data takes already.
    """
    rows, name, ranks = len(features), config.propagate.name, job.ranks.size
    in_graphs = rows if graph_rows is None else graph_rows + int(labels.labelled.sum())
    work, remedies = f"A job of {rows:,} rows", _remedies(features, config)
    parts = peak_bytes(features, labels, in_graphs, candidates, config, ranks) | {"data": loaded}
    refuse_over(allowed_bytes(config, job), parts, remedies, work, job)
    method = None if name == "auto" else get_method(name)
    if job.device == "cuda" and (method is None or (method.runs_on_gpu and method.needs_graph)):
        import torch

        # It holds one solve at a time, whatever the effort.
        fewer = ", or a smaller graph_rows" * (features.edges is None)
        remedies["scores"] = f"more GPUs (trainer.devices){fewer}"
        parts = gpu_bytes(in_graphs, labels.target.width, config, ranks)
        refuse_over(torch.cuda.mem_get_info()[1], parts, remedies, work, job, "GPU memory")


def peak_bytes(
    features: FeatureSet,
    labels: Labels,
    in_graphs: int,
    candidates: Sequence[Candidate],
    config: Config,
    ranks: int,
) -> Parts:
    """Return what one process takes in its fullest stage, beside the data as it was read."""
    rows, share, kept = len(features), in_graphs / ranks, _kept_columns(labels)
    members = EFFORTS[config.effort].members if config.propagate.name == "auto" else 1
    raw, space = _widths(features.rows.shape[1], config)
    edges, scores = _edge_bytes(in_graphs, share, config), 4 * share * kept
    smoothed = 4 * raw * share * any(one.space.uses_graph for one in candidates)
    work = min(_WORK_BYTES, _WORK_BYTES_A_ROW * rows)
    is_whole = not labels.target.encoding.one_hot
    # Tags keep a column each, of which labelling and the report make two more copies.
    output = 4 * (kept * (3 if is_whole else 1) + 12) * rows / ranks
    trains = in_graphs < rows or any(one.space.round for one in candidates)
    stages = [
        {"selection": _selection_bytes(features, labels, candidates, config, ranks), "work": work},
        {"embedding": 2 * 4 * space * share, "graph": 2 * edges},
        {"smoothing": _SMOOTHING_TABLES * smoothed, "graph": 1.5 * edges},
        {"graph": 1.5 * edges, "scores": 6 * 4 * share * max(16, kept) + members * scores},
        {"output": output, "scores": (members + 2) * scores, "smoothing": smoothed, "work": work},
    ]
    return max(stages, key=lambda parts: sum(parts.values())) | {
        "sample": 4.0 * stored_width(features.rows) * in_graphs * (in_graphs < rows),
        "labels": (20.0 + 5 * labels.target.width * is_whole) * rows,
        "libraries": LIBRARY_BYTES + NETWORK_BYTES * trains,
    }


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


def _selection_bytes(
    features: FeatureSet,
    labels: Labels,
    candidates: Sequence[Candidate],
    config: Config,
    ranks: int,
) -> float:
    """Every fold keeps every candidate's scores of the sample, and the blend those held out."""
    if not candidates:
        return 0
    effort = with_folds_for(effort_for(config.effort, len(features), labels.target.width), labels)
    rows = min(len(features), (1.5 if features.edges is None else 10) * effort.sample)
    tables = math.ceil(effort.folds / ranks) * len(candidates) + 6  # six are a solve's
    held_out = 4 * len(candidates) * min(labels.labelled.sum(), effort.sample) * labels.target.width
    spaces = len({one.space for one in candidates}) * _widths(features.rows.shape[1], config)[0]
    return 4.0 * (rows * (tables * _kept_columns(labels) + spaces) + held_out)


def _kept_columns(labels: Labels) -> int:
    """Return the numbers in a row of scores. Of many classes, only the best are kept."""
    is_whole = not labels.target.encoding.one_hot or labels.target.width <= DENSE_UP_TO
    return labels.target.width if is_whole else 2 * KEPT_CLASSES


def _widths(width: int, config: Config) -> tuple[int, int]:
    """Return the columns of the scaled features, and of the widest space."""
    embed = config.embed
    if embed.name in ("identity", "selected"):
        return width, width
    raw = min(width, COMPONENTS)
    joins = embed.join or (embed.join is None and embed.name in ("auto", "mdrl"))
    return raw, (embed.width or _LEARNED_WIDTH) + raw * bool(joins)


def _remedies(features: FeatureSet, config: Config) -> dict[str, str]:
    """Return what makes each part smaller."""
    given, nodes = features.edges is not None, "more nodes (trainer.num_nodes)"
    smaller = ", or ".join(["a smaller graph_rows"] * (not given) + [nodes])
    fast = "effort=fast, " * (config.effort != "fast")
    return {
        "selection": f"{fast}fewer classes or tags, or {nodes}",
        "embedding": f"embed=mdrl embed.join=false with a smaller embed.width, {smaller}",
        "graph": f"graph=knn with a smaller graph.k, {smaller}",
        "smoothing": f"a named solver such as propagate=spreading, {smaller}",
        "scores": f"{fast}{smaller}",
        "sample": "a smaller graph_rows",
        **dict.fromkeys(
            ("output", "labels", "data"), "a part of the rows, with task=predict for the others"
        ),
    }
