"""What a review shows of a node that has no features: the nodes that it is joined to."""

import numpy as np

from mdrl_scale.data import Dataset
from mdrl_scale.text import printable

_SHOWN, _LONGEST_NAME = 10, 100


def neighbours_of(row: int, data: Dataset) -> str:
    """By name, those with the heaviest edges first."""
    own = data.edges[row]
    shown = own.indices[np.argsort(-own.data, kind="stable")[:_SHOWN]]
    names = [printable(str(name), _LONGEST_NAME) for name in data.ids_of(shown).to_pylist()]
    return ", ".join(names) + f" and {own.nnz - _SHOWN:,} more" * (own.nnz > _SHOWN)
