"""Any misspelt name becomes a node of its own, so the signs of one are told."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.data.formats.cells import is_text
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.errors import InputError
from mdrl_scale.text import listed

_IN_THOUSANDS = r"^\d{1,3}(?:[,. ']\d{3})+$"


def node_warnings(labelled: np.ndarray, edges: Any, index: RowIndex) -> list[tuple[str, str]]:
    """Each a message and its advice."""
    return _of_lone_labels(labelled, edges, index) + _of_like_names(index.ids)


def _of_lone_labels(labelled: np.ndarray, edges: Any, index: RowIndex) -> list[tuple[str, str]]:
    """Labelled nodes with no edge. If that is all of them, the run is refused."""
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
    """They are not merged, since codes may well differ only in case."""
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
