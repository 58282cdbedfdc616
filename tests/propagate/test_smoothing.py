import numpy as np
import scipy.sparse as sp

from mdrl_scale.backend import make_operator
from mdrl_scale.propagate.smoothing import smooth
from tests.support.labelling import clusters

X = clusters((30, 30, 30), apart=1.5)[0]


def test_smoothing_tends_to_its_closed_form():
    upper = sp.triu(sp.random(90, 90, 0.1, random_state=0), 1)
    W = (upper + upper.T).tocsr().astype(np.float32)
    looped = W.toarray() + np.eye(90)
    S = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
    expected = 0.1 * np.linalg.solve(np.eye(90) - 0.9 * S, X)
    np.testing.assert_allclose(smooth(make_operator(W), X, steps=120), expected, atol=1e-4)
