"""Conflicting and unlisted answers are asked about first, and one answer settles each."""

import json

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.report.summary import summary_lines
from tests.support.browser import Labeller
from tests.support.labelling import answered, clusters, predictions, review, task

NAMES = np.array(["birch", "cedar", "maple"])
X, _, CODES = clusters((50, 50, 50))
TRUTH = NAMES[CODES]
OTHER = NAMES[(CODES + 1) % 3]
ANA, BEN = "=ana <b>.csv", "ben.csv"


@pytest.fixture(params=["multiclass", "multilabel"])
def disputed(request, tmp_path, monkeypatch):
    """Two people share rows 20 to 29, and differ on 20 and 21. Rows 0 and 1 are not listed."""
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=list("abcde")).to_csv("rows.csv", index=False)
    ana = [TRUTH[0][:-2] + TRUTH[0][-1], "<i>sequoia</i>", *TRUTH[2:30]]
    pd.DataFrame({"id": range(30), "label": ana}).to_csv(ANA, index=False)
    ben = [*OTHER[20:22], *TRUTH[22:50]]
    pd.DataFrame({"id": range(20, 50), "label": ben}).to_csv(BEN, index=False)
    data = {"path": "rows.csv", "labels": [ANA, BEN], "classes": NAMES.tolist()}
    data["target"] = request.param
    return data, task(tmp_path / "run", data=data, review={"rows": 10, "audit": 200})


def test_they_come_first_and_one_answer_settles_them(disputed, tmp_path):
    data, metrics = disputed
    rows = review(tmp_path / "run")
    assert [(row["id"], row["reason"]) for row in rows[:4]] == [
        *(("20", "conflict"), ("21", "conflict")),
        *(("0", "unlisted_label"), ("1", "unlisted_label")),
    ]
    assert len({row["id"] for row in rows}) == len(rows) >= 104  # the audit has all other rows
    assert list(rows[0])[-1] == "said"
    assert rows[0]["said"] == f"'{ANA}: {TRUTH[20]} | {BEN}: {OTHER[20]}"  # and is no formula
    assert [row["suggested"] for row in rows[2:4]] == TRUTH[:2].tolist()

    (pair,) = metrics["agreement"]
    assert (pair["files"], pair["rows"], pair["agreement"]) == ([ANA, BEN], 10, 0.8)
    assert "agree on 80.0% of 10 rows" in dict(summary_lines(metrics, "run"))["Answers"]
    page = (tmp_path / "run/report.html").read_text()
    assert "=ana &lt;b&gt;" in page and "<i>sequoia" not in page

    data["labels"].append(answered(tmp_path / "settled.csv", rows[:4], TRUTH))
    again = task(tmp_path / "run", data=data)
    assert not again["review"].keys() & {"conflict", "unlisted_label"}
    assert (predictions(tmp_path / "run")["source"][:50] == "given").all()


def test_the_page_shows_who_said_what(disputed, browser, tmp_path):
    tab = Labeller(browser).open(tmp_path / "run")
    assert tab.texts("#said li") == [f"{TRUTH[20]} {ANA}", f"{OTHER[20]} {BEN}"]
    tab.click("#said li:nth-child(2) button")
    if json.loads(tab.page.text_content("#data"))["target"] == "multilabel":
        tab.press("Enter")
    tab.press("ArrowRight")
    assert f"Suggested: {TRUTH[0]}" in tab.text("#why")
    tab.press("ArrowRight")
    assert tab.texts("#said li b") == ["<i>sequoia</i>"] and not tab.texts("#said button")
    assert tab.saved_labels()[:2] == [OTHER[20], ""] and not tab.faults
    tab.context.close()


@pytest.mark.parametrize("target", ["multiclass", "multilabel"])
def test_a_disputed_audit_row_shows_only_what_people_said(target, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=list("abcde")).assign(rule=TRUTH).to_csv("rows.csv", index=False)
    ana = pd.DataFrame({"id": range(40), "label": ["sequoia", *TRUTH[1:40]]})
    ana.assign(reason=["audit"] * 10 + [""] * 30).to_csv("ana.csv", index=False)
    pd.DataFrame({"id": [1, 20], "label": OTHER[[1, 20]]}).to_csv(BEN, index=False)
    data = {"path": "rows.csv", "labels": ["ana.csv", BEN], "weak": "rule", "target": target}
    task(tmp_path / "run", data=data | {"classes": NAMES.tolist()})
    conflict, ordinary, unlisted = review(tmp_path / "run")[:3]
    assert conflict["said"] == f"ana.csv: {TRUTH[1]} | {BEN}: {OTHER[1]}"
    assert unlisted["said"] == "not listed: sequoia"
    for row in conflict, unlisted:
        assert row["suggested"] == row["current"] == row["confidence"] == ""
    assert ordinary["suggested"] == TRUTH[20] and ordinary["said"].endswith(f"rule: {TRUTH[20]}")

    tab = Labeller(browser).open(tmp_path / "run")
    assert "%" not in tab.text("#choices") and not tab.texts("#examples *")
    tab.click("#said li:nth-child(2) button")
    if target == "multilabel":
        tab.press("Enter")
    assert tab.saved_labels()[0] == OTHER[1] and not tab.faults
    tab.context.close()
