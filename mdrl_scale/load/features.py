"""Fit a featuriser to `data.path`, and set aside its labels, ids, truth and groups."""

import io
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from mdrl_scale.backend.faults import gather_or_raise
from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.content.column import Values
from mdrl_scale.data.content.featuriser import with_content
from mdrl_scale.data.content.finding import guessed_values, named_values, path_categories
from mdrl_scale.data.featuriser import Features
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.memory import vector
from mdrl_scale.data.formats.share import Share
from mdrl_scale.data.formats.tables import Table, joined
from mdrl_scale.data.table.choice import feature_array, named_columns
from mdrl_scale.data.table.fit import table_features
from mdrl_scale.data.table.fit_matrix import fit_matrix
from mdrl_scale.data.table.parsing import TableParser, TableRoles
from mdrl_scale.data.table.staged import staged_table
from mdrl_scale.errors import NoFeatures
from mdrl_scale.remote.paths import is_remote
from mdrl_scale.runtime.job import Job
from mdrl_scale.text import as_list, folded, listed

# A table whose features pass this size goes to disk, where all ranks share it.
SPILL_BYTES = 1 << 30
SHARED_SPILL_BYTES = 1 << 27

# The cells of the columns that are set aside, by name
Reserved: TypeAlias = pa.Table | dict[str, np.ndarray]


def read_features(
    data: Table | ArrayFiles, columns: dict[str, str], settings: DataSettings, job: Job
) -> tuple[Features, Reserved]:
    """A collective: return the features of all but the `columns`, which are given by role."""
    cells: Reserved
    if isinstance(data, Table):
        features, cells = _read_table(data, columns, settings, job)
    else:
        named = {name: f"{data.origin}, array {name!r}" for name in columns.values()}
        cells = {name: vector(data.values(name), origin) for name, origin in named.items()}
        features = fit_matrix(feature_array(data, settings), data.place, job)
    notes = [
        f"{kept.name!r} is used as a feature. If it holds labels, name it in data.label, "
        "data.truth or data.ignore."
        for kept in features.featuriser.table_columns
        if folded(kept.name) in ("label", "class", "target", "truth")
    ]
    featuriser = replace(features.featuriser, id_name=columns.get("id"))  # type: ignore[type-var]
    return replace(features, featuriser=featuriser, notes=features.notes + notes), cells


def _read_table(
    table: Table, columns: dict[str, str], settings: DataSettings, job: Job
) -> tuple[Features, pa.Table]:
    """Read a table with the content that is named or recognised, or else its ordinary columns.

    If there are none of those either, texts and images are guessed as a last resort. Partitions
    do not count for that: a folder for each day must not take the place of the texts in it.
    """
    reserved = list(dict.fromkeys(columns.values()))
    taken = {*reserved} - {columns.get("id", "")}
    values = named_values(table, settings, columns.get("label"))
    taken.update(one.name for one in values)
    values += guessed_values(table, settings, taken, is_last_resort=False)
    if not values:
        try:
            features, cells = _without_paths(table, reserved, settings, job)
        except NoFeatures:
            if not (values := guessed_values(table, settings, taken, is_last_resort=True)):
                raise
        else:
            if all(one.name in table.partitions for one in features.featuriser.table_columns):
                values = guessed_values(table, settings, taken, is_last_resort=True)
            if not values:
                return features, cells
    others = {*table.names} - {*reserved, *table.partitions, *(one.name for one in values)}
    if "id" not in columns and not others:
        table.keep_empty_rows()
    return _with_content(table, values, reserved, settings, job)


def _with_content(
    table: Table, values: list[Values], reserved: list[str], settings: DataSettings, job: Job
) -> tuple[Features, pa.Table]:
    try:
        ordinary, cells = _parse(table, _roles(table, reserved, settings, values), job)
    except NoFeatures:
        ordinary, cells = None, pa.table(_read_whole(table, reserved, job) if reserved else {})
    inputs = [name for name in table.names if name not in reserved]
    features = with_content(ordinary, values, inputs, job)
    table.check_rows(features.rows.shape[0])
    notes = features.notes or table.notes
    if len(table.names) == 1 and table.untyped and len(table.names[0].split()) > 2:
        notes = [*notes, "Took the first line for a header. If it is a text, set data.header=0."]
    return replace(features, notes=notes), cells


def _read_whole(table: Table, names: list[str], job: Job) -> dict[str, pa.ChunkedArray]:
    """A collective: return whole columns. Each rank downloads only its share of them."""
    ranks = job.ranks
    if ranks.size == 1 or not is_remote(table.paths[0]):
        return table.read(names)
    own = table.shared(Share.of_rank(ranks.rank, ranks.size))
    shares = gather_or_raise(lambda: [one.table for one in own.batches(names, names)], ranks)
    batches = [batch for share in shares for batch in share]
    table.check_rows(len(batches))
    notes = ranks.gather(list(table.notes))  # each has seen the encodings of its own shards
    table.notes[:] = dict.fromkeys(note for some in notes for note in some)
    return {name: joined([batch[name] for batch in batches]) for name in names}


def _without_paths(
    table: Table, reserved: list[str], settings: DataSettings, job: Job
) -> tuple[Features, pa.Table]:
    """Read the ordinary columns. The paths of images are none, even if they repeat."""
    roles = _roles(table, reserved, settings, [])
    features, cells = _parse(table, roles, job)
    found = path_categories(features.featuriser, lambda name, kind: Values(name, kind, table))
    named = roles.categorical + named_columns(table, settings, "features")
    if not (paths := [one.name for one in found if one.name not in named]):
        return features, cells
    ignoring = replace(settings, ignore=[*as_list(settings.ignore), *paths])
    features, cells = _parse(table, _roles(table, reserved, ignoring, []), job)
    note = f"Dropped as paths of images: {listed(paths)}. To use them, name them in data.image."
    return replace(features, notes=[*features.notes, note]), cells


def _roles(
    table: Table, reserved: list[str], settings: DataSettings, content: list[Values]
) -> TableRoles:
    """Choose the ordinary columns, or raise `NoFeatures`."""
    chosen, ignored, categorical = (
        named_columns(table, settings, setting) for setting in ("features", "ignore", "categorical")
    )
    left_out = {*reserved, *ignored, *(one.name for one in content)}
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
    return TableRoles(names, reserved, categorical, len(content), settings, notes)


def _parse(table: Table, roles: TableRoles, job: Job) -> tuple[Features, pa.Table]:
    """A collective: parse a table into memory, or a large one into the stage folder."""
    most = SPILL_BYTES if job.ranks.size == 1 else SHARED_SPILL_BYTES
    if job.ranks.size > 1 and is_remote(table.paths[0]):
        most = 0  # or every rank would download all of it
    with job.watcher.progress("Reading", None) as advance:
        if job.cache is not None and table.parsed_bytes > most:
            return staged_table(table, roles, advance, job)

        def tick(rows: int) -> None:
            job.stop_if_asked()
            advance(rows)

        buffer = io.BytesIO()
        parser = TableParser(roles, buffer.write, tick)
        parser.parse(table)
        facts, columns = parser.finish(table)
    return table_features(facts, buffer), columns
