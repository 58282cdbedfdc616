import shutil
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from mdrl_scale import MDRLClassifier
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.metrics.facts import column_facts
from mdrl_scale.model import Model
from mdrl_scale.model.importance import column_importance, rows_to_shuffle
from mdrl_scale.runtime.job import Job
from tests.model.test_default_on_gpu import gpu_that_trains_on_the_cpu
from tests.support.labelling import QUICK, multiclass, task
from tests.support.threads import on_threads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(noise=4, rows=600):
    """Only `income` and `<b>shop` tell the class."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({f"noise {n}": random.normal(size=rows) for n in range(noise)})
    frame["same"], frame["colour"] = 1.0, random.choice(["red", "green"], rows)
    frame["income"], frame["<b>shop"] = random.normal(size=rows), random.choice([*"abcd"], rows)
    truth = frame["income"] + np.where(frame["<b>shop"] < "c", 1, -1) > 0
    return frame, hide_labels(truth.to_numpy(int), per_class=75)


@pytest.fixture(scope="module")
def fitted():
    return MDRLClassifier(**QUICK).fit(*table())


def test_the_telling_columns_lead_and_fit_does_not_measure_them(fitted):
    assert "feature_importances_" not in vars(fitted)
    found = pd.Series(fitted.feature_importances_, fitted.feature_names_in_)
    telling = ["income", "<b>shop"]
    assert found[telling].min() > 2 * found.drop(telling).max() > 0
    assert found["same"] == 0


@pytest.mark.parametrize("noise", [4, 400])
def test_a_known_rule_gives_its_closed_form_at_a_bounded_cost(noise):
    data, asked = dataset_from_arrays(*table(noise)), []
    names = data.featuriser.feature_names
    shops = [names.index(f"<b>shop={shop}") for shop in "abcd"]

    def probabilities(rows, job):
        asked.append(len(rows))
        assert (rows[:, shops].sum(axis=1) == 1).all()  # each row is still in one shop
        p = 0.8 * rows[:, shops[0]] + 0.2 * (rows[:, names.index("income")] > 0)
        return np.c_[p, 1 - p]

    model = SimpleNamespace(
        featuriser=data.featuriser, scores=probabilities, target=multiclass([0, 1]).target
    )
    rows = rows_to_shuffle(data, 0)
    found = column_importance(model, rows, Job())
    flags = np.c_[rows[:, shops[0]] > 0, rows[:, names.index("income")] > 0]
    flipped = (flags != np.roll(flags, 1, axis=0)).mean(axis=0)
    doubt = 1e-6 if noise == 4 else 0.15  # among many columns, fewer rows are predicted for each
    assert list(found)[:2] == ["<b>shop", "income"]
    assert found.pop("<b>shop") == pytest.approx(0.8 * flipped[0], rel=doubt)
    assert found.pop("income") == pytest.approx(0.2 * flipped[1], rel=doubt)
    assert set(found.values()) == {0} and sum(asked) <= 3200


def test_columns_with_no_telling_names_are_skipped():
    X = np.random.default_rng(0).normal(size=(50, 6))
    frame = pd.DataFrame(X)
    for nameless in (X, frame, frame.add_prefix("emb_"), pd.DataFrame({"vector": list(X)})):
        assert rows_to_shuffle(dataset_from_arrays(nameless), 0) is None
    assert rows_to_shuffle(dataset_from_arrays(frame.add_prefix("sensor")), 0).shape == (50, 6)


def test_a_new_fit_forgets_the_last_ones():
    frame, y = table()
    model = MDRLClassifier(**QUICK, propagate="logistic").fit(frame, y)
    assert len(model.feature_importances_) == 8
    assert not hasattr(model.fit(frame.iloc[:, :3].to_numpy(), y), "feature_importances_")


def test_one_rank_measures_and_all_hear(fitted):
    data, real = dataset_from_arrays(*table()), Model.scores
    with mock.patch.object(Model, "scores", autospec=True, side_effect=real) as spy:
        alone, calls = column_facts(data, fitted.model_, Job()), spy.call_count
        found = on_threads(3, lambda ranks: column_facts(data, fitted.model_, Job(ranks=ranks)))
    assert found == [alone] * 3 and spy.call_count == 2 * calls


@pytest.mark.skipif(not shutil.which("g++"), reason="the emulation needs g++")
def test_the_gpu_finds_what_the_cpu_finds(fitted):
    rows = rows_to_shuffle(dataset_from_arrays(*table()), 0)
    expected = column_importance(fitted.model_, rows, Job())
    with gpu_that_trains_on_the_cpu():
        found = column_importance(fitted.model_, rows, Job("cuda"))
    assert found == pytest.approx(expected, abs=2e-3)


def test_the_command_names_them_as_text(tmp_path):
    frame, y = table()
    frame.assign(label=np.array(["no", "yes", ""])[y]).to_csv(tmp_path / "rows.csv", index=False)
    metrics = task(tmp_path / "out", data={"path": str(tmp_path / "rows.csv"), "label": "label"})
    assert {one["column"] for one in metrics["column_importance"][:2]} == {"income", "<b>shop"}
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;b&gt;shop" in page.split("Which columns mattered")[1] and "<b>shop" not in page
