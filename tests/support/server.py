"""Run `task=serve`: as a user does, in a process of its own, or inside the test's process."""

import re
import signal
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx

from tests.support.command import PATIENCE, QUIET, begin, until

TOKEN = "a-token-for-tests"


@dataclass
class Server:
    """A running command. Use it in `with`, which stops it."""

    process: subprocess.Popen
    url: str = ""  # such as http://localhost:41234
    token: str = ""
    lines: list[str] = field(default_factory=list)

    def __post_init__(self):
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line)

    @property
    def printed(self):
        return "".join(self.lines)

    @property
    def port(self):
        return int(self.url.rsplit(":", 1)[1])

    @property
    def page(self):
        return f"{self.url}/#token={self.token}"

    def client(self):
        """An `httpx.Client` that sends the token."""
        headers = {"Authorization": f"Bearer {self.token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False)

    def stop(self, number=signal.SIGTERM):
        """Send it a signal, and return its exit status."""
        self.process.send_signal(number)
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self._reader.join(5)  # a child that outlives it may hold the pipe open

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()


def start(model, *settings, port=0, token=TOKEN, **variables):
    """Serve the run folder `model`, and return once it answers. With no token, it makes one."""
    arguments = "task=serve", f"model={model}", f"serve.port={port}", *QUIET, *settings
    server = Server(begin(model.parent, *arguments, MDRL_SCALE_TOKEN=token or "", **variables))
    try:
        until(lambda: "Tunnel " in server.printed or not server._reader.is_alive(), "the server")
        assert "Tunnel " in server.printed, server.printed
        server.url = re.search(r"^Serving +(\S+)", server.printed, re.M)[1]
        server.token = token or re.search(r"^Token +(\S+)", server.printed, re.M)[1]
        with server.client() as client:
            client.get("/health").raise_for_status()
    except BaseException:
        server.stop(signal.SIGKILL)
        raise
    return server


@contextmanager
def in_process(model, **settings):
    """Yield a client, which sends the token, of the same app with no socket. It has `.held`.

    Settings are nested as in a config file: `in_process(run, serve={"max_rows": 5})`.
    """
    from fastapi.testclient import TestClient

    from mdrl_scale.config import Config
    from mdrl_scale.runtime.job import Job
    from mdrl_scale.serve.app import serving
    from mdrl_scale.serve.held import HeldRun, run_folder

    quiet = {"device": "cpu", "wandb": {"mode": "disabled"}}
    config = Config.from_dict({"task": "serve", "model": str(model), **quiet, **settings})
    held, headers = (
        HeldRun(config, Job(), run_folder(str(model))),
        {"Authorization": f"Bearer {TOKEN}"},
    )
    with (
        serving(held, TOKEN) as app,
        TestClient(app, "http://localhost", headers=headers) as client,
    ):
        client.held = held
        yield client
