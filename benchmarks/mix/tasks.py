"""A task is a fully labelled data set, with one draw of the labels that are shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import MultiLabelBinarizer

from mdrl_scale.data import Dataset
from mdrl_scale.labels.labels import Labels
from mdrl_scale.labels.splits import keep_labels
from mdrl_scale.load import dataset_from_arrays

MOST_ROWS, SMALLEST_CLASS = 3000, 8
FEW, MANY, A_CLASS = 150, 1000, 10
WAYS = {"random": "Few at random", "even": f"{A_CLASS} a class", "many": f"{MANY:,} at random"}
FIRST_SEED = 100  # the other benchmarks draw their labels from 0 up


@dataclass(frozen=True)
class Source:
    """A Parquet table with a column `truth`, or an .npz of `X` and `truth`.

    Floats are numbers to predict, lists or rows of 0 and 1 are tags, and all else is classes.
    """

    path: Path

    @cached_property
    def data(self) -> Dataset:
        """Up to `MOST_ROWS` of its rows, with all their labels."""
        X, truth = self._read()
        rows = np.random.default_rng(FIRST_SEED).permutation(len(truth))[:MOST_ROWS]
        target: Any = "regression" if truth.dtype.kind == "f" else "multiclass"
        if truth.ndim == 2:
            target, truth = "multilabel", truth.astype(int)
        elif target == "multiclass":
            truth = np.unique(truth, return_inverse=True)[1]
            rows = rows[np.bincount(truth[rows])[truth[rows]] >= SMALLEST_CLASS]
        X = X.iloc[rows].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[rows]
        return dataset_from_arrays(X, truth[rows], target=target)

    def draws(self, count: int) -> Iterator[tuple[str, int]]:
        """Yield ways and seeds: `count` of few random labels, and fewer of the other ways."""
        ways = {"random": count}
        if self.data.labels.target.encoding.one_hot:
            ways["even"] = -(-count // 2)
        if len(self.data) >= 2.5 * MANY:
            ways["many"] = count // 3
        for way, draws in ways.items():
            yield from ((way, FIRST_SEED + number) for number in range(draws))

    def shown(self, way: str, seed: int) -> Labels:
        """Return the labels of a draw. Every class has at least two."""
        labels, random = self.data.labels, np.random.default_rng(seed)
        shown = np.zeros(len(labels), bool)
        if labels.target.encoding.one_hot:
            each = np.minimum(labels.counts // 2, A_CLASS if way == "even" else 2)
            shown = keep_labels(labels.values, each, seed) >= 0
        if way != "even":
            wanted = MANY if way == "many" else max(FEW, 5 * labels.target.width)
            wanted = min(wanted, len(labels) // 2) - shown.sum()
            shown[random.permutation(np.flatnonzero(~shown))[: max(wanted, 0)]] = True
        return labels.hide(~shown)

    def _read(self) -> tuple[Any, np.ndarray]:
        if self.path.suffix == ".npz":
            with np.load(self.path) as stored:
                return stored["X"].astype(np.float32), stored["truth"]
        frame = pd.read_parquet(self.path).dropna(subset="truth")
        cells = frame.pop("truth")
        tags = isinstance(cells.iloc[0], np.ndarray)
        return frame, MultiLabelBinarizer().fit_transform(cells) if tags else cells.to_numpy()
