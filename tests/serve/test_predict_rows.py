"""Each row of a request is read as if it were alone, and a bad one is refused by name."""

import asyncio
import gc
import json
import random
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mdrl_scale.config import DataSettings
from mdrl_scale.data.formats.records import Records
from mdrl_scale.errors import InputError
from mdrl_scale.load import read_new_rows
from mdrl_scale.serve.batches import Batches
from tests.support.orders import ORDER, ask, write_orders_run
from tests.support.server import in_process

CELLS = {
    "amount": [
        *(None, 3, 2.5, 1e-7, True, 2**70, "", "NA", "7", "-0.5", "1,5", "1.234", "1,234", "0,125"),
        *("1.234,5", "1,234.5", "1.234.567", "12%", "(5)", "€ 3", "1e3", "yes", "-999", -999, "x"),
    ],
    "day": [
        *(None, "", "2024-02-03", "2024-02-03T10:00:00+02:00", "13/02/2024", "02/13/2024"),
        *("03/02/2024", "02/02/2024", " 14.1.24", "3 Feb 2024", "31/02/2024", "soon"),
        *("2024-02-30", "1900-01-01", "2024-02-03 23:59", "2024-02-03T01:02:03.5Z", "0024-02-03"),
    ],
    "shop": [None, "", "north", " North", "SOUTH", "east.", "ｅａｓｔ", "west", "none", 3, True],
    "floor": [None, 1, 1.0, "1", "1.0", 1.5, 7, True, "NA"],
    "vector": [None, [], [1, 2, 3], [0.5, None, 1], "[1 2 3]", [[1, 2, 3]], [1, 2], "NA", "x"],
}
JUNK = [
    *(float("nan"), float("inf"), -1e308, 1e37, 1e25, 1e-320, 10**400, "9" * 500, "\ud800", "\0"),
    *("", " ", "[", "(3,[9],[1])", "(999999999,[],[])", "٣", "9999-99-99", "99:99", "-", "1e999"),
    *(
        [],
        {},
        [[]],
        [{}],
        [None],
        ["a"],
        [1e38] * 3,
        [10**400] * 3,
        [True, "1", 2],
        {"a": {"b": 1}},
    ),
    *({"size": 3, "indices": [i], "values": [1]} for i in (-1, 0.5, None, "a", 10**30, [0])),
    *({"size": size, "indices": [], "values": []} for size in (-3, 1e30, "3", [3])),
    {"type": 1, "values": {"path": "x"}},
]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with in_process(write_orders_run(tmp_path_factory.mktemp("orders"))) as client:
        yield client


@pytest.mark.parametrize(
    "settings",
    [{}, {"decimal": "comma", "day_first": True}, {"missing": [-999, "south", "1900-01-01"]}],
)
def test_a_cell_is_read_as_in_a_file_of_its_row_alone(client, settings, tmp_path):
    featuriser, path = client.held.model.featuriser, tmp_path / "row.jsonl"
    settings = DataSettings(path=str(path), **settings)

    def sent(rows):
        return featuriser.transform_records(Records(rows, range(len(rows)), settings))

    for name, cells in CELLS.items():
        rows, expected = [], []
        for row in (ORDER | {name: cell} for cell in cells):
            path.write_text(json.dumps(row))
            try:
                expected += [block[0] for _, block in read_new_rows(settings, featuriser)]
            except InputError:
                for company in [], rows:
                    with pytest.raises(
                        InputError, match=rf"rows\[{len(company)}\], column '{name}"
                    ):
                        sent([*company, row])
            else:
                rows.append(row)
                np.testing.assert_array_equal(sent([row])[0], expected[-1], str(row))
        np.testing.assert_array_equal(sent(rows), expected)
        np.testing.assert_array_equal(sent(rows[::-1]), expected[::-1])


def test_an_earlier_request_does_not_settle_a_doubt(client):
    for name, clear, doubtful in ("day", "13/02/2024", "03/02/2024"), ("amount", "1,5", "1,234"):
        ask(client, [ORDER | {name: clear}])
        assert "Set data." in ask(client, [ORDER | {name: doubtful}], 422)


def test_any_value_is_predicted_or_refused_by_row_and_column(client):
    for name in ORDER:
        for cell in JUNK:
            body = json.dumps({"rows": [ORDER, ORDER | {name: cell}]})
            answer = client.post("/predict", content=body)
            if answer.status_code == 200:
                found = json.loads(answer.text, parse_constant=pytest.fail)["predictions"][1]
                assert 0 <= found["confidence"] <= 1 and found["novelty"] >= 0, (name, cell)
            else:
                said = answer.json()["detail"]
                assert answer.status_code == 422 and "rows[1]" in said and name in said, (
                    name,
                    cell,
                )


def test_a_row_that_lacks_a_column_is_refused_beside_one_that_has_it(client):
    lacking = {name: cell for name, cell in ORDER.items() if name != "shop"}
    assert "rows[1] lacks the column 'shop'" in ask(client, [ORDER, lacking], 422)
    assert "rows[0] lacks" in ask(client, [{}], 422)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"\xff\xfe{", 400),
        (b'{"rows": [' + b"[" * 100_000, 400),
        (b'{"rows": [{"a": ' + b'{"a":' * 500 + b"1" + b"}" * 501 + b"]}", 400),
        (b'{"rows": [{"amount": ' + b"9" * 10_000 + b"}]}", 400),
        (b"[]", 422),
        (b'{"rows": {}}', 422),
        (b'{"rows": [[1, 2]]}', 422),
        (b'{"rows": [' + b"{}," * 1000 + b"{}]}", 413),
    ],
)
def test_a_malformed_request_is_refused(client, body, status):
    answer = client.post("/predict", content=body)
    assert answer.status_code == status and isinstance(answer.json()["detail"], str)


@pytest.mark.parametrize(("last", "status"), [(ORDER, 200), (ORDER | {"amount": "x"}, 422)])
def test_no_request_outlives_its_answer_though_a_server_seldom_collects(client, last, status):
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(6):
            ask(client, [ORDER | {"note": "x" * 1_000_000}, last], status)
        ours = tracemalloc.Filter(True, "*/mdrl_scale/serve/*")
        held = tracemalloc.take_snapshot().filter_traces([ours]).traces
        assert sum(one.size for one in held) < 2_000_000
    finally:
        tracemalloc.stop()
        gc.enable()


def test_requests_that_wait_are_one_batch_in_which_a_bad_one_fails_alone():
    started, may_end, sizes = threading.Event(), threading.Event(), []

    def work(requests):
        sizes.append(len(requests))
        started.set()
        may_end.wait()
        if ["bad"] in requests:
            raise InputError("bad")
        return [request[0] for request in requests]

    async def clients(batches):
        first = asyncio.create_task(batches.answer(["first"]))
        await asyncio.to_thread(started.wait)  # so a lone request waited for no other
        others = [asyncio.create_task(batches.answer([one])) for one in names]
        await asyncio.sleep(0)
        may_end.set()
        return await asyncio.gather(first, *others, return_exceptions=True)

    names = random.Random(0).sample([*"abcdefghijk", "bad"], 12)
    with ThreadPoolExecutor(1) as worker:
        found = asyncio.run(clients(Batches(work, worker, most_rows=10)))
    assert list(map(str, found)) == ["first", *names]
    assert [one for one in found if isinstance(one, InputError)] == [found[1 + names.index("bad")]]
    assert sizes[:2] == [1, 10]
