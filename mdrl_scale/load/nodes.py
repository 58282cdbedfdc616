"""Find the nodes of a graph with no features: all that its edge and label files name."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import rounding
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.cells import flat, is_text, looks_numeric, matches, tidied
from mdrl_scale.data.formats.escaping import unescaped_ids
from mdrl_scale.data.formats.files import ARRAY_FORMATS, format_of
from mdrl_scale.data.formats.graph_files import GraphFile, read_graph_file
from mdrl_scale.data.formats.ids import RowIndex, readable_ids
from mdrl_scale.data.formats.names import find_name
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.nodes.edges import (
    advice_for_edges,
    columns_of,
    edge_array,
    ends_of,
    is_edge_list,
    named_ends,
    open_edge_table,
)
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reading.files import LabelFile
from mdrl_scale.labels.reading.raw import RawLabels
from mdrl_scale.text import listed

_GRAPH = "the graph"
_WHOLE = r"^(0|-?[1-9]\d{0,17})(?:[.,]0{1,2})?$"  # 7.0 too, from a column that held floats


@dataclass(frozen=True)
class Nodes:
    index: RowIndex  # in sorted order, so that the order of the files' lines changes nothing
    from_text: bool
    notes: list[str]


def find_nodes(paths: list[Path], label_files: list[LabelFile], settings: DataSettings) -> Nodes:
    """Return the nodes that the edges in `paths` or the labels name."""
    from_text, notes = False, list[str]()
    if graph := read_graph_file(paths, settings):
        if graph.is_matrix:
            return Nodes(_MatrixIndex(_GRAPH, len(graph.namings[0]), graph.namings[0]), True, [])
        ids, from_text = _in_graph_file(graph, label_files), True
    elif format_of(paths[0]) in ARRAY_FORMATS:
        files = ArrayFiles(paths)
        name, matrix = edge_array(files)
        if not is_edge_list(matrix):
            return Nodes(RowIndex(_GRAPH, matrix.shape[0]), False, [])
        ends, _, place = ends_of(files, name)
        ids = _sorted([_distinct(cells, place) for cells in ends.values()])
    else:
        with advice_for_edges():
            table = open_edge_table(paths, settings)
            ids, notes = _in_table(table, settings)
        from_text = table.from_text
    index, others = RowIndex(_GRAPH, len(ids), ids), []
    for file in label_files:
        if (named := _entries(file, index).ids) is None:
            return Nodes(RowIndex(_GRAPH, len(_in_order(file, index).index)), from_text, notes)
        others.append(_tidy(named.filter(index.match(named) < 0)).drop_null())
    ids = _sorted([ids, *filter(len, others)])
    return Nodes(RowIndex(_GRAPH, len(ids), ids), from_text, notes)


def read_truth(file: LabelFile, index: RowIndex) -> tuple[RawLabels, list[str]]:
    """Return the true labels of known nodes, and a note on any others, which add no node."""
    truth = _entries(file, index)
    if truth.rows is None and isinstance(index, _MatrixIndex):
        truth, rows = file.read(index), np.arange(index.count)
    elif truth.rows is None:
        truth = _in_order(file, index)
        rows = index.match(pa.array(np.arange(len(truth.index))))
    else:
        rows = np.where(truth.rows < index.count, truth.rows, -1)
    lost, known = int(((rows < 0) & (truth.index >= 0)).sum()), int((truth.index >= 0).sum())
    if known and lost == known:
        raise InputError(
            f"data.truth: no id of {truth.origin} is a node. Name them as the edges do."
        )
    note = f"{lost:,} ids of data.truth are in no edge or label file, and are not scored."
    kept = replace(truth, rows=rows.clip(0), index=np.where(rows < 0, -1, truth.index))
    return kept, [note] * bool(lost)


class _MatrixIndex(RowIndex):
    """The nodes of a Matrix Market file. A file with no ids has an entry for each, in order."""

    def find(self, wanted: pa.Array, place: Place, rounded: np.ndarray | None = None) -> np.ndarray:
        if len(lost := np.flatnonzero(self.match(wanted) < 0)):
            raise InputError(
                f"{place(int(lost[0]))}: the id {wanted[int(lost[0])].as_py()!r} is no node. "
                f"Matrix Market counts from 1, so these are 1 to {self.count:,}. If your ids count "
                "from 0, add 1 to each."
            )
        return super().find(wanted, place, rounded)


class _OpenIndex(RowIndex):
    """Numbers the ids that it does not know from `count` on."""

    def find(self, wanted: pa.Array, place: Place, rounded: np.ndarray | None = None) -> np.ndarray:
        rows, known = self.count + np.arange(len(wanted)), np.flatnonzero(self.match(wanted) >= 0)
        doubted = None if rounded is None else rounded[known]
        rows[known] = super().find(wanted.take(known), lambda n: place(int(known[n])), doubted)
        return rows


def _entries(file: LabelFile, nodes: RowIndex) -> RawLabels:
    return file.entries(_OpenIndex(nodes.origin, nodes.count, nodes.ids))


def _in_order(file: LabelFile, nodes: RowIndex) -> RawLabels:
    """Read a file with no ids, which has an entry for each of the nodes 0, 1, 2 and so on."""
    if nodes.ids is None:
        return file.read(nodes)
    first, last = nodes.ids[0].as_py(), nodes.ids[-1].as_py()
    numbered = isinstance(first, int) and first >= 0
    given = file.entries(RowIndex(_GRAPH, last + 1 if numbered else nodes.count))
    if not numbered or last >= len(given.index):
        raise InputError(
            f"{given.origin} has no ids, so its entries are for the nodes 0 to "
            f"{len(given.index) - 1:,}. But the graph's nodes run from {first!r} to {last!r}. Give "
            "a table with the columns id and label."
        )
    return given


def _in_graph_file(graph: GraphFile, label_files: list[LabelFile]) -> pa.Array:
    """Return all its nodes, with an edge or not, under the names that the labels use."""

    def labelled(names: pa.Array) -> int:
        index = RowIndex(_GRAPH, len(names), names)
        named = (_entries(file, index).ids for file in label_files)
        return sum(int((index.match(ids) >= 0).sum()) for ids in named if ids is not None)

    if not len(graph.weights):
        raise InputError(f"data.edges: {graph.origin} has no edge.")
    return _sorted([_distinct(graph.names(labelled), lambda _: str(graph.origin))])


def _in_table(table: Table, settings: DataSettings) -> tuple[pa.Array, list[str]]:
    """Return a table's nodes, and notes. Its first line is an edge if its names come again."""
    if not table.untyped or table.headless or table.unnamed or named_ends(table.names):
        return _ends_in(table, columns_of(table)[0]), []
    first = table.names[:2]
    if find_name("weight", first):
        raise InputError(
            f"data.edges: {table.origin} has the columns {listed(table.names)}. Call those of an "
            "edge's two ends source and target."
        )
    if looks_numeric(first).all() and len(first) == 2:
        whole = open_edge_table(table.paths, settings, header=0)
        return _ends_in(whole, columns_of(whole)[0]), []
    ids = _ends_in(table, columns_of(table)[0])
    if (RowIndex(_GRAPH, len(ids), ids).match(pa.array(first)) >= 0).any():
        return _sorted([ids, pa.array(first)]), []
    header = f"Took the first line of {table.paths[0]} for a header: {listed(table.names)}."
    return ids, [f"{header} If it is an edge, put the line source,target above it."]


