"""Albanese, Feuerstein and Lombardi (2019): boosting on Cora, and the homophily study."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold

from benchmarks.datasets import load_cora
from benchmarks.papers.results import command_line, mean_and_spread, write_curves, write_table
from mdrl_scale.data.generators import gaussian_mixture
from mdrl_scale.labels.splits import hide_labels
from mdrl_scale.propagate.boosted import boosted

FIGURES = ("Accuracy", "Precision", "F1", "Recall", "AUC of labels", "AUC of scores")
PUBLISHED = {
    "published: dense network": (0.560, 0.878, 0.199, 0.112, 0.552),
    "published: GCN": (0.814, 0.930, 0.619, 0.463, 0.723),
    "published: XGBoost": (0.876, 0.750, 0.579, 0.471, 0.718),
    "published: XGB+SSL": (0.888, 0.898, 0.627, 0.481, 0.734),
}
HOMOPHILIES = (0.1, 0.3, 0.5, 0.7, 0.9)
ALPHAS = (0, 0.003, 0.01, 0.03, 0.1)


def one_against_rest(
    features: Any, edges: Any, truth: np.ndarray, alpha: float | None, folds: int = 5
) -> np.ndarray:
    """`FIGURES` for each fold, averaged over the classes. A fold's rows stay in the graph."""
    found = np.zeros((folds, truth.max() + 1, len(FIGURES)))
    splits = StratifiedKFold(folds, shuffle=True, random_state=0).split(truth, truth)
    for fold, (_, hidden) in enumerate(splits):
        for code in range(truth.max() + 1):
            y = (truth == code).astype(int)
            wanted, y[hidden] = y[hidden], -1
            result = boosted(edges, y, features, alpha)
            labels = result.labels[hidden]
            found[fold, code] = (
                metrics.accuracy_score(wanted, labels),
                metrics.precision_score(wanted, labels, zero_division=0),
                metrics.f1_score(wanted, labels),
                metrics.recall_score(wanted, labels),
                metrics.roc_auc_score(wanted, labels),
                metrics.roc_auc_score(wanted, result.scores[hidden, 1]),
            )
    return found.mean(axis=1)


def random_graph(truth: np.ndarray, homophily: float, degree: float, seed: int) -> sp.csr_matrix:
    """Independent edges, of which a share `homophily` joins rows of one class."""
    same = truth[:, None] == truth
    chance = np.where(same, homophily / same.mean(), (1 - homophily) / (1 - same.mean()))
    drawn = np.random.default_rng(seed).random(same.shape) < chance * degree / len(truth)
    upper = sp.csr_matrix(np.triu(drawn, 1), dtype=np.float32)
    return upper + upper.T


def homophily_accuracies(homophily: float, alphas: Sequence[float], draws: int) -> np.ndarray:
    """(alphas, draws), in %: 1,000 nodes of mean degree 10, five features, 20% labelled."""
    found = np.zeros((len(alphas), draws))
    for draw in range(draws):
        features, truth = gaussian_mixture(1000, features=5, seed=draw)
        edges = random_graph(truth, homophily, degree=10, seed=1000 + draw)
        y = hide_labels(truth, per_class=100, seed=draw)
        for index, alpha in enumerate(alphas):
            labels = boosted(edges, y, features, alpha, trees=60, learning_rate=0.3).labels
            found[index, draw] = 100 * np.mean((labels == truth)[y < 0])
    return found


def cora(folder: str | None, out: Path) -> None:
    features, edges, truth, _ = load_cora(folder)
    rows = [[name, *(f"{v:.3f}" for v in values), ""] for name, values in PUBLISHED.items()]
    for name, alpha in (("measured: α = 0", 0), ("measured: α chosen", None)):
        found = one_against_rest(features, edges, truth, alpha)
        rows.append([name, *(mean_and_spread(column, 3) for column in found.T)])
    write_table(out / "albanese-cora.md", ["", *FIGURES], rows)


def homophily(draws: int, out: Path) -> None:
    found = {share: homophily_accuracies(share, ALPHAS, draws) for share in HOMOPHILIES}
    rows = [
        [share, *map(mean_and_spread, values), ALPHAS[values.mean(axis=1).argmax()]]
        for share, values in found.items()
    ]
    header = ["Homophily", *(f"α = {alpha}" for alpha in ALPHAS), "Best α"]
    write_table(out / "albanese-homophily.md", header, rows)
    curves = {f"homophily {share}": values for share, values in found.items()}
    write_curves(out / "albanese-homophily.png", "α", ALPHAS, curves)


def main() -> None:
    arguments = command_line(__doc__, ("cora", "homophily"), draws=10).parse_args()
    if "cora" in arguments.only:
        cora(arguments.data, arguments.out)
    if "homophily" in arguments.only:
        homophily(arguments.draws, arguments.out)


if __name__ == "__main__":
    main()
