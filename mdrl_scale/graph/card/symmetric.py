"""`symmetrise` on the card: sort both directions of every link, and join those that meet."""

import scipy.sparse as sp
import torch
from torch import Tensor

from mdrl_scale.graph.symmetric import Join

_REDUCTIONS = {"mean": "sum", "either": "amax", "both": "amin"}


def symmetrise_lists(
    values: Tensor, ids: Tensor, join: Join
) -> tuple[sp.csr_matrix, tuple[Tensor, ...]]:
    """A copy of the matrix on the host, and its starts, columns and weights on the card."""
    size = len(ids)
    numbers = torch.arange(size + 1, device=ids.device)
    own = numbers[:-1, None]
    links = torch.cat([(own * size + ids).ravel(), (ids * size + own).ravel()])
    links, place, counts = links.unique(return_inverse=True, return_counts=True)
    weights = values.new_zeros(len(links)).scatter_reduce_(
        0, place, values.ravel().repeat(2), _REDUCTIONS[join], include_self=False
    )
    if join == "both":
        links, weights = links[counts > 1], weights[counts > 1]
    elif join == "mean":
        weights *= 0.5
    arrays = torch.searchsorted(links, numbers * size).int(), (links % size).int(), weights
    copies = tuple(array.cpu().numpy() for array in reversed(arrays))
    return sp.csr_matrix(copies, (size, size)), arrays
