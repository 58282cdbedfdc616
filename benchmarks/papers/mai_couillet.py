"""Mai and Couillet: centred against Laplacian regularisation, on a Gaussian mixture and MNIST.

Centred's strength follows one rule throughout. Only its rival on MNIST is tuned on the truth.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import load
from benchmarks.papers.results import command_line, mean_and_spread, write_curves, write_table
from mdrl_scale.backend import Operator, make_operator
from mdrl_scale.config import PropagateSettings
from mdrl_scale.data.generators import gaussian_mixture
from mdrl_scale.graph import complete_graph, knn_graph
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.propagate import solve
from mdrl_scale.propagate.solvers.centred import ratio_for_labels
from mdrl_scale.runtime.job import Job

FEATURES = LABELS = 80
UNLABELLED = (80, 320, 800, 2400, 4800)
METHODS: dict[str, dict[str, Any]] = {
    "Laplacian, a = −1": {"name": "laplacian", "a": -1.0},
    "spectral clustering": {"name": "spectral"},
    "centred": {"name": "centred"},
}
NOISES = {"clean": 0.0, "noise at −5 dB": 10**0.5, "noise at −10 dB": 10.0}  # power over signal's
NEIGHBOURS = (4, 16, 64, 256)
EXPONENTS = (-2.0, -1.5, -1.0, -0.5, 0.0)


def accuracy(operator: Operator, y: np.ndarray, truth: np.ndarray, **method: Any) -> float:
    if method["name"] == "centred":
        # The default on a complete graph, here on the k-nn graphs too.
        method["ratio"] = ratio_for_labels(int(np.sum(y >= 0)), len(y))
    labels = solve(operator, y, 2, PropagateSettings(**method), Job()).labels
    return 100 * float(np.mean((labels == truth)[y < 0]))


def mixture_accuracies(unlabelled: Sequence[int], draws: int) -> dict[str, np.ndarray]:
    """For each method, (sizes, draws) on the exact complete graph w = exp(−d²/80)."""
    found = {name: np.zeros((len(unlabelled), draws)) for name in METHODS}
    for index, draw in np.ndindex(len(unlabelled), draws):
        features, truth = gaussian_mixture(LABELS + unlabelled[index], FEATURES, seed=draw)
        operator = make_operator(complete_graph(features, sigma=FEATURES))
        y = hide_labels(truth, per_class=LABELS // 2, seed=draw)
        for name, method in METHODS.items():
            found[name][index, draw] = accuracy(operator, y, truth, **method)
    return found


def mixture(draws: int, out: Path) -> None:
    found = mixture_accuracies(UNLABELLED, draws)
    header = ["Unlabelled rows", *(f"{rows:,}" for rows in UNLABELLED)]
    rows = [[name, *map(mean_and_spread, values)] for name, values in found.items()]
    write_table(out / "mai-couillet-mixture.md", header, rows)
    write_curves(out / "mai-couillet-mixture.png", "Unlabelled rows", UNLABELLED, found)


def landmarks(rows: int, draws: int, out: Path) -> None:
    """One set of rows and one graph; each draw labels other rows."""
    features, truth = gaussian_mixture(rows, FEATURES)
    operator = make_operator(complete_graph(features, sigma=FEATURES, dense_gb=0))
    labels = (hide_labels(truth, per_class=LABELS // 2, seed=draw) for draw in range(draws))
    found = [accuracy(operator, y, truth, name="centred") for y in labels]
    best = 100 * np.mean((features[:, 0] > 0) == truth)
    table = [[f"{rows:,}", mean_and_spread(found, 2), f"{best:.2f}"]]
    write_table(out / "mai-couillet-landmarks.md", ["Rows", "centred", "Best possible"], table)


def digit_accuracies(
    images: np.ndarray, truth: np.ndarray, noise: float, draws: int
) -> dict[str, np.ndarray]:
    """For each graph, (methods, draws): centred, then the Laplacian at each of `EXPONENTS`."""
    methods: list[dict[str, Any]] = [{"name": "centred"}]
    methods += [{"name": "laplacian", "a": a} for a in EXPONENTS]
    deviation = np.sqrt(noise * np.mean(images**2))
    found: dict[str, np.ndarray] = {}
    for draw in range(draws):
        seen = images + np.random.default_rng(1000 + draw).normal(0, deviation, images.shape)
        y = hide_labels(truth, per_class=5, seed=draw)
        graphs = {f"{k}-nn": knn_graph(seen, k) for k in NEIGHBOURS}
        for name, weights in (graphs | {"complete": complete_graph(seen)}).items():
            operator = make_operator(weights)
            scores = [accuracy(operator, y, truth, **method) for method in methods]
            found.setdefault(name, np.zeros((len(methods), draws)))[:, draw] = scores
    return found


def mnist(folder: str | None, draws: int, out: Path) -> None:
    images, digits = load("mnist_5k", folder)
    images, truth = images[digits >= 8], digits[digits >= 8] - 8
    rows = []
    for condition, noise in NOISES.items():
        for graph, found in digit_accuracies(images, truth, noise, draws).items():
            best = found[1:].mean(axis=1).argmax()
            rival = f"{mean_and_spread(found[1 + best])} (a = {EXPONENTS[best]:g})"
            rows.append([condition, graph, rival, mean_and_spread(found[0])])
    write_table(out / "mai-couillet-mnist.md", ["", "Graph", "Best Laplacian", "centred"], rows)


def main() -> None:
    parser = command_line(__doc__, ("mixture", "landmarks", "mnist"), draws=20)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the landmark graph")
    arguments = parser.parse_args()
    if "mixture" in arguments.only:
        mixture(arguments.draws, arguments.out)
    if "landmarks" in arguments.only:
        landmarks(arguments.rows, min(arguments.draws, 10), arguments.out)
    if "mnist" in arguments.only:
        mnist(arguments.data, arguments.draws, arguments.out)


if __name__ == "__main__":
    main()
