import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from sklearn.datasets import load_digits, load_wine

from mdrl_scale.embed.scaling import fit_scaling, likely_scaling
from mdrl_scale.embed.space import ScaledRows


def test_the_likely_scaling_follows_the_columns_units():
    assert likely_scaling(load_digits().data) == "common"
    assert likely_scaling(load_wine().data) == "standard"
    assert likely_scaling(sp.random(200, 300, 0.02, "csr", random_state=0)) == "unit"


def test_standard_scaling_is_the_z_score_and_common_keeps_distances():
    X = load_wine().data.astype(np.float32)
    standard, common = (
        fit_scaling(X, kind, None, 0).transform(X) for kind in ("standard", "common")
    )
    np.testing.assert_allclose(standard, (X - X.mean(0)) / X.std(0), atol=1e-4)
    ratios = pdist(common) / pdist(X)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-3)
    assert common.var(axis=0).mean() == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("kind", ["standard", "common", "unit", "none"])
@pytest.mark.parametrize("components", [None, 5])
def test_sparse_rows_scale_as_dense_ones_do(kind, components):
    X = sp.random(80, 30, 0.2, "csr", np.float32, random_state=0)
    scaling = fit_scaling(X, kind, components, 0)
    dense = fit_scaling(X.toarray(), kind, components, 0).transform(X.toarray())
    np.testing.assert_allclose(scaling.transform(X), scaling.transform(X.toarray()), atol=1e-4)
    np.testing.assert_allclose(pdist(scaling.transform(X)), pdist(dense), atol=1e-2)


def test_wide_rows_read_in_pieces_come_back_in_order():
    X = sp.random(600, 40_000, 0.001, "csr", np.float32, random_state=0)
    scaling = fit_scaling(X, "unit", 3, 0)
    rows, order = ScaledRows(X, scaling), np.random.default_rng(0).permutation(600)
    np.testing.assert_allclose(rows[5:], scaling.transform(X)[5:], atol=1e-5)
    np.testing.assert_allclose(rows[order], scaling.transform(X)[order], atol=1e-5)


@pytest.mark.parametrize("kind", ["standard", "unit"])
def test_lengths_of_sparse_rows_are_those_of_dense_ones(kind):
    X = sp.random(80, 30, 0.2, "csr", np.float32, random_state=0)
    scaling = fit_scaling(X, kind, None, 0)
    expected = np.square(scaling.transform(X.toarray())).sum(axis=1)
    np.testing.assert_allclose(scaling.squared_lengths(X), expected, rtol=1e-4)
