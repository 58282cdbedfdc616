"""The reports of real runs in a browser, wide and narrow, against the files beside them."""

import re

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.report.page import write_page
from mdrl_scale.report.panels import figures
from mdrl_scale.report.summary import summary_lines
from tests.support.browser import Tab
from tests.support.labelling import answered, clusters, review, task
from tests.support.outcomes import full_outcome

X, _, CODES = clusters((1100, 400), apart=1.1)
TRUTH = np.array(["stays_with_us_for_another_year_or_longer", "leaves"])[CODES]
GIVEN = np.arange(len(X)) < 120
CUT_OFF = """() => [document.documentElement, ...document.querySelectorAll("main *:not(svg *)")]
  .filter((element) => element.getBoundingClientRect().right > innerWidth
    || (element.clientWidth && element.scrollWidth > element.clientWidth + 1))
  .map((element) => element.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module", params=[1280, 390])
def tab(browser, request):
    tab = Tab(browser, request.param)
    yield tab
    tab.context.close()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By name: a run's folder and its metrics."""
    folder, found = tmp_path_factory.mktemp("reports"), {}

    def run(name, labels, data=(), **settings):
        path = folder / f"{name}.csv"
        pd.DataFrame(X, columns=list("abcde")).assign(y=labels).to_csv(path, index=False)
        data = {"path": str(path), "label": "y", **dict(data)}
        found[name] = folder / name, task(folder / name, data=data, **settings)

    labels = np.where(GIVEN, TRUTH, None)
    run("first", labels)
    answers = answered(folder / "answers.csv", review(folder / "first"), TRUTH)
    run("audited", labels, {"labels": answers})
    run("strict", np.where(np.arange(len(X)) == 7, "oops", labels), accept={"precision": 0.999})
    run("numbers", np.where(GIVEN, X[:, 0] + X[:, 1] ** 2, np.nan), {"target": "regression"})
    run("clusters", labels, task="cluster")
    return found


@pytest.fixture(params=["first", "audited", "strict", "numbers"])
def labelled(runs, tab, request):
    """The metrics and the predictions of a run whose report is open."""
    folder, metrics = runs[request.param]
    show(tab, folder)
    return metrics, pd.read_csv(folder / "predictions.csv")


def show(tab, folder):
    tab.page.goto((folder / "report.html").as_uri())


def table(tab, selector):
    rows = tab.page.locator(f"{selector} tr:has(td)").all_inner_texts()
    return [row.replace(",", "").split() for row in rows]


def on_first_screen(tab, *selectors):
    boxes = (tab.page.locator(selector).bounding_box() for selector in selectors)
    return all(box["y"] + box["height"] <= 700 for box in boxes)


def test_the_first_screen_has_the_verdict_the_rows_to_use_and_the_next_step(tab, labelled):
    metrics, rows = labelled
    links = "#use a[href='predictions.csv']", "#next a[href='review.html']"
    assert on_first_screen(tab, ".verdict", "#estimate", "#use", "#next code", *links)
    assert tab.text("#use .big") == f"{rows.accept.sum():,} of 1,500"
    accepted = rows.accept[rows.source != "given"]
    if accepted.any():
        assert (
            f"{accepted.sum():,} of the {len(accepted):,} predictions ({accepted.mean():.1%})"
            in tab.text("#use")
        )
    else:
        assert "No prediction is accepted" in tab.text("#use")
    estimate = metrics["estimated_accuracy"] or metrics["estimated_r2"]
    assert tab.text("#estimate .big") == table(tab, "#quality")[0][1] == f"{estimate:.1%}"
    below = tab.page.locator("#diagnostics ~ section").evaluate_all("all => all.map(s => s.id)")
    assert {"data", "candidates", "time"} <= set(below) and "coverage" not in below


def test_the_thresholds_count_the_files_rows_and_agree_with_the_verdict(tab, labelled):
    metrics, rows = labelled
    rows, asked = rows[rows.source != "given"], 100 * metrics["accept"]["precision"]
    lines = [line for line in table(tab, "#thresholds") if "–" not in line]
    assert lines
    for precision, *_, confidence, count, share, accepted, accepted_share in lines:
        sure = rows.confidence >= float(confidence)
        assert (int(count), share) == (sure.sum(), f"{sure.mean():.1%}")
        fit = sure & ~rows.unknown & rows.covered
        assert (int(accepted), accepted_share) == (fit.sum(), f"{fit.mean():.1%}")
        side = np.sign(round(float(precision.rstrip("%")) - asked, 6))
        assert np.sign(rows.accept.sum() - int(accepted)) == side


