"""The rows' content in review.csv, and that the file still reads back."""

import csv
import datetime
import decimal
import gzip
import json
import uuid

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats import chunks
from mdrl_scale.load import load_dataset
from mdrl_scale.review.files import Review
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from tests.support.browser import rows_of
from tests.support.content import encoded, picture, write_photos, write_table
from tests.support.ranks import on_ranks

OURS = ["id", "reason", "label", "suggested", "current", "confidence", "score", "group", "draw"]
TEXTS = [
    *("one, two; three | four", "a\nb\n\nc", 'say "hi"', "=1+1", "naïve 女", "id,reason,label"),
    *("# a note", "tab\there", "x;y;z\nx;y;z", "a receipt\nTotal, 5"),
]


def reviewed(folder, path, asked, job=None, **settings):
    settings, job = DataSettings(path=str(path), **settings), job or Job()
    data = load_dataset(settings, job, need_labels=False)
    questions = [one if isinstance(one, Question) else Question(one, "label_next") for one in asked]
    Review.of(questions, data, settings, job).write(folder, job)
    return rows_of(folder / "review.csv") if job.ranks.first else None


def content(row):
    return {name: cell for name, cell in list(row.items())[len(OURS) :] if name != "fingerprint"}


def write_rows(path, rows, encoding="utf-8", delimiter=","):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(list(row))
        book.save(path)
    else:
        with path.open("w", newline="", encoding=encoding) as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def labels_read(path, answers, **settings):
    settings = DataSettings(path=str(path), labels=str(answers), **settings)
    labels = load_dataset(settings, Job()).labels
    return [str(labels.target.classes[code]) if code >= 0 else "" for code in labels.values]


def test_columns_come_as_written_without_those_that_give_the_answer_away(tmp_path):
    rows = [["", "key", "price", "code", "kind", "real", "secret"]]
    rows += [[n, f"k{n}", f"{n},50 €", f"00{n % 3}", "ab"[n % 2], "a", n] for n in range(9)]
    asked = [
        Question(5, "suspect_label", 0, 1, 0.123456, 0.9),
        Question(2, "unknown_group", group=3),
        Question(7, "audit", 0, 1, 0.5),
    ]
    settings = {"id": "KEY", "label": "kind", "truth": "real", "ignore": "secret"}
    path = write_rows(tmp_path / "t.csv", rows, delimiter=";")
    found = reviewed(tmp_path, path, asked, **settings)
    assert list(found[0]) == [*OURS, "price", "code"]
    assert [list(row.values()) for row in found] == [
        ["k5", "suspect_label", "", "a", "b", "0.1235", "0.9", "", "", "5,50 €", "002"],
        ["k2", "unknown_group", "", "", "", "", "", "3", "", "2,50 €", "002"],
        ["k7", "audit", "", "", "", "", "", "", "", "7,50 €", "001"],
    ]


def test_typed_cells_are_readable_and_bytes_vectors_and_nests_are_left_out(tmp_path):
    path = write_table(
        tmp_path / "t.parquet",
        x=pa.array([0.1, 2.5, None], pa.float32()),
        day=[datetime.date(2024, 1, n) for n in (1, 2, 3)],
        kind=pa.array(["u", "v", "u"]).dictionary_encode(),
        cost=[decimal.Decimal("1.50"), None, decimal.Decimal("2.25")],
        key=pa.array([uuid.UUID(int=n).bytes for n in range(3)], pa.uuid()),
        broken=pa.array([b"caf\xe9\0", b"", b"b"]).view(pa.string()),
        blob=[b"a", b"b", b"c"],
        vector=[[1.0, 2.0], [2.0, 1.0], [0.0, 3.0]],
        spelt=[str([n + 0.5] * 30) for n in range(3)],
        nest=[{"a": n} for n in "abc"],
    )
    assert content(reviewed(tmp_path, path, [0], features=["x", "vector"])[0]) == {
        **{"x": "0.1", "day": "2024-01-01", "kind": "u", "cost": "1.50"},
        **{"key": str(uuid.UUID(int=0)), "broken": "caf\ufffd\\x00"},
    }


def test_a_wide_table_keeps_its_text_and_its_features_and_a_long_text_is_cut(tmp_path):
    columns = {f"c{n}": [n, 0.5, 2] for n in range(300)}
    path = write_table(tmp_path / "t.parquet", **columns, body=["w " * 9000, "a\n" * 3000, "b"])
    long, tall = map(content, reviewed(tmp_path, path, [0, 1], text="body", features="c299"))
    assert list(long) == ["body", *(f"c{n}" for n in range(49)), "c299"]
    assert len(long["body"]) == 10_000 and tall["body"] == "a\n" * 200 + "…"
    assert list(content(reviewed(tmp_path, path, [2])[0]))[-2:] == ["c48", "body"]


