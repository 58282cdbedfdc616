"""The labelling tasks of the accuracy benchmarks: a data set, and a rule for drawing its labels."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sklearn import datasets as bundled

from benchmarks.datasets import load
from mdrl_scale.data.generators import circles, gaussian_mixture, sheets
from mdrl_scale.labels.splits import hide_labels


@dataclass(frozen=True)
class Case:
    data: str
    labels: float  # a share below 1, and otherwise a number for each class

    def __str__(self) -> str:
        labels = f"{self.labels:.0%}" if self.labels < 1 else f"{self.labels:g} a class"
        return f"{self.data}, {labels}"

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Features, labels with -1 for hidden, and the truth."""
        features, truth = _data(self.data)
        if self.labels < 1:
            return features, hide_labels(truth, share=self.labels, seed=seed), truth
        return features, hide_labels(truth, per_class=int(self.labels), seed=seed), truth


TABLE = [
    *(Case(name, n) for name in ("cancer", "ionosphere", "vehicle", "digits") for n in (0.2, 10)),
    Case("mnist_5k", 10),
    *(Case("fashion_mnist", n) for n in (1, 5, 100)),
]
OTHERS = [
    Case("iris", 5),
    Case("wine", 5),
    Case("wdbc", 10),
    Case("diabetes", 0.2),
    Case("circles", 0.2),
    Case("mixture", 40),
    Case("clusters_90_7_3", 20),
    Case("clusters_90_7_3", 0.05),
    Case("rare_eights", 15),
    Case("rare_eights", 0.1),
]


@lru_cache(maxsize=1)
def _data(name: str) -> tuple[np.ndarray, np.ndarray]:
    if name in ("iris", "wine", "wdbc"):
        loader = "load_breast_cancer" if name == "wdbc" else f"load_{name}"
        return getattr(bundled, loader)(return_X_y=True)
    if name == "diabetes":
        features, progress = bundled.load_diabetes(return_X_y=True, scaled=False)
        return features, (progress > np.median(progress)).astype(int)
    if name == "circles":
        return circles(3)
    if name == "mixture":
        return gaussian_mixture(2000)
    if name == "sheets":
        return sheets(100_000)
    if name == "clusters_90_7_3":
        return bundled.make_classification(
            2000, 25, n_informative=8, n_classes=3, weights=[0.9, 0.07], flip_y=0, random_state=7
        )
    if name == "rare_eights":
        features, digit = load("digits")
        rows = np.r_[np.flatnonzero(digit != 8), np.flatnonzero(digit == 8)[::2]]
        return features[rows], (digit[rows] == 8).astype(int)
    return load(name)
