"""A stand-in for an LLM's server, on loopback. Accuracy that is measured with it is simulated."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Response = tuple[int, dict[str, str], Any]  # the status, further headers, and a body for JSON


@dataclass
class Mock:
    url: str
    requests: list[dict[str, Any]] = field(default_factory=list)  # each body, with its `headers`

    @property
    def calls(self) -> int:
        return len(self.requests)


def completion(text: str) -> Response:
    """Return the response of a server whose model has said `text`."""
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return 200, {}, {"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 5}}


def row_of(request: dict[str, Any]) -> Any:
    return request["messages"][-1]["content"]


@contextmanager
def mock_llm(labels: Mapping[str, Any]) -> Iterator[Mock]:
    """Serve each text's weak label, which is a class or a list of tags. Other texts get none."""
    # The product sends a text as it reads it: trimmed, and of a long one only the start.
    known = {_start(text): label for text, label in labels.items()}

    def respond(request: dict[str, Any]) -> Response:
        return completion(json.dumps({"label": known.get(_start(row_of(request)))}))

    with serving(respond) as mock:
        yield mock


@contextmanager
def serving(respond: Callable[[dict[str, Any]], Response]) -> Iterator[Mock]:
    """Serve chat completions on a free port. `respond` is called from several threads."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request["headers"] = {name.lower(): value for name, value in self.headers.items()}
            mock.requests.append(request)
            status, headers, body = respond(request)
            content = json.dumps(body).encode()
            headers = {"Content-Type": "application/json", **headers}
            with suppress(ConnectionError):  # the caller may have been killed
                self.send_response(status)
                for name, value in {**headers, "Content-Length": str(len(content))}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        mock = Mock(f"http://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield mock
        finally:
            server.shutdown()


def _start(text: str) -> str:
    return " ".join(text.split())[:1000]
