"""Run candidates on one set of labels: train, embed, build the graph, propagate.

A cross-validation fold and the run on all rows are each a workbench: what is judged is what runs.
"""

import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.config import Config, EmbedSettings, GraphSettings
from mdrl_scale.data.rows import Rows, blocks, draw_rows
from mdrl_scale.embed import Embedding, embed_rows, fit_embedding, load_embedding
from mdrl_scale.embed.space import Space
from mdrl_scale.graph import Graph, build_graph, fits_on_gpu, given_graph
from mdrl_scale.propagate.smoothing import smooth
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidate import Candidate, SpaceChoice
from mdrl_scale.select.methods import Answer, boost, classify, propagate
from mdrl_scale.select.source import Source
from mdrl_scale.store import Bundle, content_key, file_key

_JOIN_SAMPLE = 4096
_SHARED_UP_TO_ROWS = 100_000
_MINED_NEIGHBOURS = 6
_MINED_UP_TO_ROWS = 20_000_000  # every rank holds the lists of all rows


def embed_key(settings: EmbedSettings) -> str:
    """With the user's own encoder, its source file counts as a setting."""
    module = str((settings.encoder or {}).get("_target_", "")).rpartition(".")[0]
    with suppress(ImportError, ValueError, OSError, TypeError):  # training names such a fault
        return content_key(settings, file_key(Path(inspect.getfile(import_module(module)))))
    return content_key(settings)


