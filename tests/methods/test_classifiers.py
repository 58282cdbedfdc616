import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

from mdrl_scale.errors import InputError
from mdrl_scale.methods import TrainingSet, get_method
from tests.support.labelling import clusters

X, _, Y = clusters((30, 30, 30), apart=1.5)
NEW = clusters((20, 20, 20), apart=1.5, seed=1)[0]


def fit(name, points, y, **given):
    """What was learned, and the function that scores with it."""
    method = get_method(name)
    arrays = method.fit(TrainingSet(points, y, **given))
    return arrays, method.scorer({"arrays": arrays})


def test_stored_trees_score_as_scikit_learns_do():
    (arrays, scores), random = fit("extra_trees", X, Y, seed=3), np.random.RandomState(3)
    trees = [ExtraTreeClassifier(random_state=random).fit(X, Y) for _ in arrays["roots"]]
    expected = np.mean([tree.predict_proba(NEW) for tree in trees], axis=0)
    np.testing.assert_allclose(scores(NEW), expected, atol=1e-5)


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
