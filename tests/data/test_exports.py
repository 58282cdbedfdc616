"""The exports of Label Studio, doccano and Prodigy, and fastText's files, as rows and as labels."""

import json

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.config.data import DataSettings
from mdrl_scale.data.formats import limits
from mdrl_scale.review.excerpts import read_excerpts
from mdrl_scale.runtime.job import Job
from tests.support.tables import csv_of, labels_of, load, new_rows, refusal, write

TEXTS = [f'Note {n}, on a "thing"' for n in range(6)]
CLASSES = [["art"], ["law"], None, ["art"], None, ["deep_sea"]]
TAGS = [["art", "law"], ["law"], None, ["art"], None, ["deep_sea", "law"]]
NAMES = ["art", "deep_sea", "law"]


def lines(path, records):
    return write(path, "".join(json.dumps(record) + "\n" for record in records))


def annotation(choices, question="topic", **more):
    result = {"from_name": question, "type": "choices", "value": {"choices": choices}}
    return {"result": [result], "was_cancelled": False, "lead_time": 2.5, **more}


def task(number, annotations, **data):
    guess = [annotation(["guess"])]
    return {
        "id": number + 1,
        "data": data or {"text": TEXTS[number]},
        "annotations": annotations,
        "predictions": guess,
        "drafts": guess,
        "total_annotations": len(annotations),
    }


def studio(folder, labels):
    skipped = [annotation(["skipped"], was_cancelled=True)]
    tasks = [task(n, [annotation(own)] * 2 if own else skipped) for n, own in enumerate(labels)]
    return write(folder / "studio.json", json.dumps(tasks))


def flat_records(labels, spell=lambda value: value):
    for n, own in enumerate(labels):
        record = {"text": TEXTS[n], "id": n + 1, "annotator": "", "annotation_id": ""}
        for person in (1, 2) if own else ():
            topic = spell({"choices": own}) if own[1:] else own[0]
            kept = {"annotator": person, "annotation_id": 2 * n + person, "lead_time": n / 3}
            yield {**record, "topic": topic, **kept}
        yield from [record] * (not own)


def studio_min(folder, labels):
    return write(folder / "min.json", json.dumps(list(flat_records(labels))))


def studio_csv(folder, labels):
    frame = pd.DataFrame(flat_records(labels, json.dumps)).sort_index(axis=1)
    return write(folder / "studio.csv", frame.to_csv(index=False))


def doccano_records(labels, spell, comments):
    for n, own in enumerate(labels):
        yield {"id": n + 1, "text": TEXTS[n], "label": spell(own or []), **comments(own)}


def doccano(folder, labels):
    return lines(folder / "all.jsonl", doccano_records(labels, list, lambda _: {"Comments": []}))


def early_doccano(folder, labels):
    return lines(folder / "early.jsonl", doccano_records(labels, list, lambda _: {}))


def doccano_csv(folder, labels):
    records = doccano_records(labels, "#".join, lambda own: {"Comments": "sure" if own else ""})
    return write(folder / "all.csv", pd.DataFrame(records).to_csv(index=False))


def asked(n, answer, **more):
    hashes = {"_input_hash": -n, "_task_hash": n * n, "_annotator_id": answer}
    return {"text": TEXTS[n], **hashes, "answer": answer, "meta": {"score": n / 7}, **more}


def prodigy_choice(folder, labels):
    shown = {"options": [{"id": name, "text": name} for name in NAMES], "config": {"style": "x"}}
    answers = ["accept" if own else ("reject", "ignore")[n > 2] for n, own in enumerate(labels)]
    records = (asked(n, answers[n], accept=own or ["law"], **shown) for n, own in enumerate(labels))
    return lines(folder / "choice.jsonl", records)


def prodigy_binary(folder, labels):
    records = (
        asked(n, "ignore" if not own else "accept" if name in own else "reject", label=name)
        for name in NAMES
        for n, own in enumerate(labels)
        if own or name == NAMES[0]
    )
    return lines(folder / "binary.jsonl", records)


