"""Many texts, of which the backbone embeds only a draw and those in doubt."""

import json
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.config import Config
from mdrl_scale.data.content.featuriser import ContentFeaturiser
from mdrl_scale.large_text.draw import Draw
from mdrl_scale.load.memory import dataset_from_arrays
from mdrl_scale.predictions import Assessment
from mdrl_scale.runtime.job import Job
from tests.support.content import texts, write_table
from tests.support.labelling import answered, predictions, review, task
from tests.support.ranks import on_ranks

ROWS, DRAWN = 4000, 1000
BODY, LABEL, TRUTH = texts(ROWS, per_class=15)
SETTINGS = {"graph_rows": DRAWN, "review": {"audit": 60}}


def drawn(body, label, cache=None, **settings):
    config = Config.from_dict({"graph_rows": DRAWN, **settings})
    return Draw.of(dataset_from_arrays(body, label), config, Job(cache=cache))


IN_DRAW = np.isin(np.arange(ROWS), drawn(BODY, LABEL).rows)
BLANK, MARKUP, LONG = np.flatnonzero(~IN_DRAW)[[5, 50, 500]].tolist()


@pytest.fixture
def embedded(monkeypatch):
    """The number of rows of each call of the backbone on rows outside the draw."""
    counts, embed = [], ContentFeaturiser.beside_vectors

    def counted(self, table, cells):
        counts.append(len(table))
        return embed(self, table, cells)

    monkeypatch.setattr(ContentFeaturiser, "beside_vectors", counted)
    return counts


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    folder, body = tmp_path_factory.mktemp("many"), list(BODY)
    body[BLANK], body[MARKUP], body[LONG] = None, "<p><br></p>", f"{BODY[LONG]} " * 60
    data = {"path": write_table(folder / "rows.parquet", body=body, label=LABEL), "label": "label"}
    settings = {"data": data, "backbone": tiny | {"tune": False, "max_tokens": 100}, **SETTINGS}
    return folder / "run", settings, task(folder / "run", **settings)


def test_rows_outside_the_draw_are_labelled_and_doubted_as_those_in_it(run):
    found, metrics = predictions(run[0]), run[2]
    assert metrics["chosen"]["rows_in_graphs"] == IN_DRAW.sum()
    assert (found["label"] == TRUTH)[~IN_DRAW].mean() > 0.98
    assert np.flatnonzero(found["source"] == "given").tolist() == np.flatnonzero(LABEL).tolist()
    assert found["accept"][~IN_DRAW].mean() > 0.8 * found["accept"][IN_DRAW].mean() > 0
    assert not found["accept"][[BLANK, MARKUP, LONG]].any()
    assert set(found["source"][[BLANK, MARKUP]]) == {"unreached"}
    assert metrics["data"]["unreadable"] == 2
    messages = " ".join(one["message"] for one in metrics["warnings"])
    assert f"By id: {BLANK}, {MARKUP}" in messages and f"By id: {LONG}" in messages


def test_predict_skips_the_backbone_as_the_job_did(run, tmp_path, embedded):
    new = {"task": "predict", "model": str(run[0]), "data": {"path": run[1]["data"]["path"]}}
    task(tmp_path / "some", **new)
    assert 3 <= sum(embedded) < ROWS / 3
    job, some = predictions(run[0]), predictions(tmp_path / "some")
    for name in "label", "accept", "unknown", "source":
        assert (job[name] == some[name])[~IN_DRAW].all()

    task(tmp_path / "why", **new | {"task": "explain"}, ids=["7", "3"])
    for row in json.loads((tmp_path / "why/explanation.json").read_text()):
        expected = some["confidence"][int(row["id"])]
        assert max(row["scores"].values()) == pytest.approx(expected, abs=1e-4)

    embedded.clear()
    task(tmp_path / "all", **new, backbone={"student": False})
    assert sum(embedded) == ROWS
    assert (predictions(tmp_path / "all")["label"] == some["label"]).mean() > 0.98


def test_new_texts_unlike_any_go_to_the_backbone(run, embedded):
    model = MDRLClassifier.load(run[0])
    strange = ["Привет, как дела сегодня?", "the my about today please", "zebra quartz violin"]
    assert not any(model.label(strange)["accept"].to_pylist()) and sum(embedded) == 3


