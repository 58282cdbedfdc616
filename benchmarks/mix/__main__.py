"""Derive the default blend from a folder of fully labelled data, and judge it on sets left out.

python -m benchmarks.mix FOLDER [--write]

A file is a Parquet table with a column `truth`, or an .npz of `X` and `truth`. Every member of
`pool.py` is run once on each task, and its scores are kept in `out/mix`. All else is quick.
"""

import argparse
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.mix.derive import Derived, Mix, derive, judged, seconds
from benchmarks.mix.pool import Member, sizes
from benchmarks.mix.scores import Scored, scored
from benchmarks.mix.tasks import WAYS, Source
from benchmarks.timing import OUT
from mdrl_scale.backend.row_runs import one_thread
from mdrl_scale.select.default_blend import MIXES

_PARTS = 4  # of the families, each of which is left out in turn


def left_out_figures(tasks: list[Scored], rivals: dict[str, Mix], start: Mix) -> pd.DataFrame:
    """Judge each task by the rivals, and by a mix that was derived without its family."""
    families, rows = sorted({task.family for task in tasks}), []
    most = sizes(tasks[0].labels.target.name, tasks[0].kind)
    for part in range(min(_PARTS, len(families))):
        out = families[part::_PARTS]
        others = derive([task for task in tasks if task.family not in out], most, start).at(1)
        for task in (task for task in tasks if task.family in out):
            for name, mix in (rivals | {"derived, sets left out": others}).items():
                figures = *judged(task, mix), seconds(task, mix)
                rows.append((WAYS[task.way], name, task.name, *figures))
    return pd.DataFrame(rows, columns=["labels", "mix", "set", "score", "loss", "seconds"])


def show(figures: pd.DataFrame) -> None:
    print("| Labels | Mix | Score | Loss | CPU s |\n" + "|---" * 5 + "|")
    means = figures.drop(columns="set").groupby(["labels", "mix"], sort=False).mean()
    for (labels, mix), row in means.iterrows():
        print(f"| {labels} | {mix} | {row.score:.2f} | {row.loss:.4f} | {row.seconds:.1f} |")


def stored_form(derived: Derived, tasks: list[Scored]) -> dict[str, Any]:
    names = ", ".join(sorted({task.name for task in tasks}))
    ranked = sorted(derived.weights, key=lambda one: (derived.levels[one], -derived.weights[one]))
    entries = [
        {"level": derived.levels[one], "weight": round(float(derived.weights[one]), 2)}
        | one.fields()
        for one in ranked
    ]
    return {"source": f"derived from {len(tasks)} tasks on {names}", "entries": entries}


def as_text(value: Any, indent: str = "") -> str:
    """Return JSON with a line for each entry, so that a change is easy to read."""
    inner = indent + "  "
    if isinstance(value, list):
        return "[" + ",".join(f"\n{inner}{json.dumps(one)}" for one in value) + f"\n{indent}]"
    if isinstance(value, dict):
        lines = (f'\n{inner}"{key}": {as_text(one, inner)}' for key, one in value.items())
        return "{" + ",".join(lines) + f"\n{indent}}}"
    return json.dumps(value)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=3, help="of random labels, for each set")
    parser.add_argument("--scores", type=Path, default=OUT / "mix", help="where they are kept")
    parser.add_argument("--file", type=Path, default=MIXES, help="the mixes to compare with")
    parser.add_argument("--write", action="store_true", help="put the derived mixes in that file")
    parser.add_argument("--afresh", action="store_true", help="start from equal weights")
    arguments = parser.parse_args(argv)
    paths = sorted(one for one in arguments.folder.glob("*") if one.suffix in (".parquet", ".npz"))
    if not paths:
        parser.error(f"{arguments.folder} has no .parquet or .npz file")
    if arguments.draws < 1:
        parser.error("--draws must be at least 1")
    warnings.simplefilter("ignore")
    arguments.scores.mkdir(parents=True, exist_ok=True)
    groups: dict[tuple[str, str], list[Scored]] = {}
    with one_thread():
        for source in map(Source, paths):
            for way, seed in source.draws(arguments.draws):
                task = scored(source, way, seed, arguments.scores)
                groups.setdefault((task.labels.target.name, task.kind), []).append(task)
        mixes = json.loads(arguments.file.read_text(encoding="utf-8"))
        for (target, kind), tasks in groups.items():
            print(f"\n{target}, {kind}: {len(tasks)} tasks\n")
            if len({task.family for task in tasks}) < 2:
                print("It takes two families of sets to derive a mix, and to judge it.")
                continue
            entries = mixes[target][kind]["entries"]
            stored = {Member.of(one): one["weight"] for one in entries if one["level"] <= 1}
            start = {} if arguments.afresh else stored
            derived = derive(tasks, sizes(target, kind), start)
            rivals = {
                "stored": stored,
                "all members alike": {one: 1.0 for task in tasks for one in task.members},
                "derived": derived.at(1),
            }
            show(left_out_figures(tasks, rivals, start))
            mixes[target][kind] = stored_form(derived, tasks)
    if arguments.write:
        arguments.file.write_text(as_text(mixes) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
