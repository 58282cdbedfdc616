"""The data stage: from the `data` settings to a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.dataset import Dataset
from mdrl_scale.data.formats import rounding
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.files import find_files
from mdrl_scale.data.formats.folder_table import FolderTable
from mdrl_scale.data.formats.folders import open_folder
from mdrl_scale.data.formats.ids import RowIndex, checked_ids
from mdrl_scale.data.formats.image_metadata import ListedImages
from mdrl_scale.data.formats.names import find_name, require_name
from mdrl_scale.data.formats.tables import Table, open_files
from mdrl_scale.data.nodes.edges import read_edges
from mdrl_scale.data.nodes.featuriser import NodeFeaturiser
from mdrl_scale.embed.deepwalk import deepwalk
from mdrl_scale.errors import InputError
from mdrl_scale.labels.exports.table import ExportTable, as_export
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.reading.classes import Classes, check_length
from mdrl_scale.labels.reading.files import USUAL_NAMES, LabelFile, column_labels
from mdrl_scale.labels.reading.groups import group_codes
from mdrl_scale.labels.reading.kinds import Collector, label_collector
from mdrl_scale.labels.reading.raw import RawLabels, raw_labels
from mdrl_scale.labels.reviews.following import Follower
from mdrl_scale.labels.reviews.kept import label_paths
from mdrl_scale.labels.reviews.row_content import RowContent
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.load.features import read_features
from mdrl_scale.load.memory import dataset_from_arrays
from mdrl_scale.load.node_checks import node_warnings
from mdrl_scale.load.nodes import find_nodes, read_truth
from mdrl_scale.runtime.job import Job
from mdrl_scale.text import as_list, folded, listed

DEMO_LABELS_PER_CLASS = 10
_OF_PATH = (
    *("features", "ignore", "categorical", "missing", "text", "image", "group"),
    *("delimiter", "decimal", "day_first", "header", "sheet"),
)


def load_dataset(settings: DataSettings, job: Job, *, need_labels: bool = True) -> Dataset:
    """A collective. With `need_labels`, fewer than two classes are refused.

    Texts and images are only listed. `embed_content` turns them into features.
    """
    if settings.path is None:
        return _of_graph(settings, job, need_labels) if settings.edges else _demo(settings, job)
    data = open_data(settings, [name for name in (*settings.label_columns, settings.id) if name])
    # Answers that number a table's rows still hold once an image that it does not list is added.
    or_numbers = isinstance(data, ListedImages) and settings.id is None
    settings = _completed(settings, data)
    wanted = {**_label_columns(settings), "id": settings.id, "truth": settings.truth}
    columns = {key: found for key, name in wanted.items() if (found := find_name(name, data.names))}
    if settings.group is not None:
        columns["group"] = _group_column(settings, data, columns)
    label_files, truth_file = _open_label_files(settings, data, columns, need_labels)
    edge_paths = find_files(settings.edges, "data.edges") if settings.edges else None

    loaded = read_features(data, columns, settings, job)
    features, count = loaded.features, loaded.features.rows.shape[0]

    def column(setting: str) -> RawLabels:
        names = columns.get(setting) or [
            name for key, name in columns.items() if key.startswith(setting)
        ]
        return check_length(
            column_labels(data, names, loaded.reserved, settings), count, data.origin
        )

    ids, notes = None, list(features.notes)
    if "id" in columns:
        ids = read_ids(loaded.reserved[columns["id"]], count, data)
    elif settings.id is not None and label_files:
        ids = label_files[0].ids_in_row_order(count)
        if ids is not None:
            notes.append(f"Took the ids of the rows, in order, from {as_list(settings.labels)[0]}.")
    index = RowIndex(data.origin, count, ids, or_numbers)
    own = column("label") if columns.keys() & _label_columns(settings) else None
    content = RowContent(data, features.featuriser, loaded.content, count, settings, job)
    follower = Follower(content, features.key, has_ids=ids is not None)
    classes, y, names = _read_labels(own, label_files, index, settings, need_labels, follower)
    truth_given = truth_file and truth_file.read(index, follower)
    notes += [note for file in label_files for note in file.notes]
    warnings = follower.warnings + classes.warnings + features.warnings
    for message, advice in warnings:
        job.warn(message, advice)
    if ids is not None and "id" in columns:
        _warn_of_rounded_ids(ids, columns["id"], data, settings, job)
    truth = column("truth") if "truth" in columns else truth_given
    groups = None
    if "group" in columns:
        groups = group_codes(loaded.reserved[columns["group"]], count, "data.group", data.origin)
    edges, edge_notes = read_edges(edge_paths, settings, index) if edge_paths else (None, [])
    return Dataset(
        features=features.rows,
        labels=Labels.of(y, names, settings.target, classes.answers, groups),
        featuriser=features.featuriser,
        key=features.key,
        notes=notes + follower.notes + classes.notes + edge_notes,
        sparse=features.sparse,
        ids=ids,
        truth=classes.truth(truth) if truth else None,
        edges=edges,
        from_text=data.from_text,
        warnings=warnings,
        variant=features.variant,
        content=loaded.content,
        answers=classes.answers,
    ).with_tails(data.place, job)


def _of_graph(settings: DataSettings, job: Job, need_labels: bool) -> Dataset:
    """With no `data.path`, the rows are the nodes, and their features come from the edges alone."""
    _check_graph_settings(settings, need_labels)
    paths, label_files = find_files(settings.edges or "", "data.edges"), _label_files(settings)
    in_files = [name for file in label_files for name in file.names]
    for setting in ("label", "id") if label_files else ():
        for name in as_list(getattr(settings, setting)):
            require_name(name, in_files, f"data.{setting}", as_list(settings.labels)[0])

    nodes = find_nodes(paths, label_files, settings)
    edges, edge_notes = read_edges(paths, settings, nodes.index)
    classes, y, names = _read_labels(None, label_files, nodes.index, settings, need_labels)
    warnings = classes.warnings + node_warnings(classes.labelled, edges, nodes.index)
    for message, advice in warnings:
        job.warn(message, advice)
    truth, truth_notes = None, list[str]()
    if settings.truth is not None:
        file = LabelFile(find_files(settings.truth, "data.truth"), "data.truth", settings)
        given, truth_notes = read_truth(file, nodes.index)
        truth = classes.truth(given)

    vectors, key = deepwalk(edges, job)
    note = f"There is no data.path, so the {len(y):,} nodes are embedded by random walks."
    return Dataset(
        features=vectors,
        labels=Labels.of(y, names, settings.target, classes.answers),
        featuriser=NodeFeaturiser(vectors, nodes.index.ids),
        key=key,
        notes=[note, *nodes.notes, *classes.notes, *edge_notes, *truth_notes],
        ids=nodes.index.ids,
        truth=truth,
        edges=edges,
        from_text=nodes.from_text,
        warnings=warnings,
        answers=classes.answers,
    )


def _check_graph_settings(settings: DataSettings, need_labels: bool) -> None:
    for name in _OF_PATH:
        reads_labels = name == "decimal" and settings.target == "regression"
        if getattr(settings, name) is not None and not reads_labels:
            raise InputError(
                f"data.{name} is for data.path, which is not set: it does not reach edge and "
                "label files. Leave it out, or name the nodes' features with data.path=FILE."
            )
    if not settings.labels and (need_labels or settings.label):
        raise InputError(
            "There are no labels. Name a table of id and label with data.labels=FILE; "
            "task=suggest picks the first nodes to label."
        )


def _read_labels(
    column: RawLabels | None,
    files: list[LabelFile],
    index: RowIndex,
    settings: DataSettings,
    need_labels: bool,
    follower: Follower | None = None,
) -> tuple[Collector, np.ndarray, np.ndarray]:
    """The data's own `column`, and then the files. Also each row's label, and the classes."""
    classes = label_collector(index.count, settings)
    if column is not None:
        classes.add(column)
    for file in files:
        classes.add(file.read(index, follower))
    return classes, *classes.finish(need_labels=need_labels, ids=index.ids)


def open_data(settings: DataSettings, hints: list[str]) -> Table | ArrayFiles:
    others = [*as_list(settings.labels), *as_list(settings.truth), *as_list(settings.edges)]
    hints = [*hints, *as_list(settings.text), *as_list(settings.image), *as_list(settings.group)]
    if folder := open_folder(settings, others, hints):
        return folder
    paths = find_files(settings.path or "", "data.path", apart=others)
    return as_export(open_files(paths, settings, hints), settings, hints)


def _completed(settings: DataSettings, data: Table | ArrayFiles) -> DataSettings:
    """Return the settings with the columns named that the data's format leaves no doubt of."""
    if isinstance(data, FolderTable | ExportTable):
        return data.complete(settings)
    if isinstance(data, Table) and data.is_fasttext:
        return replace(settings, label=settings.label or "label", text=settings.text or "text")
    return settings


