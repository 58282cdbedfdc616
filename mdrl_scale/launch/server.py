"""Start `task=serve`, which is one process and claims no output folder."""

import os
import re
import secrets
import socket
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from mdrl_scale.config import Config
from mdrl_scale.errors import InputError
from mdrl_scale.launch.interpreter import collect_less, drop_lazy_cupy
from mdrl_scale.launch.signals import Signals, handled_by
from mdrl_scale.launch.threads import limit_threads
from mdrl_scale.launch.topology import Topology
from mdrl_scale.serve.address import directions, is_loopback, listening

if TYPE_CHECKING:
    from mdrl_scale.serve.held import HeldRun

TOKEN = "MDRL_SCALE_TOKEN"
_LAST_SECONDS = 10  # for the requests that are under way when a signal comes


def start_server(config: Config, topology: Topology, signals: Signals) -> int:
    """Serve until a signal comes, and return the exit status."""
    if max(topology.size, config.trainer.devices, config.trainer.num_nodes) > 1:
        raise InputError(
            "task=serve is one process. Start a single task, with trainer.devices=1 and "
            "trainer.num_nodes=1."
        )
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(
            "task=serve needs the `serve` extra. Run `make install` in a checkout, or "
            'pip install "mdrl-scale[serve]".'
        )
    given = _given_token()
    limit_threads(topology)
    # oneDNN compiles a kernel for each count of tokens that it meets, and would keep 1,024 of
    # them. Memory would then grow for minutes, by some 300 MB.
    for cache in "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY":
        os.environ.setdefault(cache, "64")
    collect_less()
    with listening(config.serve) as listener, suppress(KeyboardInterrupt):
        _serve(_hold(config), listener, given, signals)
    return 0


def _given_token() -> str | None:
    """Take the user's token out of the environment, so that no child process inherits it."""
    token = os.environ.pop(TOKEN, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError(f"{TOKEN} may hold only ASCII letters, digits and punctuation.")
    return token or None


def _hold(config: Config) -> "HeldRun":
    from mdrl_scale.backend.device import resolve_device
    from mdrl_scale.backend.unused_gpu import unused_gpu
    from mdrl_scale.runtime.job import Job
    from mdrl_scale.serve.held import HeldRun, run_folder

    job = Job(resolve_device(config.device), config.seed)
    if warning := unused_gpu(config.device):
        job.warn(*warning)
    if job.device == "cpu":
        drop_lazy_cupy()
    return HeldRun(config, job, run_folder(str(config.model)))


def _serve(held: "HeldRun", listener: socket.socket, given: str | None, signals: Signals) -> None:
    import uvicorn

    from mdrl_scale.serve.app import serving

    token = given or secrets.token_urlsafe(24)
    with serving(held, token, is_loopback(listener)) as app:
        settings = uvicorn.Config(
            app,
            ws="none",
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_LAST_SECONDS,
        )
        server = uvicorn.Server(settings)
        with handled_by(lambda *_: setattr(server, "should_exit", True)):
            if not signals.stop.is_set():  # as it is if a signal came while the model was loaded
                print("\n".join(directions(listener, None if given else token)), flush=True)
                server.run([listener])
