"""A table's ordinary features, and beside them a backbone's vector for each text or image."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, islice
from typing import Any, NoReturn

import numpy as np

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.cells import PART_READ, Cell, stand_in
from mdrl_scale.backend.arrays import Array, placed_like, squared_lengths
from mdrl_scale.config.backbone import KINDS, BackboneSettings
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.content.column import Content, Values, objects
from mdrl_scale.data.content.in_memory import Frame, lone_values
from mdrl_scale.data.featuriser_base import FeaturiserBase
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.matrices import Converted
from mdrl_scale.data.formats.names import find_name, require_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.rows import Rows
from mdrl_scale.data.table.featuriser import TabularFeaturiser
from mdrl_scale.data.table.fit_matrix import Features
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle, content_key
from mdrl_scale.text import as_list, listed

TABLE = ""  # the name of the ordinary columns among the parts
_ROWS_AT_ONCE = {"text": 1024, "image": 128}


@dataclass(frozen=True)
class Part:
    """A text or image column. Once it is tuned, it has the tuned vector after the frozen one."""

    name: str
    backbone: BackboneSpec
    vector_width: int
    optional: bool = False  # it was often empty, so the model has learnt to do without it

    @property
    def specs(self) -> list[BackboneSpec]:
        tuned = self.backbone.tuned is not None
        return [replace(self.backbone, tuned=None), self.backbone] if tuned else [self.backbone]

    @property
    def width(self) -> int:
        return self.vector_width * len(self.specs)


@dataclass(frozen=True, eq=False)
class ContentFeaturiser(FeaturiserBase):
    table: TabularFeaturiser | None
    parts: list[Part]  # empty until the rows have been embedded
    input_names: list[str] | None  # None for a plain list
    id_name: str | None = None
    device: str = "cpu"  # this and the next two are not stored
    mixed_precision: bool = True
    _loaded: dict[tuple[str, str], list[Any]] = field(default_factory=dict, repr=False)

    @property
    def input_width(self) -> int:
        return len(self.input_names or [None])

    @property
    def width(self) -> int:
        return self._table_width + sum(part.width for part in self.parts)

    @property
    def spans(self) -> dict[str, slice]:
        """Each part's features."""
        widths = {TABLE: self._table_width} | {part.name: part.width for part in self.parts}
        ends = zip(widths.items(), accumulate(widths.values()), strict=True)
        return {name: slice(end - width, end) for (name, width), end in ends if width}

    @property
    def frozen_columns(self) -> np.ndarray | None:
        """The features that no label has shaped. None if that is all of them."""
        frozen = np.ones(self.width, bool)
        for part in self.parts:
            frozen[self.spans[part.name]][part.vector_width :] = False
        return None if frozen.all() else np.flatnonzero(frozen)

    def describe(self, feature: int, value: float) -> tuple[str, str]:
        assert self.table is not None  # a unit vector has no extreme cell to describe
        return self.table.describe(feature, value)

    @property
    def columns_by_kind(self) -> dict[str, list[str] | None]:
        """As `text` and `image` would name them. A plain list has no columns."""
        parts = self.parts if self.input_names else []
        return {k: [one.name for one in parts if one.backbone.kind == k] or None for k in KINDS}

    def moved(self, settings: BackboneSettings) -> "ContentFeaturiser":
        parts = [replace(part, backbone=part.backbone.moved(settings)) for part in self.parts]
        return replace(self, parts=parts)

    def ready(self, device: str, mixed_precision: bool = True) -> "ContentFeaturiser":
        """With its backbones loaded on a device. Its copies share them."""
        ready = replace(self, device=device, mixed_precision=mixed_precision)
        for part in self.parts:
            ready._backbones(part)
        return ready

    def unreadable(self, block: Array) -> Array:
        """The rows that lack a text or image on which the model relies, where `block` is."""
        spans, lacks = self.spans, []
        for part in self.parts:
            vector = block[:, spans[part.name]][:, : part.vector_width]
            lacks.append((vector == placed_like(stand_in(part.vector_width), block)).all(1))
        return relied_on(self, lacks)

    def partly_read(self, block: Array) -> Array:
        """Return a mask of the rows that have a text of which only the start was read."""
        spans = self.spans
        vectors = [block[:, spans[part.name]][:, : part.vector_width] for part in self.parts]
        return sum(squared_lengths(one) < ((1 + PART_READ) / 2) ** 2 for one in vectors) > 0

    def features(self, ordinary: np.ndarray, cells: Sequence[list[Cell]]) -> np.ndarray:
        """From the table's features, and each part's cells."""
        vectors = [
            backbone.embed(own)[0]
            for part, own in zip(self.parts, cells, strict=True)
            for backbone in self._backbones(part)
        ]
        return np.hstack([ordinary, *vectors], dtype=np.float32)

    def transform(self, X: Any) -> Rows:
        lone = self._is_lone and lone_values(X, self.parts[0].backbone.kind)
        if lone:
            return np.vstack([block[:] for block in self._blocks(None, [lone])])
        frame = Frame(X, self.input_names)
        pairs = zip(self._match(frame.names, DataSettings(), "X"), self.parts, strict=True)
        values = [frame.values(name, part.backbone.kind) for name, part in pairs]
        rest = frame.without([one.name for one in values])
        others = X if rest is None else rest
        ordinary = iter([self.table.transform(others)[:]]) if self.table else None
        return np.vstack([block[:] for block in self._blocks(ordinary, values)])

    def transform_matrix(self, matrix: Any, origin: object, place: Place) -> NoReturn:
        raise InputError(
            f"{origin} holds only numbers, and the model reads the texts or images of "
            f"{listed([part.name for part in self.parts])}. Give it those."
        )

    def transform_table(
        self, table: Table, reserved: Collection[str], settings: DataSettings
    ) -> Iterator[Any]:
        """A block's rows are embedded only as they are asked for."""
        spare = [name for name in table.names if name not in reserved]
        names = self._match(table.names, settings, table.origin, spare)
        pairs = zip(names, self.parts, strict=True)
        values = [Values(name, part.backbone.kind, table) for name, part in pairs]
        ordinary = self.table.transform_table(table, reserved, settings) if self.table else None
        return self._blocks(ordinary, values)

    def state(self) -> Bundle:
        return {
            "kind": "content",
            "table": self.table and self.table.state(),
            "parts": [{**vars(part), "backbone": part.backbone.state()} for part in self.parts],
            "input_names": self.input_names,
            "id_name": self.id_name,
        }

    @classmethod
    def from_state(cls, state: Bundle) -> "ContentFeaturiser":
        table = state["table"] and TabularFeaturiser.from_state(state["table"])
        parts = [
            Part(**one | {"backbone": BackboneSpec(**one["backbone"])}) for one in state["parts"]
        ]
        return cls(table, parts, state["input_names"], state["id_name"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.state(),)  # not the loaded backbones

    @property
    def _table_width(self) -> int:
        return self.table.width if self.table else 0

    @property
    def _is_lone(self) -> bool:
        return self.table is None and len(self.parts) == 1

    def _backbones(self, part: Part) -> list[Any]:
        key = part.name, self.device
        if key not in self._loaded:
            self._loaded[key] = [one.load(self.device, self.mixed_precision) for one in part.specs]
        return self._loaded[key]

    def _match(
        self,
        names: list[str],
        settings: DataSettings,
        origin: object,
        spare: list[str] | None = None,
    ) -> list[str]:
        """Each part's column in new rows: as `data.text` or `data.image` says, or as before."""
        found: dict[str, str] = {}
        for kind in KINDS:
            own = [part.name for part in self.parts if part.backbone.kind == kind]
            named = as_list(getattr(settings, kind))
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
            unnamed = self._is_lone and part.name == part.backbone.kind  # a list's, or a folder's
            if name is None and not (unnamed and len(others) == 1):
                raise InputError(
                    f"{origin} lacks the column {part.name!r}, on which the model was trained. It "
                    f"has {listed(names)}. Rename one, or name it in data.{part.backbone.kind}."
                )
            matched.append(name or others[0])
        return matched

    def _blocks(
        self, ordinary: Iterator[np.ndarray] | None, values: list[Values]
    ) -> Iterator[Rows]:
        step = min(_ROWS_AT_ONCE[one.kind] for one in values)
        streams = [chain.from_iterable(one.cells()) for one in values]
        lines = chain.from_iterable(ordinary or ())
        while (cells := [list(islice(stream, step)) for stream in streams])[0]:
            count = len(cells[0])
            table = np.array(list(islice(lines, count))) if ordinary else np.empty((count, 0))
            embed = partial(self._some, table, [objects(one) for one in cells])
            yield Converted(np.arange(count), embed, (count, self.width))

    def _some(self, table: np.ndarray, cells: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
        return self.features(table[rows], [list(one[rows]) for one in cells])


def with_content(
    ordinary: Features | None, content: Sequence[Content], names: list[str] | None
) -> Features:
    """The features are still only the ordinary ones, if any: `embed_content` adds the rest."""
    hashes = [(one.name, one.kind, one.hashes) for one in content]
    if ordinary is None:
        nothing = np.empty((len(content[0].hashes), 0), np.float32)
        return Features(nothing, ContentFeaturiser(None, [], names), content_key(hashes))
    table = ordinary.featuriser
    assert isinstance(table, TabularFeaturiser)
    featuriser = ContentFeaturiser(table if table.width else None, [], names)
    return replace(ordinary, featuriser=featuriser, key=content_key(ordinary.key, hashes))


def relied_on(featuriser: ContentFeaturiser, lacks: Sequence[Array]) -> Array:
    """From each part's mask of rows that lack it: those that lack a usual one, or have nothing."""
    lost = lacks[0] & (featuriser.table is None)
    for mask in lacks:
        lost = lost & mask
    for part, mask in zip(featuriser.parts, lacks, strict=True):
        lost = lost if part.optional else lost | mask
    return lost
