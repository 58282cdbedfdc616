"""Baselines, columns and partial estimates, wherever the accuracy is shown."""

import numpy as np

from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.panels import figures
from mdrl_scale.report.summary import summary_lines
from mdrl_scale.store import write_json
from mdrl_scale.sweep.comparison import compare
from mdrl_scale.sweep.trial import Sweep, objective
from tests.launch.test_sweep import table
from tests.report.test_page import Page
from tests.support.labelling import clusters, saved, task
from tests.support.outcomes import full_outcome

WHOLE = full_outcome().metrics | {
    "column_importance": [
        {"column": "age\x1b", "importance": 0.25},
        {"column": "unused", "importance": 0.0},
    ],
}


def partial(accuracy=0.925):
    left_out = {"classes_left_out": ["<fox>"], "share_left_out": 0.01}
    found = {**left_out, "accuracy_of_others": accuracy}
    return WHOLE | {"estimated_accuracy": accuracy, "partial_estimate": found}


def summary(metrics):
    return "\n".join(" ".join(line).strip() for line in summary_lines(metrics, "out"))


def test_the_baselines_stand_beside_the_estimate(tmp_path):
    assert (
        "Accuracy 92.5% estimated from held-out labels (95% interval 87.1% to 96.3%)\n"
        "40.0% by always guessing the commonest class\n"
        "85.0% by logistic regression on the labels alone\n"
    ) in summary(WHOLE)
    assert "Columns predictions move most with age\\x1b (25.0%)\n" in summary(WHOLE)
    assert (
        "Always guessing the commonest class 40.0% Logistic regression on the labels alone 85.0%"
    ) in Page(Outcome(WHOLE), tmp_path).text
    logged = figures(WHOLE)
    assert (logged["baselines/commonest_class"], logged["baselines/logistic"]) == (0.4, 0.85)


def test_a_baseline_that_did_not_run_is_said_to_be_missing(tmp_path):
    metrics = WHOLE | {"baselines": {"commonest_class": 0.4, "logistic": None}}
    assert "no logistic baseline" in summary(metrics)
    assert "Logistic regression was not run" in Page(Outcome(metrics), tmp_path).text


def test_a_partial_estimate_is_the_headline_and_names_its_class(tmp_path):
    why = "lass '<fox>' has too few labels to hold one out, so the interval allows for its rows"
    assert f"92.5% estimated from held-out labels (95% interval 87.1% to 96.3%)\nc{why}" in summary(
        partial()
    )
    page = Page(Outcome(partial()), tmp_path)
    assert why in page.text and "Estimated accuracy 92.5% Likely between 87.1%" in page.text
    logged = figures(partial())
    assert logged["partial_estimate/accuracy_of_others"] == 0.925
    assert logged["partial_estimate/classes_left_out"] == 1


def test_one_label_against_many_shows_no_figure_near_100(tmp_path):
    X, y, _ = clusters((300, 300), apart=6, per_class=200)
    y[np.flatnonzero(y == 1)[1:]] = -1
    metrics = task(tmp_path / "out", data=saved(tmp_path, path=X, labels=y))
    assert metrics["estimated_accuracy"] is objective(metrics) is None
    assert "estimated_accuracy" not in figures(metrics)
    assert metrics["accept"]["rows"] == 0  # no held-out label could have shown a mistake
    top = Page(Outcome(metrics), tmp_path).text.split("Class by class")[0]
    for text in (summary(metrics), top):
        assert "lass '1' has too few labels" in text
        assert text.count("100.0%") + text.count("99.9%") == 1  # the end of the interval


def test_a_sweep_ranks_partial_estimates_and_says_what_they_are(tmp_path, capsys):
    sweep = Sweep(tmp_path, "sweep")
    trials = [partial(0.8), partial(0.9)]
    for number, metrics in enumerate(trials):
        sweep._record(number, {"seed": number}, "done")
        write_json(tmp_path / str(number) / "metrics.json", metrics)
    compare(sweep)
    keys = "trial", "estimated_accuracy", "accuracy_of_other_classes"
    found = [[row[key] for key in keys] for row in table(tmp_path)]
    assert found == [["1", "0.9", "0.9"], ["0", "0.8", "0.8"]]
    assert "too few labels to hold one out" in capsys.readouterr().out
