"""Ids on their way through a spreadsheet: kept, or refused where they were changed."""

import csv
import json

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mdrl_scale.review.questions import Question
from mdrl_scale.review.table import as_table, write_table
from mdrl_scale.runtime.job import Job
from tests.support.tables import csv_of, labels_of, load, refusal, write

BASE = 5_480_000_000_000_000
CHANGED = [
    *("123456789012", "5480000000000011", "1" * 25, "007", "-0", "1E5", "12e34567", "1.50"),
    *("1,000", "5%", "$5", "(5)", "+5", "3-4", "3/4", "1.2.2024", "2024-01-05", "12:30", "1 pm"),
    *("18+", "1:1234567", "$-1"),
    *("2024-01-05T10:00:00", "MAR1", "Sept2", "1-Mar", "March 1", "OKT4", "true", "=1+1", "'007"),
]
ORDINARY = [
    *("0", "7", "-5", "12345678901", "S017", "A-1734", "lark", "may", "marker1", "1a", "img_001"),
    *("a.jpg", "2024-001", "550e8400-e29b-41d4-a716-446655440000", "o'clock", "'tis", "女"),
]


def rows(tmp_path, ids):
    pq.write_table(pa.table({"id": ids, "x": np.arange(len(ids)) + 0.5}), tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


def dense(tmp_path, base=BASE):
    return write(tmp_path / "t.csv", csv_of(id=[base + n for n in range(40)], x=np.arange(40) / 3))


def saved(path, **columns):
    """Numbers stay numbers, and text stays text."""
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in (list(columns), *zip(*columns.values(), strict=True)):
            book.active.append([None, *row])
        book.save(path)
    elif path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    elif path.suffix == ".jsonl":
        write(path, "\n".join(map(json.dumps, pa.table(columns).to_pylist())))
    else:
        write(path, csv_of(**columns))
    return str(path)


def answers(path, ids):
    return saved(path, id=ids, label=["ab"[n % 2] for n in range(len(ids))])


def review_ids(tmp_path, path):
    data = load(path, id="id")
    table = as_table(data, [Question(row, "label_next") for row in range(len(data.labels.values))])
    write_table(tmp_path, table, Job())
    with (tmp_path / "review.csv").open(newline="", encoding="utf-8") as file:
        return [row["id"] for row in csv.DictReader(file)]


def test_a_review_marks_just_the_ids_that_a_spreadsheet_would_change(tmp_path):
    written = review_ids(tmp_path, rows(tmp_path, CHANGED + ORDINARY))
    assert written == [f"'{name}" for name in CHANGED] + ORDINARY
    assert review_ids(tmp_path, rows(tmp_path, [3, BASE])) == ["3", f"'{BASE}"]
    assert review_ids(tmp_path, rows(tmp_path, [3.0, 0.5])) == ["3.0", "'0.5"]


@pytest.mark.parametrize(
    "ids",
    [
        CHANGED + ORDINARY,
        [BASE + 10, BASE + 11, 5],
        [2**63 - 1, 2**63 - 2, -BASE],
        pa.array([2**64 - 1, 2**64 - 2], pa.uint64()),
        [0.5, 2.0, BASE + 1.0],
        np.array(["2024-01-05", "2024-05-01"], "datetime64[D]"),
    ],
)
@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_a_review_is_read_back(tmp_path, ids, name):
    path = rows(tmp_path, ids)
    given = answers(tmp_path / name, review_ids(tmp_path, path)[::-1])
    assert labels_of(load(path, id="id", labels=given))[::-1] == list("ab" * 50)[: len(ids)]


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("a.csv", [BASE + 10, BASE + 20]),
        ("a.csv", [BASE + 10, BASE + 10]),
        ("a.csv", [BASE + 40, BASE + 10]),
        ("a.csv", [f"{BASE + 10}.0", f"{BASE + 20}.0"]),
        ("a.csv", ["5.48E+15", "5.48E+15"]),
        ("a.csv", ['"5,48E+15"', BASE + 11]),
        ("a.csv", [BASE + 10, f"'{BASE + 21}"]),
        ("a.xlsx", [BASE + 10, BASE + 20]),
        ("a.xlsx", [BASE + 10, str(BASE + 21)]),
        ("a.jsonl", [BASE + 10, BASE + 20]),
        ("a.parquet", [BASE + 10.0, BASE + 20.0]),
        ("a.parquet", np.float32([BASE + 10, BASE + 20])),
    ],
)
def test_rounded_answers_are_refused(tmp_path, name, ids):
    given = answers(tmp_path / name, ids)
    message = refusal(dense(tmp_path), id="id", labels=given)
    first = {"a.jsonl": "line 1:", "a.parquet": "row 0 "}.get(name, "line 2:")
    for words in (given, first, "rounded", "15 digits", "as text"):
        assert words in message


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("a.csv", [BASE + 10, BASE + 21]),
        ("a.csv", [f"'{BASE + 10}", f"'{BASE + 20}"]),
        ("a.xlsx", [str(BASE + 10), str(BASE + 20)]),
        ("a.xlsx", [BASE + 10, BASE + 21]),
        ("a.parquet", [BASE + 10, BASE + 20]),
        ("a.parquet", [BASE + 10.0, BASE + 21.0]),
    ],
)
def test_intact_answers_are_read(tmp_path, name, ids):
    data = load(dense(tmp_path), id="id", labels=answers(tmp_path / name, ids))
    assert np.flatnonzero(data.labels.values >= 0).tolist() == [
        10,
        int(float(str(ids[1]).strip("'"))) - BASE,
    ]


