"""How the default shares out its work, and what it leaves undone."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

from mdrl_scale import MDRLClassifier
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.choose import choose
from mdrl_scale.config import Config
from mdrl_scale.data.generators import sheets
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.embed.self_training import self_train
from mdrl_scale.graph import Graph
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from mdrl_scale.select import effort, network_probe
from mdrl_scale.select.candidates import SearchSpace
from mdrl_scale.select.cross_validation import CrossValidation
from mdrl_scale.select.deal import deal
from mdrl_scale.select.graph_rows import draw_graph_rows, least_graph_rows
from mdrl_scale.select.thin_shapes import score_along
from mdrl_scale.targets import Scores
from tests.support.labelling import clusters, multiclass
from tests.support.threads import on_threads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def parts(X, y):
    return FeatureSet.of(dataset_from_arrays(X, y), Job()), multiclass(y)


@pytest.fixture
def small_sample(monkeypatch):
    """Makes a few hundred rows count as large data."""
    monkeypatch.setitem(effort.EFFORTS, "fast", effort.Effort(0, 3, 300, 1, 1, 2, graph_rows=400))


@pytest.mark.parametrize("size", [1, 2, 3, 8, 16])
def test_every_task_is_dealt_once_and_no_rank_idles(size):
    candidates = SearchSpace(Config(), *parts(*clusters()[:2]), size).candidates(1)
    hands = [deal(candidates, range(5), Ranks(rank, size)) for rank in range(size)]
    work = [[(fold, one) for fold, group in hand for one in group] for hand in hands]
    dealt = [task for own in work for task in own]
    assert len(dealt) == len(set(dealt)) == 5 * len(candidates)
    for rank, own in enumerate(work):
        assert 0 < len(own) <= 2 * len(dealt) / size
        assert all(fold % size == rank for fold, one in own if one.space.round)


@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        (70_000, {}, None),
        (80_000, {}, 50_000),
        (80_000, {"effort": "thorough"}, None),
        (80_000, {"propagate": {"name": "harmonic"}}, None),
        (80_000, {"graph": {"name": "knn"}}, None),
        (80_000, {"rounds": 1}, None),
        (80_000, {"propagate": {"name": "harmonic"}, "graph_rows": 1000}, 1000),
        (80_000, {"graph_rows": 80_000}, None),
    ],
)
def test_what_the_user_names_runs_on_all_rows(rows, settings, expected):
    X, y, _ = clusters((rows // 2,) * 2, width=2)
    assert least_graph_rows(*parts(X, y), Config.from_dict(settings)) == expected


def test_the_graphs_hold_every_labelled_row():
    y = clusters()[1]
    rows = draw_graph_rows(multiclass(y), 40, seed=0, left_out=np.empty(0, int))
    assert (y[rows] >= 0).sum() == 15 and len(np.unique(rows)) == 55


def spirals(rows, turns=6):
    """Two arms, which a graph follows only once it has about 60 times `turns` squared rows."""
    random = np.random.default_rng(0)
    truth = random.integers(2, size=rows)
    turn = 2 * np.pi * np.sqrt(random.uniform(1, turns**2, rows))
    X = np.c_[np.cos(turn + np.pi * truth), np.sin(turn + np.pi * truth)] * turn[:, None]
    return X.astype(np.float32), hide_labels(truth, per_class=30), truth


def test_the_graphs_grow_only_while_held_out_labels_gain(monkeypatch):
    monkeypatch.setitem(effort.EFFORTS, "fast", effort.Effort(0, 3, 1000, 1, 1, 2, graph_rows=3000))
    config = Config.from_dict({"effort": "fast", "embed": {"name": "identity"}})

    def graph_rows(X, y, _):
        return choose(*parts(X, y), config, Job(), dataset_from_arrays(X, y)).graph_rows

    assert graph_rows(*clusters((15_000,) * 2, apart=2, per_class=30)) == 3000
    assert graph_rows(*spirals(30_000)) in (12_000, None)


def test_a_graph_that_gains_only_with_all_rows_is_found_and_gets_its_weight(monkeypatch):
    monkeypatch.setitem(effort.EFFORTS, "fast", effort.Effort(0, 3, 300, 1, 1, 2, graph_rows=1000))
    X, y, truth = spirals(16_000, turns=7)
    for stated in None, 16_000:
        model = MDRLClassifier("identity", effort="fast", graph_rows=stated).fit(X, y)
        assert model.metrics_["chosen"]["rows_in_graphs"] == 16_000
        assert (model.transduction_ == truth).mean() > 0.9
        assert model.metrics_["estimated_accuracy"] > 0.85
    tight = MDRLClassifier("identity", effort="fast")
    monkeypatch.setattr("mdrl_scale.choose.allowed_bytes", lambda *_: 0)
    assert tight.fit(X, y).metrics_["chosen"]["rows_in_graphs"] == 1060


def test_several_ranks_grow_the_graphs_as_one_does(monkeypatch):
    monkeypatch.setitem(
        effort.EFFORTS, "fast", replace(effort.EFFORTS["fast"], sample=300, graph_rows=1000)
    )
    config = Config.from_dict({"effort": "fast", "embed": {"name": "identity"}})
    X, y, _ = spirals(8000, turns=6)

    def plan(ranks):
        return choose(*parts(X, y), config, Job(ranks=ranks), dataset_from_arrays(X, y))

    alone = plan(Ranks())
    for found in on_threads(2, plan):
        assert found.graph_rows == alone.graph_rows != 1000
        np.testing.assert_allclose(
            found.held_out.predictions, alone.held_out.predictions, atol=0.01
        )


def test_the_score_along_a_graph_is_that_of_the_nearest_other_label():
    # On a path, the labels at 0 and 2 are each other's nearest, as are those at 9 and 10.
    y, links = np.full(11, -1), sp.eye(11, k=1, dtype=np.float32)
    y[[0, 2, 5, 9, 10]] = 0, 0, 1, 1, 1
    graph = Graph(np.arange(11), 11, (links + links.T).tocsr(), {})
    assert score_along(graph, multiclass(y)) == pytest.approx(4 / 5)


def test_a_network_is_skipped_only_where_a_brief_one_does_worse(small_sample, monkeypatch):
    monkeypatch.setattr(network_probe, "_STEPS", 100)

    def tried_a_network(X, y):
        candidates = MDRLClassifier(effort="fast").fit(X, y).metrics_["candidates"]
        return any("learned" in one["name"] for one in candidates)

    X, truth = sheets(3000)
    assert tried_a_network(X, hide_labels(truth, per_class=100))
    assert not tried_a_network(*clusters((300,) * 3, apart=2, per_class=40, width=20)[:2])


def test_a_judged_fold_learns_from_its_own_guesses_and_the_final_network_from_all():
    features, given = parts(*clusters((100, 100))[:2])
    guesses = np.random.default_rng(0).dirichlet([1, 1], (4, 200)).astype(np.float32)
    ensembles = [
        SimpleNamespace(members=[], predict=lambda _, own=own: Scores.of(own)) for own in guesses
    ]
    validation = CrossValidation(features, given, ~given.labelled, 3, Config(), Job(), True)
    taught = {}
    folds = SimpleNamespace(
        given=lambda: [stages.labels for stages in validation.own.values()],
        train=taught.__setitem__,
        predict=lambda _: validation.predict(ensembles),
        confident_share=lambda _: 0.9,
        worth_another_round=lambda: len(taught) < 2,
    )
    self_train(folds, 5, Ranks())
    assert list(taught) == [1, 2]
    for labels, heard in zip(taught[2], [*guesses[:3], guesses.mean(axis=0)], strict=True):
        guessed = labels.labelled & ~given.labelled
        assert guessed.sum() == pytest.approx(0.9 * (~given.labelled).sum(), abs=4)
        np.testing.assert_array_equal(labels.values[guessed], heard.argmax(axis=1)[guessed])


def scores_of_all_folds(ranks, judged):
    features, target = parts(*clusters()[:2])
    config = Config.from_dict({"effort": "fast", "embed": {"name": "identity"}})
    validation = CrossValidation(
        features, target, ~target.labelled, 5, config, Job(ranks=ranks), True, judged
    )
    validation.run(SearchSpace(config, features, target, 1).candidates(1))
    assert len(validation.rows) == 3 * judged
    validation.judge_all_folds()
    return np.stack(list(validation.scores.values()))


def test_folds_that_are_caught_up_on_score_as_if_they_had_run_at_once():
    expected = scores_of_all_folds(Ranks(), 5)
    np.testing.assert_array_equal(scores_of_all_folds(Ranks(), 3), expected)
    for found in on_threads(2, partial(scores_of_all_folds, judged=3)):
        np.testing.assert_allclose(found, expected, atol=1e-4)
