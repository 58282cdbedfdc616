"""The GPU path: compiled by NVRTC, emulated on the CPU, and run for real where there is a GPU."""

import numpy as np
import pytest
from scipy import sparse

from mdrl_scale.backend import cuda, make_operator
from mdrl_scale.backend.cpu import CpuKernels
from mdrl_scale.propagate.dispatch import SOLVERS
from mdrl_scale.propagate.selfcheck import compare_devices
from tests.support.cupy_double import DeviceArray, signatures
from tests.support.graphs import blobs, error, islands, run

W, Y, _ = blobs()


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_every_kernel_compiles(architecture):
    nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc", reason="needs cupy and NVRTC")
    code = cuda.SOURCE.read_text()
    program = nvrtc.createProgram(code, cuda.SOURCE.name, [], [])
    nvrtc.compileProgram(program, [*cuda.OPTIONS, f"--gpu-architecture={architecture}"])
    cubin = nvrtc.getCUBIN(program)
    assert nvrtc.getProgramLog(program).strip("\0") == ""
    assert len(signatures(code)) == code.count("\nKERNEL(") > 0
    assert all(f".text.{name}".encode() in cubin for name in signatures(code))


@pytest.mark.parametrize("width", [1, 10, 37])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_pass_against_scipy(gpu, device, width, monkeypatch):
    monkeypatch.setattr(cuda, "_MOST_THREADS", 300)  # so that a thread has several rows
    monkeypatch.setattr(cuda, "BLOCK_ENTRIES", 1000)
    kernels = cuda.CudaKernels() if device == "cuda" else CpuKernels()
    random = np.random.default_rng(0)
    p, q, r, x, coarse = random.normal(size=(5, 400, width))
    diagonal, border = random.random((400, 1)), random.random((400, 2))
    inverse = (random.random((400, 1)) + 0.5) * (Y[:, None] < 0)
    groups, scalars = random.integers(-1, 30, 400), random.normal(size=(5, width))
    free, matrix = inverse > 0, kernels.matrix(W)
    by_row = [kernels.upload(diagonal[:, 0]), kernels.upload(inverse[:, 0]), kernels.upload(border)]
    lifting = by_row[1], kernels.upload(groups, np.int32), kernels.upload(coarse)

    def check(method, fixed, vectors, outputs, sums=None):
        vectors = [kernels.upload(vector) for vector in vectors]
        found = method(*fixed, *vectors)
        for vector, expected in zip(reversed(vectors), reversed(outputs), strict=False):
            assert error(kernels.download(vector), expected) < 1e-5
        if sums is not None:
            assert error(found, np.sum(sums, axis=-2)) < 1e-5

    check(kernels.multiply, [matrix], [p, q], [W @ p])
    check(kernels.add_rows, [kernels.matrix((W > 0) * 1.0)], [p, q], [(W > 0) @ p])
    for given, out in [(matrix, W.sum(axis=1)[:, None] * p - W @ p), (None, -q)]:
        out = free * (out + diagonal * p)
        sums = [p * out, border[:, :1] * p, border[:, 1:] * p]
        check(kernels.apply, [given, *by_row], [p, q], [out], sums)
    out = free * (r - scalars[0] * (q + border @ scalars[1:3]))
    check(kernels.descend, [scalars, *by_row[1:]], [q, r], [out], inverse * out**2)
    z, out = inverse * r + coarse[groups] * (groups[:, None] >= 0), x + scalars[0] * p
    check(
        kernels.advance, [scalars, *lifting], [r, p, x], [z + scalars[1] * p, out], [z**2, out**2]
    )
    check(kernels.lift, lifting, [r, x], [z])
    check(kernels.dots, [], [p, q], [], p * q)
    out = scalars[2] * inverse * (q + border @ scalars[:2]) + free * (
        scalars[3] * p + scalars[4] * x
    )
    check(kernels.recur, [scalars, *by_row[1:]], [q, p, x], [out], out**2 / (inverse + ~free))

    groups = groups.astype(np.int32)
    to_grouped = W.toarray() * (groups >= 0)
    strong = to_grouped.max(axis=1) >= 0.99 * W.toarray().max(axis=1)
    expected = np.where((groups < 0) & strong, groups[to_grouped.argmax(axis=1)], groups)
    assert np.array_equal(kernels.adopt(matrix, groups, 0.99), expected)
    members = np.eye(31)[groups + 1]
    expected = members.T @ W @ members * (1 - np.eye(31))
    assert error(kernels.contract(matrix, groups + 1, (31, 31)).toarray(), expected) < 1e-6


def test_the_self_check(gpu):
    assert [check for check in compare_devices("cuda") if not check["passed"]] == []


@pytest.mark.parametrize("name", SOLVERS)
def test_every_method_agrees_with_the_cpu(gpu, name):
    graph, y = (W, Y) if name == "spectral" else islands()
    found = run(name, make_operator(graph, device="cuda"), y, prior=np.eye(3)[y])
    expected = run(name, graph, y, prior=np.eye(3)[y])
    assert found.converged and error(found.scores, expected.scores) < 1e-3
    assert np.array_equal(found.reached, expected.reached)


def test_row_blocks_and_blocks_that_do_not_fit_on_the_gpu(gpu, monkeypatch):
    monkeypatch.setattr(cuda, "BLOCK_ENTRIES", 500)
    monkeypatch.setattr(cuda, "RESIDENT_SHARE", 0)
    arrays = W.data, W.indices.astype(np.int64), W.indptr.astype(np.int64)
    operator = make_operator(sparse.csr_array(arrays, W.shape), device="cuda")
    assert len(operator.matrix) > 5
    assert all(isinstance(block.arrays[0], np.ndarray) for block in operator.matrix)
    assert error(operator.multiply(np.eye(400, 3)), W @ np.eye(400, 3)) < 1e-6
    assert error(run("centred", operator, Y).scores, run("centred", W, Y).scores) < 1e-3


@pytest.mark.parametrize("name", ["centred", "harmonic", "poisson", "spreading"])
def test_no_vector_crosses_to_the_host_inside_the_loop(emulated, name):
    counts = []
    for tolerance in (1e-2, 1e-6):
        emulated.cupy.clear()
        result = run(name, make_operator(W, device="cuda"), Y, tolerance=tolerance)
        counts.append((result.iterations, sum(size > 5 * 3 for size in emulated.cupy)))
    assert counts[1][0] > counts[0][0] + 10 and counts[1][1] == counts[0][1]


def test_the_double_refuses_host_arrays(emulated):
    kernels, host = cuda.CudaKernels(), np.ones((4, 2), np.float32)
    device = DeviceArray(host)
    for mistake in (
        lambda: device * host,
        lambda: host * device,
        lambda: np.asarray(device),
        lambda: kernels.dots(device, host),
        lambda: kernels.dots(device, device.astype(np.float64)),
    ):
        with pytest.raises(TypeError):
            mistake()
