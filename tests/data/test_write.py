import csv

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.output.results import write_results
from mdrl_scale.output.tables import write_csv
from mdrl_scale.predictions import SOURCES
from tests.support.tables import labels_of, load


def batch(ids, codes, classes):
    sources = list(SOURCES[: len(ids)])
    columns = {"id": ids, "label": classes[codes], "confidence": np.full(len(ids), 0.5, np.float32)}
    return pa.table(columns | {"source": sources, "far": [False] * len(ids)})


def write_predictions(folder, batches, **options):
    write_results(folder, ((table, table.select(["id"])) for table in batches), Ranks(), **options)


def cells_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_parquet_keeps_text_exactly_and_csv_disarms_it(tmp_path):
    classes = np.array(["+x", "é"])
    batches = [batch(["=1+1", "-5", "@a,b"], [0, 1, 0], classes), batch(["007"], [1], classes)]
    write_predictions(tmp_path, iter(batches), also_csv=True)
    assert pq.read_table(tmp_path / "predictions.parquet").to_pydict() == {
        "id": ["=1+1", "-5", "@a,b", "007"],
        "label": ["+x", "é", "+x", "é"],
        "confidence": [0.5] * 4,
        "source": ["given", "predicted", "unreached", "given"],
        "far": [False] * 4,
    }
    assert [row[:2] for row in cells_of(tmp_path / "predictions.csv")] == [
        ["id", "label"],
        ["'=1+1", "'+x"],
        ["-5", "é"],
        ["'@a,b", "'+x"],
        ["007", "é"],
    ]


@pytest.mark.parametrize(
    ("classes", "cell"),
    [
        (np.array([-1, 1], np.int8), "-1"),
        (np.array([-1.0, 2]), "-1.0"),
        (np.array([False, True]), "false"),
    ],
)
def test_labels_keep_their_type(tmp_path, classes, cell):
    write_predictions(tmp_path, [batch([3, 4], [0, 1], classes)], also_csv=True)
    table = pq.read_table(tmp_path / "predictions.parquet")
    assert table["label"].to_numpy().dtype == classes.dtype
    assert table["id"].type == pa.int64()
    assert cells_of(tmp_path / "predictions.csv")[1][1] == cell


def test_a_failure_leaves_earlier_files_and_success_leaves_a_csv_that_it_does_not_write(tmp_path):
    def failing():
        yield batch([9], [1], classes)
        raise OSError("disk full")

    classes = np.arange(2)
    write_predictions(tmp_path, [batch([3], [0], classes)], also_csv=True)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    for also_csv in (True, False):
        with pytest.raises(OSError, match="disk full"):
            write_predictions(tmp_path, failing(), also_csv=also_csv)
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
    write_predictions(tmp_path, [batch([3], [0], classes)], also_csv=False)
    # It may be the user's own. `replacing_results` removes it if an earlier job wrote it.
    assert (tmp_path / "predictions.csv").read_bytes() == before["predictions.csv"]


TEXT = st.text("=+-@'\" ,;\t\n1", max_size=4).map(lambda text: text + "x")


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    ids=st.lists(TEXT, min_size=4, max_size=4, unique=True),
    classes=st.lists(
        TEXT.map(str.strip), min_size=2, max_size=2, unique_by=lambda t: "".join(t.split())
    ),
)
def test_a_review_file_round_trips_and_holds_no_formula(tmp_path_factory, ids, classes):
    folder = tmp_path_factory.getbasetemp()
    pq.write_table(pa.table({"name": ids, "x": [1.0, 2, 4, 8]}), folder / "rows.parquet")
    labels = [classes[0], None, classes[1], classes[0]]
    review = {"id": ids, "reason": ["label_next"] * 4, "label": labels, "suggested": classes * 2}
    write_csv(folder / "review.csv", pa.table(review))
    for row in cells_of(folder / "review.csv"):
        assert not any(cell.lstrip(" ").startswith(tuple("=+-@\t\r")) for cell in row)
    dataset = load(folder / "rows.parquet", id="name", labels=str(folder / "review.csv"))
    assert labels_of(dataset) == labels