def read_ids(cells: Any, count: int, data: Table | ArrayFiles) -> pa.Array:
    if isinstance(cells, np.ndarray):
        cells = pa.array(np.char.decode(cells) if cells.dtype.kind == "S" else cells)
    if len(cells) != count:
        raise InputError(f"data.id: {data.origin} has {len(cells):,} ids for {count:,} rows.")
    return checked_ids(cells, data.place, from_text=data.untyped)


def _warn_of_rounded_ids(
    ids: pa.Array, name: str, data: Table | ArrayFiles, settings: DataSettings, job: Job
) -> None:
    """They are unique, so every row can still be named."""
    table = data if isinstance(data, Table) else None
    row = rounding.first_rounded(ids, name, table, settings.sheet)
    if row is not None:
        job.warn(
            f"{data.place(row)}: the id {ids[row].as_py()!r} may have been rounded, and the "
            f"results may then not match your other records. {rounding.CAUSE}",
            rounding.WAY_OUT,
        )


def _group_column(settings: DataSettings, data: Table | ArrayFiles, columns: dict[str, str]) -> str:
    if not data.names:
        raise InputError(
            f"data.group names a column, and {data.origin} is a plain array. Save the features "
            "and the groups together, as a table or as two arrays of an .npz."
        )
    name = require_name(settings.group or "", data.names, "data.group", data.origin)
    labels = [columns.get(key) for key in _label_columns(settings)]
    if name in (*labels, *(find_name(text, data.names) for text in as_list(settings.text))):
        raise InputError(
            f"data.group: the column {name!r} is also named in data.label or data.text. Name the "
            "column that says whose row it is, such as a customer's number."
        )
    return name


