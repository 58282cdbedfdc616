"""Class names teach, whether they are listed or only come with the labels."""

from dataclasses import replace

import numpy as np
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.errors import InputError
from mdrl_scale.hints.hints import Hints
from mdrl_scale.hints.neighbourhoods import Neighbourhoods
from mdrl_scale.hints.seeds import with_seeds
from mdrl_scale.labels.labels import Source
from mdrl_scale.targets import HeldOut
from mdrl_scale.trust.estimate import beyond_hard_rows
from tests.support.command import QUIET, metrics, run
from tests.support.content import texts, write_table
from tests.support.labelling import clusters, multiclass
from tests.support.votes import votes_of
from tests.support.whole_job import predictions

NAMES = {"bank": "money_loan", "food": "bread_soup", "sport": "tennis_team"}
BODY, LABEL, TRUTH = texts(120, per_class=5)
NAMED = np.array([NAMES[one] for one in TRUTH])


def fit(tiny, names, weak=None, **settings):
    backbone = tiny | {"tune": False} | settings.pop("backbone", {})
    model = MDRLClassifier(effort="fast", backbone=backbone, **settings)
    return model.fit(BODY, [names.get(one) for one in LABEL], weak=weak)


def uses_names(found):
    return any("label_model" in one["name"] for one in found["candidates"])


def hints_of(sizes):
    """Clusters, each with a name that lies well to one side of it."""
    X, _, truth = clusters(sizes, apart=5.0, width=20)
    names = np.eye(20)[: len(sizes)] + 0.3 * np.random.default_rng(1).normal(size=(len(sizes), 20))
    rows, points = np.arange(len(X)), Neighbourhoods(X, X, len(sizes))
    return Hints(rows, points, (X @ names.T).astype(np.float32), None, np.empty(0), "", ""), truth


@pytest.mark.parametrize("sizes", [(300, 300, 300, 300), (800, 300, 100, 40)])
def test_the_rows_around_a_name_correct_it(sizes):
    hints, truth = hints_of(sizes)
    found = hints.fit(multiclass(np.full(len(truth), -1), 4)).logits.argmax(axis=1)
    assert (found != truth).mean() < 0.5 * (hints.similarities.argmax(axis=1) != truth).mean()


def test_a_class_that_hard_answers_neglect_gets_seeds_which_are_never_held_out():
    hints, truth = hints_of((300, 300, 300, 300))
    rows = np.append(np.flatnonzero(truth < 3)[:38], np.flatnonzero(truth == 3)[:2])
    given = multiclass(np.where(np.isin(hints.rows, rows), truth, -1))
    answers = given.add(rows, truth[rows], Source.ANSWER)
    beliefs = hints.fit(answers).probabilities
    seeded = with_seeds(answers, hints, beliefs)
    assert seeded.values[seeded.seeded].tolist() == truth[seeded.seeded].tolist() == [3] * 8
    assert np.flatnonzero(seeded.folds(5, 0) >= 0).tolist() == rows[:38].tolist()
    # Random labels tell the shares themselves.
    assert not with_seeds(given, hints, beliefs).seeded.any()


def test_an_estimate_from_hard_answers_is_carried_over_to_all_rows():
    # They are as often right as they are sure: 60 of 100 at 0.6, and 80 of 100 at 0.8.
    y, sure = np.arange(200) % 2, np.repeat([0.6, 0.8], 100)
    own = np.where(np.arange(200) % 100 < 100 * sure, sure, 1 - sure)
    probabilities = np.where(np.eye(2)[y], own[:, None], 1 - own[:, None]).astype(np.float32)
    judges, given = HeldOut(np.arange(200), probabilities, np.full(2, 0.5)), multiclass(y)
    found = {"estimated_accuracy": 0.7, "estimated_accuracy_interval": [0.63, 0.76]}
    found["estimate_from"] = "cross-validation"
    raised = beyond_hard_rows(found, given.add(judges.rows, y, Source.ANSWER), judges, 0.9)
    assert raised["estimated_accuracy"] == pytest.approx(0.9, abs=1e-4)
    assert raised["estimated_accuracy_interval"] == pytest.approx([0.63, 0.96], abs=1e-4)
    assert beyond_hard_rows(found, given, judges, 0.9) == {}


