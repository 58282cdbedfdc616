"""Time `POST /predict`: one row alone, and many clients beside `task=predict`.

Give it finished runs on Parquet or CSV files, such as one on a table and one on texts:

    python -m benchmarks.serving runs/shoppers runs/banking77

It sends each run's own rows. The client is plain sockets, since it shares the cores.
"""

import argparse
import json
import os
import re
import secrets
import selectors
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from mdrl_scale.model import Model

_COMMAND = [sys.executable, "-m", "mdrl_scale", "wandb.mode=disabled"]
_TURN = 50  # rows that the server and the backbone take in turn, so that both meet the same machine
_MOST_SENT = 20_000  # distinct rows


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    port: int
    token: str

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    @property
    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def request(self, rows: list[dict[str, Any]]) -> bytes:
        body = json.dumps({"rows": rows}, default=str).encode()
        head = (
            f"POST /predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body


@contextmanager
def serving(run: Path, settings: Sequence[str]) -> Iterator[Server]:
    token = secrets.token_hex()
    command = [*_COMMAND, "task=serve", f"model={run}", "serve.port=0", *settings]
    variables = os.environ | {"MDRL_SCALE_TOKEN": token}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            line = next((line for line in process.stdout if line.startswith("Serving")), None)
            if line is None:
                raise SystemExit(f"The server of {run} did not start.")
            yield Server(psutil.Process(process.pid), int(line.rsplit(":")[-1]), token)
        finally:
            process.terminate()


def read_answer(connection: socket.socket) -> int:
    """Read a whole answer, and return the number of its predictions. A refusal has none."""
    head, _, body = connection.recv(1 << 20).partition(b"\r\n\r\n")
    if not (length := re.search(rb"content-length: (\d+)", head)):
        raise ConnectionError(f"The server answered {head!r}.")
    if len(body) < int(length[1]):
        body += connection.recv(int(length[1]) - len(body), socket.MSG_WAITALL)
    return body.count(b'"confidence":') if head.startswith(b"HTTP/1.1 200") else 0


def one_row(server: Server, rows: list[dict[str, Any]], model: Model) -> None:
    """Print the time of a lone row, beside that of the bare backbone if the model reads a text."""
    ours, bare = list[float](), list[float]()
    encode, before = _bare_backbone(model), server.cpu_seconds

    def ask(connection: socket.socket, request: bytes) -> None:
        connection.sendall(request)
        assert read_answer(connection) == 1

    for start in range(0, len(rows), _TURN):
        turn = rows[start : start + _TURN]
        with server.connect() as connection:
            ours += [_ms(partial(ask, connection, server.request([row]))) for row in turn]
        bare += [_ms(partial(encode, row)) for row in turn] if encode else []
    median, slow = np.quantile(ours, [0.5, 0.99])
    line = f"  one row: median {median:.2f} ms, 99% within {slow:.2f} ms"
    line += f" (server's CPU {1e3 * (server.cpu_seconds - before) / len(rows):.2f} ms)"
    if bare:
        alone = statistics.median(bare)
        line += f"; bare backbone {alone:.2f} ms; ratio {median / alone:.2f}"
    print(line, flush=True)


def _bare_backbone(model: Model) -> Callable[[dict[str, Any]], Any] | None:
    texts = {name: one for name, one in model.featuriser.embedders.items() if one.kind == "text"}
    if len(texts) != 1:
        return None
    from sentence_transformers import SentenceTransformer

    ((name, spec),) = texts.items()
    backbone = SentenceTransformer(str(spec.folder))  # type: ignore[attr-defined]
    return lambda row: backbone.encode(row[name] or "")


def _ms(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def load(
    server: Server, rows: list[dict[str, Any]], size: int, clients: int, seconds: float
) -> tuple[float, str]:
    """Keep a request of `size` rows under way for each client. Return rows a second, and more."""
    starts = range(0, len(rows) - size + 1, size)
    requests = cycle([server.request(rows[start : start + size]) for start in starts])
    done, errors, memory, before = 0, 0, list[str](), server.cpu_seconds
    with ExitStack() as stack:
        selector, start = stack.enter_context(selectors.DefaultSelector()), time.perf_counter()
        for _ in range(clients):
            connection = stack.enter_context(server.connect())
            selector.register(connection, selectors.EVENT_READ)
            connection.sendall(next(requests))
        while selector.get_map():
            for key, _ in selector.select():
                connection, passed = key.fileobj, time.perf_counter() - start  # type: ignore[assignment]
                count = read_answer(connection)
                done, errors = done + count, errors + (count != size)
                if passed < seconds:
                    connection.sendall(next(requests))
                else:
                    selector.unregister(connection)
                if len(memory) < min(4, int(4 * passed / seconds)):
                    memory.append(f"{server.process.memory_info().rss / 1e6:.0f}")
    cpu = f"CPU {1e3 * (server.cpu_seconds - before) / max(done, 1):.3f} ms a row"
    return done / passed, f"{cpu}; {errors} errors; MB after each quarter: {', '.join(memory)}"


def batch_rate(run: Path, table: pa.Table, count: int, settings: Sequence[str]) -> float:
    """Return the rows a second of `task=predict` on Parquet, leaving out its start and loading."""
    with tempfile.TemporaryDirectory() as work:
        pq.write_table(table.take(np.arange(count) % len(table)), f"{work}/rows.parquet")
        own = "task=predict", f"model={run}", f"data.path={work}/rows.parquet", f"output={work}/out"
        subprocess.run([*_COMMAND, *own, *settings], check=True, capture_output=True)
        return count / json.loads(Path(work, "out/metrics.json").read_text())["seconds"]["predict"]


def measure(run: Path, arguments: argparse.Namespace) -> None:
    model = Model.load(run)
    path = model.about["config"]["data"]["path"]
    table = pq.read_table(path) if path.endswith(".parquet") else pyarrow.csv.read_csv(path)
    table = table.select(list(model.featuriser.record_schema))[:_MOST_SENT]
    rows, has_content = table.to_pylist(), bool(model.featuriser.embedders)
    count = arguments.batch_rows or (10_000 if has_content else 1_000_000)
    batch = batch_rate(run, table, count, arguments.set)
    print(f"{run}: task=predict labels {batch:,.0f} rows a second ({count:,} rows)", flush=True)
    with serving(run, arguments.set) as server:
        one_row(server, rows[: arguments.singles], model)
        for size in arguments.sizes or ([1, 10] if has_content else [1, 10, 100]):
            rate, facts = load(server, rows, size, arguments.clients, arguments.seconds)
            print(
                f"  {arguments.clients} clients, {size} rows a request: {rate:,.0f} rows a second, "
                f"{rate / batch:.0%} of task=predict; {facts}",
                flush=True,
            )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=60, help="of each load")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--sizes", type=int, nargs="+", help="rows a request, a load each")
    parser.add_argument("--singles", type=int, default=500, help="lone rows to time")
    parser.add_argument("--batch-rows", type=int, help="for task=predict")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="of both tasks")
    arguments = parser.parse_args(argv)
    for run in arguments.runs:
        measure(run, arguments)


if __name__ == "__main__":
    main()
