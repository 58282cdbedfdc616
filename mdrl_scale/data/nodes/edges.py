"""Read the user's own graph, as a symmetric matrix with no loops."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.arrays import ArrayFiles
from mdrl_scale.data.formats.batch import Place
from mdrl_scale.data.formats.cells import flat
from mdrl_scale.data.formats.files import ARRAY_FORMATS, LineError, format_of
from mdrl_scale.data.formats.graph_files import GraphFile, read_graph_file
from mdrl_scale.data.formats.ids import RowIndex
from mdrl_scale.data.formats.memory import check_numeric
from mdrl_scale.data.formats.names import find_name, first_name
from mdrl_scale.data.formats.rounding import maybe_rounded
from mdrl_scale.data.formats.tables import Table
from mdrl_scale.data.table.columns import Column
from mdrl_scale.errors import InputError
from mdrl_scale.text import listed

_ENDS = (("source", "target"), ("src", "dst"), ("from", "to"))
_WEIGHTS = ("weight", "weights")
Edges = tuple[np.ndarray, np.ndarray, np.ndarray, Place]


def read_edges(paths: list[Path], settings: DataSettings, index: RowIndex) -> tuple[Any, list[str]]:
    """Return the matrix and notes. An edge counts both ways, and a repeat keeps its top weight."""
    import scipy.sparse

    notes: list[str] = []
    place: Place
    if graph := read_graph_file(paths, settings):
        rows, notes = _rows_of_nodes(graph, index)
        sources, targets = rows[graph.sources], rows[graph.targets]
        weights, place = graph.weights, graph.place
    elif format_of(paths[0]) in ARRAY_FORMATS:
        sources, targets, weights, place = _from_array(ArrayFiles(paths), index)
    else:
        with advice_for_edges():
            table = _with_first_edge(open_edge_table(paths, settings), settings, index)
            sources, targets, weights, place = _from_table(table, index)
        notes = table.encoding_notes
    wrong = np.flatnonzero(~((weights >= 0) & (weights <= np.finfo(np.float32).max)))
    if len(wrong):
        weight = weights[wrong[0]]
        fault = "negative" if weight < 0 else "missing" if np.isnan(weight) else "infinite"
        raise InputError(
            f"{place(int(wrong[0]))}: the edge's weight is {fault} ({weight}). Weights are "
            "similarities: finite, and 0 or more."
        )
    loops = sources == targets
    kept = ~loops & (weights > 0)
    pairs = np.minimum(sources, targets)[kept] * index.count + np.maximum(sources, targets)[kept]
    if not len(pairs):
        raise InputError(f"data.edges: {paths[0]} has no edge between two different rows.")
    order = np.argsort(pairs)
    starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    largest = np.maximum.reduceat(weights[kept][order], starts).astype(np.float32)
    upper = scipy.sparse.csr_matrix(
        (largest, np.divmod(pairs[order][starts], index.count)), (index.count, index.count)
    )
    note = f"Read {len(starts):,} undirected edges."
    if len(pairs) > len(starts):
        note += f" Merged {len(pairs) - len(starts):,} repeated or reversed ones."
    if loops.any():
        note += f" Dropped {int(loops.sum()):,} from a row to itself."
    return (upper + upper.T).tocsr(), [note, *notes]


@contextmanager
def advice_for_edges() -> Iterator[None]:
    """Replace the advice for a ragged table, whose settings are not those of the edges."""
    try:
        yield
    except LineError as error:
        fault, ragged, _ = str(error).partition("The file is ragged")
        if not ragged:
            raise
        raise InputError(
            f"data.edges: {fault}The file is ragged or truncated: give each line a source, a "
            "target and perhaps a weight. If each line lists a node and then its neighbours, end "
            "the file's name in .adjlist."
        ) from None


def open_edge_table(
    paths: Sequence[Path], settings: DataSettings, header: int | None = None
) -> Table:
    reading = DataSettings(encoding=settings.encoding, header=header)
    hints = [name for pair in _ENDS for name in pair]
    table = Table(paths, reading, hints)
    if len(table.names) == 1 and format_of(paths[0]) == "text":  # words, with spaces between them
        spaced = Table(paths, replace(reading, delimiter="space"), hints)
        return spaced if len(spaced.names) > 1 else table
    return table


def named_ends(names: list[str]) -> list[str] | None:
    named = ([find_name(end, names) or "" for end in pair] for pair in _ENDS)
    return next((pair for pair in named if all(pair)), None)


def columns_of(table: Table) -> tuple[list[str], str | None]:
    """Return the columns of the two ends, and that of the weight if there is one."""
    names = [name for name in table.names if name != table.names[0] or name not in table.unnamed]
    ends = named_ends(names) or names[:2]
    rest = [name for name in names if name not in ends]
    weight = first_name(_WEIGHTS, rest)
    weight = weight or (rest[0] if table.headless and len(rest) == 1 else None)
    if len(ends) < 2 or (rest and weight is None):
        raise InputError(
            f"data.edges: {table.origin} has the columns {listed(table.names)}. It needs source "
            "and target, and if it has more columns, one of them must be called weight."
        )
    return ends, weight


def _rows_of_nodes(graph: GraphFile, index: RowIndex) -> tuple[np.ndarray, list[str]]:
    """Return the row of each node that has an edge, and notes on how the file was read."""
    names = graph.names(lambda names: int((index.match(names) >= 0).sum()))
    if graph.is_matrix and (index.ids is None or (index.match(names) < 0).any()):
        if len(names) != index.count:
            raise InputError(
                f"data.edges: {graph.origin} has {len(names):,} nodes, and {index.origin} has "
                f"{index.count:,} rows. The matrix must have a row for each, in their order."
            )
        return np.arange(index.count), [f"The matrix's rows are those of {index.origin}, in order."]
    if graph.is_matrix:
        return index.match(names), ["Matrix Market counts from 1, so its first row has the id 1."]
    rows, linked = np.full(len(names), -1), np.union1d(graph.sources, graph.targets)
    rows[linked] = index.find(names.take(linked), lambda _: f"data.edges: {graph.origin}")
    return rows, graph.notes


def _with_first_edge(table: Table, settings: DataSettings, index: RowIndex) -> Table:
    """Return the table read with no header, if what was taken for one names two rows."""
    if table.untyped and not table.headless and index.has(table.names[:2]):
        return open_edge_table(table.paths, settings, header=0)
    return table


def _from_table(table: Table, index: RowIndex) -> Edges:
    ends, weight = columns_of(table)
    parts: list[tuple[np.ndarray, ...]] = []
    for batch in table.batches([*ends, weight] if weight else ends, ends):
        ids = {end: flat(batch.table[end]) for end in ends}
        rounded = maybe_rounded(ids, table)
        rows = [index.find(ids[end], batch.place, rounded[end]) for end in ends]
        weights = np.ones(len(batch.table))
        if weight:
            weights = Column(weight, "number").values(flat(batch.table[weight]), batch)[:, 0]
        parts.append((*rows, weights))
    sources, targets, weights = (np.concatenate(column) for column in zip(*parts, strict=True))
    return sources, targets, weights, table.place


def _from_array(files: ArrayFiles, index: RowIndex) -> Edges:
    """Read a sparse adjacency matrix, or rows of source, target and perhaps weight."""
    name, matrix = edge_array(files)
    if hasattr(matrix, "tocoo") and matrix.shape == (index.count, index.count):
        entries = matrix.tocoo()
        sources, targets = entries.row.astype(np.int64), entries.col.astype(np.int64)
        return (
            sources,
            targets,
            entries.data.astype(np.float64),
            lambda entry: f"{files.origin}, row {sources[entry]}, column {targets[entry]}",
        )
    if not is_edge_list(matrix):
        raise InputError(
            f"data.edges: {files.origin} has the shape {matrix.shape}. It must be a sparse matrix "
            f"of {index.count:,} by {index.count:,}, or rows of source, target and perhaps weight."
        )
    ids, weights, place = ends_of(files, name)
    rounded = maybe_rounded(ids)
    sources, targets = (index.find(ids[end], place, rounded[end]) for end in ids)
    return sources, targets, weights, place


def edge_array(files: ArrayFiles) -> tuple[str, Any]:
    """Return the one array of the files, and its name."""
    name = files.only(list(files.shapes), "edges", "one array in the file of data.edges")
    matrix = files.matrix(name)
    check_numeric(matrix[:1].dtype, files.origin)
    return name, matrix


def is_edge_list(matrix: Any) -> bool:
    return not hasattr(matrix, "tocoo") and (matrix.shape[1] in (2, 3) or matrix.shape[0] == 2)


def ends_of(files: ArrayFiles, name: str) -> tuple[dict[str, pa.Array], np.ndarray, Place]:
    """Return an edge list's two columns of ids, its weights, and where an edge lies."""
    values = files.values(name)
    values = values if values.shape[1] in (2, 3) else values.T  # as PyTorch Geometric has them

    def place(entry: int) -> str:
        return f"{files.origin}, edge {entry} (counting from 0)"

    ids = {"source": flat(pa.array(values[:, 0])), "target": flat(pa.array(values[:, 1]))}
    weights = values[:, 2].astype(np.float64) if values.shape[1] == 3 else np.ones(len(values))
    return ids, weights, place