@pytest.mark.parametrize("name", ["first", "audited"])
def test_the_figures_of_each_class_are_the_files(tab, runs, name):
    show(tab, folder := runs[name][0])
    rows, scores = (
        pd.read_csv(folder / "predictions.csv"),
        pd.read_parquet(folder / "scores.parquet"),
    )
    others = rows.source != "given"
    for label, given, predicted, *_ in table(tab, "#classes .stack"):
        own = rows.label == label
        assert (int(given), int(predicted)) == ((own & ~others).sum(), (own & others).sum())
    chance = scores.probability_1.where(scores.label_1 == "leaves", scores.probability_2)[others]
    shown = {float(least): share for least, share, *_ in table(tab, "#finding")}
    assert len(shown) > 5 and shown == {one: f"{(chance >= one).mean():.1%}" for one in shown}


def test_an_audit_leaves_one_comparison(tab, runs):
    folder, metrics = runs["audited"]
    show(tab, folder)
    answers = TRUTH[[int(one["id"]) for one in review(runs["first"][0], "audit")]]
    commonest = f"{np.mean(answers != 'leaves'):.1%}"
    assert f"commonest class would score {commonest}" in tab.text("#estimate")
    assert [line[-1] for line in table(tab, "#baselines")] == [commonest]
    assert re.findall(r"\S+(?= by )", summary(metrics)["Accuracy"]) == [commonest]


def test_a_class_with_one_label_widens_the_interval_by_its_share(tab, runs):
    (folder, metrics), clean = runs["strict"], runs["first"][1]
    show(tab, folder)
    assert "Class 'oops' has too few labels" in tab.text("#estimate")
    assert metrics["estimated_accuracy"] == pytest.approx(clean["estimated_accuracy"], abs=0.05)
    low, high = metrics["estimated_accuracy_interval"]
    assert (
        clean["estimated_accuracy_interval"][0] - 0.1
        < low
        < clean["estimated_accuracy_interval"][0]
    )
    assert low < (pd.read_csv(folder / "predictions.csv").label == TRUTH)[~GIVEN].mean() < high


def summary(metrics):
    found = {}
    for heading, line in summary_lines(metrics, "out"):
        heading = heading or next(reversed(found))
        found[heading] = f"{found.get(heading, '')} {line}".strip()
    return found


def test_the_terminal_and_wandb_agree_with_the_page(tab, labelled):
    metrics, rows = labelled
    said, logged = summary(metrics), figures(metrics)
    assert tab.text(".verdict").lower() == said["Verdict"] + "."
    measure = "accuracy" if "Accuracy" in said else "r2"
    names = (f"estimated_{measure}{end}" for end in ("", "_interval/low", "_interval/high"))
    numbers = [f"{logged[name]:.1%}" for name in names]
    for text in tab.text("#estimate"), said.get("Accuracy") or said["Quality"]:
        assert re.findall(r"\d+\.\d%", text)[:3] == numbers
    assert logged["accept/share"] == rows.accept[rows.source != "given"].mean()


def test_the_report_of_clusters_has_a_verdict_an_overview_and_a_next_step(tab, runs):
    show(tab, folder := runs["clusters"][0])
    assert on_first_screen(tab, ".verdict", "#use a[href='clusters.parquet']", "#next code")
    assert "groups that touch" in tab.text(".verdict") and "task=label" in tab.text("#next code")
    sizes = pd.read_parquet(folder / "clusters.parquet").cluster.value_counts().sort_index()
    expected = [[str(name), str(size), f"{size / 1500:.1%}"] for name, size in sizes.items()]
    assert [line[:3] for line in table(tab, "#overview > table")] == expected[:20]


def test_nothing_is_cut_off_and_no_word_of_a_class_is_broken(tab, runs, tmp_path):
    names = ["Pneumonoultramicroscopic silicosis of the lung", "慢性阻塞性肺疾病"]
    names += [f"balance_not_updated_after_cheque_or_cash_deposit_{n}" for n in range(40)]
    write_page(tmp_path / "report.html", full_outcome(names))
    for folder in *(folder for folder, _ in runs.values()), tmp_path:
        show(tab, folder)
        tab.page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert tab.page.evaluate(CUT_OFF) == []
    broken = tab.page.evaluate(
        """() => [...document.querySelectorAll("#classes .stack td.name")]
          .flatMap((cell) => [...cell.childNodes].filter((node) => node.data))
          .flatMap((node) => [...node.data.matchAll(/\\S+/g)].filter((word) => {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            return range.getClientRects().length > 1;
          }))"""
    )
    assert broken == []
