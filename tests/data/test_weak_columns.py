import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.load import dataset_from_arrays, features, load_dataset
from mdrl_scale.review.files import Review
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from tests.support.ranks import on_ranks
from tests.support.tables import csv_of, labels_of, load, new_rows, refusal, write

X = np.arange(8).reshape(4, 2) / 7
VOTES = np.array([[0, -1], [1, 1], [-1, 2], [-1, -1]])
EXPECTED = [[0, 1, None, None], [None, 1, 2, None]]


def votes_of(data, several=False):
    """For each source and row, what it names, or None."""
    classes, votes = data.labels.target.classes, data.votes
    named = votes.named.toarray().reshape(len(data), len(votes.sources), len(classes))
    assert not named[~votes.cast.toarray()].any()

    def cell(row, source):
        names = classes[named[row, source]].tolist()
        return (names if several else names[0]) if votes.cast[row, source] else None

    return [[cell(row, n) for row in range(len(data))] for n in range(len(votes.sources))]


def table(tmp_path, name="t.csv", **columns):
    count = len(next(iter(columns.values())))
    return write(tmp_path / name, csv_of(x=np.arange(count) / 7, **columns))


def test_columns_vote_and_are_no_features(tmp_path):
    columns = {"rule_a": ["0.0", "1.0", "", "NA"], "rule_b": [-1, 1, 2, "ABSTAIN"]}
    path = table(tmp_path, **columns, rule_label=[0, "", "", 1])
    data = load(path, label="rule_label", weak="rule_*")
    assert (data.votes.sources, votes_of(data)) == (["rule_a", "rule_b"], EXPECTED)
    assert (
        labels_of(data) == [0, None, None, 1] and "Only weak labels name '2'" in data.warnings[0][0]
    )
    bare = table(tmp_path, "bare.csv", rule_label=[0, "", "", 1])
    assert data.key == load(bare, label="rule_label").key
    for new in path, bare:
        np.testing.assert_array_equal(new_rows(new, data.featuriser)[1], data.features[:])
    alone = load_dataset(DataSettings(path, weak=[*columns], ignore="rule_label"), Job())
    assert votes_of(alone) == EXPECTED and alone.labels.target.classes.dtype == int
    assert not alone.labels.labelled.any() and not alone.warnings


@pytest.mark.parametrize("weak", ["rule_a", "rule_*", "by.*"])
def test_a_json_object_of_tags_is_one_source_by_name_or_by_glob(tmp_path, weak):
    votes = [{"art": True, "law": False}, {"art": True, "law": True}, None]
    cells = [{"by": {"rule": one}} if weak == "by.*" else {"rule_a": one} for one in votes]
    lines = "\n".join(json.dumps({"x": n / 7} | cell) for n, cell in enumerate(cells))
    path = write(tmp_path / "t.jsonl", lines)
    data = load_dataset(DataSettings(path, weak=weak, target="multilabel"), Job())
    assert votes_of(data, several=True) == [[["art"], ["art", "law"], None]]


def test_shards_and_arrays_give_the_same_votes(tmp_path):
    frame = pd.DataFrame({"x": X[:, 0], "a": pd.array(EXPECTED[0], float), "b": VOTES[:, 1]})
    for part in 0, 1:
        frame[2 * part : 2 * part + 2].to_parquet(tmp_path / f"part-{part}.parquet", index=False)
    np.savez(tmp_path / "all.npz", x=X, a=VOTES[:, 0], b=VOTES[:, 1])
    for name in "part-*.parquet", "all.npz":
        assert votes_of(load(tmp_path / name, weak=["a", "b"])) == EXPECTED


def read_on(ranks, folder):
    features.SHARED_SPILL_BYTES = 0
    job = Job(ranks=ranks, cache=folder / "cache")
    return votes_of(load(folder / "part-*.csv", job, weak="rule_*", classes=["0", "1", "2"]))


@pytest.mark.slow
def test_ranks_that_share_the_parsing_all_get_every_vote(tmp_path):
    for part, votes in enumerate(np.split(VOTES, 2)):
        lines = csv_of(x=[part + 0.5, part + 0.7], rule_a=votes[:, 0], rule_b=votes[:, 1])
        write(tmp_path / f"part-{part}.csv", lines)
    assert on_ranks(2, read_on, tmp_path) == [EXPECTED] * 2


