"""The text that is most like a class's name teaches that class."""

import numpy as np
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.class_names import nearest_to_names
from tests.support.command import QUIET, metrics, run
from tests.support.content import texts, write_table
from tests.support.whole_job import predictions

NAMES = {"bank": "money_loan", "food": "bread_soup", "sport": "tennis_team"}
BODY, LABEL, TRUTH = texts(120, per_class=5)


def similarities(seed, classes=4, rows=200, shown=40):
    truth = np.arange(rows) % classes
    similarity = (
        np.random.default_rng(seed).normal(size=(rows, classes)) + 3 * np.eye(classes)[truth]
    )
    return similarity, np.where(np.arange(rows) < shown, truth, -1)


def fit(tiny, names, **settings):
    backbone = tiny | {"tune": False} | settings.pop("backbone", {})
    model = MDRLClassifier(effort="fast", backbone=backbone, **settings)
    return model.fit(BODY, [names.get(one) for one in LABEL])


@pytest.mark.parametrize("seed", range(5))
def test_each_class_gets_its_nearest_unlabelled_row(seed):
    similarity, y = similarities(seed)
    rows, classes = nearest_to_names(similarity, y)
    assert classes.tolist() == [0, 1, 2, 3]
    for row, code in zip(rows, classes, strict=True):
        rivals = [r for r in range(len(y)) if y[r] < 0 and similarity[r].argmax() == code]
        assert row == max(rivals, key=lambda r: similarity[r, code])


def test_names_that_mean_nothing_are_not_used():
    random, y = np.random.default_rng(0), np.tile([0, 1, -1], 10)
    used = [len(nearest_to_names(random.normal(size=(30, 2)), y)[0]) for _ in range(500)]
    assert np.count_nonzero(used) <= 2


def test_a_name_that_fits_none_of_its_own_rows_is_left_out():
    similarity, y = similarities(0)
    similarity[:, 2] = np.random.default_rng(1).normal(size=len(y))
    assert nearest_to_names(similarity, y)[1].tolist() == [0, 1, 3]


def test_named_rows_teach_but_neither_judge_nor_count_as_given(tiny):
    named, plain = fit(tiny, NAMES), fit(tiny, NAMES, backbone={"class_names": False})
    rows = list(map(int, named.metrics_["named_rows"]))
    assert TRUTH[rows].tolist() == sorted(NAMES, key=NAMES.get) and not any(
        LABEL[row] for row in rows
    )
    assert "named_rows" not in plain.metrics_
    # The rule picks three labelled rows rightly, which Laplace's rule makes four in five.
    np.testing.assert_allclose(named.label_distributions_[rows].max(axis=1), 0.8, atol=1e-4)
    for same in "estimated_accuracy", "candidates", "sources":
        assert named.metrics_[same] == plain.metrics_[same]
    assert not np.allclose(
        named.label_distributions_, plain.label_distributions_, rtol=1e-3, atol=0
    )


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        ({"bank": "bread_soup", "food": "tennis_team", "sport": "money_loan"}, {}),
        ({"bank": "1", "food": "2", "sport": "3"}, {}),
        (NAMES, {"propagate": "spreading"}),
    ],
)
def test_misleading_names_numbers_and_named_methods_go_without(tiny, names, settings):
    assert "named_rows" not in fit(tiny, names, **settings).metrics_


@pytest.mark.slow
def test_named_rows_join_a_small_graph_on_any_number_of_ranks(tiny, tmp_path):
    body, label, _ = texts(2000, per_class=5)
    ids, label = [f"t{row}" for row in range(len(body))], [NAMES.get(one) for one in label]
    path = write_table(tmp_path / "rows.parquet", id=ids, body=body, label=label)
    settings = f"data.path={path}", "data.id=id", "data.label=label", "graph_rows=1000"
    settings += f"backbone.text={tiny['text']}", "backbone.tune=false", "effort=fast"
    found = []
    for ranks in 1, 2:
        folder = tmp_path / str(ranks)
        run(tmp_path, *settings, *QUIET, f"trainer.devices={ranks}", f"output={ranks}")
        found.append(metrics(folder)["named_rows"])
        assert metrics(folder)["chosen"]["rows_in_graphs"] == 15 + 3 + 1000
        assert "3 classes also learnt" in (folder / "report.html").read_text()
        labels = predictions(folder)["label"].to_pylist()
        assert [labels[ids.index(one)] for one in found[-1]] == sorted(NAMES.values())
    assert found[0] == found[1]
