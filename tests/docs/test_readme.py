"""The README's commands, run as written. Its batch job is in test_cluster_guide.py."""

import pytest

from tests.docs.manual import (
    column,
    commands,
    is_right,
    run_commands,
    run_python,
    write_csv,
    write_trees,
)
from tests.support.command import metrics
from tests.support.content import texts, write_photos
from tests.support.labelling import clusters

LABEL, NAMES, PREDICT, TEXTS, IMAGES = commands("README.md", "mdrl-scale")


def test_from_a_csv_to_new_rows(tmp_path):
    truth, new_truth = write_trees(tmp_path, per_class=2)
    run_commands(tmp_path, [LABEL, PREDICT])
    assert "oak" in (tmp_path / "run1/report.html").read_text("utf-8")
    assert is_right(column(tmp_path / "run1", "label"), truth)
    assert is_right(column(tmp_path / "run2", "label"), new_truth)


def test_the_python_lines():
    X, y, truth = clusters(per_class=2)
    assert is_right(run_python("README.md", X=X, y=y, X_new=X[:5])["model"].transduction_, truth)


@pytest.mark.slow
def test_texts_and_images_with_the_real_backbones(tmp_path):
    body, label, intents = texts(45, per_class=3)
    write_csv(tmp_path / "tickets.csv", ["body", "intent"], zip(body, label, strict=True))
    colours = write_photos(tmp_path / "photos", labelled=1, others=9)
    run_commands(tmp_path, [NAMES, TEXTS, IMAGES])

    assert is_right(column(tmp_path / "named", "label"), intents)
    assert is_right(column(tmp_path / "run3", "label"), intents)
    assert "tuned_accuracy" in metrics(tmp_path / "run3")["backbones"][0]
    ids, labels = (column(tmp_path / "run4", name) for name in ("id", "label"))
    assert dict(zip(ids, labels, strict=True)) == colours
