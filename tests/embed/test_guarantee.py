import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from mdrl_scale.config import GraphSettings, PropagateSettings
from mdrl_scale.embed.encoders import build_encoder
from mdrl_scale.embed.guarantee import guarantee, lipschitz_bounds
from mdrl_scale.embed.linear import Columns, Linear
from mdrl_scale.embed.network import Network
from mdrl_scale.graph import build_graph
from mdrl_scale.propagate import solve
from mdrl_scale.runtime.job import Job
from tests.support.embedding import blobs, fit, own


def network(kind, hidden, inputs=4, seed=0, unit=1.0):
    architecture = {"kind": kind, "inputs": inputs, "hidden": hidden, "width": 2}
    return Network(architecture, build_encoder(architecture, seed), np.zeros(2, np.float32), unit)


def test_a_case_worked_by_hand():
    rows = np.array([[0], [1], [6], [8], [1.5], [5.5], [3]], np.float32)
    y, truth = np.array([0, 0, 1, 1, -1, -1, -1]), np.array([0, 0, 1, 1, 0, 0, 0])
    doubling = Linear(np.array([[2]], np.float32))
    report = json.loads(json.dumps(guarantee(doubling, rows, y)))
    names = "applies", "delta_plus", "delta_minus", "epsilon", "gamma_spectral", "eta"
    assert [report[name] for name in names] == [True, 4, 10, 7, 2, 0.75]
    assert report["share_within_eta"] == 2 / 3
    assert guarantee(doubling, rows, y, truth)["share_within_eta"] == 1 / 3


def test_the_published_bound_of_one_block():
    block = network("thesis", [3], inputs=2)
    A, B = (block.encoder[place].weight.detach().numpy() for place in (0, 2))
    squared = sum(sum(abs(B[i, j]) * abs(A[j]).sum() for j in range(3)) ** 2 for i in range(2))
    spectral = np.linalg.svd(A).S[0] * np.linalg.svd(B).S[0]
    assert lipschitz_bounds(block) == pytest.approx((squared**0.5, spectral), rel=1e-5)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from(["thesis", "mdrl"]),
    st.lists(st.integers(1, 6), max_size=3),
    st.integers(1, 4),
    st.integers(0, 99),
)
def test_both_bounds_hold_for_every_sampled_ratio(kind, hidden, inputs, seed):
    embedding = network(kind, hidden, inputs, seed, unit=0.3)
    with torch.no_grad():
        for weight in embedding.encoder.parameters():
            weight *= 2
    random = np.random.default_rng(seed)
    rows = random.normal(0, 2, (500, inputs)).astype(np.float32)
    others = rows + random.choice([-1, 1], rows.shape) * random.uniform(0.05, 1, (500, 1))
    moved = np.linalg.norm(embedding.transform(rows) - embedding.transform(others), axis=1)
    ratios = moved / np.linalg.norm(rows - others, axis=1)
    assert ratios.max() <= min(lipschitz_bounds(embedding)) * 1.001


@pytest.mark.parametrize("name", ["thesis", "mdrl", "lmnn", "selected"])
def test_propagation_is_exact_whenever_the_conditions_hold(name):
    labelled, codes = blobs(30)
    labelled[:, :2] *= 4
    labelled[:, :2] -= 0.8 * (labelled[:, :2] - labelled[codes, :2])
    embedding = fit(labelled, codes, name=name, steps=100, held_out=np.zeros(30, bool))
    eta = guarantee(embedding, labelled, codes)["eta"]

    steps = np.random.default_rng(0).normal(size=(300, 6))
    steps *= 0.99 * eta / np.linalg.norm(steps, axis=1, keepdims=True)
    rows = np.r_[labelled, np.tile(labelled, (10, 1)) + steps].astype(np.float32)
    y, truth = np.r_[codes, np.full(300, -1, np.int32)], np.tile(codes, 11)
    report = guarantee(embedding, rows, y, truth)
    assert report["applies"] and report["share_within_eta"] == 1

    points, job = embedding.transform(rows), Job()
    assert ((cdist(points, points) < report["epsilon"]) == (truth[:, None] == truth)).all()
    graph = build_graph(points, GraphSettings(name="epsilon", epsilon=report["epsilon"]), job)
    result = solve(graph.operator(job), y[graph.rows], 3, PropagateSettings(name="thesis"), job)
    np.testing.assert_array_equal(result.labels, truth[graph.rows])


def test_it_says_why_it_does_not_apply():
    X, y = blobs(30)
    apart = X[y] * 3
    reasons = {
        "not separated": guarantee(Columns(np.array([3])), X, y),
        "two classes": guarantee(Columns(np.array([0])), X, np.where(y == 0, 0, -1)),
        "No bound": guarantee(fit(apart, y, encoder=own("WithDropout")), apart, y),
    }
    for words, report in reasons.items():
        assert not report["applies"] and words in report["reason"] and report["eta"] is None
