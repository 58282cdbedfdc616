from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from tests.support.tables import csv_of, labels_of, load, write


@pytest.fixture
def read(tmp_path):
    """Load 40 rows, of which the last two have a label, with a file for each keyword."""
    path = write(tmp_path / "t.csv", csv_of(x=np.arange(40) / 7, kind=[*[""] * 38, "a", "b"]))

    def read(settings=None, **files):
        texts = {
            name: "\n".join(["id,label,reason", *text.split()]) for name, text in files.items()
        }
        paths = [write(tmp_path / f"{name}.csv", text + "\n") for name, text in texts.items()]
        return load(path, label="kind", labels=paths, **settings or {})

    return read


def test_only_a_majority_gives_a_label_in_any_order_of_files(read, tmp_path):
    files = {"al": "0,a, 1,a, 2,a, 3,a,", "bo": "0,A, 1,b, 2,b, 3,b,", "cy": "1,b, 3,c, 4,c,"}
    for order in permutations(files):
        data = read(**{name: files[name] for name in order})
        assert [str(one).lower() for one in labels_of(data)[:5]] == ["a", "b", "none", "none", "c"]
        assert sorted(data.answers.conflicts) == [1, 2, 3]
        said = {file: text.lower() for file, text in data.answers.conflicts[2].items()}
        assert said == {str(tmp_path / "al.csv"): "a", str(tmp_path / "bo.csv"): "b"}


def test_an_answer_to_the_conflict_settles_it(read):
    files = {"al": "0,a,audit 1,a,audit", "bo": "0,b,audit 1,a,audit"}
    answers = read(**files).answers
    assert (answers.audit.tolist(), answers.skipped.tolist()) == ([1], [0])
    assert [*read(**files, judge="0,,conflict").answers.conflicts] == [0]
    for data in read(**files, judge="0,b,conflict"), read(judge="0,b,conflict", **files):
        assert labels_of(data)[0] == "b" and not data.answers.conflicts and not data.warnings
        assert data.answers.audit.tolist() == [0, 1]


def test_corrections_are_no_conflicts(read, tmp_path):
    data = read(al="0,a, 1,a, 38,b,", later="0,b,suspect_label 1,b,correction 39,a,")
    assert [labels_of(data)[row] for row in (0, 1, 38, 39)] == ["b", "b", "b", "a"]
    assert not data.answers.conflicts
    array, fixes = (
        write(tmp_path / "y.npy", np.arange(40) % 2),
        write(tmp_path / "f.csv", "id,y\n0,1"),
    )
    assert labels_of(load(tmp_path / "t.csv", labels=[array, fixes]))[0] == 1


def test_two_people_may_differ_on_a_suspect(read):
    data = read(al="38,a,suspect_label 0,a,", bo="38,b,suspect_label")
    assert labels_of(data)[38] is None and [*data.answers.conflicts] == [38]


def test_each_tag_has_its_own_majority(read):
    data = read({"target": "multilabel"}, al="0,a;b, 1,a;b, 2,b,", bo="0,a, 1,a, 2,b,", cy="1,a;b,")
    assert data.labels.values[:3].tolist() == [[1, -1], [1, 1], [0, 1]]
    assert [*data.answers.conflicts[0].values()] == ["a;b", "a"]
    assert data.answers.agreement[0]["agreement"] == pytest.approx(1 / 3)


def test_agreement_is_cohens_kappa(read):
    al, bo = np.random.default_rng(0).choice([*"abc"], (2, 30), p=[0.6, 0.3, 0.1])
    lines = [[f"{row},{one}," for row, one in enumerate(said)] for said in (al, bo)]
    files = {
        "al": " ".join(lines[0]),
        "bo": " ".join(lines[1][:4:-1]),
        "cy": "31,a,",
        "di": "31,a,",
    }
    pair, certain = read(**files).answers.agreement
    assert (pair["rows"], pair["agreement"]) == (25, pytest.approx(np.mean(al[5:] == bo[5:])))
    assert pair["kappa"] == pytest.approx(cohen_kappa_score(al[5:], bo[5:]))
    assert (certain["agreement"], certain["kappa"]) == (1, None)


def test_a_model_picks_even_the_first_rows_if_the_classes_are_listed(tmp_path):
    path = write(tmp_path / "t.csv", csv_of(x=np.arange(9) / 7))
    picked = "id,reason,label\n0,label_next,a\n1,label_next,b\n"
    for more, expected in ("", []), ("2,audit,\n", [0, 1]), ("2,sources_disagree,a\n", [0, 1, 2]):
        data = load(path, labels=write(tmp_path / "a.csv", picked + more), classes=["a", "b"])
        assert data.answers.suggested.tolist() == expected
