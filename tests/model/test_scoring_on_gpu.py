"""Each step over all rows gives on a GPU what it gives on the CPU, and keeps its rows there."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from mdrl_scale import MDRLClassifier
from mdrl_scale.backend import arrays
from mdrl_scale.backend.arrays import constant_like, to_host, to_tensor
from mdrl_scale.config import PropagateSettings
from mdrl_scale.config.candidate import Candidate, SpaceChoice
from mdrl_scale.config.methods import METHODS
from mdrl_scale.data.table.extremes import find_extremes
from mdrl_scale.embed.embedded_rows import EmbeddedRows, embed_local_rows
from mdrl_scale.embed.linear import Linear
from mdrl_scale.embed.scaling import fit_scaling
from mdrl_scale.embed.space import ScaledRows, Space
from mdrl_scale.graph.reference import Reference
from mdrl_scale.methods import Classifier, MethodInput, get_method
from mdrl_scale.model.predictors import ModelPredictor, NeighbourPredictor
from mdrl_scale.runtime.job import Job
from mdrl_scale.select.ensemble import Ensemble
from mdrl_scale.select.scaler import NormalisedScores
from mdrl_scale.targets import LabelShift, Scores
from mdrl_scale.targets.multiclass.link import SoftmaxBlend
from mdrl_scale.targets.scalers import ClassScaler
from mdrl_scale.targets.scores import KEPT_CLASSES
from mdrl_scale.trust.novelty import Novelty, place
from tests.support.labelling import BRIEF_TRAINING, clusters, multiclass
from tests.support.torch_gpu import pretend_torch_gpus

CPU, GPU = Job(), Job("cuda")
CLASSIFIERS = ["extra_trees", "gradient_boosting", "svm", "logistic", "discriminant", "density"]
CLASSIFIERS += ["subspace_trees", "oblivious_trees", "kernel_ridge"]
X, Y, _ = clusters((500, 500, 500), width=7)
X[:, 5] = np.exp(2 * X[:, 5])  # a heavy tail
X[3, 6] = 1e6  # an extreme cell
TAILS = find_extremes(X, None, CPU).tails
SCALING = replace(fit_scaling(TAILS.compress(X), "standard", 6, 0), tails=TAILS)
SPACE = Space(SCALING, Linear(np.eye(6, 2, dtype=np.float32)), np.float64(0.5))


def close(found, expected):
    np.testing.assert_allclose(to_host(found), expected, rtol=1e-3, atol=1e-3)


def fit_score(name, job):
    points = EmbeddedRows(SPACE, ScaledRows(X, SCALING), job, None)
    candidate = Candidate(SpaceChoice("raw", "standard", None), None, PropagateSettings(name))
    inputs = MethodInput(candidate, multiclass(Y), X, points, None, None, None)
    return get_method(name).fit_score(inputs, job)


def scaler(name, classes):
    return ClassScaler(get_method(name), np.linspace(0, 1, classes, dtype="f"), 0.7, None)


def random_scores(classes, seed=0):
    return np.random.default_rng(seed).normal(size=(len(X), classes)).astype(np.float32)


def predictor(name):
    if name in METHODS:
        return ModelPredictor(SPACE, fit_score(name, CPU).model, scaler(name, 3), 0.5)
    scores = Scores.of(random_scores({"neighbours": 3, "many classes": 50}[name]))
    return NeighbourPredictor(SPACE, Reference(SPACE.on_device(X, "cpu")), scores)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_scores_all_rows_as_on_the_cpu(gpu, name):
    found, expected = (fit_score(name, job).scores[:] for job in (GPU, CPU))
    np.testing.assert_allclose(found, expected, rtol=1e-2, atol=2e-2)  # a tree may round otherwise


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_features_go_up_once_and_only_scores_come_down(name):
    with pretend_torch_gpus() as record:
        fit_score(name, GPU)
    assert record.up.count(X.size) == 1
    learned_from = [1000 * 8, 15 * 8] if name == "density" else [15 * 8]
    assert record.down == [*learned_from, 3 * len(X)]


@pytest.mark.parametrize("name", [*CLASSIFIERS, "neighbours", "many classes"])
def test_a_predictor_answers_where_the_block_is(gpu, name):
    one, new = predictor(name), X[:200] + 0.1
    expected, found = one.scores(new, CPU), one.scores(to_tensor(new, "cuda"), GPU)
    assert found.device.type == "cuda" and found.dtype == torch.float32
    close(found, expected)
    for block in new, sp.csr_matrix(new):
        found = one.scores(block, GPU)
        assert isinstance(found, np.ndarray)
        close(found, expected)


@pytest.mark.parametrize("name", [*CLASSIFIERS, "neighbours", "many classes"])
def test_a_second_block_moves_no_fitted_rows(name):
    one = predictor(name)
    with pretend_torch_gpus() as record:
        block = to_tensor(X, "cuda")
        one.scores(block, GPU)
        record.up.clear()
        one.scores(block, GPU)
    assert sum(record.up) <= 20 and record.down == []  # a linear map, and the origin of a search


@pytest.mark.parametrize("kind", ["rank", "whiten"])
def test_the_scalings_for_tables_agree_with_the_cpu(gpu, kind):
    scaling = fit_scaling(TAILS.compress(X), kind, None, 0)
    found = scaling.transform(to_tensor(X[10:], "cuda"))
    assert found.device.type == "cuda"
    close(found, scaling.transform(X[10:]))


def test_a_users_classifier_gets_numpy_arrays(gpu, monkeypatch):
    class Own(Classifier):
        name = "own"

        def fit(self, training):
            return {}

        def scores(self, points, fitted):
            return points[:, :3].astype(np.float64)

        def normalise(self, scores):
            return scores.astype(np.float32) / 2

    monkeypatch.setitem(METHODS, "own", Own)
    close(fit_score("own", GPU).scores[:], SPACE.on_device(X, "cpu")[:, :3])
    close(predictor("own").scores(to_tensor(X, "cuda"), GPU), predictor("own").scores(X, CPU))


@pytest.mark.parametrize("classes", [3, 50])
def test_a_blend_moves_only_the_kept_scores(classes):
    blend = SoftmaxBlend(np.array([1.0, 2.0]), np.linspace(0, 1, classes), 0.1)
    ensemble = Ensemble([], blend, []).shifted(LabelShift(np.linspace(1, 2, classes), None, 0.8))

    def predicted(device):
        scores = [Scores.of(random_scores(classes, seed)) for seed in (0, 1)]
        members = zip(scores, [scaler("svm", classes), scaler("spreading", classes)], strict=True)
        return ensemble.predict([NormalisedScores(*member, device) for member in members])

    with pretend_torch_gpus() as record:
        found = predicted("cuda")
    np.testing.assert_allclose(found[:], predicted("cpu")[:], atol=1e-5)
    kept = len(X) * (classes if classes == 3 else 2 * KEPT_CLASSES + 1)
    assert sum(record.down) == kept and sum(record.up) == 2 * kept + 4 * classes


@pytest.mark.parametrize("kind", ["standard", "unit"])
@pytest.mark.parametrize("components", [None, 4])
def test_far_rows_are_those_of_the_cpu(gpu, kind, components):
    scaling = replace(fit_scaling(TAILS.compress(X), kind, components, 0), tails=TAILS)
    novelty, new = Novelty.of(scaling, place(scaling, X), CPU), np.vstack([X + 0.1, -5 * X[:50]])
    expected = novelty.measure(new, CPU)[1]
    assert 0 < expected.sum() <= 60
    close(scaling.transform(to_tensor(new, "cuda")), scaling.transform(new))
    found = novelty.measure(to_tensor(new, "cuda"), GPU)[1]
    assert found.device.type == "cuda" and (to_host(found) == expected).all()
    assert (novelty.measure(sp.csr_matrix(new), GPU)[1] == expected).all()
    points = to_host(place(scaling, to_tensor(X, "cuda")))
    assert Novelty.of(scaling, points, GPU).radius == pytest.approx(novelty.radius, rel=1e-3)


def test_a_model_takes_features_up_and_brings_results_down():
    settings = {"embed": BRIEF_TRAINING, "propagate": "harmonic", "rounds": 1, "device": "cpu"}
    model = MDRLClassifier(**settings).fit(X, Y).model_
    for use in model.scores, model.transform:
        expected = use(X, CPU)
        with pretend_torch_gpus() as record:
            close(use(X, GPU), expected)
        assert X.size in record.up and record.down == [expected.size]
    expected = model.predict(X, CPU)
    with pretend_torch_gpus() as record:
        found = model.predict(X, GPU)
    close(found.scores[:], expected.scores[:])
    assert (found.far == expected.far).all() and (found.covered == expected.covered).all()
    # The scores, the novelty and two masks, and how many rows each cell of `Novelty` has
    assert sum(record.down) <= expected.scores[:].size + 3 * len(X) + 128


def test_rows_for_the_host_are_scaled_and_embedded_on_the_gpu():
    with pretend_torch_gpus() as record:
        points = embed_local_rows(SPACE, ScaledRows(X, SCALING), GPU)
    assert max(record.up) == X.size and max(record.down) == points.size
    close(points, SPACE.on_device(X, "cpu"))


def test_extreme_cells_are_found_on_the_gpu():
    with pretend_torch_gpus() as record:
        found = find_extremes(X, None, GPU)
    assert X.size in record.up and max(record.down) < len(X) / 10
    np.testing.assert_array_equal(found.cells, find_extremes(X, None, CPU).cells)


def test_a_constant_leaves_the_gpu_with_its_array(gpu):
    values, block = np.ones(3), torch.ones(3, device="cuda")
    assert constant_like(values, block) is constant_like(values, block)
    key = id(values), str(block.device)
    assert key in arrays._uploaded
    del values
    assert key not in arrays._uploaded
