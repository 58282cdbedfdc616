"""A run folder uses the answers that were given there, and only on the rows that they are about."""

import json
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest

from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews.journal import Entry, Journal
from mdrl_scale.load import load_dataset
from mdrl_scale.load.remembered import Memory
from mdrl_scale.remote.paths import look_again
from mdrl_scale.runtime.job import Job
from tests.support import command
from tests.support.ranks import on_ranks
from tests.support.remembering import ROWS, Desk, table
from tests.support.tables import write

NONE = "." * ROWS


def row(labels):
    return labels.ljust(ROWS, ".")


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().to_csv("rows.csv", index=False)


@pytest.fixture
def keyed():
    desk = Desk({"path": "rows.csv", "id": "key"})
    desk.run()
    return desk


@pytest.fixture(
    params=[{"id": "key"}, pytest.param({"ignore": "key"}, marks=pytest.mark.slow)],
    ids=["ids", "numbers"],
)
def desk(request):
    desk = Desk({"path": "rows.csv", **request.param})
    desk.run()
    return desk


def answer_in_all_ways(desk):
    """Two rows each in place, in a file that is named and then deleted, by the page, and live."""
    desk.fill("ab")
    desk.run()
    desk.run(desk.fill("cd", "mine.csv"))
    Path("mine.csv").unlink()
    desk.fill("ef", desk.folder / desk.page_file)
    desk.run()
    desk.live("ann", 0, "g")
    desk.live("ben", 1, "h")
    return row("abcdefgh")


def test_all_ways_of_answering_add_up_and_a_repeat_changes_nothing(desk):
    expected = answer_in_all_ways(desk)
    first = desk.run(), desk.answers
    assert first[0] == expected and "Used 8 labels that run remembers" in desk.said
    assert first[1]["suggested"] == [*range(2, 8)] and not first[1]["repeated"]
    assert (desk.run(), desk.answers) == first == (desk.run("mine.csv"), desk.answers)
    assert not desk.warned and desk.earlier == []
    assert desk.run(remember=False) == NONE and desk.run() == expected


def test_answers_follow_rows_that_are_sorted_added_deleted_and_moved_to_another_file(desk):
    expected = answer_in_all_ways(desk)
    more = table(1, 40)[ROWS:]
    pd.concat([table(), more]).to_csv("rows.csv", index=False)
    assert desk.run() == expected + "." * len(more)
    pd.concat([table()[1:], more])[::-1].to_parquet("week2.parquet", index=False)
    assert desk.run(path="week2.parquet")[::-1] == expected[1:] + "." * len(more)
    assert "Left out 1 " in desk.warned


@pytest.mark.parametrize("other", ["content", "label", "target", "classes"])
def test_answers_stay_off_other_work_in_the_folder_and_come_back(desk, other):
    labelled = table().assign(topic=[None] * 10 + [*"pq"])
    expected = answer_in_all_ways(desk)
    desk.fill("gh", desk.folder / desk.page_file)
    if other == "content":
        table(1).to_csv("rows.csv", index=False)
        assert desk.run() == desk.run() == NONE
    elif other == "label":
        labelled.to_csv("rows.csv", index=False)
        assert desk.run(label="topic") == "." * 10 + "pq"
    elif other == "target":
        assert np.isnan(desk.run(target="regression")).all()
    else:
        assert desk.run(classes=["yes", "no"]) == NONE
    assert "Did not use review-answered-1" in desk.said
    assert not Journal(desk.folder).entries
    table().to_csv("rows.csv", index=False)
    assert desk.run(classes=[*"abcdefgh"] if other == "classes" else None) == expected


