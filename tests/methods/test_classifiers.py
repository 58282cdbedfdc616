import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import NearestCentroid
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

from mdrl_scale.backend import cpu
from mdrl_scale.errors import InputError
from mdrl_scale.methods import TrainingSet, get_method
from mdrl_scale.methods.extra_trees.grow import grow_trees
from mdrl_scale.methods.extra_trees.subspaces import column_groups, fit_selected
from tests.support.labelling import clusters

X, _, Y = clusters((30, 30, 30), apart=1.5)
NEW = clusters((20, 20, 20), apart=1.5, seed=1)[0]


def fit(name, points, y, **given):
    """What was learned, and the function that scores with it."""
    method = get_method(name)
    arrays = method.fit(TrainingSet(points, y, **given))
    return arrays, method.scorer({"arrays": arrays})


def test_logistic_regression_does_not_depend_on_the_origin():
    near, far = fit("logistic", X, Y)[1](NEW), fit("logistic", X + 1000, Y)[1](NEW + 1000)
    np.testing.assert_allclose(far, near, atol=0.01)


def walked(arrays, points):
    """The stored trees' mean shares, a row and a step at a time."""

    def leaf(node, row):
        while arrays["children"][node, 0] >= 0:
            right = row[arrays["columns"][node]] > arrays["thresholds"][node]
            node = arrays["children"][node, int(right)]
        return node

    leaves = [[leaf(root, row) for root in arrays["roots"]] for row in points]
    return arrays["shares"][leaves].mean(axis=1)


@pytest.mark.parametrize("constant_columns", [False, True])
def test_stored_trees_score_as_scikit_learns_do(constant_columns):
    digits, numbers = load_digits(return_X_y=True)
    points, y, new = (
        (digits[:300], numbers[:300], digits[300:]) if constant_columns else (X, Y, NEW)
    )
    (arrays, scores), random = fit("extra_trees", points, y, seed=3), np.random.RandomState(3)
    trees = [ExtraTreeClassifier(random_state=random).fit(points, y) for _ in arrays["roots"]]
    expected = np.mean([tree.predict_proba(new) for tree in trees], axis=0)
    np.testing.assert_allclose(scores(new), expected, atol=1e-5)


def test_trees_with_few_leaves_take_the_best_splits_first():
    points, y = load_digits(return_X_y=True)
    arrays = grow_trees(points, y, 150, 12, seed=0)
    peer = ExtraTreesClassifier(150, max_leaf_nodes=12, random_state=0).fit(points, y)
    assert len(arrays["children"]) == 150 * 23
    found = get_method("extra_trees").scores(points, arrays)
    own, peers = (shares[np.arange(len(y)), y] for shares in (found, peer.predict_proba(points)))
    assert own.mean() == pytest.approx(peers.mean(), abs=0.02)
    np.testing.assert_allclose(found[:21], walked(arrays, points[:21]), atol=1e-6)


def test_equal_rows_of_different_classes_share_a_leaf():
    scores = fit("extra_trees", np.ones((4, 3)), np.array([0, 1, 1, 1]))[1]
    np.testing.assert_allclose(scores(np.zeros((1, 3))), [[0.25, 0.75]])


def test_a_row_beside_a_threshold_goes_to_its_own_side():
    arrays, scores = fit("extra_trees", X[:, :1], Y)
    points = arrays["thresholds"][arrays["roots"][:50], None].astype(np.float32)
    np.testing.assert_allclose(scores(points), walked(arrays, points), atol=1e-6)


@pytest.mark.parametrize("name", ["extra_trees", "svm", "discriminant"])
def test_threads_change_no_score(name, monkeypatch):
    scores, points = fit(name, X, Y)[1], np.tile(NEW, (2000, 1))
    found = []
    for threads in 1, 2:
        monkeypatch.setattr(cpu, "thread_count", lambda threads=threads: threads)
        found.append(scores(points))
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[1][-len(NEW) :], scores(NEW), atol=1e-4)


def test_trees_that_read_a_missing_column_are_refused():
    with pytest.raises(InputError, match="damaged"):
        fit("extra_trees", X, Y)[1](NEW[:, :-1])


def test_trees_that_point_outside_themselves_are_refused():
    arrays, scores = fit("extra_trees", X, Y)
    arrays["children"][0, 1] = 10**8
    with pytest.raises(InputError, match="damaged"):
        scores(NEW)


def test_the_stored_svm_scores_as_scikit_learns_does():
    expected = OneVsRestClassifier(SVC(C=2, gamma=1 / X.var(axis=0).sum())).fit(X, Y)
    found = fit("svm", X, Y, strength=2)[1](NEW)
    np.testing.assert_allclose(found, expected.decision_function(NEW), atol=1e-2)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stored_logistic_model_gives_scikit_learns_probabilities(classes):
    spread, y = np.sqrt(X.var(axis=0).mean()), Y % classes
    scores = fit("logistic", X, y)[1]
    expected = LogisticRegression().fit(X / spread, y).predict_proba(NEW / spread)
    np.testing.assert_allclose(
        get_method("logistic").probabilities(scores(NEW)), expected, atol=1e-3
    )


def test_the_discriminant_parts_classes_that_differ_only_in_shape():
    random, y = np.random.default_rng(0), np.arange(2000) % 2
    points = random.normal(size=(2000, 2)) * np.where(y[:, None], [5, 0.5], [0.5, 5])
    found = fit("discriminant", points[:200], y[:200])[1](points[200:]).argmax(1)
    assert (found == y[200:]).mean() > 0.9  # the best possible is 0.937


