"""The caller's TF32, bfloat16 and autocast change no result, and are left as they were."""

import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from mdrl_scale import MDRLClassifier, MDRLRegressor
from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backend import LowRank, make_operator
from mdrl_scale.backend.precision import cupy_product, full_precision
from mdrl_scale.config import Config
from mdrl_scale.graph import Searcher, nearest_neighbours
from tests.support.cupy_double import DeviceArray
from tests.support.labelling import BRIEF_TRAINING, clusters
from tests.support.tf32 import reset_precision, to_ten_bits, under_tf32

MATMUL = torch.backends.cuda.matmul
CHOICES = {
    "nothing": lambda: None,
    "allow_tf32": lambda: setattr(MATMUL, "allow_tf32", True),
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "newer": lambda: setattr(MATMUL, "fp32_precision", "tf32"),
    "newer, for all": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    "newer, on the CPU": lambda: setattr(torch.backends.mkldnn.matmul, "fp32_precision", "bf16"),
    "mixed": lambda: (CHOICES["medium"](), setattr(MATMUL, "allow_tf32", False)),
}
FULL = ["highest", False, "ieee", "ieee"]


@pytest.fixture(autouse=True)
def torchs_own_precision():
    yield
    reset_precision()


def settings():
    """All that torch tells of its precision. It refuses some answers after a mix of interfaces."""

    def answer(ask):
        try:
            return ask()
        except RuntimeError:
            return "refused"

    older = map(answer, (torch.get_float32_matmul_precision, lambda: MATMUL.allow_tf32))
    return [*older, MATMUL.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision]


@pytest.mark.parametrize("choice", CHOICES)
def test_each_choice_is_overruled_and_comes_back_after_an_error(choice):
    CHOICES[choice]()
    before = settings()
    with pytest.raises(KeyboardInterrupt), full_precision():
        with full_precision():
            pass
        assert settings() == FULL
        raise KeyboardInterrupt
    assert settings() == before


def test_a_choice_for_all_backends_can_still_be_taken_back():
    torch.backends.fp32_precision = "tf32"
    with full_precision():
        pass
    torch.backends.fp32_precision = "ieee"
    assert settings() == FULL


def test_a_thread_that_leaves_first_does_not_end_anothers_precision():
    MATMUL.allow_tf32 = True
    entered, may_leave = threading.Event(), threading.Event()
    other = threading.Thread(target=full_precision()(lambda: (entered.set(), may_leave.wait())))
    other.start()
    entered.wait()
    with full_precision():
        may_leave.set()
        other.join()
        assert settings() == FULL
    assert MATMUL.allow_tf32


