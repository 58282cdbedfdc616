"""Each guide, followed from start to end, gives the results that it states."""

import numpy as np
import pytest

from tests.docs.manual import (
    FEATURES,
    SPECIES,
    column,
    commands,
    is_right,
    read_csv,
    run_commands,
    run_python,
    write_csv,
    write_trees,
)
from tests.support.command import metrics
from tests.support.content import texts, write_photos
from tests.support.labelling import clusters

TABLE, TEXTS, IMAGES, REVIEW = (
    f"docs/guides/{name}.md" for name in ("table", "texts", "images", "review")
)


def test_a_table(tmp_path):
    truth, new_truth = write_trees(tmp_path, per_class=10)
    with (tmp_path / "new.csv").open("a") as file:
        file.write("strange" + ",100" * len(FEATURES) + "\n")
    _, explanation, _ = run_commands(tmp_path, commands(TABLE, "mdrl-scale"))

    run1, run2 = tmp_path / "run1", tmp_path / "run2"
    rows = read_csv(tmp_path / "rows.csv")
    assert list(column(run1, "id")) == [row["sample"] for row in rows]
    assert list(column(run1, "source") == "given") == [bool(row["species"]) for row in rows]
    accepted = column(run1, "accept") == "true"
    assert accepted.mean() > 0.5 and is_right(column(run1, "label")[accepted], truth[accepted])
    assert "S017" in explanation and truth[17] in explanation

    assert is_right(column(run2, "label")[:-1], new_truth)
    assert (column(run2, "far")[-1], column(run2, "accept")[-1]) == ("true", "false")


@pytest.mark.slow
def test_a_table_in_python(tmp_path, monkeypatch):
    truth, new_truth = write_trees(tmp_path, per_class=10)
    monkeypatch.chdir(tmp_path)
    names = run_python(TABLE)
    assert is_right(names["rows"]["label"], truth) and names["rows"]["accept"].mean() > 0.5
    assert is_right(names["new"]["label"], new_truth)


@pytest.mark.slow
def test_texts(tmp_path, tiny):
    body, labels, truth = texts(per_class=5)
    new, _, new_truth = texts(30, seed=1)
    rows = [("NA", None), *zip(body, labels, strict=True)]
    write_csv(tmp_path / "tickets.csv", ["body", "intent"], rows)
    write_csv(tmp_path / "new.csv", ["body"], zip(new))
    run_commands(tmp_path, commands(TEXTS, "mdrl-scale"), f"backbone.text={tiny['text']}")

    empty, *others = read_csv(tmp_path / "run1/predictions.csv")
    assert (empty["source"], empty["accept"]) == ("unreached", "false")
    assert is_right([row["label"] for row in others], truth)
    assert is_right(column(tmp_path / "run2", "label"), new_truth)

    names = run_python(TEXTS, tiny, texts=body, labels=labels, new_texts=new)
    assert is_right(names["model"].transduction_, truth)


@pytest.mark.slow
def test_images(tmp_path, tiny):
    truth = write_photos(tmp_path / "photos")
    (tmp_path / "photos/damaged.png").write_bytes(b"not a picture")
    new_truth = write_photos(tmp_path / "new_photos", labelled=0, others=6, seed=1)
    lines = commands(IMAGES, "mdrl-scale")
    summary, _ = run_commands(tmp_path, lines, f"backbone.image={tiny['image']}")

    found = {row["id"]: row for row in read_csv(tmp_path / "run1/predictions.csv")}
    assert found.pop("damaged.png")["source"] == "unreached" and "damaged.png" in summary
    assert {name: row["label"] for name, row in found.items()} == truth
    new = read_csv(tmp_path / "run2/predictions.csv")
    assert {row["id"]: row["label"] for row in new} == new_truth

    images = [str(tmp_path / "photos" / name) for name in truth]
    labels = [colour if "/" in name else None for name, colour in truth.items()]
    names = run_python(IMAGES, tiny, images=images, labels=labels, new_images=images[:2])
    assert list(names["model"].transduction_) == list(truth.values())


def answer(review, path, truth, count=None):
    """Label the first rows of a review correctly, and keep its other lines and columns."""
    rows = read_csv(review)
    for row in rows[:count]:
        row["label"] = truth[int(row["id"].removeprefix("S"))]
    write_csv(path, rows[0].keys(), (row.values() for row in rows))
    return [row["reason"] for row in rows]


@pytest.mark.slow
def test_the_review_loop(tmp_path):
    X, _, codes = clusters(sizes=(200, 200, 200))
    truth = SPECIES[codes]
    write_csv(
        tmp_path / "rows.csv", ["sample", *FEATURES], ([f"S{n}", *x] for n, x in enumerate(X))
    )
    suggest, label, label_again = commands(REVIEW, "mdrl-scale")
    run1 = tmp_path / "run1"

    run_commands(tmp_path, [suggest])
    answer(tmp_path / "first/review.csv", tmp_path / "first.csv", truth, count=30)
    run_commands(tmp_path, [label])
    assert not metrics(run1)["accept"]["guaranteed"]

    reasons = answer(run1 / "review.csv", tmp_path / "second.csv", truth)
    assert reasons.count("audit") == 100 and "label_next" in reasons
    run_commands(tmp_path, [label_again])

    found = metrics(run1)
    assert found["estimate_from"] == "audit" and found["accept"]["guaranteed"]
    assert len(found["passes"]) == 2
    accepted = (column(run1, "accept") == "true") & (column(run1, "source") == "predicted")
    assert is_right(column(run1, "label")[accepted], truth[accepted])


@pytest.mark.slow
def test_the_python_reference():
    X, y, truth = clusters(sizes=(40, 40, 40))
    values = np.where(y < 0, np.nan, X[:, 0])
    names = run_python("docs/reference/python.md", X=X, y=y, values=values, X_new=X[:5])
    assert is_right(names["model"].transduction_, truth) and is_right(names["result"].labels, truth)
