"""The light update behind the live review: what it stores, asks, suggests and estimates."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats.lists import join_tags
from mdrl_scale.errors import InputError
from mdrl_scale.load import load_dataset
from mdrl_scale.model import Model
from mdrl_scale.review.live.learner import Learner
from mdrl_scale.review.live.light_model import LightModel
from mdrl_scale.review.live.likeness import Likeness
from mdrl_scale.review.live.pool import Pool
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from tests.support.labelling import answered, clusters, multiclass, review, saved, task
from tests.support.ranks import on_ranks
from tests.support.targets import TAGS, quality, table_of

LOGISTIC = {"propagate": {"name": "logistic"}}


@dataclass
class Run:
    folder: Path
    metrics: dict
    truth: list[str]  # each row's answer

    def learner(self, **changes):
        model = Model.load(self.folder)
        return Learner(replace(Pool.read(self.folder, model), **changes), model)

    def answer(self, learner, count, answers=None, audit=False):
        """Return the `answers`, and then so many true ones to the learner's questions."""
        answers = dict(answers or {})
        for _ in range(count):
            row = learner.next_question([], audit).row
            answers[row] = self.truth[row]
            learner.learn(answers)
        return answers

    def suggested(self, learner, rows):
        return [learner.question(row).suggested for row in rows]


def unasked(learner):
    """The rows that may be picked as hard."""
    rows = [row for row in learner.rows.tolist() if row not in learner.own]
    return [row for row in rows if learner.question(row)]


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """Nine blobs of two classes, like a chess board, which the run's straight line cannot part."""
    folder, random = tmp_path_factory.mktemp("board"), np.random.default_rng(0)
    cells = random.integers(3, size=(450, 2))
    X, truth = (cells + random.normal(0, 0.1, cells.shape)).astype(np.float32), cells.sum(1) % 2
    data = saved(folder, path=X, labels=np.where(np.arange(450) < 20, truth, -1))
    metrics = task(folder / "run", data=data, review={"audit": 60}, **LOGISTIC)
    return Run(folder / "run", metrics, list(map(str, truth)))


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    """Three kinds have labels and weak votes, and elms have neither. Row 0 is in dispute."""
    folder = tmp_path_factory.mktemp("trees")
    X, _, codes = clusters((70,) * 4, apart=7)
    truth = np.array(["birch", "cedar", "maple", "elm"])[codes]
    known = pd.Series(truth).where(codes < 3)
    pd.DataFrame(X, columns=list("abcde")).assign(rule=known).to_csv(folder / "rows.csv", index=0)
    ana = known[:60].dropna().rename("label").rename_axis("id")
    ana.to_csv(folder / "ana.csv")
    ana[:1].replace({"birch": "cedar", "cedar": "maple", "maple": "birch"}).to_csv(folder / "b.csv")
    files = [str(folder / name) for name in ("ana.csv", "b.csv")]
    data = {"path": str(folder / "rows.csv"), "labels": files, "weak": ["rule"]}
    metrics = task(folder / "run", data=data, review={"rows": 20, "audit": 40})
    return Run(folder / "run", metrics, truth.tolist())


def test_answers_mend_the_suggestions_for_other_rows(board):
    learner = board.learner()
    before = {row: learner.question(row).suggested for row in unasked(learner)}
    answers = board.answer(learner, 60)
    rows = [row for row in before if row not in answers]
    truth = np.array([int(board.truth[row]) for row in rows])
    assert np.mean([before[row] for row in rows] == truth) < 0.7
    assert np.mean(board.suggested(learner, rows) == truth) > 0.95


def test_one_answer_shows_among_the_examples_and_moves_the_odds(board):
    learner, X = board.learner(), np.load(board.folder.parent / "path.npy")
    first = learner.next_question([])
    other = 1 - first.suggested
    rows = np.setdiff1d(unasked(learner), first.row)
    beside = int(rows[np.linalg.norm(X[rows] - X[first.row], axis=1).argmin()])
    before = dict(learner.question(beside).likeliest)[other]
    learner.learn({first.row: str(other)})
    after = learner.question(beside)
    assert after.examples[0] == (first.row, other)
    assert dict(after.likeliest)[other] > before + 0.05
    assert learner.question(first.row) is None