def test_only_a_narrow_array_is_shown_and_with_its_own_values(tmp_path):
    X = np.array([[1e9 + n, n / 4] for n in range(6)])
    np.savez(tmp_path / "narrow.npz", X=X, y=np.arange(6) % 2)
    scipy.sparse.save_npz(tmp_path / "sparse.npz", scipy.sparse.csr_matrix(X))
    np.save(tmp_path / "wide.npy", np.eye(30))
    for name, label in ("narrow.npz", "y"), ("sparse.npz", None):
        found = reviewed(tmp_path, tmp_path / name, [5, 1], label=label)
        assert list(content(found[0]).values()) == ["1000000005.0", "1.25"]
    assert list(reviewed(tmp_path, tmp_path / "wide.npy", [3])[0]) == [*OURS, "fingerprint"]


def test_an_image_is_given_by_its_path_and_never_by_its_folder_or_bytes(tmp_path):
    write_photos(tmp_path / "photos")
    (row,) = reviewed(tmp_path, tmp_path / "photos", [0])
    assert content(row) == {"image": str(tmp_path / "photos" / row["id"])}
    images = [encoded(picture("red", n)) for n in range(3)]
    named = [{"bytes": one, "path": f"{n}.png"} for n, one in enumerate(images)]
    path = write_table(tmp_path / "t.parquet", bare=images, named=named)
    assert content(reviewed(tmp_path, path, [2], image=["bare", "named"])[0]) == {"named": "2.png"}


@pytest.mark.parametrize("form", ["csv", "csv.gz", "xlsx", "jsonl", "parquet"])
def test_rows_agree_with_the_data_across_shards_blank_lines_and_batches(
    form, tmp_path, monkeypatch
):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 128)
    (tmp_path / "rows").mkdir()
    for shard in range(3):
        path = tmp_path / f"rows/part-{shard}.{form}"
        records = [{"x": n + 0.5, "note": f"n\n{n}"} for n in range(30 * shard, 30 * shard + 30)]
        rows = [["x", "note"], *(list(one.values()) for one in records)]
        rows[10:10] = [["", ""], [], ["x", "note"]]
        if form == "parquet":
            pq.write_table(pa.Table.from_pylist(records), path, row_group_size=7)
        elif form == "jsonl":
            path.write_text("\n\n".join(map(json.dumps, records)))
        elif write_rows(path, rows).suffix == ".gz":
            path.write_bytes(gzip.compress(path.read_bytes()))
    asked = [89, 0, 9, 10, 29, 30, 61]
    found = reviewed(tmp_path, tmp_path / "rows", asked)
    assert [content(row) for row in found] == [{"x": f"{n}.5", "note": f"n\n{n}"} for n in asked]


def test_an_empty_row_among_texts_keeps_its_number(tmp_path):
    rows = [["body", "label"], ["first text", "a"], ["", ""], ["third text", "b"], ["the last", ""]]
    found = reviewed(tmp_path, write_rows(tmp_path / "t.csv", rows), [3, 1], label="label")
    assert [row["body"] for row in found] == ["the last", ""]


def test_reading_stops_after_the_last_row_and_lost_data_is_only_a_warning(tmp_path):
    for shard in range(2):
        write_rows(tmp_path / f"t{shard}.csv", [["x", "z"], *([n + 0.5, n % 2] for n in range(9))])
    settings, job = DataSettings(path=str(tmp_path / "t*.csv")), Job()
    data = load_dataset(settings, job, need_labels=False)
    (tmp_path / "t1.csv").write_text("other,columns\n1,2\n")
    assert Review.of([Question(8, "audit")], data, settings, job).table["x"].to_pylist() == ["8.5"]
    assert "without their content" not in str(job.warnings)
    assert "known only by their number" in str(job.warnings)
    assert Review.of([Question(9, "audit")], data, settings, job).table.column_names == OURS
    assert "without their content" in str(job.warnings)


