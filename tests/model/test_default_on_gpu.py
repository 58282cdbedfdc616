"""On the stand-ins for a GPU, the default does no per-row arithmetic on the host.

It labels some rows, and then the same rows and as many more, with the same samples. Whatever the
second run does beyond the first is its work for each row. Reading and writing files are not part
of that. The stand-in has no gradients, so the steps of training, alone, run on the CPU.
"""

import shutil
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp

from mdrl_scale import fit, pipeline
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.config import Config
from mdrl_scale.data.generators import sheets
from mdrl_scale.embed import feature_set
from mdrl_scale.graph import neighbours
from mdrl_scale.labels.screening import screen
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.model import Model, extend, student
from mdrl_scale.model.predictors import ModelPredictor, NeighbourPredictor
from mdrl_scale.predictions import PREDICTED, UNREACHED
from mdrl_scale.runtime.job import Job
from mdrl_scale.select import sample
from mdrl_scale.select.effort import EFFORTS
from mdrl_scale.tasks import run_task
from mdrl_scale.trust import coverage, judgement, novelty
from tests.support.host_values import counting_host_values
from tests.support.labelling import clusters, multiclass, predictions, saved
from tests.support.ranks import on_ranks
from tests.support.targets import decided, quality, table_of
from tests.support.whole_gpu import gpu_that_trains_on_the_cpu

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the emulation needs g++")

ROWS, CLASSES, IN_GRAPHS = 3000, 3, 1000
X, TRUTH = sheets(2 * ROWS, CLASSES)
X[7, 5] = 1e6  # an extreme cell
ISLAND = np.arange(2 * ROWS) % 50 == 0  # no label reaches these rows
X[ISLAND] = X[ISLAND] / 10 + np.linspace(-6, 6, X.shape[1])
Y = np.full(2 * ROWS, -1)
Y[:ROWS] = np.where(ISLAND[:ROWS], -1, hide_labels(TRUTH[:ROWS], per_class=30))
STRAYS = np.arange(2 * ROWS) % 300 == 1  # and these are far from every row of the graphs
STRAYS[fit.draw_graph_rows(multiclass(Y[:ROWS]), IN_GRAPHS, 0, np.empty(0, np.int64))] = False
X[STRAYS] *= -4
DATA = dataset_from_arrays(X, Y)

# What may hold more real numbers on the host when there are more rows. None of them computes.
CARRIERS = {
    *(f"backend.arrays.{name}" for name in ("is_tensor", "to_device", "to_tensor", "to_host")),
    *(f"targets.scores.Scores.{name}" for name in ("__init__", "from_rows", "on_device", "put")),
    *(f"targets.scores.Scores.{name}" for name in ("__getitem__", "of")),
    "model.extend.assess_in_pieces",
    "model.model.Model.assess",
    *(f"predictions.Assessment.{name}" for name in ("__init__", "from_columns")),
    "predictions.Predictions.__init__",
    # These pick a sample out of all rows.
    "backend.ranks.Ranks.take",
    "predictions.Assessment.gather.<locals>.<lambda>",
    "targets.scores.Scores.gather.<locals>.<lambda>",
}
# What reads each row's result on the host: to doubt a few, and to pick, flag and count its class
DECIDERS = {
    "targets.multiclass.link.SoftmaxLink.unsure",
    "targets.scores.Scores.best",
    "targets.scores.Scores.moments",
    "trust.coverage.Coverage.covers_novelty",
    "predictions.Predictions.decide",
}


class Untouched(np.ndarray):
    """A block of features that can be copied, but not computed with."""

    def __array_ufunc__(self, function, *_, **__):
        raise AssertionError(f"{function.__name__} ran on a block of features on the host.")


class Features:
    """A pass over all rows reads runs of them, and a sample reads them by number."""

    def __init__(self, values):
        self.values, self.shape = values, values.shape

    def __getitem__(self, rows):
        return self.values[rows].view(Untouched if isinstance(rows, slice) else np.ndarray)


def scale_down(patch):
    """So that a few thousand rows take the path of millions."""
    patch.setitem(EFFORTS, "standard", replace(EFFORTS["standard"], sample=400))
    patch.setattr(neighbours, "EXACT_ROWS", 800)
    patch.setattr(student, "least_confidence", lambda *_: 0.8)  # so that the members have work


def fix_the_samples(patch):
    """Both sizes draw from the first rows, and send the same fitted rows to the GPU."""

    def among_the_first(draw):
        return lambda target, *others: draw(target.take(slice(ROWS)), *others)

    patch.setattr(sample, "sample_rows", among_the_first(sample.sample_rows))
    patch.setattr(fit, "draw_graph_rows", among_the_first(fit.draw_graph_rows))
    draw = feature_set.draw_rows
    patch.setattr(feature_set, "draw_rows", lambda rows, *others: draw(min(rows, ROWS), *others))
    among = judgement.draw_among
    for module in judgement, screen, coverage:
        patch.setattr(module, "draw_among", lambda rows, *others: among(rows[rows < ROWS], *others))
    patch.setattr(novelty, "_CELLS", 1)  # a cell goes up only once some row needs it


def label(features, job):
    tails = deepcopy(DATA.tails)  # or they would still be on the GPU from the last run
    data = replace(
        DATA, features=features, labels=DATA.labels.take(slice(features.shape[0])), tails=tails
    )
    return pipeline.label_rows(data, Config(graph_rows=IN_GRAPHS), job)


