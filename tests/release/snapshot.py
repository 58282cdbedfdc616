"""Describe the public interface. `released.json` is this, run in a checkout of f9959f6:

python -m tests.release.snapshot > tests/release/released.json
"""

import contextlib
import inspect
import json
import pkgutil
import re
import tempfile
import typing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import yaml

from mdrl_scale.config import Config
from mdrl_scale.config.schema import kinds_of
from tests.release.commands import run_in_turn
from tests.support.wandb_files import offline_runs

ESTIMATOR = ["", ".fit", ".predict", ".transform", ".score", ".save", ".load"]
ESTIMATOR += [".is_far", ".is_unknown", ".novelty"]
# The calls that the release's manual shows, by module.
CALLS = {
    "benchmarks.datasets": ["load", "load_cora"],
    "mdrl_scale": [
        *(f"MDRLClassifier{name}" for name in [*ESTIMATOR, ".predict_proba"]),
        *(f"MDRLRegressor{name}" for name in [*ESTIMATOR, ".predict_interval"]),
    ],
    "mdrl_scale.data": ["load_featuriser"],
    "mdrl_scale.data.generators": ["circles", "gaussian_mixture", "sheets", "write_sheets"],
    "mdrl_scale.embed.guarantee": ["guarantee"],
    "mdrl_scale.embed.quality": ["embedding_quality"],
    "mdrl_scale.graph": [
        *("complete_graph", "epsilon_graph", "knn_graph", "nearest_neighbours", "prune"),
        *("Searcher", "Searcher.search", "build_graphs"),
    ],
    "mdrl_scale.propagate": ["centred", "harmonic", "poisson", "spreading"],
    "mdrl_scale.propagate.boosted": ["boosted", "boosted_regression"],
}
# Each setting is offered these, to learn its types and its range.
PROBES = [None, True, False, -1, 0, 1, 2, 4, 2**31 - 1, 1e-9, 0.5, "a", ["a"], [1], {"a": 0.5}]
# Lines of the docs that do more than set one key. They are composed, and not run.
LINES = [
    "experiment=quick",
    "experiment=embeddings",
    "--config-dir mine experiment=big",
    "-cd mine --config mine/experiment/big.yaml seed=1 data.id=",
    "data.labels=[first.csv,second.csv] class_shares={healthy:0.9,ill:0.1} ids=[S017,S042]",
    "embed=mdrl 'embed.encoder={_target_: my_models.Encoder, width: 64}'",
    "embed.encoder._target_=my_package.MyEncoder",
    "'data.path=données [v2], final.csv' data.label=a=b data.id=007 data.truth=${x}",
    "data.unlabelled=\"''\" \"data.label='kind, coarse'\"",
    "-m hydra/launcher=submitit_slurm hydra.launcher.gpus_per_node=1 hydra.launcher.nodes=2",
    "--multirun hydra/sweeper=optuna hydra.sweeper.n_trials=30 hydra.sweeper.sampler.seed=1",
    "-m launcher=submitit_slurm sweeper=optuna",
]
# Every choice is named, so that no output's name or text hangs on a close cross-validation.
TABLE = "data.path=rows.csv data.label=species data.id=sample effort=fast"
ROWS = "data.path=heights.csv data.id=sample data.features=[a,b,c,d] effort=fast"
PLAIN = "embed=identity propagate=harmonic"
ARRAYS = "data.path=features.npy data.labels=labels.npy effort=fast"
JOBS = {
    "label": f"{TABLE} data.truth=truth embed=mdrl embed.steps=10 embed.join=true rounds=2 "
    "graph=knn graph.k=10 propagate=centred propagate.ratio=1.1 export=true wandb.mode=offline",
    "epsilon": f"{TABLE} {PLAIN} graph=epsilon graph.degree=15 graph.weights=gaussian",
    "landmarks": f"{TABLE} {PLAIN} graph=complete graph.dense_gb=0 graph.landmarks=20",
    "edges": f"{TABLE} {PLAIN} data.edges=edges.csv",
    "large": f"{ARRAYS} {PLAIN} graph=mutual_knn graph.k=10",
    "tags": f"{ROWS} {PLAIN} data.target=multilabel data.label=species",
    "numbers": f"{ROWS} {PLAIN} data.target=regression data.label=height",
    "nodes": "data.edges=edges.csv data.labels=labels.csv effort=fast propagate=harmonic",
    "cluster": f"task=cluster {ROWS} cluster.count=3",
    "predict": "task=predict model=label data.path=rows.csv",
    "explain": "task=explain model=label ids=[S017,S042]",
    "suggest": "task=suggest data.path=rows.csv data.id=sample",
    "evaluate": f"task=evaluate {TABLE} {PLAIN} evaluate.labels_per_class=[2] evaluate.draws=1",
    "sweep": f"-m {TABLE} embed=identity propagate=logistic",
}


def arguments(path):
    """Each argument as it is written in a call: name, whether by place too, and its default."""
    found = []
    for name, one in inspect.signature(pkgutil.resolve_name(path)).parameters.items():
        text = f"*{name}" if one.kind == one.KEYWORD_ONLY else name
        if one.default is not one.empty:
            is_plain = isinstance(one.default, str | int | float | None)
            text += f"={one.default!r}" if is_plain else "=..."
        found.append(text)
    return found


