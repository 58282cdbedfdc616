"""Run a real S3 server on loopback: SeaweedFS, with keys of its own and no telemetry."""

import json
import os
import secrets
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

HOST = "127.0.0.1"
_PARTS = ("master", "volume", "filer", "s3")
_PATIENCE = 120  # seconds


@dataclass(frozen=True)
class Store:
    """A running server. A client that has `variables()` in its environment knows of no other."""

    port: int
    key: str
    secret: str

    def variables(self, port=None):
        """Return a client's environment. `port` is that of a proxy."""
        endpoint = f"http://{HOST}:{port or self.port}"
        return {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ENDPOINT_URL_S3": endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "FSSPEC_CONFIG_DIR": os.devnull,
            "NO_PROXY": HOST,
            "no_proxy": HOST,
        }

    @property
    def files(self):
        """A client of the test's own, as an fsspec file system."""
        import s3fs

        return s3fs.S3FileSystem(
            key=self.key,
            secret=self.secret,
            endpoint_url=f"http://{HOST}:{self.port}",
            use_listings_cache=False,
        )

    def new_bucket(self):
        """Make an empty bucket, and return its address."""
        name = f"b{secrets.token_hex(6)}"
        self.files.mkdir(name)
        return f"s3://{name}"


@contextmanager
def seaweed():
    """Run the `weed` on PATH, and give this process its `variables()` meanwhile."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, ports = Path(name), iter(_free_ports(2 * len(_PARTS)))
        own = {f"{part}.{kind}": next(ports) for part in _PARTS for kind in ("port", "port.grpc")}
        store = Store(own["s3.port"], secrets.token_hex(8), secrets.token_hex(16))
        keys = [{"accessKey": store.key, "secretKey": store.secret}]
        user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        options = own | {
            "dir": folder,
            "ip": HOST,
            "ip.bind": HOST,
            "s3.ip.bind": HOST,
            "s3.port.iceberg": 0,
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "filer.localSocket": folder / "filer.sock",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",  # which elects the lone master much sooner
            "master.volumeSizeLimitMB": 64,
            "volume.max": 1000,  # each bucket takes one
            "volume.minFreeSpace": 0,
        }
        server = subprocess.Popen(
            ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "HOME": name, "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},
            stdout=stack.enter_context((folder / "log").open("wb")),
            stderr=subprocess.STDOUT,
        )
        for part in _PARTS:  # it offers no setting for these sockets
            left = Path(f"/tmp/seaweedfs-{part}-grpc-{own[f'{part}.port.grpc']}.sock")
            stack.callback(left.unlink, missing_ok=True)
        stack.callback(server.wait)
        stack.callback(server.kill)
        others = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "FSSPEC_"))}
        stack.enter_context(mock.patch.dict(os.environ, others | store.variables(), clear=True))
        _wait_for(store, server, folder / "log")
        yield store


def _free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in held]


def _wait_for(store, server, log):
    deadline = time.monotonic() + _PATIENCE
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            socket.create_connection((HOST, store.port)).close()
            store.files.pipe_file(f"{store.new_bucket()}/ready", b"yes")
            return
        time.sleep(0.1)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-3000:]}")
