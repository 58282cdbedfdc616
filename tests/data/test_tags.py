"""Several labels a row, in the forms that people save them."""

import json

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.data.formats.lists import join_tags, separator_of, split_tags
from mdrl_scale.tasks.explain import _given
from tests.support.content import write_table
from tests.support.tables import load, refusal, write

LISTS = [["art", "deep sea"], ["law"], None, [], ["deep sea", "law", "art"], None]
NAMES = ["art", "deep sea", "law"]
TABLE = np.array([[1, 1, 0], [0, 0, 1], [-1] * 3, [0, 0, 0], [1, 1, 1], [-1] * 3])
X = {"x": [0.5, 1.5, 2.5, 3.25, 4.5, 5.0]}


def read(path, **settings):
    data = load(path, target="multilabel", **settings)
    return data.labels.target.classes.tolist(), data.labels.values.tolist()


def saved(path, options=(), **columns):
    pd.DataFrame(columns).to_csv(path, index=False, **dict(options))
    return str(path)


@pytest.mark.parametrize(
    "spell",
    [
        *(lambda tags, mark=mark: mark.join(tags) or "[]" for mark in (";", "|", ",", " ; ", ", ")),
        lambda tags: "".join(f"{tag};" for tag in tags * 2) or "[]",
        json.dumps,
        str,
        lambda tags: str(np.array(tags)),
        lambda tags: f"[{', '.join(tags)}]",
    ],
)
@pytest.mark.parametrize("options", [{}, {"sep": ";", "encoding": "utf-16"}])
def test_tags_in_a_cell(tmp_path, spell, options):
    cells = [None if tags is None else spell(tags) for tags in LISTS]
    path = saved(tmp_path / "t.csv", options, **X, tags=cells)
    assert read(path, label="tags") == (NAMES, TABLE.tolist())


def test_a_column_of_lists(tmp_path):
    lines = (json.dumps({"x": x, "tags": tags}) for x, tags in zip(X["x"], LISTS, strict=True))
    paths = write(tmp_path / "t.jsonl", "\n".join(lines))
    for path in paths, write_table(tmp_path / "t.parquet", **X, tags=LISTS):
        assert read(path, label="tags") == (NAMES, TABLE.tolist())


def test_numbers_as_tags_stay_numbers_and_spellings_merge(tmp_path):
    path = write_table(tmp_path / "t.parquet", x=[0.5, 1.5, 2.5], tags=[[10, 2], [2], None])
    assert read(path, label="tags") == ([2, 10], [[1, 1], [1, 0], [-1, -1]])
    path = saved(tmp_path / "t.csv", x=[0.5, 1.5, 2.5], tags=["Art;law", "art ", "LAW"])
    assert read(path, label="tags") == (["Art", "law"], [[1, 1], [1, 0], [0, 1]])


@pytest.mark.parametrize(
    "words", [(0, 1, None), (0, 1, -1), ("No", "yes", ""), (False, True, None), ("n", "Y", "NA")]
)
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_columns_of_yes_and_no_with_unknown_cells(tmp_path, words, ending):
    table = TABLE.copy()
    table[0, 2] = table[4, 0] = -1
    columns = {name: [words[cell] for cell in table[:, n]] for n, name in enumerate(NAMES)}
    path = (saved if ending == "csv" else write_table)(tmp_path / f"t.{ending}", **X, **columns)
    assert read(path, label=NAMES) == (NAMES, table.tolist())
    assert load(path, label=NAMES, target="multilabel").features.shape[1] == 1


def test_label_files_and_a_later_one_overrides_only_what_it_says(tmp_path):
    path = saved(tmp_path / "t.csv", **X)
    array = write(tmp_path / "y.npy", TABLE)
    assert read(path, labels=array) == ([0, 1, 2], TABLE.tolist())
    tags = write(tmp_path / "a.csv", "id,label\n4,deep sea;law;art\n0,art;deep sea\n1,law\n3,[]\n")
    assert read(path, labels=tags) == (NAMES, TABLE.tolist())
    cells = write(tmp_path / "b.csv", "id,art,law,reason\n0,no,,correction\n2,,yes,\n")
    expected = TABLE.copy()
    expected[0, 0], expected[2, 2] = 0, 1
    assert read(path, labels=[tags, cells]) == (NAMES, expected.tolist())


def test_an_empty_list_may_mean_no_label_yet(tmp_path):
    path = write_table(tmp_path / "t.parquet", **X, tags=[["a"], ["b"], [], [], [], []])
    ((message, advice),) = load(path, label="tags", target="multilabel").warnings
    assert "4 empty lists" in message and "data.unlabelled" in advice
    assert read(path, label="tags", unlabelled="[]")[1] == [[1, 0], [0, 1], *[[-1, -1]] * 4]


