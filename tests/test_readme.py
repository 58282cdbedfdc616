"""The README's commands, run as written."""

import csv
import re
import shlex

import numpy as np
import pytest

from tests.support.command import ROOT, metrics, run
from tests.support.content import texts, write_photos
from tests.support.labelling import clusters

README = (ROOT / "README.md").read_text()
COMMANDS = [shlex.split(line) for line in re.findall("^mdrl-scale.*", README, re.M)]
SPECIES = np.array(["oak", "ash", "elm", ""])


def write(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_from_a_csv_through_a_review_to_new_rows(tmp_path):
    label, again, predict = COMMANDS[:3]
    X, y, truth = clusters(per_class=2)
    names = [f"S{row:03}" for row in range(len(X))]
    write(
        tmp_path / "rows.csv",
        ["sample", *"abcde", "species"],
        zip(names, *X.T, SPECIES[y], strict=True),
    )
    run(tmp_path, command=label)
    assert "oak" in (tmp_path / "run1/report.html").read_text()

    asked = [row for row in read(tmp_path / "run1/review.csv") if row["reason"] == "label_next"][:9]
    answers = [{**row, "label": SPECIES[truth[names.index(row["id"])]]} for row in asked]
    write(tmp_path / "answers.csv", asked[0].keys(), (row.values() for row in answers))
    run(tmp_path, command=again)
    assert metrics(tmp_path / "run1")["sources"]["given"] == 15
    found = np.array([row["label"] for row in read(tmp_path / "run1/predictions.csv")])
    assert (found == SPECIES[truth]).mean() > 0.95

    new, _, truth = clusters(seed=1)
    write(tmp_path / "new.csv", "edcba", new[:, ::-1])
    run(tmp_path, command=predict)
    found = np.array([row["label"] for row in read(tmp_path / "run2/predictions.csv")])
    assert (found == SPECIES[truth]).mean() > 0.95


@pytest.mark.slow
def test_the_text_command_with_the_real_backbone(tmp_path):
    body, label, truth = texts(45, per_class=3)
    write(tmp_path / "tickets.csv", ["body", "intent"], zip(body, label, strict=True))
    run(tmp_path, command=COMMANDS[3])
    found = np.array([row["label"] for row in read(tmp_path / "run3/predictions.csv")])
    assert (found == truth).mean() > 0.95
    assert "tuned_accuracy" in metrics(tmp_path / "run3")["backbones"][0]


@pytest.mark.slow
def test_the_image_command_with_the_real_backbone(tmp_path):
    truth = write_photos(tmp_path / "photos", labelled=1, others=9)
    (command,) = COMMANDS[4:]
    run(tmp_path, command=command)
    assert {row["id"]: row["label"] for row in read(tmp_path / "run4/predictions.csv")} == truth


def test_the_python_lines():
    X, y, truth = clusters(per_class=2)
    names = {"X": X, "y": y, "X_new": X[:5]}
    exec(re.search("```python\n(.*?)```", README, re.S)[1], names)
    assert (names["model"].transduction_ == truth).mean() > 0.95


def test_every_link_between_pages_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