def test_answers_that_no_run_has_read_yet_stay_off_new_content(desk):
    desk.fill("ab")
    desk.live("ann", 0, "a")
    late = desk.review().assign(label="c"), desk.page_file
    table(1).to_csv("rows.csv", index=False)
    assert desk.run() == NONE
    late[0].to_csv(desk.folder / late[1], index=False)  # from a page that was still open
    assert desk.run() == NONE


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"id": "key"}, {"ignore": "key"}])
@pytest.mark.parametrize("kind", ["few values", "mostly zero", "one shared column"])
def test_other_data_that_agrees_by_chance_is_not_taken_for_the_same(kind, settings):
    def draw(seed):
        rng = np.random.default_rng(seed)
        values = {
            "few values": rng.integers(4, size=(300, 4)),
            "mostly zero": rng.random((300, 40)) < 0.1,
            "one shared column": np.column_stack([np.arange(300) ** 0.5, rng.normal(size=300)]),
        }[kind]
        frame = pd.DataFrame(values * 1.5).add_prefix("x").assign(key=np.arange(300) + 1000)
        frame.to_csv("rows.csv", index=False)

    desk = Desk({"path": "rows.csv", **settings})
    draw(0)
    desk.run(ask=20)
    desk.fill("ab" * 10)
    assert desk.run().startswith("abab")
    for seed in range(1, 4):
        draw(seed)
        assert set(desk.run()) == {"."}


def test_with_ids_answers_outlast_an_edited_row_and_a_rewritten_column(keyed):
    keyed.fill("ab")
    edited = table().assign(z=np.arange(ROWS) / 3)
    edited.loc[0, "x"] = 99
    edited.to_csv("rows.csv", index=False)
    assert keyed.run() == row("ab")


def test_answers_that_have_only_row_numbers_do_not_follow_a_sort():
    desk = Desk({"path": "rows.csv", "ignore": "key"})
    assert desk.run(write(Path("a.csv"), "id,reason,label\n0,label_next,a\n")) == row("a")
    table()[::-1].to_csv("rows.csv", index=False)
    assert desk.run() == desk.run() == NONE


def test_plain_labels_stay_until_the_command_names_others(keyed):
    first = write(Path("first.csv"), "key,label\nk10,a\nk11,b\n")
    keyed.run(first)
    assert keyed.earlier == [first]
    assert keyed.run(keyed.fill("ab", "mine.csv")) == keyed.run() == "ab........ab"
    write(Path(first), "key,label\nk10,b\nk11,a\n")
    assert keyed.run() == "ab........ab" and "first.csv has changed" in keyed.warned
    second = write(Path("second.csv"), "key,label\nk9,b\nk10,a\nk11,b\n")
    assert keyed.run(second) == "ab.......bab" and "replace first.csv" in keyed.said
    Path(second).unlink()
    assert keyed.run() == keyed.run(second) == "ab.......bab"


@pytest.mark.parametrize("other", ["........ba..", "..........ab", "......aaab..", "........yn.."])
@pytest.mark.parametrize("name", ["first.npy", "second.npy"])
def test_answers_do_not_join_another_draw_or_question_and_come_back(keyed, other, name):
    def plain(name, labels):
        return write(Path(name), np.array([one.strip(".") for one in labels]))

    first = "........ab.." if other.startswith(".......") else "......abaa.."
    keyed.run(plain("first.npy", first))
    keyed.fill("ab")
    assert keyed.run(plain(name, other)) == other and "Did not use review" in keyed.said
    keyed.fill([other.strip(".")[0]])
    assert keyed.run() == keyed.run(name) == other.strip(".")[0] + other[1:]
    assert keyed.run(plain("again.npy", first)) == keyed.run() == "ab" + first[2:]


def test_new_plain_labels_keep_the_answers_if_the_earlier_are_named_too(keyed):
    keyed.run(first := write(Path("first.csv"), "key,label\nk10,a\nk11,b\n"))
    keyed.live("ann", 0, "a")
    more = write(Path("more.csv"), "key,label\nk8,a\nk9,b\n")
    assert keyed.run(more) == "........ab.." and "unlike first.csv" in keyed.said
    assert keyed.run([first, more]) == keyed.run() == "a.......abab"
    Path(first).unlink()
    assert keyed.run([first, more]) == keyed.run([first, more]) == "a.......abab"


@pytest.mark.parametrize("order", [1, -1])
def test_an_array_of_labels_that_is_written_anew_for_changed_rows_keeps_the_answers(order):
    rows, labels = table(rows=20)[[*"xyz"]].to_numpy(), np.array([-1] * 10 + [0, 1] + [-1] * 8)
    desk = Desk({"path": write(Path("x.npy"), rows[:ROWS])})
    desk.run(write(Path("y.npy"), labels[:ROWS]))
    desk.fill("10")
    write(Path("x.npy"), rows[::order])
    assert desk.run(write(Path("y.npy"), labels[::order]))[::order] == "10........01........"