@pytest.mark.slow
def test_the_variable_of_nvidias_containers_is_overruled():
    code = """
import torch
from mdrl_scale.backend.precision import full_precision
ask = lambda: print(torch.backends.cuda.matmul.allow_tf32)
ask(), full_precision()(ask)(), ask()
"""
    environment = {**os.environ, "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert said.split() == ["True", "False", "True"]


def tight_groups():
    """Neighbours are near, beside their distance from the centre."""
    random = np.random.default_rng(0)
    centres = 5 * random.normal(size=(8, 16))
    return (centres.repeat(100, axis=0) + random.normal(size=(800, 16)) / 4).astype(np.float32)


def test_exact_search_is_exact(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    points = tight_groups()
    expected = np.sort(cdist(points, points), axis=1)[:, :11]
    with under_tf32():
        distances = nearest_neighbours(points, 10, recall=1, device="cuda")[0]
        of_new_rows = Searcher(points).nearest(torch.tensor(points, device="cuda"), 11)[0]
    np.testing.assert_allclose(distances, expected[:, 1:], rtol=1e-3)
    np.testing.assert_allclose(of_new_rows.cpu().numpy(), expected, rtol=1e-3)


def test_the_callers_autocast_does_not_reach_a_network():
    X, y, _ = clusters(per_class=10)
    settings = {"embed": BRIEF_TRAINING, "propagate": "harmonic", "effort": "fast", "device": "cpu"}
    expected = MDRLClassifier(**settings).fit(X, y).transform(X)
    with torch.autocast("cpu", torch.bfloat16):
        found = MDRLClassifier(**settings).fit(X, y).transform(X)
        assert torch.is_autocast_enabled("cpu")
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_regressor_keeps_its_fit(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a GPU")
    X = np.random.default_rng(0).normal(size=(900, 4)).astype(np.float32)
    truth = X[:, 0] + X[:, 1] * X[:, 2] / 2 + X[:, 3] ** 2 / 4
    y = np.where(np.arange(600) < 300, truth[:600], np.nan)
    model = MDRLRegressor(embed="identity", propagate="gaussian_process", device="cuda")
    with under_tf32() as rounded_in:
        model.fit(X[:600], y).save(tmp_path)
        scores = [one.score(X[600:], truth[600:]) for one in (model, MDRLRegressor.load(tmp_path))]
    assert min(scores) > 0.99
    assert np.mean((model.transduction_ - truth[:600]) ** 2) < 0.01 * truth.var()
    assert not rounded_in


@pytest.mark.parametrize("embed", [BRIEF_TRAINING, {"name": "lmnn"}], ids=["mdrl", "lmnn"])
def test_no_product_of_a_fitted_model_is_rounded(gpu, embed):
    X, y, _ = clusters(per_class=10)
    with under_tf32() as rounded_in:
        model = MDRLClassifier(embed=embed, propagate="harmonic", effort="fast", device="cpu")
        model.fit(X, y).set_params(device="cuda")
        for method in ("predict_proba", "transform", "novelty", "is_far", "is_covered"):
            getattr(model, method)(X + 0.1)
    assert not rounded_in


def test_nor_is_the_projection_of_wide_rows(gpu):
    X, y, _ = clusters(width=200)
    model = MDRLClassifier(propagate="logistic", effort="fast", device="cpu").fit(X, y)
    expected = model.novelty(X)
    with under_tf32() as rounded_in:
        np.testing.assert_allclose(model.set_params(device="cuda").novelty(X), expected, atol=1e-3)
    assert not rounded_in


def test_nor_is_a_backbone(tiny):
    backbone = BackboneSpec.find("text", Config.from_dict({"backbone": tiny}).backbone).load("cpu")
    expected = backbone.embed(["my card fee"])[0]
    with under_tf32():
        np.testing.assert_array_equal(backbone.embed(["my card fee"])[0], expected)


def test_cupy_is_overruled_by_names_that_it_has(monkeypatch):
    cupy = pytest.importorskip("cupy")
    monkeypatch.setenv("CUPY_TF32", "0")
    core, kinds = cupy._core, cupy._core._routines_linalg

    class Factor:
        def __matmul__(self, other):
            return core.get_compute_type(np.float32)

    core.set_compute_type(np.float32, kinds.COMPUTE_TYPE_FP16)  # TF32 itself needs a GPU
    try:
        assert cupy_product(cupy, Factor(), None) == kinds.COMPUTE_TYPE_DEFAULT
        assert Factor() @ None == kinds.COMPUTE_TYPE_FP16
    finally:
        core.set_compute_type(np.float32, kinds.COMPUTE_TYPE_TBD)


@pytest.mark.parametrize("low_rank", [False, True])
def test_cupys_tf32_does_not_reach_a_complete_graph(emulated, low_rank, monkeypatch):
    kind = {np.float32: "tf32"}
    core = SimpleNamespace(get_compute_type=kind.get, set_compute_type=kind.__setitem__)
    core._routines_linalg = SimpleNamespace(COMPUTE_TYPE_DEFAULT="default")

    def product(*factors):
        left, right = (one.get() for one in factors)
        if kind[np.float32] == "tf32":
            left, right = (to_ten_bits(torch.tensor(one)).numpy() for one in (left, right))
        return DeviceArray(left @ right)

    monkeypatch.setenv("CUPY_TF32", "1")
    monkeypatch.setattr(sys.modules["cupy"], "_core", core, raising=False)
    monkeypatch.setattr(DeviceArray, "__matmul__", product)
    random = np.random.default_rng(0)
    factor, values = random.random((2100, 4), np.float32), random.normal(size=(2100, 2))
    dense = factor @ factor.T
    weights = LowRank(factor, np.zeros(2100, np.float32)) if low_rank else dense
    found, expected = make_operator(weights, device="cuda").multiply(values), dense @ values
    assert np.linalg.norm(found - expected) < 1e-5 * np.linalg.norm(expected)
    assert kind[np.float32] == "tf32"
