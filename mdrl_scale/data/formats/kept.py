"""Read the columns of `data.keep`, to copy them into the predictions."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.cells import flat
from mdrl_scale.data.formats.names import find_name, require_names
from mdrl_scale.data.formats.share import Share
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.errors import InputError
from mdrl_scale.text import as_list, folded

# The text that a number can stand for. A code such as 007, or one of 20 digits, stays text.
_NUMBERS = {
    pa.int64(): r"^(0|-?[1-9]\d{0,17})$",
    pa.float64(): r"^-?(0|[1-9]\d{0,14})(\.\d+([eE][+-]?\d{1,2})?|[eE][+-]\d\d)?$",
}


def kept_names(settings: DataSettings, source: Table | ArrayFiles) -> list[str]:
    """Return the columns that `data.keep` names, or refuse the setting."""
    if settings.keep and not source.names:
        raise InputError(
            f"data.keep names columns, and {source.origin} is a plain array. Save the features "
            "and those columns together, as a table or as arrays of an .npz."
        )
    names = require_names(as_list(settings.keep), source.names, "data.keep", source.origin)
    for name in names:
        if isinstance(source, ArrayFiles) and np.prod(source.shapes[name][1:]) != 1:
            raise InputError(
                f"data.keep: the array {name!r} of {source.origin} has several values a row. Name "
                "arrays of one value a row."
            )
    return names


def output_names(kept: Sequence[str], own: Sequence[str]) -> list[str]:
    """Name the `kept` columns beside our `own`. A taken name gets a suffix, as in `id (data)`."""
    taken, names = set(map(folded, own)), []
    for name in kept:
        while folded(name) in taken:
            name = f"{name} (data)"
        taken.add(folded(name))
        names.append(name)
    return names


@dataclass
class KeptColumns:
    """The kept cells of one rank's run of rows, which are handed out in order."""

    _origin: object
    _pieces: Iterator[pa.Table] | None  # None if no column is kept
    _held: pa.Table | None = None

    @classmethod
    def open(
        cls, source: Table | ArrayFiles | None, settings: DataSettings, first: int, ranks: Ranks
    ) -> "KeptColumns":
        """A collective: prepare to read the columns, from the row `first` on."""
        if source is None or not (names := kept_names(settings, source)):
            return cls(source, None)
        if isinstance(source, ArrayFiles):
            arrays = {name: source.values(name)[first:, 0] for name in names}
            return cls(source.origin, iter([pa.table(arrays)]))
        own = source.shared(Share.of_rank(ranks.rank, ranks.size))
        counts, surveys = zip(*gather_or_raise(lambda: _survey(own, names), ranks), strict=True)
        codes = {find_name(name, names) for name in as_list(settings.categorical)}
        schema = pa.schema(
            (name, pa.string() if name in codes and source.untyped else _type(surveys, name))
            for name in names
        )
        starts = np.cumsum([0, *counts[:-1]])
        share = int(np.searchsorted(starts, first, "right")) - 1
        rest = source.shared(Share(Fraction(share, ranks.size), Fraction(1)))
        return cls(source.origin, _pieces(rest, schema, first - int(starts[share])))

    def beside(self, predictions: pa.Table) -> pa.Table:
        """Return the predictions of the next rows, with those rows' kept cells."""
        if self._pieces is None:
            return predictions
        parts = [] if self._held is None else [self._held]
        while not parts or sum(map(len, parts)) < len(predictions):
            if (piece := next(self._pieces, None)) is None:
                raise InputError(f"{self._origin} has fewer rows than it had. Run again.")
            parts.append(piece)
        cells = pa.concat_tables(parts)
        self._held = cells[len(predictions) :]
        names = output_names(cells.column_names, predictions.column_names)
        for name, column in zip(names, cells[: len(predictions)].columns, strict=True):
            predictions = predictions.append_column(name, column)
        return predictions


_Types = dict[str, set[pa.DataType]]


def _survey(table: Table, names: list[str]) -> tuple[int, _Types]:
    """Count the rows, and find the types of each column's batches. One file needs one type."""
    rows, types = 0, {name: set[pa.DataType]() for name in names}
    for batch in table.batches(names, names):
        rows += len(batch.table)
        for name in names:
            cells = _cells(batch.table[name], table)
            types[name].add(_narrowest(cells) if table.untyped else cells.type)
    return rows, types


def _cells(column: pa.ChunkedArray, table: Table) -> pa.Array:
    """Return a batch's cells. Empty text is null, and what CSV cannot hold becomes JSON."""
    cells = flat(column)
    if table.untyped:
        return pc.if_else(pc.equal(cells, ""), None, cells)
    if not (table.from_text and pa.types.is_nested(cells.type)):
        return cells
    values = cells.to_pylist()
    texts = (None if one is None else json.dumps(one, ensure_ascii=False) for one in values)
    return pa.array(texts, pa.string())


def _narrowest(texts: pa.Array) -> pa.DataType:
    if texts.null_count == len(texts):
        return pa.null()
    for kind, pattern in _NUMBERS.items():
        if pc.all(pc.match_substring_regex(texts, pattern)).as_py():
            return kind
    return pa.string()


def _type(surveys: tuple[_Types, ...], name: str) -> pa.DataType:
    """Return a type that holds the column's cells in every batch, which is text if no other."""
    kinds = set().union(*(types[name] for types in surveys)) - {pa.null()}
    try:
        schemas = [pa.schema([(name, kind)]) for kind in kinds or [pa.string()]]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()


def _pieces(table: Table, schema: pa.Schema, skipped: int) -> Iterator[pa.Table]:
    """Yield the table's rows in the types of `schema`, but for the first `skipped`."""
    for batch in table.batches(schema.names, schema.names):
        rows, skipped = batch.table[skipped:], max(skipped - len(batch.table), 0)
        columns = []
        for field in schema:
            cells = _cells(rows[field.name], table)
            try:
                columns.append(cells.cast(field.type))
            except pa.ArrowException as error:
                raise InputError(
                    f"data.keep: the column {field.name!r} of {table.origin} has cells that share "
                    f"no type ({error}). Save it with one type, or leave it out."
                ) from None
        yield pa.table(columns, schema=schema)
