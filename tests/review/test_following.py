"""With no ids, answers stay with their rows when the data changes."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats import chunks
from mdrl_scale.errors import InputError
from mdrl_scale.labels.answers import draw_note
from mdrl_scale.load import features as sources
from mdrl_scale.load import load_dataset
from mdrl_scale.review.files import Review
from mdrl_scale.review.questions import Question
from mdrl_scale.runtime.job import Job
from tests.support.content import encoded, picture
from tests.support.ranks import on_ranks

ROWS = 120
ASKED = list(range(2, 100, 5))
# Each gives the numbers of the rows that the data has afterwards. Those from 100 on are new.
CHANGES = {
    "nothing": np.arange(100),
    "delete": np.delete(np.arange(100), [0, 7, 50]),
    "insert": np.r_[110:120, 0:40, 100:110, 40:100],
    "append": np.arange(120),
    "sort": np.random.default_rng(0).permutation(100),
    "all three": np.random.default_rng(1).permutation(120)[:90],
}


def table(width=2):
    """With all that makes a row's features depend on the others: an offset, gaps and codes."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(ROWS, width))).add_prefix("v")
    return frame.assign(
        stamp=1e9 + random.integers(0, 99, ROWS),
        gaps=np.where(random.random(ROWS) < 0.3, np.nan, random.normal(size=ROWS)),
        colour=random.choice(["red", "Green", "@blue", "007"], ROWS),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, ROWS), "D"),
        sold=random.random(ROWS) < 0.5,
    )


def few_values():
    return pd.DataFrame(np.random.default_rng(0).choice([*"pqr"], (ROWS, 2)), columns=["u", "v"])


def save(path, rows, order=None):
    order = np.arange(100) if order is None else order
    if path.suffix == ".npy":
        np.save(path, rows[order])
    elif path.suffix == ".npz":
        scipy.sparse.save_npz(path, rows[order])
    elif path.suffix == ".parquet":
        rows.iloc[order].to_parquet(path, index=False)
    else:
        rows.iloc[order].to_csv(path, index=False)
    return path


def answered(path, asked=ASKED, reason="label_next", job=None, **settings):
    """Write a review beside the data, and answer each row with its own number."""
    settings, job = DataSettings(str(path), **settings), job or Job()
    data = load_dataset(settings, job, need_labels=False)
    draws = (draw_note(n + 1, len(asked), len(data.labels.values), 0) for n in range(len(asked)))
    questions = [Question(row, reason, draw=draw) for row, draw in zip(asked, draws, strict=True)]
    Review.of(questions, data, settings, job).write(path.parent, job)
    if job.ranks.first:
        lines = pd.read_csv(path.parent / "review.csv", dtype=str, keep_default_na=False)
        lines.assign(label=lines["id"]).to_csv(path.parent / "answers.csv", index=False)
    job.ranks.barrier()
    return path.parent / "answers.csv"


def edit(answers, change):
    change(pd.read_csv(answers, dtype=str, keep_default_na=False)).to_csv(answers, index=False)


def read(path, answers, job=None, **settings):
    settings = DataSettings(str(path), labels=str(answers), target="regression", **settings)
    return load_dataset(settings, job or Job(), need_labels=False)


def assert_followed(data, order, asked=ASKED):
    np.testing.assert_array_equal(
        data.labels.values, np.where(np.isin(order, asked), order, np.nan)
    )
    lost = len(set(asked).difference(order))
    assert (f"Left out {lost} of the {len(asked)} answers" in str(data.warnings)) == bool(lost)


def inputs():
    wide = np.random.default_rng(0).normal(size=(ROWS, 40))
    photos = [encoded(picture("red", n)) for n in range(ROWS)]
    return {
        "table.csv": table(),
        "wide.csv": table(30),
        "typed.parquet": table().assign(vector=list(wide), nest=[{"a": "b"}] * ROWS),
        "texts.csv": pd.DataFrame({"body": [f"a notice\n{'x ' * 600}{n}" for n in range(ROWS)]}),
        "images.parquet": pd.DataFrame({"photo": photos}),
        "narrow.npy": wide[:, :3] + 1e9,
        "wide.npy": wide + 1e9,
        "sparse.npz": scipy.sparse.csr_matrix(np.where(wide > 1, wide, 0)),
    }


