"""A second pass, after the review was answered."""

import json
import shutil

import numpy as np
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.errors import InputError
from mdrl_scale.report.summary import summary_lines
from tests.support.labelling import QUICK, answered, clusters, predictions, review, saved, task
from tests.support.ranks import on_ranks

X, Y, TRUTH = clusters((1000,) * 3, apart=2.6, per_class=15)
REVIEW = {"rows": 60, "audit": 300}


def said(metrics):
    return " ".join(text for _, text in summary_lines(metrics, "out"))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    data = saved(folder, path=X, labels=Y, truth=TRUTH)
    return folder / "out", data, task(folder / "out", data=data, review=REVIEW)


@pytest.fixture
def again(first, tmp_path):
    """Runs in a copy of the first pass's folder."""
    output = shutil.copytree(first[0], tmp_path / "out")

    def again(*reasons, truth=TRUTH, skip=(), **settings):
        answers = answered(tmp_path / "answers.csv", review(first[0], *reasons), truth, skip)
        data = first[1] | {"labels": [first[1]["labels"], answers]}
        return task(output, data=data, **settings), predictions(output)

    return again


def audit_rows(output):
    return np.array([int(row["id"]) for row in review(output, "audit")])


def test_audit_rows_are_a_fair_draw_in_random_order_with_no_hint(first):
    rows, found = audit_rows(first[0]), predictions(first[0])
    assert len(set(rows)) == 300 and (found["source"][rows] == "predicted").all()
    assert abs(np.corrcoef(rows, np.arange(300))[0, 1]) < 0.2
    assert found["confidence"][rows].mean() == pytest.approx(
        found["confidence"][Y < 0].mean(), abs=0.03
    )
    hints = ("suggested", "current", "confidence", "score")
    assert {row[name] for row in review(first[0], "audit") for name in hints} == {""}
    row = review(first[0], "label_next")[0]
    assert float(row["confidence"]) == pytest.approx(found["confidence"][int(row["id"])], abs=1e-3)


def test_with_no_audit_it_is_an_estimate_and_says_what_would_settle_it(first):
    accept = first[2]["accept"]
    assert not accept["guaranteed"] and accept["answers_needed"] > 45
    assert "an estimate, not a guarantee" in said(first[2])
    assert f"review.audit={accept['answers_needed']}" in said(first[2])


def test_audit_answers_judge_and_teach_nothing(first, again):
    (metrics, found), before = again("audit"), predictions(first[0])
    rows, others = audit_rows(first[0]), found["source"] != "given"
    assert (found["source"][rows] == "given").all() and (found["label"][rows] == TRUTH[rows]).all()
    assert (found["confidence"][rows] == 1).all() and found["accept"][rows].all()
    # Their class counts may correct the rows that are not accepted, but no model learns from them.
    for column, same in (
        ("label", found["accept"]),
        ("confidence", found["accept"]),
        ("novelty", True),
    ):
        np.testing.assert_array_equal(found[column][others & same], before[column][others & same])
    assert metrics["candidates"] == first[2]["candidates"]
    assert metrics["estimate_from"] == "audit" and metrics["audit"]["kept_out_of_training"] == 300
    assert metrics["estimated_accuracy"] == pytest.approx(
        (before["label"] == TRUTH)[rows].mean(), abs=0.02
    )
    assert metrics["more_labels_worth_it"] is None
    for one in metrics["totals"].values():
        assert 850 < one["interval"][0] <= 1000 <= one["interval"][1] < 1150
    assert "hold however wrong the model is" in said(metrics)


def test_accepted_rows_are_guaranteed_and_wrong_answers_would_withdraw_that(again):
    metrics, found = again("label_next", "audit")
    taken = found["accept"] & (found["source"] != "given")
    assert metrics["accept"]["guaranteed"] and metrics["accept"]["rows"] == taken.sum() > 1000
    assert (found["label"] == TRUTH)[taken].mean() >= 0.95
    assert found["confidence"][taken].min() >= metrics["accept"]["confidence"]
    low, high = metrics["estimated_accuracy_interval"]
    assert low < metrics["accuracy"] < high and "90% confidence by 300 audit" in said(metrics)
    metrics, found = again("audit", truth=np.where(np.arange(3000) % 4, TRUTH, (TRUTH + 1) % 3))
    assert metrics["accept"]["rows"] == 0 and metrics["estimated_accuracy"] < 0.8


