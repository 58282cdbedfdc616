"""Refuse at once what would fail after long work."""

from collections.abc import Sequence

from mdrl_scale.config import Config
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.config.estimators import named_estimators
from mdrl_scale.config.methods import METHODS
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.errors import InputError
from mdrl_scale.footprint import gpu_bytes, peak_bytes, ways_to_shrink
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods import get_method
from mdrl_scale.methods.own_estimator.building import check_estimator
from mdrl_scale.runtime.job import Job
from mdrl_scale.runtime.memory import allowed_bytes, loaded_bytes, refuse_over
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.graph_rows import least_graph_rows


def check_settings(labels: Labels, config: Config) -> None:
    """Refuse shares, costs and estimators that do not fit the labels, or cannot be built."""
    labels.target.shares.as_set(config.class_shares, labels)
    labels.target.decision.as_set(config.objective, config.costs)
    for name, entry in named_estimators(config.estimators).items():
        check_estimator(name, entry, labels.target.name)


def preflight(features: FeatureSet, labels: Labels, config: Config, job: Job) -> None:
    """A collective: refuse settings that cannot serve this data, or that take too much memory."""
    search = SearchSpace(config, features, labels, job.ranks.size)
    name, method = config.propagate.name, search.named_method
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
    """A collective: refuse a job that will not fit in memory, and say what would shrink it.

    `graph_rows` counts the unlabelled rows in the graphs, or is None for all. `candidates` are
    those that may run, and `loaded` is the bytes that the data takes already.
    """
    rows, ranks = len(features), job.ranks.size
    in_graphs = rows if graph_rows is None else graph_rows + int(labels.labelled.sum())
    work, remedies = f"A job of {rows:,} rows", ways_to_shrink(features, config)
    search = SearchSpace(config, features, labels, ranks)
    parts = peak_bytes(search, in_graphs, candidates) | {"data": loaded}
    refuse_over(allowed_bytes(config, job), parts, remedies, work, job)
    method = search.named_method
    if job.device == "cuda" and (method is None or (method.runs_on_gpu and method.needs_graph)):
        import torch

        # It holds one solve at a time, whatever the effort.
        fewer = ", or a smaller graph_rows" * (features.edges is None)
        remedies["scores"] = f"more GPUs (trainer.devices){fewer}"
        parts = gpu_bytes(in_graphs, labels.target.width, config, ranks)
        refuse_over(torch.cuda.mem_get_info()[1], parts, remedies, work, job, "GPU memory")
