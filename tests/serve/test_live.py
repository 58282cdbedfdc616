"""The live review's routes, with the server's application in this process."""

import base64
import errno
import io
import json
import shutil
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import yaml
from PIL import Image

from mdrl_scale.config import DataSettings
from mdrl_scale.labels.reviews.journal import Journal
from mdrl_scale.load import load_dataset
from mdrl_scale.review.excerpts import hold_excerpts, read_excerpts
from mdrl_scale.runtime.job import Job
from mdrl_scale.serve.live import leases
from tests.support.command import metrics, until
from tests.support.content import encoded, picture, write_photos, write_table
from tests.support.labelling import predictions, review, saved
from tests.support.live_review import (
    FEATURES,
    SHOWN,
    TRUTH,
    Person,
    finished,
    labelled_run,
    stored,
    true_label,
    write_rows,
)
from tests.support.server import in_process

JSON = {"Content-Type": "application/json"}
ROW = {"rows": [dict.fromkeys("abcde", 0.0)]}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    return labelled_run(tmp_path_factory.mktemp("live"))


@pytest.fixture
def run(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "run")


@contextmanager
def served(run, status="ready", **settings):
    """Yield two people at the run's server."""
    with in_process(run, **settings) as client:
        ann, bob = Person(client), Person(client, "bob")
        state = ann.settled()
        assert state["status"] == status, state["message"]
        yield ann, bob


def test_the_empty_page_holds_nothing_of_the_run_and_all_else_needs_the_token(run):
    with served(run) as (ann, _):
        del ann.client.headers["Authorization"]
        page = ann.client.get("/")
        assert "connect-src 'self'" in page.text and "unsafe" not in page.text
        assert "=cat" not in page.text and "set-cookie" not in page.headers
        for path in "state", "page", "next", "answers", "undo", "file", "run":
            ann.post(path, expect=401)


def test_people_get_different_rows_also_across_a_restart(run):
    with served(run) as (ann, bob):
        anns, bobs = ann.next(), bob.next()
        assert ann.next()["ticket"] == anns["ticket"] != bobs["ticket"]
        assert ann.next(seat="her second tab")["row"] not in (anns["row"], bobs["row"])
    with served(run) as (ann, bob):
        question, rows = bobs, []
        for _ in range(12):
            rows.append(question["row"])
            question = bob.answer(question, true_label(question))
        assert anns["row"] not in rows and len(set(rows)) == 12
        ann.answer(anns, "ant")
    assert [int(one.id) for one in stored(run)] == [*rows, anns["row"]]
    assert all(one.fingerprint.startswith(f"r{one.id}.") for one in stored(run))


def test_an_abandoned_audit_row_is_handed_out_before_all_else(run, monkeypatch):
    with served(run) as (ann, bob):
        monkeypatch.setattr(leases, "TERM", -1)
        hard = ann.next()
        audit = Person(ann.client, "cy").next(audit=True)
        monkeypatch.undo()
        assert bob.next()["ticket"] == audit["ticket"]
        assert ann.state(renew=True)["holds"] == hard["ticket"]
        assert bob.answer(audit, "ant")["row"] != hard["row"]


def test_an_audit_question_has_nothing_of_the_model(run):
    with served(run) as (ann, _):
        hinted, audit = ann.next(), ann.next(audit=True)
    assert hinted["likeliest"] and hinted["examples"]
    assert {name for name, value in audit.items() if value != []} == {
        *("row", "id", "reason", "draw", "ticket", "content")
    }
    assert audit["draw"].startswith("1 of 12 ") and [*audit["content"]["rows"]] == [audit["id"]]


def test_a_request_that_is_sent_again_is_stored_once(run):
    with served(run) as (ann, _):
        question = ann.next()
        following = ann.answer(question, "ant", key="k")
        assert ann.answer(question, "ant", key="k")["ticket"] == following["ticket"]
        ann.answer(question, "bee", key="k", expect=409)
    assert [one.label for one in stored(run, undone=True)] == ["ant"]


def test_bad_answers_never_reach_the_journal(run):
    with served(run) as (ann, bob):
        question = ann.next()
        text, signature = question["ticket"].split(".")
        cells = json.loads(base64.urlsafe_b64decode(text))
        cells[1] = "audit"
        altered = base64.urlsafe_b64encode(json.dumps(cells).encode()).decode()
        for ticket in f"{altered}.{signature}", "", "é.é":
            ann.answer({"ticket": ticket}, "ant", expect=422)
        for label in "", " ", "x" * 20_000, 7:
            ann.answer(question, label, expect=422)
        broken = json.dumps({"key": "k", "ticket": question["ticket"], "label": "\ud800"})
        reply = ann.client.post("/review/answers", content=broken, headers=JSON)
        assert reply.status_code == 422 and "label" in reply.json()["detail"]
        Person(ann.client, "a\nb").answer(question, "ant", expect=422)
        ann.post("undo", key="u", undoes="nothing", expect=404)
        assert not stored(run, undone=True)
        ann.answer(question, "ant")
        bob.post("undo", key="u", undoes=ann.key, expect=404)