def _ends_in(table: Table, ends: list[str]) -> pa.Array:
    batches = table.batches(ends, ends)
    ids = _sorted(
        [_distinct(one.table[end], one.place, end, table) for one in batches for end in ends]
    )
    words = ids.filter(~matches(ids, _WHOLE)) if is_text(ids.type) else ids
    if len(words) < len(ids) and tidied(words).null_count == len(words):
        raise InputError(
            f"data.edges: {table.origin} has {words[0].as_py()!r} among its nodes' numbers. "
            "An edge needs both of its ends: remove those lines."
        )
    return ids


def _distinct(
    cells: pa.Array, place: Place, name: str = "", table: Table | None = None
) -> pa.Array:
    """Return the names in one column of edges. Refuse one that is missing or may be rounded."""
    cells = flat(cells)
    if pa.types.is_nested(cells.type):
        raise InputError(f"{place(0)}: a node's name must be a number or text, not {cells.type}.")
    written = pc.unique(cells)
    names = _tidy(written)

    def first_place(entry: int) -> str:
        found = pc.is_in(cells, written[entry : entry + 1])
        return place(pc.index(found, True).as_py())

    if names.null_count:
        raise InputError(
            f"{first_place(pc.index(names.is_null(), True).as_py())}: an end of the edge is "
            "missing. Remove that line. A node with no edge can be listed in data.labels."
        )
    if (entry := rounding.first_rounded(written, name, table, None)) is not None:
        raise InputError(
            f"{first_place(entry)}: the id {written[entry].as_py()!r} may have been rounded, so "
            f"it could stand for several nodes. {rounding.CAUSE} {rounding.WAY_OUT}"
        )
    return names


def _tidy(names: pa.Array) -> pa.Array:
    """Return the names as integers or else as trimmed text, with null where one is missing."""
    if pa.types.is_integer(names.type) and names.type != pa.uint64():
        return names.cast(pa.int64())
    if pa.types.is_floating(names.type):
        names = pc.if_else(pc.is_finite(names), names, None)
        if pc.all(pc.and_(pc.equal(names, pc.floor(names)), pc.less(pc.abs(names), 1e18))).as_py():
            return names.cast(pa.int64())
    names = unescaped_ids(pc.utf8_trim_whitespace(readable_ids(names).cast(pa.large_string())))
    return pc.if_else(pc.equal(names, ""), None, names)


def _sorted(parts: list[pa.Array]) -> pa.Array:
    """Return the distinct names in order. Text becomes integers if that changes no digit."""
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.large_string()) for part in parts]
    ids = pc.unique(pa.chunked_array(parts))
    if is_text(ids.type) and matches(ids, _WHOLE).all():
        ids = pc.unique(pc.replace_substring_regex(ids, _WHOLE, r"\1").cast(pa.int64()))
    return ids.sort()