def test_a_file_that_is_renamed_copied_or_listed_again_counts_once(desk):
    desk.run(desk.fill("ab", "first.csv"))
    once = desk.answers
    shutil.copy("first.csv", "again.csv")
    shutil.copy("first.csv", desk.folder / "review.csv")
    for labels in "first.csv", "again.csv", None, "first.csv":
        assert desk.run(labels) == row("ab") and desk.answers == once


@pytest.mark.parametrize("is_named", [True, False])
def test_an_edited_file_replaces_its_copy_and_keeps_its_place(desk, is_named):
    first = desk.review()
    desk.run(desk.fill("ab", "first.csv"))
    desk.run(desk.fill("cd", "second.csv"))
    first.assign(label=["", "e"]).to_csv("first.csv", index=False)
    assert desk.run("first.csv" if is_named else None) == row(".ecd")
    Path("first.csv").unlink()
    assert desk.run() == row(".ecd") and desk.answers["suggested"] == [2, 3]


def test_the_next_pass_under_the_same_name_is_no_edit(desk):
    desk.run(ask=8)
    desk.run(desk.fill("a", "answers.csv"), ask=8)  # so nearly the same rows are asked again
    assert desk.run(desk.fill("b", "answers.csv")) == desk.run() == row("ab")


@pytest.mark.parametrize("where", ["run", "downloads"])
def test_a_later_save_replaces_an_earlier_one(desk, where):
    review, first = desk.review(), desk.fill("ab", Path(where, desk.page_file))
    desk.run(first)
    review.assign(label=["c", ""]).to_csv(later := first.replace(".csv", "-2.csv"), index=False)
    assert desk.run(first if where == "run" else later) == desk.run() == row("c")


def test_two_people_conflict_across_runs_until_someone_settles_it(desk):
    ann, ben = desk.fill("ab", "ann/answers.csv"), desk.fill("ac", "ben/answers.csv")
    desk.run(ann)
    assert desk.run(ben) == desk.run() == row("a")
    assert desk.data.answers.conflicts == {1: {ann: "b", ben: "c"}}
    desk.live("cat", 0, "c", reason="conflict")
    assert desk.run() == row("ac") and not desk.answers["conflicts"]


def test_live_answers_conflict_correct_and_are_undone_in_their_order(desk):
    desk.live("ann", 0, "a")
    desk.live("ben", 0, "b")
    desk.live("ann", 1, "x")
    desk.live("ann", 1, "c")
    desk.live("ann", 1, None, undoes=desk.live("ann", 1, "y"))
    assert desk.run() == row(".c") and desk.answers["conflicts"] == [0]
    asked = desk.review()
    desk.run(desk.fill(".d", "mine.csv"))
    asked.to_csv(desk.folder / "review.csv", index=False)
    desk.live("ben", 1, "e", reason="suspect_label")  # of the file's answer, so it must come later
    assert desk.run() == desk.run() == row(".ce")


def test_an_audit_is_shared_by_people_and_by_runs_as_if_it_were_one_file(desk):
    desk.run(ask=0, audit=6)
    asked, other = desk.review(), Desk(desk.settings, Path("other"))
    other.run(desk.fill("a.bc", "whole.csv"))
    desk.live("ann", 0, "a")
    desk.live("ben", 1, None)
    desk.live("ben", 2, "b")
    desk.run()
    asked.to_csv(desk.folder / "review.csv", index=False)
    desk.live("ann", 3, "c")
    assert desk.run() == row("a.bc") and desk.answers == other.answers
    assert (desk.answers["audit"], desk.answers["skipped"]) == ([0, 2, 3], [1])


def test_a_refused_run_remembers_nothing_and_a_bad_file_in_the_folder_is_named(keyed):
    before = command.contents(keyed.folder)
    with pytest.raises(InputError, match="is unknown"):
        keyed.run([keyed.fill("ab", "good.csv"), write(Path("bad.csv"), "key,label\nnone,a\n")])
    assert command.contents(keyed.folder) == before
    write(keyed.folder / "review.csv", "id,reason,label\nk1,audit,a\nk1,audit,b\n")
    with pytest.raises(InputError, match=r"repeated.*remembers run/review.csv.*remember=false"):
        keyed.run()
    assert keyed.run(remember=False) == NONE and "it is now review-answered-1" in keyed.warned