@pytest.mark.parametrize("name", list(inputs()))
def test_answers_follow_their_rows(tmp_path, name):
    rows = inputs()[name]
    answers = answered(path := save(tmp_path / name, rows))
    for order in CHANGES.values():
        assert_followed(read(save(path, rows, order), answers), order)


@pytest.mark.parametrize("name", ["table.csv", "wide.csv", "narrow.npy"])
def test_answers_with_no_fingerprint_follow_the_content_that_they_show(tmp_path, name):
    rows = inputs()[name]
    answers = answered(path := save(tmp_path / name, rows))
    edit(answers, lambda lines: lines.drop(columns="fingerprint"))
    for order in CHANGES.values():
        assert_followed(read(save(path, rows, order), answers), order)


def test_arrays_that_are_no_features_may_hold_anything(tmp_path):
    X, order = table(3).filter(like="v").to_numpy(np.float16), CHANGES["sort"]
    np.savez(path := tmp_path / "t.npz", X=X[:100], names=["a", "b"], odd=X[:100, 0] * 1j)
    answers = answered(path)
    np.savez(path, X=X[order], names=["a", "b"], odd=X[order, 0] * 1j)
    assert_followed(read(path, answers), order)


def test_answers_with_only_numbers_are_refused_once_rows_are_missing(tmp_path):
    answers = answered(path := save(tmp_path / "t.csv", table()), reason="audit")
    edit(answers, lambda lines: lines[["id", "reason", "label", "draw"]])
    assert not read(path, answers).warnings
    grown = read(save(path, table(), CHANGES["append"]), answers)
    assert "taken to be the last" in str(grown.warnings)
    with pytest.raises(InputError, match=r"has 97 rows where it had 100.*data\.id"):
        read(save(path, table(), CHANGES["delete"]), answers)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_a_spreadsheet_may_save_both_files_again(tmp_path, name):
    rows, order = table(8), CHANGES["sort"]
    answers = answered(save(tmp_path / "t.csv", rows))
    pd.read_csv(answers).to_excel(answers := tmp_path / "answers.xlsx", index=False)
    rows, path = rows.iloc[order].replace("007", "7"), tmp_path / name
    forms = {"sep": ";", "decimal": ",", "float_format": "%.10g", "date_format": "%d.%m.%Y"}
    write = {"t.csv": rows.to_csv, "t.xlsx": rows.to_excel, "t.parquet": rows.to_parquet}[name]
    write(path, index=False, **(forms if name == "t.csv" else {}))
    assert_followed(read(path, answers), order)


def test_labels_columns_and_settings_may_change_as_well(tmp_path):
    rows, order = table().assign(y=np.where(np.arange(ROWS) < 50, 1.0, np.nan)), CHANGES["sort"]
    answers = answered(path := save(tmp_path / "t.csv", rows))  # as task=suggest, with no label
    save(path, rows.assign(y=None, more=rows["v0"] ** 2).drop(columns="sold"), order)
    assert_followed(read(path, answers, label="y", ignore="v1", categorical="stamp"), order)


def test_an_edited_row_loses_its_answer_and_brings_no_class(tmp_path):
    rows = table()
    answers = answered(path := save(tmp_path / "t.csv", rows), [2, 7, 12])
    rows.loc[7, "v0"] = 5
    data = load_dataset(DataSettings(str(save(path, rows)), labels=str(answers)), Job())
    assert (
        np.flatnonzero(data.labels.values >= 0).tolist()
        == data.labels.target.classes.tolist()
        == [2, 12]
    )
    assert "Left out 1 of the 3 answers" in str(data.warnings) and "line 3" in str(data.warnings)


def test_a_rewritten_column_is_no_matter_unless_the_rows_move_too(tmp_path):
    answers = answered(path := save(tmp_path / "t.csv", table()))
    rows = table().assign(v0=table()["v0"] * 10)
    assert_followed(read(save(path, rows), answers), CHANGES["nothing"])
    with pytest.raises(InputError, match=r"None of the rows .*data\.id"):
        read(save(path, rows, CHANGES["sort"]), answers)


