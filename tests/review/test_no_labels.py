"""What the user sees of a run that had only class names, or only weak labels."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.errors import InputError
from mdrl_scale.report.summary import summary_lines
from tests.support.browser import Labeller, Tab
from tests.support.content import WORDS, texts
from tests.support.labelling import answered, clusters, predictions, review, task
from tests.support.ranks import on_ranks

BODY, _, TOPICS = texts(150)
DESCRIPTIONS = {name: " ".join(words) for name, words in WORDS.items()}
DESCRIPTIONS["bank"] += " </script><b>"

NAMES = np.array(["ash", "elm", "oak"])
X, _, CODES = clusters()
RULES = 68


@pytest.fixture(scope="module")
def named(tmp_path_factory, tiny):
    """The folder, the settings and the metrics of a run from class names."""
    folder = tmp_path_factory.mktemp("names")
    pd.DataFrame({"body": BODY}).to_csv(folder / "rows.csv", index=False)
    (folder / "classes.json").write_text(json.dumps(DESCRIPTIONS))
    data = {"path": str(folder / "rows.csv"), "classes": str(folder / "classes.json")}
    settings = {"data": data, "backbone": tiny, "review": {"rows": 4, "audit": 40}}
    return folder / "run", settings, task(folder / "run", **settings)


@pytest.fixture(scope="module")
def voted(tmp_path_factory):
    """The folder, the votes and the metrics of a run from a crowd, a coin and many rules."""
    folder, random = tmp_path_factory.mktemp("votes"), np.random.default_rng(0)
    votes = {"=crowd <b>": NAMES[(CODES + (random.random(len(X)) < 0.15)) % 3]}
    votes["coin"] = random.choice(NAMES, len(X))
    for rule in range(RULES - 2):
        fires = (rule % 3 == CODES) & (random.random(len(X)) < 0.03 * bool(rule))
        votes[f"rule_{rule}"] = np.where(fires, NAMES[rule % 3], None)
    pd.DataFrame(X, columns=list("abcde")).assign(**votes).to_csv(folder / "rows.csv", index=False)
    data = {"path": str(folder / "rows.csv"), "weak": list(votes)}
    return folder / "run", pd.DataFrame(votes), task(folder / "run", data=data, review={"rows": 40})


@pytest.mark.parametrize("run", ["named", "voted"])
def test_nothing_is_estimated_or_accepted_and_the_reports_say_why(run, request, browser):
    folder, _, metrics = request.getfixturevalue(run)
    assert metrics["estimated_accuracy"] is None and not predictions(folder)["accept"].any()
    assert metrics["data"]["classes_without_labels"] == metrics["data"]["classes"]
    assert not metrics["warnings"]
    summary = dict(summary_lines(metrics, "run"))
    assert "no true label" in summary["Verdict"] and "no labelled row" in summary["Read"]

    tab = Tab(browser, 390)
    tab.page.goto((folder / "report.html").as_uri())
    assert "No true label" in tab.text(".verdict") and "data.labels=" in tab.text("#next code")
    assert not re.search(r"\b(nan|None|undefined)\b", tab.text("main")) and not tab.spills()
    assert tab.page.locator("#weak tr:has(td)").count() == RULES * (run == "voted")
    tab.context.close()


def test_the_first_review_in_a_browser(named, browser, tmp_path):
    folder, settings, _ = named
    tab, rows = Labeller(browser).open(folder), review(folder)
    assert tab.texts("#choices .about") == list(DESCRIPTIONS.values())
    assert "%" in tab.text("#choices") and tab.page.is_hidden("#near")

    tab.enter("weather")
    assert "Choose one from the list" in tab.text("#status")
    assert "add it to data.classes" in tab.text("#confirm")
    tab.press("Shift+Enter")
    for row in rows[1:]:
        assert ("%" in tab.text("#choices")) == bool(row["suggested"]) == (row["reason"] != "audit")
        tab.press(str(1 + list(WORDS).index(TOPICS[int(row["id"])])))
    answers = tab.save()
    assert "weather" in tab.text("#unlisted") and not tab.faults
    tab.context.close()

    again = task(tmp_path, **settings | {"data": settings["data"] | {"labels": str(answers)}})
    assert again["data"]["classes"] == list(WORDS) and again["estimate_from"] == "audit"
    assert [row["id"] for row in review(tmp_path, "unlisted_label")] == [rows[0]["id"]]


def test_a_listed_class_with_no_label_is_named(named, tmp_path):
    _, settings, _ = named
    rows = [{"id": n, "reason": "", "draw": ""} for n in np.flatnonzero(TOPICS != "sport")[:12]]
    data = settings["data"] | {"labels": answered(tmp_path / "some.csv", rows, TOPICS)}
    metrics = task(tmp_path / "run", **settings | {"data": data})
    assert metrics["data"]["classes_without_labels"] == ["sport"]
    assert ("", "1 class has no labelled row yet: 'sport'") in summary_lines(metrics, "run")
    assert "1 class has no labelled row yet" in (tmp_path / "run/report.html").read_text()


def test_the_other_tasks(named, tmp_path):
    folder, settings, _ = named
    task(tmp_path / "explain", task="explain", model=str(folder), ids=["0"])
    (row,) = json.loads((tmp_path / "explain/explanation.json").read_text())
    assert (row["label"], row["nearest_labelled"]) == (TOPICS[0], [])

    new = {"path": settings["data"]["path"]}
    metrics = task(tmp_path / "predict", task="predict", model=str(folder), data=new)
    assert not metrics["accept"]["rows"]
    assert "no label has judged" in str(summary_lines(metrics, "predict"))

    with pytest.raises(InputError, match="hides true labels"):
        task(tmp_path / "evaluate", task="evaluate", **settings)


def test_each_source_is_measured(voted):
    _, votes, metrics = voted
    sources = pd.DataFrame(metrics["weak_sources"]).set_index("name")
    assert sources["votes"].to_dict() == votes.count().to_dict()
    assert np.allclose(sources["coverage"], votes.notna().mean())
    assert sources["estimated_precision"].isna().tolist() == (votes.count() == 0).tolist()
    for name in "=crowd <b>", "coin":
        true = np.mean(votes[name] == NAMES[CODES])
        assert sources["estimated_precision"][name] == pytest.approx(true, abs=0.06)


def test_the_review_asks_where_the_sources_are_wrong_and_keeps_the_audit_blind(voted):
    folder, votes, metrics = voted
    asked = [int(row["id"]) for row in review(folder, "sources_disagree")]
    assert 0 < len(asked) <= 10 and len(asked) + metrics["review"]["label_next"] == 40
    assert np.mean(votes["=crowd <b>"][asked] != NAMES[CODES[asked]]) > 0.7

    for row in review(folder):
        said = " | ".join(
            f"{who}: {what}" for who, what in votes.loc[int(row["id"])].dropna().items()
        )
        assert row["said"] == ("" if row["reason"] == "audit" else f"'{said}")
        assert not set(row.values()) & set(NAMES) or row["reason"] != "audit"
    page = json.loads(re.search('json">(.*)</script>', (folder / "review.html").read_text())[1])
    assert {column["name"] for column in page["columns"]} == set("abcde")
    assert all(("said" in one) == (one["reason"] != "audit") for one in page["questions"])


def test_votes_for_tags(tmp_path):
    cells = np.where(X[:, 3] > 0, np.char.add(NAMES[CODES], ";tall"), NAMES[CODES])
    table = pd.DataFrame(X, columns=list("abcde")).assign(crowd=cells)
    table.to_csv(tmp_path / "rows.csv", index=False)
    data = {"path": str(tmp_path / "rows.csv"), "weak": "crowd", "target": "multilabel"}
    metrics = task(tmp_path / "run", data=data)
    assert metrics["estimated_micro_f1"] is None and not metrics["warnings"]
    assert "no true label" in dict(summary_lines(metrics, "run"))["Verdict"]
    for row in review(tmp_path / "run", "label_next"):
        assert row["said"] == f"crowd: {cells[int(row['id'])]}"


def _run_on(ranks, folder, data):
    return task(folder, ranks, data=data, review={"rows": 40})["weak_sources"]


@pytest.mark.slow
def test_two_ranks_ask_where_one_does(voted, tmp_path):
    folder, votes, metrics = voted
    data = {"path": str(folder.parent / "rows.csv"), "weak": list(votes)}
    first, second = on_ranks(2, _run_on, tmp_path, data)
    assert first == second and len(first) == len(metrics["weak_sources"])
    one, two = (review(run, "sources_disagree") for run in (folder, tmp_path))
    assert {(row["id"], row["said"]) for row in one} == {(row["id"], row["said"]) for row in two}
