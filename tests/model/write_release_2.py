"""Wrote format_2/runs.tar.xz from generated data. Only the release f9959f6 may run it:

PYTHONPATH=CHECKOUT_OF_F9959F6 python write_release_2.py CHECKOUT_OF_F9959F6 NEW_FOLDER

Each of its folders holds inputs, a run's output, and what the release made of new rows.
"""

import contextlib
import json
import shutil
import signal
import sys
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import mdrl_scale
from mdrl_scale import MDRLClassifier
from mdrl_scale.cli import main
from mdrl_scale.embed.module import Siamese
from mdrl_scale.store import content_key
from tests.support import content

SPECIES = np.array(["ash", "elm", "oak"])
TEXTS = "data.path=rows.csv data.text=text data.label=topic backbone.text=backbone"
TUNED = f"{TEXTS} embed=identity backbone.tune=true backbone.steps=6 backbone.learning_rate=0.003"
TABLE = "data.path=rows.csv data.id=sample"
# A checkpoint is named by the first weights. With 4 inputs and 16 units, those are random numbers
# times a power of two, which every CPU rounds alike.
NETWORK = (
    f"{TABLE} data.features=[a,b,c,d] embed=mdrl embed.hidden=[16] embed.width=3 embed.steps=40 "
    "embed.join=false graph=knn graph.k=10 propagate=harmonic rounds=1 export=true"
)
random = np.random.default_rng(0)


def command(line, status=0):
    assert main(f"effort=fast device=cpu wandb.mode=disabled {line}".split()) == status


def write_expected(new, rows):
    command(f"task=predict model=run data.path={new} output=scratch")
    shutil.copy("scratch/predictions.parquet", "expected.parquet")
    model = MDRLClassifier.load("run")
    np.savez("expected.npz", proba=model.predict_proba(rows), transform=model.transform(rows))


def stop(line, stage, step, output="run"):
    """Leave the run as a signal does, and keep the result of an undisturbed one beside it."""

    def signal_at_step(module, *arguments, original=Siamese.on_train_batch_end):
        running = module.checkpoint.parent.parent.name.rpartition("-")[0]
        if (running, module.progress.step + 1) == (stage, step):
            signal.raise_signal(signal.SIGTERM)
        original(module, *arguments)

    with mock.patch.object(Siamese, "on_train_batch_end", signal_at_step):
        command(f"{line} output={output}", status=75)
    command(f"{line} output=scratch")
    shutil.copy("scratch/embedding.npy", f"{output}_embedding.npy")
    shutil.rmtree("scratch")


def write_texts():
    """Return new texts, of which one is empty and one is longer than the backbone reads."""
    content.tiny_text_backbone("backbone")
    texts, labels, _ = content.texts(rows=72, per_class=6)
    for row in range(0, 60, 2):  # words of another topic, so that tuning has something to learn
        texts[row] = f"{texts[row]} {texts[row + 1]}"
    pd.DataFrame({"text": texts, "topic": labels})[:60].to_csv("rows.csv", index=False)
    new = [*texts[60:], "", f"<b>{texts[0]}</b>", "bread soup " * 300 + "tennis goal " * 900]
    pd.DataFrame({"text": new}).to_parquet("new.parquet")
    return pd.DataFrame({"text": new})


def write_table():
    truth = np.arange(312) % 3
    X = 2.5 * np.eye(3, 4)[truth] + random.normal(size=(len(truth), 4))
    table = pd.DataFrame(X.round(3), columns=list("abcd"))
    table.insert(0, "sample", [f"S{row:03}" for row in range(len(X))])
    table[300:].to_csv("new.csv", index=False)
    table["species"] = np.where(table.index < 18, SPECIES[truth], "")
    return table[:300], dict(zip(table["sample"], SPECIES[truth], strict=True))


def frozen_text():
    new = write_texts()
    command(f"{TEXTS} backbone.tune=false output=run")
    write_expected("new.parquet", new)


