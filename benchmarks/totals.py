"""Totals over simulated audits, beside ppi-python, on a folder of fully labelled tables.

python -m benchmarks.totals FOLDER --label truth

Each table is fitted once for each way of labelling it. The model never learns from an audit, so
each simulated one goes straight to the function that a run calls. Widths are of the mean interval,
in percent of the rows.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from ppi_py import classical_mean_ci, ppi_mean_ci

from benchmarks.tables import Table
from benchmarks.trust import from_one_end
from mdrl_scale import MDRLClassifier
from mdrl_scale.backend.ranks import Ranks
from mdrl_scale.labels.answers import Answers
from mdrl_scale.labels.labels import Labels
from mdrl_scale.targets import Scores
from mdrl_scale.targets.multiclass.formulas import wilson_interval
from mdrl_scale.trust.totals import audited_totals

_MOST_ROWS = 20_000
# The interval was designed on other tables of the same suite.
_SETS = (
    *("eeg_eye_state", "electricity", "kc1", "magic", "mfeat_fourier", "mfeat_morphological"),
    *("mushroom", "online_shoppers", "telco_churn", "waveform"),
)
_SHOWN = ("holds", "worst class", "width", "ppi holds", "ppi width", "Wilson width", "Wald width")


def models(table: Table, seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray, dict | None]]:
    """Yield each way's name, its labels, the probabilities, and the totals with no audit."""
    ways = {
        "at random": table.draw("random", seed),
        "10 a class": table.draw("even", seed),
        "from one end": from_one_end(table, np.random.default_rng(seed)),
    }
    for way, y in ways.items():
        model = MDRLClassifier(effort="fast", embed={"name": "identity"}, random_state=seed)
        model.fit(table.frame, y)
        chances = np.zeros((len(y), table.truth.max() + 1), np.float32)
        chances[:, model.classes_] = model.label_distributions_
        yield way, y, chances, model.metrics_["totals"]
        if way == "at random":  # as sure as before, and of the next class
            yield "wrong model", y, np.roll(chances, 1, axis=1), None


def intervals(
    truth: np.ndarray, y: np.ndarray, chances: np.ndarray, audit: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each method's interval for the count of each class, as two lines."""
    classes, values = np.arange(chances.shape[1]), y.copy()
    values[audit] = truth[audit]
    labels = Labels.of(values, classes)
    hidden = labels.can_spare(audit)
    ours = audited_totals(labels, Answers(audit), hidden, Scores.dense(chances), Ranks())["totals"]

    yes, own, rest = (truth[audit, None] == classes) * 1.0, chances[audit], chances[values < 0]
    wald = [classical_mean_ci(yes[:, code], alpha=0.05) for code in classes]
    ppi = [
        np.ravel(ppi_mean_ci(yes[:, code], own[:, code], rest[:, code], alpha=0.05))
        if np.ptp(chances[y < 0, code])  # else it divides by zero
        else wald[code]
        for code in classes
    ]
    wilson = [wilson_interval(share, len(audit)) for share in yes.mean(axis=0)]
    given, others = np.bincount(y[y >= 0], minlength=len(classes)), np.count_nonzero(y < 0)
    peers = {"ppi ": ppi, "Wilson ": wilson, "Wald ": wald}
    return {
        "": np.transpose([one["interval"] for one in ours.values()]),
        **{name: given + others * np.transpose(ends).clip(0, 1) for name, ends in peers.items()},
    }


def simulated(
    truth: np.ndarray, y: np.ndarray, chances: np.ndarray, answers: int, audits: int
) -> dict[str, float]:
    random, found = np.random.default_rng(0), defaultdict(list)
    for _ in range(audits):
        audit = np.sort(random.choice(np.flatnonzero(y < 0), answers, replace=False))
        for name, ends in intervals(truth, y, chances, audit).items():
            found[name].append(ends)
    figures, counts = {}, np.bincount(truth)
    for name, ends in found.items():
        low, high = np.swapaxes(ends, 0, 1)
        holds = (low <= counts) & (counts <= high)
        figures[f"{name}holds"], figures[f"{name}worst class"] = holds.mean(), holds.mean(0).min()
        figures[f"{name}width"] = (high - low).mean() / len(truth)
    return {name: figures[name] for name in _SHOWN}


def unaudited(truth: np.ndarray, totals: dict) -> dict[str, float]:
    """Score the estimate. A class that has no label has no total."""
    low, high = np.transpose([one["interval"] for one in totals.values()])
    counts = np.bincount(truth)[list(map(int, totals))]
    holds = (low <= counts) & (counts <= high)
    return {"no audit: holds": holds.mean(), "no audit: width": (high - low).mean() / len(truth)}


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--label", default="truth")
    parser.add_argument("--sets", nargs="+", default=_SETS, help="names of its Parquet files")
    parser.add_argument("--answers", type=int, default=200)
    parser.add_argument("--audits", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options, runs = parser.parse_args(arguments), []
    for name in options.sets:
        table = Table.read(options.folder / f"{name}.parquet", options.label, _MOST_ROWS)
        with warnings.catch_warnings(action="ignore"):
            for way, y, chances, totals in models(table, options.seed):
                figures = simulated(table.truth, y, chances, options.answers, options.audits)
                figures |= unaudited(table.truth, totals) if totals else {}
                runs.append({"set": name, "labels": way, **figures})
    found = 100 * pd.DataFrame(runs).set_index(["set", "labels"])
    for part in found, *(found.groupby(by, sort=False).mean() for by in ("set", "labels")):
        print(part.round(1).to_string(na_rep=""), end="\n\n")
    print(found.mean().round(1).to_string())
    return found


if __name__ == "__main__":
    main()
