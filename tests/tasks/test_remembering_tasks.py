"""The tasks, in one folder that is never given a list of files."""

import json
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest

from mdrl_scale.launch.output import claim
from tests.release.commands import run_in_turn
from tests.support import command
from tests.support.labelling import clusters, task
from tests.support.remembering import Desk

X, Y, TRUTH = clusters(apart=6, per_class=5)
QUICK = {"effort": "fast", "embed": {"name": "identity"}, "propagate": {"name": "harmonic"}}
QUICK["review"] = {"rows": 12, "audit": 40}


def answer(desk, path=None):
    return desk.fill([f"c{TRUTH[int(name[1:])]}" for name in desk.review()["id"]], path)


def given(folder):
    found = pd.read_parquet(Path(folder, "predictions.parquet"))
    return found[found["source"] == "given"].set_index("id")["label"].to_dict()


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("x").assign(key=[f"k{n}" for n in range(len(X))]).to_csv(
        "rows.csv", index=False
    )


def test_suggest_label_and_evaluate_build_on_each_other():
    desk = Desk({"path": "rows.csv", "id": "key"})
    with pytest.raises(ValueError, match="There are no labels"):
        task(desk.folder, data=desk.settings, **QUICK)
    task(desk.folder, task="suggest", data=desk.settings, **QUICK)
    answer(desk)
    assert task(desk.folder, data=desk.settings, **QUICK)["sources"]["given"] == 12

    asked = len(desk.review())
    answer(desk, "second.csv")
    first = task(desk.folder, data=desk.settings | {"labels": "second.csv"}, **QUICK)
    stages, labels = {*(desk.folder / "stages").iterdir()}, given(desk.folder)
    assert len(labels) == 12 + asked and first["audit"]["kept_out_of_training"] == 40
    again = task(desk.folder, data=desk.settings, **QUICK)
    assert {*(desk.folder / "stages").iterdir()} == stages and given(desk.folder) == labels
    assert (again["audit"], again["accept"]) == (first["audit"], first["accept"])

    study = {"task": "evaluate", "evaluate": {"labels_per_class": [2], "draws": 1}}
    found = task(desk.folder / "evaluate", data=desk.settings, **study, **QUICK)
    assert sum(found["data"]["labels_per_class"]) == len(labels)

    table = pd.read_csv("rows.csv")
    table.assign(**{name: table[name] * -2 for name in table.columns[:-1]}).to_csv(
        "rows.csv", index=False
    )
    with pytest.raises(ValueError, match=r"There are no labels.*Did not use"):
        task(desk.folder, data=desk.settings, **QUICK)


@pytest.mark.slow
def test_the_command_goes_on_from_its_config_explains_and_exports(tmp_path):
    def run(line):
        return command.run(tmp_path, *line.split(), *command.QUIET)

    np.save("x.npy", X)
    labels = [f"c{code}" if code >= 0 else None for code in Y]
    pd.read_csv("rows.csv")[["key"]].assign(label=labels).to_csv("y.csv", index=False)
    shutil.copy("y.csv", "spare.csv")
    desk, rows = Desk({}), "data.path=x.npy data.id=key embed=identity propagate=harmonic"
    run(f"{rows} data.labels=y.csv review.rows=10 review.audit=40 output=run")
    Path("y.csv").unlink()
    desk.live("ann", 0, "c0")
    answer(desk, "answers.csv")
    assert "that run remembers" in run("--config=run/config.yaml data.labels=answers.csv")

    run("task=explain model=run output=run ids=k7")
    assert json.loads(Path("run/explain/explanation.json").read_text())[0]["id"] == "k7"
    assert "run/answers/answers.csv" in run("task=answers model=run output=run")
    run(f"{rows} data.labels=[spare.csv,run/answers/answers.csv] output=other")
    assert given("other") == given("run") and len(given("run")) >= 15 + 49
    assert command.metrics(Path("other"))["audit"] == command.metrics(desk.folder)["audit"]


def test_an_export_keeps_its_audit_among_scattered_new_rows_also_at_an_address():
    desk, table = Desk({"path": "rows.csv", "id": "key"}), pd.read_csv("rows.csv")
    table.assign(kind=[f"c{code}" if code >= 0 else None for code in Y]).to_csv("all.csv")
    data = desk.settings | {"path": "old.csv", "label": "kind"}
    pd.read_csv("all.csv")[table.index % 7 > 0].to_csv("old.csv", index=False)
    task(desk.folder, data=data, **QUICK)
    answer(desk)
    fsspec.filesystem("memory").put(str(Path(desk.export()).parent), "/export", recursive=True)
    data |= {"path": "all.csv", "labels": "memory://export/answers.csv"}
    audit = task(Path("other"), data=data, **QUICK)["audit"]
    assert audit["answers"] == 40 and audit["new_rows"] and not audit["outdated"]


@pytest.mark.slow
def test_a_repeat_in_another_folder_and_a_sweep_start_with_the_answers(tmp_path):
    desk = Desk({"path": "rows.csv", "id": "key"})
    with claim(desk.folder):
        desk.run(ask=12)
    answer(desk)
    desk.run()
    desk.live("ann", 0, "c0")
    quick = "embed=identity graph=knn graph.k=10 propagate=harmonic rounds=1 effort=fast"
    repeat = " ".join(["--config=run/config.yaml", quick, *command.QUIET])
    lines = {
        "repeat": "output=repeat",
        "refused": "output=refused data.label=absent",
        "other": "output=other data.path=./rows.csv",
        "sweep": "-m seed=1",
    }
    ends = run_in_turn({name: (tmp_path, f"{repeat} {line}") for name, line in lines.items()})
    assert [status for status, _ in ends.values()] == [0, 2, 2, 0], ends
    assert len(given("repeat")) == 13 and given("run/0") == given("repeat")
    assert not Path("refused").exists() and "There are no labels" in ends["other"][1]
    desk.live("ann", 1, "c1")
    said = command.run(tmp_path, *repeat.split(), "output=repeat")
    assert "run remembers labels that repeat does not" in said


def test_an_audit_outlasts_new_ids_for_its_rows_but_not_as_many_other_rows():
    desk, table = Desk({}), pd.read_csv("rows.csv").drop(columns="key")
    table["kind"] = [f"c{code}" if code >= 0 else None for code in Y]

    def audit(**data):
        table.to_csv("rows.csv", index=False)
        found = task(desk.folder, data={"path": "rows.csv", "label": "kind", **data}, **QUICK)
        return found["audit"]["answers"], found["audit"]["outdated"]

    audit()
    asked = desk.review()["id"].astype(int)
    named = {"id": "key", "labels": desk.fill([f"c{TRUTH[row]}" for row in asked], "answers.csv")}
    table["key"] = table.index
    assert audit(**named) == (40, 0)
    again = desk.review()["id"].astype(int)
    desk.fill([f"c{TRUTH[row]}" for row in again])
    replaced = table.index.difference([*asked, *again])[:30]
    table.loc[replaced, ["key", "x0"]] += 1000
    assert audit(**named) == (0, 80)
