"""Train, embed, build the graph, find its communities, and extend them to the other rows."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.cluster.communities import NO_CLUSTER, Communities, find_communities
from mdrl_scale.cluster.extend import extend_clusters
from mdrl_scale.cluster.space import learn_space
from mdrl_scale.config import Config, GraphSettings, PropagateSettings
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.data import Dataset
from mdrl_scale.data.rows import draw_among
from mdrl_scale.embed.embedded_rows import EmbeddedRows
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.errors import InputError
from mdrl_scale.graph import Graph
from mdrl_scale.labels.labels import Labels
from mdrl_scale.preflight import preflight
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.stages import Stages
from mdrl_scale.store import Bundle

_LEAST_K, _MOST_K = 5, 30
_SLACK = 1.5  # so many times the rows cost less in the graph than a student would
_ROWS_A_CLUSTER = 20  # in the graph, at least, where their count is given


@dataclass(frozen=True)
class Clustering:
    clusters: np.ndarray  # of all rows, the largest first; NO_CLUSTER where nothing is known
    typical: list[np.ndarray]  # a few rows of each cluster, the most typical first
    facts: Bundle  # for metrics.json


def cluster_rows(data: Dataset, config: Config, job: Job) -> Clustering:
    """A collective: give every rank all rows' clusters. `data.truth` is never looked at."""
    features, labels = FeatureSet.of(data, job), data.labels
    kind = SearchSpace(config, features, labels, job.ranks.size).graph_name
    rows, given = _graph_rows(features, kind, config), kind == "given"
    settings = _graph_settings(config.graph, kind, len(rows))
    _check(features, labels, len(rows), replace(config, graph=settings), job)

    # Train on all labels, and build the graph of the drawn rows. No space shapes a given graph.
    space, networks = learn_space(Stages(features, labels, config, job), uses_labels=not given)
    stages = Stages(features.sample(rows), labels.take(rows), config, job)
    stages.adopt(networks)
    candidate = Candidate(space, settings, PropagateSettings())
    graph = stages.graph(candidate, stages.rows_in(space))
    assert graph is not None

    points = stages.rows_in(replace(space, kind="smoothed") if given else space)
    key = stages.key(candidate), config.cluster, job.seed
    search = partial(_communities, graph, points, given, config.cluster.count)
    found = Communities(**job.stage("cluster", key, search))

    clusters, student = np.full(len(features), NO_CLUSTER, np.int32), None
    if len(rows) + len(features.blank) < len(features):
        clusters, student = extend_clusters(found.clusters, features, stages, key)
    clusters[rows], clusters[features.blank] = found.clusters, NO_CLUSTER

    # The student may have changed the order of the sizes.
    order = np.argsort(-np.bincount(clusters[clusters != NO_CLUSTER]), kind="stable")
    numbers = np.append(np.argsort(order), NO_CLUSTER).astype(np.int32)
    typical = [rows[places[places >= 0]] for places in found.typical[order]]
    facts = {
        "clustering": {
            **found.chosen,
            "space": "given graph" if given else space.name,
            "rows_in_graph": len(rows),
            "student_agreement": student and student["agreement"],
        },
        "resolutions": found.tried,
        "graph": graph.diagnostics,
        "training": [{"name": "round 1", "history": one.history} for one in networks.values()],
    }
    return Clustering(numbers[clusters], typical, facts)


def _communities(
    graph: Graph, points: EmbeddedRows, given: bool, count: int | None, job: Job
) -> Bundle:
    """A collective: find the communities on the first rank, which holds the whole graph."""
    weights, whole = graph.in_input_order(job.ranks), points.take(np.arange(graph.size))

    def search() -> Bundle:
        if not job.ranks.first:
            return {}
        return vars(find_communities(weights, whole, given, count, replace(job, ranks=Ranks())))

    return gather_or_raise(search, job.ranks)[0]


def _graph_rows(features: FeatureSet, kind: str, config: Config) -> np.ndarray:
    """Draw the graph's rows. Labelled rows get no preference, or their classes would crowd it."""
    rows = np.delete(np.arange(len(features)), features.blank)
    size = max(EFFORTS[config.effort].graph_rows, _ROWS_A_CLUSTER * (config.cluster.count or 0))
    if kind == "given" or (config.graph_rows is None and len(rows) <= _SLACK * size):
        return rows
    return draw_among(rows, config.graph_rows or size, config.seed)


def _graph_settings(named: GraphSettings, kind: str, rows: int) -> GraphSettings:
    """Choose more neighbours than solvers take, or near copies form clusters of their own."""
    settings = replace(named, name=kind)  # type: ignore[arg-type]
    if kind not in ("knn", "mutual_knn") or named.k is not None:
        return settings
    k = min(max(math.isqrt(rows), _LEAST_K), _MOST_K)
    return replace(settings, k=k if kind == "knn" else 2 * k)


def _check(features: FeatureSet, labels: Labels, in_graph: int, config: Config, job: Job) -> None:
    """A collective: refuse at once what would fail after long work."""
    count, kind = config.cluster.count, config.graph.name
    if kind == "complete":
        raise InputError("task=cluster needs a sparse graph, not graph=complete. Use graph=knn.")
    if in_graph < 2:
        raise InputError("There is only one row to cluster. Check data.path.")
    if count is not None and count > in_graph:
        drawn = " Or raise graph_rows." if in_graph + len(features.blank) < len(features) else ""
        raise InputError(
            f"cluster.count={count} is more than the {in_graph:,} rows of the graph. Lower it, or "
            f"leave it out.{drawn}"
        )
    sized = config if kind == "given" else replace(config, graph_rows=in_graph)
    preflight(features, labels, sized, job)
