"""The real W&B client, online, against a port of the test's own that fails it in some way."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mdrl_scale.config import Config
from mdrl_scale.errors import Preempted
from mdrl_scale.report import tracking
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.watch import watching
from tests.support.wandb_files import offline_runs

RUN_ID = "abc123"


@pytest.fixture
def online(tmp_path, monkeypatch):
    """Gives the config of a job whose W&B server is at a port on loopback."""
    import wandb

    def configure(port):
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{port}")
        return Config.from_dict({"output": tmp_path / "run", "wandb": {"mode": "online"}})

    def init_with_no_monitor(*, settings, **options):
        assert wandb.setup().settings.base_url.startswith("http://127.0.0.1:")
        # The system monitor could ask a cloud's metadata server.
        settings.x_disable_stats = settings.x_disable_machine_info = True
        return init(settings=settings, **options)

    init = wandb.init
    monkeypatch.setattr(wandb, "init", init_with_no_monitor)
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setenv("WANDB_RUN_ID", RUN_ID)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    wandb.teardown()  # or it keeps the settings and the run of an earlier test
    wandb.run = None
    yield configure
    wandb.teardown()


@pytest.mark.parametrize("listens", [False, True])  # it refuses, or never answers
def test_with_no_network_the_run_goes_on_offline(online, tmp_path, capsys, monkeypatch, listens):
    monkeypatch.setattr(tracking, "_CONNECT_SECONDS", 2)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        with watching(online(port.getsockname()[1])) as watcher:
            watcher.record("train", {"step": 1, "loss": 0.5})
            watcher.finish(Outcome({}))
    (run,) = offline_runs(tmp_path / "run")
    assert (run.latest["train/loss"], run.exit_code) == (0.5, 0)
    (folder,) = tmp_path.glob("run/wandb/offline-run-*")
    printed = capsys.readouterr().err
    assert f"wandb sync {folder}\n" in printed and "W&B failed" not in printed


class TakesNoUploads(BaseHTTPRequestHandler):
    """Lets a run start, and answers nothing once `server.down` is set."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.down:
            self.server.closing.wait()
            return
        project = {"name": "mdrl-scale", "entity": {"name": "team"}}
        bucket = {"id": "1", "name": RUN_ID, "displayName": "run", "project": project}
        answer = json.dumps({"data": {"upsertBucket": {"bucket": bucket}}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass


def test_a_stopped_job_does_not_wait_for_a_lost_server(online, tmp_path, capsys, monkeypatch):
    assert tracking._UPLOAD_SECONDS <= 30  # of the scripts' warning of 180 s, or submitit's 120 s
    monkeypatch.setattr(tracking, "_UPLOAD_SECONDS", 2)
    with ThreadingHTTPServer(("127.0.0.1", 0), TakesNoUploads) as server:
        server.down, server.closing = False, threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with pytest.raises(Preempted), watching(online(server.server_port)) as watcher:
                server.down = True
                watcher.record("train", {"step": 1, "loss": 0.5})
                raise Preempted
        finally:
            server.closing.set()
            server.shutdown()
    (folder,) = tmp_path.glob("run/wandb/*run-2*")
    assert folder.name.startswith("run-")
    advice = "in time. Upload it later, from a machine with a network: wandb sync"
    assert f"{advice} {folder}\n" in capsys.readouterr().err