def fasttext(folder, labels):
    marks = ["".join(f"__label__{name} " for name in own or ()) for own in labels]
    return write(folder / "notes.train", "\r\n\n".join(map(str.__add__, marks, TEXTS)))


TOOLS = [
    *(studio, studio_min, studio_csv, doccano, early_doccano, doccano_csv),
    *(prodigy_choice, prodigy_binary, fasttext),
]


def given(data):
    if data.labels.target.name == "multiclass":
        return [None if name is None else [name] for name in labels_of(data)]
    assert ((data.labels.values < 0).all(axis=1) == (data.labels.values < 0).any(axis=1)).all()
    return [
        sorted(data.labels.target.classes[row == 1].tolist()) if row[0] >= 0 else None
        for row in data.labels.values
    ]


@pytest.mark.parametrize(("target", "labels"), [("multiclass", CLASSES), ("multilabel", TAGS)])
@pytest.mark.parametrize("tool", TOOLS)
def test_an_export_is_rows_of_texts_or_their_labels(tmp_path, tool, target, labels):
    path = tool(tmp_path, labels)
    named = {}
    if tool is early_doccano and target == "multilabel":  # it looks like any table of tags
        labels, named = [own or [] for own in labels], {"label": "label", "text": "text"}
    data = load(path, target=target, **named)
    assert given(data) == labels and data.labels.target.classes.tolist() == NAMES
    assert data.features.shape == (6, 0)
    assert data.content[0].take(np.arange(6)) == TEXTS

    frame = pd.DataFrame({"id": range(1, 8), "text": ["Another note", *TEXTS[::-1]]})
    rows = write(tmp_path / "rows.csv", frame.to_csv(index=False))
    for own_id in (None, "id"):  # the tool's ids are other ones
        data = load(rows, text="text", id=own_id, labels=path, target=target)
        assert given(data) == [None, *labels[::-1]]


@pytest.mark.parametrize("tool", [one for one in TOOLS if one is not prodigy_binary])
def test_several_labels_are_refused_as_classes(tmp_path, tool):
    assert "data.target=multilabel" in refusal(tool(tmp_path, TAGS))


@pytest.mark.parametrize("tool", [studio, fasttext])
def test_a_review_does_not_show_the_labels_as_a_column(tmp_path, tool):
    path = tool(tmp_path, CLASSES)
    shown = read_excerpts({2: 8}, load(path), DataSettings(path), Job())
    assert [name for name in shown.columns if name != "id"] == ["text"]
    assert load(path).label_name is None  # the page does not ask for a tool's `annotations`


def test_plain_lines_are_texts(tmp_path):
    path = fasttext(tmp_path, [None] * 6)
    assert load(path, text="text").content[0].take(np.arange(6)) == TEXTS
    table = write(tmp_path / "t.txt", "A title above it\ntext,x\na b,1.5\nc d,3\n")
    assert load(table, text="text").content[0].take(np.arange(2)) == ["a b", "c d"]


def test_annotators_are_settled_by_majority(tmp_path):
    votes = [["a", "a", "b"], ["a", "b"], ["b"], ["a", "a", "b"]]
    tasks = [task(n, [annotation([one]) for one in own]) for n, own in enumerate(votes)]
    tasks[3]["annotations"][2]["ground_truth"] = True
    path = write(tmp_path / "t.json", json.dumps(tasks))
    data = load(path, label="annotations", text="data.text", id="id")
    assert labels_of(data) == ["a", None, "b", "b"] and data.ids.to_pylist() == [1, 2, 3, 4]
    assert "disagree on 1 rows" in " ".join(data.notes)
    assert load(path, target="multilabel").labels.values.tolist() == [
        [1, 0],
        [-1, -1],
        [0, 1],
        [0, 1],
    ]


