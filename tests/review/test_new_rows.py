"""`task=predict` asks about its doubtful and unknown rows, and the answers find them again."""

import csv
import itertools

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats import chunks
from mdrl_scale.errors import InputError
from mdrl_scale.load import load_dataset
from mdrl_scale.runtime.job import Job
from tests.support.command import metrics
from tests.support.content import FILLERS
from tests.support.labelling import clusters, predictions, review, saved, task
from tests.support.threads import on_threads

X, Y, _ = clusters(apart=3, per_class=15)
NEW, _, TRUTH = clusters(apart=3, seed=1)
STRANGE = np.arange(0, 300, 15)
NEW[STRANGE, 4] += 30
TRUTH[STRANGE] = 3
NAMED = {"graph": {"name": "knn", "k": 10}, "propagate": {"name": "harmonic"}, "rounds": 1}
ASKING = {"new_rows": True, "rows": 12}


def predict(output, model, rows, size=1, **settings):
    settings = {"task": "predict", "model": str(model), "review": ASKING} | settings
    settings["data"] = {"path": str(rows)}
    for result in on_threads(size, lambda ranks: task(output, ranks, **settings)):
        if isinstance(result, Exception):
            raise result
    return output


def answer(folder, label_of):
    lines = [line | {"label": label_of(int(line["id"]))} for line in review(folder)]
    with (folder / "answers.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(lines)
    return {int(line["id"]): line["label"] for line in lines}


def labels_from(first, **settings):
    labels = load_dataset(DataSettings(**settings), Job()).labels
    rows = np.flatnonzero(labels.labelled[first:])
    return dict(zip(rows.tolist(), labels.target.classes[labels.values[first + rows]], strict=True))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")
    old = pd.DataFrame(X, columns=list("abcde")).assign(site="x", private="p")
    old["kind"] = [f"c{y}" if y >= 0 else None for y in Y]
    old.to_csv(folder / "old.csv", index=False)
    new = pd.DataFrame(NEW, columns=list("abcde")).assign(private="q")
    new.rename(columns=str.upper).to_csv(folder / "new.csv", index=False)
    pd.concat([old, new.assign(site="x")]).to_csv(folder / "both.csv", index=False)
    data = {"path": str(folder / "old.csv"), "label": "kind", "ignore": "private"}
    task(folder / "run", data=data, **NAMED)
    return folder


def test_no_review_is_written_unless_it_is_asked_for(folder, tmp_path):
    predict(tmp_path, folder / "run", folder / "new.csv", review={})
    assert not list(tmp_path.glob("review*"))


def test_it_asks_about_unknown_and_unaccepted_rows_on_any_ranks(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    one, three = (predict(tmp_path / str(n), folder / "run", folder / "new.csv", n) for n in (1, 3))
    lines, found = review(one), predictions(one)
    rows = [int(line["id"]) for line in lines]
    assert len(set(rows)) == 12 and not found["accept"][rows].any()
    assert [line["id"] for line in review(three)] == [line["id"] for line in lines]
    unknown = [int(line["id"]) for line in review(one, "unknown_group")]
    assert found["unknown"][unknown].all() and np.isin(unknown, STRANGE).sum() >= 3
    for line in review(one, "label_next"):
        assert line["suggested"] == found["label"][int(line["id"])]
    assert [float(line["A"]) for line in lines] == pytest.approx(NEW[rows, 0])
    assert "PRIVATE" not in lines[0]  # which the run ignored


def test_the_answers_find_their_rows_once_those_join_the_data(folder, tmp_path):
    predict(tmp_path, folder / "run", folder / "new.csv")
    given = answer(tmp_path, lambda row: f"c{TRUTH[row]}")
    data = {"path": str(folder / "both.csv"), "label": "kind", "ignore": "private"}
    assert labels_from(len(X), labels=str(tmp_path / "answers.csv"), **data) == given


def test_texts_are_shown_and_followed(tiny, tmp_path):
    texts = [" ".join(words) for words in itertools.permutations(FILLERS, 3)][:120]
    old = pd.DataFrame({"text": texts[:80], "kind": ["cat", "dog"] * 5 + [None] * 70})
    old.to_csv(tmp_path / "old.csv", index=False)
    (new := pd.DataFrame({"text": texts[80:]})).to_csv(tmp_path / "new.csv", index=False)
    pd.concat([old, new]).to_csv(tmp_path / "both.csv", index=False)
    data = {"path": str(tmp_path / "old.csv"), "label": "kind", "text": "text"}
    task(tmp_path / "run", data=data, backbone=tiny, **NAMED)
    out = predict(tmp_path / "out", tmp_path / "run", tmp_path / "new.csv")
    assert all(line["text"] == texts[80 + int(line["id"])] for line in review(out))
    given = answer(out, lambda row: ("cat", "dog")[row % 2])
    data |= {"path": str(tmp_path / "both.csv"), "labels": str(out / "answers.csv")}
    assert labels_from(80, **data) == given


def test_a_model_of_numbers_from_an_array_is_reviewed(tmp_path):
    data = saved(tmp_path, path=X, labels=np.where(Y >= 0, X[:, 0], np.nan))
    task(tmp_path / "run", data=data | {"target": "regression"}, **NAMED)
    np.save(rows := tmp_path / "new.npy", NEW)
    pd.DataFrame(NEW, columns=list("abcde")).to_csv(tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match="could not find their rows again"):
        predict(tmp_path / "out", tmp_path / "run", tmp_path / "new.csv")
    out = predict(tmp_path / "out", tmp_path / "run", rows)
    assert len(review(out)) == 12
    for line in review(out, "label_next"):
        label = predictions(out)["label"][int(line["id"])]
        assert float(line["suggested"]) == pytest.approx(label, abs=1e-2)


def test_totals_of_new_rows_add_up_on_any_ranks(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    one, three = (predict(tmp_path / str(n), folder / "run", folder / "new.csv", n) for n in (1, 3))
    totals = metrics(one)["totals"]
    assert sum(total["count"] for total in totals.values()) == pytest.approx(len(NEW), abs=1)
    for code, (name, total) in enumerate(totals.items()):
        assert total["interval"][0] <= (code == TRUTH).sum() <= total["interval"][1]
        assert metrics(three)["totals"][name]["count"] == pytest.approx(total["count"], abs=1)


def test_one_partition_of_rows_with_no_ids_is_reviewed_and_found_among_all(tmp_path):
    old = pd.DataFrame(X, columns=list("abcde")).assign(kind=np.where(Y >= 0, Y, None))
    new = pd.DataFrame(NEW, columns=list("abcde")).assign(kind=None)
    data = {"path": str(tmp_path / "rows"), "label": "kind"}
    for day, rows in enumerate([old[:150], old[150:], new]):
        if rows is new:
            task(tmp_path / "run", data=data, **NAMED)
        (tmp_path / f"rows/day={day}").mkdir(parents=True)
        rows.to_csv(tmp_path / f"rows/day={day}/part.csv", index=False)
    output = predict(tmp_path / "new", tmp_path / "run", tmp_path / "rows/day=2")
    given = answer(output, lambda row: int(TRUTH[row]))
    assert labels_from(len(X), labels=str(output / "answers.csv"), **data) == given