def test_an_unanswered_row_vouches_for_the_others(tmp_path):
    ids = [BASE + 10, BASE + 20, BASE + 33]
    given = saved(tmp_path / "a.csv", id=ids, label=["a", "b", ""])
    assert (load(dense(tmp_path), id="id", labels=given).labels.values >= 0).sum() == 2


@pytest.mark.parametrize("ids", [[BASE, BASE + 10, BASE + 20], [BASE, BASE + 1000, BASE + 2003]])
def test_ids_that_no_other_could_have_become_are_read(tmp_path, ids):
    data = load(rows(tmp_path, ids), id="id", labels=answers(tmp_path / "a.xlsx", ids[:2]))
    assert labels_of(data) == ["a", "b", None]


def test_zero_padded_ids_are_rounded_like_any_others(tmp_path):
    path = rows(tmp_path, [f"00{BASE + n}" for n in range(30)])
    given = answers(tmp_path / "a.csv", [BASE + 10, BASE + 20])
    assert "rounded" in refusal(path, id="id", labels=given)


@pytest.mark.parametrize(("name", "kind"), [("a.parquet", float), ("a.csv", int)])
def test_ids_that_went_through_a_double_are_refused(tmp_path, name, kind):
    base = 2**54
    ids = [base + 1 + 4 * n for n in range(9)]
    given = answers(tmp_path / name, [kind(float(one)) for one in ids])
    assert "rounded" in refusal(dense(tmp_path, base), id="id", labels=given)
    data = load(dense(tmp_path, base), id="id", labels=answers(tmp_path / name, ids))
    assert np.flatnonzero(data.labels.values >= 0).tolist() == [one - base for one in ids]


def test_truth_and_edges_are_checked_too(tmp_path):
    path, good = dense(tmp_path), answers(tmp_path / "a.csv", [BASE + 1, BASE + 2])
    truth = answers(tmp_path / "truth.xlsx", [BASE + 10, BASE + 20])
    assert "truth.xlsx" in refusal(path, id="id", labels=good, truth=truth)
    for name in ("e.csv", "e.xlsx"):
        edges = saved(tmp_path / name, source=[BASE, BASE], target=[BASE + 10, BASE + 20])
        assert "rounded" in refusal(path, id="id", edges=edges)
        edges = saved(tmp_path / name, source=[BASE, BASE], target=[BASE + 10, BASE + 21])
        assert load(path, id="id", edges=edges).edges[0].indices.tolist() == [10, 21]
    edges = write(tmp_path / "e.npy", np.float32([[2**24, 2**24 + 3, 0.5]]))
    assert "rounded" in refusal(dense(tmp_path, 2**24), id="id", edges=edges)


@pytest.mark.parametrize("cell", ["01-Mar", "1.00E+05", "100000"])
def test_an_id_that_became_a_date_or_a_number_is_explained(tmp_path, cell):
    given = answers(tmp_path / "a.csv", [cell, "TP53"])
    path = rows(tmp_path, ["MAR1", "1E5", "TP53"])
    assert "turned it into a number or a date" in refusal(path, id="id", labels=given)


@pytest.mark.parametrize(
    ("name", "ids", "rounded"),
    [
        ("t.xlsx", [BASE + 10, BASE + 1230], True),
        ("t.xlsx", [1.23456789012345e18, 2.23456789012345e18], True),
        ("t.csv", ["1.23457E+15", "2.23457E+15"], True),
        ("t.parquet", [2.0**60, 2.0**61], True),
        ("t.xlsx", [BASE + 10, BASE + 1231], False),
        ("t.xlsx", [str(BASE + 10), str(BASE + 1230)], False),
        ("t.csv", [BASE + 10, BASE + 1230], False),
    ],
)
def test_the_datas_own_rounded_ids_are_named(tmp_path, name, ids, rounded):
    load(saved(tmp_path / name, id=ids, x=[0.5, 2]), job := Job(), id="id")
    assert ["rounded" in one["message"] for one in job.warnings] == [True] * rounded
    if rounded:
        twice = saved(tmp_path / name, id=[*ids, ids[0]], x=[0.5, 2, 3])
        assert "repeated" in refusal(twice, id="id") and "rounded" in refusal(twice, id="id")
