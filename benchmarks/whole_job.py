"""The whole job beside the peers chained: pytorch-metric-learning, pynndescent, GraphLearning.

python -m benchmarks.whole_job [--rows 1000000] [--device cuda]

Both sides start from the files, warm, in this process. Ours also cross-validates, and writes its
stage files, predictions, model and report; the chain stops at labels in memory.
"""

import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import data_files, run_job
from benchmarks.timing import median_seconds, report, sheets_folder, speed_parser
from mdrl_scale.config import EmbedSettings
from mdrl_scale.embed.training_config import mdrl_config


def ours(folder: Path, device: str, **settings: Any) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as output:
        metrics = run_job(output, device=device, data=data_files(folder), **settings)
    return {"accuracy": metrics["accuracy"], "stages": _rounded(metrics["seconds"])}


def chain(folder: Path) -> dict[str, Any]:
    import graphlearning
    from pynndescent import NNDescent

    times = [time.perf_counter()]
    features, y, truth = map(np.load, data_files(folder).values())
    points = _embed((features - features.mean(axis=0)) / features.std(), y)
    times.append(time.perf_counter())
    ids, distances = NNDescent(points, n_neighbors=11, low_memory=False).neighbor_graph
    weights = graphlearning.weightmatrix.knn(None, 10, knn_data=(ids, distances))
    times.append(time.perf_counter())
    known = np.flatnonzero(y >= 0)
    labels = graphlearning.ssl.laplace(weights).fit_predict(known, y[known])
    times.append(time.perf_counter())
    stages = dict(zip(("embed", "graph", "propagate"), np.diff(times), strict=True))
    return {"accuracy": (labels == truth)[y < 0].mean(), "stages": _rounded(stages)}


def _embed(features: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Train our network with our schedule and batch size, but the peer's miner and loss."""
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


def _rounded(seconds: dict[str, Any]) -> dict[str, float]:
    return {stage: round(float(time), 1) for stage, time in seconds.items()}


def main() -> None:
    options = speed_parser(__doc__).parse_args()
    folder, small = sheets_folder(options.rows), sheets_folder(20_000)
    peer, theirs = median_seconds(partial(chain, folder), options.repeats, partial(chain, small))
    warm = partial(ours, small, options.device, effort="fast", graph_rows=5000)
    seconds, found = median_seconds(partial(ours, folder, options.device), options.repeats, warm)
    report("whole job", seconds, {"chain": peer}, **found, chain=theirs)


if __name__ == "__main__":
    main()
