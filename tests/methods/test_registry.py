"""A method is one class: registering it is all that the rest of the pipeline needs."""

import re

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mdrl_scale import MDRLClassifier
from mdrl_scale.config.methods import METHODS
from mdrl_scale.errors import InputError
from mdrl_scale.methods import Classifier, Grid, get_method, register
from mdrl_scale.methods.graph_solver import GraphSolver
from mdrl_scale.propagate.cg import Run
from mdrl_scale.propagate.problem import Solution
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
