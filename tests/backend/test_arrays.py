import numpy as np
import pytest
import scipy.special
from threadpoolctl import threadpool_info, threadpool_limits

from mdrl_scale.backend.arrays import arcsinh, softmax
from mdrl_scale.backend.row_runs import blas_threads_for


def test_arcsinh_is_numpys():
    values = np.float32([-1, 1])[:, None] * np.float32([0, *np.logspace(-9, 18, 300)])
    np.testing.assert_allclose(arcsinh(values), np.arcsinh(values), rtol=3e-7, atol=2e-7)
    assert np.isfinite(arcsinh(np.float32([3e38]))).all()


@pytest.mark.parametrize("classes", [2, 100])
def test_softmax_is_scipys(classes):
    scores = 100 * np.random.default_rng(0).standard_normal((50, classes), np.float32)
    np.testing.assert_allclose(softmax(scores), scipy.special.softmax(scores, axis=1), atol=1e-6)


def test_only_small_products_are_kept_to_one_thread():
    def threads():
        pools = [pool for pool in threadpool_info() if "numpy" in pool["filepath"]]
        return pools[0]["num_threads"] if pools else pytest.skip("numpy brings no BLAS here")

    with threadpool_limits(2, "blas"):
        with blas_threads_for(1e4), blas_threads_for(1e4):
            assert threads() == 1
        with blas_threads_for(1e10):
            assert threads() == 2