def _label_columns(settings: DataSettings) -> dict[str, str | None]:
    """The one column of labels, or each of the yes/no columns, under a key of its own."""
    if isinstance(settings.label, list):
        return {f"label[{place}]": name for place, name in enumerate(settings.label)}
    return {"label": settings.label}


def _label_files(settings: DataSettings, inputs: Sequence[str] = ()) -> list[LabelFile]:
    shards = (find_files(pattern, "data.labels") for pattern in label_paths(settings))
    return [LabelFile(paths, "data.labels", settings, inputs) for paths in shards]


def _open_label_files(
    settings: DataSettings, data: Table | ArrayFiles, columns: dict[str, str], need_labels: bool
) -> tuple[list[LabelFile], LabelFile | None]:
    files = _label_files(settings, data.names)
    elsewhere = [name for file in files for name in file.names]
    for setting, wanted in {**_label_columns(settings), "id": settings.id}.items():
        # The ids of a table are never only in its label file: they would be taken for row numbers.
        may_be_elsewhere = setting != "id" or not isinstance(data, Table)
        found = may_be_elsewhere and any(find_name(wanted, file.names) for file in files)
        if wanted is not None and setting not in columns and not found:
            if setting == "label" and wanted.startswith("["):
                raise InputError(
                    f"data.label={wanted} names several columns. If each says yes or no to one "
                    "label, set data.target=multilabel. Otherwise name a single column."
                )
            if not data.names and not files:
                raise InputError(
                    f"data.{setting} names a column, and {data.origin} is a plain array. Give a "
                    "file of labels with data.labels=FILE."
                )
            require_name(wanted, data.names or elsewhere, f"data.{setting}", data.origin)
            raise InputError(f"data.{setting}: {data.origin} has no column {wanted!r}.")
    if need_labels and not files and not columns.keys() & _label_columns(settings):
        likely = next((name for name in data.names if folded(name) in USUAL_NAMES), "NAME")
        has = f" {data.origin} has {listed(data.names)}." if data.names else ""
        raise InputError(
            f"There are no labels. Name their column with data.label={likely}, or their file "
            f"with data.labels=FILE; task=suggest picks the first rows to label.{has}"
        )
    if settings.truth is None or "truth" in columns:
        return files, None
    try:
        paths = find_files(settings.truth, "data.truth")
    except InputError as error:
        has = f" Nor is it a column of {data.origin}, which has {listed(data.names)}."
        raise InputError(f"{error}{has if data.names else ''}") from None
    return files, LabelFile(paths, "data.truth", settings, data.names)


def _demo(settings: DataSettings, job: Job) -> Dataset:
    """scikit-learn's digits. More labels, such as a filled-in review.csv, may be added."""
    from sklearn.datasets import load_digits

    if replace(settings, labels=None) != DataSettings():
        raise InputError(
            "The data settings need data.path=FILE, or data.edges=FILE for a graph with no "
            "features. Leave them out to run the demo."
        )
    X, truth = load_digits(return_X_y=True)
    dataset = dataset_from_arrays(X)
    classes = Classes(len(X), None)
    given = hide_labels(truth, DEMO_LABELS_PER_CLASS, seed=job.seed).astype(int)
    classes.add(raw_labels(given, "the demo"))
    for file in _label_files(settings):
        classes.add(file.read(RowIndex("the demo", len(X))))
    y, names = classes.finish(need_labels=True)
    for message, advice in classes.warnings:
        job.warn(message, advice)
    truth = classes.truth(raw_labels(truth, "the demo"))
    labels = Labels.of(y, names, answers=classes.answers)
    return replace(
        dataset, labels=labels, answers=classes.answers, truth=truth, notes=classes.notes
    )
