"""A method is one class: registering it is all that the rest of the pipeline needs."""

import pickle
import re

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mdrl_scale import MDRLClassifier
from mdrl_scale.config import Config
from mdrl_scale.config.methods import METHODS
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.methods import Classifier, Grid, get_method, register
from mdrl_scale.methods.graph_solver import GraphSolver
from mdrl_scale.propagate.problem import Run, Solution
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.candidates import SearchSpace
from tests.support.command import ROOT
from tests.support.labelling import clusters, saved, task

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK = {"embed": {"name": "identity", "scaling": "none"}, "effort": "fast"}


class LastDigit(Classifier):
    """Reads the class from a column's last digit, which no smooth model can."""

    name = "last_digit"

    def fit(self, training):
        votes = np.zeros((10, training.y.max() + 1))
        np.add.at(votes, (training.points[:, 0].astype(int) % 10, training.y), 1)
        return {"shares": votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)}

    def scores(self, points, fitted):
        return fitted["shares"][points[:, 0].astype(int) % 10]


class NearestMean(Classifier):
    name = "nearest_mean"
    grid = Grid("strength", (-1.0, 1.0))  # the first takes the farthest mean

    def fit(self, training):
        means = [training.points[training.y == code].mean(axis=0) for code in np.unique(training.y)]
        return {"means": np.stack(means), "sign": training.strength}

    def scores(self, points, fitted):
        return -fitted["sign"] * cdist(points, fitted["means"])


class OneHop(GraphSolver):
    name = "one_hop"

    def solve(self, problem):
        return Solution(problem.operator.multiply(problem.spread_out(problem.label_rows())), Run())


@pytest.fixture(autouse=True)
def restored_registry():
    built_in = dict(METHODS)
    yield
    METHODS.clear()
    METHODS.update(built_in)


def numbered(seed):
    X = np.random.default_rng(seed).integers(100_000, size=(400, 2)).astype(np.float32)
    truth = X[:, 0].astype(int) % 2
    return X, np.where(np.arange(400) < 100, truth, -1), truth


def test_a_registered_classifier_is_cross_validated_blended_saved_and_used(tmp_path):
    (X, y, truth), (new, _, new_truth) = numbered(0), numbered(1)
    assert MDRLClassifier(**QUICK).fit(X, y).score(new, new_truth) < 0.65

    register(LastDigit)
    model = MDRLClassifier(**QUICK).fit(X, y)
    tried = {one["name"].split(",")[0]: one for one in model.metrics_["candidates"]}
    assert tried["last_digit"]["accuracy"] > 0.98 and tried["last_digit"]["weight"] > 0.5
    assert len(model.metrics_["chosen"]["members"]) > 1
    assert (model.transduction_ == truth).all()

    model.save(tmp_path)
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".npy"}
    assert (MDRLClassifier.load(tmp_path).predict(new) == new_truth).all()

    del METHODS["last_digit"]
    with pytest.raises(InputError, match=r"no method 'last_digit'.*register its class"):
        MDRLClassifier.load(tmp_path)


def test_a_choice_stored_before_a_method_was_registered_is_made_again(tmp_path):
    X, y, truth = numbered(0)
    settings = {"data": saved(tmp_path, path=X, labels=y, truth=truth), "embed": QUICK["embed"]}
    assert task(tmp_path / "out", **settings)["accuracy"] < 0.65
    register(LastDigit)
    assert task(tmp_path / "out", **settings)["accuracy"] == 1


def test_a_named_classifier_has_its_grid_searched():
    X, y, _ = clusters(apart=2)
    with pytest.raises(InputError, match=r"propagate\.name must be one of"):
        MDRLClassifier(propagate="nearest_mean").fit(X, y)
    register(NearestMean)
    model = MDRLClassifier(propagate="nearest_mean", **QUICK).fit(X, y)
    nearest = cdist(X, [X[y == code].mean(axis=0) for code in range(3)]).argmin(axis=1)
    assert len(model.metrics_["candidates"]) == 2
    assert (model.transduction_ == nearest)[y < 0].all()


def test_a_registered_solver_runs_on_the_graph():
    X, y, _ = clusters(apart=1, per_class=60)
    register(OneHop)
    model = MDRLClassifier(propagate="one_hop", **QUICK).fit(X, y)
    votes = model.graph_ @ (y[:, None] == np.arange(3))
    assert (model.transduction_ == votes.argmax(axis=1))[y < 0].all()


def test_a_method_for_another_target_is_left_out_of_the_blend_and_refused_by_name():
    register(type("ForNumbers", (LastDigit,), {"targets": ("regression",)}))
    X, y, _ = numbered(0)
    assert "last_digit" not in str(MDRLClassifier(**QUICK).fit(X, y).metrics_["candidates"])
    with pytest.raises(InputError, match="last_digit cannot serve multiclass"):
        MDRLClassifier(propagate="last_digit").fit(X, y)


@pytest.mark.parametrize(
    ("name", "message"), [("svm", "already"), ("auto", "already"), (None, "needs a name")]
)
def test_a_taken_or_missing_name_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        register(type("Clashing", (LastDigit,), {"name": name}))


def test_each_entry_leads_to_the_class_of_its_name():
    assert [get_method(name).name for name in METHODS] == list(METHODS)


def test_the_example_for_contributors():
    X, y, truth = clusters()
    names = {"X": X, "y": y}
    page = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")
    exec(re.search("```python\n(.*?)```", page, re.S)[1], names)
    assert "nearest_mean" in str(names["model"].metrics_["candidates"])
    assert (names["alone"].transduction_ == truth).mean() > 0.95


@pytest.mark.parametrize(
    "spoil", [lambda scores: np.where(scores > 0, scores, -np.inf), lambda scores: scores[:, :1]]
)
def test_scores_that_would_spoil_the_blend_are_refused(spoil):
    class Faulty(LastDigit):
        def scores(self, points, fitted):
            return spoil(super().scores(points, fitted))

    register(Faulty)
    with pytest.raises(MDRLError, match="last_digit must give 400 × 2 finite scores"):
        MDRLClassifier(**QUICK).fit(*numbered(0)[:2])


def test_a_grid_over_no_setting_is_refused():
    with pytest.raises(InputError, match="must vary"):
        register(type("Shrunk", (NearestMean,), {"grid": Grid("shrink", (1.0,))}))


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_method_for_one_process_is_blended_only_there(ranks):
    register(type("Alone", (LastDigit,), {"runs_on_several_ranks": False}))
    data = dataset_from_arrays(*numbered(0)[:2])
    search = SearchSpace(Config(), FeatureSet.of(data, Job()), data.labels, ranks)
    assert ("last_digit" in {one.method.name for one in search.candidates(1)}) == (ranks == 1)


def test_a_scorer_that_is_a_closure_does_not_stop_a_copy():
    class Closed(LastDigit):
        def scorer(self, model):
            return lambda points: self.scores(points, model["arrays"])

    register(Closed)
    X, y, truth = numbered(0)
    model = MDRLClassifier(propagate="last_digit", **QUICK).fit(X, y)
    assert (model.predict(X) == truth).all()
    assert (pickle.loads(pickle.dumps(model)).predict(X) == truth).all()