def test_an_answer_that_the_disk_refuses_is_not_acknowledged(run, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with served(run) as (ann, _):
        question = ann.next()
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "append", full)
            ann.answer(question, "ant", key="k", expect=507)
        assert ann.state()["answers"] == 0
        ann.answer(question, "ant", key="k")
        assert ann.state()["answers"] == 1


def test_answers_can_be_changed_and_undone(run):
    with served(run) as (ann, bob):
        question = ann.next()
        ann.answer(question, "ant", key="first")
        ann.answer(question, "wasp", key="second")
        assert [one.label for one in stored(run)] == ["wasp"] == bob.state()["typed"]
        assert [step["text"] for step in ann.post("page")["page"]["steps"]] == ["ant", "wasp"]
        ann.post("undo", key="u2", undoes="second")
        assert [one.label for one in stored(run)] == ["ant"] and not bob.state()["typed"]
        assert ann.post("undo", key="u1", undoes="first")["state"]["holds"] == question["ticket"]
        assert not stored(run) and bob.next()["row"] != question["row"]


def test_the_saved_file_serves_another_run_even_if_two_answered_a_row(run, first_run, tmp_path):
    with served(run) as (ann, bob):
        question, said = ann.next(), {}
        bob.answer(question, "'=cat")
        for label, cell in ("=cat", "'=cat"), ("bee", "bee"), ("=1+1", "=1+1"):
            said[question["row"]] = label
            question = ann.answer(question, cell)
        text = ann.post("file")["text"]
    assert ",=" not in text and ',"=' not in text
    (tmp_path / "saved.csv").write_text(text)
    rows, file = str(first_run.with_name("rows.csv")), str(tmp_path / "saved.csv")
    labels = load_dataset(DataSettings(rows, "label", file, features=[*"abcde"]), Job()).labels
    assert {row: labels.target.classes[labels.values[row]] for row in said} == said


def test_a_second_server_predicts_and_takes_over_when_the_first_stops(run):
    with ExitStack() as longer:
        with served(run):
            late, _ = longer.enter_context(served(run, "unavailable"))
            assert "Another server" in late.post("run", expect=409)["detail"]
            assert late.client.post("/predict", json=ROW).status_code == 200
        until(lambda: late.state()["status"] == "ready", "the second server")


def test_a_model_with_no_run_says_why_there_is_no_review(run, tmp_path):
    with served(shutil.copytree(run / "model", tmp_path / "alone"), "unavailable") as (ann, _):
        assert "run folder" in ann.post("next", expect=503)["detail"]
        assert not ann.state()["run"]["offered"]


@pytest.mark.parametrize(
    "setting",
    [{"estimators": "sklearn.svm.SVC"}, {"llm": {"url": "http://localhost:1/v1", "model": "m"}}],
    ids=["estimators", "llm"],
)
def test_settings_that_run_code_or_send_rows_need_trust(run, setting):
    typed = yaml.safe_load((run / "config.yaml").read_text())
    (run / "config.yaml").write_text(yaml.safe_dump(typed | setting | {"trust_code": True}))
    with served(run) as (ann, _):
        assert "trust_code=true" in ann.post("run", expect=409)["detail"]
        assert not ann.state()["run"]["offered"]
    with served(run, trust_code=True) as (ann, _):
        assert ann.state()["run"]["offered"]


@pytest.mark.slow
def test_questions_from_before_a_run_on_moved_rows_reach_their_rows(tmp_path):
    run = labelled_run(tmp_path)
    data = yaml.safe_load((run / "config.yaml").read_text())["data"]
    with served(run) as (ann, bob):
        audit, early, edition = ann.next(audit=True), bob.next(), ann.state()["edition"]
        deleted = bob.answer(early, "wasp")
        order = [row for row in range(len(TRUTH))[::-1] if row != deleted["row"]]
        write_rows(tmp_path / "rows.csv", order)
        finished(run, data=data)
        until(lambda: ann.state().get("edition") != edition, "the new run")
        bob.answer(deleted, "ant", expect=409)
        question = ann.answer(audit, "moth")
        assert true_label(question) == TRUTH[order[question["row"]]]
    assert ("audit", audit["draw"]) in [(one.reason, one.draw) for one in stored(run)]
    found = predictions(finished(run, data=data))
    for question, label in (audit, "moth"), (early, "wasp"):
        row = order.index(question["row"])
        assert (found["label"][row], found["source"][row]) == (label, "given")


@pytest.mark.slow
def test_a_full_run_mends_a_review_of_changed_data_and_a_failed_one_changes_nothing(tmp_path):
    run = labelled_run(tmp_path, ids=True)
    write_rows(tmp_path / "rows.csv", range(280), ids=True)
    with served(run, "unavailable") as (ann, _):
        assert "has changed since the run" in ann.state()["message"]
        assert ann.client.post("/predict", json=ROW).status_code == 200
        first_model = ann.client.held.model
        assert ann.post("run")["state"]["run"]["running"]
        assert ann.settled()["status"] == "ready"
        question, model = ann.next(), ann.client.held.model
        assert model is not first_model
        assert question["id"] == f"00{question['row']}"

        (tmp_path / "rows.csv").unlink()
        ann.post("run")
        assert "rows.csv" in ann.settled()["run"]["error"] and ann.client.held.model is model
        ann.answer(question, "ant")
    assert [(one.id, one.fingerprint) for one in stored(run)] == [(f"'{question['id']}", None)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "graph"])
