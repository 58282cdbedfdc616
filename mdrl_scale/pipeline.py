"""The stages in order. The command, the estimator and a cluster job all run this."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config import Config
from mdrl_scale.data import Dataset
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.choose import Plan, choose
from mdrl_scale.select.evidence import Evidence
from mdrl_scale.select.preflight import preflight
from mdrl_scale.select.rounds import confident_labels
from mdrl_scale.select.scores import Scores
from mdrl_scale.select.settle import settle
from mdrl_scale.select.shares import known_shares
from mdrl_scale.select.source import Source
from mdrl_scale.select.workbench import Workbench


@dataclass(frozen=True)
class Labelling:
    plan: Plan
    bench: Workbench
    evidence: list[Evidence]  # of the last recipe's members
    probabilities: Scores  # of this rank's local rows, like `sources`
    sources: np.ndarray  # GIVEN, PREDICTED or UNREACHED


def label_rows(data: Dataset, config: Config, job: Job) -> Labelling:
    """A collective. The true labels in `data.truth` are never looked at."""
    preflight(data, config, job)
    source = Source.of(data, job)
    plan = choose(source, data.y, known_shares(config, data), config, job)

    trusted = data.y.copy()
    trusted[plan.distrusted] = -1
    bench = Workbench(source, trusted, len(data.classes), config, job)
    for round, recipe in enumerate(plan.recipes, start=1):
        evidence = recipe.evidence(bench)  # train, embed, build the graphs, propagate
        probabilities = recipe.probabilities(evidence)
        if round < len(plan.recipes):
            bench.teach(round + 1, confident_labels(probabilities, trusted, job.ranks), recipe.main)
            del evidence, probabilities
            bench.release(keep=plan.recipes[round].members)

    answers = [bench.answer(member) for member in recipe.members]
    sources = settle(probabilities, answers, data.y[bench.local])
    return Labelling(plan, bench, evidence, probabilities, sources)


def main_graph(result: Labelling) -> sp.csr_matrix | None:
    """A collective: the heaviest member's graph in input order, whole on the first rank."""
    main, ranks, size = result.plan.recipes[-1].main, result.bench.job.ranks, len(result.bench.y)
    graph = result.bench.graph(main) if main.graph else None
    if graph is None or not sp.issparse(graph.weights):
        return None
    edges, row_at = sp.coo_matrix(graph.weights), ranks.concatenate(np.asarray(graph.rows))
    weights, sources, targets = (
        ranks.exchange([array] + [array[:0]] * (ranks.size - 1))[0]
        for array in (edges.data, graph.rows[edges.row], row_at[edges.col])
    )
    return sp.csr_matrix((weights, (sources, targets)), shape=(size, size))
