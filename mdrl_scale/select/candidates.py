"""The candidates worth trying, given what the user named and what they left at `auto`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config import Config, GraphSettings, PropagateSettings
from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.config.methods import METHODS
from mdrl_scale.embed.feature_set import COMPONENTS, MOST_UNREDUCED, FeatureSet
from mdrl_scale.methods import Method, get_method, method_of
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.targets import Target
from mdrl_scale.targets.scores import DENSE_UP_TO

NEIGHBOUR_COUNTS = (3, 5, 10, 20, 40)
_GRAPH_NAMES = {"mutual_knn": "mutual {k}-nn", "knn": "{k}-nn", "epsilon": "ε"}
_STRENGTHS = ("alpha", "ratio", "e", "clamp", "eta", "a", "gamma")


@dataclass(frozen=True)
class Entry:
    """One line of what `propagate=auto` blends."""

    level: int  # of the effort from which it is tried
    role: str  # of its space; see `SearchSpace._spaces`
    method: str
    prior_weight: float
    settings: dict[str, Any] = field(default_factory=dict)
    k: int = 10  # if the method needs a graph


_DEFAULT_BLEND = [
    Entry(0, "raw", "centred", 2),
    Entry(0, "raw", "spreading", 0.5, {"alpha": 0.9}),
    Entry(1, "raw", "harmonic", 1.5, {"clamp": 0.8}),
    Entry(1, "raw", "spreading", 1, {"alpha": 0.99}, k=5),
    Entry(2, "raw", "harmonic", 0.5),
    Entry(2, "raw", "centred", 0.5, k=25),
    Entry(2, "raw", "prior", 0.5, {"eta": 0.2}),
    Entry(1, "other", "centred", 1),
    Entry(1, "other", "poisson", 0.5),
    Entry(0, "learned", "harmonic", 0.5),
    Entry(0, "learned", "poisson", 0.5),
    Entry(1, "joined", "spreading", 1, {"alpha": 0.99}),
    Entry(2, "joined", "poisson", 0.5),
    Entry(2, "joined", "harmonic", 0.5, {"clamp": 0.8}, k=25),
    Entry(0, "columns", "extra_trees", 2),
    Entry(0, "raw", "svm", 1, {"strength": 10.0}),
    Entry(2, "raw", "svm", 0.5, {"strength": 1.0}),
    Entry(1, "other", "svm", 0.5, {"strength": 5.0}),
    Entry(1, "raw", "logistic", 0.5, {"strength": 10.0}),
    Entry(2, "raw", "logistic", 0.5, {"strength": 0.1}),
    Entry(1, "raw", "discriminant", 0.5, {"strength": 0.01}),
    Entry(2, "raw", "discriminant", 0.5, {"strength": 1.0}),
    Entry(1, "raw", "density", 1),
    Entry(0, "raw", "mixture", 1),
    # On a given graph only:
    Entry(0, "smoothed", "logistic", 12, {"strength": 0.03}),
    Entry(1, "smoothed", "svm", 2, {"strength": 1.0}),
    Entry(1, "smoothed", "prior", 2, {"classifier": "logistic", "eta": 0.2}),
]


def added_entries() -> list[Entry]:
    """For the methods that the table does not name, but that ask for a place in the blend."""
    named = {entry.method for entry in _DEFAULT_BLEND}
    others = (get_method(name) for name in METHODS if name not in named)
    return [Entry(0, "raw", one.name, one.prior_weight) for one in others if one.prior_weight]


def name_of(candidate: Candidate) -> str:
    """As `metrics.json` and the report show it."""
    graph, strengths = candidate.graph, {key: getattr(candidate.method, key) for key in _STRENGTHS}
    strengths["strength"] = candidate.strength
    shown = [f"{key}={value:g}" for key, value in strengths.items() if value is not None]
    parts = [" ".join([candidate.method.name, *shown])]
    if graph is not None:
        kind = _GRAPH_NAMES.get(graph.name, graph.name).format(k=graph.k)
        parts.append(f"{kind} graph" + (f" of degree {graph.degree:g}" if graph.degree else ""))
    if graph is None or graph.name != "given" or method_of(candidate).reads != "nothing":
        parts.append(candidate.space.name)
    return ", ".join(parts)


@dataclass(frozen=True)
class SearchSpace:
    config: Config
    features: FeatureSet
    target: Target
    ranks: int  # of the run on all rows

    def candidates(self, round: int) -> list[Candidate]:
        """Those new in a round: in later rounds, the ones on the retrained network."""
        method = self._named_method
        found = self._blended(round) if method is None else self._named(method, round)
        fresh = (one for one in found if round == 1 or one.space.round == round)
        # Those that share a graph stand together, so that it is built once.
        return sorted(dict.fromkeys(fresh), key=lambda one: (repr(one.space), repr(one.graph)))

    @property
    def blends(self) -> bool:
        return self.config.propagate.name == "auto"

    @property
    def graph_name(self) -> str:
        graph = self.config.graph
        if graph.name != "auto":
            return graph.name
        if self.features.edges is not None:
            return "given"
        return "epsilon" if (graph.epsilon or graph.degree) and graph.k is None else "knn"

    def _blended(self, round: int) -> Iterator[Candidate]:
        given = self.graph_name == "given"
        many, effort = self.target.width > DENSE_UP_TO, self.config.effort
        level = 0 if many and effort != "thorough" else EFFORTS[effort].level
        columns = self._raw.components or self.features.rows.shape[1]
        for entry in _DEFAULT_BLEND + added_entries():
            method, weight = get_method(entry.method), entry.prior_weight
            if not method.sound_with_one_label and entry.role != "smoothed":
                weight *= float(np.clip((np.median(self.target.counts) - 1) / 6, 0, 1))
            if entry.level > level or weight == 0 or self.target.name not in method.targets:
                continue
            if (many and method.slow_with_many_classes) or columns > method.most_columns:
                continue
            if self.ranks > 1 and not method.runs_on_several_ranks:
                continue
            if entry.role == "smoothed" and not given:
                continue
            if given and method.needs_graph and entry.role != "smoothed":
                spaces = [self._raw] if entry.role == "raw" else []  # no space shapes that graph
            else:
                spaces = self._spaces(entry.role, round)
            graph = self._graph(entry.k) if method.needs_graph else None
            for space in spaces:
                yield self._candidate(space, graph, method, entry.settings, weight / len(spaces))

    def _named(self, method: Method, round: int) -> Iterator[Candidate]:
        given = self.graph_name == "given"
        if given and method.reads != "points":
            spaces = [self._raw]
        else:
            roles = ["joined", "raw", "learned"] + ["smoothed"] * given
            spaces = [space for role in roles for space in self._spaces(role, round)]
        graphs, strengths = self._graphs(method, len(set(spaces))), self._strengths(method)
        for place, space in enumerate(spaces):
            for graph in graphs:
                for strength in strengths:
                    usual = graph is graphs[0], strength is strengths[0], place == 0
                    yield self._candidate(space, graph, method, strength, 2.0 ** sum(usual))

    def _candidate(
        self,
        space: SpaceChoice,
        graph: GraphSettings | None,
        method: Method,
        settings: dict[str, Any],
        prior_weight: float,
    ) -> Candidate:
        """What the user has set outranks `settings`."""
        own = self.config.propagate
        unset = {
            key: value
            for key, value in settings.items()
            if key != "strength" and getattr(own, key) == getattr(PropagateSettings, key)
        }
        merged = replace(own, name=method.name, **unset)
        return Candidate(space, graph, merged, settings.get("strength"), prior_weight)

    def _strengths(self, method: Method) -> list[dict[str, Any]]:
        grid, own = method.grid, vars(self.config.propagate)
        if grid is None or any(own.get(key) is not None for key in (grid.setting, *grid.rivals)):
            return [{}]
        return [{grid.setting: value} for value in grid.values]

    def _graphs(self, method: Method, spaces: int) -> list[GraphSettings | None]:
        if not method.needs_graph:
            return [None]
        just_one = self.config.effort == "fast" or method.slow
        counts = (10,) if just_one else (10, 20) if spaces > 1 else (10, *NEIGHBOUR_COUNTS)
        return list(dict.fromkeys(map(self._graph, counts)))

    def _graph(self, k: int) -> GraphSettings:
        settings = replace(self.config.graph, name=self.graph_name)  # type: ignore[arg-type]
        if settings.name in ("knn", "mutual_knn") and settings.k is None:
            return replace(settings, k=k if settings.name == "knn" else 2 * k)
        return settings

    def _spaces(self, role: str, round: int) -> list[SpaceChoice]:
        """The spaces that play an entry's role; a named embedding plays them all.

        `other` is a second scaling, and `columns` the features as they are, for trees.
        """
        embed, raw, rows = self.config.embed, self._raw, self.features.rows
        learned = replace(raw, kind="learned", round=round)
        joined = replace(raw, kind="joined", round=round)
        if embed.name not in ("auto", "identity"):
            if embed.join is not None:
                return [joined if embed.join else learned]
            return [joined, learned] if embed.name == "mdrl" and role != "learned" else [learned]
        if role in ("learned", "joined"):
            wanted = embed.name == "auto" and embed.join in (None, role == "joined")
            return [learned if role == "learned" else joined] * (wanted and self._worth_a_network)
        if role == "other" and embed.scaling == "auto":
            other = {"common": "unit", "unit": "common", "standard": "common"}[raw.scaling]
            # Fewer components as well: the faint ones of wide data are often noise.
            return [replace(raw, scaling=other, components=raw.components and COMPONENTS // 2)]
        if role == "columns" and not sp.issparse(rows):
            return [SpaceChoice("raw", "none") if rows.shape[1] <= MOST_UNREDUCED else raw]
        return [replace(raw, kind="smoothed") if role == "smoothed" else raw]

    @property
    def _worth_a_network(self) -> bool:
        method = self._named_method
        if method is not None and method.slow:
            return False
        # On a given graph a solver has no use for a space.
        unused = self.graph_name == "given" and (method is None or method.needs_graph)
        enough_labels = bool(np.median(self.target.counts) >= 3)
        return (enough_labels and not unused) or (self.config.rounds or 1) > 1

    @property
    def _named_method(self) -> Method | None:
        return None if self.blends else get_method(self.config.propagate.name)

    @property
    def _raw(self) -> SpaceChoice:
        return self.features.raw_space(self.config.embed)
