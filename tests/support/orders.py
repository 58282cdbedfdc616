"""A made-up table with a column of each kind, a run on it, and a way to ask a server about it."""

import json

import numpy as np
import pytest

from tests.support.labelling import task


def orders(count, seed=0, labelled=0):
    """Rows as a client sends them. Each column but `floor` tells of the class."""
    random, rows = np.random.default_rng(seed), []
    for n in range(count):
        code = n % 3
        row = {
            "order": f"o-{seed}-{n}",
            "amount": round(random.normal(10 * code, 6), 2),
            "day": f"2024-{1 + 3 * code + random.integers(5):02}-{1 + random.integers(28):02}",
            "shop": ["north", "south", "east"][code if random.random() < 0.6 else n // 3 % 3],
            "floor": int(random.integers(4)),
            "paid": bool(random.random() < 0.2 + 0.3 * code),
            "vector": (random.normal(size=3) + np.eye(3)[code]).tolist(),
        }
        rows.append(row | ({"label": "abc"[code]} if n < labelled else {}))
    return rows


ORDER = orders(1, seed=9)[0]


def write_orders_run(folder):
    path = folder / "orders.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in orders(240, labelled=120)))
    data = {"path": str(path), "label": "label", "id": "order", "categorical": "floor"}
    task(folder / "run", data=data, propagate={"name": "logistic"})
    return folder / "run"


def ask(client, rows, status=200):
    """The predictions of the rows, or else the reason why they were refused with that status."""
    answer = client.post("/predict", content=json.dumps({"rows": rows}))
    assert answer.status_code == status, answer.text
    return answer.json()["predictions" if status == 200 else "detail"]


def check_same(served, written):
    assert [list(row) for row in served] == [list(row) for row in written]
    for one, other in zip(served, written, strict=True):
        assert one == {
            name: pytest.approx(cell, rel=1e-4, abs=1e-5) if isinstance(cell, float) else cell
            for name, cell in other.items()
        }