def test_names_that_agree_with_the_labels_join_the_blend(tiny):
    named, plain = fit(tiny, NAMES), fit(tiny, NAMES, backbone={"class_names": False})
    assert uses_names(named.metrics_) and not uses_names(plain.metrics_)
    assert named.metrics_["sources"] == plain.metrics_["sources"]


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        ({"bank": "bread_soup", "food": "tennis_team", "sport": "money_loan"}, {}),
        ({"bank": "1", "food": "2", "sport": "3"}, {}),
        (NAMES, {"propagate": "spreading"}),
    ],
)
def test_misleading_names_numbers_and_named_methods_go_without(tiny, names, settings):
    assert not uses_names(fit(tiny, names, **settings).metrics_)


@pytest.mark.parametrize("settings", [{}, {"propagate": "spreading"}])
def test_a_listed_class_needs_no_label(tiny, settings):
    model = fit(tiny, NAMES | {"sport": None}, classes=list(NAMES.values()), **settings)
    assert (model.transduction_ == NAMED).mean() > 0.95
    seeds = list(map(int, model.metrics_["named_rows"]))
    assert set(TRUTH[seeds]) == {"sport"} and model.metrics_["sources"]["given"] == 10
    assert model.label_distributions_[seeds].max() <= 0.7501


def test_listed_names_overrule_a_lone_source_that_always_lies(tiny):
    lies = [NAMES[{"bank": "food", "food": "sport", "sport": "bank"}[one]] for one in TRUTH]
    model = fit(tiny, {}, lies, classes=list(NAMES.values()))
    assert model.metrics_["weak_sources"][0]["ignored"]
    assert (model.transduction_ == NAMED).mean() > 0.95


def test_a_backbone_can_be_tuned_with_no_label(tiny):
    model = fit(tiny, {}, classes=list(NAMES.values()), backbone={"tune": True, "steps": 3})
    assert model.metrics_["backbones"][0]["rounds"] == 2
    assert (model.predict(BODY) == NAMED).mean() > 0.95


@pytest.mark.slow
def test_names_alone_label_a_draw_of_many_texts_on_any_number_of_ranks(tiny, tmp_path):
    body, _, truth = texts(4000)
    path = write_table(tmp_path / "rows.parquet", body=body)
    settings = f"data.path={path}", f"data.classes=[{','.join(NAMES.values())}]", "graph_rows=1000"
    settings += f"backbone.text={tiny['text']}", "effort=fast"
    for ranks in 1, 2:
        folder = tmp_path / str(ranks)
        run(tmp_path, *settings, *QUIET, f"trainer.devices={ranks}", f"output={ranks}")
        assert "text_student" in metrics(folder)["chosen"]
        labels = np.array(predictions(folder)["label"].to_pylist())
        assert (labels == [NAMES[one] for one in truth]).mean() > 0.98


def test_numbers_as_names_are_refused_where_nothing_else_teaches(tiny):
    with pytest.raises(InputError, match="Describe each class in words"):
        fit(tiny, {}, classes=["1", "2", "3"])


def test_a_few_votes_correct_a_name_that_points_at_the_wrong_rows():
    hints, truth = hints_of((300, 300, 300, 300))
    hints = replace(
        hints, similarities=hints.similarities[:, [0, 1, 2, 2]] + np.float32([0, 0, 0.1, 0])
    )
    votes, none = votes_of([np.where(hints.rows < 60, truth, -1)], 4), multiclass(truth * 0 - 1, 4)
    alone, voted = (
        one.fit(none).logits.argmax(axis=1)
        for one in (hints, replace(hints, votes=votes, coverage=votes.coverage))
    )
    assert (alone == truth).mean() < 0.85 and (voted == truth).mean() > 0.95


@pytest.mark.parametrize("sizes", [(60,) * 12, (240, 120, 60, 30, *(15,) * 8)])
def test_many_classes_keep_their_shares_whether_even_or_not(sizes):
    hints, truth = hints_of(sizes)
    found = hints.fit(multiclass(np.full(len(truth), -1), 12)).logits.argmax(axis=1)
    assert np.abs(np.bincount(found, minlength=12) - sizes).sum() < 0.15 * len(truth)
