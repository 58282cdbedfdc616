"""Check the settings and the names of a graph with no features."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.cells import is_text
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.formats.names import require_name
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.text import as_list, listed

_IN_THOUSANDS = r"^\d{1,3}(?:[,. ']\d{3})+$"
_OF_PATH = (
    *("features", "ignore", "categorical", "missing", "text", "image", "group", "weak", "keep"),
    *("delimiter", "decimal", "day_first", "header", "sheet"),
)


def check_graph_settings(settings: DataSettings, need_labels: bool, remembers: bool) -> None:
    """Refuse settings that only a table has a use for, and a lack of labels."""
    for name in _OF_PATH:
        reads_labels = name == "decimal" and settings.target == "regression"
        if getattr(settings, name) is not None and not reads_labels:
            raise InputError(
                f"data.{name} is for data.path, which is not set: it does not reach edge and "
                "label files. Leave it out, or name the nodes' features with data.path=FILE."
            )
    if not (settings.labels or remembers) and (need_labels or settings.label):
        raise InputError(
            "There are no labels. Name a table of id and label with data.labels=FILE; "
            "task=suggest picks the first nodes to label."
        )


def check_label_columns(settings: DataSettings, files: list[LabelFile]) -> None:
    """Refuse a `data.label` or a `data.id` that no file of labels has."""
    names = [name for file in files for name in file.names]
    for setting in ("label", "id") if files else ():
        for name in as_list(getattr(settings, setting)):
            require_name(name, names, f"data.{setting}", files[0].name)


def node_warnings(labelled: np.ndarray, edges: Any, index: RowIndex) -> list[tuple[str, str]]:
    """Return warnings and their advice on signs of a misspelt name, which becomes a node."""
    return _of_lone_labels(labelled, edges, index) + _of_like_names(index.ids)


def _of_lone_labels(labelled: np.ndarray, edges: Any, index: RowIndex) -> list[tuple[str, str]]:
    """Warn of labelled nodes with no edge. If that is all of them, refuse the run."""
    linked = np.diff(edges.indptr) > 0
    alone = np.flatnonzero(labelled & ~linked)
    if not len(alone):
        return []

    def names(rows: np.ndarray) -> str:
        return listed(
            (pa.array(rows) if index.ids is None else index.ids.take(rows)).to_pylist(), 5
        )

    if len(alone) == labelled.sum():
        raise InputError(
            f"No labelled node has an edge. data.labels names {names(alone)}, and data.edges names "
            f"{names(np.flatnonzero(linked)[:3])}. Name the nodes alike in both files."
        )
    message = f"Labelled nodes with no edge label no other: {names(alone)} ({len(alone):,} in all)."
    return [(message, "If they should have edges, spell them as data.edges does.")]


def _of_like_names(ids: pa.Array | None) -> list[tuple[str, str]]:
    """Warn of names that differ only in their writing. Codes may, so they are not merged."""
    if ids is None or not is_text(ids.type):
        return []
    keys = pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(ids, "NFKD")), ".")
    digits = pc.replace_substring_regex(keys, r"\D", "")
    keys = pc.if_else(pc.match_substring_regex(keys, _IN_THOUSANDS), digits, keys)
    groups = pc.dictionary_encode(keys).indices.to_numpy()
    alike = np.flatnonzero(np.bincount(groups)[groups] > 1)
    if not len(alike):
        return []
    example = listed(ids.filter(groups == groups[alike[0]]).to_pylist(), 3)
    message = f"{len(alike):,} nodes have names that differ only in their writing, as {example} do."
    return [(message, "They are kept apart. If they are one node, spell it alike in every file.")]