def test_density_tells_a_scattered_class_from_a_tight_one():
    random, y = np.random.default_rng(0), np.arange(600) % 2
    points = (random.normal(size=(600, 20)) * np.where(y[:, None], 2, 1)).astype(np.float32)
    scores = fit("density", points[:10], y[:10], background=points[:300])[1]
    right = scores(points).argmax(axis=1) == y
    assert right[:300].mean() > 0.95 and right[300:].mean() > 0.95


def test_a_mixture_with_classes_that_do_not_overlap_is_the_discriminant_of_the_truth():
    points, y, truth = clusters((100, 100, 100), apart=14, per_class=25)
    known = y >= 0
    _, scores = fit("mixture", points[known], y[known], background=points[~known], strength=1e-9)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(points, truth)
    gaps = scores(NEW) - peer.decision_function(NEW)
    np.testing.assert_allclose(gaps - gaps.mean(axis=1, keepdims=True), 0, atol=0.02)


def test_a_mixture_places_its_classes_by_unlabelled_rows():
    points, y, truth = clusters((60,) * 30, apart=4.5, per_class=3, width=30)
    known = y >= 0
    _, scores = fit("mixture", points[known], y[known], background=points)
    by_labels = NearestCentroid().fit(points[known], y[known]).score(points, truth)
    assert (scores(points).argmax(axis=1) == truth).mean() > by_labels + 0.04


@pytest.mark.parametrize("classes", [2, 3])
def test_stored_boosted_trees_give_scikit_learns_probabilities(classes):
    points, y = X[classes > Y], Y[classes > Y]
    points, y = points[5:], y[5:]  # uneven, so that the starting scores matter
    scores = fit("gradient_boosting", points, y, seed=3)[1](NEW)
    settings = {"min_samples_leaf": len(y) // 30, "max_features": 2, "random_state": 3}
    peer = GradientBoostingClassifier(n_estimators=50, **settings).fit(points, y)
    found = get_method("gradient_boosting").probabilities(scores)
    np.testing.assert_allclose(found, peer.predict_proba(NEW), atol=1e-4)


def test_the_soft_mixture_draws_the_classes_totals_towards_the_labels_shares():
    rows, y, _ = clusters((1700, 300), apart=2, per_class=10)

    def share_of_the_rare_class(name):
        scores = fit(name, rows[y >= 0], y[y >= 0], background=rows)[1](rows)
        return get_method(name).probabilities(scores)[:, 1].mean()

    assert share_of_the_rare_class("mixture") + 0.05 < share_of_the_rare_class("soft_mixture") < 0.5


def test_kernel_ridge_scores_as_scikit_learns_does():
    gamma, wanted = 0.5 / np.sqrt(X.var(axis=0).sum()), np.eye(3)[Y] - 1 / 3

    def kernel(rows):
        return np.exp(-np.sqrt(cdist(gamma * rows, gamma * X, "sqeuclidean") + 1e-3))

    expected = KernelRidge(0.2, kernel="precomputed").fit(kernel(X), wanted).predict(kernel(NEW))
    found = fit("kernel_ridge", X, Y, strength=0.2)[1](NEW)
    np.testing.assert_allclose(found, expected + 1 / 3, atol=1e-3)


def test_oblivious_trees_near_the_class_shares_of_each_cell():
    random = np.random.default_rng(0)
    points = random.integers(2, size=(4000, 2))
    cells = points @ [2, 1]
    y = (random.random(4000) < np.array([0.1, 0.8, 0.6, 0.3])[cells]).astype(int)
    scores = fit("oblivious_trees", points * 1.0, y, strength=3)[1](points)
    shares = np.bincount(cells, y) / np.bincount(cells)
    found = get_method("oblivious_trees").probabilities(scores)[:, 1]
    np.testing.assert_allclose(found, shares[cells], atol=1e-3)


def timetable(rows):
    """A category and one number decide the class. Then come its blurred copy, and six of noise."""
    random = np.random.default_rng(0)
    place, numbers = random.integers(4, size=rows), random.random((rows, 8))
    numbers[:, 1] = numbers[:, 0] + 0.2 * numbers[:, 1]
    truth = (place + (6 * numbers[:, 0]).astype(int)) % 3
    return np.c_[np.eye(4)[place], numbers].astype(np.float32), truth


def test_the_one_hot_columns_of_a_category_are_one_group():
    codes = np.random.default_rng(0).integers(3, size=(50, 3))
    one_hot = np.eye(3)[codes]
    points = np.c_[one_hot[:, 0], 5 * one_hot[:, 1] - 2, codes[:, 2], codes[:, 2] > 0]
    assert column_groups(points).tolist() == [0, 0, 0, 1, 1, 1, 2, 3]


def test_trees_and_the_metric_drop_the_columns_that_only_add_noise():
    points, y = timetable(1400)

    def accuracy(name):
        return np.mean(fit(name, points[:400], y[:400])[1](points[400:]).argmax(axis=1) == y[400:])

    assert accuracy("subspace_trees") > max(accuracy("extra_trees") + 0.1, 0.9)
    kept = fit_selected(points[:400], y[:400], 0).matrix.any(axis=1)
    assert kept[:5].all() and not kept[6:].any()