def test_as_classes_tags_keep_their_old_meaning_with_a_warning(tmp_path):
    path = saved(tmp_path / "t.csv", **X, tags=["a;b", "a", "b", "a;b", None, "b;c"])
    data = load(path, label="tags")
    assert data.labels.target.classes.tolist() == ["a", "a;b", "b", "b;c"]
    assert "'a;b'" in data.warnings[0][0] and "data.target=multilabel" in data.warnings[0][1]
    path = saved(tmp_path / "t.csv", **X, tags=["Doe, Jo", "Roe, Al", None] * 2)
    assert not load(path, label="tags").warnings


def test_refusals_name_the_cause_and_the_way_out(tmp_path):
    columns = {"a": [1, 0, "maybe", 1, 0, 0], "b": [0, 1] * 3, "c": [None] * 6, "d": [1] * 6}
    path, several = saved(tmp_path / "t.csv", **X, **columns), {"target": "multilabel"}
    assert "line 4, column 'a': 'maybe'" in refusal(path, label=["a", "b"], **several)
    assert "says yes or no to 'c'" in refusal(path, label=["b", "c"], **several)
    assert "nothing to learn" in refusal(path, label=["d"], **several)
    assert "'e'" in refusal(path, label=["b", "e"], **several)
    assert "data.target=multilabel" in refusal(path, label=["a", "b"])
    lists = write_table(tmp_path / "t.parquet", **X, tags=LISTS)
    assert "data.target=multilabel" in refusal(lists, label="tags")
    assert "data.target=multilabel" in refusal(path, labels=write(tmp_path / "y.npy", TABLE))


def test_any_tags_come_back_from_their_cell():
    random, letters = np.random.default_rng(0), list("ab ;|,[]{}\"'\\é中")
    for _ in range(500):
        drawn = ("".join(random.choice(letters, random.integers(1, 5))).strip() for _ in range(3))
        tags = list(filter(None, drawn))[: random.integers(4)]
        cell = join_tags(tags)
        assert split_tags(cell, separator_of([cell])) == tags


def test_names_with_commas_keep_their_warning_of_a_slip(tmp_path):
    names = [f"{last}, {first}" for last in ("Smith", "Jones") for first in ("John", "Mary")]
    cells = [*names * 5, "Smith, Jhon", None]
    data = load(saved(tmp_path / "t.csv", x=np.sqrt(range(22)), tags=cells), label="tags")
    ((message, advice),) = data.warnings
    assert "'Smith, Jhon'" in message and "'Smith, John'" in message + advice


def test_typed_answers_may_mix_their_marks_and_none_is_queried(tmp_path):
    path = write_table(tmp_path / "t.parquet", **X, tags=LISTS)
    typed = saved(tmp_path / "a.csv", id=[2, 5, 3], label=["art;law", "Law, art", "none"])
    data = load(path, label="tags", labels=typed, target="multilabel")
    assert data.labels.target.classes.tolist() == [*NAMES, "none"]
    assert data.labels.values[[2, 5]].tolist() == [[1, 0, 1, 0]] * 2
    assert "'none'" in data.warnings[0][0] and "[]" in data.warnings[0][1]


def test_what_may_not_mean_what_it_seems_is_told_of(tmp_path):
    def loaded(cells, **settings):
        path = saved(tmp_path / "t.csv", x=np.sqrt(range(len(cells))), tags=cells)
        return load(path, label="tags", target="multilabel", **settings)

    assert "write []" in " ".join(loaded(["a", "b", "a;b", None]).notes)
    assert "write []" not in " ".join(loaded(["a", "b", "[]", None]).notes)
    assert "exactly one label" in loaded(["a", "b", None] * 10).warnings[0][0]
    regions = ["EU", "NA", "NA;EU", "[]", None]
    assert "'NA' alone" in loaded(regions).warnings[0][0]
    kept = loaded(regions, unlabelled="")
    assert kept.labels.values[1].tolist() == [0, 1] and not kept.warnings


def test_confirming_a_partly_known_row_leaves_its_unknown_cells_unknown(tmp_path):
    path = saved(tmp_path / "t.csv", **X, a=[1, 0, 1, 1, 1, 0], b=[*[None] * 4, 0, 1])
    lines = "0,suspect_label,a\n1,suspect_label,[]\n2,suspect_label,[]\n3,audit,a\n"
    answers = write(tmp_path / "answers.csv", f"id,reason,label\n{lines}")
    found = read(path, label=["a", "b"], labels=answers)[1]
    assert found[:4] == [[1, -1], [0, -1], [0, 0], [1, 0]]
    labels = load(path, label=["a", "b"], target="multilabel").labels
    explained = list(_given(labels.take(np.array([0, 4]))))
    assert explained == [{"label": "a", "unknown": ["b"]}, {"label": "a"}]
