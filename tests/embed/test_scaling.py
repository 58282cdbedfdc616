import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist
from scipy.stats import rankdata
from sklearn.datasets import load_digits, load_wine

from mdrl_scale.embed.scaling import Scaling, fit_scaling, is_signal, likely_scaling
from mdrl_scale.embed.space import ScaledRows
from mdrl_scale.errors import InputError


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


def test_ranks_are_scipys_and_survive_saving():
    random = np.random.default_rng(0)
    X = np.c_[random.lognormal(0, 1, 4000), random.random(4000) < 0.03, random.poisson(1, 4000)]
    X = np.c_[X, np.ones(4000)].astype(np.float32)
    scaling = Scaling.from_state(fit_scaling(X, "rank", None, 0).state())
    found, expected = scaling.ranks.transform(X), rankdata(X, axis=0) / len(X)
    np.testing.assert_allclose(found, expected - expected.min(axis=0), atol=0.06)
    assert scaling.transform(X).var(axis=0).mean() == pytest.approx(1, rel=1e-3)
    assert scaling.ranks.transform(np.full((1, 4), 1e30, np.float32)).max() <= 1


def test_whitening_undoes_a_mixing_of_the_columns():
    random = np.random.default_rng(0)
    sources = random.normal(size=(3000, 4)).astype(np.float32)
    mixed = sources @ (np.eye(4, dtype=np.float32) + 0.5)
    white = fit_scaling(mixed, "whiten", None, 0).transform(mixed)
    np.testing.assert_allclose(np.cov(white.T), np.eye(4), atol=0.1)
    assert np.corrcoef(pdist(white[:200]), pdist(sources[:200]))[0, 1] > 0.99


@pytest.mark.parametrize("kind", ["rank", "whiten"])
def test_scalings_for_tables_refuse_sparse_rows(kind):
    with pytest.raises(InputError, match=f"embed.scaling={kind}"):
        fit_scaling(sp.random(50, 20, 0.1, "csr", random_state=0), kind, None, 0)


def test_pictures_and_words_are_signals_but_one_hot_columns_are_not():
    one_hot = np.eye(100, dtype=np.float32)[np.arange(500) % 100]
    assert is_signal(load_digits().data) and is_signal(sp.csr_matrix(one_hot))
    assert not is_signal(one_hot) and not is_signal(load_wine().data)
