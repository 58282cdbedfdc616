"""A review goes to Label Studio as tasks, and each of its exports comes back as answers.

The exports are laid out as Label Studio's own are, with only the tasks that have an annotation.
"""

import base64
import io
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mdrl_scale.config import DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.load import load_dataset
from mdrl_scale.review.files import Review
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from tests.support.content import write_photos
from tests.support.labelling import clusters, predictions, review, task

X, Y, TRUTH = clusters(apart=3)
CLASSES = np.array(['$5 <&> "fee"', "=b", "c"])
FORMS = ["json", "json_min", "csv"]


def exported(tasks, values, form, folder):
    """Write the export in which each task, by its place, has that `value`, or None if skipped."""
    full, flat = [], []
    for place, value in values.items():
        data, result = tasks[place]["data"], {"from_name": "review_label", "value": value}
        annotation = {"result": [result] if value else [], "was_cancelled": value is None}
        full.append({**tasks[place], "id": place + 1, "annotations": [annotation]})
        if value is not None:
            cell = value.get("number", value.get("choices"))
            if isinstance(cell, list):
                cell = cell[0] if len(cell) == 1 else value
            own = {"id": place + 1, "annotator": 1, "annotation_id": place + 1, "lead_time": 2.5}
            flat.append(data | own | ({"review_label": cell} if value else {}))
    path = folder / ("export.csv" if form == "csv" else "export.json")
    if form == "csv":
        cells = pd.DataFrame(flat).map(lambda v: json.dumps(v) if isinstance(v, dict) else v)
        cells.sort_index(axis=1).to_csv(path, index=False)
    else:
        path.write_text(json.dumps(full if form == "json" else flat))
    return str(path)


def tasks_of(folder, questions, **settings):
    settings = DataSettings(**settings)
    data = load_dataset(settings, Job(), need_labels=False)
    Review.of(questions, data, settings, Job()).write(folder, Job(), label_studio=True)
    return json.loads((folder / "label_studio.json").read_text())


@pytest.fixture(scope="module", params=[None, "key"])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    frame = pd.DataFrame(X, columns=["a", "b", "label", "$d", "e"])
    frame["kind"] = np.where(Y >= 0, CLASSES[Y], None)
    if request.param:
        frame["key"] = [f"{row:05}" for row in range(len(X))]
    frame.to_csv(folder / "rows.csv", index=False)
    data = {"path": str(folder / "rows.csv"), "label": "kind", "id": request.param}
    asking = {"rows": 10, "audit": 40, "label_studio": True}
    named = {"graph": {"name": "knn", "k": 10}, "propagate": {"name": "harmonic"}, "rounds": 1}
    assert "label_studio.xml" in task(folder / "run", data=data, review=asking, **named)["files"]
    return folder / "run", data, json.loads((folder / "run/label_studio.json").read_text())


def row_of(task):
    return int(task["data"]["review_id"].lstrip("'"))


def test_tasks_are_the_reviews_questions_and_only_audit_rows_lack_a_suggestion(run):
    folder, _, tasks = run
    assert [one["data"]["review_id"] for one in tasks] == [line["id"] for line in review(folder)]
    for one in tasks:
        reason = one["data"]["review_reason"]
        if reason == "audit":
            assert one["predictions"] == [] and "kind" not in one["data"]["row"]
        elif reason == "label_next":
            suggested = one["predictions"][0]["result"][0]["value"]["choices"]
            assert suggested == [predictions(folder)["label"][row_of(one)]]
    choices = ElementTree.parse(folder / "label_studio.xml").findall("Choices/Choice")
    assert [one.get("alias") or one.get("value") for one in choices] == sorted(CLASSES)
    assert not any("$" in one.get("value") for one in choices)