def test_people_who_ask_at_once_get_rows_that_lie_apart(board):
    learner, taken = board.learner(questions=[]), []
    for _ in range(6):
        taken.append(learner.next_question(taken).row)
    assert pdist(np.load(board.folder.parent / "path.npy")[taken]).min() > 0.1  # a blob's deviation


def test_a_restart_or_an_undo_gives_what_the_standing_answers_give(board):
    learner, fresh = board.learner(), board.learner()
    answers = board.answer(learner, 20)
    state = learner.next_question([]), learner.progress()
    changed = board.answer(learner, 10, answers | {next(iter(answers)): None})
    assert (learner.next_question([]), learner.progress()) != state
    assert not changed.keys() & {learner.next_question([]).row}
    for one in learner, fresh:
        one.learn(answers | {0: "1", 10**6: "0"})  # a given label, and a row that is not there
        assert (one.next_question([]), one.progress()) == state


def test_the_audit_comes_in_its_order_with_no_hint_and_teaches_nothing(board):
    learner, answers = board.learner(), {}
    hard = learner.next_question([])
    for line in review(board.folder, "audit"):
        row = int(line["id"])
        assert learner.next_question([], audit=True) == Question(row, "audit", draw=line["draw"])
        answers[row] = "1"
        learner.learn(answers)
    assert learner.next_question([], audit=True) is None
    assert learner.next_question([]) == hard
    undrawn = review(board.folder, "label_next", "unknown_group")
    assert [one.row for one in learner.undrawn] == [int(line["id"]) for line in undrawn]


def test_every_row_is_asked_once_with_disputes_first_and_the_audit_last(trees):
    learner, asked = trees.learner(), {}
    while question := learner.next_question(asked):
        asked[question.row] = question
    reasons = [one.reason for one in asked.values()]
    assert reasons[0] == "conflict"
    assert len(next(iter(asked.values())).said) == 3  # two people, and the rule
    assert list(asked)[-40:] == [int(line["id"]) for line in review(trees.folder, "audit")]
    assert "audit" not in reasons[:-40]
    found = pd.read_parquet(trees.folder / "predictions.parquet")
    new = {row for row, one in asked.items() if one.reason != "suspect_label"}
    assert new == set(found["id"][found["source"] != "given"])
    for row, one in asked.items():
        if one.reason == "label_next":
            votes = [] if trees.truth[row] == "elm" else [("rule", trees.truth[row])]
            assert [(vote.who, vote.text) for vote in one.said] == votes


def test_the_first_labels_of_all_count_as_hard_rows_if_they_were_picked_live(trees, tmp_path):
    """Their reasons alone look like those of task=suggest, whose typical rows may judge a model."""
    learner, path = trees.learner(), tmp_path / "answers.csv"
    asked = [learner.question(row) for row in unasked(learner)[:5]]
    lines = [(one.row, one.reason, trees.truth[one.row], one.draw) for one in asked]
    pd.DataFrame(lines, columns=["id", "reason", "label", "draw"]).to_csv(path, index=False)
    settings = DataSettings(str(trees.folder.parent / "rows.csv"), labels=str(path), weak=["rule"])
    assert load_dataset(settings, Job()).answers.suggested.tolist() == [one.row for one in asked]


def test_a_class_that_is_typed_is_soon_suggested(trees):
    learner = trees.learner()
    rows = unasked(learner)
    elms = [row for row in rows if trees.truth[row] == "elm"]
    learner.learn(dict.fromkeys(elms[:10], "elm") | {elms[1]: "Elm "})
    assert learner.classes == ["birch", "cedar", "maple", "elm"]
    assert np.mean(np.equal(trees.suggested(learner, elms[10:]), 3)) > 0.8
    assert 3 not in trees.suggested(learner, [row for row in rows if row not in elms])
    learner.learn({})
    assert 3 not in trees.suggested(learner, elms)


