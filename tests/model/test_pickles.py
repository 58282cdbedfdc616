"""An estimator that has used a GPU is pickled with no trace of it, and predicts without one."""

import copy
import io
import pickle
import shutil
from contextlib import contextmanager, nullcontext
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.embed import trainer
from mdrl_scale.errors import InputError
from tests.support.content import texts
from tests.support.labelling import BRIEF_TRAINING, clusters
from tests.support.targets import tagged, valued
from tests.support.whole_gpu import gpu_that_trains_on_the_cpu


@contextmanager
def with_a_gpu():
    if not shutil.which("g++"):
        pytest.skip("the emulation needs g++")
    with (
        gpu_that_trains_on_the_cpu(),
        mock.patch.object(trainer, "run_steps", trainer.run_bare),
        mock.patch("mdrl_scale.estimator.base.resolve_device", lambda device: "cuda"),
    ):
        yield


def libraries_in(value):
    """Those of all objects that its pickle holds.

    The stand-in cannot tell where a module's weights are, so no tensor at all may be among them.
    """
    found = set()

    class Noting(pickle.Pickler):
        def reducer_override(self, one):
            found.add(type(one).__module__.partition(".")[0])
            return NotImplemented

    Noting(io.BytesIO()).dump(value)
    return found


def through_joblib(value):
    joblib.dump(value, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def check_copies(model, X, y, machine=with_a_gpu):
    def answer(one):
        return one.predict_interval(X) if isinstance(one, MDRLRegressor) else one.predict_proba(X)

    with machine():
        held = libraries_in(model.fit(X, y))
        expected, _ = answer(model), (model.transform(X), model.graph_)
        held |= libraries_in(model)
    assert "numpy" in held and not held & {"torch", "cupy", "cupyx", "faiss", "tests"}
    for other in pickle.loads(pickle.dumps(model)), copy.deepcopy(model), through_joblib(model):
        np.testing.assert_allclose(answer(other), expected, 1e-3, 2e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "kind",
    [
        "network",
        *(pytest.param(one, marks=pytest.mark.slow) for one in ("student", "tags", "numbers")),
    ],
)
def test_copies_hold_no_device_array_and_predict_alike(kind):
    settings = {"embed": BRIEF_TRAINING, "effort": "fast", "rounds": 1}
    model, (X, y, _) = {
        "network": (MDRLClassifier(propagate="harmonic", **settings), clusters()),
        "student": (MDRLClassifier(graph_rows=1000, **settings), clusters((500, 500, 500))),
        "tags": (MDRLClassifier(**settings), tagged()),
        "numbers": (MDRLRegressor(**settings), valued()),
    }[kind]
    check_copies(model, pd.DataFrame(X, columns=list("abcde")), y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
def test_nor_does_one_with_a_backbone(tiny):
    words, y, _ = texts(1100)
    model = MDRLClassifier("identity", propagate="logistic", graph_rows=1000, backbone=tiny)
    check_copies(model, words, y, nullcontext)  # the stand-in cannot run a backbone


def test_one_that_names_the_gpu_predicts_without_it_but_does_not_fit():
    X, y, _ = clusters(per_class=20)
    model = MDRLClassifier("identity", propagate="logistic", effort="fast", device="cpu").fit(X, y)
    expected = model.predict(X)
    with mock.patch("mdrl_scale.backend.device.why_no_cuda", lambda: "there is none"):
        with pytest.warns(UserWarning, match="runs on the CPU"):
            assert (model.set_params(device="cuda").predict(X) == expected).all()
        with pytest.raises(InputError, match="needs a GPU"):
            model.fit(X, y)
