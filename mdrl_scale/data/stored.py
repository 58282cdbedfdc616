"""Restore a featuriser of any kind from what a model stores."""

from collections.abc import Callable

from mdrl_scale.data.content.featuriser import ContentFeaturiser
from mdrl_scale.data.featuriser import Featuriser
from mdrl_scale.data.nodes.featuriser import NodeFeaturiser
from mdrl_scale.data.table.featuriser import TabularFeaturiser
from mdrl_scale.data.table.sparse import SparseFeaturiser
from mdrl_scale.errors import InputError
from mdrl_scale.store import Bundle

_LOADERS: dict[str, Callable[[Bundle], Featuriser]] = {
    "tabular": TabularFeaturiser.from_state,
    "sparse": lambda state: SparseFeaturiser(**state),
    "content": ContentFeaturiser.from_state,
    "nodes": NodeFeaturiser.from_state,
}


def load_featuriser(state: Bundle) -> Featuriser:
    """Restore a featuriser.

    Parameters
    ----------
    state : dict
        What its `state()` returned.

    Examples
    --------
    >>> from mdrl_scale.load import dataset_from_arrays
    >>> state = dataset_from_arrays([[1.0, 2.0], [3.0, 6.0]]).featuriser.state()
    >>> load_featuriser(state).transform([[5.0, None]]).tolist()
    [[5.0, 4.0]]
    """
    state = dict(state)
    kind = state.pop("kind", "tabular")  # a table stores no kind
    if kind not in _LOADERS:
        raise InputError(f"The model reads {kind!r} input, which needs a newer mdrl-scale.")
    return _LOADERS[kind](state)
