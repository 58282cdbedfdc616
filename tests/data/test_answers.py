import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.data import load_dataset
from mdrl_scale.runtime.job import Job

HEADER = "id,reason,label\n"


def read(tmp_path, *files, label="kind"):
    rows = "".join(f"r{n},{n / 7},{'ab'[n % 2] * (n < 4)}\n" for n in range(20))
    (tmp_path / "rows.csv").write_text(f"name,x,{label}\n{rows}")
    paths = [tmp_path / f"pass{number}.csv" for number in range(len(files))]
    for path, text in zip(paths, files, strict=True):
        path.write_text(text)
    settings = DataSettings(str(tmp_path / "rows.csv"), label, list(map(str, paths)), "name")
    data = load_dataset(settings, Job())
    assert data.classes.tolist() == ["a", "b"]
    return {name: rows.tolist() for name, rows in vars(data.answers).items() if len(rows)}


@pytest.mark.parametrize("label", ["kind", "reason", "suggested"])
def test_each_answer_keeps_the_reason_that_it_was_asked_for(tmp_path, label):
    lines = ["5,label_next,a", "6,unknown_group,b", "7,label_next,", "1,suspect_label,b"]
    lines += ["12,audit,a", "11,audit,", "10, Audit ,b", "13,audit,"]
    text = "id,reason,label,suggested\n" + "".join(f"r{line},z\n" for line in lines)
    assert read(tmp_path, text, label=label) == {
        "audit": [10, 12],
        "suggested": [5, 6],
        "confirmed": [1, 5, 6, 10, 12],
        "skipped": [11],
        "not_reached": [13],
    }


def test_an_audit_that_was_never_begun_is_not_skipped(tmp_path):
    found = read(tmp_path, HEADER + "r5,label_next,a\nr6,audit,\nr7,audit,\n")
    assert found == {"suggested": [5], "confirmed": [5]}


def test_a_skipped_row_can_be_answered_later_and_an_unknown_blank_id_is_ignored(tmp_path):
    first = HEADER + "r5,audit,\nr6,audit,\ngone,audit,\nr7,audit,a\n"
    found = read(tmp_path, first, "id,label\nr5,b\n")
    assert (found["audit"], found["skipped"]) == ([5, 7], [6])


def test_a_label_that_is_given_again_is_confirmed_but_a_users_own_reasons_say_nothing(tmp_path):
    assert read(tmp_path, HEADER + "r0,sure,a\nr9,rang up,b\n") == {"confirmed": [0]}
    assert read(tmp_path, "id,label\nr1,a\nr9,b\n") == {"confirmed": [1]}
