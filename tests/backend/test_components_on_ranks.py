"""A component that lies on one rank is that rank's own, at whichever level it closes."""

import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend import make_operator
from tests.support.ranks import on_ranks


def hierarchy_of(ranks):
    """The first rank holds twenty small cliques, and a part of the large one."""
    weights = sp.block_diag([1 - np.eye(size, dtype=np.float32) for size in [4] * 20 + [120]])
    own = sp.csr_array(weights)[ranks.local_rows(200)]
    hierarchy = make_operator(own, ranks=ranks).hierarchy
    return hierarchy.shared, hierarchy.components


def test_ranks_agree_on_the_components_that_they_share():
    # They sum a table of that length, so they would otherwise wait for each other for ever.
    (shared, first), (also_shared, second) = on_ranks(2, hierarchy_of)
    assert shared == also_shared
    assert len(set(first)) == 21 and set(second) == {first[-1]} and first[-1] < shared
