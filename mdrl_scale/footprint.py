"""Estimate the memory that a job takes, part by part."""

import math
from collections.abc import Sequence

from mdrl_scale.backend.cuda import SOLVED_COLUMNS, solve_bytes, streamed_bytes
from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.data.rows import stored_width
from mdrl_scale.embed.feature_set import COMPONENTS, FeatureSet
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.memory import LIBRARY_BYTES, NETWORK_BYTES, Parts
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.targets.scores import DENSE_UP_TO, KEPT_CLASSES

_LEARNED_WIDTH = 32
_SMOOTHING_TABLES = 5  # of the features, at once
# Blocks, and the samples for scalings and novelty. They stop growing with the rows.
_WORK_BYTES, _WORK_BYTES_A_ROW = 0.3e9, 15_000


def peak_bytes(search: SearchSpace, in_graphs: int, candidates: Sequence[Candidate]) -> Parts:
    """Return what one process takes in its fullest stage, beside the data as it was read."""
    features, labels, config, ranks = search.features, search.labels, search.config, search.ranks
    rows, share, kept = len(features), in_graphs / ranks, _kept_columns(labels)
    members = EFFORTS[config.effort].members if search.blends else 1
    raw, space = _widths(features.rows.shape[1], config)
    edges, scores = _edge_bytes(in_graphs, share, config), 4 * share * kept
    smoothed = 4 * raw * share * any(one.space.uses_graph for one in candidates)
    work = min(_WORK_BYTES, _WORK_BYTES_A_ROW * rows)
    is_whole = labels.target.keeps_all_columns
    # Tags keep a column each, of which labelling and the report make two more copies.
    output = 4 * (kept * (3 if is_whole else 1) + 12) * rows / ranks
    trains = in_graphs < rows or any(one.space.round for one in candidates)
    stages = [
        {"selection": _selection_bytes(search, candidates), "work": work},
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
    """Return what a solve needs of a GPU. Scores are kept on the host, and search is tiled."""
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


def _selection_bytes(search: SearchSpace, candidates: Sequence[Candidate]) -> float:
    """Count each fold's scores of the sample, the held-out scores and the sample's spaces."""
    if not candidates:
        return 0
    features, labels, config, effort = search.features, search.labels, search.config, search.effort
    rows = min(len(features), (1.5 if features.edges is None else 10) * effort.sample)
    tables = math.ceil(effort.folds / search.ranks) * len(candidates) + 6  # six are a solve's
    held_out = 4 * len(candidates) * min(labels.labelled.sum(), effort.sample) * labels.target.width
    spaces = len({one.space for one in candidates}) * _widths(features.rows.shape[1], config)[0]
    return 4.0 * (rows * (tables * _kept_columns(labels) + spaces) + held_out)


def _kept_columns(labels: Labels) -> int:
    """Return the numbers in a row of scores. Of many classes, only the best are kept."""
    is_whole = labels.target.keeps_all_columns or labels.target.width <= DENSE_UP_TO
    return labels.target.width if is_whole else 2 * KEPT_CLASSES


def _widths(width: int, config: Config) -> tuple[int, int]:
    """Return the columns of the scaled features, and of the widest space."""
    embed = config.embed
    if embed.name in ("identity", "selected"):
        return width, width
    raw = min(width, COMPONENTS)
    joins = embed.join or (embed.join is None and embed.name in ("auto", "mdrl"))
    return raw, (embed.width or _LEARNED_WIDTH) + raw * bool(joins)


def ways_to_shrink(features: FeatureSet, config: Config) -> dict[str, str]:
    """Return the advice that makes each part smaller."""
    given, nodes = features.edges is not None, "more nodes (trainer.num_nodes)"
    smaller = nodes if given else f"a smaller graph_rows, or {nodes}"
    fewer_rows = "a part of the rows, with task=predict for the others"
    fast = "effort=fast, " * (config.effort != "fast")
    return {
        "selection": f"{fast}fewer classes or tags, or {nodes}",
        "embedding": f"embed=mdrl embed.join=false with a smaller embed.width, {smaller}",
        "graph": f"graph=knn with a smaller graph.k, {smaller}",
        "smoothing": f"a named solver such as propagate=spreading, {smaller}",
        "scores": f"{fast}{smaller}",
        "sample": "a smaller graph_rows",
        **dict.fromkeys(("output", "labels", "data"), fewer_rows),
    }
