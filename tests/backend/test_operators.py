import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mdrl_scale.backend import LowRank, cpu, dense, make_operator, resolve_device
from mdrl_scale.backend.device import why_no_cuda
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.errors import InputError
from mdrl_scale.propagate import centred
from tests.support.graphs import blobs, error, path

W, Y, _ = blobs()


@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 10, 15, 16, 17, 24, 27, 50])
def test_products_of_every_width(width):
    X = np.random.default_rng(0).normal(size=(400, width))
    for weights in (W, W.toarray(), sparse.coo_matrix(W)):
        assert error(make_operator(weights).multiply(X), W @ X) < 1e-6
    assert error(make_operator(W).multiply(X[:, 0]), W @ X[:, 0]) < 1e-6


def test_products_stay_within_their_rows_on_a_cpu_with_no_masks(tmp_path):
    script = """
import numpy as np
from scipy import sparse
from mdrl_scale.backend.cpu import CpuKernels
W, kernels = sparse.random_array((30, 30), density=0.3, format="csr", rng=0), CpuKernels()
for width in range(1, 35):
    X, out = np.full((2, 32, width), np.nan, "float32")
    X[1:-1] = np.random.default_rng(width).normal(size=(30, width))
    kernels.multiply(kernels.matrix(W), X[1:-1], out[1:-1])
    assert np.allclose(out[1:-1], W @ X[1:-1], atol=1e-5) and np.isnan(out[[0, -1]]).all()
"""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    environment = os.environ | plain | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_low_rank_and_dense_products_by_blocks(monkeypatch):
    monkeypatch.setattr(dense, "_BLOCK_NUMBERS", 500)
    factor, X = np.random.default_rng(0).random((2, 400, 7), np.float32)
    diagonal = (factor**2).sum(axis=1)
    full = factor @ factor.T - np.diag(diagonal)
    whole = dense.DenseOperator(full, Ranks(), "cpu")
    for operator in (make_operator(LowRank(factor, diagonal)), whole):
        assert error(operator.multiply(X), full @ X) < 1e-6
        assert error(operator.degrees, full.sum(axis=1)) < 1e-6
        scaled = operator.scaled(X[:, 0].astype(float))
        assert error(scaled.multiply(X), X[:, :1] * (full @ (X[:, :1] * X))) < 1e-6


@settings(max_examples=40, derandomize=True, deadline=None, phases=[Phase.generate])
@given(rows=st.integers(1, 1500), degree=st.floats(0, 4), seed=st.integers(0, 2**30))
def test_components_are_scipys(rows, degree, seed):
    random = np.random.default_rng(seed)
    ends = random.integers(rows, size=(2, int(rows * degree / 2)))
    half = sparse.coo_array((random.lognormal(0, 4, ends.shape[1]), ends), (rows, rows))
    weights = half + half.T
    count, expected = connected_components(weights)
    for operator in (
        make_operator(weights),
        dense.DenseOperator(weights.toarray(), Ranks(), "cpu"),
    ):
        found = operator.hierarchy
        assert found.count == count == len(set(zip(found.components, expected, strict=True)))


def test_sums_of_millions_are_exact():
    tenths = np.full((5_000_000, 1), 0.1, np.float32)
    total = cpu.CpuKernels().dots(tenths, np.ones_like(tenths))
    assert total[0] / len(tenths) == pytest.approx(0.1, rel=1e-7)


def test_threads_change_nothing(monkeypatch):
    alone = centred(W, Y).scores
    monkeypatch.setattr(cpu, "_WORK_PER_THREAD", 100)
    monkeypatch.setattr(cpu, "thread_count", lambda: 3)
    assert error(centred(W, Y).scores, alone) < 1e-6


def test_read_only_weights_need_no_second_compilation():
    weights = path(50).astype(np.float32)
    X = np.ones((50, 2), np.float32)
    expected = make_operator(weights).multiply(X)
    for array in (weights.data, weights.indices, weights.indptr):
        array.flags.writeable = False
    compiled = len(cpu.cpu_passes.multiply.signatures)
    assert np.array_equal(make_operator(weights).multiply(X), expected)
    assert len(cpu.cpu_passes.multiply.signatures) == compiled


@pytest.mark.skipif(why_no_cuda() is None, reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_a_clear_error():
    assert resolve_device("auto") == "cpu"
    with pytest.raises(InputError, match=r"needs a GPU.*device=cpu"):
        make_operator(W, device="cuda")


def test_threaded_libraries_share_a_process():
    pytest.importorskip("faiss")
    script = """
import os, sys
os.environ.update(OMP_NUM_THREADS="2", NUMBA_NUM_THREADS="2")
from mdrl_scale.propagate import harmonic
assert "numba" not in sys.modules and "torch" not in sys.modules
import faiss, numpy as np, torch, xgboost
from tests.support.graphs import blobs
from mdrl_scale.backend import cpu
cpu._WORK_PER_THREAD = 100
W, y, truth = blobs()
X = np.random.default_rng(0).random((400, 8), np.float32)
torch.set_num_threads(1)
first = harmonic(W, y).scores
assert torch.get_num_threads() == 1
torch.set_num_threads(2)
torch.ones(300, 300).matmul(torch.ones(300, 300))
faiss.knn(X, X, 3)
xgboost.train({"nthread": 2}, xgboost.DMatrix(X, truth), 2)
assert np.array_equal(harmonic(W, y).scores, first)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
