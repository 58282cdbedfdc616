"""The four stages, in the order in which they run: train, embed, graph, score.

Each cross-validation fold and the run on all rows has its own `Stages`, so what is judged is what
runs. Every method that computes is a collective.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from mdrl_scale.config import Config, GraphSettings, PropagateSettings
from mdrl_scale.config.candidate import WEIGHING_KINDS, Candidate, SpaceChoice
from mdrl_scale.embed import Embedding, fit_embedding, load_embedding
from mdrl_scale.embed.embedded_rows import EmbeddedRows, SmoothedRows, embed_local_rows
from mdrl_scale.embed.embedding import TrainingData
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.weighted import fit_weighted
from mdrl_scale.graph import Graph, build_graph, given_graph
from mdrl_scale.graph.placement import points_to_search
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods import MethodInput, MethodOutput, by_parts, method_of
from mdrl_scale.methods.extra_trees.subspaces import fit_selected
from mdrl_scale.propagate.smoothing import smooth_local_rows
from mdrl_scale.runtime.job import Job
from mdrl_scale.stage_cache import Round, StageCache
from mdrl_scale.store import Bundle

_SMOOTHING_GRAPH = GraphSettings(name="knn", k=10)
_MINED_NEIGHBOURS = 6
_MINED_UP_TO_ROWS = 20_000_000  # every rank holds the lists of all rows


class Stages:
    """Runs candidates on one set of rows and labels, and reuses what they have in common."""

    def __init__(
        self, features: FeatureSet, labels: Labels, config: Config, job: Job, fold: bool = False
    ) -> None:
        self.features, self.labels, self.config, self.job = features, labels, config, job
        self.networks: dict[int, Embedding] = {}  # by round
        self.outputs: dict[Candidate, MethodOutput] = {}
        self.column_weights: dict[SpaceChoice, Embedding] = {}
        self.rounds = {1: Round(labels)}
        self._fold = fold
        self._cache = StageCache(features, self.rounds, config, job, fold)

    def run(self, candidate: Candidate) -> MethodOutput:
        """Return the candidate's scores for this rank's local rows."""
        if candidate not in self.outputs:
            before = method_of(candidate).prerequisite(candidate)
            prior = self.run(before) if before else None

            network = self.train(candidate.space)
            points = self.embed(candidate.space, network)
            graph = self.graph(candidate, points)
            self.outputs[candidate] = self.score(candidate, points, graph, prior)
        return self.outputs[candidate]

    def train(
        self, choice: SpaceChoice, fit: Callable[[Job], Embedding] | None = None
    ) -> Embedding | None:
        """Return the space's network, if it has one. Unless it is stored, `fit` may train it."""
        if choice.kind in WEIGHING_KINDS:
            return self._weights_of(choice)
        if choice.round and choice.round not in self.networks:
            self.train(replace(choice, round=choice.round - 1))
            fit = fit or partial(self.fit_alone, choice)
            state = self._cache.network(choice, lambda job: fit(job).state())
            self.networks[choice.round] = load_embedding(state)
        return self.networks.get(choice.round)

    def training_data(self, choice: SpaceChoice) -> TrainingData:
        """Return what a round's network learns from. It goes on from that of the round before."""
        round, start = self.rounds[choice.round], self.networks.get(choice.round - 1)
        neighbours = self._neighbours(round.teacher)
        self._cache.evict_all()  # training needs the memory, and leads to a new graph
        scaled, labels = self.features.scaled(choice), round.labels
        return TrainingData(scaled, labels.strata, start, neighbours, labels.gaps)

    def fit_alone(self, choice: SpaceChoice, job: Job) -> Embedding:
        """Train a round's network by itself, and not in a stack with other folds'."""
        data, settings = self.training_data(choice), self.config.embed.for_training
        return fit_embedding(
            data.features,
            data.y,
            settings,
            self.config.trainer,
            job,
            start=data.start,
            neighbours=data.neighbours,
            gaps=data.gaps,
        )

    def adopt(self, networks: dict[int, Embedding]) -> None:
        """Use networks that were trained on other rows, by round."""
        self.networks.update(networks)
        for round, network in networks.items():
            self._cache.set_network_key(round, network.state())

    def embed(self, choice: SpaceChoice, network: Embedding | None) -> EmbeddedRows:
        """Return the rows in a space. They pass through the network only as they are read."""
        space, scaled = self.features.space(choice, network), self.features.scaled(choice)
        stored = partial(self._cache.points, choice)
        if choice.uses_graph:
            return SmoothedRows(space, scaled, self.job, partial(self._smoothed, choice))
        embed = partial(embed_local_rows, space, scaled)
        return EmbeddedRows(space, scaled, self.job, lambda: stored(embed))

    def graph(self, candidate: Candidate, points: EmbeddedRows) -> Graph | None:
        """Return this rank's part of the candidate's graph, if it has one."""
        if (settings := candidate.graph) is None:
            return None

        def build(job: Job) -> Graph:
            if settings.name == "given":
                return given_graph(self.features.edges, job)
            return build_graph(points_to_search(points, settings), settings, job)

        return self._cache.graph(candidate, build)

    def score(
        self,
        candidate: Candidate,
        points: EmbeddedRows,
        graph: Graph | None,
        prior: MethodOutput | None,
    ) -> MethodOutput:
        """Fit the candidate's method, and score every local row."""

        def fit_score(job: Job) -> Bundle:
            features, operator = self.features.rows, None
            if graph is not None:
                operator = self._cache.operator(candidate, partial(graph.operator, job))
            inputs = MethodInput(candidate, self.labels, features, points, graph, operator, prior)
            inputs = replace(inputs, config=self.config, fold=self._fold, hints=self.features.hints)
            return by_parts.fit_score(method_of(candidate), inputs, job).state()

        return MethodOutput.from_state(self._cache.scores(candidate, fit_score))

    def set_pseudo_labels(self, round: int, labels: Labels, teacher: Candidate) -> None:
        """Have a later round's network learn these labels, on triplets from the teacher's graph."""
        self.rounds[round] = Round(labels, teacher)

    def release(self, keep: Collection[Candidate]) -> None:
        """Drop the points and the graph last used, and the outputs not in `keep`."""
        self._cache.evict_latest()
        self.outputs = {one: output for one, output in self.outputs.items() if one in keep}

    def key(self, candidate: Candidate) -> object:
        """Return all that the candidate's scores depend on."""
        return self._cache.scores_key(candidate)

    def rows_in(self, choice: SpaceChoice) -> EmbeddedRows:
        """Return the rows in a space, and first train its network if need be."""
        return self.embed(choice, self.train(choice))

    def _weights_of(self, choice: SpaceChoice) -> Embedding:
        def fit(job: Job) -> Bundle:
            weigh = fit_weighted if choice.kind == "weighted" else fit_selected
            weights = weigh(self.features.scaled(choice), self.labels.strata, job.seed)
            return job.ranks.agreed(weights.state())

        if choice not in self.column_weights:
            self.column_weights[choice] = load_embedding(self._cache.column_weights(choice, fit))
        return self.column_weights[choice]

    def _smoothed(self, choice: SpaceChoice) -> np.ndarray:
        """Smooth the local rows over the given graph, or else over the solvers' k-nn graph."""
        given, raw = self.features.edges is not None, choice.without_graph
        settings = GraphSettings(name="given") if given else _SMOOTHING_GRAPH

        def smooth(job: Job) -> np.ndarray:
            graph = self.graph(Candidate(raw, settings, PropagateSettings()), self.rows_in(raw))
            assert graph is not None
            kind = "given" if given else choice.kind
            return smooth_local_rows(graph, kind, self.features.scaled(choice), job)

        return self._cache.points(choice, smooth)

    def _neighbours(self, teacher: Candidate | None) -> np.ndarray | None:
        """Return every row's nearest rows in the teacher's graph."""
        rows, ranks = len(self.labels), self.job.ranks
        if teacher is None or rows > _MINED_UP_TO_ROWS:
            return None
        if teacher.graph is None or teacher.graph.name == "complete":
            return None
        graph = self.graph(teacher, self.rows_in(teacher.space))
        assert graph is not None
        lists = graph.neighbours(_MINED_NEIGHBOURS, self.job).astype(np.int32)
        return ranks.concatenate(ranks.send_to_owners(lists, graph.rows, rows))