@pytest.mark.parametrize("form", FORMS)
def test_an_export_comes_back_with_its_audit(run, tmp_path, form):
    _, data, tasks = run
    audit = [n for n, one in enumerate(tasks) if one["data"]["review_reason"] == "audit"]
    values = {n: {"choices": [CLASSES[TRUTH[row_of(tasks[n])]]]} for n in range(audit[34] + 1)}
    values[audit[3]] = None
    found = load_dataset(
        DataSettings(labels=exported(tasks, values, form, tmp_path), **data), Job()
    )
    rows = [row_of(tasks[n]) for n, value in values.items() if value]
    given = found.labels.target.classes[found.labels.values[rows]]
    assert given.tolist() == CLASSES[TRUTH[rows]].tolist()
    answers = found.answers
    assert set(answers.audit) == {row_of(tasks[n]) for n in audit[:35] if values[n]}
    assert len(answers.skipped) + answers.deleted == 1 and answers.not_reached == 5
    assert len(answers.suggested) == 10


@pytest.mark.parametrize("form", FORMS)
def test_an_audit_does_not_speak_for_suggested_rows_that_the_export_lacks(run, tmp_path, form):
    _, data, tasks = run
    audit = [n for n, one in enumerate(tasks) if one["data"]["review_reason"] == "audit"]
    values = {n: {"choices": [CLASSES[TRUTH[row_of(tasks[n])]]]} for n in [0, *audit[2:]]}
    export = exported(tasks, values, form, tmp_path)
    answers = load_dataset(DataSettings(labels=export, **data), Job()).answers
    assert set(answers.unaudited) == set(map(row_of, tasks[1:10]))


@pytest.mark.parametrize("form", FORMS)
def test_a_project_may_hold_a_later_review_that_asks_about_a_row_again(run, tmp_path, form):
    _, data, tasks = run
    row = row_of(tasks[0])
    again = tasks_of(tmp_path, [Question(row, "suspect_label")], **data)
    values = {0: {"choices": ["c"]}, 1: {"choices": ["=b"]}}  # the newest task comes first
    export = exported([*again, tasks[0]], values, form, tmp_path)
    found = load_dataset(DataSettings(labels=export, **data), Job())
    assert found.labels.target.classes[found.labels.values[row]] == "c"
    assert not found.answers.conflicts


def test_the_tasks_themselves_are_no_answers(run):
    folder, data, _ = run
    with pytest.raises(InputError, match="Import it there"):
        load_dataset(DataSettings(labels=str(folder / "label_studio.json"), **data), Job())


@pytest.mark.parametrize("form", FORMS)
def test_tags_and_numbers_go_there_and_back(tmp_path, form):
    columns = {"x": range(8), "tags": ["a;b", "b", "a", *[None] * 5], "y": [1, 2, 4, *[None] * 5]}
    pd.DataFrame(columns).to_csv(path := tmp_path / "rows.csv", index=False)
    for label, target, cell, values, expected in (
        ("tags", "multilabel", "a;b", [{"choices": ["a", "b"]}, {}], [["a", "b"], []]),
        ("y", "regression", "-2.5", [{"number": -2.5}, {"number": 0}], [-2.5, 0]),
    ):
        data = {"path": str(path), "label": label, "target": target, "features": "x"}
        asked = [Question(5, "label_next", cell), Question(7, "label_next")]
        tasks = tasks_of(tmp_path, asked, **data)
        assert tasks[0]["predictions"][0]["result"][0]["value"] == values[0]
        export = exported(tasks, dict(enumerate(values)), form, tmp_path)
        labels = load_dataset(DataSettings(labels=export, **data), Job()).labels
        assert labels.target.display.as_given(labels.values[[5, 7]]).to_pylist() == expected
        assert labels.labelled.sum() == 5


def test_a_task_holds_its_picture(tmp_path):
    write_photos(tmp_path / "photos")
    (one,) = tasks_of(tmp_path, [Question(0, "audit")], path=str(tmp_path / "photos"))
    key = ElementTree.parse(tmp_path / "label_studio.xml").find("Image").get("value")[1:]
    picture = base64.b64decode(one["data"][key].removeprefix("data:image/jpeg;base64,"))
    assert Image.open(io.BytesIO(picture)).format == "JPEG"
