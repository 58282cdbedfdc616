"""Every option gives what its own formula gives, on classes that overlap so that they differ."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.backend import make_operator
from mdrl_scale.config import EmbedSettings, PropagateSettings, TrainerSettings
from mdrl_scale.config.methods import METHODS
from mdrl_scale.embed import fit_embedding
from mdrl_scale.graph import complete_graph, epsilon_graph, knn_graph
from mdrl_scale.methods import Classifier, TrainingSet, get_method
from mdrl_scale.propagate import harmonic, solve
from mdrl_scale.propagate.boosted import boosted
from mdrl_scale.runtime.job import Job
from tests.support.labelling import BRIEF_TRAINING, clusters

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FOR_CLASSES = [name for name in METHODS if "multiclass" in get_method(name).targets]
X, Y, _ = clusters((150, 100, 50), apart=1.5, per_class=10)
Y[np.flatnonzero(Y == 2)[:4]] = -1  # uneven, or centring the labels would change nothing
PINNED = {
    "embed": {"name": "identity", "scaling": "none"},
    "graph": {"name": "knn", "k": 7},
    "propagate": "harmonic",
    "effort": "fast",
}
STRENGTHS = {
    "centred": {"ratio": 1.1},
    "spreading": {"alpha": 0.9},
    "prior": {"eta": 0.3, "classifier": "logistic"},
    "laplacian": {"a": -1.0},
    "tikhonov": {"gamma": 0.1},
    "boosted": {"alpha": 0.1, "trees": 15, "learning_rate": 0.5},
}
GRAPHS = {
    "knn": ({"k": 5}, lambda: knn_graph(X, k=5)),
    "mutual_knn": ({"k": 100}, lambda: knn_graph(X, k=100, mutual=True)),
    "epsilon": ({"epsilon": 3.0}, lambda: epsilon_graph(X, 3.0)),
    "complete": ({}, lambda: complete_graph(X)),
}
EMBEDDINGS = {
    "selected": {},
    "lmnn": {},
    "thesis": {"steps": 20, "hidden": [8]},
    "mdrl": {"steps": 15, "hidden": [16], "width": 4, "join": False},
}


def fit(**options):
    return MDRLClassifier(**PINNED | options).fit(X, Y)


def classified(name):
    method = get_method(name)
    return method.scores(X, method.fit(TrainingSet(X[Y >= 0], Y[Y >= 0], background=X)))


@cache
def labels_of_method(name):
    W, strength = knn_graph(X, k=7), STRENGTHS.get(name, {})
    if isinstance(get_method(name), Classifier):
        return classified(name).argmax(axis=1)
    if name == "boosted":
        return boosted(W, Y, X, **strength).labels
    prior = get_method("logistic").probabilities(classified("logistic"))
    settings = PropagateSettings(name, **strength)
    return solve(make_operator(W), Y, 3, settings, Job(), prior=prior).labels


def differing(labels, others):
    return np.count_nonzero((labels != others)[Y < 0])


def check_saved(model, folder):
    """A moved model predicts alike, and gives the run's own rows most of their labels."""
    model.save(folder / "saved")
    moved = MDRLClassifier.load((folder / "saved").rename(folder / "moved"))
    np.testing.assert_array_equal(moved.predict_proba(X), model.predict_proba(X))
    assert (moved.predict(X) == model.transduction_)[Y < 0].mean() > 0.85
    assert {file.suffix for file in (folder / "moved").iterdir()} == {".json", ".npy"}


@pytest.mark.parametrize("name", FOR_CLASSES)
def test_a_named_method_gives_its_own_labels(name, tmp_path):
    model = fit(propagate={"name": name, **STRENGTHS.get(name, {})})
    assert differing(model.transduction_, labels_of_method(name)) <= 1  # a tie may round either way
    check_saved(model, tmp_path)


def test_no_method_could_pass_for_another():
    for first, second in combinations(FOR_CLASSES, 2):
        assert differing(labels_of_method(first), labels_of_method(second)) > 2, (first, second)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_named_graph_is_the_one_that_labels_spread_over(name, tmp_path):
    settings, build = GRAPHS[name]
    model, expected = fit(graph={"name": name, **settings}), harmonic(build(), Y).labels
    assert differing(model.transduction_, expected) <= 1
    assert differing(expected, harmonic(knn_graph(X), Y).labels) > 2
    assert name == "complete" or abs(model.graph_ - build()).max() < 1e-5
    check_saved(model, tmp_path)


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_a_named_embedding_is_the_space_of_the_graph(name, tmp_path):
    settings = EmbedSettings(name, "none", **EMBEDDINGS[name])
    model = fit(embed={"name": name, "scaling": "none", **EMBEDDINGS[name]})
    points = fit_embedding(X, Y, replace(settings, join=None), TrainerSettings(), Job()).transform(
        X
    )
    assert points.shape != X.shape or not np.allclose(points, X)
    np.testing.assert_allclose(model.transform(X), points, atol=1e-4)
    assert differing(model.transduction_, harmonic(knn_graph(points, k=7), Y).labels) <= 1
    check_saved(model, tmp_path)


def test_a_second_round_retrains_the_network(tmp_path):
    once, twice = (fit(embed=BRIEF_TRAINING, rounds=rounds) for rounds in (1, 2))
    assert [one["name"] for one in twice.metrics_["training"]] == ["round 1", "round 2"]
    assert "of round 2" in twice.metrics_["chosen"]["summary"]
    assert not np.allclose(once.transform(X)[:, :4], twice.transform(X)[:, :4], atol=0.01)
    check_saved(twice, tmp_path)


@pytest.mark.parametrize(("effort", "count"), [("fast", 8), ("standard", 19), ("thorough", 27)])
def test_effort_sets_how_many_candidates_are_tried(effort, count, tmp_path):
    embed = {**BRIEF_TRAINING, "name": "auto"}
    model = fit(embed=embed, graph="auto", propagate="auto", effort=effort, rounds=1)
    assert len(model.metrics_["candidates"]) == count
    check_saved(model, tmp_path)
