"""The live page in chromium, against the real server."""

import signal

import psutil
import pytest

from benchmarks import kills
from tests.support.browser import LiveLabeller, rows_of
from tests.support.command import QUIET, has_ended, until
from tests.support.command import run as command
from tests.support.labelling import predictions
from tests.support.live_review import TRUTH, Person, finished, labelled_run, stored
from tests.support.server import start
from tests.support.targets import table_of


def answer(tab, label=None):
    """Give the open row its true label, or this one, and return its number."""
    row = int(tab.row())
    if label:
        tab.enter(label, "Shift+Enter")
    else:
        tab.enter(TRUTH[row])
    return row


def given(run):
    found = predictions(run)
    return {
        row: label for row, label in enumerate(found["label"]) if found["source"][row] == "given"
    }


@pytest.mark.slow
def test_two_browsers_label_through_restarts_and_the_next_run_has_every_answer(browser, tmp_path):
    run = labelled_run(tmp_path)
    before = given(run)
    with start(run) as server:
        ann, bob = LiveLabeller(browser, server), LiveLabeller(browser, server, tmp_path, 390)
        ann.row()
        assert "token" not in ann.page.url and not ann.context.cookies()
        assert ann.texts("dd")[-1] == f"<b>{ann.row()}</b>"
        anns, bobs = [], []
        for _ in range(4):
            anns.append(answer(ann))
            bobs.append(answer(bob))
        ann.row()
        bob.sees("#count", "8 answers saved, 4 of them yours")
        assert not ann.spills() and not bob.spills()
        server.stop(signal.SIGKILL)

    anns.append(answer(ann, "a slip"))
    ann.sees("#trouble", "does not answer")
    ann.press("ArrowLeft")
    ann.enter(TRUTH[anns[-1]])
    assert ann.text("#unsent") == "3 not saved yet" and len(stored(run)) == 8
    with start(run, port=server.port):
        anns += [answer(ann) for _ in range(3)]  # while the other still holds a row
        bobs.append(answer(bob))
        ann.row(), bob.row()
        assert not ann.text("#trouble")

    bobs.append(answer(bob))
    with start(run, port=server.port, token="another"):
        bob.sees("#wrong-token", "does not know")
        bob.page.reload()  # the answer outlasts that too
        bob.page.fill("#token", "another")
        bob.press("Enter")
        bob.row()
        assert sorted(int(line["id"]) for line in rows_of(bob.save())) == sorted(anns + bobs)
    assert len({*anns, *bobs}) == 14 == len(stored(run, undone=True)) - 2
    command(tmp_path, f"--config={run / 'config.yaml'}", *QUIET)
    assert given(run) == before | {row: TRUTH[row] for row in anns + bobs}
    assert not ann.errors and not bob.errors


@pytest.mark.slow
def test_undo_a_new_class_an_audit_and_a_full_run(browser, tmp_path):
    run = labelled_run(tmp_path, ids=True)
    with start(run) as server, server.client() as client:
        tab = LiveLabeller(browser, server)
        tab.row()  # whose arrival would take the focus from the name
        tab.page.fill("#name", "Ann")
        with tab.page.expect_navigation():
            tab.press("Enter")
        first, second = answer(tab, "wasp"), answer(tab)
        tab.row()
        tab.page.reload()
        tab.sees("#estimate", "2 answers ago")
        assert tab.text("#estimate").count("%") == 3 * (1 + ("from" in tab.text("#estimate")))
        assert tab.row() and any("wasp" in one for one in tab.texts("#choices .choice"))
        tab.press("ArrowLeft")
        assert int(tab.row()) == second and [one.label for one in stored(run)] == ["wasp"]
        answer(tab, "moth")
        tab.row()
        tab.click("#history summary")
        tab.click("#answers .choice >> nth=0")
        assert answer(tab, "gnat") == first
        tab.row()
        assert [(one.who, one.label) for one in stored(run)] == [("Ann", "moth"), ("Ann", "gnat")]

        refused = answer(tab, "[]")
        tab.sees("#refused", "That was not saved. '[]' would be read as no label")
        assert int(tab.row()) == refused and len(stored(run)) == 2

        tab.click("#audit")
        tab.sees("#why", "Drawn at random")
        assert "%" not in tab.text("#question") and tab.page.is_hidden("#near")
        assert tab.page.is_hidden("#estimate") and tab.page.is_hidden("#accepted")
        audited = answer(tab)
        tab.row()
        tab.click("#audit")
        tab.row()

        tab.click("#run")
        tab.sees("#run-note", "under way")
        (child,) = psutil.Process(server.process.pid).children()
        assert child.nice() > psutil.Process().nice()
        assert server.token not in "".join(child.environ().values())
        meanwhile = answer(tab)
        assert Person(client).settled()["run"]["error"] is None
        assert given(run).items() >= {first: "gnat", second: "moth"}.items()
        late = answer(tab)  # to a question of the model before
        tab.row()
        assert "gnat" in tab.text("#choices") and "new" not in tab.text("#choices")

        tab.click("#run")
        child = until(psutil.Process(server.process.pid).children, "the second run")[0]
        server.stop(signal.SIGKILL)
    until(lambda: has_ended(child.pid), "the run to end with its server")
    command(tmp_path, f"--config={run / 'config.yaml'}", *QUIET)
    assert given(run).items() >= {row: TRUTH[row] for row in (audited, meanwhile, late)}.items()
    assert not tab.errors


@pytest.mark.slow
def test_tags_are_ticked_live(browser, tmp_path):
    data = table_of(tmp_path / "t.parquet", "multilabel")[0]
    run = finished(tmp_path / "run", data=data)
    with start(run) as server:
        tab = LiveLabeller(browser, server)
        first = int(tab.row())
        tab.press("1", "3")
        tab.enter("a, b", "Shift+Enter")
        tab.press("Enter")
        second = int(tab.row())
        tab.press("Shift+Enter")
        tab.sees("#count", "2 answers saved")
    found = given(finished(run, data=data))
    assert sorted(found[first]) == ["a, b", "art", "sea"] and not len(found[second])
    assert not tab.errors


@pytest.mark.slow
def test_numbers_are_typed_live(browser, tmp_path):
    data = table_of(tmp_path / "t.parquet", "regression")[0]
    run = finished(tmp_path / "run", data=data)
    with start(run) as server:
        tab = LiveLabeller(browser, server)
        row = int(tab.row())
        tab.enter("51.25")
        tab.sees("#count", "1 answer saved")
        assert "R²" in tab.text("#estimate") and "%" not in tab.text("#estimate")
    assert given(finished(run, data=data))[row] == 51.25
    assert not tab.errors


@pytest.mark.slow
def test_kills_lose_and_double_no_answer(tmp_path):
    counts = kills.measure(tmp_path, kills=4)
    assert counts.pop("answers that stand") and counts.pop("acknowledged")
    del counts["kills"], counts["cut off and sent again"]
    assert not any(counts.values()), counts
