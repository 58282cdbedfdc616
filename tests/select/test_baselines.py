import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from mdrl_scale import MDRLClassifier
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.choose import choose
from mdrl_scale.config import Config
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from mdrl_scale.select import baselines
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.plan import Plan
from tests.support.labelling import QUICK, clusters, multiclass
from tests.support.threads import on_threads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, Y, _ = clusters(apart=1.5, per_class=20, width=20)


def guesses(ranks):
    features, job = FeatureSet.of(dataset_from_arrays(X, Y), Job()), Job(ranks=ranks)
    validation = CrossValidation(features, multiclass(Y), Y < 0, 5, Config(), job, judged=3)
    return baselines.supervised_guesses(validation), validation


def test_the_guesses_are_scikit_learns_on_the_same_folds_on_any_number_of_ranks():
    found, validation = guesses(Ranks())
    points = validation.features.scaled(validation.features.raw_space(Config().embed))
    for fold in range(3):
        hidden = validation.rows[validation.fold == fold]
        known = np.setdiff1d(np.flatnonzero(Y >= 0), hidden)
        scaled = points / np.sqrt(points[known].var(axis=0).mean())
        expected = LogisticRegression().fit(scaled[known], Y[known]).predict(scaled[hidden])
        np.testing.assert_array_equal(found[validation.fold == fold], expected)
    assert 0.4 < np.mean(found == Y[validation.rows]) < 0.9  # it has not seen those labels
    for shared, _ in on_threads(4, guesses):
        np.testing.assert_array_equal(shared, found)


@pytest.mark.parametrize("propagate", ["auto", "harmonic"])
def test_it_changes_no_label_and_is_left_out_where_costly(propagate, monkeypatch):
    model = MDRLClassifier(**QUICK, propagate=propagate).fit(X, Y)
    assert 0.5 < model.metrics_["baselines"]["logistic"] < 0.9
    monkeypatch.setattr(baselines, "_MOST_PRODUCTS", 100)
    without = MDRLClassifier(**QUICK, propagate=propagate).fit(X, Y)
    assert without.metrics_["baselines"] == {**model.metrics_["baselines"], "logistic": None}
    np.testing.assert_array_equal(without.label_distributions_, model.label_distributions_)


def test_a_plan_stored_without_it_loads():
    data = dataset_from_arrays(X, Y)
    features = FeatureSet.of(data, Job())
    state = choose(features, data.labels, Config.from_dict(QUICK), Job(), data).state()
    assert len(state.pop("baseline")) == 60
    assert Plan.from_state(state, data.labels.target).held_out.baseline is None
