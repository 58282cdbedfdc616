"""Pick the operator that suits the form of the weights."""

from typing import Any

import numpy as np

from mdrl_scale.backend.device import resolve_device
from mdrl_scale.backend.operator import LowRank, Operator
from mdrl_scale.backend.ranks import Ranks

_ALONE = Ranks()
# The sparse operator copes far better with weak links, so small dense graphs use it too.
_SMALL_DENSE = 2048
_THIN_SHARE = 0.1


def make_operator(
    weights: Any,
    *,
    ranks: Ranks = _ALONE,
    device: str = "cpu",
    on_gpu: tuple[Any, ...] | None = None,
) -> Operator:
    """A collective: wrap a graph's weights in the operator that the solvers work on.

    Pass it to a solver in place of the weights, and later solves reuse what the first worked out
    about the graph.

    Parameters
    ----------
    weights : scipy sparse matrix, dense array or LowRank
        This rank's rows of the weights. They are trusted to be symmetric, finite and not
        negative, and are never changed.
    ranks : Ranks, optional
        The processes between which the rows are split. The default is one process.
    device : {"cpu", "cuda", "auto"}, default "cpu"
        Where the products are computed.
    on_gpu : tuple of cupy arrays, optional
        The row starts, columns and values of the same CSR matrix, if the GPU has them already.

    Examples
    --------
    >>> import numpy as np
    >>> operator = make_operator(np.array([[0.0, 2.0], [2.0, 0.0]]))
    >>> operator.degrees
    array([2., 2.])
    """
    from scipy import sparse

    from mdrl_scale.backend.dense import DenseOperator, LowRankOperator
    from mdrl_scale.backend.sparse import SparseOperator

    device = resolve_device(device)
    if isinstance(weights, LowRank):
        return LowRankOperator(weights, ranks, device)
    if not sparse.issparse(weights):
        size = weights.shape[1]
        if size > _SMALL_DENSE and ranks.sum(np.count_nonzero(weights)) > _THIN_SHARE * size**2:
            return DenseOperator(weights, ranks, device)
    return SparseOperator(weights, ranks, device, on_gpu)