def test_deleting_a_file_withdraws_its_answers(desk):
    answer_in_all_ways(desk)
    desk.run()
    for pattern in "review-answered-*", "remembered/*-mine.csv", "remembered/live*":
        (file,) = desk.folder.glob(pattern)
        assert str(file.relative_to(desk.folder)) in desk.said
        file.unlink()
    assert desk.run() == row("....ef")


def test_a_folder_that_is_moved_keeps_its_answers(desk):
    expected = answer_in_all_ways(desk)
    desk.folder = desk.folder.rename("elsewhere")
    assert desk.run() == expected


def test_remembered_labels_among_the_shards_are_no_rows():
    write(Path("data/part.csv"), table().to_csv(index=False))
    desk = Desk({"path": "data", "id": "key"})
    assert desk.run(write(Path("data/labels.csv"), "key,label\nk0,a\n")) == desk.run() == row("a")


def test_an_array_still_takes_its_ids_from_the_labels():
    write(Path("x.npy"), table()[[*"xyz"]].to_numpy())
    table()[["key"]].assign(label=[*"ab"] + [None] * 10).to_csv("y.csv", index=False)
    desk = Desk({"path": "x.npy", "id": "key"})
    desk.run("y.csv")
    assert desk.run(desk.fill("cd", "mine.csv")) == desk.run() == row("abcd")


def test_the_nodes_of_a_graph_are_known_by_their_edges(monkeypatch):
    def ring(step):
        edges = "".join(f"{n},{(n + step) % ROWS}\n" for n in range(ROWS))
        return write(Path("edges.csv"), "source,target\n" + edges)

    monkeypatch.setattr(
        "mdrl_scale.load.sources.deepwalk", lambda edges, _: (edges.toarray(), "walked")
    )
    desk = Desk({"edges": ring(1)})
    desk.run(write(Path("y.csv"), "id,label\n0,a\n99,b\n"))
    desk.fill("cd")
    with open("edges.csv", "a") as file:
        file.write("0,6\n")
    assert desk.run() == row("acd") + "b"
    assert desk.run(edges=ring(5)) == NONE


def test_the_demo_remembers():
    desk = Desk({})
    before = desk.run()
    desk.fill("77")
    assert desk.run() == before.replace(".", "7", 2)


def test_a_folder_of_an_earlier_release_is_remembered_from_its_last_run(keyed):
    write(keyed.folder / "passes.json", json.dumps({"data_key": keyed.data.key}))
    retired = {"review-answered-1-aaaaaa.csv": "other"}
    write(keyed.folder / ".reviews.json", json.dumps({"subject": "same", "retired": retired}))
    write(keyed.folder / "review-answered-1-aaaaaa.csv", "id,reason,label\nk5,label_next,x\n")
    write(keyed.folder / "review-answered-2-bbbbbb.csv", "id,reason,label\nk2,label_next,c\n")
    keyed.fill("a.")
    keyed.fill(".b", keyed.folder / keyed.page_file)
    assert keyed.run() == row("abc")
    table()[::-1].to_csv("rows.csv", index=False)
    assert keyed.run()[::-1] == row("abc")


@pytest.mark.parametrize("content", ["{", "[]", '{"format": 1}', '{"format": 99}'])
def test_a_record_that_cannot_be_read_is_refused(keyed, content):
    write(keyed.folder / ".reviews.json", content)
    with pytest.raises(InputError, match=r"is damaged|Upgrade"):
        keyed.run()


def test_an_export_reads_back_to_the_same_labels_conflicts_and_audit(desk):
    desk.run(desk.fill(["=1+1", "b"], "first.csv"), audit=4)
    for who, line, label in ("=ann", 0, "a"), ("ben", 0, "b"), ("=ann", 2, None), ("ben", 3, "c"):
        desk.live(who, line, label)
    desk.fill(".d")
    open_journal = Journal(desk.folder)
    exported, other = desk.export(), Desk(desk.settings, Path("other"))
    open_journal.close()
    assert ",=" not in Path(exported).read_text().replace('"', "")
    expected = desk.run(), desk.answers
    assert expected[0] == "=1+1b.d.c......" and expected[1]["skipped"] == [4]
    assert (other.run(exported), other.answers) == expected == (other.run(), other.answers)
    assert (desk.run(exported), desk.answers) == expected == (desk.run(), desk.answers)
    pd.read_csv(exported, dtype=str)[::-1].to_excel("sorted.xlsx", index=False)
    third = Desk(desk.settings, Path("third"))
    assert (third.run("sorted.xlsx"), third.answers) == expected


