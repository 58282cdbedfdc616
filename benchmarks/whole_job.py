"""The whole job beside the peers chained: pytorch-metric-learning, pynndescent, GraphLearning.

python -m benchmarks.whole_job [--rows 1000000] [--device cuda]

Both sides start from the files, warm, in this process. Ours also cross-validates, and writes its
stage files, predictions, model and report; the chain stops at labels in memory.
"""

import argparse
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import median_seconds, report, sheets_folder
from mdrl_scale.backend import resolve_device
from mdrl_scale.config import Config, EmbedSettings
from mdrl_scale.embed.training_config import mdrl_config
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task

NAMED = {"embed": {"name": "mdrl"}, "graph": {"name": "knn"}, "propagate": {"name": "harmonic"}}
# As the chain has them, with nothing left to choose.
PINNED = {**NAMED, "embed": {"name": "mdrl", "join": False}, "graph": {"name": "knn", "k": 10}}
JOBS = {
    "pinned": (
        "one round, all pinned, effort=fast",
        {**PINNED, "effort": "fast"},
        "5x, as accurate",
    ),
    "named": ("one round of mdrl, knn, harmonic", NAMED, "5x, as accurate"),
    "default": ("the default", {}, "3x, at 95.3% or more"),
}


def ours(folder: Path, settings: dict[str, Any], device: str) -> dict[str, Any]:
    files = {"path": "features.npy", "labels": "labels.npy", "truth": "truth.npy"}
    data = {key: folder / name for key, name in files.items()}
    with tempfile.TemporaryDirectory() as output:
        config = Config.from_dict({**settings, "data": data, "output": output})
        metrics = run_task(config, Job(device, cache=Path(output, "stages"))).metrics
    return {"accuracy": metrics["accuracy"], "stages": _rounded(metrics["seconds"])}


def chain(folder: Path) -> dict[str, Any]:
    import graphlearning
    from pynndescent import NNDescent

    marks = [time.perf_counter()]
    features, y, truth = (np.load(folder / f"{n}.npy") for n in ("features", "labels", "truth"))
    points = _embed((features - features.mean(axis=0)) / features.std(), y)
    marks.append(time.perf_counter())
    ids, distances = NNDescent(points, n_neighbors=11, low_memory=False).neighbor_graph
    weights = graphlearning.weightmatrix.knn(None, 10, knn_data=(ids, distances))
    marks.append(time.perf_counter())
    known = np.flatnonzero(y >= 0)
    labels = graphlearning.ssl.laplace(weights).fit_predict(known, y[known])
    marks.append(time.perf_counter())
    stages = dict(zip(("embed", "graph", "propagate"), np.diff(marks), strict=True))
    return {"accuracy": (labels == truth)[y < 0].mean(), "stages": _rounded(stages)}


def _embed(features: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Our network, optimiser, schedule, steps and batch size, under the peer's miner and loss."""
    import torch
    from pytorch_metric_learning import losses, miners, samplers
    from torch import nn

    torch.manual_seed(0)
    np.random.seed(0)
    known, classes = np.flatnonzero(y >= 0), int(y.max()) + 1
    training = mdrl_config(EmbedSettings(), len(known), features.shape[1], classes, None)
    sizes = [features.shape[1], *training.architecture["hidden"]]
    hidden = [part for a, b in pairwise(sizes) for part in (nn.Linear(a, b), nn.GELU())]
    network = nn.Sequential(*hidden, nn.Linear(sizes[-1], training.architecture["width"]))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=training.weight_decay)
    miner, loss = miners.TripletMarginMiner(0.2, "semihard"), losses.TripletMarginLoss(0.2)
    per_class = training.batch_size // classes
    batch = per_class * classes
    order = samplers.MPerClassSampler(y[known], per_class, batch, training.steps * batch)
    for step, rows in enumerate(known[list(order)].reshape(-1, batch)):
        optimiser.param_groups[0]["lr"] = training.rate_at(step)
        inputs, labels = torch.from_numpy(features[rows]), torch.from_numpy(y[rows])
        points = network(inputs + training.noise * torch.randn_like(inputs))
        optimiser.zero_grad()
        loss(points, labels, miner(points, labels)).backward()
        optimiser.step()
    with torch.no_grad():
        blocks = torch.from_numpy(features).split(65_536)
        return torch.cat([nn.functional.normalize(network(block)) for block in blocks]).numpy()


def _rounded(seconds: dict[str, float]) -> dict[str, float]:
    return {stage: round(float(time), 1) for stage, time in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    folder, small, device = (
        sheets_folder(options.rows),
        sheets_folder(20_000),
        resolve_device(options.device),
    )
    peer, theirs = median_seconds(partial(chain, folder), options.repeats, partial(chain, small))
    ours(small, JOBS["pinned"][1], device)
    for step, settings, target in map(JOBS.get, options.jobs):
        seconds, found = median_seconds(partial(ours, folder, settings, device), options.repeats)
        report(f"whole job, {step}", seconds, {"chain": peer}, target, **found, chain=theirs)


if __name__ == "__main__":
    main()