def test_skipped_audit_rows_are_told_of_and_count_as_wrong(first, again):
    wrong = np.flatnonzero((predictions(first[0])["label"] != TRUTH)[audit_rows(first[0])])
    whole, metrics = again("audit")[0], again("audit", skip=wrong)[0]
    assert f"You skipped {len(wrong)} audit rows" in said(metrics)
    assert (
        metrics["estimated_accuracy_interval"][0]
        < metrics["accuracy"]
        < metrics["estimated_accuracy"]
    )
    assert metrics["accept"]["confidence"] == whole["accept"]["confidence"]
    assert "the last 100 audit rows" in said(again("audit", skip=range(200, 300))[0])


def test_deleting_the_hard_lines_or_adding_rows_earns_no_guarantee(first, tmp_path):
    right = predictions(first[0])["label"] == TRUTH
    easy = [row for row in review(first[0], "audit") if right[int(row["id"])]]
    answers = answered(tmp_path / "a.csv", easy, TRUTH)
    metrics = task(tmp_path / "out", data=first[1] | {"labels": [first[1]["labels"], answers]})
    assert metrics["accept"]["rows"] == 0 and metrics["audit"]["skipped"] == 300 - len(easy)
    grown = saved(tmp_path, path=np.vstack([X, X + 1]), labels=np.r_[Y, Y * 0 - 1])
    metrics = task(tmp_path / "out", data=grown | {"labels": [grown["labels"], answers]})
    assert metrics["accept"]["rows"] == 0 and metrics["audit"]["new_rows"] == len(X)
    edited = saved(tmp_path, path=np.vstack([X[1:2], X[1:], X + 1]), labels=np.r_[Y, Y * 0 - 1])
    metrics = task(tmp_path / "out", data=edited | {"labels": [edited["labels"], answers]})
    assert not metrics["accept"]["guaranteed"] and "gained or lost rows" in said(metrics)


def test_an_audit_does_not_vouch_for_suggested_rows_that_were_left_open(first, again):
    rows = [int(row["id"]) for row in review(first[0], "label_next")]
    metrics, found = again("label_next", "audit", skip=range(60), accept={"precision": 0.5})
    assert metrics["accept"]["guaranteed"] and metrics["accept"]["share"] > 0.9
    assert not found["accept"][rows].any()


def test_answers_teach_if_they_are_few_or_no_guarantee_is_wanted(first, again):
    for metrics, found in (
        again("audit", skip=range(20, 300)),
        again("audit", accept={"guarantee": False}),
    ):
        assert (
            metrics["estimate_from"] == "cross-validation" and not metrics["accept"]["guaranteed"]
        )
        assert (found["confidence"] != predictions(first[0])["confidence"]).mean() > 0.5


def test_a_class_that_only_the_audit_has_is_learnt_and_nothing_is_guaranteed(first, again):
    truth = TRUTH.copy()
    truth[audit_rows(first[0])[:2]] = 3
    metrics, _ = again("audit", truth=truth)
    assert metrics["audit"]["started_a_class"] == 1 and metrics["data"]["labels_per_class"][3] == 2
    assert not metrics["accept"]["guaranteed"] and "from outside the audit" in said(metrics)


def test_suggested_rows_teach_but_do_not_judge_and_are_not_suspected(first, again, tmp_path):
    metrics, found = again("label_next")
    assert (
        sum(cell[2] for cell in metrics["confusion"]) == 45 and metrics["sources"]["given"] == 105
    )
    assert metrics["estimated_accuracy"] > metrics["accuracy"] - 0.1
    assert metrics["unknown"]["share"] == 0
    assert all(Y[int(row["id"])] >= 0 for row in review(tmp_path / "out", "suspect_label"))
    assert (found["label"] != predictions(first[0])["label"]).mean() > 0.01


def test_a_suspect_that_was_confirmed_is_not_asked_about_again(tmp_path):
    features, y, _ = clusters(apart=6, per_class=10)
    y[row := int(np.argmax(y == 0))] = 1
    data, output = saved(tmp_path, path=features, labels=y), tmp_path / "out"
    task(output, data=data)
    (suspect,) = review(output, "suspect_label")
    assert int(suspect["id"]) == row and float(suspect["score"]) > 0.9 > float(
        suspect["confidence"]
    )
    task(
        output, data=data | {"labels": [data["labels"], answered(tmp_path / "a.csv", [suspect], y)]}
    )
    assert review(output, "suspect_label") == []


