"""Wrote format_1, all but `blend` and `boosted`, from generated data. Only ec23779 may run it:

PYTHONPATH=CHECKOUT_OF_EC23779:. python tests/model/write_format_1.py NEW_FOLDER
"""

import contextlib
import shutil
import signal
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse as sp

from mdrl_scale import MDRLClassifier
from mdrl_scale.cli import main
from mdrl_scale.embed.module import Siamese
from mdrl_scale.graph import knn_graph

SPECIES = np.array(["ash", "elm", "oak"])
SMALL = {"hidden": [16], "width": 4, "steps": 30}
ROWS = "data.path=rows.csv data.label=species data.id=sample device=cpu wandb.mode=disabled"
FINISHED = f"{ROWS} rounds=2 export=true embed.hidden=[8] embed.width=3 embed.steps=30"
# A checkpoint is named by the first weights. With 4 inputs and 16 units, those are random numbers
# times a power of two, which every CPU rounds alike.
STOPPED = (
    f"{ROWS} data.features=[a,b,c,d] embed=mdrl embed.hidden=[16] embed.width=3 embed.steps=40 "
    "embed.join=false graph=knn graph.k=10 propagate=harmonic effort=fast export=true"
)
random = np.random.default_rng(0)


def clusters(rows=102, classes=3, width=6, per_class=8):
    truth = np.arange(rows) % classes
    centres = (
        2.5 * np.eye(classes, width) if classes == 3 else random.normal(0, 3, (classes, width))
    )
    X = (centres[truth] + random.normal(size=(rows, width))).astype(np.float32)
    return X, np.where(np.arange(rows) < per_class * classes, truth, -1), truth


def write_model(folder, X, y, edges=None, **arguments):
    """Fit on all but the last 12 rows. Beside the model go those, and what it makes of them."""
    model = MDRLClassifier(effort="fast", rounds=1, **arguments).fit(X[:-12], y[:-12], edges)
    print(folder.name, [member["name"] for member in model.metrics_["chosen"]["members"]])
    model.save(folder)
    new, arrays = X[-12:].copy(), {}
    if isinstance(X, pd.DataFrame):
        new.iloc[-1, 0] = 30.0  # far from all rows
        new.to_parquet(folder.with_suffix(".parquet"), index=False)
    else:
        arrays["rows"] = new = new.toarray() if sp.issparse(X) else new
        new[-1, -1] = 30
    arrays |= {name: getattr(model, name)(new) for name in ("predict_proba", "transform", "is_far")}
    np.savez_compressed(folder.with_suffix(".npz"), **arrays)


def write_models(folder):
    X, y, truth = clusters()
    write_model(folder / "lmnn", X, y, embed="lmnn", propagate="spreading")
    write_model(folder / "selected", X, y, embed="selected", propagate="svm")
    thesis = {"graph": {"name": "epsilon", "weights": "gaussian"}, "propagate": "thesis"}
    write_model(folder / "thesis", X, y, embed={"name": "thesis", **SMALL}, **thesis)
    encoder = {"_target_": "tests.model.encoder.Encoder", "width": 3}
    own = {"name": "mdrl", "encoder": encoder, "steps": 30, "join": True}
    write_model(folder / "own_encoder", X, y, embed=own, propagate="centred")
    write_model(folder / "given_graph", X, y, knn_graph(X[:-12], k=4), embed="identity")

    days = pd.to_datetime("2024-01-01") + pd.to_timedelta((40 * X[:, 1]).round(), "D")
    table = pd.DataFrame(
        {
            "height": np.where(np.arange(len(X)) % 7, X[:, 0], np.nan),
            "planted": days.where(np.arange(len(X)) % 9 > 0),
            "felled": (days + pd.to_timedelta(random.integers(99, size=len(X)), "D")).strftime(
                "%d/%m/%Y"
            ),
            "leaf": list(X[:, 2:5]),
            "soil": np.array(["clay", "sand", "peat", None])[truth + (X[:, 5] > 0)],
            "weight": [f"{50 + value:.1f} kg" for value in X[:, 5]],
            "evergreen": X[:, 4] > 0,
        }
    )
    write_model(folder / "table", table, y, embed="identity", propagate="logistic")

    X, y, _ = clusters(rows=34 * 5, classes=34, per_class=2)
    write_model(folder / "many_classes", X, y, embed="identity", propagate="spreading")
    X, y, _ = clusters(rows=42, width=160, per_class=2)
    counts = sp.csr_matrix(X * (X > 1.5))
    write_model(folder / "sparse", counts, y, propagate="poisson")


def command(line, status=0):
    assert main(line.split()) == status


def write_runs():
    X, y, _ = clusters(rows=102, width=4, per_class=6)
    X += random.normal(0, 6, (len(X), 1))  # one loud direction, so that the network wins a place
    table = pd.DataFrame(X.round(3), columns=list("abcd"))
    table.insert(0, "sample", [f"S{row:03}" for row in range(len(X))])
    table["soil"] = random.choice(["clay", "sand"], len(X))
    table.loc[101, "a"] = 100
    table[90:].to_csv("new.csv", index=False)
    table.assign(species=np.where(y < 0, "", SPECIES[y]))[:90].to_csv("rows.csv", index=False)

    command(f"{FINISHED} output=finished")
    command("task=predict model=finished data.path=new.csv output=scratch wandb.mode=disabled")
    shutil.copy("scratch/predictions.csv", "expected_new.csv")
    command("task=explain model=finished ids=[S001,S042] output=scratch wandb.mode=disabled")
    shutil.copy("scratch/explanation.json", "expected_explanation.json")
    index = Path("finished/model/index.json")  # the one file that holds an absolute path
    index.write_text(index.read_text().replace(str(Path.cwd()), "/data/example"))

    def signal_at_step_30(module, *arguments, original=Siamese.on_train_batch_end):
        if module.progress.step == 29 and module.checkpoint.parent.parent.name.startswith("train"):
            signal.raise_signal(signal.SIGTERM)
        original(module, *arguments)

    with mock.patch.object(Siamese, "on_train_batch_end", signal_at_step_30):
        command(f"{STOPPED} output=stopped", status=75)
    command(f"{STOPPED} output=scratch")
    shutil.copy("scratch/embedding.npy", "expected_embedding.npy")
    shutil.rmtree("scratch")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "runs").mkdir(parents=True)
    write_models(folder)
    with contextlib.chdir(folder / "runs"):
        write_runs()
