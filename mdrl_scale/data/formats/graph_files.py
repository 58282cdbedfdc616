"""Read the nodes and edges of a file in a format that is made for graphs, such as GraphML."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats.chunks import TextFile
from mdrl_scale.data.formats.graph_formats import AS_TABLE, MATRIX_MARKET, GraphFormat, graph_format
from mdrl_scale.data.formats.names import first_name
from mdrl_scale.errors import InputError
from mdrl_scale.text import listed

_WEIGHTS = ("weight", "weights", "value")  # GML and d3 use the last


@dataclass(frozen=True)
class GraphFile:
    origin: Path
    namings: list[pa.Array]  # the ways in which the file names all its nodes, the usual one first
    sources: np.ndarray  # places among the nodes
    targets: np.ndarray
    weights: np.ndarray
    notes: list[str]
    is_matrix: bool = False  # its nodes are 1, 2, 3 and so on, and there can be no other

    def names(self, known: Callable[[pa.Array], int]) -> pa.Array:
        """Return the nodes' names, in the first of the namings of which most are `known`."""
        return max(self.namings, key=known)

    def place(self, edge: int) -> str:
        source, target = (self.namings[0][int(end[edge])] for end in (self.sources, self.targets))
        return f"{self.origin}, the edge from {source.as_py()!r} to {target.as_py()!r}"


def read_graph_file(paths: list[Path], settings: DataSettings) -> GraphFile | None:
    """Return the graph that the files hold, or None if they are tables or arrays."""
    if (kind := graph_format(paths[0], settings.encoding)) is None:
        return None
    files = [TextFile(path, settings.encoding) for path in paths]
    parsed = [_parsed(file, kind) for file in files]
    if kind is MATRIX_MARKET:
        return _of_matrices(parsed, paths[0])
    graph = _of_graphs(parsed, kind, paths[0])
    graph.notes.extend(note for file in files for note in file.notes)
    return graph


def _parsed(file: TextFile, kind: GraphFormat) -> Any:
    path, text = file.path, file.whole().decode().replace("\r\n", "\n")
    try:
        with warnings.catch_warnings(action="ignore"):  # of ports and types, which are not used
            return kind.parse(text)
    except InputError as error:
        raise InputError(f"data.edges: {path}, {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # networkx lets through whatever a broken file causes
        cause = str(error)[:200] or "it ends too soon"
        cause = f"{cause} is missing or unknown" if isinstance(error, KeyError) else cause
        raise InputError(
            f"data.edges: {path} cannot be read as {kind.title}: {cause.rstrip('.')}. {AS_TABLE}"
        ) from None


def _of_matrices(matrices: list[Any], origin: Path) -> GraphFile:
    size = matrices[0].shape[0]
    if odd := [one.shape for one in matrices if one.shape != (size, size)]:
        raise InputError(
            f"data.edges: {origin} has the shape {odd[0]}. A matrix of edges needs a row and a "
            f"column for each node. {AS_TABLE}"
        )
    sources, targets, weights = (
        np.concatenate([getattr(one, part) for one in matrices]) for part in ("row", "col", "data")
    )
    names = [pa.array(np.arange(1, size + 1))]
    return GraphFile(origin, names, sources, targets, weights.astype(np.float64), [], True)


def _of_graphs(graphs: list[Any], kind: GraphFormat, origin: Path) -> GraphFile:
    nodes = {key: about for graph in graphs for key, about in graph.nodes(data=True)}
    edges = [edge for graph in graphs for edge in graph.edges(data=True)]
    places = {key: place for place, key in enumerate(nodes)}
    ends = np.array([(places[one], places[other]) for one, other, _ in edges], np.int64)
    namings = [
        _texts(nodes if name is None else (about.get(name) for about in nodes.values()))
        for name in kind.naming
    ]
    namings = [
        names
        for names, name in zip(namings, kind.naming, strict=True)
        if name is None or (not names.null_count and len(names.unique()) == len(names))
    ]
    defaults = graphs[0].graph.get("edge_default", {})
    attributes = sorted({str(name) for *_, about in edges for name in about} | set(defaults))
    weight, notes = first_name(_WEIGHTS, attributes), []
    if weight is None and (others := sorted(set(attributes) - {"id", "key", "label"})):
        notes = [f"No edge has a weight, so all count alike. They have {listed(others, 5)}."]
    # As in networkx, and as Gephi writes it, an edge with no weight has 1.
    weights = [_number(about.get(weight, defaults.get(weight, 1))) for *_, about in edges]
    sources, targets = ends.reshape(-1, 2).T
    return GraphFile(origin, namings, sources, targets, np.array(weights, np.float64), notes)


def _texts(names: Iterable[object]) -> pa.Array:
    return pa.array([None if name is None else str(name) for name in names], pa.large_string())


def _number(value: Any) -> float:
    """Return NaN for what is no number, so that it is refused as a missing weight."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan
