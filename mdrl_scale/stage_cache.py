"""What each stage's result depends on, and how long it stays in memory.

A key covers all that went into a result, the keys of the stages before it included. So a changed
setting redoes just the stages that it affects.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mdrl_scale.config import Config, EmbedSettings
from mdrl_scale.config.candidate import LABEL_MODEL, WEIGHING_KINDS, Candidate, SpaceChoice
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.own_code import named_classes, refuse_other_classes
from mdrl_scale.graph import Graph
from mdrl_scale.graph.sparse import KNN_NAMES
from mdrl_scale.labels.labels import Labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key, file_key

T = TypeVar("T")

_SHARED_UP_TO_ROWS = 100_000


@dataclass(frozen=True)
class Round:
    """What a round's network learns from."""

    labels: Labels
    teacher: Candidate | None = None  # of the round before; triplets are drawn from its graph


def embed_key(settings: EmbedSettings) -> str:
    """Hash the settings, and the source file of the user's own encoder if they name one."""
    module = str((settings.encoder or {}).get("_target_", "")).rpartition(".")[0]
    with suppress(ImportError, ValueError, OSError, TypeError):  # training names such a fault
        return content_key(settings, file_key(Path(inspect.getfile(import_module(module)))))
    return content_key(settings)


def refuse_unnamed_encoders(state: Bundle, config: Config, job: Job) -> None:
    """Raise if loading a stage file would import a class that the settings do not name."""
    wanted = named_classes(config.embed.encoder)
    way_out = "embed.encoder does not name it. Delete that folder, and run again."
    refuse_other_classes(state, wanted, f"A stage file in {job.cache}", way_out)


class StageCache:
    """Finds the result of a stage in memory or on disk, and otherwise calls `compute`.

    Each such method is a collective. A `fold` stores only its networks, as the rest is quick.
    """

    def __init__(
        self, features: FeatureSet, rounds: dict[int, Round], config: Config, job: Job, fold: bool
    ) -> None:
        self._features, self._rounds, self._config = features, rounds, config
        self._training_job, self._training_stage = job, "choose-fold" if fold else "train"
        self._job = job.alone() if fold else job
        self._network_keys: dict[int, str] = {}
        self._latest: dict[str, tuple[Any, Any]] = {}
        self._fold, self._fold_graphs = fold, dict[str | None, Graph]()

    def network(self, choice: SpaceChoice, compute: Callable[[Job], Bundle]) -> Bundle:
        job = self._training_job
        state = job.stage(self._training_stage, self._network_key(choice), compute)
        refuse_unnamed_encoders(state, self._config, job)
        return state

    def column_weights(self, choice: SpaceChoice, compute: Callable[[Job], Bundle]) -> Bundle:
        return self._job.stage("weigh", self._space_key(choice), compute)

    def points(self, choice: SpaceChoice, compute: Callable[[Job], np.ndarray]) -> np.ndarray:
        key = self._space_key(choice)

        def stored() -> np.ndarray:
            return self._job.stage("embed", key, lambda job: {"points": compute(job)})["points"]

        return self._in_memory("points", key, choice, stored)

    def graph(self, candidate: Candidate, compute: Callable[[Job], Graph]) -> Graph:
        key, built = self._graph_key(candidate), []

        def build(job: Job) -> Bundle:
            built.append(compute(job))
            if job.cache is not None:  # the points can be mapped again from their stage file
                self._latest.pop("points", None)
            return built[0].state()

        def stored() -> Graph:
            self._latest.pop("operator", None)  # it holds the last graph
            state = self._job.stage("graph", key, build)
            return built[0] if built else Graph.from_state(state)  # a new one may be on the GPU

        if key in self._fold_graphs:
            return self._fold_graphs[key]
        graph = self._in_memory("graph", key, candidate.space, stored)
        if self._fold and candidate.graph and candidate.graph.name in KNN_NAMES:
            self._fold_graphs[key] = graph  # the next round draws its triplets from one of them
        return graph

    def operator(self, candidate: Candidate, compute: Callable[[], T]) -> T:
        """Return the graph's operator, which its solves share along with its preconditioner."""
        return self._in_memory("operator", self._graph_key(candidate), candidate.space, compute)

    def scores(self, candidate: Candidate, compute: Callable[[Job], Bundle]) -> Bundle:
        name = "classify" if candidate.graph is None else "propagate"
        return self._job.stage(name, self.scores_key(candidate), compute)

    def scores_key(self, candidate: Candidate) -> object:
        labels = self._rounds[1].labels.key
        inputs = self._space_key(candidate.space), self._graph_key(candidate), labels
        if candidate.method.name == LABEL_MODEL and self._features.hints:
            hints = self._features.hints.key, self._rounds[1].labels.sources
            return inputs, candidate.method, *hints
        return inputs, candidate.method, candidate.estimator or candidate.strength

    def set_network_key(self, round: int, state: Bundle) -> None:
        """Key a network that was trained elsewhere by its weights."""
        self._network_keys[round] = content_key(state)

    def evict_latest(self) -> None:
        self._latest.clear()

    def evict_all(self) -> None:
        self._latest.clear()
        self._fold_graphs.clear()

    def _network_key(self, choice: SpaceChoice) -> str:
        round = choice.round
        if round not in self._network_keys:
            teacher = self._rounds[round].teacher
            self._network_keys[round] = content_key(
                self._space_key(replace(choice, kind="raw", round=0)),
                teacher and self._network_key(replace(choice, round=round - 1)),
                teacher and self._graph_key(teacher),
                self._rounds[round].labels.key,
                embed_key(self._config.embed.for_training),
                self._config.trainer.mixed_precision,
            )
        return self._network_keys[round]

    def _space_key(self, choice: SpaceChoice) -> str:
        network = self._network_key(choice) if choice.round else None
        if choice.kind in WEIGHING_KINDS:
            network = content_key(self._rounds[1].labels.key)
        edges = self._features.edges_key if choice.uses_graph else None
        return content_key(self._features.key, choice, self._job.seed, network, edges)

    def _graph_key(self, candidate: Candidate) -> str | None:
        if candidate.graph is None:
            return None
        if candidate.graph.name == "given":
            return self._features.edges_key
        return content_key(self._space_key(candidate.space), candidate.graph)

    def _in_memory(self, kind: str, key: Any, choice: SpaceChoice, make: Callable[[], T]) -> T:
        """Return what `make` gives, from memory if it is there.

        Small things that no label shaped are shared by all folds. Of the rest, only the latest of
        each kind is held.
        """
        if not choice.sees_labels and len(self._features) <= _SHARED_UP_TO_ROWS:
            shared = self._features.shared
            if (kind, key) not in shared:
                shared[kind, key] = make()
            return shared[kind, key]
        if self._latest.get(kind, (None,))[0] != key:
            self._latest.pop(kind, None)
            self._latest[kind] = key, make()
        return self._latest[kind][1]