def tuned_text():
    new = write_texts()
    command(f"{TUNED} rounds=2 output=run")
    write_expected("new.parquet", new)


def stopped_tuning():
    write_texts()
    stop(f"{TUNED} propagate=harmonic export=true", "tune", 3)


def images():
    content.tiny_image_backbone("backbone")
    content.write_photos(Path("photos"), labelled=3, others=9)
    content.write_photos(Path("new"), labelled=0, others=6, seed=1)
    frozen = "backbone.image=backbone backbone.tune=false"
    command(f"data.path=photos data.label=folder {frozen} output=run")
    write_expected("new", sorted(map(str, Path("new").iterdir())))


def edges_only():
    group = np.arange(60) % 3
    linked = random.random((60, 60)) < np.where(group[:, None] == group, 0.3, 0.02)
    source, target = np.char.add("n", np.array(np.triu(linked, 1).nonzero()).astype(str))
    pd.DataFrame({"source": source, "target": target}).to_csv("edges.csv", index=False)
    labels = {"id": [f"n{node}" for node in range(12)], "label": SPECIES[group[:12]]}
    pd.DataFrame(labels).to_csv("labels.csv", index=False)
    command("data.edges=edges.csv data.labels=labels.csv output=run")
    command("task=explain model=run ids=[n20,n31] output=scratch")
    shutil.copy("scratch/explanation.json", "expected.json")


def passes():
    """The first review is answered in a file of its own, and the second where it lies."""
    table, truth = write_table()
    table.to_csv("rows.csv", index=False)
    line = f"{TABLE} data.label=species embed=identity review.rows=10 review.audit=50 output=run"

    def answer(path):
        review = pd.read_csv("run/review.csv", dtype=str, keep_default_na=False)
        review.assign(label=review["id"].map(truth)).to_csv(path, index=False)

    command(line)
    answer("answers.csv")
    command(f"{line} data.labels=answers.csv")
    answer("run/review.csv")
    write_expected("new.csv", pd.read_csv("new.csv"))


def stopped_training():
    table, _ = write_table()
    table, labelled = table[:90], table.index[:90] < 30
    table["height"] = (table["a"] + table["b"]).round(3).where(labelled)
    for column in "ab":
        table[f"has_{column}"] = (table[column] > 1).astype("Int64").where(labelled)
    table.to_csv("rows.csv", index=False)
    labels = {"multiclass": "species", "multilabel": "[has_a,has_b]", "regression": "height"}
    for target, label in labels.items():
        stop(f"{NETWORK} data.target={target} data.label={label}", "train", 30, target)


def hide_folder():
    """Put /data/example in place of this folder's path, and leave out the pages."""
    here = str(Path.cwd())
    for path in sorted(Path().rglob("*")):
        if path.suffix == ".html":
            path.unlink()
        elif path.is_file() and here.encode() in path.read_bytes():
            text = path.read_text().replace(here, "/data/example")
            if path.name == "index.json":
                index = json.loads(text)
                del index["checksum"]
                text = json.dumps(index | {"checksum": content_key(json.dumps(index))})
            path.write_text(text)


def anonymous(entry):
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry


if __name__ == "__main__":
    release, folder = (Path(name).resolve() for name in sys.argv[1:])
    assert Path(mdrl_scale.__file__).is_relative_to(release)
    content._TINY["intermediate_size"] = 8
    writers = frozen_text, tuned_text, stopped_tuning, images, edges_only, passes, stopped_training
    for write in writers:
        (folder / write.__name__).mkdir(parents=True)
        with contextlib.chdir(folder / write.__name__):
            write()
            shutil.rmtree("scratch", ignore_errors=True)
            hide_folder()
    # One archive, so that the backbone which several runs share takes room only once.
    with tarfile.open(folder / "runs.tar.xz", "w:xz") as archive:
        for write in writers:
            archive.add(folder / write.__name__, write.__name__, filter=anonymous)
