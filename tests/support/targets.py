"""Made-up rows with several labels each, or with a number each."""

import numpy as np
import pyarrow.parquet as pq

from tests.support.content import write_table

TAGS = np.array(["art", "law", "sea"])


def tagged(rows=400, labelled=80, seed=0):
    """Features, a table of 1, 0 and -1 for hidden, and the truth. Column c decides label c."""
    random = np.random.default_rng(seed)
    truth = (random.random((rows, 3)) < [0.5, 0.3, 0.2]).astype(int)
    X = random.normal(size=(rows, 5)) + 4 * np.pad(truth, ((0, 0), (0, 2)))
    return X.astype(np.float32), np.where(np.arange(rows)[:, None] < labelled, truth, -1), truth


def valued(rows=400, labelled=80, seed=0, noise=0.3):
    """Features, values with NaN for hidden, and the truth. Only two columns matter."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5)).astype(np.float32)
    truth = 50 + 2 * X[:, 0] + np.sin(2 * X[:, 1]) + noise * random.normal(size=rows)
    return X, np.where(np.arange(rows) < labelled, truth, np.nan), truth


def cells(values):
    """As a table holds them: lists of tags or numbers, and None for hidden."""
    if values.ndim == 1:
        return [None if np.isnan(value) else float(value) for value in values]
    return [None if line[0] < 0 else TAGS[line == 1].tolist() for line in values]


def table_of(path, target, **options):
    """The `data` settings of such rows in a file, and the truth."""
    X, y, truth = (tagged if target == "multilabel" else valued)(**options)
    columns = dict(zip("abcde", X.T, strict=True))
    path = write_table(path, **columns, label=cells(y), truth=cells(truth))
    return {"path": path, "label": "label", "truth": "truth", "target": target}, truth


def decided(output):
    """The `label` column, in the form of the truth."""
    labels = pq.read_table(output / "predictions.parquet")["label"].to_pylist()
    if isinstance(labels[0], list):
        return np.array([np.isin(TAGS, tags) for tags in labels]).astype(int)
    return np.array(labels)


def quality(truth, found):
    """Micro-F1 or R², by scikit-learn."""
    from sklearn.metrics import f1_score, r2_score

    return r2_score(truth, found) if truth.ndim == 1 else f1_score(truth, found, average="micro")
