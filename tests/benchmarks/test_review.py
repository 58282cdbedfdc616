"""Each study of the review benchmark runs, and finds on easy data what is plainly there."""

from functools import partial

import numpy as np
import pytest

from benchmarks import review
from mdrl_scale import MDRLClassifier
from tests.support.labelling import QUICK, clusters

PLAINLY = {
    "hidden": {"AUROC": (98, 100), "classes reviewed": (100, 100), "accuracy after": (97, 100)},
    "complete": {"flagged": (0, 3), "warned": (0, 0)},
    "new_rows": {"own": (0, 5), "foreign": (100, 100)},
    "one_pass": {"absolute error": (0, 2), "interval holds": (100, 100)},
    "accept": {"missed": (0, 0), "share of the best": (95, 100)},
    "balanced": {"ours": (97, 100), "logistic": (97, 100)},
    "suspects": {"clean listed": (0, 2), "flips listed": (85, 100)},
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("study", PLAINLY)
def test_a_study(study, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(review, "MDRLClassifier", partial(MDRLClassifier, **QUICK))
    X, _, truth = clusters((150,) * 7, apart=7, width=7)
    for name, rows in ("own", X), ("foreign", X + 20):
        np.savez(tmp_path / f"{name}.npz", X=rows, truth=truth)
    files = str(tmp_path / "own.npz"), "--foreign", str(tmp_path / "foreign.npz")
    review.main([study, *files, "--draws", "1"])
    figures = capsys.readouterr().out.splitlines()[-1].removeprefix("all: ").split("; ")
    found = dict(figure.rsplit(" ", 1) for figure in figures)
    for name, (low, high) in PLAINLY[study].items():
        assert low <= float(found[name]) <= high, name