def test_the_estimate_starts_from_the_run_and_an_audit_brings_it_to_the_truth(board):
    learner, run = board.learner(), board.metrics
    start = learner.progress()
    assert (start.estimate, *start.interval, start.accepted) == pytest.approx(
        (run["estimated_accuracy"], *run["estimated_accuracy_interval"], run["accept"]["share"])
    )
    answers = board.answer(learner, 60)
    assert learner.progress().estimate > start.estimate + 0.05
    assert learner.progress().worth_it is True
    answers = board.answer(learner, 60, answers, audit=True)
    assert learner.progress().estimate > 0.95
    learner.learn({row: board.truth[row] for row in unasked(board.learner())})
    assert learner.progress().worth_it is not True


def test_an_audit_overrules_a_flattering_run_and_skips_widen_its_interval(board):
    learner = board.learner(estimate=0.99, interval=[0.98, 1.0])
    answers = board.answer(learner, 40, audit=True)
    found = pd.read_parquet(board.folder / "predictions.parquet")["label"]
    right = np.mean([str(found[row]) == label for row, label in answers.items()])
    whole, error = learner.progress(), np.sqrt(right * (1 - right) / 40)
    assert whole.estimate == pytest.approx(right, abs=0.05)
    assert np.ptp(whole.interval) == pytest.approx(4 * error, rel=0.3)
    skips = dict.fromkeys(board.answer(learner, 20, answers, audit=True).keys() - answers)
    learner.learn(answers | skips)
    assert learner.progress().interval == pytest.approx(
        (whole.interval[0] * 2 / 3, whole.interval[1] * 2 / 3 + 1 / 3)
    )


@pytest.mark.parametrize(("audits_all", "has_estimate"), [(True, True), (False, False)])
def test_with_no_estimate_only_an_audit_of_all_rows_gives_one(board, audits_all, has_estimate):
    learner = board.learner(estimate=None, interval=None, audits_all=audits_all)
    answers = board.answer(learner, 29, board.answer(learner, 5), audit=True)
    assert learner.progress().estimate is learner.progress().interval is None
    board.answer(learner, 1, answers, audit=True)
    assert (learner.progress().estimate is not None) == has_estimate


def test_tags_are_learnt_and_a_new_one_too(tmp_path):
    data, truth = table_of(tmp_path / "rows.parquet", "multilabel", labelled=30)
    cells = [join_tags([*TAGS[line == 1], *["wreck"] * (line[0] & line[2])]) for line in truth]
    run = Run(tmp_path / "run", task(tmp_path / "run", data=data, **LOGISTIC), cells)
    learner = run.learner()
    learner.check("[]")
    with pytest.raises(InputError, match="no label"):
        learner.check("NA")
    run.answer(learner, 40, run.answer(learner, 60), audit=True)
    assert learner.classes == [*TAGS, "wreck"]
    rows = unasked(learner)
    found = ["wreck" in cell for cell in run.suggested(learner, rows)]
    wrecks = (truth[:, 0] & truth[:, 2])[rows]
    assert quality(wrecks[:, None] == [1, 1], np.c_[found, found]) > 0.7
    assert 0.8 < learner.progress().estimate <= 1


def test_numbers_are_learnt_and_a_bad_one_is_refused(tmp_path):
    data, truth = table_of(tmp_path / "rows.parquet", "regression", labelled=20)
    cells = list(map(str, truth + 3))  # the people who answer see it otherwise than the run
    run = Run(tmp_path / "run", task(tmp_path / "run", data=data), cells)
    learner = run.learner()
    for cell, fault in (
        ("many", "not a number"),
        ("", "no label"),
        ("1e400", "large"),
        ("1,5", "comma"),
    ):
        with pytest.raises(InputError, match=fault):
            learner.check(cell)
    first, *rows = unasked(learner)
    before = dict(zip(rows, map(float, run.suggested(learner, rows)), strict=True))
    learner.learn({first: "many"} | {row: cells[row] for row in rows[:100]})
    after = np.array(run.suggested(learner, rows[100:]), float)
    assert 1.5 < np.mean(after - [before[row] for row in rows[100:]]) < 3
    assert learner.question(first) is None
    learner.learn({first: "1e99"})
    assert np.allclose(np.array(run.suggested(learner, rows), float), [*before.values()], atol=4)
    assert learner.progress().estimate == run.metrics["estimated_r2"]


