"""Give rows that came as JSON the columns that `task=predict` writes."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from mdrl_scale.config import DataSettings
from mdrl_scale.data.content.rows import ContentRows
from mdrl_scale.data.formats.kept import output_names
from mdrl_scale.data.formats.names import find_name, require_name, require_names
from mdrl_scale.data.formats.records import Records, grouped
from mdrl_scale.data.formats.typed import flattened
from mdrl_scale.data.rows import blocks
from mdrl_scale.errors import InputError
from mdrl_scale.model import Model
from mdrl_scale.runtime.job import Job
from mdrl_scale.text import as_list

Row = dict[str, Any]


@dataclass(frozen=True)
class Predicting:
    """A model that is ready for requests, with the columns that it gives."""

    model: Model
    settings: DataSettings
    job: Job
    columns: pa.Schema | None = None  # None if the model reads no new rows

    @classmethod
    def warmed(cls, model: Model, settings: DataSettings, job: Job) -> "Predicting":
        """Predict a made-up row in every way, so that no request waits for an index or a kernel."""
        try:
            model.featuriser.check_reads_new_rows()
        except InputError:
            return cls(model, settings, job)
        schemas = model.featuriser.record_schema
        row = {name: one.get("examples", [None])[0] for name, one in schemas.items()}
        features = model.featuriser.transform_records(Records([_flat(row)], [0], DataSettings()))
        model.warm_up(features, job)
        table = model.predict(features, job).table(pa.nulls(1), new_rows=True)
        return cls(model, settings, job, table.schema)

    def __call__(self, requests: Sequence[list[Row]]) -> list[list[Row]]:
        """Return the predictions of each request, or raise `InputError` for a bad row."""
        self.model.featuriser.check_reads_new_rows()
        rows = [self._with_null_parts(_flat(row)) for request in requests for row in request]
        places = [place for request in requests for place in range(len(request))]
        spans = blocks(slice(0, len(rows)), self.model.featuriser.width)
        found = (one for span in spans for one in self._block(rows[span], places[span]))
        return [[next(found) for _ in request] for request in requests]

    @cached_property
    def _nested(self) -> dict[str, list[str]]:
        """The model's columns that lie inside each object, such as `address.city` in `address`."""
        found = defaultdict(list)
        for name in self.model.featuriser.record_schema:
            for dot in re.finditer(r"\.", name):
                found[name[: dot.start()]].append(name)
        return found

    def _with_null_parts(self, row: Row) -> Row:
        """Return the row with a missing value for each column inside an object that is null."""
        nulls = (parts for outer, parts in self._nested.items() if row.get(outer, 0) is None)
        absent = [name for parts in nulls for name in parts if name not in row]
        return row | dict.fromkeys(absent) if absent else row

    def _block(self, rows: list[Row], places: list[int]) -> list[Row]:
        """Read each group of rows that have the same keys, and predict all the groups at once."""
        groups = grouped(map(tuple, rows)).values()
        parts = [self._records([rows[n] for n in own], [places[n] for n in own]) for own in groups]
        given = [self._given(records) for records in parts]
        features = _joined([self.model.featuriser.transform_records(one) for one in parts])
        try:
            predicted = self.model.predict(features, self.job)
        except InputError as error:  # the search for neighbours knows no names of columns
            raise self._too_large(features, parts) or error from None
        table = predicted.table(pa.nulls(len(rows)), new_rows=True)
        found, start = [Row()] * len(rows), 0
        for own, cells in zip(groups, given, strict=True):
            columns = table.slice(start, len(own)).to_pydict() | cells
            for n, values in zip(own, zip(*columns.values(), strict=True), strict=True):
                found[n] = dict(zip(columns, values, strict=True))
            start += len(own)
        return found

    def _too_large(self, features: Any, parts: list[Records]) -> InputError | None:
        """Return an error that names the largest of the table's cells, if there is a table."""
        if not self.model.featuriser.table_width:
            return None
        table = features.table if isinstance(features, ContentRows) else features
        row, feature = divmod(int(abs(table).argmax()), table.shape[1])
        name, value = self.model.featuriser.describe(feature, float(table[row, feature]))
        places = [one.place(n) for one in parts for n in range(len(one.rows))]
        return InputError(
            f"{places[row]}: {name} is {value}, which is too large to compare rows by."
        )

    def _records(self, rows: list[Row], places: list[int]) -> Records:
        records, named = Records(rows, places, self.settings), self.settings.id
        if named is not None:
            id_name = require_name(named, records.names, "data.id", records.origin)
            return replace(records, id_name=id_name)
        return replace(records, id_name=find_name(self.model.featuriser.id_name, records.names))

    def _given(self, records: Records) -> dict[str, Sequence[Any]]:
        """Return the columns that are copied from the rows: the id, and those of `data.keep`."""
        ids = records.places if records.id_name is None else records.cells(records.id_name)
        for row, one in enumerate(ids if records.id_name else ()):
            is_number = isinstance(one, int) or (isinstance(one, float) and math.isfinite(one))
            if not is_number and not (one and isinstance(one, str)):
                where = records.cell(row, records.id_name or "")
                raise InputError(f"{where}: an id must be one number or text. Or leave it out.")
        if not self.settings.keep:
            return {"id": ids}
        wanted = as_list(self.settings.keep)
        names = require_names(wanted, records.names, "data.keep", records.origin)
        assert self.columns is not None
        kept = zip(output_names(names, self.columns.names), map(records.cells, names), strict=True)
        return {"id": ids, **dict(kept)}


def _flat(row: Row) -> Row:
    return flattened(row, lambda name: False)


def _joined(parts: list[Any]) -> Any:
    """Join the features of groups of rows, top to bottom."""
    if isinstance(parts[0], ContentRows):
        return reduce(ContentRows.joined, parts)
    return sp.vstack(parts, "csr") if sp.issparse(parts[0]) else np.concatenate(parts)
