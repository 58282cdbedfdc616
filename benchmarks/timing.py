"""Time a step beside its peers, and record the ratio."""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mdrl_scale.store.atomic import plain

OUT = Path(__file__).parent / "out"


def median_seconds(
    function: Callable[[], Any], repeats: int = 3, warm: Callable[[], Any] | None = None
) -> tuple[float, Any]:
    """The median wall time and the last result. `warm` runs first, untimed, to compile kernels."""
    if warm is not None:
        warm()
    seconds, result = [], None
    for _ in range(repeats):
        result = None  # frees the last result before the next is made
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def report(step: str, ours: float, peers: dict[str, float], target: str, **facts: Any) -> None:
    """Print one row of the table, and append it to `out/results.jsonl`."""
    ratios = ", ".join(f"{name} {time:.3g} s ({time / ours:.2f}x)" for name, time in peers.items())
    details = "".join(f"; {name} {value}" for name, value in plain(facts).items())
    print(f"{step}: {ours:.3g} s; {ratios}; target {target}{details}", flush=True)
    OUT.mkdir(exist_ok=True)
    with (OUT / "results.jsonl").open("a") as file:
        row = {"step": step, "seconds": ours, "peers": peers, "target": target, **facts}
        print(json.dumps(plain(row)), file=file)


def sheets_folder(rows: int, classes: int = 10, labels_per_class: int = 100) -> Path:
    """A folder of features.npy, labels.npy and truth.npy, written on first use."""
    from mdrl_scale.data.generators import write_sheets
    from mdrl_scale.store import atomic_folder

    folder = OUT / f"sheets-{rows}-{classes}-{labels_per_class}"
    if not folder.exists():
        with atomic_folder(folder) as partial:
            write_sheets(partial, rows, classes, labels_per_class)
    return folder


def arrays_folder(name: str, make: Callable[[], tuple[np.ndarray, ...]]) -> Path:
    """As `sheets_folder`, for the features, labels and truth that `make` returns."""
    from mdrl_scale.store import atomic_folder

    folder = OUT / name
    if not folder.exists():
        with atomic_folder(folder) as partial:
            for part, array in zip(("features", "labels", "truth"), make(), strict=True):
                np.save(partial / f"{part}.npy", array)
    return folder


def learned_embedding(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points, labels and truth: the sheets as the network embeds them from 100 labels a class."""
    path = OUT / f"embedding-{rows}.npz"
    if not path.exists():
        from mdrl_scale.config import EmbedSettings, TrainerSettings
        from mdrl_scale.data.generators import sheets
        from mdrl_scale.embed import embed_rows, fit_embedding
        from mdrl_scale.embed.scaling import fit_scaling
        from mdrl_scale.labels.splits import hide_labels
        from mdrl_scale.runtime.job import Job
        from mdrl_scale.store import atomic_file

        features, truth = sheets(rows)
        y = hide_labels(truth, per_class=100)
        scaled = fit_scaling(features[:20_000], "common", None, 0).transform(features)
        network = fit_embedding(scaled, y, EmbedSettings(name="mdrl"), TrainerSettings(), Job())
        points = embed_rows(network.transform, scaled, slice(0, rows), Job())
        with atomic_file(path) as partial:
            np.savez(partial, points=points, y=y, truth=truth)
    with np.load(path) as stored:
        return stored["points"], stored["y"], stored["truth"]