def test_hard_rows_do_not_move_the_class_shares(tmp_path):
    """They are half and half, where the rows are four to one."""
    features, _, truth = clusters((2400, 600), apart=1.1)
    data = saved(tmp_path, path=features, labels=np.where(np.arange(3000) < 150, truth, -1))
    task(tmp_path / "out", data=data)
    answers = answered(tmp_path / "a.csv", review(tmp_path / "out", "label_next"), truth)
    metrics = task(tmp_path / "out", data=data | {"labels": [data["labels"], answers]})
    assert metrics["chosen"]["class_shares"][1] == pytest.approx(truth[:150].mean(), abs=0.04)


def test_the_passes_are_compared_and_a_rerun_adds_none(first, again, tmp_path):
    again("label_next", "audit")
    metrics, found = again("label_next", "audit")
    before, now = metrics["passes"]
    assert (before["labels"], now["labels"], now["new_labels"]) == (45, 405, 60)
    assert before["estimated_accuracy"] == first[2]["estimated_accuracy"]
    changed = (found["label"] != predictions(first[0])["label"])[found["source"] != "given"]
    assert (
        now["changed"] == pytest.approx(changed.mean(), abs=0.01)
        and 0 < now["gain"] < now["changed"]
    )
    page = (tmp_path / "out/report.html").read_text()
    assert page.split('id="passes"')[1].split("</table>")[0].count("<tr") == 3
    assert "ore labels are" in page and "<script" not in page


def test_renaming_classes_is_no_gain_of_the_new_labels(first, tmp_path):
    earlier = shutil.copytree(first[0], tmp_path / "earlier")
    answers = answered(earlier / "answers.csv", review(earlier, "label_next"), TRUTH)
    (tmp_path / "classes.csv").write_text("name,former\nash,0\nelm,1\noak,2\n")
    data = {"labels": [first[1]["labels"], answers], "classes": str(tmp_path / "classes.csv")}
    _, now = task(tmp_path / "next", data=first[1] | data)["passes"]
    assert now["labels"] == 105 and "gain" not in now


def test_earlier_passes_are_found_beside_the_answers_but_only_for_the_same_rows(first, tmp_path):
    earlier = shutil.copytree(first[0], tmp_path / "earlier")
    answers = answered(earlier / "answers.csv", review(earlier, "label_next"), TRUTH)
    data = first[1] | {"labels": [first[1]["labels"], answers]}
    assert len(task(tmp_path / "next", data=data)["passes"]) == 2
    assert len(task(tmp_path / "next", data=data | saved(tmp_path, path=X + 1))["passes"]) == 1
    stored = json.loads((earlier / "passes.json").read_text())
    stored["passes"][0]["codes"][0] = 99
    for damaged in "{", "[]", json.dumps(stored):
        (earlier / "passes.json").write_text(damaged)
        (tmp_path / "next/passes.json").unlink()
        assert len(task(tmp_path / "next", data=data)["passes"]) == 1


def test_new_rows_are_accepted_at_the_runs_precision_or_another(again, tmp_path):
    run = again("audit", accept={"precision": 0.97})[0]["accept"]
    new = {
        "task": "predict",
        "model": tmp_path / "out",
        "data": saved(tmp_path, path=X[:500] + 0.01),
    }
    same, looser = (
        task(tmp_path / "new", **new, accept=one)["accept"] for one in ({}, {"precision": 0.8})
    )
    assert (same["precision"], same["confidence"]) == (0.97, run["confidence"])
    assert looser["rows"] == predictions(tmp_path / "new")["accept"].sum() > same["rows"]


def test_the_estimator_takes_an_audit_as_the_command_does(first, again):
    metrics, found = again("audit")
    y, rows = Y.copy(), audit_rows(first[0])
    y[rows] = TRUTH[rows]
    model = MDRLClassifier(**QUICK).fit(X, y, audit=rows)
    assert (
        model.metrics_["accept"] == metrics["accept"] and (model.accept_ == found["accept"]).all()
    )
    with pytest.raises(InputError, match="audit must be row numbers below 3,000"):
        model.fit(X, y, audit=[3000])


def on_rank(ranks, output, data):
    metrics = task(output, ranks, data=data)
    return metrics["accept"]["share"], metrics["estimated_accuracy"], metrics["auc"]


def test_two_ranks_judge_as_one_does(first, again, tmp_path):
    metrics, one = again("audit")
    data = first[1] | {"labels": [first[1]["labels"], str(tmp_path / "answers.csv")]}
    found, other = on_ranks(2, on_rank, tmp_path / "two", data)
    expected = metrics["accept"]["share"], metrics["estimated_accuracy"], metrics["auc"]
    assert found == other == pytest.approx(expected, abs=0.01)
    assert (predictions(tmp_path / "two")["source"] == one["source"]).all()
