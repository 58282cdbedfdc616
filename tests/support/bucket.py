"""A real S3 server on loopback, SeaweedFS, and a proxy that logs and spoils requests to it."""

import http.client
import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.s3_server import HOST, seaweed


@pytest.fixture(scope="session")
def store():
    """The server, which commands that the tests start reach with no further setting."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS: no `weed` on PATH")
    with seaweed() as running:
        yield running


@dataclass(frozen=True)
class Asked:
    method: str
    path: str
    headers: dict
    port: int  # the client's


@contextmanager
def proxy(port, spoil=lambda asked: None):
    """Pass requests on to a local `port`, and yield the proxy's own port and its list of `Asked`.

    `spoil` sees each request first. It may return a status to answer with, or "cut" to have only
    half of the true answer sent.
    """
    log = []

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            asked = Asked(self.command, self.path, dict(self.headers), self.client_address[1])
            log.append(asked)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = spoil(asked)
            if isinstance(fault, int):
                return self.send_error(fault)
            server = http.client.HTTPConnection(HOST, port)
            server.request(self.command, self.path, body, asked.headers)
            answer = server.getresponse()
            content = answer.read()
            server.close()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
        protocol_version = "HTTP/1.1"

        def log_message(self, *arguments):
            pass

    with serving(Handler) as own:
        yield own, log


@contextmanager
def serving(handler):
    """Run an HTTP server on loopback, and yield its port."""
    with ThreadingHTTPServer((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
