"""Kill the server at random moments while two clients answer, and count what the journal lost.

    python -m benchmarks.kills [--kills 200]

The clients answer, change and undo over HTTP, and send each request until it is acknowledged. Each
server is the real one, forked from a process that has done its imports. A tenth of the kills come
while it starts. At the end the job runs again, and must give every answer.
"""

import argparse
import json
import multiprocessing
import os
import random
import socket
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mdrl_scale.config import Config
from mdrl_scale.labels.reviews.kept import REMEMBERED
from mdrl_scale.launch.server import TOKEN, start_server
from mdrl_scale.launch.signals import Signals
from mdrl_scale.launch.topology import Topology
from mdrl_scale.runtime.job import Job
from mdrl_scale.tasks import run_task

CLASSES = ["a", "b", "c"]
ROWS_PER_KILL = 50  # more than two clients can answer
PATIENCE = 300  # seconds
LABELLED = 30  # the first rows


@dataclass
class Client:
    """Answers at random, and keeps its own record of what was acknowledged."""

    who: str
    http: httpx.Client
    has_answered: threading.Event
    acknowledged: dict[str, tuple[str, str | None]] = field(default_factory=dict)  # by key
    labels: dict[int, str] = field(default_factory=dict)  # that should stand, by row
    cut_off: int = 0  # requests whose server died before it replied

    def work(self, last: threading.Event, seed: int) -> None:
        chance = random.Random(seed)
        question = self.send("next")["question"]
        while not last.is_set():
            row, ticket, label = question["row"], question["ticket"], chance.choice(CLASSES)
            key, reply = self.store("answers", row, ticket=ticket, label=label)
            self.labels[row], question = label, reply["question"]
            if (draw := chance.random()) < 0.1:
                self.labels[row] = chance.choice(CLASSES)
                _, reply = self.store("answers", row, ticket=ticket, label=self.labels[row])
                question = reply["question"]
            elif draw < 0.2:
                self.store("undo", row, undoes=key)
                del self.labels[row]
                question = self.send("next")["question"]

    def store(self, path: str, row: int, **body: str) -> tuple[str, dict]:
        key = uuid.uuid4().hex
        reply = self.send(path, key=key, **body)
        self.acknowledged[key] = str(row), body.get("label")
        self.has_answered.set()
        return key, reply

    def send(self, path: str, **body: str) -> dict:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and not self.http.is_closed:
            try:
                reply = self.http.post(f"/review/{path}", json={"who": self.who, **body})
                if reply.status_code != 503:
                    return reply.raise_for_status().json()
            except httpx.TransportError as error:
                self.cut_off += "key" in body and not isinstance(error, httpx.ConnectError)
            time.sleep(0.03)
        raise TimeoutError("The server did not come back.")


def label(folder: Path) -> pa.Table:
    data = {"path": str(folder / "rows.parquet"), "label": "label"}
    quick = {"embed": {"name": "identity"}, "effort": "fast", "device": "cpu"}
    config = Config.from_dict({**quick, "data": data, "output": str(folder / "run")})
    run_task(config, Job(cache=folder / "run" / "stages", logs_warnings=False))
    return pq.read_table(folder / "run" / "predictions.parquet")


def write_rows(folder: Path, count: int, seed: int) -> None:
    chance = np.random.default_rng(seed)
    truth = np.arange(count) % len(CLASSES)
    features = chance.normal(size=(4, count)) + 2 * np.eye(4)[truth].T
    labels = [CLASSES[code] if row < LABELLED else None for row, code in enumerate(truth)]
    pq.write_table(pa.table([*features, labels], [*"wxyz", "label"]), folder / "rows.parquet")


def serve(run: Path, port: int, token: str) -> None:
    os.environ[TOKEN], sys.stdout = token, open(os.devnull, "w")  # noqa: SIM115
    settings = {"task": "serve", "model": str(run), "device": "cpu", "serve": {"port": port}}
    start_server(Config.from_dict(settings), Topology(), Signals())


def answer_under_fire(run: Path, kills: int, seed: int) -> list[Client]:
    """Return two clients, once they have answered through so many kills."""
    forks, chance = multiprocessing.get_context("forkserver"), random.Random(seed)
    used = [name for name in sys.modules if name.startswith("mdrl_scale.")]  # by the first run
    forks.set_forkserver_preload([*used, "mdrl_scale.serve.app", "uvicorn", "httpx"])
    token, has_answered, last = uuid.uuid4().hex, threading.Event(), threading.Event()
    with socket.socket() as reserved, ThreadPoolExecutor(2) as threads:
        # Bound and not listening, it keeps the port from other programs between two servers.
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port, headers = reserved.getsockname()[1], {"Authorization": f"Bearer {token}"}
        url = f"http://127.0.0.1:{port}"
        with httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False) as http:
            clients = [Client(who, http, has_answered) for who in ("ann", "bob")]
            work = [threads.submit(one.work, last, seed + n) for n, one in enumerate(clients)]
            start_up = 1.0  # seconds
            for number in range(kills + 1):
                server, began = forks.Process(target=serve, args=(run, port, token)), time.time()
                has_answered.clear()
                server.start()
                try:
                    if number == kills:
                        last.set()
                        for one in work:
                            one.result()
                    elif chance.random() < 0.1:
                        time.sleep(chance.uniform(0, start_up))
                    else:
                        while not has_answered.wait(0.1):
                            for one in filter(Future.done, work):
                                one.result()  # it has failed
                        start_up = time.time() - began
                        time.sleep(chance.uniform(0, 0.2))
                finally:
                    server.kill()
                    server.join()
    return clients


def measure(folder: Path, kills: int, seed: int = 0) -> dict[str, int]:
    write_rows(folder, 300 + ROWS_PER_KILL * kills, seed)
    label(folder)
    ann, bob = answer_under_fire(folder / "run", kills, seed)
    # The lines as they lie, since the journal's own reader would hide a double.
    journals = (folder / "run" / REMEMBERED).glob("*.jsonl")
    lines = [json.loads(line) for path in journals for line in path.read_bytes().splitlines()]
    written = Counter((line["key"], line["id"], line["label"]) for line in lines)
    sent = [(key, *said) for key, said in (ann.acknowledged | bob.acknowledged).items()]
    found, labels = label(folder).to_pydict(), ann.labels | bob.labels
    given = {row: found["label"][row] for row, how in enumerate(found["source"]) if how == "given"}
    return {
        "kills": kills,
        "acknowledged": len(sent),
        "cut off and sent again": ann.cut_off + bob.cut_off,
        "lost": sum(one not in written for one in sent),
        "doubled": len(lines) - len({line["key"] for line in lines}),
        "rows that both answered": len(ann.labels.keys() & bob.labels.keys()),
        "answers that stand": len(labels),
        "not given by the next run": len(labels.items() - given.items()),
        "given though undone": len(given.keys() - labels.keys() - set(range(LABELLED))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, count in measure(Path(folder), asked.kills, asked.seed).items():
            print(f"{name:<28}{count:>8,}")


if __name__ == "__main__":
    main()
