"""What the review page is given to show: the nearest rows, pictures, and the labels' name."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from mdrl_scale.config import DataSettings
from mdrl_scale.load.labels import label_name, open_label_files
from tests.support.content import encoded, tiny_image_backbone, write_table
from tests.support.labelling import BRIEF_TRAINING, clusters, task


def page_of(output):
    source = (output / "review.html").read_text()
    return json.loads(re.search(r'application/json">(.*?)</script>', source)[1])


def test_a_tables_nearest_rows_are_those_by_standardised_distance(tmp_path):
    X, y, _ = clusters((100, 100), per_class=20)
    X = X[:, ::-1] * [1, 1000, 0.01, 30, 5]  # the last two tell the classes apart
    labels = [None if code < 0 else "ab"[code] for code in y]
    path = write_table(tmp_path / "t.parquet", **dict(zip("vwxyz", X.T, strict=True)), kind=labels)
    data, embed = {"path": path, "label": "kind"}, BRIEF_TRAINING | {"join": False}
    task(tmp_path, data=data, embed=embed, review={"rows": 20, "audit": 0})
    page, labelled, points = page_of(tmp_path), np.flatnonzero(y >= 0), X / X.std(axis=0)
    assert len(page["questions"]) >= 20
    for question in page["questions"]:
        others = labelled[labelled != question["row"]]
        nearest = others[cdist(points[[question["row"]]], points[others])[0].argsort()[:4]]
        assert question["examples"] == [[row, y[row]] for row in nearest]
    assert page["label"] == "kind"
    assert {column["name"] for column in page["columns"][:2]} == {"y", "z"}


@pytest.mark.slow
def test_deep_pictures_are_shown_on_their_columns_scale(tmp_path):
    levels = [1000, 2000, 4000]
    photos = [encoded(Image.fromarray(np.full((40, 40), one, np.uint16))) for one in levels]
    data = {"path": write_table(tmp_path / "t.parquet", photo=photos), "image": "photo"}
    backbone = {"image": str(tiny_image_backbone(tmp_path / "backbone"))}
    task(tmp_path, task="suggest", data=data, backbone=backbone)
    page = page_of(tmp_path)
    files = (base64.b64decode(page["pictures"][page["rows"][row][0]]) for row in "012")
    shown = np.array([np.mean(Image.open(io.BytesIO(file))) for file in files])
    assert shown[2] > 240 and shown / shown[2] == pytest.approx([0.25, 0.5, 1], abs=0.02)


@pytest.mark.parametrize(
    "text, settings, name",
    [
        ("id,Churn\n0,No\n1,Yes\n", {}, "Churn"),
        ("Churn,customer\nNo,a\nYes,b\n", {"id": "customer"}, "Churn"),
        ("0,No\n1,Yes\n", {}, None),
        ("id,art,law\n0,1,0\n1,0,1\n", {}, None),
        ("id,art\n0,1\n1,0\n", {"label": ["art"], "target": "multilabel"}, None),
    ],
)
def test_a_file_of_labels_names_them(text, settings, name, tmp_path):
    (tmp_path / "labels.csv").write_text(text)
    settings = DataSettings(labels=str(tmp_path / "labels.csv"), **settings)
    assert label_name(settings, open_label_files(settings)) == name
