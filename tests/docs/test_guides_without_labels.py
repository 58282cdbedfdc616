"""The guides that start with no true label, followed from start to end."""

import shlex

import numpy as np
import pytest

from tests.docs.manual import (
    column,
    commands,
    is_right,
    read_csv,
    run_commands,
    run_python,
    write_csv,
)
from tests.support.command import metrics
from tests.support.content import WORDS, texts
from tests.support.labelling import answered

CLASS_NAMES, WEAK_LABELS = (f"docs/guides/{name}.md" for name in ("class_names", "weak_labels"))
BODY, _, TRUTH = texts(450)


def accepts_right_rows(run):
    accepted = (column(run, "accept") == "true") & (column(run, "source") == "predicted")
    return accepted.sum() > 100 and is_right(column(run, "label")[accepted], TRUTH[accepted])


@pytest.mark.slow
def test_from_class_names_to_accepted_rows(tmp_path, tiny):
    descriptions = {name: " ".join(words[:4]) for name, words in WORDS.items()}
    new, _, new_truth = texts(30, seed=1)
    write_csv(tmp_path / "tickets.csv", ["body"], zip(BODY))
    write_csv(tmp_path / "classes.csv", ["name", "description"], descriptions.items())
    write_csv(tmp_path / "new.csv", ["body"], zip(new))
    (first, again, predict), run1 = commands(CLASS_NAMES, "mdrl-scale"), tmp_path / "run1"

    (summary,) = run_commands(tmp_path, [first], f"backbone.text={tiny['text']}")
    assert is_right(column(run1, "label"), TRUTH) and set(column(run1, "accept")) == {"false"}
    assert metrics(run1)["estimated_accuracy"] is None

    printed = summary.splitlines()[-1].strip()
    saved_as = shlex.split(printed)[-1].removeprefix("data.labels=")
    assert printed.replace(saved_as, "first.csv") == again
    answered(tmp_path / saved_as, read_csv(run1 / "review.csv"), TRUTH)
    run_commands(tmp_path, [printed, predict])
    assert metrics(run1)["data"]["listed"] and metrics(run1)["accept"]["guaranteed"]
    assert accepts_right_rows(run1) and is_right(column(tmp_path / "run2", "label"), new_truth)


@pytest.mark.slow
def test_class_names_in_python_with_the_real_backbone():
    descriptions = {"bank": "Money and payments", "food": "Meals", "sport": ""}
    names = run_python(CLASS_NAMES, descriptions=descriptions, texts=BODY[:90], new_texts=BODY[:3])
    assert is_right(names["model"].transduction_, TRUTH[:90])


@pytest.mark.slow
def test_weak_labels_and_several_annotators(tmp_path, tiny):
    wrong = np.random.default_rng(0).random(len(BODY)) < 0.2
    crowd = np.where(wrong, np.roll(TRUTH, 1), TRUTH)
    rule_a, rule_b = (
        [name if word in text else "" for text in BODY]
        for word, name in (("card", "bank"), ("soup", "food"))
    )
    rows = zip(BODY, rule_a, rule_b, crowd, strict=True)
    write_csv(tmp_path / "tickets.csv", ["body", "rule_a", "rule_b", "crowd"], rows)
    write_csv(tmp_path / "ana.csv", ["id", "label"], enumerate(TRUTH[:40]))
    write_csv(tmp_path / "ben.csv", ["id", "label"], enumerate(crowd[:30]))
    (first, again, people), run1 = commands(WEAK_LABELS, "mdrl-scale"), tmp_path / "run1"

    run_commands(tmp_path, [first, people], f"backbone.text={tiny['text']}", "backbone.tune=false")
    assert is_right(column(run1, "label"), TRUTH) and set(column(run1, "accept")) == {"false"}
    assert [one["name"] for one in metrics(run1)["weak_sources"]] == ["rule_a", "rule_b", "crowd"]
    assert metrics(tmp_path / "run2")["review"]["conflict"] == wrong[:30].sum()

    answered(tmp_path / "first.csv", read_csv(run1 / "review.csv"), TRUTH)
    run_commands(tmp_path, [again])
    assert accepts_right_rows(run1) and len(metrics(run1)["weak_sources"]) == 3
