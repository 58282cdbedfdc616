"""polars keeps text and bytes in Arrow's view types, which few of Arrow's functions accept."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from mdrl_scale.config.data import DataSettings
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.review.excerpts import read_excerpts
from mdrl_scale.runtime.job import Job
from tests.support.tables import labels_of, load

TEXTS = ["a text that is too long to lie in its view", "short one", "a third"]
IMAGES = [b"\x89PNG" + text.encode() for text in TEXTS]
NEWEST = {"compat_level": pl.CompatLevel.newest()}
FRAME = pl.DataFrame(
    {
        "key": [b"a", b"b", b"\xff"],
        "text": TEXTS,
        "bytes": [text.encode() for text in TEXTS],
        "words": [text.split() for text in TEXTS],
        "image": IMAGES,
        "record": [{"bytes": image, "path": "a.png"} for image in IMAGES],
        "kind": pl.Series(["x", None, "y"], dtype=pl.Categorical),
        "tags": [["x", "y"], None, ["y"]],
    }
)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("text", "text"),
        ("text", "bytes"),
        ("text", "words"),
        ("image", "image"),
        ("image", "record"),
    ],
)
def test_a_file_of_views_is_read_and_shown(tmp_path, kind, name):
    FRAME.write_ipc(path := tmp_path / "t.arrow", **NEWEST)
    assert pa.ipc.open_file(path).schema.field("image").type == pa.binary_view()
    settings = {"label": "kind", "id": "key", "features": name, kind: name}
    data = load(path, **settings)
    assert labels_of(data) == ["x", None, "y"] and data.ids.to_pylist() == ["a", "b", "ff"]
    assert data.content[0].take(np.arange(3)) == (TEXTS if kind == "text" else IMAGES)
    shown = read_excerpts({1: 8}, data, DataSettings(str(path), **settings), Job())
    assert shown.of(1).cells["text"] == TEXTS[1]


def test_views_in_memory():
    table = FRAME.to_arrow(**NEWEST)
    X = table.select(["kind", "text", "record"])
    data = dataset_from_arrays(X, table["tags"], text="text", image="record", target="multilabel")
    assert data.labels.values.tolist() == [[1, 1], [-1, -1], [0, 1]]
    assert [one.take(np.arange(3)) for one in data.content] == [TEXTS, IMAGES]
    assert labels_of(dataset_from_arrays(np.eye(3), table["kind"])) == ["x", None, "y"]
