"""A table's ordinary features, and beside them a vector for each cell of content."""

import operator
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, chain, islice
from typing import Any, NoReturn, cast

import numpy as np

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.cells import EMPTY, PART_READ, Cell, stand_in
from mdrl_scale.backend.arrays import Array, placed_like, squared_lengths
from mdrl_scale.config.backbone import BackboneSettings
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.content.column import Content, Values, objects
from mdrl_scale.data.content.embedder import Embedder, FunctionEmbedder
from mdrl_scale.data.content.in_memory import Frame, lone_values
from mdrl_scale.data.content.modality import MODALITIES
from mdrl_scale.data.content.part import Part
from mdrl_scale.data.content.records import content_schema, sent_values
from mdrl_scale.data.content.rows import ContentRows, Lexical
from mdrl_scale.data.featuriser import Features, Featuriser
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.names import find_name, require_name
from mdrl_scale.data.formats.records import Records
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.rows import Rows
from mdrl_scale.data.table.columns import Column
from mdrl_scale.data.table.featuriser import TabularFeaturiser
from mdrl_scale.errors import InputError
from mdrl_scale.lexical.tokens import TokenTable
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.text import as_list, listed

TABLE = ""  # the name of the ordinary columns among the parts
_SURELY_READ = 0.8  # of `max_tokens`, since the backbone adds tokens of its own to each window