def test_one_of_several_questions_is_named(tmp_path):
    def answers(n):
        stars = {"from_name": "stars", "value": {"rating": n + 1}}
        return [{"result": [*annotation(["ab"[n % 2]])["result"], stars]}]

    tasks = [task(n, answers(n), text=TEXTS[n], key=f"k{n}") for n in range(3)]
    path = write(tmp_path / "t.json", json.dumps(tasks))
    assert "'topic', 'stars'. Name it with data.label" in refusal(path)
    assert labels_of(load(path, label="topic", text="text")) == ["a", "b", "a"]
    assert load(path, label="stars", target="regression").labels.values.tolist() == [1, 2, 3]
    rows = write(tmp_path / "rows.csv", csv_of(x=[0.5, 2, 7], key=["k2", "k9", "k1"]))
    assert "data.id" in refusal(rows, label="topic", labels=path)
    write(tmp_path / "t.json", json.dumps(tasks[1:]))
    assert labels_of(load(rows, label="topic", labels=path, id="key")) == ["a", None, "b"]


def test_an_export_on_one_long_line_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_LINE", 100)
    assert given(load(studio(tmp_path, CLASSES))) == CLASSES


def test_spans_are_refused(tmp_path):
    span = {"result": [{"value": {"start": 0, "end": 4, "labels": ["PER"]}}]}
    path = write(tmp_path / "t.json", json.dumps([task(0, [span]), task(1, [])]))
    assert "marks spans" in refusal(path)
    assert "marks spans" in refusal(doccano(tmp_path, [[[0, 4, "PER"]], None]))


def test_a_rejected_label_is_never_given(tmp_path):
    said = [
        (0, "art", "accept"),
        (1, "art", "reject"),
        (2, "law", "accept"),
        (3, "law", "accept"),
        (3, "law", "accept"),
        (3, "law", "reject"),
        (4, "law", "Reject "),
    ]
    records = [{"text": TEXTS[n], "label": label, "answer": answer} for n, label, answer in said]
    path = lines(tmp_path / "t.jsonl", [*records, {"text": TEXTS[5], "label": "art"}])
    assert labels_of(load(path, label="label")) == ["art", None, "law", None, None, None]
    table = [[1, -1], [0, -1], [-1, 1], [-1, -1], [-1, 0], [-1, -1]]
    assert load(path, label="label", target="multilabel").labels.values.tolist() == table

    path = lines(tmp_path / "odd.jsonl", [*records, {**records[0], "answer": "no"}])
    assert "line 8: the answer 'no'" in refusal(path, label="label")

    path = lines(tmp_path / "one.jsonl", [*records[:2], asked(2, "ignore", label="art")])
    assert labels_of(load(path)) == ["art", "not art", None]
    assert labels_of(load(path, label="answer")) == ["accept", "reject", None]


def test_other_tables_with_such_names_are_left_alone(tmp_path):
    quiz = [{"text": text, "label": "ab"[n % 2], "answer": "no"} for n, text in enumerate(TEXTS)]
    assert labels_of(load(lines(tmp_path / "t.jsonl", quiz), label="label")) == [*"ab"] * 3
    records = [{"text": TEXTS[n], "label": own} for n, own in enumerate([["a"], [], None])]
    data = load(lines(tmp_path / "t.jsonl", records), label="label", target="multilabel")
    assert data.labels.values.tolist() == [[1], [0], [-1]]


@pytest.mark.parametrize("named", ["answer", "y"])
def test_answers_that_are_not_about_the_labels_leave_a_table_plain(tmp_path, named):
    columns = {"answer": ["accept", "reject"] * 2, "label": [*"ppqq"], "y": [*"abba"]}
    path = write(tmp_path / "t.csv", csv_of(score=[0.5, 2, 7, 3], **columns))
    data = load(path, label=named)
    assert labels_of(data) == columns[named] and len(data.featuriser.input_names) == 3
    assert (new_rows(path, data.featuriser)[1] == data.features[:]).all()