def test_the_report_embeds_few_rows_outside_the_draw(run, tmp_path, embedded):
    shutil.copytree(run[0] / "stages", tmp_path / "stages")
    task(tmp_path, **run[1])
    assert sum(embedded) < 200


def test_an_audit_judges_what_rows_outside_the_draw_get(run, tmp_path):
    lines = review(run[0], "audit")
    answered(tmp_path / "answers.csv", lines, TRUTH)
    rows = np.array([int(line["id"]) for line in lines])
    assert 0.5 < (~IN_DRAW[rows]).mean() < 1
    settings = run[1] | {"data": run[1]["data"] | {"labels": str(tmp_path / "answers.csv")}}
    metrics = task(tmp_path / "again", **settings)
    found = predictions(tmp_path / "again")
    assert set(found["source"][rows]) == {"given"} and (found["label"] == TRUTH)[rows].all()
    assert metrics["audit"]["answers"] == len(rows) and metrics["estimated_accuracy"] > 0.9


def _on_a_rank(ranks, output, settings):
    task(output, ranks, **settings)


@pytest.mark.slow
def test_ranks_share_the_pass(run, tmp_path):
    on_ranks(2, _on_a_rank, tmp_path, run[1])
    one, two = predictions(run[0]), predictions(tmp_path)
    assert (one["label"] == two["label"]).mean() > 0.98
    assert (one["source"] == two["source"]).all()


def test_numbers_from_a_tuned_text_beside_a_table(tiny, embedded):
    size = np.random.default_rng(0).normal(size=ROWS)
    truth, frame = size + 2.0 * (TRUTH == "bank"), pd.DataFrame({"size": size, "body": BODY})
    y = np.where(np.arange(ROWS) < 150, truth, np.nan)
    backbone = tiny | {"tune": True, "steps": 2}
    model = MDRLRegressor(text="body", graph_rows=DRAWN, effort="fast", backbone=backbone)
    assert np.std(model.fit(frame, y).transduction_ - truth) < 0.3
    assert model.model_.text_student is not None
    assert not model.is_covered(frame[:20].assign(size=40)).any()
    assert BODY[7].encode() not in pickle.dumps(model)
    assert model.graph_.shape == (ROWS, ROWS)


def test_more_labels_leave_the_random_rows_of_the_draw_as_they_were():
    first, later = drawn(BODY, LABEL), drawn(BODY, [*TRUTH[:200], *LABEL[200:]])
    assert later.rows[:DRAWN].tolist() == first.rows[:DRAWN].tolist()
    assert later.data.labels.labelled.sum() == 200 + np.count_nonzero(LABEL[200:])


@pytest.mark.parametrize(
    "settings",
    [{"backbone": {"student": False}}, {"propagate": {"name": "harmonic"}}, {"export": True}],
)
def test_settings_that_need_every_vector_get_no_draw(settings):
    assert drawn(BODY, LABEL, **settings) is None


def test_a_run_that_the_release_began_goes_on_with_all_its_rows(run, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "model/format_2/runs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert drawn(BODY, LABEL, tmp_path / "stopped_tuning/run/stages") is None
    assert drawn(BODY, LABEL, run[0] / "stages") is not None


def test_a_text_of_many_short_tokens_is_not_taken_as_read_whole(run):
    featuriser = MDRLClassifier.load(run[0]).model_.featuriser
    rows = featuriser.transform([BODY[0], BODY[0] + "!" * 120])
    assert featuriser.lexical(rows.table, rows.cells).whole.tolist() == [True, False]


def test_a_loaded_model_can_do_without_its_student(run, embedded):
    MDRLClassifier.load(run[0], backbone={"student": False}).predict(BODY[:50])
    assert sum(embedded) == 50


def test_texts_that_mostly_repeat_are_all_embedded():
    assert drawn(BODY[:1000] * 4, LABEL) is None


def test_interleaving_undoes_a_split(run):
    model = MDRLClassifier.load(run[0]).model_
    found = model.assess_all(model.featuriser.transform(BODY[:9])[:], Job())
    mask = np.arange(9) % 3 == 1
    merged = Assessment.interleaved(mask, found.take(mask), found.take(~mask))
    assert all(map(np.array_equal, merged.columns, found.columns))
