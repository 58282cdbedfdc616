"""Read the code blocks of the manual's pages, and run them as a reader would."""

import csv
import re
import shlex

import numpy as np

from tests.release.commands import run_in_turn
from tests.support.command import ROOT
from tests.support.labelling import clusters

SPECIES = np.array(["oak", "ash", "elm", ""])
FEATURES = ["height", "girth", "leaf", "bark", "age"]


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)


def commands(page, *programs):
    """Return the page's shell commands that start one of the programs, each as one line."""
    lines = "".join(blocks(page, "bash")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith(programs)]


def run_commands(folder, lines, *settings):
    """Run `mdrl-scale` lines in order, with further settings, and return what each printed."""
    plan = {
        line: (folder, f"{line.removeprefix('mdrl-scale')} {shlex.join(settings)}")
        for line in lines
    }
    results = run_in_turn(plan)
    for line, (status, text) in results.items():
        assert not status, f"{line}\n{text}"
    return [text for _, text in results.values()]


def run_python(page, backbone=None, **names):
    """Run the page's Python blocks on the given variables, and return all their variables."""
    for block in blocks(page, "python"):
        if backbone:
            block = block.replace("MDRLClassifier()", f"MDRLClassifier(backbone={backbone!r})")
        exec(block, names)
    return names


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def read_csv(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def write_trees(folder, per_class=5):
    """Write the manual's rows.csv and new.csv, and return the true species of each file's rows."""
    X, y, truth = clusters(per_class=per_class)
    ids = [f"S{row:03}" for row in range(len(X))]
    rows = zip(ids, *X.T, SPECIES[y], strict=True)
    write_csv(folder / "rows.csv", ["sample", *FEATURES, "species"], rows)

    new, _, new_truth = clusters(seed=1)
    rows = zip((f"N{row:03}" for row in range(len(new))), *new.T[::-1], strict=True)
    write_csv(folder / "new.csv", ["sample", *FEATURES[::-1]], rows)
    return SPECIES[truth], SPECIES[new_truth]


def column(output, name):
    return np.array([row[name] for row in read_csv(output / "predictions.csv")])


def is_right(labels, truth):
    return (np.asarray(labels) == truth).mean() > 0.95
