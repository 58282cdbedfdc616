"""An audit, after rows were added to the data."""

import json

import numpy as np
import pandas as pd
import pytest

from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.labels.answers import Answers, AuditDraw, Snapshot
from mdrl_scale.labels.appended import count_audits
from mdrl_scale.labels.labels import Labels
from mdrl_scale.load.arrivals import ARRIVALS, Arrivals
from mdrl_scale.report.summary import summary_lines
from mdrl_scale.runtime.job import Job
from mdrl_scale.targets import Scores
from mdrl_scale.trust.acceptance import Acceptance, Checked
from mdrl_scale.trust.totals import audited_totals
from tests.support.labelling import clusters, task
from tests.support.ranks import on_ranks

KEYS = np.random.default_rng(0).integers(2**64, size=130, dtype=np.uint64)
OLD, NEW = KEYS[:100], KEYS[100:]
THEN = Snapshot(100, Arrivals(OLD, []).checksum)


@pytest.mark.parametrize("start", [0, 40, 100])
def test_a_block_of_new_rows_is_found_anywhere_with_no_record(start):
    keys = np.insert(OLD[::-1], start, NEW)
    assert (Arrivals(keys, []).find(THEN) == np.isin(keys, OLD)).all()
    assert Arrivals(np.delete(keys, 35), []).find(THEN) is None
    assert Arrivals(keys, []).find(Snapshot(100)) is None


def test_scattered_rows_take_the_record_which_outlasts_further_runs(tmp_path):
    assert Arrivals(np.sort(KEYS), [tmp_path]).find(THEN) is None
    for keys in OLD, np.sort(KEYS[:110]), np.sort(KEYS[:110])[::-1], np.sort(KEYS):
        Arrivals(keys, [tmp_path]).write(tmp_path, Job())
    keys = np.sort(np.append(KEYS, OLD[0]))  # neither copy is known to be the old one
    assert (Arrivals(keys, [tmp_path]).find(THEN) == np.isin(keys, OLD[1:])).all()
    assert Arrivals(np.sort(KEYS[1:]), [tmp_path]).find(THEN) is None
    (tmp_path / ARRIVALS).write_bytes((tmp_path / ARRIVALS).read_bytes()[:300])
    assert Arrivals(np.sort(KEYS), [tmp_path]).find(THEN) is None


def counted(ends, sizes, seed=0):
    """Audit the rows up to each of `ends` that came after the last, with so many answers."""
    random, draws, beyond = np.random.default_rng(seed), [], None
    for start, end, size in zip([0, *ends], ends, sizes, strict=False):
        rows = start + random.choice(end - start, size, replace=False)
        draws += [AuditDraw(rows, 0, 0, Snapshot(end, "key"), beyond)] * bool(size)
        beyond = Snapshot(end, "key")
    rows = np.arange(ends[-1])
    labelled = np.isin(rows, np.concatenate([one.rows for one in draws]))
    answers = Answers(draws=tuple(draws)).counting([], labelled)
    return count_audits(answers, labelled, ~labelled, lambda then: rows < then.rows, seed)


@pytest.mark.parametrize(
    "sizes, fair, new, asked",
    [
        ((200, 0, 0), (200, 0, 0), 2000, 100),
        ((200, 5, 0), (200, 0, 0), 1995, 100),
        ((200, 50, 0), (200, 50, 0), 1000, 50),
        ((200, 50, 50), (200, 50, 50), 0, 0),
        ((200, 50, 25), (100, 25, 25), 0, 24),
        ((200, 400, 50), (200, 50, 50), 0, 0),
        ((20, 0, 0), (0, 0, 0), 0, 0),
        ((0, 50, 50), (0, 0, 0), 0, 0),
    ],
)
def test_the_fair_sample_has_each_batch_by_its_share(sizes, fair, new, asked):
    answers = counted([4000, 5000, 6000], sizes)
    assert tuple(np.histogram(answers.fair.audit, [0, 4000, 5000, 6000])[0]) == fair
    top_up = answers.top_up
    assert (len(answers.new_rows), round(top_up.rate * len(top_up.rows)) if top_up else 0) == (
        new,
        asked,
    )
    assert len(answers.at_random) == sum(sizes)


