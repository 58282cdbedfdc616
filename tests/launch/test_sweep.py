"""Sweeps of a stand-in task: the launchers, failing trials and the closing table."""

import csv
import signal

import pytest
import yaml

from tests.support.command import QUIET, STAND_IN, begin, finish, metrics, run, waiting_ranks


def table(folder):
    with (folder / "sweep.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_failed_trials_lose_no_other_and_the_table_says_why(tmp_path):
    folder = tmp_path / "essai [1], ${x}"
    arguments = (
        "-m",
        *QUIET,
        f"output={folder.name}",
        "graph.k=0,10",
        "data.id=crash,'é,$a$',refuse",
    )
    text = run(tmp_path, *arguments, expect=1, **STAND_IN)
    rows = table(folder)
    assert [(row["trial"], row["data.id"], row["graph.k"], row["status"]) for row in rows] == [
        ("4", "é,$a$", "10", "done"),
        ("0", "crash", "0", "refused"),
        ("1", "é,$a$", "0", "refused"),
        ("2", "refuse", "0", "refused"),
        ("3", "crash", "10", "failed"),
        ("5", "refuse", "10", "refused"),
    ]
    assert float(rows[0]["estimated_accuracy"]) == 0.9
    assert "graph.k must be at least 1" in rows[1]["error"]
    assert "killed by SIGKILL" in rows[4]["error"]
    assert "Trial 5: rows.csv has no labels." in text
    assert "Traceback" not in text
    assert (folder / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert metrics(folder / "4")["ranks"][0]["cache"] == f"{folder.name}/stages"
    assert list(tmp_path.iterdir()) == [folder]
    assert {path.name for path in folder.glob("[0-9]")} == {"3", "4"}


def test_optuna_maximises_the_estimate_and_outlives_a_failed_trial(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper", reason="needs the sweep extra")
    search = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "graph.k=0,11,30"
    search += ("hydra.sweeper.sampler.seed=1",)  # which draws each choice once
    run(tmp_path, "-m", *QUIET, *search, "data.label=é ${x}", "output=s", expect=1, **STAND_IN)
    rows = table(tmp_path / "s")
    assert (len(rows), {row["graph.k"] for row in rows}) == (3, {"0", "11", "30"})
    best = yaml.safe_load((tmp_path / "s/optimization_results.yaml").read_text())
    assert best["best_params"] == {"graph.k": 11}
    config = yaml.safe_load((tmp_path / "s" / rows[0]["trial"] / "config.yaml").read_text())
    assert config["data"]["label"] == "é ${x}"


def test_a_signalled_sweep_stops_and_the_same_command_completes_it(tmp_path):
    arguments = "-m", *QUIET, "data.id=wait,other", "output=s"
    sweep = begin(tmp_path, *arguments, **STAND_IN)
    waiting_ranks(tmp_path / "s/0", 1)
    sweep.send_signal(signal.SIGTERM)
    finish(sweep, expect=75)
    assert [row["status"] for row in table(tmp_path / "s")] == ["unfinished"]
    run(tmp_path, *arguments, **STAND_IN)
    assert [row["status"] for row in table(tmp_path / "s")] == ["done", "done"]
