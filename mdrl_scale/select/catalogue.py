"""The candidates worth trying, given what the user named and what they left at `auto`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from mdrl_scale.config import Config, GraphSettings, PropagateSettings
from mdrl_scale.propagate.classifiers import CLASSIFIERS
from mdrl_scale.select.candidate import Candidate, SpaceChoice
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.select.scores import DENSE_UP_TO
from mdrl_scale.select.source import Source
from mdrl_scale.select.tune import NEIGHBOUR_COUNTS

COMPONENTS = 128
_MOST_UNREDUCED = 4096
_MOST_QUADRATIC = 256  # columns, for a model that keeps their square for each class

# What `propagate=auto` blends: effort level, space, neighbours, method, its settings, prior trust.
Entry = tuple[int, str, int | None, str, dict[str, Any], float]
_BLENDED: list[Entry] = [
    (0, "raw", 10, "centred", {}, 2),
    (0, "raw", 10, "spreading", {"alpha": 0.9}, 0.5),
    (1, "raw", 10, "harmonic", {"clamp": 0.8}, 1.5),
    (1, "raw", 5, "spreading", {"alpha": 0.99}, 1),
    (2, "raw", 10, "harmonic", {}, 0.5),
    (2, "raw", 25, "centred", {}, 0.5),
    (2, "raw", 10, "prior", {"eta": 0.2}, 0.5),
    (1, "other", 10, "centred", {}, 1),
    (1, "other", 10, "poisson", {}, 0.5),
    (0, "learned", 10, "harmonic", {}, 0.5),
    (0, "learned", 10, "poisson", {}, 0.5),
    (1, "joined", 10, "spreading", {"alpha": 0.99}, 1),
    (2, "joined", 10, "poisson", {}, 0.5),
    (2, "joined", 25, "harmonic", {"clamp": 0.8}, 0.5),
    (0, "columns", None, "extra_trees", {}, 2),
    (0, "raw", None, "svm", {"strength": 10.0}, 1),
    (2, "raw", None, "svm", {"strength": 1.0}, 0.5),
    (1, "other", None, "svm", {"strength": 5.0}, 0.5),
    (1, "raw", None, "logistic", {"strength": 10.0}, 0.5),
    (2, "raw", None, "logistic", {"strength": 0.1}, 0.5),
    (1, "raw", None, "discriminant", {"strength": 0.01}, 0.5),
    (2, "raw", None, "discriminant", {"strength": 1.0}, 0.5),
    (1, "raw", None, "density", {}, 1),
]
_BLENDED_ON_GIVEN_GRAPH: list[Entry] = [
    (0, "smoothed", None, "logistic", {"strength": 0.03}, 12),
    (1, "smoothed", None, "svm", {"strength": 1.0}, 2),
    (1, "smoothed", 10, "prior", {"classifier": "logistic", "eta": 0.2}, 2),
]
# With a label or two a class, these stay sound while the others lean on chance.
_FOR_FEWEST_LABELS = ("centred", "poisson")
_SLOW_WITH_MANY_CLASSES = ("svm", "discriminant", "density", "prior", "extra_trees")

# For a named method: the strength that is chosen when none is set, its usual value first.
_STRENGTHS: dict[str, tuple[str, tuple[float, ...]]] = {
    "centred": ("ratio", (1.01, 1.003, 1.05, 1.2, 2.0)),
    "spreading": ("alpha", (0.99, 0.9, 0.5)),
    "prior": ("eta", (0.1, 0.02, 0.5)),
    "laplacian": ("a", (-1.0, -0.5, 0.0)),
    "tikhonov": ("gamma", (1e-3, 1e-5, 1e-1)),
    "boosted": ("alpha", (0.1, 0.0, 0.01, 1.0)),
}


def raw_space(config: Config, source: Source) -> SpaceChoice:
    """The scaled features: what a network reads, and the space of a graph that uses none."""
    embed, width = config.embed, source.features.shape[1]
    scaling = source.scalings.likely if embed.scaling == "auto" else embed.scaling
    reduces = embed.name in ("auto", "mdrl", "lmnn") and embed.encoder is None
    wide = width > (COMPONENTS if reduces and scaling != "none" else _MOST_UNREDUCED)
    return SpaceChoice("raw", scaling, COMPONENTS if wide else None)


@dataclass(frozen=True)
class Catalogue:
    config: Config
    source: Source
    counts: np.ndarray  # labels of each class

    @property
    def blends(self) -> bool:
        return self.config.propagate.name == "auto"

    @property
    def learns(self) -> bool:
        name = self.config.embed.name
        if name != "auto":
            return name != "identity"
        if self.config.propagate.name == "boosted":
            return False
        # On a given graph a solver has no use for a space.
        unused = self.graph_name == "given" and self.config.propagate.name not in CLASSIFIERS
        return bool(np.median(self.counts) >= 3 and not unused) or (self.config.rounds or 1) > 1

    @property
    def raw(self) -> SpaceChoice:
        return raw_space(self.config, self.source)

    def candidates(self, round: int) -> list[Candidate]:
        """Those new in a round: in later rounds, the ones on the retrained network."""
        found = self._blended(round) if self.blends else self._named(round)
        fresh = (one for one in found if round == 1 or one.space.round == round)
        # Those that share a graph stand together, so that it is built once.
        return sorted(dict.fromkeys(fresh), key=lambda one: (repr(one.space), repr(one.graph)))

    @property
    def graph_name(self) -> str:
        name = self.config.graph.name
        if name != "auto":
            return name
        graph = self.config.graph
        if self.source.edges is not None:
            return "given"
        return "epsilon" if (graph.epsilon or graph.degree) and graph.k is None else "knn"

    def _graph(self, k: int) -> GraphSettings:
        settings = replace(self.config.graph, name=self.graph_name)  # type: ignore[arg-type]
        if settings.name in ("knn", "mutual_knn") and settings.k is None:
            return replace(settings, k=k if settings.name == "knn" else 2 * k)
        return settings

    def _spaces(self, role: str, round: int) -> list[SpaceChoice]:
        """The spaces that play a role of `_BLENDED`; a named embedding plays them all."""
        embed, raw = self.config.embed, self.raw
        learned = replace(raw, kind="learned", round=round)
        joined = replace(raw, kind="joined", round=round)
        if embed.name not in ("auto", "identity"):
            if embed.join is not None:
                return [joined if embed.join else learned]
            return [joined, learned] if embed.name == "mdrl" and role != "learned" else [learned]
        if role in ("learned", "joined"):
            wanted = self.learns and embed.join in (None, role == "joined")
            return [learned if role == "learned" else joined] * wanted
        if role == "other" and embed.scaling == "auto":
            other = {"common": "unit", "unit": "common", "standard": "common"}[raw.scaling]
            # Fewer components as well: the faint ones of wide data are often noise.
            return [replace(raw, scaling=other, components=raw.components and COMPONENTS // 2)]
        if role == "columns" and not sp.issparse(self.source.features):
            narrow = self.source.features.shape[1] <= _MOST_UNREDUCED
            return [SpaceChoice("raw", "none") if narrow else raw]
        return [replace(raw, kind="smoothed") if role == "smoothed" else raw]

    def _blended(self, round: int) -> Iterator[Candidate]:
        given = self.graph_name == "given"
        many, width = len(self.counts) > DENSE_UP_TO, self.source.features.shape[1]
        level = (
            0 if many and self.config.effort != "thorough" else EFFORTS[self.config.effort].level
        )
        for least, role, k, name, values, trust in _BLENDED + _BLENDED_ON_GIVEN_GRAPH * given:
            if name not in _FOR_FEWEST_LABELS and role != "smoothed":
                trust *= float(np.clip((np.median(self.counts) - 1) / 6, 0, 1))
            if least > level or trust == 0 or (many and name in _SLOW_WITH_MANY_CLASSES):
                continue
            if given and k and role not in ("raw", "smoothed"):
                continue
            if name == "discriminant" and (self.raw.components or width) > _MOST_QUADRATIC:
                continue
            own = self.config.propagate
            settings = {
                key: value
                for key, value in values.items()
                if key != "strength" and getattr(own, key) == getattr(PropagateSettings, key)
            }
            method = replace(own, name=name, **settings)  # type: ignore[arg-type]
            graph = None if k is None else self._graph(k)
            spaces = [self.raw] if given and k and role == "raw" else self._spaces(role, round)
            for space in spaces:
                yield Candidate(space, graph, method, values.get("strength"), trust / len(spaces))

    def _named(self, round: int) -> Iterator[Candidate]:
        name = self.config.propagate.name
        if self.graph_name == "given" and name not in (*CLASSIFIERS, "prior"):
            spaces = [self.raw]
        else:
            roles = ["joined", "raw", "learned"] + ["smoothed"] * (self.graph_name == "given")
            spaces = [space for role in roles for space in self._spaces(role, round)]
        for place, space in enumerate(spaces):
            graphs = [None] if name in CLASSIFIERS else self._graphs(len(set(spaces)))
            for graph in graphs:
                for method in self._methods():
                    usual = graph is graphs[0], method == self._methods()[0], place == 0
                    yield Candidate(space, graph, method, trust=2.0 ** sum(usual))

    def _graphs(self, spaces: int) -> list[Any]:
        lean = self.config.effort == "fast" or self.config.propagate.name == "boosted"
        counts = (10,) if lean else (10, 20) if spaces > 1 else (10, *NEIGHBOUR_COUNTS)
        return list(dict.fromkeys(map(self._graph, counts)))

    def _methods(self) -> list[PropagateSettings]:
        method = self.config.propagate
        key, values = _STRENGTHS.get(method.name, ("", ()))
        rivals = ("alpha", "ratio", "e") if method.name == "centred" else (key,)
        if not values or any(getattr(method, rival) is not None for rival in rivals):
            return [method]
        return [replace(method, **{key: value}) for value in values]  # type: ignore[arg-type]
