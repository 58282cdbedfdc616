"""Read `data.path`, a table or arrays, into features and its label, id and truth columns."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.content.column import Content, Values
from mdrl_scale.data.content.featuriser import with_content
from mdrl_scale.data.content.in_tables import named_values, path_categories, with_guessed
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.memory import check_numeric, check_shape, vector
from mdrl_scale.data.formats.names import require_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.table.fit import table_features
from mdrl_scale.data.table.fit_matrix import Features, fit_matrix
from mdrl_scale.data.table.parsing import TableParser
from mdrl_scale.data.table.staged import staged_table
from mdrl_scale.errors import InputError, NoFeatures
from mdrl_scale.runtime.job import Job
from mdrl_scale.text import as_list, folded, listed

# A table whose features pass this size goes to disk, where all ranks share it.
SPILL_BYTES = 1 << 30
SHARED_SPILL_BYTES = 1 << 27


@dataclass(frozen=True)
class LoadedTable:
    features: Features
    reserved: pa.Table | dict[str, np.ndarray]  # the label, id, truth and group columns, by name
    content: Sequence[Content] = ()


def read_features(
    data: Table | ArrayFiles, columns: dict[str, str], settings: DataSettings, job: Job
) -> LoadedTable:
    """Fit a featuriser on all but `columns`, which hold the label, id, truth and group."""
    reserved = list(dict.fromkeys(columns.values()))
    if isinstance(data, Table):
        loaded = _read_table(data, columns, settings, job)
    else:
        loaded = _read_arrays(data, reserved, settings, job)
    featuriser = replace(loaded.features.featuriser, id_name=columns.get("id"))
    notes = loaded.features.notes + [
        f"{kept.name!r} is used as a feature. If it holds labels, name it in data.label, "
        "data.truth or data.ignore."
        for kept in getattr(getattr(featuriser, "table", featuriser), "columns", None) or ()
        if folded(kept.name) in ("label", "class", "target", "truth")
    ]
    return replace(loaded, features=replace(loaded.features, featuriser=featuriser, notes=notes))


def _read_arrays(
    files: ArrayFiles, reserved: Sequence[str], settings: DataSettings, job: Job
) -> LoadedTable:
    columns = {
        name: vector(files.values(name), f"{files.origin}, array {name!r}") for name in reserved
    }
    matrix = feature_array(files, reserved, settings)
    return LoadedTable(fit_matrix(matrix, files.place, job), columns)


def feature_array(files: ArrayFiles, reserved: Sequence[str], settings: DataSettings) -> Any:
    for setting in ("features", "ignore", "categorical", "missing", "text", "image"):
        if getattr(settings, setting) is not None and (
            not files.names or setting not in ("features", "ignore")
        ):
            raise InputError(f"data.{setting} is for a table, and {files.origin} is an array.")
    chosen = _named(files, settings, "features")
    left_out = {*reserved, *as_list(settings.ignore)}
    matrices = [name for name, shape in files.shapes.items() if len(shape) > 1]
    candidates = [name for name in chosen or matrices if name not in left_out]
    matrix = files.matrix(files.only(candidates, "features, a row each", "data.features"))
    check_shape(matrix, files.origin)
    check_numeric(matrix[:1].dtype, files.origin)
    return matrix


def _read_table(
    table: Table, columns: dict[str, str], settings: DataSettings, job: Job
) -> LoadedTable:
    """Texts and images are used if they are named, or if there is nothing else."""
    reserved = list(dict.fromkeys(columns.values()))
    if not (values := named_values(table, settings, columns.get("label"))):
        try:
            return _without_paths(table, reserved, settings, job)
        except NoFeatures:
            settings = with_guessed(table, settings, {*reserved} - {columns.get("id", "")})
            if not (values := named_values(table, settings)):
                raise
    if "id" not in columns and {*table.names} <= {*reserved, *(one.name for one in values)}:
        table.keep_empty_rows()
    try:
        loaded = _read_rows(table, reserved, settings, job)
        ordinary, cells = loaded.features, loaded.reserved
    except NoFeatures:
        ordinary, cells = None, pa.table(table.read(reserved) if reserved else {})
    content = [Content.scan(one, job) for one in values]
    table.check_rows(len(content[0].hashes))
    names = [name for name in table.names if name not in reserved]
    features = with_content(ordinary, content, names)
    notes = features.notes or table.notes
    if len(table.names) == 1 and table.untyped and len(table.names[0].split()) > 2:
        notes = [*notes, "Took the first line for a header. If it is a text, set data.header=0."]
    return LoadedTable(replace(features, notes=notes), cells, content)


def _without_paths(
    table: Table, reserved: Sequence[str], settings: DataSettings, job: Job
) -> LoadedTable:
    """Read the ordinary columns. The paths of images are none, even if they repeat."""
    loaded = _read_rows(table, reserved, settings, job)
    paths = path_categories(loaded.features.featuriser, lambda name: Values(name, "image", table))
    named = _named(table, settings, "categorical") + _named(table, settings, "features")
    if not (paths := [name for name in paths if name not in named]):
        return loaded
    ignored = replace(settings, ignore=[*as_list(settings.ignore), *paths])
    loaded = _read_rows(table, reserved, ignored, job)
    note = f"Dropped as paths of images: {listed(paths)}. To use them, name them in data.image."
    return replace(loaded, features=replace(loaded.features, notes=[*loaded.features.notes, note]))


def _read_rows(
    table: Table, reserved: Sequence[str], settings: DataSettings, job: Job
) -> LoadedTable:
    chosen = _named(table, settings, "features")
    unread = (name for key in ("ignore", "text", "image") for name in _named(table, settings, key))
    left_out = {*reserved, *unread}
    text = [*reserved, *_named(table, settings, "categorical")]
    names = [name for name in chosen or table.names if name not in left_out]
    notes = []
    if settings.features is None and names[:1] == table.names[:1] and names[0] in table.unnamed:
        notes.append(
            f"Dropped the first column, which has no name, as a row number. It is {names[0]!r} "
            "to data.id and data.features."
        )
        names = names[1:]
    if not names:
        raise NoFeatures(f"{table.origin} has no column to learn from besides the label and id.")

    make_parser = partial(TableParser, names, reserved, text, settings, notes)
    most = SPILL_BYTES if job.ranks.size == 1 else SHARED_SPILL_BYTES
    with job.watcher.progress("Reading", None) as advance:
        if job.cache is not None and table.parsed_bytes > most:
            return LoadedTable(*staged_table(table, settings, reserved, make_parser, advance, job))

        def tick(rows: int) -> None:
            job.stop_if_asked()
            advance(rows)

        buffer = io.BytesIO()
        parser = make_parser(buffer.write, tick)
        parser.parse(table)
        facts, columns = parser.finish(table)
    return LoadedTable(table_features(facts, buffer), columns)


def _named(data: Table | ArrayFiles, settings: DataSettings, setting: str) -> list[str]:
    wanted = as_list(getattr(settings, setting))
    return [require_name(name, data.names, f"data.{setting}", data.origin) for name in wanted]