@pytest.mark.parametrize(
    "name, encoding, delimiter",
    [
        ("a.csv", "gb18030", ","),
        ("a.csv", "utf-8-sig", ";"),
        ("a.txt", "utf-16", "\t"),
        ("a.xlsx", None, None),
    ],
)
def test_the_filled_file_reads_back_after_a_spreadsheet(name, encoding, delimiter, tmp_path):
    rows = [["n", "body"], *enumerate(TEXTS)]
    path = write_rows(tmp_path / "t.csv", rows, "gb18030")
    settings = {"id": "n", "text": "body", "encoding": "gb18030"}
    found = reviewed(tmp_path, path, range(len(TEXTS)), **settings)
    assert [row["body"] for row in found] == [text.replace("=", "'=") for text in TEXTS]
    labels = ["", *"ababababa"]
    filled = [(row | {"label": label}).values() for row, label in zip(found, labels, strict=True)]
    answers = write_rows(tmp_path / name, [found[0], *filled], encoding, delimiter)
    assert labels_read(path, answers, **settings) == labels


@pytest.mark.parametrize("label, key", [("group", "score"), ("kind", "name")])
def test_no_column_passes_for_the_label_or_the_id(label, key, tmp_path):
    names = ["ID", "Label", " reason", "target", "current", "a;b", "a|b", "label (data)"]
    columns = {name: ["p;q", "r;s", "p;q", "r;s"] for name in names}
    path = write_table(
        tmp_path / "t.parquet", **columns, **{key: [*"wxyz"], label: ["a", "b", None, None]}
    )
    asked = [Question(row, "unknown_group", 0, 0, 0.5, 0.5, 1) for row in (2, 3)]
    found = reviewed(tmp_path, path, asked, label=label, id=key)
    assert list(content(found[0])) == [
        *("ID (data)", "Label (data)", "reason (data)", "target (data)", "current (data)"),
        *("a b", "a b (data)", "label (data) (data)"),
    ]
    filled = [found[0], *((row | {"label": "b"}).values() for row in found)]
    answers = write_rows(tmp_path / "answers.csv", filled)
    assert labels_read(path, answers, label=label, id=key) == [*"abbb"]


def test_only_a_file_with_answers_is_kept_and_the_page_names_it(tmp_path):
    numbered = {str(n): np.arange(10) * 1.5 + n for n in (3, 7, 8)}
    path = write_table(tmp_path / "t.parquet", key=[*"abcdefghij"], **numbered, body=TEXTS)
    settings = {"id": "key", "text": "body"}
    for _ in range(2):
        found = reviewed(tmp_path, path, range(10), **settings)
    assert not list(tmp_path.glob("review-answered-*"))
    filled = [found[0], (found[0] | {"label": "a"}).values()]
    answers = write_rows(tmp_path / "review.csv", filled, delimiter=";")
    reviewed(tmp_path, path, [1], labels=str(answers), **settings)
    (kept,) = tmp_path.glob("review-answered-*")
    assert f"data.labels=[{kept},answers-" in (tmp_path / "review.html").read_text()


def files_written(ranks, folder, sources):
    chunks.CHUNK_BYTES, before = 256, chunks.CHUNK_BYTES
    found, output = [], folder / f"on-{ranks.size}"
    try:
        for path, settings, count in sources:
            asked = [Question(row, "label_next", examples=[(1, 0)]) for row in range(count)[::-2]]
            reviewed(output, folder / path, asked, Job(ranks=ranks), label="label", **settings)
            if ranks.first:
                found += [(output / name).read_text() for name in ("review.csv", "review.html")]
    finally:
        chunks.CHUNK_BYTES = before
    return found


def test_two_ranks_write_what_one_does(tmp_path):
    rows = [["x", "body", "label"], *([n / 2, f"text\n{n}", "ab"[n % 2]] for n in range(99))]
    for shard in range(3):
        write_rows(tmp_path / f"t{shard}.csv", [*rows[:20], ["", "", ""], *rows[20 + shard :]])
    images = [encoded(picture("red", n)) for n in range(9)]
    write_table(tmp_path / "t.parquet", photo=images, label=[*"abababab", None])
    np.savez(tmp_path / "t.npz", X=np.arange(18.0).reshape(9, 2), label=np.arange(9) % 2)
    sources = [("t*.csv", {}, 294), ("t0.csv", {"text": "body"}, 99)]
    sources += [("t.parquet", {}, 9), ("t.npz", {}, 9)]
    alone = files_written(Job().ranks, tmp_path, sources)
    assert on_ranks(2, files_written, tmp_path, sources)[0] == alone
    assert '"text\n98"' in alone[0] and alone[5].count('"/9j/') == 6