@pytest.mark.parametrize("start", ["id,reason,label", "id,note,label"])
def test_a_column_of_the_data_in_a_label_file_rejects_nothing(tmp_path, start):
    rows = write(tmp_path / "t.csv", csv_of(x=[0.5, 2, 7], answer=["accept", "reject", "reject"]))
    labels = write(tmp_path / "l.csv", f"{start},answer\n0,audit,a,accept\n1,audit,b,reject\n")
    assert labels_of(load(rows, labels=labels)) == ["a", "b", None]


def test_a_review_of_an_export_is_no_export(tmp_path):
    review = write(tmp_path / "review.csv", "id,reason,label,answer\n2,label_next,law,reject\n")
    assert labels_of(load(prodigy_choice(tmp_path, CLASSES), labels=review))[2] == "law"


@pytest.mark.parametrize("subject", ["body", "id"])
def test_a_label_is_rejected_whatever_the_other_columns_are(tmp_path, subject):
    said = enumerate(zip("abab", ["accept"] * 3 + ["reject"], strict=True))
    records = [{subject: n, "label": label, "answer": answer} for n, (label, answer) in said]
    rows = write(tmp_path / "x.csv", csv_of(x=[0.5, 2, 7, 3], **{subject: range(4)}))
    data = load(rows, id=subject, labels=lines(tmp_path / "t.jsonl", records))
    assert labels_of(data) == ["a", "b", "a", None]


def test_a_reviewers_rejection_in_label_studio_gives_no_label(tmp_path):
    said = enumerate(zip("aba", ["accepted", "submitted", "rejected"], strict=True))
    tasks = [task(n, [annotation([one], last_action=last)]) for n, (one, last) in said]
    assert labels_of(load(write(tmp_path / "t.json", json.dumps(tasks)))) == ["a", "b", None]


def test_a_table_of_texts_and_tags_is_not_taken_for_doccanos(tmp_path):
    def table(cells):
        records = [{"id": n, "text": TEXTS[n], "label": own} for n, own in enumerate(cells)]
        return lines(tmp_path / "t.jsonl", records)

    several = {"label": "label", "text": "text", "target": "multilabel"}
    assert load(table([["a"], ["b"], []]), **several).labels.values.tolist() == [
        [1, 0],
        [0, 1],
        [0, 0],
    ]
    hot = [[1, 0, 0], [0, 1, 1], [0, 0, 0]]
    assert load(table(hot), **several).labels.values.tolist() == hot
    path = write(tmp_path / "t.csv", "id,text,label,Comments\n0,A b,a;b,\n1,C d,[],sure\n")
    assert load(path, **several).labels.values.tolist() == [[1, 1], [0, 0]]

    mostly_empty = table([["a"], ["b"], [], [], []])
    assert given(load(mostly_empty, **several)) == [["a"], ["b"], None, None, None]
    rows = write(tmp_path / "rows.csv", pd.DataFrame({"text": TEXTS}).to_csv(index=False))
    assert given(load(rows, labels=mostly_empty, **several)) == [["a"], ["b"], [], [], [], None]


@pytest.mark.parametrize("own_id", [None, "id"])
@pytest.mark.parametrize("edit", [lambda text: text.rstrip("!"), lambda text: ""])
def test_ids_join_labels_whose_texts_were_cleaned_or_left_out(tmp_path, own_id, edit):
    texts = ["", "ok", "ok!", *(f"Note {n}!" for n in range(7))]
    rows = write(tmp_path / "rows.csv", csv_of(id=range(10), text=texts))
    columns = {"id": range(2, 10), "text": list(map(edit, texts[2:])), "label": [*"ab"] * 4}
    data = load(rows, text="text", id=own_id, labels=write(tmp_path / "l.csv", csv_of(**columns)))
    assert labels_of(data) == [None, None, *"ab" * 4]