@dataclass(frozen=True, eq=False)
class ContentFeaturiser(Featuriser):
    """Featurises rows that have content, and perhaps a table beside it."""

    table: TabularFeaturiser | None
    parts: list[Part]  # empty until the rows have been embedded
    input_names: list[str] | None  # None for a plain list
    id_name: str | None = None
    device: str = "cpu"  # this and the next two are not stored. Copies share `_loaded`
    mixed_precision: bool = True
    _loaded: dict[tuple[str, str], Any] = field(default_factory=dict, repr=False)

    @property
    def input_width(self) -> int:
        return len(self.input_names or [None])

    @property
    def width(self) -> int:
        return max([0, *(one.stop for one in (*self.spans.values(), *self.ngram_spans.values()))])

    @property
    def table_width(self) -> int:
        return self.table.width if self.table else 0

    @property
    def table_names(self) -> list[str]:
        return self.table.table_names if self.table else []

    @property
    def table_columns(self) -> list[Column]:
        return self.table.table_columns if self.table else []

    @property
    def table_features(self) -> dict[str, np.ndarray]:
        return self.table.table_features if self.table else {}

    @property
    def embedders(self) -> dict[str, Embedder]:
        return {part.name: part.backbone for part in self.parts}

    @property
    def spans(self) -> dict[str, slice]:
        widths = {TABLE: self.table_width} | {part.name: part.width for part in self.parts}
        return _spans(widths)

    @property
    def ngram_spans(self) -> dict[str, slice]:
        widths = {part.name: part.ngrams.width for part in self.parts if part.ngrams}
        return _spans(widths, self.table_width + sum(part.width for part in self.parts))

    @property
    def frozen_columns(self) -> np.ndarray | None:
        frozen = np.arange(self.width) < self.table_width
        for part in self.parts:
            frozen[self.spans[part.name]][: part.vector_width] = True
        return None if frozen.all() else np.flatnonzero(frozen)

    def describe(self, feature: int, value: float) -> tuple[str, str]:
        assert self.table is not None  # a unit vector has no extreme cell to describe
        return self.table.describe(feature, value)

    @property
    def columns_by_kind(self) -> dict[str, list[str] | None]:
        parts = self.parts if self.input_names else []  # a plain list has no columns
        kinds = [kind for kind, modality in MODALITIES.items() if modality.has_setting]
        return {kind: [one.name for one in parts if one.kind == kind] or None for kind in kinds}

    def moved(self, settings: BackboneSettings) -> "ContentFeaturiser":
        parts = [replace(part, backbone=part.backbone.moved(settings)) for part in self.parts]
        return replace(self, parts=parts)

    def ready(self, device: str, mixed_precision: bool = True) -> "ContentFeaturiser":
        ready = replace(self, device=device, mixed_precision=mixed_precision)
        for part in self.parts:
            ready._backbone(part)
        return ready

    def unreadable(self, block: Array) -> Array:
        vectors = self._frozen_vectors(block)
        return self.lacking(
            [(one == placed_like(stand_in(one.shape[1]), block)).all(1) for one in vectors]
        )

    def lacking(self, masks: Sequence[Array]) -> Array:
        """Return the rows that lack a required part or have no input, from each part's mask."""
        lost = reduce(operator.and_, masks) & (self.table is None)
        required = (mask for part, mask in zip(self.parts, masks, strict=True) if not part.optional)
        return reduce(operator.or_, required, lost)

    def partly_read(self, block: Array) -> Array:
        vectors = self._frozen_vectors(block)
        return sum(squared_lengths(one) < ((1 + PART_READ) / 2) ** 2 for one in vectors) > 0

    def beside_vectors(self, table: np.ndarray, cells: Sequence[list[Cell]]) -> np.ndarray:
        pairs = list(zip(self.parts, cells, strict=True))
        vectors = [self._backbone(part).embed(own)[0] for part, own in pairs]
        vectors += [self._ngram_embedder(part).embed(own)[0] for part, own in pairs if part.ngrams]
        return np.hstack([table, *vectors], dtype=np.float32)

    def unembedded(self, table: np.ndarray, cells: list[np.ndarray]) -> ContentRows:
        """Return the rows that have these ordinary features and these cells."""
        return ContentRows(table, cells, self.beside_vectors, self.width)

    def lexical(self, table: np.ndarray, cells: Sequence[Any]) -> Lexical:
        """Featurise rows whose content is all text, with no pass through a backbone."""
        features, known, whole = {TABLE: table}, np.ones(len(table)), np.ones(len(table), bool)
        tokens = np.empty((len(table), 0), np.int32)
        for part, own in zip(self.parts, cells, strict=True):
            assert part.ngrams is not None
            texts = list(map(part.plain_text, own))
            features[f"n-grams of {part.name}"], share = part.ngrams.embed(texts)
            lengths = counts = np.fromiter(map(len, texts), int, len(texts))
            if self.token_table is not None:
                features[f"tokens of {part.name}"], firsts, counts = self.token_table.embed(texts)
                tokens = np.hstack([tokens, firsts])
            blank = np.fromiter((one == EMPTY for one in own), bool, len(own)) & part.optional
            known = np.where(blank, known, np.minimum(known, share))
            whole &= ((lengths > 0) | blank) & (lengths < part.most_characters)
            whole &= counts < _SURELY_READ * part.backbone.reading["max_tokens"]
        if self.table is None:
            whole &= np.any([[isinstance(one, str) for one in own] for own in cells], axis=0)
        spans = _spans({name: one.shape[1] for name, one in features.items()})
        joined = np.hstack(list(features.values()), dtype=np.float32)
        return Lexical(joined, spans, tokens, known, whole)

    @property
    def token_table(self) -> TokenTable | None:
        """The vectors of the text backbone's tokens, or None. All content must be text."""
        spec = cast(BackboneSpec, self.parts[0].backbone)
        return self._once(("", "tokens"), lambda: TokenTable.load(spec.folder))

    def transform(self, X: Any) -> Rows:
        if lone := self._is_lone and lone_values(X, self.parts[0].kind):
            return self._in_memory(None, [lone])
        frame = Frame(X, self.input_names)
        pairs = zip(self._match(frame.names, DataSettings(), "X"), self.parts, strict=True)
        values = [frame.values(name, part.kind) for name, part in pairs]
        rest = frame.without([one.name for one in values])
        table = self.table.transform(X if rest is None else rest)[:] if self.table else None
        return self._in_memory(table, values)

    def transform_matrix(self, matrix: Any, origin: object, place: Place) -> NoReturn:
        kinds = " and ".join(dict.fromkeys(f"{part.kind}s" for part in self.parts))
        raise InputError(
            f"{origin} holds only numbers, and the model reads the {kinds} of "
            f"{listed([part.name for part in self.parts])}. Give it those."
        )

    def content_values(
        self, table: Table, reserved: Collection[str], settings: DataSettings
    ) -> list[Values]:
        """Return the table's column for each part of the content."""
        spare = [name for name in table.names if name not in reserved]
        names = self._match(table.names, settings, table.origin, spare)
        pairs = zip(names, self.parts, strict=True)
        return [Values(name, part.kind, table) for name, part in pairs]

    def transform_table(
        self, table: Table, reserved: Collection[str], settings: DataSettings
    ) -> Iterator[Any]:
        values = self.content_values(table, reserved, settings)
        ordinary = self.table.transform_table(table, reserved, settings) if self.table else None
        return self._blocks(ordinary, values)

    def transform_records(self, records: Records) -> Rows:
        names = self._match(records.names, records.settings, records.origin, records.spare)
        pairs = zip(names, self.parts, strict=True)
        values = [sent_values(records, name, part.kind) for name, part in pairs]
        table = self.table.transform_records(records) if self.table else None
        return self._in_memory(table, values)

    @property
    def record_schema(self) -> dict[str, Bundle]:
        content = {part.name: content_schema(part.kind) for part in self.parts}
        return (self.table.record_schema if self.table else {}) | content

    def state(self) -> Bundle:
        return {
            "kind": "content",
            "table": self.table and self.table.state(),
            "parts": [part.state() for part in self.parts],
            "input_names": self.input_names,
            "id_name": self.id_name,
        }

    @classmethod
    def from_state(cls, state: Bundle) -> "ContentFeaturiser":
        table = state["table"] and TabularFeaturiser.from_state(state["table"])
        parts = [Part.from_state(one) for one in state["parts"]]
        return cls(table, parts, state["input_names"], state["id_name"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.state(),)  # not the loaded backbones

    @property
    def _is_lone(self) -> bool:
        return self.table is None and len(self.parts) == 1

    def _frozen_vectors(self, block: Array) -> list[Array]:
        spans = self.spans
        return [block[:, spans[part.name]][:, : part.vector_width] for part in self.parts]

    def _backbone(self, part: Part) -> Any:
        load = partial(part.backbone.load_versions, self.device, self.mixed_precision)
        return self._once((part.name, self.device), load)

    def _ngram_embedder(self, part: Part) -> FunctionEmbedder:
        return self._once((part.name, "n-grams"), lambda: part.ngram_embedder)

    def _once(self, key: tuple[str, str], load: Callable[[], Any]) -> Any:
        if key not in self._loaded:
            self._loaded[key] = load()
        return self._loaded[key]

    def _match(
        self,
        names: list[str],
        settings: DataSettings,
        origin: object,
        spare: list[str] | None = None,
    ) -> list[str]:
        """Return each part's column in new rows: the one that a setting names, or its namesake."""
        found: dict[str, str] = {}
        for kind, modality in MODALITIES.items():
            own = [part.name for part in self.parts if part.kind == kind]
            named = as_list(modality.named(settings))
            if named and len(named) != len(own):
                raise InputError(
                    f"The model reads {len(own)} column(s) of {kind}s, and {origin} is given with "
                    f"{len(named)}. Check data.path and data.{kind}."
                )
            named = [require_name(name, names, f"data.{kind}", origin) for name in named]
            found |= dict(zip(own, own if set(named) == set(own) else named, strict=False))
        matched = []
        for part in self.parts:
            name, others = found.get(part.name) or find_name(part.name, names), spare or names
            unnamed = self._is_lone and part.name == part.kind  # a list's, or a folder's
            if name is None and not (unnamed and len(others) == 1):
                or_name = f", or name it in data.{part.kind}" * MODALITIES[part.kind].has_setting
                raise InputError(
                    f"{origin} lacks the column {part.name!r}, on which the model was trained. It "
                    f"has {listed(names)}. Rename one{or_name}."
                )
            matched.append(name or others[0])
        return matched

    def _in_memory(self, table: np.ndarray | None, values: list[Values]) -> ContentRows:
        cells = [objects(list(chain.from_iterable(one.cells()))) for one in values]
        return self.unembedded(np.empty((len(cells[0]), 0)) if table is None else table, cells)

    def _blocks(
        self, ordinary: Iterator[np.ndarray] | None, values: list[Values]
    ) -> Iterator[Rows]:
        """Yield blocks of features, whose rows are embedded only when they are indexed."""
        step = min(MODALITIES[one.kind].rows_at_once for one in values)
        streams = [chain.from_iterable(one.cells()) for one in values]
        lines = chain.from_iterable(ordinary or ())
        while (cells := [list(islice(stream, step)) for stream in streams])[0]:
            count = len(cells[0])
            table = np.array(list(islice(lines, count))) if ordinary else np.empty((count, 0))
            yield self.unembedded(table, [objects(one) for one in cells])


def _spans(widths: dict[str, int], start: int = 0) -> dict[str, slice]:
    """Lay runs of features side by side, but for the empty ones."""
    pairs = zip(widths.items(), accumulate(widths.values()), strict=True)
    return {name: slice(start + end - size, start + end) for (name, size), end in pairs if size}


def with_content(
    ordinary: Features | None, columns: list[Values], names: list[str] | None, job: Job
) -> Features:
    """A collective: hash columns of content, and put them beside any `ordinary` features.

    `names` are those of all input columns. The vectors come later, from `embed_content`.
    """
    content = [Content.scan(one, job) for one in columns]
    hashes = [(one.name, one.kind, one.hashes) for one in content]
    if ordinary is None:
        nothing = np.empty((len(content[0].hashes), 0), np.float32)
        featuriser = ContentFeaturiser(None, [], names)
        return Features(nothing, featuriser, content_key(hashes), content=content)
    table = cast(TabularFeaturiser, ordinary.featuriser)
    featuriser = ContentFeaturiser(table if table.width else None, [], names)
    key = content_key(ordinary.key, hashes)
    return replace(ordinary, featuriser=featuriser, key=key, content=content)