@pytest.mark.parametrize("answered", [0, 25, 75, 300])
def test_the_proof_and_the_totals_hold_though_the_new_rows_are_much_harder(answered):
    random, is_new = np.random.default_rng(0), np.arange(5000) >= 4000
    confidence = 1 - 0.1 * random.random(5000) ** 3
    guess = (random.random(5000) < 0.4) * 1
    right = (random.random(5000) < confidence) & ~(
        is_new & (guess == 0) & (random.random(5000) < 0.25)
    )
    truth = np.where(right, guess, 1 - guess)
    scores = Scores.dense(np.where(np.eye(2)[guess], confidence[:, None], 1 - confidence[:, None]))
    false_proofs, holds = [], []
    for seed in range(150):
        answers = counted([4000, 5000], (300, answered), seed)
        rows, fair = np.setdiff1d(np.arange(5000), answers.new_rows), answers.fair.audit
        checked = Checked(confidence[fair], right[fair], np.ones(len(fair)))
        found = Acceptance(0.95, np.sort(confidence[rows])[::-1], checked, checked).threshold()
        taken = right[rows][found.passes(confidence[rows])]
        false_proofs.append(found.guaranteed and len(taken) and taken.mean() < 0.95)
        labels = Labels.of(
            np.where(np.isin(np.arange(5000), answers.audit), truth, -1), np.arange(2)
        )
        facts = audited_totals(labels, answers, answers.audit, scores, Ranks())
        low, high = facts["totals"]["1"]["interval"]
        holds.append(low <= truth.sum() <= high)
    assert right[~is_new].mean() > 0.96 and right.mean() < 0.95
    assert np.mean(false_proofs) <= 0.1 and np.mean(holds) >= 0.92


def growing_table():
    """2,000 rows, and 500 more of which a third are not what they seem."""
    X, _, truth = clusters((1250, 1250), apart=4, width=3)
    truth[2000::3] = 1 - truth[2000::3]
    rows = pd.DataFrame(X.round(4), columns=[*"abc"]).assign(truth=np.array(["no", "yes"])[truth])
    return rows.assign(kind=rows["truth"].where(rows.index < 60))


def answer(output, rows, name):
    lines = pd.read_csv(output / "review.csv", dtype=str, keep_default_na=False)
    lines = lines[lines["reason"] == "audit"]
    truth = rows.set_index("name" if "name" in rows else np.arange(len(rows)).astype(str))["truth"]
    lines.assign(label=truth[lines["id"]].to_numpy()).to_csv(output.parent / name, index=False)
    return str(output.parent / name), lines["id"].tolist()


def on_rank(ranks, output, settings):
    return json.dumps(task(output, ranks, **settings)["totals"])


@pytest.mark.parametrize("ids", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_sorted_file_grows_twice(tmp_path, ids):
    table, output, files = growing_table(), tmp_path / "out", []
    table = table.assign(name=[f"r{n}" for n in table.index]) if ids else table
    data = {"path": str(tmp_path / "t.csv"), "label": "kind", "truth": "truth", "labels": files}
    settings = {"data": data | {"id": "name"} if ids else data, "review": {"rows": 0, "audit": 300}}

    def run(count):
        (rows := table[:count].sort_values("c")).to_csv(data["path"], index=False)
        metrics = task(output, **settings)
        found = pd.read_parquet(output / "predictions.parquet").set_index(rows.index)
        return rows, metrics, found, " ".join(text for _, text in summary_lines(metrics, "out"))

    files.append(answer(output, run(2000)[0], "first.csv")[0])
    assert run(2200)[1]["review"]["audit"] == 31
    rows, metrics, found, said = run(2500)
    assert metrics["accept"]["guaranteed"] and metrics["audit"]["new_rows"] == 500
    assert found["accept"][rows.index < 2000].mean() > 0.9
    assert not found["accept"][rows.index >= 2000].any()
    assert metrics["audited_estimate"]["interval"][0] > 0.95 > metrics["accuracy"]
    assert metrics["estimated_accuracy_interval"][0] < metrics["accuracy"]
    basis = metrics["totals_basis"]
    low, high = basis["audited"]["totals"]["yes"]["interval"]
    assert basis["from"] == "estimate" and low <= (table["truth"][:2000] == "yes").sum() <= high
    assert "no audit speaks yet for the 500 new rows" in said
    assert "Without the new rows" in (output / "report.html").read_text()

    path, asked = answer(output, rows, "second.csv")
    new = rows["name"] if ids else np.arange(2500).astype(str)
    assert len(asked) == 78 and {*asked} <= {*new[rows.index >= 2000]}
    files.append(path)
    rows, metrics, found, said = run(2500)
    low, high = metrics["estimated_accuracy_interval"]
    assert not metrics["audit"]["new_rows"] and metrics["audit"]["kept_out_of_training"] >= 377
    assert low < metrics["accuracy"] < high < 0.97 and metrics["accept"]["rows"] == 0
    low, high = metrics["totals"]["yes"]["interval"]
    assert metrics["totals_basis"]["from"] == "audit" and metrics["review"]["audit"] == 300
    assert low <= (table["truth"] == "yes").sum() <= high < low + 200
    if ids:
        assert on_ranks(2, on_rank, output, settings) == [json.dumps(metrics["totals"])] * 2
