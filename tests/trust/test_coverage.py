"""Labels that come from one part of the rows speak only for that part."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.report.summary import summary_lines
from mdrl_scale.runtime.job import Job
from mdrl_scale.trust.label_mass import unknown_share
from mdrl_scale.trust.shift_test import unexplained_below
from tests.support.content import texts
from tests.support.labelling import QUICK, clusters, predictions, review, task
from tests.support.ranks import on_ranks
from tests.support.targets import tagged, valued

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def people(seed=0, rows=2400):
    """The rule that holds for the young turns round from 45 on."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["hours", "height", "savings"])
    frame["age"] = random.uniform(18, 70, rows)
    odds = 8 * (frame["hours"] - 0.8) * np.where(frame["age"] < 45, 1, -1)
    return frame, (odds + random.logistic(size=rows) > 0).to_numpy().astype(int)


FRAME, TRUTH = people()
YOUNG = FRAME["age"].to_numpy() < 35
Y = np.where(YOUNG & (np.cumsum(YOUNG) <= 200), TRUTH, -1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("narrow")
    FRAME.assign(y=pd.Series(Y).where(Y >= 0).astype("Int64")).to_parquet(folder / "rows.parquet")
    data = {"path": str(folder / "rows.parquet"), "label": "y"}
    return folder / "out", data, task(folder / "out", data=data)


def test_only_covered_rows_are_accepted_and_the_interval_holds(run):
    found, metrics = predictions(run[0]), run[2]
    right, accepted = found["label"] == TRUTH, found["accept"] & (Y < 0)
    assert np.mean(found["covered"] == YOUNG) > 0.95
    assert found["covered"][accepted].all() and right[accepted].mean() > 0.93
    assert accepted.sum() > 0.8 * (YOUNG & (Y < 0)).sum()
    assert found["confidence"][~found["covered"]].max() < 0.8
    low, high = metrics["estimated_accuracy_interval"]
    assert low < right[Y < 0].mean() < 0.55 and high > metrics["estimated_accuracy"]
    assert metrics["label_coverage"]["estimate"] == pytest.approx(right[YOUNG].mean(), abs=0.04)
    assert metrics["chosen"]["class_shares"][1] == pytest.approx(TRUTH[YOUNG].mean(), abs=0.06)


def test_the_column_is_named_and_the_rows_are_asked_about_but_not_called_unknown(run):
    metrics, asked = run[2], [int(one["id"]) for one in review(run[0], "label_next")]
    assert np.mean(~YOUNG[asked]) > 0.8
    assert metrics["unknown"]["share"] == 0 and metrics["unknown"]["flagged_share"] < 0.02
    (column,) = metrics["label_coverage"]["columns"]
    assert column["column"] == "age" and float(column["high"]) == pytest.approx(35, abs=1)
    said = " ".join(text for _, text in summary_lines(metrics, "out"))
    assert "the labels cover 2" in said and "'age' (18" in said and "no sign" not in said


def test_new_rows_are_told_apart_by_the_command_and_the_estimator(run, tmp_path):
    frame, _ = people(seed=1, rows=500)
    frame.to_parquet(tmp_path / "new.parquet")
    metrics = task(
        tmp_path, task="predict", model=run[0], data={"path": str(tmp_path / "new.parquet")}
    )
    found, model = predictions(tmp_path), MDRLClassifier.load(run[0])
    assert np.mean(found["covered"] == (frame["age"] < 35)) > 0.95
    assert found["accept"].any() and found["covered"][found["accept"]].all()
    assert metrics["label_coverage"]["share"] == found["covered"].mean()
    np.testing.assert_array_equal(model.is_covered(frame), found["covered"])
    assert model.predict_proba(frame)[~found["covered"]].max() < 0.8


def test_a_gpu_gives_the_same_coverage(run, gpu):
    model = MDRLClassifier.load(run[0]).model_
    rows = model.featuriser.transform(FRAME)[:]
    on_cpu, on_gpu = (model.predict(rows, Job(device)).scores[:] for device in ("cpu", "cuda"))
    assert np.mean(np.abs(on_cpu - on_gpu).max(axis=1) < 1e-3) > 0.995


def test_new_rows_beyond_all_of_the_runs_are_not_covered():
    model = MDRLClassifier(**QUICK).fit(FRAME[YOUNG], Y[YOUNG])
    covered = model.is_covered(FRAME)
    assert model.covered_.all() and covered[YOUNG].all() and not covered[FRAME["age"] > 45].any()


@pytest.mark.parametrize("turns", [False, True])
def test_an_audit_opens_the_uncovered_rows_only_if_they_are_right(turns):
    truth = TRUTH if turns else (FRAME["hours"].to_numpy() > 0.8).astype(int)
    audit = np.flatnonzero(Y < 0)[::7]
    y = np.where((Y >= 0) | np.isin(np.arange(len(Y)), audit), truth, -1)
    model = MDRLClassifier(**QUICK).fit(FRAME, y, audit=audit)
    right, accepted = model.transduction_ == truth, model.accept_ & (y < 0)
    assert model.metrics_["estimated_accuracy"] == pytest.approx(right[y < 0].mean(), abs=0.06)
    assert accepted[FRAME["age"] > 45].mean() == pytest.approx(0 if turns else 1, abs=0.25)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_direction_among_many_columns_is_found(sparse):
    X, _, truth = clusters((700, 700), apart=3.0, width=60)
    along = X[:, 10:].sum(axis=1)
    y = np.where((along < np.quantile(along, 0.3)) & (np.arange(1400) % 3 > 0), truth, -1)
    model = MDRLClassifier(**QUICK).fit(sp.csr_matrix(X) if sparse else X, y)
    assert model.covered_[along > np.quantile(along, 0.6)].mean() < 0.1
    assert model.metrics_["unknown"]["share"] == 0


def test_narrow_values_get_wider_intervals_and_narrow_tags_are_not_accepted():
    X, _, truth = valued(900)
    y = np.where((X[:, 1] < -0.5) & (np.arange(900) % 2 > 0), truth, np.nan)
    model = MDRLRegressor(**QUICK).fit(X, y)
    outside, (low, high) = X[:, 1] > 0, model.intervals_.T
    assert ((low <= truth) & (truth <= high))[outside].mean() > 0.9
    assert not model.accept_[outside].any()
    X, _, truth = tagged(900)
    y = np.where(((X[:, 4] < -0.5) & (np.arange(900) % 2 > 0))[:, None], truth, -1)
    model = MDRLClassifier(**QUICK).fit(X, y)
    assert model.accept_[X[:, 4] < -0.6].mean() > 0.7 and not model.accept_[X[:, 4] > 0].any()


@pytest.mark.parametrize("counts", [(10, 10), (60, 90), (15, 135)])
def test_labels_picked_by_class_cover_all_rows_and_still_give_the_shares(counts):
    X, _, truth = clusters((1900, 100), apart=3.0)
    X, truth = (
        np.vstack([X, X[truth == 1] + 0.3 * np.random.default_rng(1).normal(size=(100, 5))[::-1]]),
        np.append(truth, [1] * 100),
    )
    y = np.full(len(truth), -1)
    for code, count in enumerate(counts):
        y[np.flatnonzero(truth == code)[:count]] = code
    model = MDRLClassifier(**QUICK).fit(X, y)
    assert model.covered_.all() and model.metrics_["chosen"]["class_shares"][0] > 0.8


@pytest.mark.parametrize("decision", [{"costs": {1: 8}}, {"objective": "balanced"}])
def test_lowering_the_confidence_changes_no_label(decision):
    model = MDRLClassifier(**QUICK, **decision).fit(FRAME, Y)
    clear = ~model.covered_ & (FRAME["hours"] < -0.5)
    assert clear.sum() > 300 and not model.transduction_[clear].any()
    assert not model.predict(FRAME[clear]).any()


@pytest.mark.parametrize("hidden", [False, True])
def test_a_cut_through_the_rows_is_no_unknown_class_but_a_cluster_of_its_own_is(hidden):
    X, y, truth = clusters((500,) * 4, apart=6.0, per_class=150, width=8)
    y[truth == 3 if hidden else X[:, 4:].sum(axis=1) > 0.7] = -1
    metrics = MDRLClassifier(**QUICK).fit(X, y).metrics_
    assert metrics["label_coverage"]["share"] < 0.75
    assert metrics["unknown"]["share"] == pytest.approx(0.33 * hidden, abs=0.08)


def test_scores_that_depend_on_the_class_alone_are_never_a_sure_shift():
    for seed in range(40):
        random = np.random.default_rng(seed)
        classes = np.arange(3).repeat(random.integers(20, 60, 3))
        others = random.choice(3, 2000, p=random.dirichlet([0.5] * 3))
        scores = [2.0 * one + random.normal(size=len(one)) for one in (classes, others)]
        found = unexplained_below(scores[0], classes, scores[1], seed)
        assert found is None or found[1]
        holed = np.append(scores[1], np.full(2000, -9))
        assert unexplained_below(scores[0], classes, holed, seed)[0] < -1


def test_labels_that_thin_out_are_no_unknown_class_but_a_hole_is_one_with_a_real_interval():
    evenly, weights = (np.arange(3000) + 0.5) / 3000, np.ones(3000)
    thinning = unknown_share(np.log1p(evenly * np.expm1(3)) / 3, weights, 10, 10_000)
    assert thinning.share == 0 and 0.6 < thinning.uncovered_from < 0.95
    for share in 0.2, 0.7:
        low, high = unknown_share(share + (1 - share) * evenly, weights, 10, 10_000).interval
        assert low < share < high and high - low > 0.02


@pytest.mark.parametrize(("per_class", "said"), [(2, "too few"), (100, "no sign")])
def test_no_sign_of_an_unknown_class_takes_enough_labels(per_class, said):
    X, y, _ = clusters((600,) * 3, per_class=per_class)
    lines = dict(summary_lines(MDRLClassifier(**QUICK).fit(X, y).metrics_, "out"))
    assert said in lines["Unknown"]


def on_rank(ranks, output, data):
    return task(output, ranks, data=data)["label_coverage"]


@pytest.mark.slow
def test_two_ranks_cover_what_one_does(run, tmp_path):
    first, second = on_ranks(2, on_rank, tmp_path, run[1])
    assert first == second and first["share"] == run[2]["label_coverage"]["share"]
    np.testing.assert_array_equal(predictions(tmp_path)["covered"], predictions(run[0])["covered"])


@pytest.mark.slow
def test_a_tuned_text_model_covers_new_rows_as_its_run_did(tiny):
    body, _, truth = texts(400, per_class=5)
    frame = pd.DataFrame({"body": body, "month": np.arange(400) % 8})
    y = np.where(frame["month"] < 2, truth, None)
    model = MDRLClassifier(**QUICK, text="body", backbone=tiny | {"tune": True}).fit(frame, y)
    assert model.model_.coverage.frozen is not None
    assert not model.covered_[frame["month"] >= 2].any()
    np.testing.assert_array_equal(model.is_covered(frame), frame["month"] < 2)
