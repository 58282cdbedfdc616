"""The benchmark of cheap labels: its uneven sets, its majority vote, and how it fills a review."""

import numpy as np
import pandas as pd

from benchmarks.cheap_labels import peers, sets
from benchmarks.cheap_labels.product import Project


def rows_of(truth, **weak):
    cells = np.array([f"row {number}" for number in range(len(truth))], object)
    weak = pd.DataFrame(weak, index=range(len(truth)))
    return sets.Rows("text", cells, np.array(truth, object), weak, dict.fromkeys("abc", ""))


def test_uneven_classes_fall_geometrically_in_an_order_that_the_seed_draws():
    rows = rows_of([*"abc"] * 400)
    sizes = [np.unique(rows.uneven(seed).truth, return_counts=True)[1] for seed in range(4)]
    assert all(sorted(one) == [20, round(400 / 20**0.5), 400] for one in sizes)
    assert len({one.argmax() for one in sizes}) > 1


def test_the_majority_vote_gives_a_row_with_no_vote_the_commonest_class():
    rows = rows_of(
        [*"abcc"], one=["a", "b", "c", None], two=["b", "b", None, None], three=["b", *[None] * 3]
    )
    assert peers.majority_vote(rows, 0).tolist() == [*"bbcb"]


def test_answers_go_to_the_first_open_questions_and_never_to_the_audit(tmp_path):
    project = Project(rows_of([*"abcabc"]), tmp_path, tmp_path, [])
    project.label(np.array([1]))
    reasons = ["audit", "suspect_label", "label_next", "label_next", "label_next"]
    (tmp_path / "run").mkdir()
    review = pd.DataFrame({"id": [0, 1, 5, 3, 4], "reason": reasons, "label": ""})
    review.to_csv(tmp_path / "run/review.csv", index=False)
    project.answer(2)
    written = pd.read_csv(project.label_files[-1], keep_default_na=False)
    assert written["label"].tolist() == ["", "", "c", "a", ""] and project.labelled == [1, 5, 3]