def test_an_audit_outlasts_a_sort_but_not_a_deletion(tmp_path):
    answers = answered(path := save(tmp_path / "t.csv", table()), reason="audit")
    audit = read(save(path, table(), CHANGES["sort"]), answers).answers.audit
    assert sorted(CHANGES["sort"][audit]) == ASKED
    found = read(save(path, table(), CHANGES["delete"]), answers).answers
    assert (len(found.audit), len(found.outdated)) == (0, len(ASKED) - 1)


def test_identical_rows_are_ambiguous_only_once_their_number_changes(tmp_path):
    rows = few_values()
    answers = answered(path := save(tmp_path / "t.csv", rows))
    in_order = rows[:100].sort_values("v", kind="stable").index.to_numpy()
    for order in in_order, CHANGES["append"], np.arange(1, 100):
        assert_followed(read(save(path, rows, order), answers), order)
    y = read(save(path, rows, CHANGES["sort"]), answers).labels.values
    assert sorted(y[y >= 0]) == ASKED
    assert (rows.values[y[y >= 0].astype(int)] == rows.values[CHANGES["sort"][y >= 0]]).all()
    with pytest.raises(InputError, match=r"answers.csv, line \d+: .* identical rows.*data\.id"):
        read(save(path, rows, CHANGES["all three"]), answers)
    # The way out that the message names
    save(path, rows.assign(key=range(ROWS)), order := np.random.default_rng(0).permutation(ROWS))
    assert_followed(read(path, answers, id="key"), order)


def test_rows_with_equal_features_are_told_apart_by_their_other_columns(tmp_path):
    rows = few_values().assign(name=[f"n{n}" for n in range(ROWS)])
    answers = answered(path := save(tmp_path / "t.csv", rows))
    for order in CHANGES.values():
        assert_followed(read(save(path, rows, order), answers), order)


def test_an_answer_keeps_off_an_identical_row_that_has_a_label(tmp_path):
    rows = table().iloc[np.arange(ROWS) % 50].assign(y=np.where(np.arange(ROWS) < 50, -1, np.nan))
    answers = answered(path := save(tmp_path / "t.csv", rows), [60, 70], label="y")
    y = read(save(path, rows, np.arange(100)[::-1]), answers, label="y").labels.values[::-1]
    assert y[[10, 20, 60, 70]].tolist() == [-1, -1, 60, 70]


def test_copies_that_were_removed_leave_their_answer_to_the_row_that_stays(tmp_path):
    rows = table().iloc[np.arange(ROWS) % 50]
    answers = answered(path := save(tmp_path / "t.csv", rows), [3, 54, 5, 55])
    save(path, rows, np.arange(50))
    with pytest.raises(InputError, match="different labels to identical rows"):
        read(path, answers)
    edit(answers, lambda lines: lines.assign(label=["3", "4", "5", "5"]))
    assert np.flatnonzero(read(path, answers).labels.values >= 0).tolist() == [3, 4, 5]


def test_a_line_whose_id_was_changed_goes_by_that_id_until_rows_move(tmp_path):
    answers = answered(path := save(tmp_path / "t.csv", table()), [2, 7, 12])
    edit(answers, lambda lines: lines.assign(id=["2", "7", "13"]))
    assert read(path, answers).labels.values[13] == 12
    with pytest.raises(InputError, match="line 4: this answer has only a row number"):
        read(save(path, table(), CHANGES["sort"]), answers)


def followed_on(ranks, folder):
    job, found = Job(ranks=ranks, cache=folder / "cache"), []
    chunks.CHUNK_BYTES, sources.SHARED_SPILL_BYTES = 512, 0
    for name in "table.csv", "wide.npy":
        answers = answered(folder / f"before-{name}", job=job)
        found.append(read(folder / f"after-{name}", answers, job).labels.values)
        ranks.barrier()
    return found


def test_two_ranks_follow_as_one_does(tmp_path):
    order = CHANGES["all three"]
    for name in "table.csv", "wide.npy":
        save(tmp_path / f"before-{name}", inputs()[name])
        save(tmp_path / f"after-{name}", inputs()[name], order)
    expected = np.where(np.isin(order, ASKED), order, np.nan)
    np.testing.assert_array_equal(on_ranks(2, followed_on, tmp_path), [[expected] * 2] * 2)
