"""What the default does for tables, for embeddings, and with very few or uneven labels."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from mdrl_scale import MDRLClassifier
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import Config
from mdrl_scale.config.candidate import SpaceChoice
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.default_blend import added_entries
from mdrl_scale.stages import Stages
from tests.support.labelling import clusters, multiclass
from tests.support.ranks import on_ranks

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WEIGHTED = SpaceChoice("weighted", "rank")


def parts(X, y):
    return FeatureSet.of(dataset_from_arrays(X, y), Job()), multiclass(y)


def candidates(X, y, **settings):
    return SearchSpace(Config.from_dict(settings), *parts(X, y), 1).candidates(1)


def score(model, y, truth):
    return (model.transduction_ == truth)[y < 0].mean()


def noisy_table(rows=1000):
    """Skewed amounts, of which a band of the first column alone decides the class."""
    logs = np.random.default_rng(0).normal(size=(rows, 30))
    truth = (np.abs(logs[:, 0]) < 0.7).astype(int)
    return np.exp(2 * logs).astype(np.float32), hide_labels(truth, per_class=50), truth


def test_no_built_in_method_joins_by_its_own_weight():
    """Such entries are part of the choice's stage key, which stored runs rely on."""
    assert added_entries() == []


def test_one_telling_column_among_thirty_is_found_and_the_saved_model_uses_it(tmp_path):
    X, y, truth = noisy_table(1300)
    X, y, new = X[:1000], y[:1000], X[1000:]
    model = MDRLClassifier().fit(X, y)
    assert score(model, y, truth[:1000]) > 0.9
    assert any("subspace" in one["name"] for one in model.metrics_["chosen"]["members"])
    model.save(tmp_path / "model")
    loaded = MDRLClassifier.load(tmp_path / "model")
    np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new), atol=1e-6)
    assert np.mean(loaded.predict(new) == truth[1000:]) > 0.9


def test_a_folds_column_weights_never_see_its_held_out_labels():
    X, y, _ = noisy_table()
    features, target = parts(X, y)
    validation = CrossValidation(features, target, ~target.labelled, 3, Config(), Job())
    found = [stages.rows_in(WEIGHTED).local() for stages in validation._stages]
    for fold, points in enumerate(found):
        without = y.copy()
        without[validation.rows[validation.fold == fold]] = -1
        alone = Stages(*parts(X, without), Config(), Job()).rows_in(WEIGHTED).local()
        np.testing.assert_array_equal(points, alone)
    assert not np.allclose(found[0], found[1])


def points_in_each_space(ranks):
    X, y, _ = clusters(width=40)
    stages = Stages(*parts(X, y), Config(), Job(ranks=ranks))
    spaces = [SpaceChoice(kind, "common") for kind in ("weighted", "smoothed", "denoised")]
    return np.hstack([stages.rows_in(space).take(np.arange(300)) for space in spaces])


@pytest.mark.slow
def test_two_ranks_make_the_spaces_of_one():
    for found in on_ranks(2, points_in_each_space):
        np.testing.assert_allclose(found, points_in_each_space(Ranks()), atol=1e-4)


def test_twenty_labels_that_all_came_out_right_claim_no_certainty():
    X, y, _ = clusters((200, 200), apart=12, per_class=10)
    model = MDRLClassifier().fit(X, y)
    assert model.metrics_["estimated_accuracy"] == pytest.approx(21 / 22)
    assert model.metrics_["baselines"]["logistic"] == pytest.approx(21 / 22)
    assert model.model_.blend.power == pytest.approx(20 / 26)


def test_unlabelled_embeddings_lift_the_default_well_above_a_linear_probe():
    X, y, truth = clusters((150,) * 6, apart=3.5, per_class=3, width=64)
    probe = LogisticRegression().fit(X[y >= 0], y[y >= 0]).score(X[y < 0], truth[y < 0])
    assert score(MDRLClassifier().fit(X, y), y, truth) > max(probe + 0.1, 0.93)


def test_forty_classes_get_more_than_the_thinnest_set():
    X, y, _ = clusters((20,) * 40, width=64)
    assert len(candidates(X, y)) > len(candidates(X, y, effort="fast")) + 4


@pytest.mark.parametrize(
    ("settings", "kinds"),
    [
        ({}, {"raw", "weighted", "smoothed", "denoised"}),
        ({"embed": {"name": "identity"}}, {"raw", "smoothed", "denoised"}),
        ({"graph": {"name": "epsilon"}}, {"raw", "weighted"}),
    ],
)
def test_what_the_user_names_rules_spaces_out(settings, kinds):
    assert {one.space.kind for one in candidates(*clusters(width=64)[:2], **settings)} == kinds


def test_a_named_scaling_is_the_only_one():
    found = candidates(*clusters()[:2], embed={"scaling": "standard"})
    assert {one.space.scaling for one in found if one.space.scaling != "none"} == {"standard"}


@pytest.mark.parametrize("effort", ["fast", "standard"])
@pytest.mark.parametrize(
    ("sizes", "labels"),
    [((1000, 1000), (1, 500)), ((40, 2000), (1, 100)), ((500,) * 3, (1, 1, 200))],
)
def test_one_label_against_many_still_finds_its_class(sizes, labels, effort):
    X, _, truth = clusters(sizes, apart=5, width=8)
    y = np.full(len(truth), -1)
    for code, count in enumerate(labels):
        y[np.flatnonzero(truth == code)[:count]] = code
    found = MDRLClassifier(effort=effort).fit(X, y).transduction_
    assert min(np.mean(found[truth == code] == code) for code in range(len(sizes))) > 0.8
