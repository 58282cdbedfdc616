"""The models of numbers and of several labels, beside scikit-learn's."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import r2_score

from mdrl_scale.methods import get_method
from mdrl_scale.methods.classifier import TrainingSet
from mdrl_scale.methods.gaussian_process import evidence

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 6)).astype(np.float32)
Y = np.column_stack([np.sin(2 * X[:, 0]), 5 + 3 * X[:, 1]])


def test_the_evidence_is_the_log_marginal_likelihood_and_its_slopes_are_right():
    points, y, logs = X[:30].astype(float), Y[:30], np.linspace(-1, 0.3, 8)

    def at(logs):
        return evidence(points, y, np.exp(logs[:6]), *np.exp(logs[6:]))

    kernel = np.exp(logs[6]) * RBF(np.exp(-logs[:6]) / np.sqrt(2))
    peer = GaussianProcessRegressor(kernel, alpha=np.exp(logs[7]), optimizer=None).fit(points, y)
    value, *slopes = at(logs)
    assert value - 30 * np.log(2 * np.pi) == pytest.approx(peer.log_marginal_likelihood_value_)
    np.testing.assert_allclose(np.hstack(slopes), approx_fprime(logs, lambda x: at(x)[0]), 1e-3)


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("ridge", [-0.1, 0.99]),
        ("gaussian_process", [0.97, 0.98]),
        ("kernel_ridge", [0.1, 0.95]),
        ("extra_trees", [0.3, 0.95]),
        ("gradient_boosting", [0.8, 0.9]),
    ],
)
def test_each_column_is_predicted_in_its_own_units(name, least):
    method = get_method(name)
    fitted = method.fit_columns(TrainingSet(X[:200], Y[:200]))
    found = method.scores(X[200:], fitted)
    assert (r2_score(Y[200:], found, multioutput="raw_values") > least).all()
