"""The rows that candidates work on, all or a sample, with nothing that depends on labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mdrl_scale.backend.arrays import Array, to_host
from mdrl_scale.config import EmbedSettings
from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.data import Dataset
from mdrl_scale.data.content.featuriser import TABLE
from mdrl_scale.data.formats.matrices import Converted
from mdrl_scale.data.rows import Rows, blocks, draw_rows, stored_width
from mdrl_scale.data.table.tails import Tails
from mdrl_scale.embed.embedding import Embedding
from mdrl_scale.embed.scaling import Scaling, fit_scaling, is_signal, likely_scaling
from mdrl_scale.embed.space import ScaledRows, Space
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key

if TYPE_CHECKING:
    from mdrl_scale.hints.hints import Hints

COMPONENTS = 128  # principal ones, of wider features
MOST_UNREDUCED = 4096
NGRAMS, WITH_NGRAMS = "the n-grams", "the vectors and the n-grams"  # as parts of a space
_SCALING_VALUES = 10_000_000
_SMALL_VALUES = 16_000_000
_JOIN_SAMPLE = 4096


class Scalings:
    """Scalings of one data set, each fitted once, on a seeded sample of its rows."""

    def __init__(
        self,
        features: Any,
        key: str,
        job: Job,
        tails: Tails | None = None,
        parts: dict[str, slice] | None = None,
        ngrams: dict[str, slice] | None = None,
    ) -> None:
        """`parts` has the features of each kind of input, if there are several.

        `ngrams` has those of `NGRAMS` and `WITH_NGRAMS`. The n-grams come last, and no other space
        reads them.
        """
        self.features, self.key, self.job, self.tails = features, key, job, tails
        self.parts, self.ngrams = parts or {}, ngrams or {}
        stop = self.ngrams[NGRAMS].start if self.ngrams else features.shape[1]
        self._spans: dict[str | None, slice] = {None: slice(0, stop)}
        self._spans.update((self.parts | self.ngrams).items())
        self._fitted: dict[tuple[Any, ...], Scaling] = {}
        self._scaled: dict[tuple[Any, ...], np.ndarray] = {}
        self._likely: dict[str | None, str] = {}
        self._signal: dict[str | None, bool] = {}

    def width(self, part: str | None) -> int:
        return self._spans[part].stop - self._spans[part].start

    def likely(self, part: str | None) -> str:
        """Return the name of the scaling that suits a part, or with None all the features."""
        if part not in self._likely:
            mixed = part is None and TABLE in self.parts
            sample = partial(self._sample, self._tails_of(part), part)
            self._likely[part] = "standard" if mixed else likely_scaling(sample())
        return self._likely[part]

    def is_signal(self, part: str | None) -> bool:
        if part not in self._signal:
            self._signal[part] = is_signal(self._sample(None, part))
        return self._signal[part]

    def of(self, space: SpaceChoice) -> Scaling:
        """Return the scaling of a space, which is fitted or loaded when first asked for."""
        wanted, part = _scaling_key(space), space.part
        tails = None if space.scaling == "none" else self._tails_of(part)

        def fit(job: Job) -> Bundle:
            sample, even = self._sample(tails, part), self._even(part)
            scaling = fit_scaling(sample, space.scaling, space.components, job.seed, even)
            return replace(scaling, tails=tails).state()

        if wanted not in self._fitted:
            # Every rank fits the same scaling by itself, so one may ask while others do not.
            alone = replace(self.job.alone(), cache=self.job.cache)
            state = alone.stage("scale", (self.key, wanted, alone.seed), fit)
            span, is_all = self._spans[part], self.width(part) == self.features.shape[1]
            columns = None if is_all else [span.start, span.stop]
            self._fitted[wanted] = replace(Scaling.from_state(state), columns=columns)
        return self._fitted[wanted]

    def scaled_sample(self, space: SpaceChoice) -> np.ndarray:
        """Return a few of all rows, scaled. They are the same for every sample of the data."""
        wanted = _scaling_key(space)
        if wanted not in self._scaled:
            rows = draw_rows(self.features.shape[0], _JOIN_SAMPLE, self.job.seed)
            self._scaled[wanted] = ScaledRows(self.features, self.of(space))[rows]
        return self._scaled[wanted]

    def _even(self, part: str | None) -> list[slice]:
        """Return the runs of a part's features that get equal weight."""
        if part == WITH_NGRAMS:
            return [slice(0, -self.width(NGRAMS)), slice(-self.width(NGRAMS), None)]
        return list(self.parts.values()) if part is None else []

    def _tails_of(self, part: str | None) -> Tails | None:
        """Return the long tails to compress, which only a table's ordinary columns have."""
        return self.tails if part in (None, TABLE) else None

    def _sample(self, tails: Tails | None, part: str | None) -> Any:
        rows, width = self.features.shape
        count = int(np.clip(_SCALING_VALUES // self.width(None), 4000, 50_000))
        sample = self.features[draw_rows(rows, count, self.job.seed)]
        sample = sample if self.width(part) == width else sample[:, self._spans[part]]
        return sample if tails is None else tails.compress(sample)


def _scaling_key(space: SpaceChoice) -> tuple[Any, ...]:
    return space.scaling, space.components, *([] if space.part is None else [space.part])


@dataclass
class FeatureSet:
    """The features and edges of some rows, with the scalings of the whole data set."""

    rows: Any  # Rows, or a scipy CSR matrix
    edges: Any
    key: str
    scalings: Scalings
    # Points and graphs of a small set, which every fold and round can use again.
    shared: dict[Any, Any] = field(default_factory=dict)
    # Rows with no input share one vector, far from the rest, which would skew scalings and class
    # totals. So no scaling sees them, and no graph holds those that have no label.
    blank: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    copies: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # of labelled rows
    costly: bool = False  # reading a row may take a pass through a backbone
    hints: "Hints | None" = None  # class names and votes, if any teach

    @classmethod
    def of(cls, data: Dataset, job: Job) -> "FeatureSet":
        rows = data.features if data.sparse is None else data.sparse
        key, spans = data.stage_key, data.featuriser.spans
        blank, seen = data.blank_rows, rows
        if 0 < len(blank) < len(data):
            others = np.delete(np.arange(len(data)), blank)
            seen = Converted(others, rows.__getitem__, (len(others), rows.shape[1]))
        ngrams, end = {}, rows.shape[1]
        if starts := [span.start for span in data.featuriser.ngram_spans.values()]:
            ngrams[NGRAMS] = slice(starts[0], end)
            ngrams[WITH_NGRAMS] = slice(data.featuriser.table_width, end)
        scalings = Scalings(seen, key, job, data.tails, spans if len(spans) > 1 else {}, ngrams)
        return cls(rows, data.edges, key, scalings, blank=blank)

    def __len__(self) -> int:
        return self.rows.shape[0]

    @property
    def left_out(self) -> np.ndarray:
        """The rows that no sample and no graph holds, unless they have a label that teaches."""
        return np.union1d(self.blank, self.copies)

    @cached_property
    def edges_key(self) -> str | None:
        edges = self.edges
        return None if edges is None else content_key(edges.indptr, edges.indices, edges.data)

    def sample(self, rows: slice | np.ndarray) -> "FeatureSet":
        """Return the set of those rows. A slice stands for all."""
        if isinstance(rows, slice):
            return self
        if len(rows) == len(self):
            return replace(self, shared={})
        edges = None if self.edges is None else self.edges[rows][:, rows]
        key, blank = content_key(self.key, rows), np.flatnonzero(np.isin(rows, self.blank))
        copies = np.flatnonzero(np.isin(rows, self.copies))
        hints = self.hints and self.hints.take(rows)
        return FeatureSet(
            self.rows[rows], edges, key, self.scalings, {}, blank, copies, hints=hints
        )

    def measure_local_rows(
        self, title: str, measure: Callable[[Any], Array], dtype: type, job: Job
    ) -> np.ndarray:
        """A collective: apply `measure` to blocks of this rank's rows, for one value a row."""
        local = job.ranks.local_rows(len(self))
        values: np.ndarray = np.zeros(local.stop - local.start, dtype)
        with job.clock.measure(title), job.watcher.progress(title, len(values)) as advance:
            for span in blocks(local, max(stored_width(self.rows), 32)):
                if job.stop.is_set():
                    break
                found = to_host(measure(self.rows[span]))
                values[span.start - local.start : span.stop - local.start] = found
                advance(len(found))
        job.stop_if_asked()
        return values

    def raw_space(self, embed: EmbedSettings, part: str | None = None) -> SpaceChoice:
        """Return the space of the scaled features, which is also what a network reads."""
        scaling = self.scalings.likely(part) if embed.scaling == "auto" else embed.scaling
        reduces = embed.name in ("auto", "mdrl", "lmnn") and embed.encoder is None
        most = COMPONENTS if reduces and scaling != "none" else MOST_UNREDUCED
        components = COMPONENTS if self.scalings.width(part) > most else None
        return SpaceChoice("raw", scaling, components, part=part)

    def scaled(self, choice: SpaceChoice) -> Rows:
        """Return the rows as the space scales them: at once if few, or else as they are read."""
        rows = ScaledRows(self.rows, self.scalings.of(choice))
        if self.costly or rows.shape[0] * rows.shape[1] > _SMALL_VALUES:
            return rows
        key = "scaled", _scaling_key(choice)
        if key not in self.shared:
            self.shared[key] = rows[:]
        return self.shared[key]

    def space(self, choice: SpaceChoice, network: Embedding | None) -> Space:
        """Return the map from features to points."""
        scaling = self.scalings.of(choice)
        if network is None or choice.kind != "joined":
            return Space(scaling, network)
        return Space.joined(scaling, network, self.scalings.scaled_sample(choice))
