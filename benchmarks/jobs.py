"""Run the whole job for a benchmark, in this process or as a command."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import OUT
from mdrl_scale.config import Config
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task

_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def data_files(folder: Path) -> dict[str, Path]:
    """Return the `data` settings for a folder of features.npy, labels.npy and truth.npy."""
    names = {"path": "features", "labels": "labels", "truth": "truth"}
    return {key: folder / f"{name}.npy" for key, name in names.items()}


def data_settings(folder: Path) -> list[str]:
    return [f"data.{key}={path}" for key, path in data_files(folder).items()]


def saved(folder: str, **arrays: np.ndarray) -> dict[str, str]:
    """Write each array to a file, and return the `data` settings that name the files."""
    for name, array in arrays.items():
        np.save(f"{folder}/{name}.npy", array)
    return {name: f"{folder}/{name}.npy" for name in arrays}


def run_job(output: str, seed: int = 0, device: str = "cpu", **settings: Any) -> dict[str, Any]:
    """Run a job in this process, and return its metrics."""
    config = Config.from_dict({**settings, "output": output, "seed": seed})
    return run_task(config, Job(device, seed=seed, cache=Path(output, "stages"))).metrics


def review_lines(output: str) -> list[dict[str, str]]:
    with Path(output, "review.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def process(*settings: str, threads: int | None = None) -> tuple[float, float]:
    """Run the command. Return its seconds, and the peak GB of its largest process."""
    limits = dict.fromkeys(_THREADS, str(threads)) if threads else {}
    arguments, started = [sys.executable, "-m", "mdrl_scale", *settings], time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(arguments, env=os.environ | limits).pid, 0)
    if status:
        raise SystemExit(f"The job failed: {' '.join(arguments)}")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def command(folder: Path, *settings: str, threads: int | None = None) -> dict[str, Any]:
    """Label the folder's rows in a fresh process, and return the time, memory and accuracy."""
    with tempfile.TemporaryDirectory(dir=OUT) as output:
        given = *data_settings(folder), *settings, f"output={output}"
        seconds, peak = process(*given, threads=threads)
        metrics = json.loads(Path(output, "metrics.json").read_text())
    return {
        "wall": round(seconds, 1),
        "peak_gb": round(peak, 2),
        "accuracy": round(metrics["accuracy"], 4),
        "stages": {stage: round(time, 1) for stage, time in metrics["seconds"].items()},
        "memory_mb": metrics["memory_mb"],
        "bytes_per_iteration": metrics["solver"].get("bytes_per_iteration"),
    }
