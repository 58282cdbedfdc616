"""Tell the file formats that are made for graphs, and parse each with networkx or scipy."""

import io
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mdrl_scale.data.formats.chunks import TextFile
from mdrl_scale.data.formats.files import ending, format_of
from mdrl_scale.errors import InputError

AS_TABLE = "Save its edges as CSV, with the columns source, target and perhaps weight."
_FROM_NETWORKX = (
    "Save the graph with networkx.to_pandas_edgelist(G).filter(['source', 'target', 'weight'])"
    ".to_csv('edges.csv', index=False)."
)
_HEAD_BYTES = 1 << 16
_COMMENTS = r"(?:\s|[#%][^\n]*+)*+"
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")  # as numpy 2 prints np.float64(0.5)
_NOT_READ = {
    "dot": "Graphviz's DOT",
    "gv": "Graphviz's DOT",
    "gdf": "the GDF",
    "dl": "UCINET's DL",
    "g6": "the graph6",
    "s6": "the sparse6",
    "leda": "LEDA's",
    "xgmml": "the XGMML",
}


@dataclass(frozen=True)
class GraphFormat:
    title: str
    endings: tuple[str, ...]
    start: str  # a pattern for the start of its text, since many files are named .txt or .xml
    parse: Callable[[str], Any]  # to a networkx graph, or for Matrix Market a sparse matrix
    naming: tuple[str | None, ...] = (None,)  # attributes that may name a node. None is its key


def graph_format(path: Path, encoding: str | None) -> GraphFormat | None:
    """Return the file's format, or None if it is a table or an array."""
    if ending(path) == "gpickle":
        raise InputError(
            f"data.edges: {path} is a pickle, which could run code and is never opened. "
            f"{_FROM_NETWORKX}"
        )
    if title := _NOT_READ.get(ending(path)):
        raise _not_read(path, title)
    if format_of(path) not in ("text", "json"):
        return None
    head = TextFile(path, encoding).head()[:_HEAD_BYTES].decode(errors="ignore")
    if re.match(r"\s*(?:strict\s+)?(?:di)?graph\b[^\n{,;]*\s*\{(?!['\"}])", head):
        raise _not_read(path, _NOT_READ["dot"])
    by_start = (one for one in _FORMATS if re.match(one.start, head, re.IGNORECASE))
    by_ending = (one for one in _FORMATS if ending(path) in one.endings)
    return next(by_start, None) or next(by_ending, None)


def _not_read(path: Path, title: str) -> InputError:
    return InputError(f"data.edges: {path} is in {title} format, which is not read. {AS_TABLE}")


def _matrix_market(text: str) -> Any:
    import scipy.io
    import scipy.sparse

    # Network Repository writes a single %, and scipy can crash on a last line that has no end.
    content = f"%%{text.strip().lstrip('%')}\n".encode()
    *_, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
    if field == "complex":
        raise ValueError("its weights are complex numbers")
    matrix = scipy.sparse.coo_matrix(scipy.io.mmread(io.BytesIO(content)))
    return scipy.sparse.tril(matrix) if symmetry == "symmetric" else matrix  # as it was written


def _edge_list(text: str) -> Any:
    import networkx as nx

    numbered = list(_lines(text))
    first = numbered[0][1].partition("{")[0]
    mark = first[-2:] if first.endswith((", ", "; ")) else first[-1]
    delimiter, number = None if mark == " " else mark, 0

    def checked() -> Iterator[str]:
        """Yield the lines, and refuse one with a single end, which networkx would misread."""
        nonlocal number
        for number, line in numbered:  # noqa: B007
            ends, brace, attributes = line.partition("{")
            if len(ends.removesuffix(mark).split(delimiter)) != 2:
                raise TypeError
            yield ends + brace + _NUMPY_SCALAR.sub(r"\1", attributes)

    try:  # It reads the attributes as literals, and runs nothing.
        return nx.parse_edgelist(checked(), None, delimiter, nx.MultiGraph)
    except TypeError:
        raise InputError(
            f"line {number} is not two names and a dict of plain values, as in networkx's edge "
            f"lists. {_FROM_NETWORKX}"
        ) from None