def test_the_review_opens_on_labels_that_only_the_folder_still_has(kind, tmp_path):
    labels = tmp_path / "y.csv"
    if kind == "graph":
        data = graph_nodes(tmp_path)[0]
        labels.write_text(labels.read_text() + "lonely,c0\n")  # a node that no edge names
    else:
        data = {"path": write_rows(tmp_path / "rows.csv"), "features": [*"abcde"], "label": "kind"}
        labels.write_text("id,kind\n" + "".join(f"{n},{TRUTH[n]}\n" for n in range(30)))
    run = finished(tmp_path / "run", data=data | {"labels": str(labels)})
    labels.unlink()
    with served(run) as (ann, _):
        assert ann.next()
    with served(finished(run, data=data | {"labels": None})) as (ann, _):
        assert ann.next()


@pytest.mark.slow
def test_the_last_audit_row_is_not_asked_again_after_rows_are_added(tmp_path):
    data = {"path": write_rows(tmp_path / "rows.csv", range(200)), "label": "label"}
    data["features"] = [*"abcde"]
    with served(run := finished(tmp_path / "run", data=data)) as (ann, _):
        question, answered = ann.next(audit=True), []
        while question:
            answered.append(question["row"])
            question = ann.answer(question, true_label(question), audit=True)
    write_rows(tmp_path / "rows.csv")
    with served(finished(run, data=data)) as (ann, _):
        assert ann.next(audit=True)["row"] not in answered


def test_held_rows_are_shown_as_those_that_are_read_again(tmp_path):
    photos, words = (
        [encoded(picture("green", n)) for n in range(6)],
        [f"so {n} it is" for n in range(6)],
    )
    path = write_table(tmp_path / "t.parquet", photo=photos, body=words, size=[*range(6)])
    settings = DataSettings(path, image="photo", text="body")
    data, sides = load_dataset(settings, Job(), need_labels=False), {4: 16, 1: 8}
    expected = read_excerpts(sides, data, settings, Job())
    read = hold_excerpts(np.array([1, 2, 4]), data, settings, Job(), [])
    (tmp_path / "t.parquet").unlink()
    assert read(sides) == expected
    assert max(Image.open(io.BytesIO(read(sides).of(1).pictures["photo"])).size) == 8


def array_rows(folder):
    return saved(folder, path=FEATURES, labels=SHOWN), "0"


def graph_nodes(folder):
    edges = "".join(f"n{n},n{(n + step) % 60}\n" for n in range(60) for step in (2, 4))
    (folder / "edges.csv").write_text("source,target\n" + edges)
    (folder / "y.csv").write_text("id,label\n" + "".join(f"n{n},c{n % 2}\n" for n in range(8)))
    return {"edges": str(folder / "edges.csv"), "labels": str(folder / "y.csv")}, "c0"


def photos(folder):
    write_photos(folder / "photos", others=30)
    return {"path": str(folder / "photos"), "label": "folder"}, "green"


@pytest.mark.slow
@pytest.mark.parametrize("write", [array_rows, graph_nodes, photos, lambda _: ({}, "7")])
def test_rows_of_any_kind_are_shown_and_their_answers_are_used(write, tmp_path, tiny):
    data, label = write(tmp_path)
    run = finished(tmp_path / "run", data=data, backbone=tiny)
    with served(run) as (ann, _):
        question = ann.next()
        ann.answer(question, label)
        kinds = [one["kind"] for one in ann.post("page")["page"]["columns"]]
    row, content = question["row"], question["content"]
    assert (
        None not in content["rows"][str(row)] and len(content["rows"][str(row)]) == len(kinds) > 0
    )
    assert bool(content["pictures"]) == ("image" in kinds)
    found = predictions(finished(run, data=data, backbone=tiny))
    assert (str(found["label"][row]), found["source"][row]) == (label, "given")


def test_an_audit_that_two_people_share_judges_the_next_run(tmp_path):
    run = labelled_run(tmp_path, review={"audit": 40}, accept={"precision": 0.5})
    undrawn = [int(line["id"]) for line in review(run, "label_next")]
    with served(run) as (ann, bob):
        questions = {one: one.next(audit=True) for one in (ann, bob)}
        for one in [ann, bob] * 20:
            questions[one] = one.answer(questions[one], true_label(questions[one]), audit=True)
        assert [*questions.values()] == [None, None]
    finished(
        run,
        data=yaml.safe_load((run / "config.yaml").read_text())["data"],
        accept={"precision": 0.5},
    )
    assert metrics(run)["audit"]["kept_out_of_training"] == 40
    accepted = predictions(run)["accept"]
    assert accepted.sum() > 100 and undrawn and not accepted[undrawn].any()
