"""The real W&B client, offline, with its files read back."""

import os
import sys
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest
from PIL import Image

from mdrl_scale.config import Config
from mdrl_scale.errors import Preempted
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.watch import watching
from tests.support.outcomes import full_outcome
from tests.support.wandb_files import offline_runs


def settings(output, **values):
    return Config.from_dict({"output": output, **values})


def with_results(output):
    (output / "model").mkdir(parents=True)
    (output / "model" / "index.json").write_text("{}")
    (output / "review.csv").write_text("id\nA-1734\n")
    return output


def wandb_services():
    return [child for child in psutil.Process().children() if child.name() == "wandb-core"]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """One job with the default settings, in an empty home and working folder."""
    home, output = tmp_path_factory.mktemp("home"), with_results(tmp_path_factory.mktemp("run"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("HOME", str(home))
        for name in [name for name in os.environ if name.startswith("XDG_")]:
            patch.delenv(name)
        before = dict(os.environ)
        with watching(settings(output, graph={"k": 7}, ids=["A-1734"]), group="sweep1") as watcher:
            for step in (10, 20):
                watcher.record("train", {"step": step, "loss": 1 / step})
            (service,) = wandb_services()
            command, sockets = service.cmdline(), service.net_connections("inet")
            watcher.finish(
                Outcome(full_outcome().metrics | {"text": ["A-1734"]}, full_outcome().picture)
            )
        after = dict(os.environ)
    (run,) = offline_runs(output)
    return SimpleNamespace(**locals())


def test_run_holds_config_curves_and_figures(job):
    run = job.run
    assert (run.run.run_group, run.run.project, run.exit_code) == ("sweep1", "mdrl-scale", 0)
    assert run.config["graph"]["k"] == 7
    curve = [(row["train/step"], row["train/loss"]) for row in run.history if "train/step" in row]
    assert curve == [(10, 0.1), (20, 0.05)]
    assert [r["solve/residual"] for r in run.history if "solve/iteration" in r] == [1, 0.02, 5e-5]
    assert ("train/*", "train/step") in [(m.glob_name, m.step_metric) for m in run.of("metric")]
    expected = {
        "estimated_accuracy": 0.925,
        "estimated_accuracy_interval/low": 0.871,
        "seconds/graph": 12.25,
        "memory_mb/embed": 1250,
        "graph/recall": 0.972,
        "solver/converged": 1,
    }
    assert {name: run.latest[name] for name in expected} == expected


def test_run_holds_tables_and_plots(job):
    assert [row["name"] for row in job.run.table("candidates")] == ["harmonic, learned", "svm"]
    assert {"Actual": "dog", "Predicted": "fox", "nPredictions": 7} in job.run.table(
        "confusion_table"
    )
    assert {"stage": "embed", "seconds": 40, "memory_mb": 1250} in job.run.table("stages")
    with Image.open(job.run.media("embedding_plot")) as image:
        assert (0x2A, 0x6F, 0xB5) in [colour for _, colour in image.getcolors(100_000)]


def test_nothing_of_the_users_rows_is_kept_for_upload(job):
    assert {artifact.type for artifact in job.run.of("artifact")} == {"run_table"}
    files = [path for path in (job.output / "wandb").rglob("*") if path.is_file()]
    assert [path for path in files if b"A-1734" in path.read_bytes()] == []


def test_offline_run_is_silent_and_leaves_nothing_outside_output(job):
    assert "--no-observability" in job.command
    assert job.sockets == []
    assert job.run.of("stats") == []
    assert list(job.home.iterdir()) == []
    assert job.after == job.before


@pytest.mark.filterwarnings("ignore:Pydantic V1 style")
def test_dashboard_shows_only_what_a_run_logs(job):
    pytest.importorskip("wandb_workspaces")
    from mdrl_scale.report.dashboard import workspace

    dashboard = workspace("team")
    dashboard._to_model().model_dump_json()  # the validation that comes before saving
    shown = set()
    for panel in (panel for section in dashboard.sections for panel in section.panels):
        for field in ("x", "y", "metrics", "media_keys", "table_name"):
            value = getattr(panel, field, [])
            names = value if isinstance(value, list) else [value]
            shown |= {getattr(name, "name", name) for name in names}
    logged = {name.split(".")[0] for name in job.run.latest} | {"train/held_out_loss"}
    assert len(shown) > 10
    assert shown <= logged


def test_id_lasts_until_the_job_is_finished(tmp_path):
    for error in (Preempted, RuntimeError):
        with pytest.raises(error), watching(settings(tmp_path)):
            raise error
    with pytest.raises(Preempted), watching(settings(tmp_path, seed=1)):
        raise Preempted
    for _ in range(2):
        with watching(settings(tmp_path)) as watcher:
            watcher.finish(Outcome({}))
    runs = offline_runs(tmp_path)
    preempted, failed, other_job, finished, repeated = (run.run.run_id for run in runs)
    assert preempted == failed == finished
    assert len({finished, other_job, repeated}) == 3
    assert [run.exit_code for run in runs] == [1, 1, 1, 0, 0]
    assert [len(run.of("preempting")) for run in runs] == [1, 0, 1, 0, 0]


def test_artifacts_when_asked_for_and_curves_of_reused_stages(tmp_path):
    config = settings(with_results(tmp_path), wandb={"log_model": True, "log_rows": True})
    with watching(config) as watcher:
        watcher.finish(full_outcome())
    (run,) = offline_runs(tmp_path)
    files = {a.type: [entry.path for entry in a.manifest.contents] for a in run.of("artifact")}
    assert (files["model"], files["predictions"]) == (["index.json"], ["review.csv"])
    assert run.latest["train/step"] == 1000


def test_predictions_in_parts_are_an_artifact_under_their_name(tmp_path):
    (with_results(tmp_path) / "predictions.parquet").mkdir()
    (tmp_path / "predictions.parquet/part-00000.parquet").write_text("rows")
    with watching(settings(tmp_path, wandb={"log_rows": True})) as watcher:
        watcher.finish(Outcome({}))
    (artifact,) = offline_runs(tmp_path)[0].of("artifact")
    files = {entry.path for entry in artifact.manifest.contents}
    assert files == {"predictions.parquet/part-00000.parquet", "review.csv"}


def test_job_outlives_its_wandb_service(tmp_path, capsys):
    with watching(settings(tmp_path)) as watcher:
        (service,) = wandb_services()
        service.kill()
        watcher.record("train", {"step": 1, "loss": 1.0})
        watcher.finish(full_outcome())
    printed = capsys.readouterr()
    assert "92.5%" in printed.out
    assert printed.err.count("W&B failed") == 1


def test_job_runs_where_wandb_cannot_be_imported(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with watching(settings(tmp_path)) as watcher:
        watcher.finish(full_outcome())
    printed = capsys.readouterr()
    assert "92.5%" in printed.out
    assert "W&B failed" in printed.err


@pytest.mark.parametrize(
    ("asked", "variable", "has_key", "modes"),
    [
        ("online", "", True, ["online"]),
        ("online", "", False, ["offline"]),
        ("online", "offline", True, ["offline"]),
        ("offline", "online", True, ["offline"]),
        ("offline", "disabled", True, []),
        ("disabled", "online", True, []),
    ],
)
def test_only_the_setting_and_a_key_go_online(
    tmp_path, monkeypatch, asked, variable, has_key, modes
):
    client = mock.Mock(**{"login.return_value": has_key})
    monkeypatch.setitem(sys.modules, "wandb", client)
    monkeypatch.setenv("WANDB_MODE", variable)
    with watching(settings(tmp_path, wandb={"mode": asked})):
        pass
    assert [call.kwargs["mode"] for call in client.init.call_args_list] == modes
    assert not any(call.kwargs["prompt"] for call in client.login.call_args_list)