@pytest.mark.parametrize(
    ("target", "answers"),
    [
        ("regression", {"label": [1.5, -2.0]}),
        ("multilabel", {"label": [["a", "b"], []]}),
        ("multilabel", {"a": ["yes", "no"], "b": ["yes", None]}),
    ],
)
def test_tags_and_numbers_are_remembered_and_exported(target, answers):
    desk = Desk({"path": "rows.csv", "id": "key", "target": target})
    pd.DataFrame({"id": ["k0", "k1"], **answers, "reason": "label_next"}).to_parquet("a.parquet")
    given = desk.run("a.parquet")
    desk.live("ann", 0, "3" if target == "regression" else "b")
    exported, both = desk.export(), desk.run()
    assert desk.data.labels.labelled.sum() == 3
    np.testing.assert_array_equal(both[:2], given[:2])
    np.testing.assert_array_equal(Desk(desk.settings, Path("other")).run(exported), both)


def test_an_export_has_only_answers_about_the_last_run_and_refuses_to_be_empty(keyed):
    keyed.fill("ab")
    table(1).to_csv("rows.csv", index=False)
    keyed.run()
    with pytest.raises(InputError, match="no answers yet"):
        keyed.export()
    with pytest.raises(InputError, match="no output folder"):
        Desk({}, Path("absent")).export()


def labels_while_a_server_appends(ranks, folder):
    data = {"path": str(folder / "rows.csv"), "id": "key"}
    config, job = Config.from_dict({"output": str(folder / "run"), "data": data}), Job(ranks=ranks)
    memory = Memory.of(config, job)
    if ranks.first:
        Journal(folder / "run").append(Entry("late", "ann", "", "k0", "conflict", "b"))
    ranks.barrier()
    found = load_dataset(config.data, job, need_labels=False, memory=memory).labels
    return found.target.classes.tolist(), np.flatnonzero(found.labelled).tolist()


@pytest.mark.slow
def test_all_ranks_see_the_same_answers(keyed, tmp_path):
    keyed.live("ann", 0, "a")
    table()[::-1].to_csv("rows.csv", index=False)
    assert on_ranks(2, labels_while_a_server_appends, tmp_path) == [(["a"], [11])] * 2


def test_a_later_export_of_a_label_studio_project_replaces_the_earlier(desk):
    def export(day, labels):
        tasks = json.loads((desk.folder / "label_studio.json").read_text())
        for number, (one, label) in enumerate(zip(tasks, labels, strict=True), start=1):
            result = {"from_name": "review_label", "value": {"choices": [label]}}
            one.update(id=number, annotations=[{"result": [result]}])
        return write(
            Path(f"project-3-at-2027-01-0{day}-09-30-1a2b3c4{day}.json"), json.dumps(tasks)
        )

    desk.run(label_studio=True)
    first, later = export(1, "ab"), export(2, "ac")
    desk.run(first)
    Path(first).unlink()
    assert desk.run() == row("ab")
    assert desk.run(later) == desk.run() == row("ac")
    assert Desk(desk.settings, Path("other")).run(desk.export()) == row("ac")


def test_originals_at_an_address_are_watched_as_local_ones_are(keyed):
    def upload(path):
        look_again()
        fsspec.filesystem("memory").pipe_file(f"/watched/{path}", Path(path).read_bytes())
        return f"memory://watched/{path}"

    keyed.run(upload(write(Path("plain.csv"), "key,label\nk10,a\nk11,b\n")))
    keyed.run(upload(keyed.fill("ab", "ann.csv")))
    pd.read_csv("ann.csv").assign(label=["b", "b"]).to_csv("ann.csv", index=False)
    upload("ann.csv")
    upload(write(Path("plain.csv"), "key,label\nk10,b\nk11,a\n"))
    assert keyed.run() == "bb........ab"
    assert "memory://watched/plain.csv has changed" in str(keyed.data.warnings)
