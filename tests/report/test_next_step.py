"""The next step that a report names, and whether its command works when pasted."""

import html
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import yaml

from mdrl_scale.cli import main
from mdrl_scale.config import Config
from mdrl_scale.launch.output import write_config
from mdrl_scale.report.next_step import after_clustering, after_labelling
from tests.support import command
from tests.support.labelling import answered, clusters, review

ODD = ["my labels, 2.csv", "it's [old] $HOME.csv", 'say "${x}" \\ é.csv', "both ' and \".csv"]
CONFIG = Config.from_dict({"output": "run1", "data": {"path": "rows.csv"}})


def metrics_of(share=0.4, guaranteed=False, worth=None, needed=300, lead="clear", audit=0, asked=9):
    accept = {"rows": int(1000 * share), "share": share, "guaranteed": guaranteed}
    return {
        "sources": {"given": 100, "predicted": 1000},
        "verdict": {"lead": lead},
        "estimate_from": "audit" if audit else "cross-validation",
        "accept": accept | {"answers_needed": needed},
        "audit": {"kept_out_of_training": audit},
        "coverage": [{"accuracy": 0.9, "accepted": 600}],
        "more_labels_worth_it": worth,
        "review": {"label_next": asked, "audit": 2 * asked} if asked else {},
    }


@pytest.mark.parametrize(
    ("state", "words", "setting"),
    [
        ({}, "Answer the 27 questions", "data.labels=a.csv"),
        ({"worth": False}, "Answer the 18 audit rows", "data.labels=a.csv"),
        ({"worth": False, "lead": "none"}, "Answer the 27 questions", "data.labels=a.csv"),
        ({"worth": False, "audit": 100, "needed": 1100}, "600 predictions", "accept.precision=0.9"),
        ({"share": 0.95, "guaranteed": True, "audit": 100}, "No more labels", "task=predict"),
        ({"worth": False, "guaranteed": True, "audit": 400}, "No more labels", "task=predict"),
        ({"asked": 0}, "asked about no row", "review.rows=100"),
    ],
)
def test_the_step_follows_from_the_result(state, words, setting):
    step = after_labelling(metrics_of(**state), CONFIG, [], "a.csv")
    assert words in step.text and setting in shlex.split(step.command)


@pytest.mark.parametrize("output", ["-run 1", "it's, a=[run] ${x}"])
def test_odd_paths_reach_the_settings_unchanged(output, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mdrl_scale.cli.handle", lambda signals: None)
    config = Config.from_dict({"output": output, "data": {"path": "a b.csv", "labels": ODD}})
    write_config(config)

    def settings(step):
        assert main([*shlex.split(step.command)[1:], "--cfg", "job"]) == 0
        return yaml.safe_load(capsys.readouterr().out)

    found, expected = (
        settings(after_labelling(metrics_of(), config, ODD, "a.csv")),
        config.to_dict(),
    )
    assert found["data"] == expected["data"] | {"labels": [*ODD, "a.csv"]}
    assert found["output"] == output
    found = settings(after_clustering({"data": {}}, config))
    assert (found["task"], found["output"]) == ("suggest", f"{output}/suggest")


@pytest.mark.slow
def test_the_commands_lead_from_clusters_to_new_rows_when_pasted_into_a_shell(tmp_path):
    X, y, truth = clusters((300,) * 3, apart=8, per_class=10)
    rows, folder = pd.DataFrame(X, columns=list("abcde")), tmp_path / "it's a  $run"
    for name in "my rows.csv", "new.csv":
        rows.to_csv(tmp_path / name, index=False)
    pd.DataFrame({"id": np.flatnonzero(y >= 0), "label": y[y >= 0]}).to_csv(
        tmp_path / ODD[0], index=False
    )
    data = "data.path=my rows.csv", f"data.labels={ODD[0]}", f"output={folder.name}"
    printed = command.run(tmp_path, "task=cluster", *data, "effort=fast", *command.QUIET)

    def paste(folder):
        line = html.unescape(
            re.search("<code>(.*)</code>", (folder / "report.html").read_text())[1]
        )
        assert printed.splitlines()[-1].strip() == line
        return command.run(tmp_path, line, command=["sh", "-c"], WANDB_MODE="disabled")

    printed, folder = paste(folder), folder / "label"
    name = re.search(r'"file": "(.*?)"', (folder / "review.html").read_text())[1]
    answered(tmp_path / name, review(folder), truth)
    printed = paste(folder)
    assert command.metrics(folder)["sources"]["given"] == 230
    paste(folder)
    assert (pd.read_csv(folder / "predict/predictions.csv").label == truth).all()
