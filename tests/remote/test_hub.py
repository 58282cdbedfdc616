"""hf:// addresses, read by the hub's own client from a mock of the hub."""

import hashlib
import json
import sys
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.support.bucket import HOST, serving
from tests.support.command import run

FILES = {f"rows/day={day}/part.csv": f"x\n{day}1\n{day}2\n".encode() for day in (1, 2)}
READ = """
from mdrl_scale.config.data import DataSettings
from mdrl_scale.errors import InputError
from mdrl_scale.load.files import open_data

for path in ("rows", "rows/day=2/*.csv", "rows/day=1/part.csv", "lost.csv"):
    try:
        table = open_data(DataSettings(path=f"hf://datasets/me/set/{path}"), [])
        print({name: cells.to_pylist() for name, cells in table.read(table.names).items()})
    except InputError as error:
        print(error)
"""


def entry(name):
    if name in FILES:
        oid = hashlib.sha1(FILES[name]).hexdigest()
        return {"type": "file", "path": name, "size": len(FILES[name]), "oid": oid}
    is_folder = any(file.startswith(f"{name}/") for file in FILES)
    return {"type": "directory", "path": name, "oid": "0"} if is_folder else None


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        if "/resolve/main/" in path:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            return self.reply(FILES[path.partition("/resolve/main/")[2]][first : last + 1])
        if "/tree/main" not in path:
            return self.reply({"id": "me/set"})
        start = (path.partition("/tree/main")[2] + "/").lstrip("/")
        names = {name for name in FILES if name.startswith(start)}
        if "recursive=true" not in self.path.lower():
            names = {start + name.removeprefix(start).partition("/")[0] for name in names}
        self.reply(list(map(entry, sorted(names))) or {}, 200 if names else 404)

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.reply(list(filter(None, map(entry, form["paths"]))))

    def reply(self, value, status=200):
        content = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
def test_a_folder_a_glob_and_a_file_of_a_data_set(tmp_path):
    with serving(Hub) as port:
        variables = {"HF_ENDPOINT": f"http://{HOST}:{port}", "HF_HOME": str(tmp_path)}
        variables |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}
        variables |= {"NO_PROXY": HOST, "no_proxy": HOST}
        said = run(tmp_path, READ, command=[sys.executable, "-c"], **variables)
    assert said.splitlines() == [
        "{'x': ['11', '12', '21', '22'], 'day': ['1', '1', '2', '2']}",
        "{'x': ['21', '22']}",
        "{'x': ['11', '12']}",
        "data.path: there is no file hf://datasets/me/set/lost.csv.",
    ]
