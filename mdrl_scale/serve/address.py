"""Take the server's port, and tell the user how to reach it."""

import errno
import getpass
import ipaddress
import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

from mdrl_scale.config import ServeSettings
from mdrl_scale.errors import InputError


@contextmanager
def listening(settings: ServeSettings) -> Iterator[socket.socket]:
    """Yield a socket that listens where the settings say, or raise `InputError`."""
    host, port = settings.host, settings.port
    with ExitStack() as stack:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = stack.enter_context(socket.create_server((host, port), family=family))
            if listener.getsockname()[0] == "127.0.0.1":
                _reserve_on_ipv6(listener.getsockname()[1], stack)
        except (OSError, TypeError) as error:  # the second is of a name that no host can have
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise InputError(
                    f"Port {port} is taken. Set serve.port to another, or to 0 for a free one."
                ) from None
            raise InputError(
                f"Cannot listen on serve.host={host} serve.port={port}: {error}"
            ) from None
        yield listener


def _reserve_on_ipv6(port: int, stack: ExitStack) -> None:
    """Keep other users off [::1], which a browser tries first for `localhost`, with the token."""
    try:
        stack.enter_context(socket.socket(socket.AF_INET6)).bind(("::1", port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:  # any other means that there is no IPv6
            raise


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def directions(listener: socket.socket, made_token: str | None) -> list[str]:
    """Return the lines that say how to reach the server. They hold no token that the user gave."""
    host, port = listener.getsockname()[:2]
    everywhere = ipaddress.ip_address(host).is_unspecified
    host = "localhost" if everywhere else f"[{host}]" if ":" in host else host
    url = f"http://{'localhost' if host == '127.0.0.1' else host}:{port}"
    lines = [
        f"Serving   {url}",
        f"Token     {made_token or 'that of MDRL_SCALE_TOKEN'}",
        f"Review    {url}/#token={quote(made_token or 'TOKEN')}",
        f"Predict   POST {url}/predict",
        f"Tunnel    {_tunnel(f'{port}:{host}:{port}')}",
    ]
    if not is_loopback(listener):
        lines.append("Warning   Other machines can connect, and HTTP hides neither token nor rows.")
    return lines


def _tunnel(forward: str) -> str:
    """Return the SSH command for the user's own computer. A compute node is behind a login node."""
    try:
        user = f"{getpass.getuser()}@"
    except (KeyError, OSError):  # a container's user may have no name
        user = ""
    node, login = socket.gethostname(), os.environ.get("SLURM_SUBMIT_HOST")
    is_behind = login and login.split(".")[0] != node.split(".")[0]
    jump = ["-J", f"{user}{login}"] if is_behind else []
    return shlex.join(["ssh", "-N", "-L", forward, *jump, user + node])