def leaves(value, path=""):
    """Nested dicts and lists as (dotted path, value) pairs."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}.{key}" if path else str(key))
    else:
        yield path, value


def settings(values):
    """A config's values by their keys on the command line."""
    flat, defaults = {}, Config().to_dict()
    for name, value in values.items():
        is_group = isinstance(defaults[name], dict)
        flat |= {f"{name}.{key}": one for key, one in value.items()} if is_group else {name: value}
    return flat


def parsed(key, value):
    """What a setting holds once it is given `value`."""
    values = {"model": "run1", "ids": "1", "data": {"path": "rows.csv"}}  # some tasks need these
    group, _, name = key.rpartition(".")
    (values.setdefault(group, {}) if group else values)[name] = value
    return settings(Config.from_dict(values).to_dict())[key]


def write_inputs(folder):
    random = np.random.default_rng(0)
    truth = np.arange(8400) % 3  # more rows than are searched exactly
    X = (random.normal(size=(len(truth), 4)) + 3 * np.eye(4)[truth]).astype(np.float32)
    np.save(folder / "features.npy", X)
    np.save(folder / "labels.npy", np.where(np.arange(len(truth)) < 30, truth, -1))
    ids, species = [f"S{row:03}" for row in range(90)], np.array(["ash", "elm", "oak"])[truth[:90]]
    table = pd.DataFrame(X[:90], columns=list("abcd")).assign(sample=ids, truth=species)
    table["species"] = table["truth"].where(table.index < 30)
    table.to_csv(folder / "rows.csv", index=False)
    table.assign(height=table["a"][:30]).to_csv(folder / "heights.csv", index=False)
    pd.DataFrame({"id": ids, "label": species})[:30].to_csv(folder / "labels.csv", index=False)
    edges = pd.DataFrame({"source": ids[:-3], "target": ids[3:], "weight": 0.5})
    edges.to_csv(folder / "edges.csv", index=False)
    (folder / "mine/experiment").mkdir(parents=True)
    (folder / "mine/experiment/big.yaml").write_text("# @package _global_\ngraph: {k: 50}\n")


def run_commands(folder, lines):
    """{name: (status, text)} for the jobs, for `lines` under `--cfg job`, and for two flags."""
    write_inputs(folder)
    commands = {line: f"{line} --cfg job" for line in lines}
    commands |= {flag: flag for flag in ("--help", "--version")}
    for name, line in JOBS.items():
        quiet = "" if "wandb" in line else "wandb.mode=disabled"
        commands[name] = f"{line} {quiet} device=cpu output={name}"
    return run_in_turn({name: (folder, line) for name, line in commands.items()})


def outputs(folder):
    """For each file of an output folder, its columns, its keys or its type of array."""
    found = {}
    for path in [*folder.glob(".mdrl-scale"), *sorted(folder.glob("[!.]*"))]:
        found[path.name] = []
        if path.suffix == ".csv":
            found[path.name] = list(pd.read_csv(path))
        elif path.suffix == ".parquet":
            found[path.name] = [f"{one.name}: {one.type}" for one in pq.read_schema(path)]
        elif path.suffix == ".npy":
            found[path.name] = [f"{np.load(path).dtype} in {np.load(path).ndim} dimensions"]
        elif path.suffix == ".json":
            found[path.name] = json_keys(json.loads(path.read_text()))
        elif path.name == "wandb":
            found[path.name] = sorted({key.split(".")[0] for key in offline_runs(folder)[0].latest})
        # Memory is sampled, so a quick stage may have no figure. `_` starts W&B's own keys.
        found[path.name] = [k for k in found[path.name] if not k.startswith(("memory_mb", "_"))]
    return found


def json_keys(content):
    """The keys, with `[]` for a list's items, and with the text of those that name something."""
    keys = set()
    for path, value in leaves(content):
        key = re.sub(r"(^|\.)\d+", "[]", path)
        names = re.fullmatch(r"task|graph\.(kind|weights|index)|chosen\.summary|.*\.name", key)
        keys.add(f"{key} = {value}" if names else key)
    return sorted(keys)


def options(kind):
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    return [option for part in typing.get_args(kind) for option in options(part)]


def record_signatures():
    paths = [f"{module}:{name}" for module, names in CALLS.items() for name in names]
    return {"signatures": {path: arguments(path) for path in paths}}


def record_settings():
    defaults, accepted = settings(Config().to_dict()), {}
    for key in defaults:
        group, _, name = key.rpartition(".")
        owner = typing.get_type_hints(Config)[group] if group else Config
        accepted[key] = []
        for value in PROBES + options(kinds_of(owner)[name]):
            with contextlib.suppress(ValueError):
                if parsed(key, value) == value:
                    accepted[key].append(value)
    return {"defaults": defaults, "accepted": accepted}


def record_commands(defaults, accepted):
    groups = [
        [f"{g}={one}" for one in accepted[f"{g}.name"]] for g in ("embed", "graph", "propagate")
    ]
    rows = range(max(map(len, groups)))
    lines = [" ".join(group[row % len(group)] for group in groups) for row in rows] + LINES
    with tempfile.TemporaryDirectory() as folder:
        ends = run_commands(Path(folder), lines)
        assert not any(status for status, _ in ends.values()), ends
        composed = {line: settings(yaml.safe_load(ends[line][1])) for line in lines}
        return {
            "lines": {
                line: {key: value for key, value in values.items() if value != defaults[key]}
                for line, values in composed.items()
            },
            "outputs": {name: outputs(Path(folder, name)) for name in JOBS},
        }


if __name__ == "__main__":
    declared = record_settings()
    print(json.dumps(record_signatures() | declared | record_commands(**declared), indent=1))