class Workbench:
    def __init__(
        self,
        source: Source,
        y: np.ndarray,
        classes: int,
        config: Config,
        job: Job,
        fold_job: Job | None = None,
    ) -> None:
        """In a fold, `job` stores nothing, and `fold_job` stores just the networks."""
        self.source, self.y, self.classes, self.config, self.job = source, y, classes, config, job
        self.local = job.ranks.local_rows(len(y))
        self.networks: dict[int, Embedding] = {}
        self.answers: dict[Candidate, Answer] = {}
        self._fold_job = fold_job
        self._targets: dict[int, np.ndarray] = {1: y}
        self._teachers: dict[int, Candidate] = {}
        self._network_keys: dict[int, str] = {}
        self._latest: dict[str, tuple[Any, Any]] = {}

    def teach(self, round: int, targets: np.ndarray, teacher: Candidate) -> None:
        """A later round's network learns these labels, on triplets from the teacher's graph."""
        self._targets[round], self._teachers[round] = targets, teacher

    def answer(self, candidate: Candidate) -> Answer:
        """A collective: the candidate's scores for this rank's local rows."""
        if candidate not in self.answers:
            inputs = self._space_key(candidate.space), self._graph_key(candidate), self.y
            state = self.job.stage(
                "classify" if candidate.graph is None else "propagate",
                (inputs, candidate.method, candidate.strength),
                lambda job: self._run(candidate, job).state(),
            )
            self.answers[candidate] = Answer.from_state(state)
        return self.answers[candidate]

    def space(self, choice: SpaceChoice) -> Space:
        scaling = self.source.scalings.of(choice)
        if not choice.round:
            return Space(scaling)
        network = self._network(choice, choice.round)
        if choice.kind == "learned":
            return Space(scaling, network)
        spread = draw_rows(len(self.y), _JOIN_SAMPLE, self.job.seed)
        return Space.joined(scaling, network, self.source.scaled(choice)[spread])

    def place(self, choice: SpaceChoice, rows: np.ndarray) -> np.ndarray:
        """A collective: some rows, the same on every rank, in a space."""
        if choice.kind == "smoothed":
            return self.job.ranks.take(self.points(choice), rows, len(self.y))
        space, scaled = self.space(choice), self.source.scaled(choice)
        spans = blocks(slice(0, len(rows)), max(scaled.shape[1], 512))
        return np.vstack([space.from_scaled(scaled[rows[span]], self.job.device) for span in spans])

    def points(self, choice: SpaceChoice) -> np.ndarray:
        """A collective: this rank's local rows in a space."""

        def embed(job: Job) -> Bundle:
            if choice.kind == "smoothed":
                return {"points": self._smoothed(choice, job)}
            transform = partial(self.space(choice).from_scaled, device=job.device)
            return {"points": embed_rows(transform, self.source.scaled(choice), self.local, job)}

        key = self._space_key(choice)
        return self._kept("embed", key, choice, lambda: self.job.stage("embed", key, embed))[
            "points"
        ]

    def graph(self, candidate: Candidate) -> Graph:
        """A collective: this rank's part of the candidate's graph."""
        settings, key = candidate.graph, self._graph_key(candidate)

        on_gpu = None

        def build(job: Job) -> Bundle:
            nonlocal on_gpu
            if settings is None or settings.name == "given":
                return given_graph(self.source.edges, job).state()
            graph = build_graph(self._points_to_search(candidate.space, settings), settings, job)
            self._release("embed")
            on_gpu = graph.on_gpu
            return graph.state()

        def stored() -> Graph:
            self._latest.pop("operator", None)  # it holds the last graph
            return Graph.from_state(self.job.stage("graph", key, build)).also_on_gpu(on_gpu)

        return self._kept("graph", key, candidate.space, stored)

    def release(self, keep: Collection[Candidate]) -> None:
        """Drop the points and the graph last used, and the answers not in `keep`."""
        self._latest.clear()
        self.answers = {one: answer for one, answer in self.answers.items() if one in keep}

    def _run(self, candidate: Candidate, job: Job) -> Answer:
        if candidate.graph is None:
            place = partial(self.place, candidate.space)
            return classify(candidate, *self._training_set(candidate.space), place, self.y, job)
        if candidate.method.name == "boosted":
            features = self.source.features
            return boost(candidate, self.graph(candidate), features, self.y, self.classes, job)
        prior = None
        if candidate.method.name == "prior":
            outside = replace(candidate.method, name=candidate.method.classifier)
            prior = self.answer(Candidate(candidate.space, None, outside))
        graph, key = self.graph(candidate), self._graph_key(candidate)
        # Solves on one graph share its operator, and so its preconditioner.
        operator = self._kept("operator", key, candidate.space, lambda: graph.operator(job))
        return propagate(
            candidate,
            graph,
            self.y,
            self.classes,
            prior,
            lambda: self._training_set(candidate.space),
            job,
            operator,
        )

    def _points_to_search(self, choice: SpaceChoice, settings: GraphSettings) -> Any:
        """Points that stay on a card get no stage file: embedding again is as quick as reading."""
        if self.job.device == "cuda" and choice.kind != "smoothed":
            from mdrl_scale.embed.on_gpu import embed_on_gpu

            space, scaled = self.space(choice), self.source.scaled(choice)
            width = space.from_scaled(scaled[0:1], self.job.device).shape[1]
            if fits_on_gpu(len(self.y), width, [settings], self.job):
                with self.job.clock.measure("embed"):
                    return embed_on_gpu(space, scaled, width, self.job)
        return self.points(choice)

    def _training_set(
        self, choice: SpaceChoice
    ) -> tuple[np.ndarray, Callable[[slice], np.ndarray]]:
        """The labelled rows in a space, and a reader of runs of local rows in it."""
        known = self.place(choice, np.flatnonzero(self.y >= 0))
        if choice.kind == "smoothed":
            points, start = self.points(choice), self.local.start
            return known, lambda span: points[span.start - start : span.stop - start]
        space, scaled = self.space(choice), self.source.scaled(choice)
        return known, lambda span: space.from_scaled(scaled[span], self.job.device)

    def _smoothed(self, choice: SpaceChoice, job: Job) -> np.ndarray:
        graph = given_graph(self.source.edges, job)
        points = smooth(graph.operator(job), self.source.scaled(choice)[graph.rows])
        return job.ranks.send_to_owners(points, graph.rows, len(self.y))

    def _network(self, choice: SpaceChoice, round: int) -> Embedding:
        if round not in self.networks:
            start = self._network(choice, round - 1) if round > 1 else None
            features: Rows = self.source.scaled(choice)
            state = (self._fold_job or self.job).stage(
                "train" if self._fold_job is None else "choose-fold",
                self._network_key(choice, round),
                lambda job: fit_embedding(
                    features,
                    self._targets[round],
                    self._embed_settings,
                    self.config.trainer,
                    job,
                    start=start,
                    neighbours=self._neighbours(self._teachers.get(round)),
                ).state(),
            )
            self.networks[round] = load_embedding(state)
        return self.networks[round]

    def _neighbours(self, teacher: Candidate | None) -> np.ndarray | None:
        if teacher is None or teacher.graph is None or teacher.graph.name == "complete":
            return None
        if len(self.y) > _MINED_UP_TO_ROWS:
            return None
        graph, ranks = self.graph(teacher), self.job.ranks
        lists = graph.neighbours(_MINED_NEIGHBOURS, self.job).astype(np.int32)
        self._release("graph")
        self._latest.pop("operator", None)
        return ranks.concatenate(ranks.send_to_owners(lists, graph.rows, len(self.y)))

    @property
    def _embed_settings(self) -> EmbedSettings:
        embed = self.config.embed
        name = "mdrl" if embed.name == "auto" else embed.name
        return replace(embed, name=name, join=None, scaling="auto")

    def _network_key(self, choice: SpaceChoice, round: int) -> str:
        if round not in self._network_keys:
            self._network_keys[round] = content_key(
                self._space_key(replace(choice, kind="raw", round=0)),
                self._network_key(choice, round - 1) if round > 1 else None,
                self._graph_key(self._teachers[round]) if round > 1 else None,
                self._targets[round],
                embed_key(self._embed_settings),
                self.config.trainer.mixed_precision,
            )
        return self._network_keys[round]

    def _space_key(self, choice: SpaceChoice) -> str:
        network = self._network_key(choice, choice.round) if choice.round else None
        edges = self.source.edges_key if choice.kind == "smoothed" else None
        return content_key(self.source.key, choice, self.job.seed, network, edges)

    def _graph_key(self, candidate: Candidate) -> str | None:
        if candidate.graph is None:
            return None
        if candidate.graph.name == "given":
            return self.source.edges_key
        return content_key(self._space_key(candidate.space), candidate.graph)

    def _kept(self, kind: str, key: Any, choice: SpaceChoice, make: Callable[[], Any]) -> Any:
        """Small things that no label shaped are shared. Of the rest, only the latest is held."""
        if not choice.round and len(self.y) <= _SHARED_UP_TO_ROWS:
            if (kind, key) not in self.source.shared:
                self.source.shared[kind, key] = make()
            return self.source.shared[kind, key]
        if self._latest.get(kind, (None,))[0] != key:
            self._latest.pop(kind, None)
            self._latest[kind] = key, make()
        return self._latest[kind][1]

    def _release(self, kind: str) -> None:
        if self.job.cache is not None:  # it can be mapped again from its stage file
            self._latest.pop(kind, None)
