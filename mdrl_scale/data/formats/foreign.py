"""Refuse unsupported text formats by their content, since they are often named .txt."""

import re

from mdrl_scale.errors import InputError

_HEAD_BYTES = 1 << 18
_ARFF = re.compile(rb"(?i)(?:\s|%[^\r\n]*+)*+@relation\s")
_MATRIX_MARKET = re.compile(rb"\s*%%?MatrixMarket\b")
_GRAPH_XML = re.compile(rb"(?:\s|<[?!][^>]*+>)*+<(?:graphml|gexf)\b")
_VALUE = rb"[+-]?[\d.]++(?:[eE][+-]?\d++)?"
_SVMLIGHT_LINE = re.compile(
    rb"(?:%s(?:,%s)*+)?(?:\s+qid:\d+)?((?:\s++\d++:%s)*+)\s*" % (_VALUE, _VALUE, _VALUE)
)
_CLOCK_TIMES = re.compile(rb"(?:\s++[0-2]?\d:[0-5]\d\b(?!\.))*+")


def refuse_foreign_format(head: bytes, origin: object) -> None:
    if _ARFF.match(head):
        raise InputError(
            f"{origin} is in Weka's ARFF format, which is not read. Save it as CSV in Weka, or "
            "replace all down to @data with one line of the attributes' names, between commas."
        )
    if _MATRIX_MARKET.match(head):
        raise InputError(
            f"{origin} is in the Matrix Market format. If it is a graph, name it in data.edges. If "
            "it holds features, convert it with scipy.sparse.save_npz('X.npz', "
            "scipy.sparse.csr_matrix(scipy.io.mmread(FILE))), and set data.path=X.npz."
        )
    if _GRAPH_XML.match(head):
        raise InputError(
            f"{origin} is a graph in GraphML or GEXF. Name it in data.edges, and give its nodes' "
            "labels as a table of id and label in data.labels."
        )
    if _is_svmlight(head):
        raise InputError(
            f"{origin} is in the svmlight (libsvm) format, which is not read. Convert it with "
            "X, y = sklearn.datasets.load_svmlight_file(FILE); scipy.sparse.save_npz('X.npz', X); "
            "numpy.save('y.npy', y), and set data.path=X.npz data.labels=y.npy."
        )


def _is_svmlight(head: bytes) -> bool:
    """Tell whether each line is a label, and then index:value pairs that are no times of day."""
    if len(head) > _HEAD_BYTES:
        head = head[:_HEAD_BYTES].rpartition(b" ")[0]
    lines = [_SVMLIGHT_LINE.fullmatch(line.partition(b"#")[0]) for line in head.splitlines()[:100]]
    pairs = [line[1] for line in lines if line]
    telling = (text.count(b":") > 1 and not _CLOCK_TIMES.fullmatch(text) for text in pairs)
    return all(lines) and any(telling)