def test_answers_outlast_new_votes_and_a_sort(tmp_path):
    # The rows come in identical pairs, which a fingerprint tells apart by their other columns.
    frame = pd.DataFrame({"x": np.arange(40) // 2 / 7, "rule_a": "a", "rule_b": ["a", "b"] * 20})
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    settings = DataSettings(str(path), weak="rule_*")
    asked = [Question(row, "label_next") for row in range(0, 40, 4)]
    Review.of(asked, load_dataset(settings, Job()), settings, Job()).write(tmp_path, Job())
    answers = tmp_path / "answers.csv"
    pd.read_csv(tmp_path / "review.csv").assign(label="b").to_csv(answers, index=False)
    frame.loc[:11, "rule_a"] = "b"
    frame.assign(rule_c="a")[::-1].to_csv(path, index=False)
    data = load(path, weak="rule_*", labels=str(answers))
    assert (19 - np.flatnonzero(data.labels.labelled) // 2).tolist() == [*range(18, -1, -2)]


def test_minus_one_and_usual_words_vote_if_they_are_classes(tmp_path):
    path = table(tmp_path, kind=[-1, "none", "", ""], rule=[-1, "None", "skip", "?"])
    settings = {"label": "kind", "weak": "rule", "unlabelled": "skip"}
    assert votes_of(load(path, **settings)) == [["-1", "none", None, None]]
    with pytest.raises(InputError, match="-1 was read as no label"):
        dataset_from_arrays(X, weak=[1, -1, 1, None])
    data = dataset_from_arrays(X, weak=[1, -1, 1, None], classes=[-1, 1])
    assert votes_of(data) == [[1, -1, 1, None]]


def test_a_vote_outside_the_list_abstains():
    data = dataset_from_arrays(X, weak=VOTES, classes=[0, 1])
    assert votes_of(data) == [EXPECTED[0], [None, 1, None, None]]
    assert "2 in 'weak_1'" in data.warnings[0][0]


def test_a_cell_may_hold_tags(tmp_path):
    path = table(tmp_path, a=["art;law", "[]", "", "sea"], b=["-1", "Law", "abstain", "sea|art"])
    data = load_dataset(DataSettings(path, weak=["a", "b"], target="multilabel"), Job())
    expected = [[["art", "law"], [], None, ["sea"]], [None, ["law"], None, ["art", "sea"]]]
    assert votes_of(data, several=True) == expected
    data = load(path, weak=["a", "b"], target="multilabel", classes=["art", "law"])
    assert [one[3] for one in votes_of(data, several=True)] == [None, ["art"]]
    data = dataset_from_arrays(X, weak=dict(zip("ab", expected, strict=True)), target="multilabel")
    assert votes_of(data, several=True) == expected
    lists = [["art"], ["law"]] * 2
    assert votes_of(dataset_from_arrays(X, weak=lists, target="multilabel"), True) == [lists]


@pytest.mark.parametrize(
    ("weak", "message"),
    [
        ("note", "texts, ids or scores"),
        ("score", "texts, ids or scores"),
        ("customer", "texts, ids or scores"),
        ("code", "none of these is a class"),
        (["zero", "one"], "none of these is a class"),
        ("kind", "also named in another setting"),
        ("rule_*", "has no column"),
    ],
)
def test_a_column_of_no_labels_is_refused(tmp_path, weak, message):
    rows = range(60)
    columns = {"note": [f"row {n}" for n in rows], "score": [n % 25 / 32 for n in rows]}
    columns["customer"] = [f"c{n % 30}" if n else "owl" for n in rows]
    columns |= {"code": [0, 1] * 30, "zero": [0, ""] * 30, "one": [1, ""] * 30}
    path = table(tmp_path, kind=["owl", "wren", ""] * 20, **columns)
    assert message in refusal(path, label="kind", weak=weak)


def test_a_rule_may_name_a_rare_class_that_the_labels_missed(tmp_path):
    path = table(tmp_path, kind=["owl", "wren", ""] * 20, rule=[*[""] * 59, "lark"])
    assert load(path, label="kind", weak="rule").labels.counts.tolist() == [0, 20, 20]


@pytest.mark.parametrize(
    "weak",
    [
        VOTES,
        VOTES.tolist(),
        np.where(VOTES < 0, np.nan, VOTES),
        pd.DataFrame(VOTES),
        pd.DataFrame({"a": pd.array(EXPECTED[0], "Int64"), "b": pd.Categorical(EXPECTED[1])}),
        pl.DataFrame(dict(zip("ab", EXPECTED, strict=True))),
        pa.table(EXPECTED, names=["a", "b"]),
        {"a": ["0", "1.0", "", "nan"], "b": VOTES[:, 1]},
    ],
)
def test_python_gives_votes_in_many_forms(weak):
    assert votes_of(dataset_from_arrays(X, [0, 1, -1, -1], weak=weak)) == EXPECTED


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_of_x_that_vote_are_no_features(frame):
    votes = {"rule_a": VOTES[:, 0], "rule_b": VOTES[:, 1]}
    rows = frame({"x": X[:, 0], **votes})
    for weak in [*votes], "rule_*", frame(votes):
        data = dataset_from_arrays(rows, weak=weak)
        assert (votes_of(data), data.featuriser.input_names) == (EXPECTED, ["x"])
    named_alike = dataset_from_arrays(rows, weak={"x": ["a", "b", None, "a"]})
    assert "x" in named_alike.featuriser.input_names
    with pytest.raises(InputError, match=r"lengths differ.* a column for each source"):
        dataset_from_arrays(rows, weak=VOTES.T)