def test_an_array_takes_a_whole_export_in_order(tmp_path):
    rows = write(tmp_path / "x.npy", np.eye(6))
    assert given(load(rows, labels=studio(tmp_path, CLASSES))) == CLASSES
    assert "data.id" in refusal(rows, labels=studio(tmp_path, CLASSES[:5]))
    own = [{"id": row, "text": "Any", "label": [name]} for row, name in [(5, "a"), (0, "b")]]
    assert labels_of(load(rows, labels=lines(tmp_path / "own.jsonl", own))) == [
        "b",
        *[None] * 4,
        "a",
    ]


def test_doccanos_empty_lists_can_be_answers(tmp_path):
    data = load(doccano(tmp_path, TAGS), target="multilabel", unlabelled="")
    assert given(data) == [own or [] for own in TAGS]


def test_labels_find_copies_features_and_images(tmp_path):
    export = prodigy_choice(tmp_path, CLASSES[:2])
    frame = pd.DataFrame({"body": [TEXTS[1], TEXTS[2], TEXTS[0], TEXTS[1]]})
    rows = write(tmp_path / "rows.csv", frame.to_csv(index=False))
    assert labels_of(load(rows, text="body", labels=export)) == ["law", None, "art", "law"]
    export = prodigy_choice(tmp_path, CLASSES[:4])
    assert "line 4: its content matches no row" in refusal(rows, text="body", labels=export)

    tasks = [task(0, [annotation(["a"])], x=7, z="p"), task(1, [annotation(["b"])], x=0.5, z="q")]
    export = write(tmp_path / "t.json", json.dumps(tasks))
    rows = write(tmp_path / "rows.csv", csv_of(x=["0.50", 7, 7, 3], z=[*"qqpp"]))
    assert labels_of(load(rows, labels=export)) == ["b", None, "a", None]

    for name in ("a/1.png", "b/1.png", "b/my 2.png"):
        write(tmp_path / "images" / name, name)
    paths = ["/data/upload/3/0a1b2c3d-my_2.png", "/data/local-files/?d=images/a/1.png"]
    tasks = [task(n, [annotation(["xy"[n]])], image=path) for n, path in enumerate(paths)]
    export = write(tmp_path / "t.json", json.dumps(tasks))
    assert labels_of(load(tmp_path / "images", labels=export)) == ["y", None, "x"]


def test_fasttext_in_shards_with_labels_anywhere(tmp_path):
    write(tmp_path / "s/1.txt", "__label__1 , a, b\nc d\t__label__2\n")
    write(tmp_path / "s/2.txt", "__label__2\te f\ng h\n")
    data = load(tmp_path / "s")
    assert labels_of(data) == ["1", "2", "2", None]
    assert data.content[0].take(np.arange(3)) == ["a, b", "c d", "e f"]
    path = write(tmp_path / "t.tsv", "__label__a\tb c\n__label__d\te, f\n")
    assert labels_of(load(path)) == ["a", "d"]
    table = write(tmp_path / "t.txt", "kind\tx\n__label__a\t0.5\n__label__b\t2\n")
    assert labels_of(load(table, label="kind")) == ["__label__a", "__label__b"]


def test_rejected_cats_are_refused_and_the_advice_works(tmp_path):
    cats = [{"cats": {"art": n % 2, "law": 1 - n % 2}, "answer": "accept"} for n in range(6)]
    cats[4]["answer"] = "reject"
    settings = {"label": "cats", "text": "text", "target": "multilabel"}

    def file():
        records = [{"text": text} | one for text, one in zip(TEXTS, cats, strict=True)]
        return lines(tmp_path / "cats.jsonl", records)

    assert "the answer is 'reject'" in refusal(file(), **settings)
    cats[4] = {}
    assert load(file(), **settings).labels.values[3:5].tolist() == [[1, 0], [-1, -1]]
