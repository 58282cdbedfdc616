"""The candidates worth trying, given what the user named and what they left at `auto`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import scipy.sparse as sp

from mdrl_scale.config import Config, EmbedSettings, GraphSettings, PropagateSettings
from mdrl_scale.config.candidate import WEIGHING_KINDS, Candidate, SpaceChoice
from mdrl_scale.embed.feature_set import COMPONENTS, MOST_UNREDUCED, FeatureSet
from mdrl_scale.labels.labels import Labels
from mdrl_scale.methods import Method, get_method, method_of
from mdrl_scale.select.default_blend import Entry, entries_for, usual_count
from mdrl_scale.select.effort import Effort, effort_for
from mdrl_scale.select.label_model import label_model_candidate
from mdrl_scale.select.ngrams import ngram_candidates
from mdrl_scale.select.own_estimators import estimator_candidates
from mdrl_scale.targets.scores import DENSE_UP_TO

NEIGHBOUR_COUNTS = (3, 5, 10, 20, 40)
_GRAPH_NAMES = {"mutual_knn": "mutual {k}-nn", "knn": "{k}-nn", "epsilon": "ε"}
_STRENGTHS = ("alpha", "ratio", "e", "clamp", "eta", "a", "gamma")
_MOST_WEIGHTED_COLUMNS = 1024
_FEWEST_NETWORK_LABELS = 50
_MOST_LABEL_SCORES = 1_000_000  # labels × classes, for a classifier on smoothed features


def name_of(candidate: Candidate) -> str:
    """Return the name that `metrics.json` and the report give a candidate."""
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
    """All that the settings leave to choose, for these rows and labels."""

    config: Config
    features: FeatureSet
    labels: Labels
    ranks: int  # of the run on all rows
    part: str | None = None  # the one kind of input that it looks at; None for all together

    def candidates(self, round: int) -> list[Candidate]:
        """Return the candidates that are new in a round. After the first, all use its network."""
        fresh = [one for one in self._of_all_parts(round) if round in (1, one.space.round)]
        if round == 1 and self.features.scalings.ngrams:
            fresh += ngram_candidates(self.labels.target, fresh)
        # Those that share a graph stand together, so that it is built once.
        fresh = sorted(dict.fromkeys(fresh), key=lambda one: (repr(one.space), repr(one.graph)))
        if round == 1:  # the user's own go first, so that one that fails does so soon
            fresh[:0] = estimator_candidates(self.config, self.features, self.labels, fresh)
        if self.features.hints and self.blends:
            if self.is_default and self.labels.seeded[self.labels.labelled].all():
                fresh = []  # with no true label, they could only repeat what the label model says
            if round == 1:
                fresh.append(label_model_candidate(self.config, self.features, self.labels, fresh))
        return fresh

    @property
    def blends(self) -> bool:
        """Whether several candidates are blended. Of a named method, the best one is picked."""
        return self.config.propagate.name == "auto"

    @property
    def named_method(self) -> Method | None:
        return None if self.blends else get_method(self.config.propagate.name)

    @property
    def is_default(self) -> bool:
        """Whether the user has named neither a method, nor anything about the network."""
        return self.blends and self.config.embed == EmbedSettings() and self.config.rounds is None

    @property
    def effort(self) -> Effort:
        return effort_for(self.config.effort, self.labels)

    @property
    def most_rounds(self) -> int:
        if not self.candidates(2):
            return 1
        return self.config.rounds or (self.effort.rounds if self.config.embed.name == "auto" else 1)

    @property
    def graph_name(self) -> str:
        graph = self.config.graph
        if graph.name != "auto":
            return graph.name
        if self.features.edges is not None:
            return "given"
        return "epsilon" if (graph.epsilon or graph.degree) and graph.k is None else "knn"

    def _of_all_parts(self, round: int) -> list[Candidate]:
        """Return candidates for each kind of input too, so that held-out labels can weigh them.

        Each kind starts with the same weight, and so do all together. A network reads all together.
        """
        apart = self.features.scalings.parts
        if not apart or self.config.embed.name not in ("auto", "identity"):
            return self._own(round)
        found = []
        for part in (None, *apart):
            search = replace(self, part=part)
            total = sum(one.prior_weight for one in search._own(1)) if self.blends else 1
            found += [replace(c, prior_weight=c.prior_weight / total) for c in search._own(round)]
        return found

    def _own(self, round: int) -> list[Candidate]:
        method = self.named_method
        found = self._blended(round) if method is None else self._named(method, round)
        return [one for one in found if self.part is None or self._differs_by_part(one)]

    def _differs_by_part(self, candidate: Candidate) -> bool:
        given = candidate.graph is not None and candidate.graph.name == "given"
        reads = method_of(candidate).reads
        uses_space = reads == "points" or (reads != "features" and not given)
        return uses_space and not candidate.space.round

    def _blended(self, round: int) -> Iterator[Candidate]:
        """Yield the entries of the default blend that suit the data and the effort."""
        level = self.effort.level
        if self.part is None and self.features.scalings.parts:
            level = max(level - 1, 0)  # the parts have the others
        for entry in entries_for(self.labels, self.graph_name == "given"):
            if entry.level <= level:
                yield from self.of_entry(entry, round)

    def of_entry(self, entry: Entry, round: int = 1) -> list[Candidate]:
        """Return the candidates that an entry stands for. There are none if it does not suit."""
        method, target = get_method(entry.method), self.labels.target
        weight = entry.signal_weight if self._is_signal else entry.table_weight
        if (
            weight == 0
            or target.name not in method.targets
            or (target.width > DENSE_UP_TO and method.slow_with_many_classes)
            or (self._raw.components or self._width) > method.most_columns
            or target.encoding.score_width > method.most_classes
            or (self.ranks > 1 and not method.runs_on_several_ranks)
        ):
            return []
        if self.graph_name == "given" and method.needs_graph and entry.role != "given":
            spaces = [self._raw] if entry.role == "raw" else []  # no space shapes that graph
        else:
            spaces = self._spaces(entry.role, round)
        graph = self._graph(entry.k) if method.needs_graph else None
        return [
            self._candidate(space, graph, method, entry.settings, weight / len(spaces))
            for space in spaces
        ]

    def _named(self, method: Method, round: int) -> Iterator[Candidate]:
        """Yield a named method in each space, graph and strength. The usual ones weigh more."""
        given = self.graph_name == "given"
        if given and method.reads != "points":
            spaces = [self._raw]
        else:
            roles = ["joined", "raw", "learned"] + ["given"] * given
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
        """Return a candidate with those of `settings` that the user has not set otherwise."""
        own = self.config.propagate
        unset = {
            key: value
            for key, value in settings.items()
            if key != "strength" and getattr(own, key) == getattr(PropagateSettings, key)
        }
        merged = replace(own, name=method.name, **unset)
        space = replace(space, part=self.part)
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
        """Return the spaces that play an entry's role. A named embedding plays them all.

        `other` is a second scaling, and `columns` the features as they are, for trees. `ranked`
        replaces a table's cells by their ranks. `weighted` and `selected` then weigh its columns.
        """
        embed, raw, rows = self.config.embed, self._raw, self.features.rows
        learned = replace(raw, kind="learned", round=round)
        joined = replace(raw, kind="joined", round=round)
        if embed.name not in ("auto", "identity"):
            if embed.join is not None:
                return [joined if embed.join else learned]
            return [joined, learned] if embed.name == "mdrl" and role != "learned" else [learned]
        if role in ("learned", "joined"):
            space = learned if role == "learned" else joined
            wanted = embed.name == "auto" and embed.join in (None, role == "joined")
            return [space] if wanted and self._worth_a_network else []
        if role == "other" and embed.scaling == "auto":
            other = "unit" if raw.scaling == "common" else "common"
            # Fewer components as well: the faint ones of wide data are often noise.
            return [replace(raw, scaling=other, components=raw.components and COMPONENTS // 2)]
        if role == "columns" and not sp.issparse(rows):
            return [SpaceChoice("raw", "none") if self._width <= MOST_UNREDUCED else raw]
        if role in ("smoothed", "denoised") and not self._worth_smoothing:
            return []
        if role == "whitened":
            narrow = not sp.issparse(rows) and self._width <= COMPONENTS
            return [replace(raw, scaling="whiten")] if narrow and embed.scaling == "auto" else []
        if role in ("ranked", *WEIGHING_KINDS):
            return self._by_column(role)
        if role == "denoised":
            return [replace(raw, kind="denoised")]
        return [replace(raw, kind="smoothed") if role in ("smoothed", "given") else raw]

    def _by_column(self, role: str) -> list[SpaceChoice]:
        embed, raw, rows = self.config.embed, self._raw, self.features.rows
        if sp.issparse(rows) or self._width > _MOST_WEIGHTED_COLUMNS:
            return [raw] if role == "ranked" else []
        by_ranks = embed.scaling == "auto" and not self._is_signal
        scaling = "rank" if by_ranks else raw.scaling
        if role in WEIGHING_KINDS and embed.name == "auto":
            return [SpaceChoice(role, scaling)]  # type: ignore[arg-type]
        return [replace(raw, scaling=scaling)]

    @property
    def _worth_smoothing(self) -> bool:
        """Smoothing builds a graph of its own, which would go against a named or a given one."""
        free = self.config.graph == GraphSettings() and self.features.edges is None
        return free and self.labels.counts.sum() * self.labels.target.width <= _MOST_LABEL_SCORES

    @property
    def _worth_a_network(self) -> bool:
        method = self.named_method
        if method is not None and method.slow:
            return False
        # On a given graph a solver has no use for a space.
        unused = self.graph_name == "given" and (method is None or method.needs_graph)
        usual, total = usual_count(self.labels.deciding_counts), self.labels.counts.sum()
        enough_labels = usual >= 3 and total >= _FEWEST_NETWORK_LABELS
        return (enough_labels and not unused) or (self.config.rounds or 1) > 1

    @property
    def _raw(self) -> SpaceChoice:
        return self.features.raw_space(self.config.embed, self.part)

    @property
    def _width(self) -> int:
        return self.features.scalings.width(self.part)

    @property
    def _is_signal(self) -> bool:
        return self.features.scalings.is_signal(self.part)
