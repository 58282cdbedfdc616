"""Try faiss on a GPU in another process, since a wheel with no kernels for that GPU aborts."""

import functools
import os
import subprocess
import sys

_PROBE = """
import sys, faiss, numpy
index = faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), 0, faiss.IndexFlatL2(8))
points = numpy.eye(8, dtype="float32")
index.add(points)
if index.search(points, 1)[1].ravel().tolist() != list(range(8)):
    sys.exit("it finds the wrong neighbours")
"""
_SHOWN_CHARACTERS = 400


@functools.cache
def failure(gpu: int) -> str | None:
    """Return faiss's own words for why it cannot run on this GPU, or None if it can."""
    # It sees no other GPU: faiss returns to GPU 0 after each call, which another process may hold.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    alone = {"CUDA_VISIBLE_DEVICES": visible.split(",")[gpu].strip() if visible else str(gpu)}
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _PROBE],
            env=os.environ | alone,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )
    except subprocess.TimeoutExpired as error:
        return f"no answer in {error.timeout:.0f} s"
    except OSError as error:
        return str(error)
    if done.returncode == 0:
        return None
    lines = done.stderr.strip().splitlines()
    words = lines[-1][-_SHOWN_CHARACTERS:] if lines else f"exit status {done.returncode}"
    if "busy or unavailable" in words:
        words += "; in exclusive-process mode, call mdrl_scale before anything else uses the GPU"
    return words


def run_if_exclusive(gpu: int) -> None:
    """Probe now if the GPU admits one process only, as the probe cannot start once it is used."""
    import cupy

    runtime = cupy.cuda.runtime
    if runtime.deviceGetAttribute(runtime.cudaDevAttrComputeMode, gpu) != 0:  # 0 is shared
        failure(gpu)
