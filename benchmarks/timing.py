"""Time a step beside its peers, and record the ratio."""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.backend import resolve_device
from mdrl_scale.config import EmbedSettings, TrainerSettings
from mdrl_scale.data.generators import sheets, write_sheets
from mdrl_scale.embed import embed_rows, fit_embedding
from mdrl_scale.embed.scaling import fit_scaling
from mdrl_scale.errors import InputError
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.runtime.job import Job
from mdrl_scale.store import atomic_file, atomic_folder
from mdrl_scale.store.atomic import plain

OUT = Path(__file__).parent / "out"

# By how much each step should beat its peers, by the start of the step's name
TARGETS = {
    "whole job": "10x, and as accurate",
    "k-nn graph": "1.5x the fastest",
    "ε graph": "1.5x",
    "W @ X": "10x scipy",
    "harmonic solve": "12x GraphLearning",
    "poisson solve": "12x GraphLearning",
    "centred solve": "8x",
    "semi-hard mining": "30x",
    "read CSV": "at most twice the bare reader's time",
    "ten times the rows": "at most 8 times the time",
    "two ranks": "1.6x",
    "predict": "3x",
    "four ranks": "40% of the memory",
}


def speed_parser(description: str | None, rows: int = 1_000_000) -> argparse.ArgumentParser:
    """Return a parser of the options that `make bench` may pass to every speed benchmark."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rows", type=int, default=rows)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", type=_device, default="cpu")
    return parser


def _device(name: str) -> str:
    try:
        return resolve_device(name)
    except InputError as error:  # whose reason argparse would drop
        raise argparse.ArgumentTypeError(error) from None


def median_seconds(
    function: Callable[[], Any], repeats: int = 3, warm: Callable[[], Any] | None = None
) -> tuple[float, Any]:
    """Return the median wall time and the last result. `warm` runs first, to compile kernels."""
    if warm is not None:
        warm()
    seconds, result = [], None
    for _ in range(repeats):
        result = None  # frees the last result before the next is made
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def report(step: str, ours: float, peers: dict[str, float], **facts: Any) -> None:
    """Print one row of the table, and append it to `out/results.jsonl`."""
    ratios = ", ".join(f"{name} {time:.3g} s ({time / ours:.2f}x)" for name, time in peers.items())
    if aim := next((aim for start, aim in TARGETS.items() if step.startswith(start)), None):
        facts["target"] = aim
    details = "".join(f"; {name} {value}" for name, value in plain(facts).items())
    print(f"{step}: {ours:.3g} s; {ratios}{details}", flush=True)
    OUT.mkdir(exist_ok=True)
    with (OUT / "results.jsonl").open("a") as file:
        row = {"step": step, "seconds": ours, "peers": peers, **facts}
        print(json.dumps(plain(row)), file=file)


def sheets_folder(rows: int) -> Path:
    """Return a folder of features.npy, labels.npy and truth.npy, written on first use."""
    folder = OUT / f"sheets-{rows}"
    if not folder.exists():
        with atomic_folder(folder) as partial:
            write_sheets(partial, rows, 10, 100)
    return folder


def learned_embedding(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sheets as embedded from 100 labels a class, the labels and the truth."""
    path = OUT / f"embedding-{rows}.npz"
    if not path.exists():
        features, truth = sheets(rows)
        y = hide_labels(truth, per_class=100)
        scaled = fit_scaling(features[:20_000], "common", None, 0).transform(features)
        network = fit_embedding(scaled, y, EmbedSettings(name="mdrl"), TrainerSettings(), Job())
        points = embed_rows(network.transform, scaled, slice(0, rows), Job())
        with atomic_file(path) as partial:
            np.savez(partial, points=points, y=y, truth=truth)
    with np.load(path) as stored:
        return stored["points"], stored["y"], stored["truth"]
