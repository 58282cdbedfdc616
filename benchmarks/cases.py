"""The labelling tasks of the accuracy benchmarks: a data set, and a rule for drawing its labels."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from benchmarks.datasets import load
from mdrl_scale.labels.splits import hide_labels

_load = lru_cache(maxsize=1)(load)


@dataclass(frozen=True)
class Case:
    data: str
    labels: float  # a share below 1, and otherwise a number for each class

    def __str__(self) -> str:
        labels = f"{self.labels:.0%}" if self.labels < 1 else f"{self.labels:g} a class"
        return f"{self.data}, {labels}"

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return features, labels with -1 for hidden, and the truth."""
        features, truth = _load(self.data)
        if self.labels < 1:
            return features, hide_labels(truth, share=self.labels, seed=seed), truth
        return features, hide_labels(truth, per_class=int(self.labels), seed=seed), truth


TABLE = [
    *(Case(name, n) for name in ("cancer", "ionosphere", "vehicle", "digits") for n in (0.2, 10)),
    Case("mnist_5k", 10),
    *(Case("fashion_mnist", n) for n in (1, 5, 100)),
]
