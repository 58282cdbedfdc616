"""The real server: whom it answers, what it refuses, and how it starts and ends."""

import json
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse

import httpx
import psutil
import pytest

from mdrl_scale.config import ServeSettings
from mdrl_scale.serve.address import directions, listening
from tests.support import command
from tests.support.orders import ORDER, ask, check_same, orders, write_orders_run
from tests.support.server import TOKEN, start

MOST_BYTES, MOST_WAITING = 50_000, 12


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return write_orders_run(tmp_path_factory.mktemp("orders"))


@pytest.fixture(scope="module")
def server(run):
    limits = f"serve.max_mb={MOST_BYTES / 1e6}", f"serve.max_waiting={MOST_WAITING}"
    with start(run, *limits) as server:
        yield server


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture
def stranger(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        yield client


def begun(server, *headers, token=TOKEN):
    """A connection on which the head of a request was sent, and none of its body."""
    connection = socket.create_connection(("127.0.0.1", server.port), command.PATIENCE)
    lines = "POST /predict HTTP/1.1", "Host: localhost", f"Authorization: Bearer {token}", *headers
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def status_on(connection):
    with HTTPResponse(connection) as answer:
        answer.begin()
        return answer.status


def test_only_the_empty_page_and_the_health_check_are_open(stranger, client):
    assert stranger.get("/health").json() == {"status": "ok"}
    page = stranger.get("/")
    assert page.status_code == 200 and "north" not in page.text and TOKEN not in page.text
    paths = client.get("/openapi.json").json()["paths"]
    for path in {*paths, "/openapi.json", "/docs", "/health/", "//health"} - {"/", "/health"}:
        assert {
            stranger.request(way, f"{stranger.base_url}{path}").status_code
            for way in ("GET", "POST")
        } == {401}
    assert stranger.post("/health").status_code == 401
    assert client.get("/docs").status_code == 404


def test_only_the_whole_token_as_a_bearer_is_taken(stranger):
    wrong = "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é"
    for value, status in [*((one, 401) for one in wrong), (f"bearer {TOKEN}", 200)]:
        answer = stranger.get("/openapi.json", headers={b"Authorization": value.encode()})
        assert answer.status_code == status and "set-cookie" not in answer.headers
    assert stranger.get("/openapi.json", params={"token": TOKEN}).status_code == 401


def test_another_site_is_refused_and_a_tunnel_is_not(server, client):
    def status(**headers):
        answer = client.post("/predict", json={"rows": [ORDER]}, headers=headers)
        assert not any(name.startswith("access-control") for name in answer.headers)
        assert answer.headers["cache-control"] == "no-store"
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert answer.headers["x-frame-options"] == "DENY"
        return answer.status_code

    assert status(origin=server.url) == 200
    for host in "localhost:9", "127.0.0.1:9", "[::1]:9":
        assert status(host=host, origin=f"http://{host}") == 200
    for origin in "null", "http://other.invalid", f"http://localhost:{server.port - 1}":
        assert status(origin=origin) == 403
    for host in "other.invalid", "localhost.other.invalid", "127.0.0.1.other.invalid":
        assert status(host=host, origin=f"http://{host}") == status(host=host) == 403


def test_it_listens_on_loopback_alone_and_prints_no_token_that_it_was_given(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [one.laddr.ip for one in sockets if one.status == "LISTEN"] == ["127.0.0.1"]
    assert TOKEN not in server.printed
    assert f"ssh -N -L {server.port}:127.0.0.1:{server.port} " in server.printed


def test_a_large_request_is_refused_before_its_body_has_come(server):
    with begun(server, f"Content-Length: {MOST_BYTES + 1}") as connection:
        assert status_on(connection) == 413
    with begun(server, "Content-Length: 10", token="wrong") as connection:
        assert status_on(connection) == 401
    with begun(server, "Transfer-Encoding: chunked") as connection:
        connection.sendall(
            b"%x\r\n%s\r\n" % (MOST_BYTES // 2 + 1, b" " * (MOST_BYTES // 2 + 1)) * 2
        )
        assert status_on(connection) == 413
    with begun(server, f"Content-Length: {MOST_BYTES}") as connection:
        connection.sendall(json.dumps({"rows": [ORDER]}).encode().ljust(MOST_BYTES))
        assert status_on(connection) == 200


def test_a_full_queue_refuses_at_once_and_clients_that_leave_free_it(server, client):
    def status():
        return client.post("/predict", json={"rows": [ORDER]}).status_code

    with ExitStack() as stack:
        for _ in range(MOST_WAITING):
            waiting = stack.enter_context(
                begun(server, "Content-Length: 9", "Expect: 100-continue")
            )
            assert b"100 Continue" in waiting.recv(100)
        with begun(server, "Content-Length: 9") as connection:
            assert status_on(connection) == 503
        assert client.get("/health").status_code == 200
    command.until(lambda: status() == 200, "the queue to empty")
    assert "Traceback" not in server.printed


def test_each_of_many_clients_gets_its_own_answers(server, client):
    rows = orders(240, seed=3)
    expected = {one["id"]: one for start in (0, 120) for one in ask(client, rows[start:][:120])}

    def work(number):
        with server.client() as own:
            for n in range(number, 80, 8):
                sent = rows[3 * n :][: 1 + n % 3]
                if n % 5 == 0:
                    said = ask(own, [*sent, ORDER | {"day": "soon"}], 422)
                    assert said.startswith(f"rows[{len(sent)}], column 'day'")
                check_same(ask(own, sent), [expected[row["order"]] for row in sent])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly_and_it_leaves_no_output_and_no_token(run, number, tmp_path):
    (tmp_path / "model").symlink_to(run / "model")
    with start(tmp_path / "model", "wandb.mode=offline", token=None) as server:
        assert len(server.token) >= 32 and server.page in server.printed
        body = json.dumps({"rows": [ORDER]}).encode()
        with begun(
            server, f"Content-Length: {len(body)}", "Expect: 100-continue", token=server.token
        ) as connection:
            connection.recv(100)
            server.process.send_signal(number)
            connection.sendall(body)
            assert status_on(connection) == 200
        assert server.process.wait(command.PATIENCE) == 0
    assert "Traceback" not in server.printed
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def refusal(folder, *settings, **options):
    said = command.run(folder, "task=serve", *settings, expect=2, **options)
    assert "Traceback" not in said
    return said


def test_what_keeps_it_from_starting_is_named(server, tmp_path):
    assert "model=FOLDER" in refusal(tmp_path)
    assert f"Port {server.port} is taken" in refusal(
        tmp_path, "model=a", f"serve.port={server.port}"
    )
    assert "one process" in refusal(tmp_path, "model=a", "trainer.devices=2")
    assert "MDRL_SCALE_TOKEN may" in refusal(tmp_path, "model=a", MDRL_SCALE_TOKEN="two words")
    code = (
        "import sys; sys.modules['fastapi'] = None; from mdrl_scale.cli import main; exit(main())"
    )
    assert "`serve` extra" in refusal(tmp_path, "model=a", command=[sys.executable, "-c", code])
    assert "no model in" in refusal(tmp_path, "model=a", "serve.port=0", "device=cpu")


def test_nobody_else_can_take_the_port_under_the_other_address_of_localhost(server):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("no IPv6")
    with pytest.raises(OSError, match="in use"):
        socket.create_server(("::1", server.port), family=socket.AF_INET6)


@pytest.mark.parametrize(
    ("node", "route"), [("login1", "ada@login1"), ("gpu7", "-J ada@login1.hpc ada@gpu7")]
)
def test_the_tunnel_to_a_compute_node_passes_the_login_node(node, route, monkeypatch):
    monkeypatch.setenv("SLURM_SUBMIT_HOST", "login1.hpc")
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: node)
    with listening(ServeSettings(port=0)) as listener:
        port = listener.getsockname()[1]
        assert directions(listener, None)[-1].endswith(f"ssh -N -L {port}:127.0.0.1:{port} {route}")