def test_the_update_is_the_posterior_mean_of_a_gaussian_process():
    random, target = np.random.default_rng(0), multiclass([0, 1]).target
    prior = random.dirichlet([3, 3], 40).astype(np.float32)
    features = Likeness.of(random.normal(size=(40, 3))).features
    light = LightModel.of(target, prior, features, np.arange(40) < 5)
    places, values = np.arange(5, 15), random.integers(2, size=10)
    moves = np.zeros((15, 2))
    moves[5:] = np.log((0.9 * np.eye(2)[values] + 0.1 * prior[places]) / prior[places])
    kernel = features @ features[:15].T
    odds = prior * np.exp(kernel @ np.linalg.solve(kernel[:15] + 2 * np.eye(15), moves))
    found = light.predict(light.fit(places, values))
    np.testing.assert_allclose(found, odds / odds.sum(axis=1, keepdims=True), atol=1e-4)


@pytest.mark.parametrize("points", [np.zeros((2, 1)), np.zeros((30, 3)), np.eye(3)[[0] * 40 + [1]]])
def test_equal_rows_have_features_of_unit_length(points):
    np.testing.assert_allclose(np.linalg.norm(Likeness.of(points).features, axis=1), 1, 1e-4)


def test_a_pool_that_is_absent_damaged_or_of_another_run_is_refused(board, tmp_path):
    model, folder = Model.load(board.folder), tmp_path / "run"
    with pytest.raises(InputError, match="has no pool"):
        Learner.open(folder, model)
    audit = answered(tmp_path / "audit.csv", review(board.folder, "audit"), board.truth)
    path, labels = (str(board.folder.parent / f"{name}.npy") for name in ("path", "labels"))
    task(folder, data={"path": path, "labels": [labels, audit]}, **LOGISTIC)
    with pytest.raises(InputError, match="from another run"):  # though it learnt the same
        Learner.open(folder, model)
    shutil.copy(folder / "pool/rows.npy", folder / "pool/points.npy")
    with pytest.raises(InputError, match="damaged"):
        Learner.open(folder, Model.load(folder))


def run_on(ranks, folder, data):
    task(folder, ranks, data=data, **LOGISTIC)


def test_the_pool_is_bounded_in_rows_and_in_columns(tmp_path, monkeypatch):
    monkeypatch.setattr("mdrl_scale.review.live.pool._MOST_SCORES", 900)
    X, y, truth = clusters((300,) * 3, apart=20)
    X = X @ np.random.default_rng(0).normal(size=(5, 150))
    run_on(None, tmp_path / "run", saved(tmp_path, path=X, labels=y))
    pool = Pool.read(tmp_path / "run", Model.load(tmp_path / "run"))
    assert 280 < pool.fair.sum() <= 300 and len(pool.rows) < 600 and pool.points.shape[1] == 128
    nearest = Likeness.of(pool.points).nearest(0, np.arange(len(pool.rows)), 50)
    assert set(truth[pool.rows[nearest]]) == {truth[pool.rows[0]]}


@pytest.mark.slow
def test_two_ranks_store_the_pool_of_one(tmp_path):
    X, y, _ = clusters()
    data, folders = saved(tmp_path, path=X, labels=y), (tmp_path / "one", tmp_path / "two")
    run_on(None, folders[0], data)
    on_ranks(2, run_on, folders[1], data)
    one, two = (Pool.read(folder, Model.load(folder)) for folder in folders)
    np.testing.assert_array_equal(one.rows, two.rows)
    np.testing.assert_allclose(one.points, two.points, atol=2)
    np.testing.assert_allclose(one.scores[:], two.scores[:], atol=1e-3)
