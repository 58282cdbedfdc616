"""What the preflight asks of a GPU, beside what a solve allocates on the stand-in for cupy."""

import shutil
import sys

import numpy as np
import pytest

from mdrl_scale import preflight
from mdrl_scale.backend import cuda, make_operator
from mdrl_scale.backend.device import release_gpu_caches
from mdrl_scale.config import Config
from mdrl_scale.embed.feature_set import FeatureSet
from mdrl_scale.errors import InputError
from mdrl_scale.runtime.job import Job
from tests.support import cupy_double
from tests.support.graphs import blobs, run
from tests.support.labelling import multiclass

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="the emulation needs g++")

ROWS = 20_000


@pytest.fixture(autouse=True)
def to_scale(monkeypatch):
    """Parts of a fixed size are as small beside these rows as they are beside 100M."""
    monkeypatch.setattr(cuda, "_MOST_THREADS", 256)
    monkeypatch.setattr(cuda, "BLOCK_ENTRIES", 20_000)


def asked(name, classes):
    config = Config.from_dict({"propagate": {"name": name}, "graph": {"k": 7}})
    return sum(preflight.gpu_bytes(ROWS, classes, config, 1).values())


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 10, 16])
@pytest.mark.parametrize("name", ["harmonic", "centred", "poisson", "spreading"])
def test_a_solve_fits_in_what_is_asked_and_needs_most_of_it(name, classes):
    W, y, _ = blobs(ROWS, classes)
    with cupy_double.pretend_gpu(free_bytes=asked(name, classes)):
        cupy_double.memory.peak = before = cupy_double.memory.used
        run(name, make_operator(W, device="cuda"), y, max_iterations=12, tolerance=0.3)
    assert 0.65 < (cupy_double.memory.peak - before) / asked(name, classes) <= 1


@pytest.mark.parametrize(("gigabytes", "fits"), [(24, True), (16, False)])
def test_100m_rows_of_ten_classes(monkeypatch, gigabytes, fits):
    monkeypatch.undo()
    monkeypatch.setattr("torch.cuda.mem_get_info", lambda: (0, gigabytes * 1e9))
    rows = 100_000_000
    features = FeatureSet(np.broadcast_to(np.float32(0), (rows, 64)), None, None, None, None)
    sizes = features, multiclass(np.arange(10)), None, Config(memory_gb=1000), Job("cuda")
    if fits:
        preflight.check_memory(*sizes)
    else:
        with pytest.raises(InputError, match=r"GPU memory.*trainer\.devices"):
            preflight.check_memory(*sizes)
    preflight.check_memory(*sizes[:2], 50_000, *sizes[3:])


def test_no_pinned_buffer_is_left_on_the_host(emulated):
    W, y, _ = blobs()
    run("harmonic", make_operator(W, device="cuda"), y)
    assert cupy_double.pinned == []
    sys.modules["cupy"].asarray(np.ones(3))  # as cupy's own functions may
    release_gpu_caches()
    assert cupy_double.pinned == []
