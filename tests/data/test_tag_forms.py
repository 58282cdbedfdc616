"""The tags in a cell are the same whatever parts them, wraps them or prints them."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mdrl_scale.labels.reading.kinds import has_several_labels
from mdrl_scale.load import dataset_from_arrays
from tests.support.content import write_table
from tests.support.tables import labels_of, load, refusal, write

NAMES = ["art", "law", "med"]
TABLE = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1], [1, 1, 1], [-1] * 3]


def cells_of(spell):
    return [None if row[0] < 0 else spell(row) for row in TABLE]


def tags_of(row):
    return [name for name, yes in zip(NAMES, row, strict=True) if yes]


def answers_of(row):
    return dict(zip(NAMES, row, strict=True))


def saved(path, cells, **others):
    columns = {"x": np.sqrt(np.arange(len(cells)) + 2).tolist(), "tags": cells, **others}
    if path.suffix == ".parquet":
        return write_table(path, **columns)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if path.suffix == ".jsonl":
        return write(path, "\n".join(map(json.dumps, rows)))
    return write(path, pd.DataFrame(rows).to_csv(index=False))


def read(path, **settings):
    data = load(path, **{"label": "tags", "target": "multilabel", **settings})
    return data.labels.target.classes.tolist(), data.labels.values.tolist()


def tags_read(tmp_path, cells, **settings):
    names, table = read(saved(tmp_path / "t.csv", cells), **settings)
    return [[name for name, yes in zip(names, row, strict=True) if yes > 0] for row in table]


@pytest.mark.parametrize(
    "spell",
    [
        *(mark.join for mark in ("#", " # ", " ", "\n", "/", " + ", " & ", "，", "、")),
        *(mark.join for mark in (":", "\\", " - ", " and ")),
        lambda tags: (";" if tags == ["art", "med"] else ",").join(tags),
        lambda tags: ("," if tags == ["art", "med"] else ";").join(tags),
        lambda tags: "{" + ", ".join(f"{name} -> {int(name in tags)}" for name in NAMES) + "}",
        lambda tags: "{" + ", ".join(f"{name}={name in tags}" for name in NAMES) + "}",
        lambda tags: ";".join([", ".join(tags[:2]), *tags[2:]]),
        lambda tags: "".join(f"<{tag}>" for tag in tags),
        lambda tags: f"c({json.dumps(tags)[1:-1]})",
        lambda tags: "{" + ",".join([*tags[:-1], f'"{tags[-1]}"']) + "}",
        lambda tags: repr(np.array(tags, object)),
        lambda tags: repr(list(np.array(tags))),
        lambda tags: json.dumps({"choices": tags}) if tags[1:] else tags[0],
        lambda tags: str({"choices": tags}),
        lambda tags: json.dumps(dict.fromkeys(tags, True)),
        tuple,
        set,
        frozenset,
    ],
)
def test_any_spelling_of_a_cell_gives_the_same_tags(tmp_path, spell):
    path = saved(tmp_path / "t.csv", cells_of(lambda row: str(spell(tags_of(row)))))
    names, table = read(path)
    assert sorted(names) == NAMES
    assert np.array(table)[:, np.argsort(names)].tolist() == TABLE


STRUCTURES = [
    (list, [0, 1, 2]),
    (lambda row: list(map(bool, row)), [0, 1, 2]),
    (lambda row: list(map(float, row)), [0, 1, 2]),
    (answers_of, NAMES),
    (lambda row: {"cats": answers_of(map(float, row))}, NAMES),
    (lambda row: {"choices": tags_of(row)}, NAMES),
    (lambda row: [{"name": tag} for tag in tags_of(row)], NAMES),
]


@pytest.mark.parametrize(("spell", "names"), STRUCTURES)
@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_lists_of_flags_and_objects_as_a_column_a_file_or_truth(tmp_path, spell, names, ending):
    cells = cells_of(spell)
    path = saved(tmp_path / f"t.{ending}", cells, real=cells)
    data = load(path, label="tags", truth="real", target="multilabel")
    assert (
        data.labels.target.classes.tolist(),
        data.labels.values.tolist(),
        data.truth.tolist(),
    ) == (names, TABLE, TABLE)
    assert data.featuriser.input_names == ["x"]
    labels = saved(tmp_path / f"l.{ending}", cells[::-1], id=list(range(8))[::-1])
    assert read(write(tmp_path / "x.npy", np.eye(8)), labels=labels) == (names, TABLE)


@pytest.mark.parametrize(("spell", "names"), STRUCTURES[:-1])
@pytest.mark.parametrize("hold", [list, pd.Series])
def test_lists_of_flags_and_mappings_in_python(spell, names, hold):
    y = hold(cells_of(spell))
    data = dataset_from_arrays(np.eye(8), y, target="multilabel")
    assert has_several_labels(y) and (
        data.labels.target.classes.tolist(),
        data.labels.values.tolist(),
    ) == (names, TABLE)


@pytest.mark.parametrize("mark", [";", " ", ""])
def test_flags_with_no_brackets(tmp_path, mark):
    cells = cells_of(lambda row: mark.join(map(str, row)))
    assert read(saved(tmp_path / "t.csv", cells)) == ([0, 1, 2], TABLE)


def test_the_tags_0_and_1_are_not_flags(tmp_path):
    path = saved(tmp_path / "t.jsonl", [[0, 1], [0], [1], []])
    assert read(path) == ([0, 1], [[1, 1], [1, 0], [0, 1], [0, 0]])
    answers = write(tmp_path / "a.csv", "id,label\n1,0;1\n2,1;0\n")
    assert read(path, labels=answers)[1] == [[1, 1]] * 3 + [[0, 0]]
    assert read(saved(tmp_path / "t.jsonl", [[0, 1], [1, 0]]))[1] == [[0, 1], [1, 0]]


def test_what_an_object_leaves_out_is_unknown(tmp_path):
    cells = [{"art": 1, "law": 0}, {"art": 0}, {"law": 1}, {}]
    expected = (["art", "law"], [[1, 0], [0, -1], [-1, 1], [-1, -1]])
    assert read(saved(tmp_path / "t.jsonl", cells)) == expected
    maps = pa.array([list(one.items()) for one in cells], pa.map_(pa.string(), pa.int8()))
    assert read(write_table(tmp_path / "t.parquet", x=[0.5, 2, 3, 5], tags=maps)) == expected


@pytest.mark.parametrize(
    "tags",
    [
        [["Doe, Jo"], ["Doe, Al", "Doe, Jo"], ["Roe, Al"], ["Roe, Jo"], ["Doe, Al"]],
        [["deep"], ["sea"], ["deep sea"], ["deep", "sea"]],
        [["France", "Paris, France"], ["France"], ["Paris, France"], ["Lyon, France"]],
        [["billing issue"], ["login issue"], ["delivery issue"]],
        [["C#"], ["C", "F#"], ["CI/CD"], ["C++"], ["R&D"], ["room #4"]],
        [["1.1", "1.10"], ["1.10"], ["1.1", "2"]],
        [["bar#cost"], ["bar#mood", "food#cost"], ["food#mood"], ["wine#cost"], ["wine#mood"]],
        [["art"], ["art", "art law"], ["art law"], ["law"]],
        [["art"], ["art", "law"], ["old art"], ["old law"], ["new art"], ["new law"]],
        [["<b>"], ["<b>", "<i>"]],
    ],
)
def test_marks_inside_names_stay(tmp_path, tags):
    assert tags_read(tmp_path, list(map(";".join, tags))) == tags


def test_hashes_part_tags_or_begin_them(tmp_path):
    assert tags_read(tmp_path, ["C##Java", "C#"]) == [["C#", "Java"], ["C#"]]
    assert tags_read(tmp_path, ["#art #law", "#law"]) == [["#art", "#law"], ["#law"]]


def test_a_mark_in_doubt_is_refused_and_the_setting_settles_it(tmp_path):
    several = {"label": "tags", "target": "multilabel"}
    cells = ["clear primary", "haze primary", "clear primary water", "haze water"]
    message = refusal(saved(tmp_path / "t.csv", cells), **several)
    assert "line 2" in message and "data.separator=space" in message
    assert tags_read(tmp_path, cells, separator="space") == [cell.split() for cell in cells]
    review = write(tmp_path / "review.csv", "id,reason,label\n0,audit,new tag;water\n")
    assert tags_read(tmp_path, cells, separator="space", labels=review)[0] == ["new tag", "water"]

    more = write(tmp_path / "more.csv", "id,label\n0,haze;clear\n")
    assert tags_read(tmp_path, cells, separator="space", labels=more)[0] == ["clear", "haze"]

    cells = ["art;law", "law", "art, rare", "law;med"]
    assert "line 4: ',' in 'art, rare'" in refusal(saved(tmp_path / "t.csv", cells), **several)
    assert tags_read(tmp_path, cells, separator=";")[2] == ["art, rare"]

    cells = ["art", "law", "art,med", "art & law", "law & med"]
    assert "'&' in 'art & law'" in refusal(saved(tmp_path / "t.csv", cells), **several)
    assert tags_read(tmp_path, cells, separator=",")[2:4] == [["art", "med"], ["art & law"]]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([[0, 1, 1], [1, 0, 0], [1, 0]], "line 3: the other cells are lists of 3"),
        ([[0, 1, 1], [1, 0, 0], [1, 2, 0]], "line 3, column '1': '2' is neither"),
        ([[0.1, 0.9], [0.7, 0.2]], "'0.1' is neither yes nor no"),
        ([{"art": 0.8, "law": 0.1}, None], "'0.8' is neither yes nor no"),
        ([[[0, 4, "PER"]], []], "is no list of labels"),
        ([[{"start": 0, "end": 4, "label": "PER"}], []], "is no list of labels"),
    ],
)
def test_other_structures_make_no_labels(tmp_path, cells, words):
    assert words in refusal(saved(tmp_path / "t.jsonl", cells), label="tags", target="multilabel")


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([["art"], ["law"], [], None], ["art", "law", None, None]),
        ([[7], [3], []], [7, 3, None]),
        ([{"choices": ["art"]}, {"choices": ["law"]}, None], ["art", "law", None]),
        ([{"art": 1, "law": 0}, {"art": 0, "law": 1}, {"art": 0, "law": 0}], ["art", "law", None]),
    ],
)
def test_a_structure_that_names_one_label_is_a_class(tmp_path, ending, cells, expected):
    assert labels_of(load(saved(tmp_path / f"t.{ending}", cells), label="tags")) == expected


@pytest.mark.parametrize("cells", [["[UNK]", "[PAD]"], ["[0, 5]", "[5, 9]"], ["[0, 1]", "[1, 2]"]])
def test_classes_in_brackets_stay(tmp_path, cells):
    assert labels_of(load(saved(tmp_path / "t.csv", cells), label="tags")) == cells


@pytest.mark.parametrize(
    ("cells", "answers", "expected"),
    [
        (["1.1", "1.10", "2"], ["1.10", "1.1"], ["1.1", "1.10", "2", "1.10", "1.1"]),
        (["1.2", "1.10", "2"], ["1.1", "2.0"], ["1.2", "1.10", "2", "1.10", "2"]),
        (["1.1", "1.2", "2"], ["1.10", "1.1"], ["1.1", "1.2", "2", "1.10", "1.1"]),
        (["0.25", "0.50", "1.00"], ["0.5", "1"], [0.25, 0.5, 1, 0.5, 1]),
        (["0.25", "0.5", "1"], ["0.50", "1.00"], [0.25, 0.5, 1, 0.5, 1]),
    ],
)
def test_a_last_zero_tells_codes_apart_but_not_numbers(tmp_path, cells, answers, expected):
    path = saved(tmp_path / "t.csv", [*cells, None, None])
    labels = write(tmp_path / "a.csv", "id,label\n3,{}\n4,{}\n".format(*answers))
    assert labels_of(load(path, label="tags", labels=labels)) == expected


def test_prices_are_still_refused_as_classes(tmp_path):
    path = saved(tmp_path / "t.csv", ["12.50", "3.25", "7.1", "8", None])
    assert "looks continuous" in refusal(path, label="tags")


def test_a_full_stop_or_an_odd_space_makes_no_new_label_or_category(tmp_path):
    cities = ["Lyon.", "Bern", "Lyon", "Bern"]
    data = load(
        saved(tmp_path / "t.csv", [">50K", ">50K.", "low", None], city=cities), label="tags"
    )
    assert labels_of(data) == [">50K", ">50K", "low", None]
    assert data.features[:][:, 1:].tolist() == [[0, 1], [1, 0]] * 2
    assert tags_read(tmp_path, ["deep\xa0sea;art", "art."]) == [["art", "deep sea"], ["art"]]
