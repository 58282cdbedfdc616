import numpy as np
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.labels.answers import draw_note
from mdrl_scale.load import load_dataset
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
    assert data.labels.target.classes.tolist() == ["a", "b"]
    found = {name: np.asarray(value).tolist() for name, value in vars(data.answers).items()}
    return {name: value for name, value in found.items() if value and name != "draws"}


@pytest.mark.parametrize("label", ["kind", "reason", "suggested"])
def test_each_answer_keeps_the_reason_that_it_was_asked_for(tmp_path, label):
    lines = ["5,label_next,a", "6,unknown_group,b", "7,label_next,", "1,suspect_label,b"]
    lines += ["12,audit,a", "11,audit,", "10, audit ,b", "13,audit,"]
    text = "id,reason,label,suggested\n" + "".join(f"r{line},z\n" for line in lines)
    assert read(tmp_path, text, label=label) == {
        "audit": [10, 12],
        "suggested": [5, 6],
        "confirmed": [1, 5, 6, 10, 12],
        "skipped": [11],
        "unaudited": [7],
        "not_reached": 1,
        "repeated": [1],
    }


def test_an_audit_that_was_never_begun_is_not_skipped(tmp_path):
    found = read(tmp_path, HEADER + "r5,label_next,a\nr6,audit,\nr7,audit,\n")
    assert found == {"suggested": [5], "confirmed": [5]}


def test_a_skipped_row_can_be_answered_later_and_an_unknown_blank_id_is_no_error(tmp_path):
    first = HEADER + "r5,audit,\nr6,audit,\ngone,audit,\nr7,audit,a\n"
    found = read(tmp_path, first, "id,label\nr5,b\n")
    assert (found["audit"], found["skipped"], found["deleted"]) == ([5, 7], [6], 1)


def test_a_label_that_is_given_again_is_confirmed_but_a_users_own_reasons_say_nothing(tmp_path):
    assert read(tmp_path, HEADER + "r0,sure,a\nr9,Audit,b\n") == {"confirmed": [0], "repeated": [0]}
    assert read(tmp_path, "id,label\nr1,a\nr9,b\n") == {"confirmed": [1], "repeated": [1]}


def drawn(places, blank=(), rows=20):
    lines = (
        f"r{n + 10},audit,{'a' * (n not in blank)},{draw_note(n, 6, rows, 4)}\n" for n in places
    )
    return "id,reason,label,draw\n" + "".join(lines)


def test_the_draw_shows_a_skip_after_sorting_deleting_or_sharing_out_the_lines(tmp_path):
    whole = read(tmp_path, drawn(range(1, 7), blank=(2, 6)))
    assert (whole["audit"], whole["skipped"], whole["not_reached"]) == ([11, 13, 14, 15], [12], 1)
    assert read(tmp_path, drawn([5, 1, 4, 3, 6, 2], blank=(2, 6))) == whole
    assert read(tmp_path, drawn([1, 3, 5]), drawn([2, 4, 6], blank=(2, 6))) == whole
    del whole["skipped"]
    assert read(tmp_path, drawn([1, 3, 4, 5])) == whole | {"deleted": 1}


def test_an_audit_of_other_rows_is_no_audit(tmp_path):
    assert read(tmp_path, drawn([1, 2], rows=15)) == {"confirmed": [11, 12], "outdated": [11, 12]}


def test_the_note_tells_which_suggested_rows_the_audit_could_have_drawn(tmp_path):
    lines = ["r5,label_next,a,", f"r11,audit,a,{draw_note(1, 1, 20, 4, 1)}", "r7,label_next,b,"]
    lines += [f"r12,audit,a,{draw_note(1, 1, 20, 6, 2)}", "r6,label_next,b,"]
    assert read(tmp_path, "\n".join(["id,reason,label,draw", *lines]))["later"] == {7: 0.5, 6: 1}


def test_the_very_first_suggestions_are_typical_rows(tmp_path):
    (tmp_path / "rows.csv").write_text("x\n" + "".join(f"{n / 7}\n" for n in range(20)))
    files = [tmp_path / "first.csv", tmp_path / "second.csv"]
    for path, row in zip(files, (0, 5), strict=True):
        path.write_text(HEADER + f"{row},label_next,a\n{row + 1},label_next,b\n")
    data = load_dataset(
        DataSettings(str(tmp_path / "rows.csv"), labels=list(map(str, files))), Job()
    )
    assert data.answers.suggested.tolist() == [5, 6]