def measured(rows, ranks):
    """The result, the host's numbers by function, and the totals of copies and of unsure rows."""
    with (
        mock.patch.object(Model, "_blended", autospec=True, side_effect=Model._blended) as blended,
        gpu_that_trains_on_the_cpu() as copies,
        counting_host_values() as on_host,
    ):
        result = label(Features(X[:rows]), Job("cuda", ranks=ranks))
    totals = Counter({name: sum(getattr(copies, name)) for name in ("up", "down", "cupy")})
    totals["unsure"] = sum(len(call.args[1]) for call in blended.call_args_list)
    return result, on_host, totals


def one_ranks_runs(ranks):
    with pytest.MonkeyPatch.context() as patch:
        scale_down(patch)
        fix_the_samples(patch)
        cpu = label(X, Job(ranks=ranks))
        (_, *less), (gpu, on_host, totals) = (measured(rows, ranks) for rows in (ROWS, 2 * ROWS))
    on_host.subtract(less[0])
    totals.subtract(less[1])
    model = gpu.model
    return SimpleNamespace(
        on_host=on_host,
        totals=totals,
        gpu=(gpu.predictions.scores[:], gpu.predictions.sources),
        cpu=(cpu.predictions.scores[:], cpu.predictions.sources),
        by_the_same_model=model.predict(X[ROWS:], Job()).scores[:],
        predictors={type(one) for one in model.predictors},
        engine=gpu.fit.stages.run(gpu.fit.ensemble.main).facts["graph"]["engine"],
    )


@pytest.fixture(scope="module", params=[1, pytest.param(2, marks=pytest.mark.slow)])
def runs(request):
    """Each rank's."""
    return [one_ranks_runs(Ranks())] if request.param == 1 else on_ranks(2, one_ranks_runs)


def growth(runs, name):
    """What the added rows added, over all ranks."""
    total = Counter()
    for run in runs:
        total.update(getattr(run, name))
    return total


def joined(runs, device):
    return map(np.concatenate, zip(*(getattr(run, device) for run in runs), strict=True))


def test_features_go_up_once_and_only_results_come_down(runs):
    copied = growth(runs, "totals")
    assert copied["up"] == ROWS * X.shape[1]
    # The probabilities, the novelty, whether it is far, and its nearest row in the graph
    assert copied["down"] == ROWS * (CLASSES + 3)
    assert copied["cupy"] == 0


def test_on_the_host_the_added_rows_are_only_carried_and_decided(runs):
    assert sorted(set(+growth(runs, "on_host")) - CARRIERS - DECIDERS) == []


def test_the_added_rows_take_every_path(runs):
    assert 0.05 * ROWS < growth(runs, "totals")["unsure"] < 0.95 * ROWS
    assert all(run.predictors == {ModelPredictor, NeighbourPredictor} for run in runs)
    assert all(run.engine == "faiss-gpu" for run in runs)
    _, sources = joined(runs, "gpu")
    assert (sources[ISLAND | STRAYS] == UNREACHED).all()


def test_the_labels_are_those_of_the_cpu(runs):
    (found, sources), (expected, cpu_sources) = joined(runs, "gpu"), joined(runs, "cpu")
    np.testing.assert_array_equal(sources, cpu_sources)
    # The two devices' searches miss different neighbours, so their students differ a little.
    assert np.mean(found.argmax(1) == expected.argmax(1)) > 0.96
    gaps = np.abs(found[ROWS:] - runs[0].by_the_same_model).max(axis=1)
    assert np.mean(gaps[sources[ROWS:] == PREDICTED] < 1e-3) > 0.995


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dense", "sparse", "many classes"])
def test_the_whole_task_runs_from_files_to_the_report(kind, tmp_path, monkeypatch):
    scale_down(monkeypatch)
    monkeypatch.setattr(extend, "_PIECE_ROWS", 1000)
    classes = 40 if kind == "many classes" else CLASSES
    features, y, _ = clusters([3600 // classes] * classes, 5.0, per_class=10, width=40)
    data = saved(tmp_path, path=features, labels=y)
    if kind == "sparse":
        data["path"] = str(tmp_path / "sparse.npz")
        sp.save_npz(data["path"], sp.csr_matrix(features * (features > 1)))

    def labels(device):
        output = tmp_path / device
        settings = {"data": data, "output": output, "graph_rows": IN_GRAPHS}
        outcome = run_task(Config.from_dict(settings), Job(device, cache=output / "stages"))
        assert outcome.metrics["chosen"]["student"]
        return predictions(output)["label"]

    expected = labels("cpu")
    with gpu_that_trains_on_the_cpu():
        assert np.mean(labels("cuda") == expected) > 0.96


@pytest.mark.slow
@pytest.mark.parametrize("target", ["multilabel", "regression"])
def test_the_other_targets_get_the_cpus_results(target, tmp_path, monkeypatch):
    scale_down(monkeypatch)
    data = table_of(tmp_path / "rows.parquet", target, rows=2500)[0]

    def labels(device, **settings):
        output = tmp_path / f"{device}-{len(settings)}"
        settings = {"data": data, "output": output, "graph_rows": IN_GRAPHS, **settings}
        run_task(Config.from_dict(settings), Job(device, cache=output / "stages"))
        return decided(output)

    expected, new = labels("cpu"), {"task": "predict", "model": tmp_path / "cpu-0"}
    predicted = labels("cpu", **new, data={"path": data["path"]})
    with gpu_that_trains_on_the_cpu() as copies:
        assert quality(expected, labels("cuda")) > 0.98
        assert quality(predicted, labels("cuda", **new, data={"path": data["path"]})) > 0.999
    assert sum(copies.up) > 2500 * 5