def _adjacency_list(text: str) -> Any:
    import networkx as nx

    lines = [_NUMPY_SCALAR.sub(r"\1", line) for _, line in _lines(text)]
    parse = nx.parse_adjlist
    if any(line.endswith("}") for line in lines):
        parse = nx.parse_multiline_adjlist
    marks = set("".join(line.partition("{")[0] for line in lines))
    delimiter = "\t" if "\t" in marks else None if " " in marks else ","
    # A newline is in no line, so a # within a name starts no comment.
    return parse(iter(lines), comments="\n", delimiter=delimiter, create_using=nx.MultiGraph)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the lines that are neither blank nor comments, with their numbers."""
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return ((number, line) for number, line in lines if line[:1] not in "#%")


def _graphml(text: str) -> Any:
    import networkx as nx

    return nx.parse_graphml(text, force_multigraph=True)


def _gexf(text: str) -> Any:
    import networkx as nx

    return nx.read_gexf(io.StringIO(text))


def _gml(text: str) -> Any:
    import networkx as nx

    # networkx refuses a repeated edge unless the file declares them, and any letter beyond ASCII.
    text = re.sub(r"(?m)^\s*multigraph\s+\d", "", text)
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    return nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)


def _pajek(text: str) -> Any:
    import networkx as nx

    # networkx would take any other section, and what follows its title, for edges.
    lines = [line for _, line in _lines(text)]
    for line in lines:
        if line[0] == "*" and not re.match(r"(?i)\*(network|vertices|(edges|arcs|matrix)$)", line):
            raise ValueError(f"its section {line[:40]!r} is not supported")
    place = next(n for n, line in enumerate(lines) if line.lower().startswith("*vertices"))
    count = int(lines[place].split()[1])
    if lines[place + 1][0] == "*":  # the vertices are not listed
        lines[place + 1 : place + 1] = (f"{number} {number}" for number in range(1, count + 1))
    graph = nx.parse_pajek(lines)
    if len(graph) != count:
        raise ValueError(f"it declares {count:,} vertices, and has {len(graph):,} different names")
    return graph


def _node_link(text: str) -> Any:
    import networkx as nx

    content = {"nodes": []} | json.loads(text) | {"multigraph": True}
    return nx.node_link_graph(content, edges="links" if "links" in content else "edges")


MATRIX_MARKET = GraphFormat("Matrix Market", (), r"\s*%%?MatrixMarket\b", _matrix_market)
_NAMED = None, "name", "label"  # igraph and Gephi number their nodes, and keep the names in these
_FORMATS = (
    MATRIX_MARKET,
    GraphFormat("GraphML", ("graphml",), r"\s*(?=<)[\s\S]*?<graphml\b", _graphml, _NAMED),
    GraphFormat("GEXF", ("gexf",), r"\s*(?=<)[\s\S]*?<gexf\b", _gexf, _NAMED),
    GraphFormat(
        "GML",
        ("gml",),
        rf"{_COMMENTS}(?:(?:Creator|Version)\b.*\s+)*graph\s*\[",
        _gml,
        ("label", None, "name"),
    ),
    GraphFormat("Pajek", ("paj",), rf"{_COMMENTS}\*(?:network|vertices)\b", _pajek, (None, "id")),
    GraphFormat(
        "node-link JSON",
        (),
        r'\s*\{(?=[\s\S]*?"(?:nodes|links|edges)"\s*:\s*\[\s*\{)',
        _node_link,
        _NAMED,
    ),
    GraphFormat("an adjacency list", ("adjlist",), r"#.*\n# GMT ", _adjacency_list),
    GraphFormat(
        "networkx's edge list",
        (),
        rf"{_COMMENTS}[^{{\n]+[ \t,;|]\{{(?:['\"].*)?\}}\s*?(?:\n|$)",
        _edge_list,
    ),
)
